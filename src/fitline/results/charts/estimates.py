"""The charts of a fit that has an estimate: its rows, residuals and findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.checkup.checklist import check_of
from fitline.checkup.context import CheckContext
from fitline.checkup.findings import Checkup, Finding
from fitline.checkup.plots import ChartKey, View
from fitline.design.screen import UsableRows
from fitline.engine.states import Range
from fitline.estimators.contract import IDENTITY, LOGIT, Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimate_model
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.formula.hypotheses import name_spelled
from fitline.inference import events
from fitline.inference.covariances.covariance import Covariance
from fitline.lazy import lazy
from fitline.output.names import distinct
from fitline.output.plots.calibration import calibration_chart
from fitline.output.plots.event_study import event_study
from fitline.output.plots.evidence import chart_of
from fitline.output.plots.rows import Curves, LineWithout, RowCharts
from fitline.output.plots.style import Chart
from fitline.panels.calibration import calibration
from fitline.panels.gathering import Panels, gather_panels, leading_terms, sole_predictor
from fitline.panels.scales import EffectScale, scale_of
from fitline.prediction.intervals import expected
from fitline.request import Request
from fitline.results.charts.common import Evidence, ModelCharts
from fitline.sources.table import Block
from fitline.wording import did_you_mean, quoted

NO_ROWS = (
    "A saved model holds no rows, so there are no plots of them. Fit the data again to see them."
)
NO_RESIDUALS = "The fit passes through every row, so there are no residuals to plot."
MOST_LEFT_OUT = 100  # rows. A finding of more may name only those of a sample.
_LINE_POINTS = 100


class _Grid(NamedTuple):
    """Points along the sole predictor, in rising order."""

    x: np.ndarray
    column: dict[str, np.ndarray]  # the data column that gives them

    @property
    def rows(self) -> UsableRows:
        return UsableRows.all_of(Block(dict(self.column), 0, len(self.x)))


@dataclass(frozen=True, eq=False)
class FitCharts(ModelCharts):
    """The charts of an estimate's rows."""

    estimate: Estimate
    covariance: Covariance
    request: Request
    check: Callable[[], Checkup]
    predict: Callable[[dict[str, np.ndarray]], pl.DataFrame]

    @property
    def has_rows(self) -> bool:
        return self.estimate.source is not None

    @property
    def lacking(self) -> str:
        if not self.has_rows:
            return NO_ROWS
        return "" if self.estimate.sigma > 0 else NO_RESIDUALS

    @property
    def scale(self) -> EffectScale:
        return self._scale

    @lazy
    def _scale(self) -> EffectScale:
        return scale_of(self.estimate)

    def particular(self) -> dict[ChartKey, Chart]:
        studies = {
            ChartKey(View.EVENT_STUDY, term.name): self.event_study(term.name)
            for term in events.indicator_terms(self.estimate.design)
            if events.runs_over_periods(self.estimate.design, term, self.request.options)
        }
        return studies | (self._gathered if self.has_rows else {})

    def event_study(self, term: str | None) -> Chart:
        """With no `term`, that of the first i() over periods, or else of the first i()."""
        design, options = self.estimate.design, self.request.options
        terms = events.indicator_terms(design)
        if not terms:
            raise FitlineError(
                "An event-study plot needs a term such as i(period, treated, ref=5)."
            )
        named = [each for each in terms if not term or name_spelled(term, [each.name])]
        if not named:
            names = quoted(each.name for each in terms)
            raise FitlineError(f"`{term}` is not one of this fit's i() terms, {names}.")
        chosen = max(named, key=lambda each: events.runs_over_periods(design, each, options))
        study = events.event_study(self.estimate, self.covariance, chosen)
        return event_study(study, design.formula.response.text, self.covariance.kind)

    def evidence(self, finding: Finding) -> Evidence:
        check = check_of(finding.kind)
        if check is None or not self.has_rows:
            return Evidence()
        if finding.rows and finding.shifts and (shown := self._with_and_without(finding)):
            return shown
        charts = self.particular()
        for key in check.charts(finding):
            if key in charts:
                return Evidence(charts[key], key)
        plot = check.plot(finding, CheckContext.of(self.estimate, self.covariance, self.request))
        return Evidence(chart_of(plot)) if plot else Evidence()

    def evidence_alone(self, finding: Finding) -> Chart | None:
        """For a finding of another fit to these rows. It marks the rows of no other finding."""
        same = (own for own in self.check().findings if own.rows and own.rows == finding.rows)
        finding = next(same, finding)
        return replace(self, check=lambda: Checkup(findings=[finding])).evidence(finding).chart

    def _with_and_without(self, finding: Finding) -> Evidence | None:
        """The fitted line beside the one that the other rows give."""
        estimate, shift = self.estimate, finding.shifts[0]
        if (key := ChartKey(View.DATA)) in self._gathered and (line := self._line_without(finding)):
            return Evidence(self._data(self._maker, line), key)
        if not estimate.supports(Feature.ADDED_VARIABLE) or shift.term not in self.summary["coef"]:
            return None
        key = ChartKey(View.ADDED_VARIABLE, shift.term)
        maker = self._maker if key in self._gathered else self._maker_with([shift.term])
        without = finding.rows, shift.without_rows
        return Evidence(maker.added_variable(shift.term, shift.with_rows, without), key)

    def _line_without(self, finding: Finding) -> LineWithout | None:
        estimate, grid = self.estimate, self._grid(self._maker.panels)
        if len(finding.rows) > MOST_LEFT_OUT or not len(grid.x):
            return None
        stream = estimate.stream

        def others(kept: UsableRows) -> UsableRows:
            return kept.without(np.isin(kept.numbers, finding.rows), "set aside")

        try:
            fewer = replace(stream, reader=stream.reader.filtered(others), steps=())
            other = estimate_model(self.request.method, fewer, self.request.options)
            linear = expected(other, grid.rows, other.design.predictors(grid.rows))[0]
        except FitlineError:
            return None
        return LineWithout(finding.rows, grid.x, other.estimator.link.mean(linear))

    def added_variable(self, term: str | None) -> Chart:
        """With no `term`, that of the first of the leading terms."""
        self.estimate.require(Feature.ADDED_VARIABLE)
        term = term or next(iter(self._leading_terms), None)
        if term is None:
            raise FitlineError("An added-variable plot needs a predictor, and this fit has none.")
        if term not in (coef := self.summary["coef"]):
            raise FitlineError(
                f"`{term}` is not a coefficient of this fit.{did_you_mean(term, coef)}"
            )
        key = ChartKey(View.ADDED_VARIABLE, term)
        return self._gathered.get(key) or self._added(self._maker_with([term]), term)

    def _added(self, maker: RowCharts, term: str) -> Chart:
        return maker.added_variable(term, self.summary["coef"][term])

    @lazy
    def _leading_terms(self) -> list[str]:
        leading = leading_terms(self.estimate, self.check().findings)
        return [term for term in leading if term in self.summary["coef"]]

    @lazy
    def _maker(self) -> RowCharts:
        """Kept, so that drawing the panels one by one reads the rows only once."""
        estimate = self.estimate
        alone = len(estimate.names) - self.intercept == 1 and not estimate.absorbed
        # With one term there is nothing to take out, and its plot repeats the data's.
        repeats = alone and sole_predictor(estimate.design)
        return self._maker_with([] if repeats else self._leading_terms)

    def _maker_with(self, added: Sequence[str]) -> RowCharts:
        estimate, estimator = self.estimate, self.estimate.estimator
        residual = estimator.residual_name
        if estimator.link is not IDENTITY and estimate.sample.weight_type != "sampling":
            residual = "Pearson residual"
        elif not estimator.fits_linear_mean:
            residual = "residual"
        elif estimate.sample.weight_type == "precision":
            residual = f"weighted {residual}"
        return RowCharts(
            gather_panels(estimate, self.check().findings, added, self.request.options.time),
            n_rows=estimate.sample.rows,
            response=estimate.design.formula.response.text,
            fitted="fitted value" + " from the instruments" * estimator.fits_on_basis,
            residual=residual,
            estimator=estimator,
            short_names=dict(zip(estimate.names, distinct(estimate.names, 30), strict=True)),
        )

    @lazy
    def _gathered(self) -> dict[ChartKey, Chart]:
        estimate, maker, found = self.estimate, self._maker, {}
        if ChartKey(View.DATA) in maker.panels.scatters:
            found[ChartKey(View.DATA)] = self._data(maker)
        if estimate.estimator.link is LOGIT:
            found[ChartKey(View.CALIBRATION)] = calibration_chart(
                calibration(estimate), maker.response
            )
        if estimate.sigma > 0:
            found |= maker.of_residuals(estimate.n_parameters, estimate.supports(Feature.INFLUENCE))
        added = (key for key in maker.panels.scatters if key.view is View.ADDED_VARIABLE)
        return found | {key: self._added(maker, key.term) for key in added}

    def _data(self, maker: RowCharts, without: LineWithout | None = None) -> Chart:
        weighted = self.estimate.sample.weight_type == "precision"
        new_row = "new row of weight 1" if weighted else "new row"
        return maker.data(self._predictor.text, self._bands(maker.panels), new_row, without)

    @property
    def _predictor(self) -> Expression:
        predictor = sole_predictor(self.estimate.design)
        assert predictor
        return predictor

    def _grid(self, panels: Panels) -> _Grid:
        seen: Range = panels.predictor_column or Range(0, 0)
        values = np.linspace(seen.low, seen.high, _LINE_POINTS)
        if seen.low > 0:  # a logged predictor needs its points crowded at the low end
            values = np.union1d(values, np.geomspace(seen.low, seen.high, _LINE_POINTS))
        (name,) = set(self._predictor.columns())
        rows = UsableRows.all_of(Block({name: values}, 0, len(values)))
        with np.errstate(all="ignore"):
            x = np.asarray(self.estimate.design.scope.values(self._predictor, rows), float)
        xs = panels.scatters[ChartKey(View.DATA)].xs
        margin = 1e-9 * (xs.high - xs.low)
        inside = np.flatnonzero((x >= xs.low - margin) & (x <= xs.high + margin))
        order = inside[np.argsort(x[inside])]
        return _Grid(x[order], {name: values[order]})

    def _bands(self, panels: Panels) -> Curves | None:
        """What `predict` gives along the predictor, so that the picture and the numbers agree."""
        grid = self._grid(panels)
        try:
            predicted = self.predict(grid.column)
        except FitlineError:  # a term is undefined between the rows, as 1/x is at 0
            return None
        columns = {
            column.name: column.to_numpy() for column in predicted if column.dtype.is_float()
        }
        finite = np.isfinite(columns["prediction"])
        curves = {name: column[finite] for name, column in (columns | {"x": grid.x}).items()}
        return curves if finite.any() else None

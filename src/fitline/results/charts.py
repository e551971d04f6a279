"""Which charts a model has, and the figure that shows them together.

A result builds one of these from its own parts, so nothing here knows the result classes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fitline.checkup.checklist import check_of
from fitline.checkup.context import CheckContext
from fitline.checkup.findings import Checkup, Finding
from fitline.checkup.plots import ChartKey, View
from fitline.design.screen import UsableRows
from fitline.engine.states import Range
from fitline.estimators.contract import IDENTITY, LOGIT, Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.formula.hypotheses import name_spelled
from fitline.inference import events
from fitline.inference.covariances.covariance import Covariance
from fitline.lazy import lazy
from fitline.output.plots import coefficients, penalty
from fitline.output.plots.calibration import calibration_chart
from fitline.output.plots.event_study import event_study
from fitline.output.plots.evidence import chart_of
from fitline.output.plots.residuals import RowCharts
from fitline.output.plots.sheet import sheet
from fitline.output.plots.style import Chart
from fitline.output.ratios import RATIO_OF
from fitline.output.summary import Summary, heading
from fitline.panels.calibration import calibration
from fitline.panels.gathering import Panels, gather_panels, leading_terms, sole_predictor
from fitline.request import Request
from fitline.sources.table import Block
from fitline.wording import did_you_mean, quoted

NO_ROWS = (
    "A saved model holds no rows, so there are no plots of them. Fit the data again to see them."
)
NO_RESIDUALS = "The fit passes through every row, so there are no residuals to plot."
_LINE_POINTS = 100
_ONLY_AS_EVIDENCE = (View.RESIDUAL_AGAINST, View.SPREAD_AGAINST, View.OPENING)


class Evidence(NamedTuple):
    """The chart that best shows a finding. It has a key if it is one of the model's own."""

    chart: Chart | None = None
    key: ChartKey | None = None


@dataclass(frozen=True, eq=False)
class ModelCharts:
    """What every model can draw."""

    summary: Summary  # the model's to_dict(check=False)
    intercept: bool

    @property
    def lacking(self) -> str:
        """Why the plots of residuals are missing, if they are."""
        return ""

    def particular(self) -> dict[ChartKey, Chart]:
        """The charts of this kind of model, in reading order."""
        return {}

    def evidence(self, finding: Finding) -> Evidence:
        return Evidence()

    def coefficients(self) -> Chart:
        errors = self.summary.get("errors")
        kind = errors["kind"] if errors else None
        chart = coefficients.coefficients(self.summary["terms"], self.intercept, kind)
        if ratio_of := RATIO_OF.get(self.summary["link"]):
            return replace(chart, caption=f"These are logs of {ratio_of} ratios. {chart.caption}")
        return chart

    def every(self) -> dict[ChartKey, Chart]:
        return self.particular() | {ChartKey(View.COEFFICIENTS): self.coefficients()}

    def usual(self) -> dict[ChartKey, Chart]:
        """Those that are worth showing whatever the check-up found."""
        charts = self.every().items()
        return {key: chart for key, chart in charts if key.view not in _ONLY_AS_EVIDENCE}

    def overview(self) -> Figure:
        return sheet(list(self.usual().values()), heading(self.summary), self.lacking)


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
        charts = self.every()
        for key in check.charts(finding):
            if key in charts:
                return Evidence(charts[key], key)
        plot = check.plot(finding, CheckContext.of(self.estimate, self.covariance, self.request))
        return Evidence(chart_of(plot)) if plot else Evidence()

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
        return self._gathered.get(key) or self._gather([term])[key]

    @lazy
    def _leading_terms(self) -> list[str]:
        leading = leading_terms(self.estimate, self.check().findings)
        return [term for term in leading if term in self.summary["coef"]]

    @lazy
    def _gathered(self) -> dict[ChartKey, Chart]:
        """Kept, so that drawing the panels one by one reads the rows only once."""
        estimate = self.estimate
        alone = len(estimate.names) - self.intercept == 1 and not estimate.absorbed
        # With one term there is nothing to take out, and its plot repeats the data's.
        repeats = alone and sole_predictor(estimate.design)
        return self._gather([] if repeats else self._leading_terms)

    def _gather(self, added: Sequence[str]) -> dict[ChartKey, Chart]:
        estimate, estimator = self.estimate, self.estimate.estimator
        panels = gather_panels(estimate, self.check().findings, added, self.request.options.time)
        weighted = estimate.sample.weight_type == "precision"
        residual = estimator.residual_name
        if estimator.link is not IDENTITY and estimate.sample.weight_type != "sampling":
            residual = "Pearson residual"
        elif not estimator.fits_linear_mean:
            residual = "residual"
        elif weighted:
            residual = f"weighted {residual}"
        maker = RowCharts(
            panels,
            n_rows=estimate.sample.rows,
            response=estimate.design.formula.response.text,
            fitted="fitted value from the instruments"
            if estimator.fits_on_basis
            else "fitted value",
            residual=residual,
            estimator=estimator,
        )
        found = {}
        if predictor := sole_predictor(estimate.design):
            new_row = "new row of weight 1" if weighted else "new row"
            bands = self._bands(predictor, panels)
            found[ChartKey(View.DATA)] = maker.data(predictor.text, bands, new_row)
        if estimator.link is LOGIT:
            found[ChartKey(View.CALIBRATION)] = calibration_chart(
                calibration(estimate), maker.response
            )
        if estimate.sigma > 0:
            found |= maker.of_residuals(estimate.n_parameters, estimate.supports(Feature.INFLUENCE))
        for term in added:
            slope = estimate.solution.coef[estimate.names.index(term)]
            found[ChartKey(View.ADDED_VARIABLE, term)] = maker.added_variable(term, slope)
        return found

    def _bands(self, predictor: Expression, panels: Panels) -> dict[str, np.ndarray] | None:
        """What `predict` gives along the predictor, so that the picture and the numbers agree."""
        seen: Range = panels.predictor_column or Range(0, 0)
        grid = np.linspace(seen.low, seen.high, _LINE_POINTS)
        if seen.low > 0:  # a logged predictor needs its points crowded at the low end
            grid = np.union1d(grid, np.geomspace(seen.low, seen.high, _LINE_POINTS))
        (name,) = set(predictor.columns())
        rows = UsableRows.all_of(Block({name: grid}, 0, len(grid)))
        with np.errstate(all="ignore"):
            x = self.estimate.design.scope.values(predictor, rows)
        xs = panels.scatters[ChartKey(View.DATA)].xs
        margin = 1e-9 * (xs.high - xs.low)
        inside = (x >= xs.low - margin) & (x <= xs.high + margin)
        try:
            predicted = self.predict({name: grid[inside]})
        except FitlineError:  # a term is undefined between the rows, as 1/x is at 0
            return None
        columns = {
            column.name: column.to_numpy() for column in predicted if column.dtype.is_float()
        }
        columns["x"] = np.asarray(x[inside], float)
        finite = np.flatnonzero(np.isfinite(columns["prediction"]))
        order = finite[np.argsort(columns["x"][finite])]
        return {name: column[order] for name, column in columns.items()} if len(order) else None


@dataclass(frozen=True, eq=False)
class PenaltyCharts(ModelCharts):
    """The charts along a penalty. The functions give the fit's tables, or refuse."""

    alpha: float
    path_table: Callable[[], pl.DataFrame]
    validation_table: Callable[[], pl.DataFrame]
    without_penalty: Callable[[], ModelCharts] | None  # None if the rows are gone

    def path(self) -> Chart:
        coef = self.summary["coef"]
        if len(coef) == self.intercept:
            raise FitlineError("A coefficient path needs a predictor, and this fit has none.")
        return penalty.path(self.path_table(), coef, self.intercept, self.alpha)

    def validation(self) -> Chart:
        return penalty.validation(self.validation_table(), self.alpha)

    def particular(self) -> dict[ChartKey, Chart]:
        found = {}
        for view, make in ((View.PATH, self.path), (View.VALIDATION, self.validation)):
            with suppress(FitlineError):  # alpha was given, or the path was too wide to save
                found[ChartKey(view)] = make()
        return found

    def evidence(self, finding: Finding) -> Evidence:
        """The check-up looked at the same model without its penalty, so the chart does too."""
        chart = self._unpenalised.evidence(finding).chart if self._unpenalised else None
        if chart is None:
            return Evidence()
        return Evidence(replace(chart, caption=f"Drawn without the penalty. {chart.caption}"))

    @lazy
    def _unpenalised(self) -> ModelCharts | None:
        return self.without_penalty() if self.without_penalty else None

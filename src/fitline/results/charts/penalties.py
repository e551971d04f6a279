"""The charts of a ridge, lasso or elastic net."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.exceptions import FitlineError
from fitline.lazy import lazy
from fitline.output.plots import penalty
from fitline.output.plots.style import Chart
from fitline.panels.scales import EffectScale, penalised_scale
from fitline.results.charts.common import Evidence, ModelCharts
from fitline.results.charts.estimates import FitCharts


@dataclass(frozen=True, eq=False)
class PenaltyCharts(ModelCharts):
    """The charts along a penalty. The functions give the fit's tables, or refuse."""

    alpha: float
    path_table: Callable[[], pl.DataFrame]
    validation_table: Callable[[], pl.DataFrame]
    without_penalty: Callable[[], ModelCharts] | None  # None if the rows are gone
    estimate: PenalisedEstimate

    @property
    def scale(self) -> EffectScale:
        return penalised_scale(self.estimate)

    def path(self) -> Chart:
        coef = self.summary["coef"]
        if len(coef) == self.intercept:
            raise FitlineError("A coefficient path needs a predictor, and this fit has none.")
        return penalty.path(self.path_table(), coef, self.intercept, self.alpha, self.scale)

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
        plain = self._unpenalised
        chart = plain.evidence_alone(finding) if isinstance(plain, FitCharts) else None
        if chart is None:
            return Evidence()
        return Evidence(replace(chart, caption=f"Drawn without the penalty. {chart.caption}"))

    @lazy
    def _unpenalised(self) -> ModelCharts | None:
        return self.without_penalty() if self.without_penalty else None

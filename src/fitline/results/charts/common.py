"""The charts that need only a model's table of coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from matplotlib.figure import Figure

from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.output.coefficients import Summary
from fitline.output.plots import coefficients
from fitline.output.plots.sheet import sheet
from fitline.output.plots.style import Chart
from fitline.output.ratios import RATIO_OF
from fitline.output.summary import heading
from fitline.panels.scales import EffectScale

MOST_BY_GROUP = 6  # terms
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

    @property
    def scale(self) -> EffectScale | None:
        """None if the spreads of the columns are unknown."""
        return None

    def coefficients(self) -> Chart:
        # An intercept is on another scale than the slopes, and would flatten them.
        terms = self.summary["terms"][self.intercept :] or self.summary["terms"]
        ratio_of = RATIO_OF.get(self.summary["link"])
        subject = f"log {ratio_of}" if ratio_of else "response"
        return self._on_link_scale(
            coefficients.coefficients(terms, self._kind, self.scale, subject)
        )

    @property
    def _kind(self) -> str | None:
        errors = self.summary.get("errors")
        return errors["kind"] if errors else None

    def _on_link_scale(self, chart: Chart) -> Chart:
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
class GroupCharts(ModelCharts):
    """A chart for each term, since only the same term can be compared among groups."""

    names: Sequence[str]  # of each group's coefficients

    def _of_term(self, place: int) -> Chart:
        terms = self.summary["terms"][place :: len(self.names)]
        chart = coefficients.by_group(self.names[place], terms, self._kind)
        return self._on_link_scale(chart)

    @property
    def _places(self) -> range:
        return (range(self.intercept, len(self.names)) or range(len(self.names)))[:MOST_BY_GROUP]

    def coefficients(self) -> Chart:
        return self._of_term(self._places[0]) if self.names else super().coefficients()

    def every(self) -> dict[ChartKey, Chart]:
        charts = {
            ChartKey(View.COEFFICIENTS, self.names[j]): self._of_term(j) for j in self._places
        }
        return charts or super().every()

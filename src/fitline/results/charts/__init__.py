"""Which charts a model has, and the figure that shows them together.

A result builds one of these from its own parts, so nothing here knows the result classes.
"""

from fitline.results.charts.common import GroupCharts, ModelCharts
from fitline.results.charts.estimates import NO_RESIDUALS, NO_ROWS, FitCharts
from fitline.results.charts.penalties import PenaltyCharts

__all__ = ["NO_RESIDUALS", "NO_ROWS", "FitCharts", "GroupCharts", "ModelCharts", "PenaltyCharts"]

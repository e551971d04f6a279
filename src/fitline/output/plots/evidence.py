"""Draws the plots that checks ask for."""

import numpy as np
from matplotlib.axes import Axes

from fitline.checkup.plots import CustomPlot, GroupPlot, Plot, TermPlot
from fitline.output.plots.coefficients import ratios
from fitline.output.plots.style import BLUE, ORANGE, Chart, dress, key
from fitline.text import number


def chart_of(plot: Plot) -> Chart:
    match plot:
        case TermPlot():
            return ratios(plot)
        case GroupPlot():
            return _groups(plot)
        case CustomPlot():
            return Chart(plot.draw, plot.description, plot.caption)


def _groups(plot: GroupPlot) -> Chart:
    cluster, scores = plot

    def draw(ax: Axes) -> None:
        dress(
            ax, "Residuals by group", f"groups of {cluster}, in rank order", "mean over its error"
        )
        ax.axhspan(-2, 2, color=ORANGE, alpha=0.25, linewidth=0, label="independent rows, 95%")
        ax.scatter(np.arange(len(scores)), scores, s=14, color=BLUE, linewidths=0, zorder=3)
        ax.set_xticks([])
        key(ax)

    return Chart(
        draw,
        f"The mean residual of each group of {cluster}, from {number(scores[0], 3)} to "
        f"{number(scores[-1], 3)} standard errors, against a band from -2 to 2.",
        "If rows were independent, 19 groups in 20 would lie inside the band.",
    )

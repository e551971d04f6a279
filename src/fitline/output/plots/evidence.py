"""Draws the plots that checks ask for."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from fitline.checkup.plots import CustomPlot, GroupPlot, Plot, TermPlot
from fitline.output.plots.coefficients import ratios
from fitline.output.plots.style import (
    BLUE,
    ORANGE,
    PALETTE,
    Chart,
    dress,
    key,
    lettering,
    plain_names,
)
from fitline.text import number

_FEWEST_BARS = 6


def chart_of(plot: Plot) -> Chart:
    match plot:
        case TermPlot():
            return ratios(plot)
        case GroupPlot():
            return _groups(plot)
        case CustomPlot():
            return Chart(partial(_in_style, plot.draw), plot.description, plot.caption)


def _in_style(draw: Callable[[Axes], None], ax: Axes) -> None:
    """A check draws without knowing the common look, which is put on afterwards."""
    ax.set_prop_cycle(color=PALETTE)
    draw(ax)
    title, x, y = ax.get_title("left") or ax.get_title(), ax.get_xlabel(), ax.get_ylabel()
    ax.set_title("")
    for text in (ax.set_title("", loc="left"), ax.xaxis.label, ax.yaxis.label):
        text.set_parse_math(rcParams["text.parse_math"])  # which is what `plain` escapes for
    dress(ax, title, x, y)
    if isinstance(ax.yaxis.get_major_locator(), FixedLocator):  # the ticks are names
        names = plain_names([label.get_text() for label in ax.get_yticklabels()])
        ax.set_yticklabels(names, parse_math=rcParams["text.parse_math"], **lettering())
        spare = max(_FEWEST_BARS - len(names), 0) / 2  # a lone bar would fill the panel
        ax.set_ylim(len(names) - 0.5 + spare, -0.5 - spare)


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

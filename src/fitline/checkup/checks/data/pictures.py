"""The plots of the checks of the data. They are given axes, and never load Matplotlib."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fitline.checkup.plots import CustomPlot
from fitline.wording import figure, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 12


def histogram(name: str, values: np.ndarray, caption: str) -> CustomPlot:
    def draw(ax: "Axes") -> None:
        ax.hist(values, bins=60)
        _label(ax, f"The values of {name}", name, "rows")

    description = f"A histogram of {name}, from {figure(values.min())} to {figure(values.max())}."
    return CustomPlot(draw, description, caption)


def bars(title: str, measure: str, sizes: Mapping[str, float], caption: str) -> CustomPlot:
    shown = dict(list(sizes.items())[:MOST_BARS])

    def draw(ax: "Axes") -> None:
        ax.barh(range(len(shown)), list(shown.values()), height=0.6)
        ax.set_yticks(range(len(shown)), list(shown), parse_math=False)
        ax.invert_yaxis()
        _label(ax, title, measure, "")

    sized = listed(f"{name} {figure(size, 3)}" for name, size in shown.items())
    return CustomPlot(draw, f"{title}: {sized}.", caption)


def _label(ax: "Axes", title: str, x: str, y: str) -> None:
    ax.set_title(title, loc="left", parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)

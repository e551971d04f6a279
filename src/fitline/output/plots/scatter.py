"""Rows as points or as a density, with the notable ones numbered.

Rows named in a finding are diamonds, up to six. Until three rows are labelled, the next are those
with a Cook's distance from 0.5 or a standardised residual from 2 in size.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from fitline.engine.states import Range
from fitline.output.plots.style import BLUE, GREY, GUIDE, INK, SMALL, VERMILION
from fitline.panels.bins import GRID, bin_of
from fitline.panels.gathering import Panels, Scatter

_SHADES = LinearSegmentedColormap.from_list("rows", ["#CFE4F3", "#7DB8DE", "#2C86BD"])
_MOST_VECTOR_POINTS = 150
_HALO = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.7}
_MARGIN = 0.07
_THIN = 5  # rows in a cell


def draw_rows(ax: Axes, scatter: Scatter, panels: Panels, curve: bool = True) -> None:
    """The density if there is one, then the points, the smoother and the row numbers."""
    count = len(scatter.rows)
    apart = np.ones(count, bool)
    if (density := scatter.density) is not None and density.any():
        _draw_density(ax, density, scatter.xs, scatter.ys)
        # A row that is extreme in one plot gets no dot in the thick of another.
        cells = bin_of(scatter.x, scatter.xs, GRID[0]), bin_of(scatter.y, scatter.ys, GRID[1])
        apart = density[cells] <= _THIN * density[density > 0].min()
        apart |= np.isin(scatter.rows, panels.labelled)
    area = 9 if panels.binned else np.interp(count, [10, 100, 2000], [34, 18, 6])
    areas = area * np.clip(scatter.weight / (scatter.weight.mean() if count else 1), 0.25, 6)
    ax.scatter(
        scatter.x[apart],
        scatter.y[apart],
        s=areas[apart],
        color=BLUE,
        alpha=np.interp(count, [30, 2000], [0.85, 0.4]),
        linewidths=0,
        rasterized=count > _MOST_VECTOR_POINTS,
        zorder=2.2,
    )
    if curve and scatter.curve:
        ax.plot(
            scatter.curve.x,
            scatter.curve.y,
            color=INK,
            linewidth=1.6,
            zorder=2.4,
            label="smoother",
        )
    set_limits(ax, scatter.xs, scatter.ys)
    ax.locator_params(nbins=6)


def _draw_density(ax: Axes, density: np.ndarray, xs: Range, ys: Range) -> None:
    filled = density[density > 0]
    ax.pcolormesh(
        np.linspace(xs.low, xs.high, density.shape[0] + 1),
        np.linspace(ys.low, ys.high, density.shape[1] + 1),
        np.ma.masked_equal(density.T, 0),
        cmap=_SHADES,
        norm=LogNorm(filled.min(), 1.01 * filled.max()),
        rasterized=True,
    )


def set_limits(ax: Axes, xs: Range, ys: Range) -> None:
    for limit, span in ((ax.set_xlim, padded(xs)), (ax.set_ylim, padded(ys))):
        limit(span.low, span.high)


def padded(span: Range) -> Range:
    margin = _MARGIN * (span.high - span.low)
    return Range(span.low - margin, span.high + margin)


def number_rows(ax: Axes, scatter: Scatter, panels: Panels) -> None:
    """Rows in findings become diamonds. Call it once the limits are final."""
    flagged = np.isin(scatter.rows, panels.flagged)
    ax.scatter(
        scatter.x[flagged],
        scatter.y[flagged],
        s=42,
        marker="D",
        color=VERMILION,
        edgecolors="white",
        linewidths=0.6,
        zorder=3,
    )
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    used: list[tuple[float, float]] = []
    for row in panels.labelled:
        for at in np.flatnonzero(scatter.rows == row):
            x, y = scatter.x[at], scatter.y[at]
            across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
            # Each label goes towards the middle, stepping clear of those already there.
            step, height = (-0.055 if up > 0.5 else 0.055), up
            width = 0.06 + 0.025 * len(str(row))
            while any(abs(across - a) < width and abs(height - b) < 0.05 for a, b in used):
                height += step
            used.append((across, height))
            side = -1 if across > 0.5 else 1
            leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0}
            ax.annotate(
                str(row),
                (x, y),
                (across + side * (0.02 if height == up else 0.04), height),
                textcoords="axes fraction",
                ha="right" if side < 0 else "left",
                va="center",
                fontsize=SMALL,
                color=INK,
                fontweight="bold" if row in panels.flagged else "normal",
                bbox=_HALO,
                arrowprops=None if height == up else leader,
                zorder=4,
            )


def guide(ax: Axes) -> None:
    ax.axhline(0, zorder=2.1, **GUIDE)


def dates_across(ax: Axes) -> None:
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def whole_numbers_across(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")

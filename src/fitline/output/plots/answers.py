"""Charts of answers: a variable's effect, adjusted means, importance, and actual on predicted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fitline.output.plots.scatter import dates_across
from fitline.output.plots.style import (
    BLUE,
    GUIDE,
    INK,
    PALETTE,
    PANEL,
    Chart,
    dress,
    lettering,
    plain,
    plain_names,
)
from fitline.text import number
from fitline.wording import listed

MOST_BARS = 20
_MOST_ACROSS = 36  # characters of the levels' names that fit side by side
_MARKERS = "osD^vPX"  # so that colour is never the only cue
Points = tuple[np.ndarray, np.ndarray]


class MeanSeries(NamedTuple):
    """Adjusted means with their limits, for all the rows or for one value of a second variable."""

    label: str
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    points: Points | None = None  # partial residuals


class Wording(NamedTuple):
    variable: str
    response: str
    by: str  # empty for one series
    level: float
    points: str = ""  # what the points are

    @property
    def title(self) -> str:
        return f"{self.variable} by {self.by}" if self.by else self.variable


def effect_chart(
    x: np.ndarray, series: Sequence[MeanSeries], words: Wording, is_date: bool
) -> Chart:
    def draw(ax: Axes) -> None:
        dress(ax, f"Effect of {words.title}", words.variable, words.response)
        count = sum(len(each.points[0]) for each in series if each.points)
        for each, label, colour, marker in _styled(series):
            if each.points:
                _scatter(ax, each.points, count, colour, marker)
            ax.fill_between(
                x, each.low, each.high, color=colour, alpha=0.2, linewidth=0, zorder=2.3
            )
            ink = colour if words.by else INK
            ax.plot(x, each.estimate, color=ink, linewidth=1.8, zorder=2.4, label=label)
        if is_date:
            dates_across(ax)
        _legend(ax, words)

    ends = (f"{number(each.estimate[0], 3)} to {number(each.estimate[-1], 3)}" for each in series)
    points = f" The points are {words.points}." if words.points else ""
    return Chart(
        draw,
        f"Along {words.title}, the adjusted {words.response} goes from {listed(ends)}.",
        f"The mean prediction with every row set to each value, and its {100 * words.level:g}% "
        f"band.{points}",
    )


def means_chart(labels: Sequence[str], series: Sequence[MeanSeries], words: Wording) -> Chart:
    """The levels run across if their names fit, and otherwise down."""
    names, places = plain_names(labels), np.arange(len(labels))
    is_across = max(map(len, names)) * len(names) <= _MOST_ACROSS

    def draw(ax: Axes) -> None:
        titles = (words.variable, words.response)[:: 1 if is_across else -1]
        dress(ax, f"Adjusted means: {words.title}", *titles)
        for at, (each, label, colour, marker) in enumerate(_styled(series)):
            own = places + (at - (len(series) - 1) / 2) * min(0.12, 0.6 / len(series))
            (ax.vlines if is_across else ax.hlines)(own, each.low, each.high, color=colour)
            ax.plot(
                *((own, each.estimate) if is_across else (each.estimate, own)),
                color=colour,
                marker=marker,
                markersize=5,
                linewidth=1 if words.by else 0,
                label=label,
            )
        axis = ax.xaxis if is_across else ax.yaxis
        axis.set_ticks(places, names, **lettering())
        axis.grid(False)
        ax.set_xlim(-0.5, len(names) - 0.5) if is_across else ax.set_ylim(len(names) - 0.5, -0.5)
        _legend(ax, words)

    values = zip(labels, series[0].estimate, strict=True)
    first = f", where {words.by} is {series[0].label}" if words.by else ""
    return Chart(
        draw,
        f"Adjusted {words.response} by {words.variable}{first}: "
        f"{listed(f'{label} {number(value, 3)}' for label, value in values)}.",
        f"The mean prediction with every row set to each level, and its {100 * words.level:g}% "
        "interval. Overlapping intervals do not show that two levels are alike: compare pairs.",
        PANEL[1] if is_across else _height(len(names) * (1 + len(series)) / 2),
    )


def importance_chart(names: Sequence[str], shares: np.ndarray, errors: np.ndarray | None) -> Chart:
    """The largest shares, and one bar for all the rest."""
    labels, shown = list(names), shares
    if len(names) > MOST_BARS:
        labels = [*names[: MOST_BARS - 1], f"{len(names) - MOST_BARS + 1:,} others"]
        shown = np.append(shares[: MOST_BARS - 1], shares[MOST_BARS - 1 :].sum())

    def draw(ax: Axes) -> None:
        dress(ax, "Importance", f"share of R², which is {shares.sum():.3f} in all")
        places = np.arange(len(labels))
        bars = ax.barh(places, shown, height=0.65, color=BLUE)
        ax.bar_label(bars, [f"{share:.3f}" for share in shown], padding=3, **lettering(8))
        ax.set_yticks(places, plain_names(labels), **lettering())
        ax.set(xlim=(0, 1.18 * shown.max(initial=0) or 1), ylim=(len(labels) - 0.4, -0.6))
        ax.yaxis.grid(False)

    values = (f"{name} {share:.3f}" for name, share in zip(names, shares, strict=True))
    drawn = "" if errors is None else f" Orders were sampled, with errors up to {errors.max():.1g}."
    return Chart(
        draw,
        f"Shares of R²: {listed(values)}.",
        "What each variable adds to R², averaged over the orders in which they could enter. "
        f"Correlated variables share their credit, and a share is no measure of a cause.{drawn}",
        _height(len(labels)),
    )


def actual_chart(predicted: np.ndarray, actual: np.ndarray, response: str, rows: int) -> Chart:
    shown = f"{len(actual):,} of the {rows:,}" if len(actual) < rows else "the"

    def draw(ax: Axes) -> None:
        dress(ax, "Actual against predicted", f"predicted {response}", f"actual {response}")
        _scatter(ax, (predicted, actual), len(actual), BLUE, "o")
        ends = [predicted.min(), predicted.max()]
        ax.plot(ends, ends, zorder=2.4, label="actual = predicted", **GUIDE)[0].set_color(INK)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False, fontsize=8)

    return Chart(
        draw,
        f"Actual against predicted {response}: predictions run from {number(predicted.min(), 3)} "
        f"to {number(predicted.max(), 3)}, and actual values from {number(actual.min(), 3)} to "
        f"{number(actual.max(), 3)}.",
        f"A row on the dashed line is predicted exactly. These are {shown} fitted rows, so new "
        "ones may do worse.",
    )


def _styled(series: Sequence[MeanSeries]) -> "zip[tuple[MeanSeries, str, str, str]]":
    labels = plain_names([each.label for each in series], 16)
    return zip(series, labels, PALETTE, _MARKERS, strict=False)


def _scatter(ax: Axes, points: Points, count: int, colour: str, marker: str) -> None:
    ax.scatter(
        *points,
        s=np.interp(count, [10, 100, 2000], [34, 16, 6]),
        color=colour,
        marker=marker,
        alpha=np.interp(count, [30, 500, 2000], [0.8, 0.4, 0.3]),
        linewidths=0,
        rasterized=count > 150,
        zorder=2.2,
    )


def _legend(ax: Axes, words: Wording) -> None:
    if words.by:
        legend = ax.legend(
            title=plain(words.by, 16), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text in (legend.get_title(), *legend.get_texts()):
            text.set(**lettering(8))


def _height(rows: float) -> float:
    return max(2.2, 1.2 + 0.22 * rows)

"""The charts that show terms: coefficients with their intervals, and ratios such as VIF."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitline.checkup.plots import TermPlot
from fitline.output.plots.style import (
    BLUE,
    GUIDE,
    PANEL,
    VERMILION,
    Chart,
    dress,
    lettering,
    plain,
)
from fitline.text import number
from fitline.wording import listed

MOST_TERMS = 20
_UNLIKE = 100  # sizes further apart than this cannot share an axis


def coefficients(terms: Sequence[dict[str, Any]], intercept: bool, kind: str | None) -> Chart:
    """`terms` are the rows of the table, and `kind` names their standard errors, if any."""
    # An intercept is on another scale than the slopes, and would flatten them.
    estimated = [term for term in terms[intercept:] or terms if term["estimate"] is not None]
    strengths = [abs(term.get("t") or (0 if kind else term["estimate"])) for term in estimated]
    shown = [estimated[j] for j in _leading(strengths)]
    names = [term["term"] for term in shown]
    values = np.array(
        [[term.get(name) for term in shown] for name in ("estimate", "ci_low", "ci_high")], float
    )
    sizes = np.fmax.reduce(np.abs(values))
    apart = bool(sizes.any() and sizes.max() > _UNLIKE * sizes[sizes > 0].min() and kind)
    title = "Coefficients" + _share(len(shown), len(estimated))
    x = f"estimate and 95% interval ({kind})" if kind else "estimate"

    def draw(ax: Axes) -> None:
        dress(ax, title, "each on its own scale" if apart else x)
        middle, low, high = values / np.where(apart & (sizes > 0), sizes, 1)
        ax.axvline(0, **GUIDE)
        ax.hlines(np.arange(len(shown)), low, high, color=BLUE, linewidth=1.8)
        ax.plot(middle, np.arange(len(shown)), "o", color=BLUE, markersize=5)
        ax.locator_params(axis="x", nbins=5)
        if apart:
            ax.set_xticks([0], ["0"])
        _name_rows(ax, names, [number(value, 4) for value in values[0]])

    readings = [
        f"{name} {number(middle, 3)}"
        + ("" if np.isnan(low) else f" ({number(low, 3)} to {number(high, 3)})")
        for name, (middle, low, high) in zip(names, values.T, strict=True)
    ]
    caption = "Each estimate is in its own term's units."
    if len(shown) < len(estimated):
        caption += f" These have the largest {'t statistics' if kind else 'sizes'}."
    if kind:
        caption += " Where a 95% interval crosses the dashed line, the sign is in doubt."
    return Chart(draw, f"{title}: {listed(readings) or 'none'}.", caption, _height(len(shown)))


def ratios(plot: TermPlot) -> Chart:
    known = [(term, factor) for term, factor in plot.ratios.items() if 0 < factor < np.inf]
    shown = [known[j] for j in _leading([factor for _, factor in known])]
    title = plot.title + _share(len(shown), len(known))

    def draw(ax: Axes) -> None:
        dress(ax, title, plot.measure)
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.locator_params(axis="x", numticks=5)
        ax.tick_params(axis="x", which="minor", labelbottom=False, length=0)
        for place, (_, factor) in enumerate(shown):
            colour, marker = (VERMILION, "D") if factor >= plot.limit else (BLUE, "o")
            ax.plot([1, factor], [place, place], color=colour, marker=marker, markevery=[1])
        ax.axvline(plot.limit, **GUIDE)
        _name_rows(ax, [name for name, _ in shown], [number(f, 3) for _, f in shown])

    return Chart(
        draw,
        f"{title}: {listed(f'{name} {number(factor, 3)}' for name, factor in shown)}.",
        plot.caption,
        _height(len(shown)),
    )


def _leading(sizes: Sequence[float]) -> list[int]:
    """The places of the largest, in their own order."""
    return sorted(sorted(range(len(sizes)), key=lambda j: -sizes[j])[:MOST_TERMS])


def _share(shown: int, total: int) -> str:
    return f", top {shown} of {total:,}" if shown < total else ""


def _height(rows: int) -> float:
    return min(1.15 + 0.3 * rows, max(PANEL[1], 1 + 0.17 * rows))


def _name_rows(ax: Axes, names: Sequence[str], values: Sequence[str]) -> None:
    """Names down the left and their values down the right."""
    places, letters = range(len(names)), lettering(8.5 if len(names) <= 14 else 7.5)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.set_yticks(places, [plain(name, 22) for name in names], **letters)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    for place, value in zip(places, values, strict=True):
        ax.text(1.02, place, value, transform=ax.get_yaxis_transform(), va="center", **letters)

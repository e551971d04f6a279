"""The charts that show terms: coefficients with their intervals, and ratios such as VIF."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitline.checkup.plots import TermPlot
from fitline.output.plots.style import (
    BLUE,
    GREY,
    GUIDE,
    PANEL,
    VERMILION,
    Chart,
    dress,
    lettering,
    plain_names,
)
from fitline.panels.scales import EffectScale
from fitline.text import number, significant
from fitline.wording import counted, listed

MOST_TERMS = 20
MOST_RANKED = 400  # groups that are drawn without their names
DOUBT = "Where a 95% interval crosses the dashed line, the sign is in doubt."

Terms = Sequence[dict[str, Any]]  # rows of the table of coefficients


def coefficients(terms: Terms, kind: str | None, scale: EffectScale | None, subject: str) -> Chart:
    """`kind` names the standard errors, if any, and `subject` is what the coefficients move."""
    estimated = [term for term in terms if term["estimate"] is not None]
    kept = [term for term in estimated if kind or term["estimate"]]  # a lasso's zeros are counted
    steps = np.array([scale.steps.get(term["term"]) or 1.0 if scale else 1.0 for term in kept])
    pieces = np.array([bool(scale and term["term"] in scale.pieces) for term in kept], bool)
    places = _leading(np.abs(_values(kept)[0] * steps) * np.where(pieces, 1e-9, 1))
    shown, steps, pieces = [kept[j] for j in places], steps[places], pieces[places]
    names, values = [term["term"] for term in shown], _values(shown)
    reach, x = scale.reach if scale else 0.0, "estimate"

    if len(set(steps)) > 1 and scale:
        x = f"change in {subject}" if scale.step_name else "relative size"
        sentences = [_steps_in_words(scale, steps), "The estimates are at the right."]
    else:  # one unit serves them all
        reach, steps = reach / steps.max(initial=0) if shown else reach, np.ones(len(shown))
        unlike = scale is None and len(shown) > 1
        sentences = ["Each is in its own column's units, so sizes may not compare."] * unlike
    if pieces.any():
        sentences.append("Hollow ones are parts of a curve or interaction, with no size alone.")
    if len(shown) < len(kept):
        sentences.append("Only the largest are drawn.")
    if zeros := len(estimated) - len(kept):
        sentences.append(f"Not drawn: {counted(zeros, 'coefficient')} of zero.")
    title, unmarked = "Coefficients" + _share(len(shown), len(kept)), x == "relative size"
    if np.isfinite(values[1:]).any():
        x += f", with 95% interval ({kind})" if len(x) < 26 else ""
        sentences.append(DOUBT)

    def draw(ax: Axes) -> None:
        dress(ax, title, x)
        _draw_intervals(ax, values * steps, pieces)
        if np.isfinite(reach):
            signs = np.unique(np.sign(values[0]))
            ax.update_datalim([(sign * reach, 0) for sign in signs])
            ax.autoscale_view()
        if unmarked:
            ax.set_xticks([0], ["0"])
        _name_rows(ax, names, [significant(value) for value in values[0]])

    return Chart(draw, _read_out(title, names, values), " ".join(sentences), _height(len(shown)))


def by_group(name: str, terms: Terms, kind: str | None) -> Chart:
    """One coefficient in every group. Many groups are ranked, and go without their names."""
    estimated = [term for term in terms if term["estimate"] is not None]
    shown, named = estimated, len(estimated) <= MOST_TERMS
    caption = "Each group has its own estimate."
    if not named:
        ranked = sorted(estimated, key=lambda term: term["estimate"])
        ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_RANKED)).round()
        shown = [ranked[int(rank)] for rank in ranks]
        caption = f"From the lowest, {ranked[0]['group']}, to the highest, {ranked[-1]['group']}."
        if len(shown) < len(ranked):
            caption += f" These {len(shown)} are evenly spaced in rank."
    groups, values, x = [term["group"] for term in shown], _values(shown), "estimate"
    if np.isfinite(values[1:]).any():
        x, caption = f"estimate, with 95% interval ({kind})", f"{caption} {DOUBT}"
    title = f"{name}, by group"

    def draw(ax: Axes) -> None:
        dress(ax, title, x, "" if named else f"{len(estimated):,} groups, in rank order")
        _draw_intervals(ax, values, np.zeros(len(shown), bool), weight=1 if named else 0.35)
        if named:
            _name_rows(ax, groups, [significant(value) for value in values[0]])
        else:
            ax.set_yticks([])

    return Chart(draw, _read_out(title, groups, values), caption, _height(min(len(shown), 14)))


def _values(terms: Terms) -> np.ndarray:
    keys = ("estimate", "ci_low", "ci_high")
    return np.array([[term.get(key) for term in terms] for key in keys], float)


def _steps_in_words(scale: EffectScale, steps: np.ndarray) -> str:
    if not scale.step_name:
        return "Each is drawn times its column's spread, as the fit weighs the rows."
    levels = ", and a level as it is" if (steps == 1).any() else ""
    return f"So that sizes compare, a slope is drawn for a rise of {scale.step_name}{levels}."


def _draw_intervals(ax: Axes, values: np.ndarray, hollow: np.ndarray, weight: float = 1) -> None:
    (middle, low, high), places = values, np.arange(values.shape[1])
    ax.axvline(0, **GUIDE)
    colours = np.where(hollow, GREY, BLUE).tolist()
    ax.hlines(places, low, high, colors=colours or BLUE, linewidth=1.8 * weight)
    if hollow.any():
        ax.plot(middle[hollow], places[hollow], "o", color=GREY, mfc="white", markersize=5)
    ax.plot(middle[~hollow], places[~hollow], "o", color=BLUE, markersize=5 * weight)
    ax.locator_params(axis="x", nbins=4)


def _read_out(title: str, names: Sequence[str], values: np.ndarray) -> str:
    readings = [
        f"{name} {number(middle, 3)}"
        + ("" if np.isnan(low) else f" ({number(low, 3)} to {number(high, 3)})")
        for name, (middle, low, high) in zip(names, values.T, strict=True)
    ]
    return f"{title}: {listed(readings) or 'none'}."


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


def _leading(sizes: Sequence[float] | np.ndarray) -> list[int]:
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
    ax.set_yticks(places, plain_names(names, 26), **letters)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    for place, value in zip(places, values, strict=True):
        ax.text(1.02, place, value, transform=ax.get_yaxis_transform(), va="center", **letters)

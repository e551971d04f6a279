"""The charts of a penalised fit: coefficients and held-out error, along the penalty."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties

from fitline.output.plots.style import (
    BLUE,
    GREY,
    GUIDE,
    INK,
    PALETTE,
    Chart,
    dress,
    key,
    lettering,
    plain_names,
)
from fitline.panels.scales import EffectScale
from fitline.text import number
from fitline.wording import counted, listed

_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 2)))  # one for each named term
_MOST_LINES = 300
_ALPHA = "alpha, the strength of the penalty"


def path(
    frame: pl.DataFrame,
    coef: Mapping[str, float],
    intercept: bool,
    alpha: float,
    scale: EffectScale,
) -> Chart:
    """`frame` holds alpha and then a column for each term of `coef`."""
    names, sizes = list(coef)[intercept:], np.abs(list(coef.values()))[intercept:]
    table = np.column_stack([column.to_numpy() for column in frame])
    alphas, lines = table[:, 0], table[:, 1 + intercept :].T
    y, caption = "estimate", "A stronger penalty, to the right, shrinks the coefficients."
    steps = np.array([scale.steps[name] for name in names])
    if len(set(steps)) > 1:
        y, sizes, lines = "effect on the response", sizes * steps, lines * steps[:, None]
        caption += f" So that sizes compare, a slope is drawn for a rise of {scale.step_name}."
    if alpha > 0:
        caption += " The upright line is this fit."
    # The largest at the chosen alpha come first, and then those that grow largest.
    ranked = np.lexsort((-np.abs(lines).max(axis=1), -sizes))[:_MOST_LINES]
    named, others = ranked[: len(_DASHES)], ranked[len(_DASHES) :]

    def draw(ax: Axes) -> None:
        dress(ax, "Coefficient paths", _ALPHA, y)
        faint = [np.column_stack([alphas, lines[j]]) for j in others]
        ax.add_collection(
            LineCollection(faint, colors=GREY, linewidths=0.6, alpha=0.35, rasterized=True)
        )
        handles = [
            ax.plot(alphas, lines[j], color=colour, linestyle=dashes, linewidth=1.6)[0]
            for j, colour, dashes in zip(named, PALETTE, _DASHES, strict=False)
        ]
        _mark(ax, alpha)
        ax.legend(
            handles,
            plain_names([names[j] for j in named], 21),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            labelcolor=INK,
            prop=FontProperties(family=lettering()["fontfamily"], size=8),
        )

    return Chart(
        draw,
        f"The paths of {counted(len(names), 'coefficient')} as alpha rises from "
        f"{number(alphas.min(), 3)} to {number(alphas.max(), 3)}. At alpha {number(alpha, 3)} the "
        f"largest are {listed(names[j] for j in named)}.",
        caption,
    )


def validation(frame: pl.DataFrame, alpha: float) -> Chart:
    """`frame` holds alpha, mse and std_error."""
    alphas, mse, error = (frame[name].to_numpy() for name in ("alpha", "mse", "std_error"))

    def draw(ax: Axes) -> None:
        dress(ax, "Error on held-out rows", _ALPHA, "mean squared error")
        band = ax.fill_between(alphas, mse - error, mse + error, label="± 1 standard error")
        band.set(color=BLUE, alpha=0.18, linewidth=0)
        ax.plot(alphas, mse, color=BLUE, linewidth=1.6)
        _mark(ax, alpha)
        key(ax)

    return Chart(
        draw,
        f"Cross-validated mean squared error against alpha. It is least, {number(mse.min(), 3)}, "
        f"at alpha {number(alphas[mse.argmin()], 3)}, and rises to {number(mse.max(), 3)}.",
        "Lower is better. Where the curve is level, the choice of alpha matters little.",
    )


def _mark(ax: Axes, alpha: float) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.locator_params(axis="x", numticks=5)
    ax.tick_params(axis="x", which="minor", length=0, labelbottom=False)
    if alpha > 0:
        ax.axvline(alpha, label=f"alpha {number(alpha, 3)}", **GUIDE)

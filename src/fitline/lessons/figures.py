"""The pictures of the explanation and of the simulations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fitline.lessons.explain.check_loss import OWN, SQUARES, STEPS, LossPath
from fitline.lessons.explain.geometry import Bowl, Projection
from fitline.lessons.explain.penalty import Balance
from fitline.lessons.explain.points import RowsAndLine
from fitline.lessons.explain.solvers import Solvers
from fitline.lessons.page import shown
from fitline.lessons.simulations.collinearity import RIDGE, CollinearityDraws
from fitline.lessons.simulations.coverage import KINDS, Coverage
from fitline.lessons.simulations.gauss_markov import WEIGHTED, GaussMarkov
from fitline.lessons.simulations.noise import Noise
from fitline.lessons.simulations.omitted_variable import Omission
from fitline.lessons.simulations.sampling import EQUAL, LEAST_SQUARES, UNEQUAL
from fitline.output.plots.style import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    PANEL,
    VERMILION,
    dress,
    lettering,
    new_figure,
    plain,
    plain_names,
)

MOST_POINTS = 500  # samples in a scatter
MOST_BARS = 12
RUNS_SHOWN = 12
_COLOURS = {
    LEAST_SQUARES: BLUE,
    WEIGHTED: GREEN,
    "group means": ORANGE,
    "end points": VERMILION,
    RIDGE: VERMILION,
}


def draw(subjects: Sequence[Any]) -> Figure:
    """One figure with the panels of every subject, side by side."""
    panels = [(panel, subject) for subject in subjects for panel in _PANELS[type(subject)]]
    figure = new_figure(max(PANEL[0] * len(panels), 6.0), PANEL[1] + 0.4)
    for ax, (panel, subject) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        panel(ax, subject)
    return figure


def separately(subject: Any) -> list[Figure]:
    """A figure for each of the subject's panels, so that a narrow page can stack them."""
    figures: list[Figure] = []
    for panel in _PANELS[type(subject)]:
        figures.append(new_figure(PANEL[0] + 0.4, PANEL[1] + 0.4))
        panel(figures[-1].add_subplot(), subject)
    return figures


def _legend(ax: Axes, **options: Any) -> None:
    """Under the axes, where it hides nothing."""
    legend = ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, frameon=False, **options
    )
    for text in legend.get_texts():
        text.set(**lettering())


def _label(
    ax: Axes, text: str, at: Any, offset: tuple[int, int], colour: str = INK, **options: Any
) -> None:
    style: dict[str, Any] = lettering() | {"color": colour} | options
    ax.annotate(text, at, offset, textcoords="offset points", annotation_clip=False, **style)


def _points(ax: Axes, points: RowsAndLine) -> None:
    x, y, fitted = points.x, points.y, points.fitted
    if points.shows_misses:
        ax.vlines(x, fitted, y, color=VERMILION, linewidth=1.1, label="residuals")
    area = np.interp(len(x), [10, 100, 500], [34, 18, 9])
    ax.scatter(x, y, s=area, color=BLUE, alpha=0.8, linewidths=0, zorder=3, label="rows")
    order = np.argsort(x)
    ax.plot(x[order], fitted[order], color=INK, linewidth=1.6, zorder=4, label="fit")
    if points.means:
        ax.plot(*points.means, "+", color=INK, markersize=14, zorder=5, label="the means")
    ax.locator_params(nbins=6)
    dress(ax, "The rows and the line", points.across, points.up)
    _legend(ax)


def _projection(ax: Axes, sides: Projection) -> None:
    across, up = sides.explained / sides.total, sides.residual / sides.total
    back = np.clip(0.4 * up, 0.04, 0.16)  # near enough for a short e to rise above it
    floor = np.array([[-0.3, -0.27], [1.1, -0.27], [1.35, back], [-0.05, back]])
    ax.fill(*floor.T, color=FAINT, linewidth=0)
    arrows = [
        ((0, 0), (across, up), INK),
        ((0, 0), (across, 0), BLUE),
        ((across, 0), (across, up), VERMILION),
    ]
    for start, end, colour in arrows:
        if np.hypot(*np.subtract(end, start)) > 0.02:
            style = {
                "arrowstyle": "-|>",
                "color": colour,
                "linewidth": 1.6,
                "shrinkA": 0,
                "shrinkB": 0,
            }
            ax.annotate("", end, start, arrowprops=style)
    corner = min(0.05, across / 3, up / 3)
    ax.plot(
        [across - corner, across - corner, across], [0, corner, corner], color=GREY, linewidth=0.8
    )
    less = " - ȳ" if sides.centred else ""
    _label(
        ax, f"y{less}\nlength √{shown(sides.total**2)}", (across / 2, up / 2), (-4, 8), ha="right"
    )
    _label(
        ax,
        f"ŷ{less}\nlength √{shown(sides.explained**2)}",
        (across / 2, 0),
        (0, -6),
        BLUE,
        ha="center",
        va="top",
    )
    _label(
        ax,
        f"e\nlength √{shown(sides.residual**2)}",
        (across, up / 2),
        (7, 0),
        VERMILION,
        va="bottom",
    )
    _label(ax, "every fit that the columns of X allow", floor[0], (0, -4), GREY, va="top")
    dress(ax, "The fit is a projection")
    ax.set(xlim=(-0.32, 1.42), ylim=(up / 2 - 0.85, up / 2 + 0.6), aspect="equal", anchor="N")
    ax.set_axis_off()


def _bowl(ax: Axes, bowl: Bowl) -> None:
    if len(bowl.names) == 1:
        reach, rise = np.linspace(-1, 1, 101), bowl.heights[-1] - bowl.least
        width = bowl.rings[-1, 0].max() - bowl.best[0]
        ax.plot(bowl.best[0] + width * reach, bowl.least + rise * reach**2, color=BLUE)
        lowest, upright = (bowl.best[0], bowl.least), "mean squared error"
    else:
        for height, ring, strength in zip(
            bowl.heights, bowl.rings, np.linspace(1, 0.3, len(bowl.rings)), strict=True
        ):
            ax.plot(
                *ring, color=BLUE, alpha=strength, linewidth=1.2, label=f"MSE {shown(height, 4)}"
            )
        lowest, upright = (bowl.best[0], bowl.best[1]), f"coefficient of {bowl.names[1]}"
    ax.plot(
        *lowest, "o", color=VERMILION, markersize=4, label=f"the fit: MSE {shown(bowl.least, 4)}"
    )
    dress(ax, "The bowl of squared error", f"coefficient of {bowl.names[0]}", upright)
    _legend(ax)


def _descent(ax: Axes, solvers: Solvers) -> None:
    for descent, colour in zip(solvers.descents, (VERMILION, BLUE), strict=True):
        steps = np.unique(np.geomspace(1, descent.steps + 1, 200).round().astype(int)) - 1
        floor = 1e-30 * (descent.excess[0] or 1)
        label = descent.result.method.removeprefix("descent, ")
        ax.plot(steps, np.maximum(descent.excess[steps], floor), color=colour, label=label)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set(yscale="log", xlim=(0, None))
    dress(ax, "Gradient descent", "step", "MSE above its least value")
    _legend(ax)


def _shrinkage(ax: Axes, found: Balance) -> None:
    sizes = found.slopes * found.estimate.sizes[:-1]
    largest = np.argsort(-np.abs(sizes), kind="stable")[:MOST_BARS]
    ax.barh(range(len(largest)), sizes[largest], height=0.5, color=BLUE)
    ax.axvline(0, color=INK, linewidth=0.8)
    dress(ax, "The penalised slopes", "slope × spread of its column")
    names = plain_names([found.names[at] for at in largest], 24)
    ax.set_yticks(range(len(largest)), names, **lettering())
    ax.set_ylim(len(largest), -1)


def _histograms(ax: Axes, curves: list[tuple[str, np.ndarray, str]], truth: float) -> None:
    """Each curve is its label, its draws and its colour."""
    low, high = np.quantile([draws for _, draws, _ in curves], [0.001, 0.999])
    for label, draws, colour in curves:
        density, edges = np.histogram(
            draws, int(np.clip(len(draws) ** 0.5 / 3, 5, 40)), density=True
        )
        ax.stairs(density, edges, color=colour, alpha=0.12, fill=True)
        ax.stairs(density, edges, color=colour, linewidth=1.3, label=plain(label, 30))
    ax.axvline(truth, color=INK, linestyle="--", linewidth=1, label="truth")
    ax.set(
        xlim=(min(low, truth) - (high - low) / 20, max(high, truth) + (high - low) / 20), yticks=[]
    )
    _legend(ax)


def _rivals(errors: str) -> Callable[[Axes, GaussMarkov], None]:
    def panel(ax: Axes, found: GaussMarkov) -> None:
        cases = zip(found.table["errors"], found.table["estimator"], found.draws.T, strict=True)
        curves = [(name, draws, _COLOURS[name]) for kind, name, draws in cases if kind == errors]
        _histograms(ax, curves, found.table["truth"][0])
        dress(ax, errors.capitalize(), f"estimated slope of {found.term}", "density")

    return panel


def _omission(ax: Axes, found: Omission) -> None:
    curves = list(zip(found.table["model"], found.draws.T, (BLUE, VERMILION), strict=True))
    _histograms(ax, curves, found.table["truth"][0])
    dress(ax, "An omitted variable", f"estimated slope of {found.term}", "density")


def _weights(ax: Axes, found: CollinearityDraws) -> None:
    for at, method in enumerate((LEAST_SQUARES, RIDGE)):
        first, second = found.draws[:MOST_POINTS, [at, at + 2]].T
        ax.plot(
            first,
            second,
            ".",
            color=_COLOURS[method],
            alpha=0.45,
            markersize=6,
            markeredgewidth=0,
            label=method,
        )
    ax.plot(*found.table["truth"][[0, 2]], "*", color=INK, markersize=11, label="truth")
    dress(ax, "The weights in each sample", *(f"weight of {term}" for term in found.terms))
    _legend(ax)


def _predictions(ax: Axes, found: CollinearityDraws) -> None:
    misses = found.draws - found.table["truth"].to_numpy()
    _histograms(
        ax, [("row in step", misses[:, 4], GREEN), ("row out of step", misses[:, 6], ORANGE)], 0.0
    )
    dress(ax, "Predictions by least squares", "prediction less its true mean", "density")


def _coverage(ax: Axes, found: Coverage) -> None:
    cases = found.table["errors"].unique(maintain_order=True)
    shares = found.table["coverage"].to_numpy().reshape(len(cases), len(KINDS))
    for at, (kind, colour, marker) in enumerate(zip(KINDS, PALETTE, "osPD^", strict=False)):
        places = np.arange(len(cases)) + 0.15 * (at - (len(KINDS) - 1) / 2)
        ax.hlines(places, found.level, shares[:, at], color=colour, linewidth=1)
        ax.plot(shares[:, at], places, marker, color=colour, markersize=5, label=kind)
    ax.axvline(found.level, color=INK, linestyle="--", linewidth=1)
    ax.set_yticks(range(len(cases)), cases.to_list())
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    dress(ax, f"Coverage of {100 * found.level:g}% intervals", "intervals that held the true slope")
    ax.grid(visible=False, axis="y")
    _legend(ax)


def _noise(ax: Axes, found: Noise) -> None:
    for label, draws, colour in [("R²", found.r2, VERMILION), ("adjusted R²", found.adj_r2, BLUE)]:
        ax.plot(draws[:RUNS_SHOWN].T, color=colour, alpha=0.25, linewidth=0.7)
        ax.plot(draws.mean(axis=0), color=colour, linewidth=2.4, label=f"mean {label}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    dress(ax, "Adding columns of noise", "noise columns")
    _legend(ax)


def _loss_path(squared: bool) -> Callable[[Axes, LossPath], None]:
    def panel(ax: Axes, path: LossPath) -> None:
        values, least = (path.squares, SQUARES) if squared else (path.losses, OWN)
        ax.plot(STEPS, values, color=BLUE)
        ax.plot(STEPS[least], values[least], "o", color=VERMILION)
        ax.set_xticks(STEPS[[OWN, SQUARES]], ["this fit", "least squares"])
        dress(ax, f"The {'MSE' if squared else path.measure}", "coefficients")

    return panel


_PANELS: dict[type, list[Callable[[Axes, Any], None]]] = {
    RowsAndLine: [_points],
    Projection: [_projection],
    Bowl: [_bowl],
    Solvers: [_descent],
    Balance: [_shrinkage],
    LossPath: [_loss_path(squared=False), _loss_path(squared=True)],
    GaussMarkov: [_rivals(EQUAL), _rivals(UNEQUAL)],
    Omission: [_omission],
    CollinearityDraws: [_weights, _predictions],
    Coverage: [_coverage],
    Noise: [_noise],
}

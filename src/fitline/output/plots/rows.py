"""The charts that show rows about a fitted line: the data, and an added variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fitline.checkup.plots import ChartKey, View
from fitline.engine.states import Range
from fitline.estimators.contract import LOGIT
from fitline.output.plots.residuals import ResidualCharts
from fitline.output.plots.scatter import (
    set_limits,
)
from fitline.output.plots.style import (
    GREY,
    INK,
    ORANGE,
    VERMILION,
    Chart,
    key,
)
from fitline.text import number

Curves = dict[str, np.ndarray]


class LineWithout(NamedTuple):
    """The line that the fit would have without some rows."""

    rows: Sequence[int]
    x: np.ndarray
    y: np.ndarray

    @property
    def label(self) -> str:
        if len(self.rows) == 1:
            return f"without row {self.rows[0]}"
        return f"without {len(self.rows):,} rows"

    def draw(self, ax: Axes, detail: str = "") -> None:
        label = self.label + detail
        ax.plot(self.x, self.y, "--", color=VERMILION, linewidth=1.6, zorder=2.5, label=label)


@dataclass(frozen=True)
class RowCharts(ResidualCharts):
    short_names: Mapping[str, str]  # of the terms, for titles

    def data(
        self, predictor: str, bands: Curves | None, new_row: str, without: LineWithout | None = None
    ) -> Chart:
        """`bands` holds `x` and the columns of `predict`. A line `without` rows hides them."""
        scatter = self.panels.scatters[ChartKey(View.DATA)]
        centre = "probability" if self.estimator.link is LOGIT else self.estimator.centre
        for_centre, for_rows = (not without and _has_width(bands, kind) for kind in ("ci", "pi"))

        def extras(ax: Axes) -> None:
            if bands is None:
                return
            x, reach = bands["x"], scatter.ys + Range.of(bands["prediction"])
            ax.plot(x, bands["prediction"], color=INK, linewidth=1.6, zorder=2.4, label="fit")
            edges = np.empty(0)
            if for_centre:
                band = ax.fill_between(x, bands["ci_low"], bands["ci_high"], label=f"95%, {centre}")
                band.set(color=ORANGE, alpha=0.2, linewidth=0, zorder=1.5)
            if for_rows:
                for name, label in (("pi_low", f"95%, {new_row}"), ("pi_high", None)):
                    ax.plot(x, bands[name], color=GREY, linewidth=1, linestyle="--", label=label)
                edges = np.concatenate([bands["pi_low"], bands["pi_high"]])
            if without:
                without.draw(ax)
                edges = without.y
            if len(edges := edges[~np.isnan(edges)]):
                # The rows matter most, so these lines may run off the top and bottom.
                margin = (reach.high - reach.low) / 2
                reach += Range.of(edges.clip(reach.low - margin, reach.high + margin))
            set_limits(ax, scatter.xs, reach)
            key(ax)

        shows, drawn = "", []
        if bands is not None:
            start, end = (number(value, 3) for value in bands["prediction"][[0, -1]])
            shows = f"The fitted line runs from {start} to {end}."
            drawn += [f"The solid line is the fitted {centre}."]
            drawn += ["The band is its 95% interval."] * for_centre
            drawn += [f"A {new_row} should fall between the dashes 19 times in 20."] * for_rows
            drawn += [f"The dashed line is the fit {without.label}."] if without else []
        caption = " ".join(drawn) or "The fit is not defined between the rows, so it has no line."
        return self._chart(
            ChartKey(View.DATA), "Data and fit", predictor, self.response, caption, extras, shows
        )

    def added_variable(
        self, term: str, slope: float, without: tuple[Sequence[int], float] | None = None
    ) -> Chart:
        """`without` is some rows, and the coefficient once they are left out."""
        scatter = self.panels.scatters[ChartKey(View.ADDED_VARIABLE, term)]
        ends = np.array([scatter.xs.low, scatter.xs.high])
        caption, other = "With the other terms taken out, the slope is the coefficient.", None
        if without:
            rows, other_slope = without
            kept, height = ~np.isin(scatter.rows, rows), 0.0
            if scatter.density is None and kept.any():  # it passes through the other rows' mean
                misses = scatter.y - other_slope * scatter.x
                height = np.average(misses[kept], weights=scatter.weight[kept])
            other = LineWithout(rows, ends, height + other_slope * ends)
            caption += f" The dashed line has the slope {other.label}."

        def extras(ax: Axes) -> None:
            label = f"slope {number(slope, 4)}"
            ax.plot(ends, slope * ends, color=INK, linewidth=1.6, zorder=2.4, label=label)
            if other:
                set_limits(ax, scatter.xs, scatter.ys + Range.of(slope * ends))
                other.draw(ax, f": slope {number(other_slope, 4)}")
            key(ax)

        name = self.short_names.get(term, term)
        return self._chart(
            ChartKey(View.ADDED_VARIABLE, term),
            f"Added variable: {name}",
            f"{name} | others",
            f"{self.response} | others",
            caption,
            extras,
            f"The line has slope {number(slope, 4)}.",
        )


def _has_width(bands: Curves | None, kind: str) -> bool:
    if bands is None:
        return False
    return bool(np.count_nonzero(bands[f"{kind}_high"] > bands[f"{kind}_low"]) > 2)

"""The charts that show rows: the data, and the residuals from several sides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fitline.checkup.plots import ChartKey, View
from fitline.engine.states import Range
from fitline.estimators.contract import LOGIT, MEAN, Estimator
from fitline.output.plots.scatter import (
    dates_across,
    draw_rows,
    guide,
    number_rows,
    padded,
    set_limits,
    whole_numbers_across,
)
from fitline.output.plots.style import (
    BLUE,
    GREY,
    GUIDE,
    INK,
    ORANGE,
    VERMILION,
    Chart,
    dress,
    key,
)
from fitline.panels.gathering import Panels, Scatter, cooks_contour
from fitline.panels.rows import OPENING_ROWS
from fitline.text import number
from fitline.wording import counted, listed

_SPREAD = "√|standardised residual|"
_CALENDAR_DAYS = 600_000  # either side of 1970; Matplotlib's dates end soon after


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
class RowCharts:
    """Makes each chart from a fit's panels and the words for its axes."""

    panels: Panels
    n_rows: int
    response: str
    fitted: str
    residual: str
    estimator: Estimator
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

    def of_residuals(self, n_parameters: int, with_leverage: bool) -> dict[ChartKey, Chart]:
        """Every chart of the residuals that the panels allow, in reading order."""
        found = {ChartKey(View.RESIDUALS): self.residuals()}
        if self.estimator.fits_linear_mean:  # no other fit assumes normal errors or equal spread
            if ChartKey(View.QUANTILES) in self.panels.scatters:
                found[ChartKey(View.QUANTILES)] = self.quantiles()
            found[ChartKey(View.SCALE_LOCATION)] = self.scale_location()
        if with_leverage:
            found[ChartKey(View.LEVERAGE)] = self.leverage(n_parameters)
        for name in self.panels.scatters:
            match name.view:
                case View.ORDER | View.OPENING:
                    found[name] = self.order(name)
                case View.RESIDUAL_AGAINST:
                    found[name] = self.residual_against(name.term)
                case View.SPREAD_AGAINST:
                    found[name] = self.spread_against(name.term)
        return found

    def residuals(self) -> Chart:
        caption = (
            "A sound fit leaves a level cloud. A bend is a missed curve; a funnel, unequal spread."
        )
        if self.estimator.centre != MEAN:
            caption = (
                f"The dashed line is the fitted {self.estimator.centre}. It should cut the rows "
                "alike all along; if they bend away from it, the fit misses a curve."
            )
        elif not self.estimator.fits_linear_mean:
            caption = (
                "A response with few values leaves stripes even in a sound fit. "
                f"{self._trend(ChartKey(View.RESIDUALS))} should stay near zero."
            )
        title = "Residuals against fitted values"
        return self._chart(
            ChartKey(View.RESIDUALS), title, self.fitted, self.residual, caption, guide
        )

    def residual_against(self, term: str) -> Chart:
        trend = self._trend(ChartKey(View.RESIDUAL_AGAINST, term))
        caption = f"{trend} would be level if the formula had the right shape."
        title = "Residuals against a predictor"
        return self._chart(
            ChartKey(View.RESIDUAL_AGAINST, term), title, term, self.residual, caption, guide
        )

    def spread_against(self, term: str) -> Chart:
        trend = self._trend(ChartKey(View.SPREAD_AGAINST, term))
        caption = f"{trend} would be level if the spread were equal."
        title = "Spread against a predictor"
        return self._chart(ChartKey(View.SPREAD_AGAINST, term), title, term, _SPREAD, caption)

    def scale_location(self) -> Chart:
        trend = self._trend(ChartKey(View.SCALE_LOCATION))
        caption = f"{trend} would be level if the spread were the same along the fit."
        return self._chart(
            ChartKey(View.SCALE_LOCATION), "Scale and location", self.fitted, _SPREAD, caption
        )

    def _trend(self, name: ChartKey) -> str:
        """What the reader should follow: few rows, and fits of other centres, have no smoother."""
        return "The smoother" if self.panels.scatters[name].curve else "The trend of the rows"

    def quantiles(self) -> Chart:
        def extras(ax: Axes) -> None:
            ax.axline((0, 0), slope=1, **GUIDE)
            if curve := self.panels.scatters[ChartKey(View.QUANTILES)].curve:
                ax.plot(curve.x, curve.y, color=BLUE, linewidth=2.2)

        caption = "Normal errors follow the dashed line. A bow is skew; an S, heavy or light tails."
        x, y = "normal quantile", "standardised residual"
        return self._chart(ChartKey(View.QUANTILES), "Normal quantiles", x, y, caption, extras)

    def leverage(self, n_parameters: int) -> Chart:
        scatter, unit_leverage = (
            self.panels.scatters[ChartKey(View.LEVERAGE)],
            self.panels.unit_leverage,
        )
        at_one = f"row {unit_leverage[0]}" if len(unit_leverage) == 1 else "rows of leverage 1"
        right, ys = padded(scatter.xs).high, scatter.ys + Range(-2.0, 2.0)
        h = np.linspace(0, min(right, 1), 120)[1:]
        contours = {
            distance: r
            for distance in (0.5, 1)
            if (r := cooks_contour(h, distance, max(n_parameters, 1)))[-1] < max(-ys.low, ys.high)
        }

        def extras(ax: Axes) -> None:
            guide(ax)
            set_limits(ax, scatter.xs, ys)
            ax.set_xlim(-0.02 * right, right)
            ax.locator_params(axis="x", nbins=5)
            for (distance, r), dashes in zip(contours.items(), ("--", "-"), strict=False):
                both = np.r_[h, np.nan, h], np.r_[r, np.nan, -r]
                ax.plot(*both, dashes, color=ORANGE, linewidth=1, label=f"Cook's {distance}")
            if unit_leverage:
                ax.axvline(1, color=VERMILION, linewidth=1.6, linestyle=":", label=at_one)
            if ax.get_legend_handles_labels()[0]:
                key(ax)

        caption = "Rows to the right have unusual predictors. " + (
            "Past a contour of Cook's distance, one row moves the whole fit."
            if contours
            else "None reaches a Cook's distance of 0.5, where one row moves the whole fit."
        )
        shows = f"A line at leverage 1 marks {at_one}." if unit_leverage else ""
        if unit_leverage:
            caption += " The fit passes through a row of leverage 1, whatever its value."
        y = "standardised residual"
        return self._chart(
            ChartKey(View.LEVERAGE), "Leverage and residual", "leverage", y, caption, extras, shows
        )

    def order(self, name: ChartKey) -> Chart:
        """Of all the rows, or of the opening ones."""
        scatter, (time, kind, periods) = self.panels.scatters[name], self.panels.order
        x = f"period of {time}" if periods else time or "row"

        def extras(ax: Axes) -> None:
            guide(ax)
            if (
                scatter.density is None
                and len(np.unique(scatter.x)) == len(scatter.x) <= OPENING_ROWS
            ):
                path = np.argsort(scatter.x)
                ax.plot(scatter.x[path], scatter.y[path], color=BLUE, linewidth=0.7, alpha=0.5)
            if periods or not time:
                whole_numbers_across(ax)
            elif kind == "date" and max(-scatter.xs.low, scatter.xs.high) < _CALENDAR_DAYS:
                dates_across(ax)

        title = "Residuals in order"
        if name.view is View.OPENING:
            title += f", first {len(scatter.x)}"
        caption = "Long runs on one side of zero, or a steady zigzag, mean related errors."
        if not self.estimator.fits_linear_mean:  # skewed residuals make long runs by themselves
            caption = "A drift or a wave means that neighbours share their errors, or were sorted."
        return self._chart(name, title, x, self.residual, caption, extras)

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

    def _chart(
        self,
        name: ChartKey,
        title: str,
        x: str,
        y: str,
        caption: str,
        extras: Callable[[Axes], None] = lambda ax: None,
        shows: str = "",
    ) -> Chart:
        scatter, smoothed = self.panels.scatters[name], name.view is not View.QUANTILES

        def draw(ax: Axes) -> None:
            dress(ax, title, x, y)
            draw_rows(ax, scatter, self.panels, smoothed)
            extras(ax)
            number_rows(ax, scatter, self.panels)

        if len(scatter.weight) and scatter.weight.min() < scatter.weight.max():
            caption += " Larger dots weigh more."
        if np.isin(scatter.rows, self.panels.flagged).any():
            caption += " A diamond is a row that a finding names."
        if scatter.density is not None:
            caption += " Darker cells hold more rows; dots are the most extreme."
        rows = len(scatter.rows) if name.view is View.OPENING else self.n_rows
        sentences = [
            f"{title}: {y}, from {number(scatter.ys.low, 3)} to {number(scatter.ys.high, 3)}, "
            f"against {x}, for {counted(rows, 'row')}.",
            shows or _curve_in_words(scatter, smoothed),
            self._labels_in_words(scatter),
        ]
        return Chart(draw, " ".join(filter(None, sentences)), caption)

    def _labels_in_words(self, scatter: Scatter) -> str:
        places = [at for row in self.panels.labelled for at in np.flatnonzero(scatter.rows == row)]
        rows = [
            f"row {scatter.rows[at]} at ({number(scatter.x[at], 3)}, {number(scatter.y[at], 3)})"
            for at in places
        ]
        return f"Labelled: {listed(rows)}." if rows else ""


def _has_width(bands: Curves | None, kind: str) -> bool:
    if bands is None:
        return False
    return bool(np.count_nonzero(bands[f"{kind}_high"] > bands[f"{kind}_low"]) > 2)


def _curve_in_words(scatter: Scatter, smoothed: bool) -> str:
    if not smoothed:
        ends = (number(value, 3) for value in (scatter.xs.low, scatter.xs.high))
        return "Normal errors would run from {} to {}.".format(*ends)
    if scatter.curve is None:
        return ""
    heights = scatter.curve.y[[0, len(scatter.curve.y) // 2, -1]]
    return "The smoother is {} at the left, {} midway and {} at the right.".format(
        *(number(height, 2) for height in heights)
    )

"""The charts that show the residuals from several sides."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from fitline.checkup.plots import ChartKey, View
from fitline.engine.states import Range
from fitline.estimators.contract import MEAN, Estimator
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
    GUIDE,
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


@dataclass(frozen=True)
class ResidualCharts:
    """Makes each chart from a fit's panels and the words for its axes."""

    panels: Panels
    n_rows: int
    response: str
    fitted: str
    residual: str
    estimator: Estimator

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

"""What the checks on time share: fits under AR(1) errors, the calendar and a plot over time.

Errors that run on make any slow shape look significant. So each explanation is judged by what it
adds once each row has lost ρ times the row before it, as Prais and Winsten do.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import CheckState, PatternCheck, Skipped
from fitline.checkup.plots import CustomPlot
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS, TOO_FEW_ROWS, UNCERTAINTY
from fitline.design.series.calendar import Calendar
from fitline.design.series.learning import learn_calendar
from fitline.estimators.contract import Feature
from fitline.formula.expressions import Expression
from fitline.sources.table import Block

FEWEST_PAIRS = 8
FEWEST_PERIODS = 16
ROUNDS = 3  # of estimating ρ and the coefficients in turn
MOST_PLOTTED = 2_000  # points


class TimeCheck(PatternCheck):
    """A check for something that the terms miss along a named time."""

    protects = (PREDICTIONS, COEFFICIENTS, UNCERTAINTY)

    def concerns(self, context: CheckContext) -> bool:
        return bool(context.request.options.time)

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        fit = state.cured
        if reason := why_no_order(fit):
            return Skipped(reason)
        if not state.context.has_constant:
            return Skipped("without an intercept, any added term would stand in for one")
        if fit.exact:
            return Skipped("the findings above leave no residuals")
        if len(np.unique(fit.rows.times[: fit.size])) < FEWEST_PERIODS:
            return Skipped("too few periods to tell", TOO_FEW_ROWS)
        return None


def why_no_order(fit: AuxiliaryFit) -> str:
    """The reason that neighbouring rows cannot be compared; empty if they can."""
    context = fit.context
    if context.estimate.sample.weight_type == "frequency":
        return "the copies of a row have no order in time"
    if context.unclear_time:
        return f"`{context.request.options.time}` does not put the rows in order"
    if reason := context.estimate.why_not(Feature.SERIAL_CHECK):
        return reason
    if len(fit.neighbours[0]) < FEWEST_PAIRS:
        return "several rows share each time" if context.tied else "too few rows are neighbours"
    return ""


class Serial(NamedTuple):
    """A fit under AR(1) errors."""

    rho: float
    rss: float
    size: int
    rank: int

    @property
    def df(self) -> int:
        return self.size - self.rank

    def gain_over(self, other: "Serial") -> float:
        """Twice the logarithm of the ratio of their likelihoods."""
        return float(self.size * np.log(other.rss / self.rss))

    @property
    def cost(self) -> float:
        """BIC."""
        return float(self.size * np.log(self.rss) + self.rank * np.log(self.size))


class Series(NamedTuple):
    """A fit's rows in order of time. A panel's are averaged, as its units share their shocks."""

    times: np.ndarray
    z: np.ndarray
    e: np.ndarray
    later: np.ndarray  # the places that directly follow the one before them

    @staticmethod
    def of(fit: AuxiliaryFit) -> "Series":
        times, first, periods = np.unique(fit.rows.times[: fit.size], True, True)
        later = np.unique(periods[fit.neighbours[1]])
        if len(times) == fit.size:
            return Series(times, fit.z[:, first], fit.e[first], later)
        # Each unit loses its own mean, or one that joins late would look like a break.
        units = np.unique(fit.rows.units[: fit.size], return_inverse=True)[1]
        means = np.array(
            [means_by(periods, c - means_by(units, c)[units]) for c in (fit.e, *fit.z)]
        )
        means[1:][np.abs(means[1:]).max(axis=1) < 1e-9] = 0
        return Series(times, np.vstack([means[1:], np.ones(len(times))]), means[0], later)

    def filtered(self, values: np.ndarray, rho: float) -> np.ndarray:
        result = values * np.sqrt(1 - rho**2)
        result[..., self.later] = values[..., self.later] - rho * values[..., self.later - 1]
        return result

    def rho_of(self, e: np.ndarray) -> float:
        return float(np.clip(persistence(e, self.later - 1, self.later), -0.9, 0.99))

    def serial(self, rho: float | None = None) -> Serial:
        """The fit at this ρ, or at the one that suits it best."""
        e = self.e
        for _ in range(ROUNDS if rho is None else 1):
            used = self.rho_of(e) if rho is None else rho
            z, target = self.filtered(self.z, used), self.filtered(self.e, used)
            coef, _, rank, _ = np.linalg.lstsq(z @ z.T, z @ target, rcond=1e-13)
            e = self.e - coef @ self.z
        left = target - coef @ z
        return Serial(used, max(float(left @ left), 1e-18 * len(e)), len(e), int(rank))


def means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def persistence(values: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> float:
    """The slope of each value on the one before it."""
    before = values[earlier]
    return float(before @ values[later] / max(before @ before, 1e-300))


def bends(fit: AuxiliaryFit) -> list[AuxiliaryFit]:
    """The fit with a cubic in each of the three predictors that it suits best."""
    x = fit.scaled(fit.rows.values)
    cubics = [fit.adding(np.array([each**2, each**3])) for each in x]
    return sorted(cubics, key=lambda cubic: cubic.rss)[:3]


def is_clock(variable: Expression, context: CheckContext) -> bool:
    """Whether the variable is time itself, or is made from it."""
    counts = any(part.function.counts_periods for part in variable.walk())
    return counts or context.request.options.time in variable.columns()


def calendar_of(fit: AuxiliaryFit) -> Calendar:
    """The calendar that the sampled times imply, which takes no pass. Labels need the table's."""
    context = fit.context
    reader, options = context.estimate.stream.reader, context.request.options
    if known := context.estimate.design.scope.calendar:
        return known
    table, engine, time = reader.table, reader.engine, options.time or ""
    if table.fields[time].kind != "text":
        block = Block({time: fit.rows.moments}, 0, len(fit.rows))
        table = replace(table, parts=[block], n_rows=block.size, read_here=None)
        engine = replace(engine, client=None)
    return learn_calendar(table, engine, options)


def with_series(context: CheckContext, formula: str) -> str:
    """The remedy that fits this formula, and names a panel's unit so that no lag crosses it."""
    units = context.units
    unnamed = units and len(units.names) == 1 and not context.request.options.unit
    options: dict[str, Any] = {"unit": units.name} if units and unnamed else {}
    return context.request.remedy(formula, **options)


def over_time(title: str, label: str, lines: dict[str, np.ndarray], caption: str) -> CustomPlot:
    """A line for each series of values, against their place in order."""

    def draw(ax: Any) -> None:
        for name, values in lines.items():
            places = np.arange(0, len(values), 1 + len(values) // MOST_PLOTTED)
            ax.plot(1 + places, values[places], label=name.replace("$", r"\$"), linewidth=1.2)
        ax.set(title=title, xlabel=label, ylabel="standard deviations")
        ax.legend(frameon=False)

    return CustomPlot(draw, f"{title}: a line for each of {', '.join(lines)}.", caption)

"""Newey-West errors, robust to unequal variance and to correlation between nearby periods."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.time import TimeLine, time_line
from fitline.engine import Reducer
from fitline.engine.states import GroupSums, Windows
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import DataError, FitlineError
from fitline.inference.covariances.bartlett import (
    moving_sums,
    persistence_of,
    prewhitened,
    recolouring,
)
from fitline.inference.covariances.cosine_basis import cosine_terms
from fitline.inference.covariances.cosines import (
    cosine_covariance,
    left_out_residuals,
)
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.covariances.robust import UnitLeverage, pooling_notes, unit_leverage_rows
from fitline.notes import Note, Topic
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.options import Options
from fitline.wording import counted

LONGEST_FOR_COSINES = 1_000  # periods
MOST_COSINE_CELLS = 2_000_000  # cosines × coefficients²; the moments take a few times this
PERIODS_PER_TERM = 10  # the default prewhitens only when it has this many

Total = Callable[[np.ndarray], Any]


def usual_lags(periods: int) -> int:
    """The rule of thumb, 4 (T/100)^(2/9)."""
    return min(int(4 * (periods / 100) ** (2 / 9)), periods - 2)


def takes_cosines(periods: int, k: int) -> bool:
    """Whether the default is the cosine estimator. On longer series Bartlett's holds its level."""
    return periods <= LONGEST_FOR_COSINES and cosine_terms(periods) * k**2 <= MOST_COSINE_CELLS


def newey_west(estimate: Estimate, options: Options) -> Covariance:
    """The Bartlett estimator, or on a short series with no option given, the cosine estimator."""
    if estimate.sample.weight_type == "frequency":
        raise FitlineError(
            "Newey-West errors cannot use frequency weights: the copies of a row have no order in "
            "time."
        )
    time, n = options.time, estimate.sample.n
    estimate = estimate.over(estimate.stream.having([*filter(None, [time, options.unit])]))
    line = time_line(estimate.stream.reader, time)
    if options.unit and len(units := estimate.stream.reader.grouping([options.unit])) > 1:
        return _within_units(estimate, units, line, options)
    periods = n if line.periods is None else len(line.periods)
    if periods < 3:
        raise DataError(f"Newey-West errors need at least 3 periods, and there are {periods}.")
    if not options.for_newey_west and takes_cosines(periods, len(estimate.solution.coef)):
        covariance = cosine_covariance(estimate, line.periods)
    else:
        covariance = _bartlett(estimate, line.periods, options)
    name, notes = "Newey-West", line.notes
    if periods < n:
        name = "Driscoll-Kraay"
        tied = f"Rows that share a value of `{time}` count as one period ({periods:,} in all)."
        tied += " For errors within each series alone, name it with unit= (--unit)."
        notes += (Note(Topic.TIME, tied),)
    return replace(
        covariance,
        description=f"{name} {covariance.description}",
        notes=(*notes, *covariance.notes),
    )


def _within_units(
    estimate: Estimate, units: Grouping, line: TimeLine, options: Options
) -> Covariance:
    from fitline.inference.covariances.panel import panel_meat

    if options.prewhiten or not isinstance(options.lags, int):
        raise FitlineError(
            "Panel Newey-West errors take a whole number of lags, as in lags=2 (--lags 2), and no "
            "prewhitening."
        )
    periods = line.periods
    if periods is None and options.time:
        periods = estimate.stream.reader.grouping([options.time])
    meat = panel_meat(estimate, units, periods, options.lags)
    correction = "with no small-sample correction"
    if options.adjust:
        meat, correction = meat * estimate.sample.n / estimate.df_resid, "scaled by n/(n-k)"
    description = (
        f"panel Newey-West with {counted(options.lags, 'lag')} within each {units.name} "
        f"({counted(len(units), 'unit')}), {correction}"
    )
    return Covariance("HAC", meat, estimate.df_resid, description, notes=line.notes)


def _bartlett(estimate: Estimate, times: Grouping | None, options: Options) -> Covariance:
    """M = Σ_j (1 - |j|/(L+1)) Σ_t s_t s_{t-j}ᵀ, for scores s = z e.

    Given `lags`, it is just that. Left to choose, it adds what covered best in simulation:
    leave-one-out residuals, prewhitening (M is taken of u_t = s_t - A s_{t-1}, and that filter is
    then undone), and the 1.5 T/(L+1) degrees of freedom that the Bartlett window leaves.
    """
    automatic = options.lags is None
    corrected = automatic and options.adjust is None
    scores = _Scores(estimate, times, leave_one_out=corrected)
    k, periods = len(estimate.solution.coef), scores.periods
    prewhiten = options.prewhiten
    if prewhiten is None:
        prewhiten = automatic and periods >= PERIODS_PER_TERM * k
    persistence = _persistence(scores, capped=automatic) if prewhiten else None

    lags = options.lags if isinstance(options.lags, int) else usual_lags(periods)
    if options.lags == "nw94":
        lags = int(min(_bandwidth(scores, persistence), periods - 2))
    if lags >= periods - prewhiten:
        raise DataError(f"lags is {lags:,}, but there are only {counted(periods, 'period')}.")

    meat = scores.padded_total(lags, partial(_moving_products, lags), persistence) / (lags + 1)
    if persistence is not None:
        recolour = recolouring(persistence)
        meat = recolour @ meat @ recolour.T
    df, correction = estimate.df_resid, "with no small-sample correction"
    if periods < estimate.sample.n:
        df = min(df, periods - 1)
    if corrected:
        df, correction = min(df, int(1.5 * periods / (lags + 1))), "from leave-one-out residuals"
    elif options.adjust:
        meat, correction = meat * estimate.sample.n / estimate.df_resid, "scaled by n/(n-k)"
    if scores.unit_leverage:
        meat = meat + scores.unit_leverage[0]
    filtered = " after prewhitening" if prewhiten else ""
    description = f"with {counted(lags, 'lag')}{filtered}, {correction}"
    return Covariance("HAC", meat, df, description, notes=pooling_notes(scores.unit_leverage))


def _moving_products(lags: int, series: np.ndarray) -> np.ndarray:
    """L+1 times the Bartlett-weighted sum of autocovariances."""
    return Matrix(moving_sums(lags, series)).cross_products()


class _Scores:
    """The series of scores: streamed if the rows are in time order, else summed by period."""

    def __init__(self, estimate: Estimate, periods: Grouping | None, leave_one_out: bool) -> None:
        self.estimate, self.leave_one_out = estimate, leave_one_out
        self.residuals = residuals = left_out_residuals if leave_one_out else attrgetter("e")
        self.periods = estimate.sample.n if periods is None else len(periods)
        self.gathered: OptionalArray = None
        # The rows that cannot be left out are known after any pass.
        self.unit_leverage: UnitLeverage = None
        if periods is not None:

            def step(block: Residuals) -> GroupSums:
                codes = group_codes(periods, block.rows.kept)
                return GroupSums.of(Matrix(block.z), codes, len(periods), residuals(block))

            self.gathered = np.ascontiguousarray(self._fold(step).dense().T)

    def _fold(self, step: Callable[[Residuals], Any]) -> Any:
        if not self.leave_one_out:
            return self.estimate.fold(Reducer(step))
        state, self.unit_leverage = self.estimate.fold(Reducer(step), Reducer(unit_leverage_rows))
        return state

    def windows(self, lags: int, total_of: Total) -> Windows:
        if self.gathered is not None:
            return Windows.of(self.gathered, lags, total_of)
        residuals = self.residuals
        return self._fold(lambda block: Windows.of(block.z * residuals(block), lags, total_of))

    def padded_total(self, lags: int, total_of: Total, persistence: OptionalArray) -> Any:
        """The total over the filtered series, with zeros before its start and after its end."""
        if persistence is None:
            return self.windows(lags, total_of).padded()
        filtered = partial(prewhitened, persistence=persistence)
        raw = self.windows(lags + 1, lambda series: total_of(filtered(series)))
        return Windows(total_of, lags, raw.total, filtered(raw.head), filtered(raw.tail)).padded()


def _persistence(scores: _Scores, capped: bool) -> np.ndarray:
    """A in s_t = A s_{t-1} + u_t, by least squares."""
    products = scores.windows(1, lambda s: Matrix([*s[:, :-1], *s[:, 1:]]).cross_products()).total
    k = len(products) // 2
    return persistence_of(products[:k, :k], products[k:, :k], capped)


def _bandwidth(scores: _Scores, persistence: OptionalArray) -> float:
    """Newey and West's (1994) rule, on the sum of the slopes' scores in their own units."""
    solution, n = scores.estimate.solution, scores.periods
    slopes = (solution.columns > 0) | (len(solution.columns) == 1)
    direction = np.linalg.solve(solution.bread_factor, slopes.astype(float))
    pilot = min(int((4 if persistence is None else 3) * (n / 100) ** (2 / 9)), n - 2)

    def autocovariances(series: np.ndarray) -> np.ndarray:
        summed = direction @ series
        return np.correlate(summed, summed[pilot:])[::-1]

    moments = scores.padded_total(pilot, autocovariances, persistence)
    ratio = 2 * (moments @ np.arange(pilot + 1)) / (2 * moments.sum() - moments[0])
    return 1.1447 * (ratio**2 * n) ** (1 / 3)

"""Newey-West errors, robust to unequal variance and to correlation between nearby periods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitline.design.reader import group_codes
from fitline.design.time import time_line
from fitline.engine import Reducer
from fitline.engine.states import GroupSums, Windows
from fitline.errors import DataError, FitlineError, counted
from fitline.estimators.estimate import Estimate, Residuals
from fitline.inference.covariance import Covariance
from fitline.numerics.matrix import Matrix, Vector
from fitline.request import Options

MOST_PERSISTENCE = 0.97  # of the default's prewhitening filter; nearer 1, undoing it blows up
PERIODS_PER_TERM = 10  # the default prewhitens only when it has this many

Total = Callable[[np.ndarray], Any]


def newey_west(estimate: Estimate, options: Options) -> Covariance:
    """M = Σ_j (1 - |j|/(L+1)) Σ_t s_t s_{t-j}ᵀ, for scores s = z e.

    That equals Σ_t S_t S_tᵀ / (L+1), with S_t the sum of L+1 scores in a row, so more lags cost
    no more. Prewhitening takes it of u_t = s_t - A s_{t-1}, and then undoes that filter.
    """
    if estimate.sample.weight_type == "frequency":
        raise FitlineError(
            "Newey-West errors cannot use frequency weights: the copies of a row have no order in "
            "time."
        )
    scores, automatic = _Scores(estimate, options.time), options.lags is None
    k, periods = len(estimate.solution.coef), scores.periods
    prewhiten = (
        automatic and periods >= PERIODS_PER_TERM * k
        if options.prewhiten is None
        else options.prewhiten
    )
    adjust = automatic if options.adjust is None else options.adjust
    if periods < 3:
        raise DataError(f"Newey-West errors need at least 3 periods, and there are {periods}.")
    persistence = _persistence(scores, capped=automatic) if prewhiten else None

    if isinstance(options.lags, int):
        lags = options.lags
    elif options.lags == "nw94":
        lags = int(min(_bandwidth(scores, persistence), periods - 2))
    else:
        lags = usual_lags(periods)
    if lags >= periods - prewhiten:
        raise DataError(f"lags is {lags:,}, but there are only {counted(periods, 'period')}.")

    def moving_products(series: np.ndarray) -> np.ndarray:
        sums = np.cumsum(series, axis=1)
        moving = sums[:, lags:].copy()
        moving[:, 1:] -= sums[:, : -lags - 1]
        return Matrix(moving).cross_products()

    meat = scores.padded_total(lags, moving_products, persistence) / (lags + 1)
    if persistence is not None:
        recolour = np.linalg.inv(np.eye(k) - persistence)
        meat = recolour @ meat @ recolour.T
    if adjust:
        meat *= estimate.sample.n / estimate.df_resid
    description = (
        f"Newey-West with {counted(lags, 'lag')}{' after prewhitening' * prewhiten}, "
        f"{'scaled by n/(n-k)' if adjust else 'with no small-sample correction'}"
    )
    return Covariance(
        "HAC",
        meat,
        min(estimate.df_resid, periods - 1) if scores.tied else estimate.df_resid,
        description,
        notes=scores.notes,
    )


def usual_lags(periods: int) -> int:
    return min(int(4 * (periods / 100) ** (2 / 9)), periods - 2)


class _Scores:
    """The series of scores: streamed if the rows are in time order, else summed by period."""

    def __init__(self, estimate: Estimate, time: str | None) -> None:
        self.estimate = estimate = estimate.over(estimate.stream.having([time] if time else []))
        line = time_line(estimate.stream.reader, time)
        self.periods = estimate.sample.n if line.periods is None else len(line.periods)
        self.tied, self.notes = self.periods < estimate.sample.n, line.notes
        self.gathered: Vector = None
        if self.tied:
            self.notes += (
                f"Rows that share a value of `{time}` count as one period ({self.periods:,} in "
                "all).",
            )
        if (periods := line.periods) is not None:

            def step(block: Residuals) -> GroupSums:
                return GroupSums.of(
                    Matrix(block.z), group_codes(periods, block.rows.kept), len(periods), block.e
                )

            self.gathered = np.ascontiguousarray(estimate.fold(Reducer(step)).dense().T)

    def windows(self, lags: int, total_of: Total) -> Windows:
        if self.gathered is not None:
            return Windows.of(self.gathered, lags, total_of)
        return self.estimate.fold(
            Reducer(lambda block: Windows.of(block.z * block.e, lags, total_of))
        )

    def padded_total(self, lags: int, total_of: Total, persistence: Vector) -> Any:
        """The total over the filtered series, with zeros before its start and after its end."""
        if persistence is None:
            return self.windows(lags, total_of).padded()

        def filtered(series: np.ndarray) -> np.ndarray:
            return series[:, 1:] - persistence @ series[:, :-1]

        raw = self.windows(lags + 1, lambda series: total_of(filtered(series)))
        return Windows(total_of, lags, raw.total, filtered(raw.head), filtered(raw.tail)).padded()


def _persistence(scores: _Scores, capped: bool) -> np.ndarray:
    """A in s_t = A s_{t-1} + u_t, by least squares."""
    products = scores.windows(1, lambda s: Matrix([*s[:, :-1], *s[:, 1:]]).cross_products()).total
    k = len(products) // 2
    persistence = np.linalg.lstsq(products[:k, :k], products[:k, k:], rcond=1e-12)[0].T
    radius = np.abs(np.linalg.eigvals(persistence)).max() if capped else 0.0
    return persistence * (MOST_PERSISTENCE / max(radius, MOST_PERSISTENCE))


def _bandwidth(scores: _Scores, persistence: Vector) -> float:
    """Newey and West's (1994) rule, on the sum of the slopes' scores in their own units."""
    solution, n = scores.estimate.solution, scores.periods
    slopes = (solution.columns > 0) | (len(solution.columns) == 1)
    direction = np.linalg.solve(solution.loadings, slopes.astype(float))
    pilot = min(int((4 if persistence is None else 3) * (n / 100) ** (2 / 9)), n - 2)

    def autocovariances(series: np.ndarray) -> np.ndarray:
        summed = direction @ series
        return np.correlate(summed, summed[pilot:])[::-1]

    moments = scores.padded_total(pilot, autocovariances, persistence)
    ratio = 2 * (moments @ np.arange(pilot + 1)) / (2 * moments.sum() - moments[0])
    return 1.1447 * (ratio**2 * n) ** (1 / 3)

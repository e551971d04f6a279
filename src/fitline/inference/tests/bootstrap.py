"""The wild cluster bootstrap with the null imposed, for fits with few clusters."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.inference.covariances.clusters import cluster_groupings
from fitline.inference.covariances.leave_out import BATCH_VALUES, ClusterSolver
from fitline.inference.tests.wald import restrictions
from fitline.numerics.tails import checked_level
from fitline.numerics.triangular import lengths

MOST_DRAWS = 50_000_000  # replications times clusters
# Two signs give too few distinct samples under 12 clusters, so Webb's six values serve there.
WEBB = np.sqrt([0.5, 1, 1.5, 0.5, 1, 1.5]) * [-1, -1, -1, 1, 1, 1]


def wild_bootstrap(
    estimate: Estimate,
    cluster: Sequence[str],
    hypotheses: Sequence[str],
    reps: int,
    seed: int,
    level: float,
) -> pl.DataFrame:
    """For each hypothesis, its p-value and the interval of the values that it would not reject."""
    if len(cluster) != 1:
        raise FitlineError(
            "The wild cluster bootstrap needs a fit with exactly one cluster variable."
        )
    estimate.require(Feature.BOOTSTRAP)
    if not estimate.sigma > 0:
        raise FitlineError("The wild cluster bootstrap needs a fit that leaves residuals.")
    estimate, (grouping,) = cluster_groupings(estimate, cluster)
    groups, solution = len(grouping), estimate.solution
    checked_level(level)
    fewest, most = round(2 / (1 - level)), MOST_DRAWS // groups
    if not (isinstance(reps, int) and fewest <= reps <= most):
        raise FitlineError(f"With {groups:,} clusters, reps must be from {fewest:,} to {most:,}.")
    if not (isinstance(seed, int) and seed >= 0):
        raise FitlineError(f"seed must be a whole number from 0, not {seed!r}.")
    if groups * len(solution.coef) ** 2 > 10 * BATCH_VALUES:
        raise FitlineError(
            f"{groups:,} clusters and {len(solution.coef):,} coefficients are too many to "
            "bootstrap. Use CR3 errors."
        )
    batches = ClusterSolver(estimate, grouping).moments(np.arange(groups))
    _, leverages, scores = map(np.concatenate, zip(*batches, strict=True))
    draws = np.random.default_rng(seed).choice(WEBB if groups < 12 else [-1.0, 1.0], (reps, groups))

    rows = []
    for text in hypotheses or estimate.names:
        single = restrictions(estimate, [text])
        if len(single) > 1:
            raise FitlineError(
                f"The bootstrap tests one equation at a time, and `{text}` holds {len(single)}."
            )
        weights, value = single[0, :-1], float(single[0, :-1] @ solution.coef)
        bread_factor = weights @ solution.bread_factor
        unit = estimate.sigma * lengths(bread_factor)
        p_at = _p_values(bread_factor / lengths(bread_factor), leverages, scores, draws)
        low, high = (value - unit * _edge(p_at, side, 1 - level) for side in (1, -1))
        rows.append((text, value, p_at((value + single[0, -1]) / unit), low, high))
    return pl.DataFrame(rows, ["term", "estimate", "p", "ci_low", "ci_high"], orient="row")


def _p_values(
    a: np.ndarray, leverages: np.ndarray, scores: np.ndarray, draws: np.ndarray
) -> Callable[[float], float]:
    """The p-value as a function of δ, the estimate's distance from the null along direction a.

    Under the null the scores are s_g + δ H_g a. A draw v moves the estimate by d = Σ v_g s_g and
    leaves the scores v_g s_g - H_g d. All of it is linear in δ, so one set of draws serves.
    """
    pulls = leverages @ a
    move, move_per_delta = draws @ scores, draws @ pulls
    fixed = draws * (scores @ a) - move @ pulls.T
    varying = draws * (pulls @ a) - move_per_delta @ pulls.T
    constant, linear = np.vecdot(fixed, fixed), np.vecdot(fixed, varying)
    square = np.vecdot(varying, varying)
    shift, slope, observed = move @ a, move_per_delta @ a, ((scores @ a) ** 2).sum()

    def p_at(delta: float) -> float:
        variances = constant + 2 * delta * linear + delta**2 * square
        # The margin makes a draw that only repeats the data count as a tie.
        as_extreme = (shift + delta * slope) ** 2 * observed >= delta**2 * variances * (1 - 1e-10)
        return (1 + int(as_extreme.sum())) / (1 + len(draws))

    return p_at


def _edge(p_at: Callable[[float], float], side: int, alpha: float) -> float:
    """The distance at which the p-value falls to alpha, by doubling and then halving."""
    inside, outside = 0.0, float(side)
    while p_at(outside) > alpha:
        inside, outside = outside, 2 * outside
        if abs(outside) > 1e8:
            return side * np.inf
    for _ in range(45):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if p_at(middle) > alpha else (inside, middle)
    return inside

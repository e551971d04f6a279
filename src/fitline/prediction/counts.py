"""The spread of a new response about a mean that is exp(η), which may far exceed Poisson's."""

from typing import Any

import numpy as np
from scipy import special

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.numerics.matrix import Matrix, times

BINS, BINS_PER_UNIT = 512, 8  # of the logarithm of a mean over the typical one
LARGEST_COUNT = 1e9  # beyond it, whole numbers are as good as continuous


def learn_count_spread(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """Means, and the deviation over σ of a Pearson residual at each.

    The variance is taken as c μ (1 + ρ μ), which covers quasi-Poisson and negative binomial
    responses. c and ρ maximise the gamma likelihood of the squared Pearson residuals.
    """
    by_precision = estimate.sample.weight_type in (None, "precision")
    sampled = estimate.sample.weight_type == "sampling"
    mean_weight = estimate.sample.weight_total / estimate.sample.n

    def logs(block: Residuals) -> np.ndarray:
        return np.log(np.maximum(block.fitted, 1e-300))

    typical = estimate.fold(Reducer(lambda block: block.total(logs(block)))) / estimate.sample.n

    def step(block: Residuals) -> np.ndarray:
        squares = block.e**2 / np.maximum(1 - block.leverage, 0.1)
        if sampled:
            squares = times(mean_weight / np.asarray(block.rows.weights), squares)
        places = np.clip((logs(block) - typical) * BINS_PER_UNIT + BINS / 2, 0, BINS - 1)
        columns = Matrix([np.ones(block.size), block.fitted, squares])
        weights = None if by_precision else block.rows.weights
        return columns.group_sums(places.astype(int), BINS, root=weights)

    bins = estimate.fold(Reducer(step))
    rows, totals, squares = bins[bins[:, 1] > 0].T
    means = totals / rows
    slopes = np.append(0, np.geomspace(1e-3, 1e3, 61) / np.exp(typical))
    shapes = 1 + np.outer(slopes, means)
    scales = (squares / shapes).sum(axis=1) / rows.sum()
    best = np.argmin(rows.sum() * np.log(scales) + np.log(shapes) @ rows)
    knots = np.geomspace(means[0] / 4, means[-1] * 4, 64)
    return knots, np.sqrt(scales[best] * (1 + slopes[best] * knots))


def count_limits(
    means: np.ndarray, variances: np.ndarray, tail: float, is_whole: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Limits that leave at most `tail` on each side, given each mean and its variance over μ².

    A count is negative binomial, and never tighter than Poisson. Other responses are gamma, with
    a lower limit of 0 wherever a sum of Poisson many like parts would often be 0.
    """
    shapes = 1 / variances
    low, high = (special.gammaincinv(shapes, p) * means / shapes for p in (tail, 1 - tail))
    low = np.where(np.exp(-shapes) > tail, 0, low)
    counted = np.flatnonzero(is_whole & (high < LARGEST_COUNT))
    mean = means[counted]
    excess = np.maximum(variances[counted] * mean - 1, 1e-6)  # variance over mean, less 1
    for limits, share in ((low, tail), (high, 1 - tail)):
        limits[counted] = _quantiles(mean / excess, 1 / (1 + excess), share, limits[counted])
    return low, high


def _quantiles(size: np.ndarray, p: np.ndarray, share: float, near: np.ndarray) -> np.ndarray:
    """The least k at which the negative binomial's I_p(size, k + 1) reaches `share`.

    It gallops away from a guess until that k is bracketed, and then bisects.
    """
    below, above = np.full(len(near), -1.0), np.full(len(near), np.inf)
    tried, rows, stride = np.floor(near), np.arange(len(near)), 1
    while len(rows):
        reaches = ~(special.betainc(size[rows], tried + 1, p[rows]) < share)
        above[rows[reaches]], below[rows[~reaches]] = tried[reaches], tried[~reaches]
        is_open = above[rows] - below[rows] > 1
        rows, tried = rows[is_open], (tried + np.where(reaches, -stride, stride))[is_open]
        is_inside = (below[rows] < tried) & (tried < above[rows])
        tried, stride = (
            np.where(is_inside, tried, np.floor((below[rows] + above[rows]) / 2)),
            2 * stride,
        )
    return above

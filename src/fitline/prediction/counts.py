"""The limits for a new response about a mean that is exp(η), whose spread may exceed Poisson's."""

from typing import Any

import numpy as np
from scipy import special

LARGEST_COUNT = 1e9  # beyond it, whole numbers are as good as continuous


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

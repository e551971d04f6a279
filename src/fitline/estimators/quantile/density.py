"""The density of the errors at the quantile, which decides how well the quantile is known.

The bread is Powell's (1991) H = Σ w f x xᵀ, where f is a kernel in the row's residual. The kernel's
width spans the share of the residuals that Hall and Sheather (1988) give.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fitline.design.stream import Rows
from fitline.estimators.quantile.simplex import check_loss
from fitline.numerics.extended import Extended
from fitline.numerics.matrix import OptionalArray, times

ROUNDING = 1e-14  # a residual this small beside its terms is zero
BINS_PER_DOUBLING = 8
SMALLEST, LARGEST = -160, 32  # powers of two that the histogram covers, in its unit
BINS = (LARGEST - SMALLEST) * BINS_PER_DOUBLING  # on each side of zero
WIDTH = 0.6  # the kernel's standard deviation, over the half-width of the residuals that it spans
FLOOR = 0.02  # the kernel's tail, so that rows far from the fit still give a finite error


@dataclass(frozen=True)
class Misses:
    """Gives each row's residual, which is exactly zero where the fit passes through the row."""

    combination: np.ndarray | Extended
    shift: np.ndarray
    typical: float  # the size of the terms of a fitted value

    def __call__(self, rows: Rows) -> np.ndarray:
        residuals = rows.matrix.combine(self.combination[None], self.shift)[0]
        residuals[np.abs(residuals) <= ROUNDING * self.typical] = 0
        return residuals


class Spread(NamedTuple):
    """A reducer's state. The residuals' histogram gives their quantiles in any row order."""

    loss: float
    histogram: np.ndarray  # of weights, from the lowest residual up; zeros are in the middle bin
    sides: np.ndarray  # the observations below, on and above the fit
    squared_weights: float

    @staticmethod
    def of(
        residuals: np.ndarray, weights: OptionalArray, counted: bool, q: float, unit: float
    ) -> "Spread":
        signs = np.sign(residuals).astype(np.int64)
        places = (np.log2(np.abs(residuals) / unit) - SMALLEST) * BINS_PER_DOUBLING + 0.37
        bins = BINS + signs * np.clip(places, 1, BINS).astype(np.int64)
        return Spread(
            float(times(weights, check_loss(residuals, q)).sum()),
            np.bincount(bins, weights, 2 * BINS + 1),
            np.bincount(signs + 1, weights if counted else None, 3),
            len(signs) if weights is None else float(weights @ weights),
        )


class Kernel(NamedTuple):
    width: float
    on_fit: float  # its height for a row that the fit passes through

    @staticmethod
    def of(spread: Spread, n: float, q: float, unit: float, tied: bool) -> "Kernel":
        """Rows on the fit take no part in the width, so that ties cannot shrink it to nothing.

        The fit draws k rows onto itself, which says nothing of the density. Unless there are ties,
        each counts as an average row.
        """
        sizes = unit * 2 ** ((np.arange(1, BINS + 1) + 0.13) / BINS_PER_DOUBLING + SMALLEST)
        weights = np.delete(spread.histogram, BINS)
        values, shares = np.append(-sizes[::-1], sizes)[weights > 0], weights[weights > 0]
        shares = shares / shares.sum()
        below, reach = shares[values < 0].sum(), hall_sheather(n, q)
        ends = np.interp([below - reach, below + reach], shares.cumsum() - shares / 2, values)
        width = WIDTH * (max(ends[1], 0) - min(ends[0], 0)) / 2
        return Kernel(width, 1.0 if tied else float(Kernel(width, 0).heights(values) @ shares))

    def heights(self, residuals: np.ndarray) -> np.ndarray:
        """The density that each row stands for, times `sparsity`."""
        distances = np.minimum(np.abs(residuals) / self.width, 1e3)
        heights = np.exp(-0.5 * np.minimum(distances, 10) ** 2)
        heights = np.maximum(heights, FLOOR / (1 + distances))
        heights[residuals == 0] = self.on_fit
        return heights

    @property
    def sparsity(self) -> float:
        return self.width * (2 * np.pi) ** 0.5


def hall_sheather(n: float, q: float) -> float:
    """h, such that the residuals between the quantiles q ± h give the density for a 95% interval."""
    normal = NormalDist()
    x = normal.inv_cdf(q)
    return (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(x) ** 2 / (2 * x**2 + 1) / n) ** (1 / 3)

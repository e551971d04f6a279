"""The density of the errors at the quantile, which decides how well the quantile is known.

The bread is Powell's (1991) H = Σ w f x xᵀ, where f is a kernel in the row's residual. The kernel's
width spans the share of the residuals that Hall and Sheather (1988) give. It follows each row's own
scale, or rows of large variance would have too few neighbours to judge by.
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
BIN_OFFSET = 0.37  # keeps round numbers off the bins' edges
SMALLEST, LARGEST = -32, 32  # the powers of two that the histogram covers
MOST_LOG_SCALE = 2.5
BINS = (LARGEST - SMALLEST) * BINS_PER_DOUBLING  # on each side of zero
WIDTH = 0.6  # the kernel's standard deviation, over the half-width of the residuals that it spans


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


class ResidualSums(NamedTuple):
    """A reducer's state: weighted sums over the residuals."""

    loss: float
    sides: np.ndarray  # the observations below, on and above the fit
    squared_weights: float
    logs: np.ndarray  # Σ w log|e| and Σ w over the rows off the fit: alone, and times each z

    @staticmethod
    def of(
        residuals: np.ndarray, z: np.ndarray, weights: OptionalArray, counted: bool, q: float
    ) -> "ResidualSums":
        off = residuals != 0
        logs = times(weights, np.array([np.log(np.abs(residuals) + ~off), off]))
        sides = 1 + np.sign(residuals).astype(np.int64)
        return ResidualSums(
            float(times(weights, check_loss(residuals, q)).sum()),
            np.bincount(sides, weights if counted else None, 3),
            len(off) if weights is None else float(weights @ weights),
            np.vstack([logs.sum(axis=1), z @ logs.T]),
        )


@dataclass(frozen=True)
class Scales:
    """Gives each row's scale over the typical one, from a regression of log|e| on the terms."""

    combination: np.ndarray
    shift: np.ndarray
    typical: float  # the geometric mean of |e|

    @staticmethod
    def of(totals: ResidualSums, basis: np.ndarray, shift: np.ndarray) -> "Scales":
        """A row on the fit counts as typical."""
        (total, weight), by_column = totals.logs[0], totals.logs[1:]
        mean = total / weight if weight else 0.0
        return Scales(by_column @ [1, -mean] @ basis, shift, float(np.exp(mean)))

    def __call__(self, rows: Rows) -> np.ndarray:
        logs = rows.matrix.combine(self.combination[None], self.shift)[0]
        return np.exp(logs.clip(-MOST_LOG_SCALE, MOST_LOG_SCALE))


def histogram(standardised: np.ndarray, weights: OptionalArray) -> np.ndarray:
    """The weight in each bin, from the lowest up. It gives the same quantiles in any row order."""
    places = (np.log2(np.abs(standardised)) - SMALLEST) * BINS_PER_DOUBLING + BIN_OFFSET
    bins = BINS + np.sign(standardised) * np.floor(places.clip(1, BINS))
    return np.delete(np.bincount(bins.astype(np.int64), weights, 2 * BINS + 1), BINS)


class Kernel(NamedTuple):
    width: float
    on_fit: float = 1.0  # its height for a row that the fit passes through
    allowance: float = 1.0  # widens the errors for the noise in a density taken from few rows

    @staticmethod
    def of(weights: np.ndarray, n: float, k: int, q: float, tied: bool) -> "Kernel":
        """From the `histogram`, which leaves out the rows on the fit so that ties leave a width.

        The fit draws k rows onto itself, which says nothing of the density. Unless there are ties,
        each counts as an average row.
        """
        sizes = 2 ** ((np.arange(1, BINS + 1) + 0.5 - BIN_OFFSET) / BINS_PER_DOUBLING + SMALLEST)
        values, shares = np.append(-sizes[::-1], sizes)[weights > 0], weights[weights > 0]
        shares = shares / shares.sum()
        below, reach = shares[values < 0].sum(), hall_sheather(n, q)
        ends = np.interp([below - reach, below + reach], shares.cumsum() - shares / 2, values)
        width = WIDTH * (max(ends[1], 0) - min(ends[0], 0)) / 2
        on_fit = 1.0 if tied else float(Kernel(width).heights(values) @ shares)
        return Kernel(width, on_fit, 1 + min(k / (2 * reach * n), 1))

    def heights(self, residuals: np.ndarray, leverage: np.ndarray | float = 0.0) -> np.ndarray:
        """The density that each row stands for, times `sparsity`.

        Leverage gives the kernel a long tail, so that a level with no row near the fit has an
        error in keeping with its residuals. Leverages add up to k, so that biases little.
        """
        distances = np.abs(residuals) / self.width
        heights = np.exp(-0.5 * np.minimum(distances, 10) ** 2)
        heights = np.maximum(heights, leverage / (4 + distances))
        heights[residuals == 0] = self.on_fit
        return heights

    @property
    def sparsity(self) -> float:
        return self.allowance * self.width * (2 * np.pi) ** 0.5


def hall_sheather(n: float, q: float) -> float:
    """h, such that the quantiles q ± h give the best density for a 95% interval."""
    normal = NormalDist()
    x = normal.inv_cdf(q)
    return (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(x) ** 2 / (2 * x**2 + 1) / n) ** (1 / 3)

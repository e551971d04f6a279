"""The rows of a penalised fit, summed or held, and the standardised problem that they give.

As everywhere, the matrix is A = [1, X, y] less a shift.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fitline.estimators.moments import in_safe_range
from fitline.estimators.penalised.solvers.quadratic import Explicit, Gram, Quadratic
from fitline.exceptions import DataError
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.triangular import EPSILON, lengths


@dataclass(frozen=True)
class Standardised:
    """The loss in the columns (A - means) / sizes, with weights that sum to 1.

    `means` and `sizes` cover X and then y. A constant column has size 0 and is all zeros.
    Without an intercept the means are 0, and so the sizes are root mean squares.
    """

    loss: Quadratic
    weight: float
    means: np.ndarray
    sizes: np.ndarray
    cancellation: float = 1.0  # how much centring has magnified the rounding of the loss

    @property
    def unit(self) -> float:
        """The size of y, or 1 if it is constant."""
        return float(self.sizes[-1]) or 1.0

    def residual_combinations(self, beta: np.ndarray) -> np.ndarray:
        """For each row of standardised coefficients, the combination of A that is its residual."""
        combinations = np.ones((*beta.shape[:-1], len(self.sizes) + 1))
        with np.errstate(all="ignore"):
            combinations[..., 1:-1] = -beta * reciprocals(self.sizes[:-1]) * self.unit
            combinations[..., 0] = -combinations[..., 1:] @ self.means
        if not np.isfinite(combinations).all():
            raise DataError("A coefficient is too large to represent. Rescale the columns.")
        return combinations


class Sums(Protocol):
    """Enough of some rows to fit them, or to score a fit on them."""

    @property
    def weight(self) -> float: ...

    def standardised(self, shift: np.ndarray, intercept: bool) -> Standardised: ...

    def mean_squares(self, combinations: np.ndarray) -> np.ndarray:
        """The weighted mean square of each combination of A."""


@dataclass(frozen=True)
class Products:
    """The weighted cross-products of A * scale."""

    products: np.ndarray
    scale: OptionalArray = None

    @property
    def _units(self) -> np.ndarray:
        return np.ones(len(self.products)) if self.scale is None else self.scale / self.scale[0]

    @property
    def weight(self) -> float:
        return float(self.products[0, 0] / (1 if self.scale is None else self.scale[0] ** 2))

    def standardised(self, shift: np.ndarray, intercept: bool) -> Standardised:
        moments, units = self.products[1:] / self.products[0, 0], self._units[1:]
        means = moments[:, 0] if intercept else np.zeros(len(moments))
        raw = moments.diagonal(1)
        sizes, cancellation = spreads(raw, means, shift[1:] * units)
        factors = reciprocals(sizes)
        gram = (moments[:, 1:] - means * means[:, None]) * factors * factors[:, None]
        loss = Gram(gram[:-1, :-1].copy(), gram[-1, :-1])
        return Standardised(loss, self.weight, means / units, sizes / units, cancellation)

    def mean_squares(self, combinations: np.ndarray) -> np.ndarray:
        scaled = combinations / self._units
        return np.maximum(((scaled @ self.products) * scaled).sum(axis=1) / self.products[0, 0], 0)


@dataclass(frozen=True)
class Held:
    """A itself, one column per array row: smaller than its cross-products if it is wide."""

    columns: np.ndarray
    weights: np.ndarray
    used_once: bool = False  # so that `standardised` may overwrite the columns

    def __getitem__(self, rows: np.ndarray) -> "Held":
        return Held(self.columns.compress(rows, axis=1), self.weights[rows])

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def standardised(self, shift: np.ndarray, intercept: bool) -> Standardised:
        shares = self.weights / self.weight
        means = self.columns[1:] @ shares if intercept else np.zeros(len(shift) - 1)
        out = self.columns[1:] if self.used_once else None
        centred = np.subtract(self.columns[1:], means[:, None], out=out)
        centred *= np.sqrt(shares)
        return from_factor(centred, self.weight, means, shift, careful=False)

    def mean_squares(self, combinations: np.ndarray) -> np.ndarray:
        return (combinations @ self.columns) ** 2 @ self.weights / self.weight


def from_factor(
    columns: np.ndarray, weight: float, means: np.ndarray, shift: np.ndarray, careful: bool
) -> Standardised:
    """From columns whose cross-products are the covariances of X and y. They are overwritten."""
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", columns, columns)
    sizes = np.sqrt(squares)
    unsafe = ~in_safe_range(squares)
    sizes[unsafe] = lengths(columns[unsafe], axis=1)
    sizes = _beyond_rounding(sizes, np.abs(means) + np.abs(shift[1:]))
    columns *= reciprocals(sizes)[:, None]
    return Standardised(Explicit(columns[:-1], columns[-1], careful), weight, means, sizes)


def spreads(raw: np.ndarray, means: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
    """Standard deviations from mean squares, and the most that any of them lost in centring."""
    variances = raw - means * means
    sizes = _beyond_rounding(np.sqrt(variances * (variances > 1e-13 * raw)), means + shift)
    return sizes, float((raw * reciprocals(sizes) ** 2).max(initial=1.0))


def _beyond_rounding(sizes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A column that varies only in its last few bits is constant."""
    return np.where(sizes > 32 * EPSILON * np.abs(levels), sizes, 0.0)


def reciprocals(sizes: np.ndarray) -> np.ndarray:
    return 1 / np.where(sizes > 0, sizes, np.inf)

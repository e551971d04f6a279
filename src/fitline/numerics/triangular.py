"""The triangular factor of a matrix A, with a decision on which columns repeat earlier ones."""

from dataclasses import dataclass

import numpy as np

from fitline.exceptions import DataError
from fitline.numerics.extended import Extended

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Triangle:
    """AᵀA = rᵀr, and A @ inverse has orthonormal columns.

    A dependent column keeps its column of r, and its row of r is zero. Its column of `inverse`
    is the combination of it and the independent columns before it that vanishes.
    """

    r: np.ndarray
    inverse: np.ndarray | Extended

    @property
    def independent(self) -> np.ndarray:
        return self.r.diagonal() > 0


@dataclass(frozen=True)
class RankRule:
    """Column j is dependent if its residual a_j - Σ c_i a_i is no longer than

        floor[j] + slack[j] * (noise[j] + Σ |c_i| noise[i]),

    where noise[i] is the length of the rounding error that column i may have arrived with.
    """

    floor: np.ndarray
    slack: np.ndarray
    noise: np.ndarray

    def limit(self, j: int, relation: np.ndarray) -> float:
        return self.floor[j] + self.slack[j] * (self.noise @ np.abs(relation))

    def passes(self, inverse: np.ndarray) -> bool:
        """Whether every column is independent. The residuals of `inverse` have length 1."""
        size = np.abs(inverse)
        return bool((self.floor * size.diagonal() + self.slack * (self.noise @ size) < 1).all())


def cholesky(products: np.ndarray) -> np.ndarray:
    """Upper triangular r with rᵀr = products, its diagonal raised if rounding left it singular."""
    raised, diagonal = products, products.diagonal()
    for step in range(1, 20):
        try:
            return np.linalg.cholesky(raised).T
        except np.linalg.LinAlgError:
            raised = products + np.diag(np.where(diagonal > 0, EPSILON * 8**step * diagonal, 1.0))
    raise DataError("The columns' cross-products are not finite. The data may have changed.")


def eliminate(products: Extended, rule: RankRule) -> Triangle:
    """Factor AᵀA in extended precision, in column order, passing over dependent columns.

    Gaussian elimination turns [AᵀA | I] into [D Lᵀ | L⁻¹], where AᵀA = L D Lᵀ. Halving the rows
    recursively puts the work into matrix products.
    """
    width = len(products)
    work = Extended(np.eye(width, 2 * width, width))
    work[:, :width] = products
    reciprocals = Extended(np.zeros((width, 1)))  # of D; zero for a dependent column

    def settle(first: int, last: int) -> None:
        if last - first == 1:
            pivot = work[first, first]
            if pivot.high > rule.limit(first, work.high[first, width:]) ** 2:
                reciprocals[first] = 1.0 / pivot
            return
        middle = (first + last) // 2
        settle(first, middle)
        multipliers = work[first:middle, middle:last] * reciprocals[first:middle]
        live = slice(middle, width + middle)  # the rest of each row is settled, or still zero
        above, below = np.s_[first:middle, live], np.s_[middle:last, live]
        work[below] = work[below] - multipliers.T @ work[above]
        settle(middle, last)

    settle(0, width)
    roots = np.sqrt(reciprocals.high)
    sizes = np.sqrt(products.high.diagonal())[:, None]
    to_unit = np.where(roots > 0, roots, 1 / np.where(sizes > 0, sizes, 1.0))
    return Triangle(np.triu(work.high[:, :width]) * roots, (work[:, width:] * to_unit).T)


def lengths(matrix: np.ndarray, axis: int = 0) -> np.ndarray:
    """Euclidean lengths that neither overflow nor underflow."""
    return np.hypot.reduce(matrix, axis=axis, initial=0.0)


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis whose first j columns span the first j given, which must be independent."""
    return np.linalg.qr(columns / lengths(columns))[0]

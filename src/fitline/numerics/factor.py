"""The triangular factor of [X y], which holds every regression among its columns.

If A = QR and Q has orthonormal columns, then |Ac| = |Rc| for every c. So least squares on the few
rows of R has the same answer as on the many rows of A (Golub, 1965).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fitline.numerics.triangular import lengths

# The share of a column's length that may be rounding error. Cross-products keep half the digits.
ROWS_NOISE, PRODUCTS_NOISE = 1e-13, 1e-6


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares of one column of A on k others, which span the orthonormal columns Z.

    The first j columns of Z span the first j of `columns`, so the squared effects are the
    sequential sums of squares.
    """

    columns: np.ndarray  # the k predictors that were not passed over, in the order given
    coef: np.ndarray  # one for each of `columns`
    basis: np.ndarray  # Z = A basisᵀ
    q: np.ndarray  # Z in the rows of the factor: its r times basisᵀ
    r: np.ndarray  # ZᵀA
    effects: np.ndarray  # Zᵀy
    residual_combination: np.ndarray  # A times this is the residual
    residual_length: float  # the square root of the residual sum of squares


@dataclass(frozen=True, eq=False)
class Factor:
    """A matrix r for which rᵀr = AᵀA. It is upper triangular, unless it was given otherwise.

    `noise` is the length of the rounding error that each column may hold. A predictor is dependent
    if its residual Σ cᵢaᵢ on the predictors before it is no longer than Σ |cᵢ| noiseᵢ.
    """

    r: np.ndarray
    noise: np.ndarray

    @staticmethod
    def of_rows(rows: np.ndarray) -> "Factor":
        """The factor of an n-by-p array, by Householder QR."""
        r = _triangular(rows)
        return Factor(r, ROWS_NOISE * lengths(r))

    @staticmethod
    def of_products(products: np.ndarray) -> "Factor":
        """The factor of A from AᵀA, which may be singular."""
        sizes = np.sqrt(products.diagonal())
        try:
            r = np.linalg.cholesky(products).T
        except np.linalg.LinAlgError:
            units = np.where(sizes > 0, sizes, 1.0)
            values, vectors = np.linalg.eigh(products / units / units[:, None])
            r = _triangular((vectors * np.sqrt(np.maximum(values, 0))).T) * sizes
        return Factor(r, PRODUCTS_NOISE * sizes)

    @staticmethod
    def exact(r: np.ndarray) -> "Factor":
        """A factor whose rank was settled elsewhere, so that no column is taken for rounding."""
        return Factor(r, np.zeros(r.shape[1]))

    @property
    def width(self) -> int:
        return self.r.shape[1]

    def __add__(self, other: "Factor") -> "Factor":
        """The factor of both sets of rows together."""
        return Factor(_triangular(np.vstack([self.r, other.r])), np.hypot(self.noise, other.noise))

    def subset(self, columns: Iterable[int]) -> "Factor":
        """The factor of these columns, in this order."""
        chosen = list(columns)
        return Factor(_triangular(self.r[:, chosen]), self.noise[chosen])

    def combine(self, combinations: np.ndarray) -> "Factor":
        """The factor of A combinationsᵀ: each row of `combinations` makes one new column."""
        return Factor(_triangular(self.r @ combinations.T), np.abs(combinations) @ self.noise)

    def regress(self, response: int = -1, on: Iterable[int] | None = None) -> Regression:
        """Regresses one column on others, by default the last on the rest.

        A predictor that depends on those before it in `on` is passed over.
        """
        response = range(self.width)[response]
        if on is None:
            on = (column for column in range(self.width) if column != response)
        predictors = np.fromiter(on, int)
        kept, q, inverse = _orthonormalise(self.r[:, predictors], self.noise[predictors])
        columns = predictors[kept]

        r = q.T @ self.r
        effects = r[:, response]
        coef = inverse @ effects
        basis = np.zeros((len(columns), self.width))
        basis[:, columns] = inverse.T
        residual_combination = np.zeros(self.width)
        residual_combination[columns] = -coef
        residual_combination[response] += 1
        residual_length = float(lengths(self.r[:, response] - q @ effects))
        return Regression(
            columns, coef, basis, q, r, effects, residual_combination, residual_length
        )


def _triangular(rows: np.ndarray) -> np.ndarray:
    """The square R of QR, with no negative number on its diagonal."""
    width = rows.shape[1]
    r = np.zeros((width, width))
    r[: len(rows)] = np.linalg.qr(rows, mode="r")
    return r * np.copysign(1.0, r.diagonal())[:, None]


def _orthonormalise(a: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which columns of `a` are independent, and Q and R⁻¹ for those columns."""
    height, width = a.shape
    if height >= width:
        # The leading columns of a triangular factor are their own R.
        is_triangular = not a[_below_diagonal(height, width)].any()
        q, r = (np.eye(height, width), a[:width]) if is_triangular else np.linalg.qr(a)
        if (np.abs(r.diagonal()) > noise).all():
            signs = np.sign(r.diagonal())
            inverse = np.linalg.inv(r) * signs
            if (noise @ np.abs(inverse) < 1).all():
                return np.ones(width, bool), q * signs, inverse
    return _gram_schmidt(a, noise)


@lru_cache(maxsize=64)
def _below_diagonal(height: int, width: int) -> np.ndarray:
    return np.tri(height, width, -1, dtype=bool)


def _gram_schmidt(a: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormalises a column at a time, so that a dependent one takes no part in later ones."""
    height, width = a.shape
    kept = np.zeros(width, bool)
    directions, combinations = np.zeros((width, height)), np.zeros((width, width))
    rank = 0
    for j in range(width):
        residual, combination = a[:, j].copy(), np.zeros(width)
        combination[j] = 1
        for _ in range(2):  # the second projection removes the rounding error of the first
            parts = directions[:rank] @ residual
            residual -= parts @ directions[:rank]
            combination -= parts @ combinations[:rank]
        length = lengths(residual)
        if rank < height and length > noise @ np.abs(combination):
            directions[rank], combinations[rank] = residual / length, combination / length
            kept[j] = True
            rank += 1
    return kept, directions[:rank].T, combinations[:rank, kept].T

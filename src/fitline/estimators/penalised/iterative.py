"""Designs that are too wide to factor, kept sparse: as rows, or as their cross-products."""

from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitline.design.stream import Rows
from fitline.engine import threads
from fitline.estimators.penalised.solvers.conjugate import Implicit
from fitline.estimators.penalised.standardised import Standardised, reciprocals, spreads
from fitline.exceptions import DataError
from fitline.numerics.matrix import Indicators, Matrix, OptionalArray, times

SLAB = 300_000  # entries that one thread multiplies at a time
SLAB_PER_COLUMN = 25  # more in a wide matrix, since each slab gives a sum for every column


def _standardised(
    multiply: Any,
    block: Any,
    weight: float,
    moments: np.ndarray,
    shift: np.ndarray,
    intercept: bool,
) -> Standardised:
    """`moments` has three rows: the mean of each of X and y, of its square, and of it times y."""
    if not np.isfinite(moments).all():
        raise DataError("A column is too large to compute. Rescale it.")
    means = moments[0] if intercept else np.zeros_like(moments[0])
    sizes, cancellation = spreads(moments[1], means, shift[1:])
    factors = reciprocals(sizes)
    correlations = (moments[2] - means * means[-1]) * factors * factors[-1]
    loss = Implicit(multiply, block, means[:-1], factors[:-1], correlations[:-1])
    return Standardised(loss, weight, means, sizes, cancellation)


class SparseRows:
    """A sparse X, which is multiplied by vectors in slabs of rows, on threads.

    Centring a column would fill it in. So only those with a mean far from zero, which must be
    almost full already, are shifted; the solver allows for the means of the others.
    """

    def __init__(self, X: Any, weights: OptionalArray, intercept: bool) -> None:
        self.intercept = intercept
        self.weight = float(X.shape[0] if weights is None else weights.sum())
        self.shares = (np.ones(X.shape[0]) if weights is None else weights) / self.weight
        self._hold(X)
        far_from_zero = np.abs(self.means) > 0.99 * np.sqrt(self.squares)
        self.shift = np.where(far_from_zero & intercept, self.means, 0.0)
        if self.shift.any():
            ones = sparse.csr_array(np.ones((X.shape[0], 1)))
            self._hold(X - ones @ sparse.csr_array(self.shift[None]))

    def _hold(self, X: Any) -> None:
        self.X = X
        count = max(round(X.nnz / max(SLAB, SLAB_PER_COLUMN * X.shape[1])), 1)
        cuts = X.indptr.searchsorted(X.nnz * np.arange(1, count) // count)
        edges = np.unique([0, *cuts, X.shape[0]])
        self.slabs = [_Slab(X, slice(*span), self.shares) for span in pairwise(edges)]
        self.means, self.squares = self._total(_Slab.moments)

    def _total(self, step: Any) -> Any:
        if len(self.slabs) == 1:
            return step(self.slabs[0])
        return sum(threads.pool(threads.default_count()).map(step, self.slabs))

    def _multiply(self, b: np.ndarray) -> np.ndarray:
        return self._total(lambda slab: slab.weigh(slab.rows @ b))

    def _block(self, support: np.ndarray) -> np.ndarray:
        columns = self.X[:, support]
        return (columns.T @ (sparse.diags_array(self.shares) @ columns)).toarray()

    def standardised(self, y: np.ndarray) -> tuple[Standardised, np.ndarray]:
        """The problem of predicting y, and the shift of [1, X, y] that it is stated in."""
        shift = np.concatenate([[0], self.shift, [self.shares @ y if self.intercept else 0]])
        y = y - shift[-1]
        with_y, square = self._total(lambda slab: slab.weigh(y[slab.span])), self.shares @ (y * y)
        moments = np.column_stack(
            [[self.means, self.squares, with_y], [self.shares @ y, square, square]]
        )
        problem = _standardised(
            self._multiply, self._block, self.weight, moments, shift, self.intercept
        )
        return problem, shift


class _Slab:
    """Consecutive rows of a CSR matrix, which share its memory."""

    def __init__(self, X: Any, span: slice, shares: np.ndarray) -> None:
        self.span, self.shares = span, shares[span]
        starts = X.indptr[span.start : span.stop + 1]
        entries, shape = slice(starts[0], starts[-1]), (len(starts) - 1, X.shape[1])
        # The arrays are set afterwards, since SciPy's constructors copy a slice of a larger one.
        self.rows, self.columns = sparse.csr_array(shape), sparse.csc_array(shape[::-1])
        for view in (self.rows, self.columns):
            view.data, view.indices = X.data[entries], X.indices[entries]
            view.indptr = starts - starts[0]

    def weigh(self, values: np.ndarray) -> np.ndarray:
        return self.columns @ (values * self.shares)

    def moments(self) -> np.ndarray:
        squared = copy(self.columns)
        with np.errstate(over="ignore"):
            squared.data = squared.data**2
        return np.array([self.columns @ self.shares, squared @ self.shares])


@dataclass(frozen=True)
class SparseProducts:
    """AᵀA as a sparse matrix. For factors it has an entry for each pair of levels that meet."""

    products: Any

    @property
    def weight(self) -> float:
        return float(self.products[0, 0])

    def standardised(self, shift: np.ndarray, intercept: bool) -> Standardised:
        means = self.products / self.weight
        first, last = means[[0, len(shift) - 1]].toarray()
        moments, inner = np.array([first, means.diagonal(), last])[:, 1:], means[1:-1, 1:-1]

        def block(support: np.ndarray) -> np.ndarray:
            return inner[support][:, support].toarray()

        return _standardised(inner.dot, block, self.weight, moments, shift, intercept)

    def mean_squares(self, combinations: np.ndarray) -> np.ndarray:
        squares = [c @ (self.products @ c) for c in combinations]
        return np.maximum(squares, 0) / self.weight


@dataclass(frozen=True)
class SparseSum:
    """A sum of sparse matrices. Each is added to one of its own size, so the work stays linear."""

    parts: list[Any]

    def __add__(self, other: "SparseSum") -> "SparseSum":
        parts = self.parts + other.parts
        while len(parts) > 1 and 2 * parts[-1].nnz >= parts[-2].nnz:
            parts[-2:] = [parts[-2] + parts[-1]]
        return SparseSum(parts)

    def total(self) -> Any:
        return sum(self.parts[-2::-1], self.parts[-1]).tocsr()


def products_by_fold(rows: Rows, shift: np.ndarray, folds: np.ndarray) -> dict[int, SparseSum]:
    """The cross-products of a block's rows in each fold, given the fold of each row."""
    matrix = _as_sparse(rows.matrix, shift, rows.root)
    parts = ((k, matrix[folds == k]) for k in np.unique(folds).tolist())
    return {k: SparseSum([part.T.tocsr() @ part]) for k, part in parts}


def _as_sparse(matrix: Matrix, shift: np.ndarray, root: OptionalArray) -> Any:
    """One entry in each row for each piece; a zero where a factor is at its baseline."""
    shape, start = (matrix.size, len(matrix.pieces)), 0
    values, places = np.empty(shape), np.empty(shape, np.int32)
    for j, piece in enumerate(matrix.pieces):
        if isinstance(piece, Indicators):
            values[:, j] = times(piece.codes < piece.width, piece.values)
            places[:, j] = start + np.minimum(piece.codes, piece.width - 1)
            start += piece.width
        else:
            values[:, j], places[:, j] = piece - shift[start], start
            start += 1
    values = times(values, None if root is None else root[:, None])
    starts = np.arange(0, values.size + 1, shape[1], dtype=np.int32)
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (matrix.size, start))

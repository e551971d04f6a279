"""A block of numeric columns, and the primitives that every statistic is built on.

Each primitive acts on A, the columns less `shift`, with each row multiplied by `root` (usually
the square root of its weight). Each has a NumPy form here and a compiled form in `kernels`.
Results hold one column of data per array row, so that a column is contiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.numerics import extended_columns
from fitline.numerics.extended import Extended, rounded
from fitline.numerics.tuning import kernels_for, run

WIDEST_KERNEL = 64  # columns; beyond, BLAS is faster
BAND = 192  # rows of a triangle
SMALL_BLOCK = 20_000  # values
LONG_COLUMN = 4096  # rows
OptionalArray = np.ndarray | None


@dataclass(frozen=True, slots=True)
class Indicators:
    """`width` columns of which row i fills only column codes[i], with values[i] or else 1.

    A code equal to `width` fills none. These columns are never shifted.
    """

    codes: np.ndarray
    width: int
    values: OptionalArray = None

    def __getitem__(self, rows: Any) -> "Indicators":
        values = None if self.values is None else self.values[rows]
        return Indicators(self.codes[rows], self.width, values)

    def expanded(self) -> np.ndarray:
        columns = np.zeros((self.width + 1, len(self.codes)))
        columns[self.codes, np.arange(len(self.codes))] = 1 if self.values is None else self.values
        return columns[:-1]


Piece = np.ndarray | Extended | Indicators  # one column, or several indicators


class Matrix:
    """Columns of equal length, left where they lie. A 2-D array gives one column per row."""

    def __init__(self, pieces: Sequence[Piece] | np.ndarray) -> None:
        self.pieces: list[Any] = list(pieces)
        self.sparse = any(type(piece) is Indicators for piece in self.pieces)
        first = self.pieces[0]
        self.size = len(first.codes if type(first) is Indicators else first)

    def __getitem__(self, rows: Any) -> "Matrix":
        return Matrix([piece[rows] for piece in self.pieces])

    def columns(self) -> list[Any]:
        """Every column on its own, indicators written out."""
        if not self.sparse:
            return self.pieces
        groups = (p.expanded() if type(p) is Indicators else [p] for p in self.pieces)
        return [column for group in groups for column in group]

    def arranged(self, spans: Sequence[range]) -> "Matrix":
        """These runs of columns, in this order. A run must not split a set of indicators."""
        starts = np.cumsum([0, *self._widths()]).tolist()
        placed = list(zip(self.pieces, starts, strict=False))
        return Matrix([piece for span in spans for piece, start in placed if start in span])

    def _widths(self) -> list[int]:
        return [piece.width if type(piece) is Indicators else 1 for piece in self.pieces]

    @property
    def _keeps_codes(self) -> bool:
        """Whether to work on the indicators' codes. A small block is quicker written out."""
        return self.sparse and self.size * sum(self._widths()) >= SMALL_BLOCK

    def dense(self) -> "Matrix":
        """The columns that are not indicators."""
        if not self.sparse:
            return self
        return Matrix([piece for piece in self.pieces if type(piece) is not Indicators])

    def dense_mask(self) -> np.ndarray:
        """Which columns are not indicators."""
        return np.repeat([type(p) is not Indicators for p in self.pieces], self._widths())

    def stack(self, shift: OptionalArray = None, root: OptionalArray = None) -> np.ndarray:
        """Aᵀ as one new array."""
        columns = self.columns()
        if kernels := kernels_for(self.size):
            out = np.empty((len(columns), self.size))
            run(kernels.stack, columns, shift, root, out)
            return out
        if shift is not None and self.size >= LONG_COLUMN:  # copied and shifted in one step
            out = np.empty((len(columns), self.size))
            for row, column, centre in zip(out, columns, shift, strict=True):
                np.subtract(rounded(column), centre, out=row, dtype=float)
        else:
            out = np.array([rounded(column) for column in columns], dtype=float)
            if shift is not None:
                out -= shift[:, None]
        if root is not None:
            out *= root
        return out

    def extended_cross_products(self, shift: np.ndarray, root: OptionalArray = None) -> Extended:
        """AᵀA in extended precision."""
        return extended_columns.cross_products(self.columns(), shift, root)

    def cross_products(self, shift: OptionalArray = None, root: OptionalArray = None) -> np.ndarray:
        """AᵀA"""
        if self._keeps_codes:
            return self._sparse_cross_products(shift, root)
        width = len(self.pieces)
        if (
            not self.sparse
            and (kernels := kernels_for(self.size))
            and width <= kernels.WIDEST_PRODUCTS
        ):
            sums = np.zeros((width + kernels.SPARE,) * 2)
            run(kernels.cross_products, self.pieces, shift, root, sums)
            return np.where(np.tri(width, dtype=bool), sums.T[:width, :width], sums[:width, :width])
        stacked = self.stack(shift, root)
        return stacked @ stacked.T

    def combine(
        self,
        combinations: np.ndarray | Extended,
        shift: OptionalArray = None,
        root: OptionalArray = None,
        pooled: int = 0,
    ) -> np.ndarray:
        """combinations @ Aᵀ: each row of `combinations` makes one new column.

        The first `pooled` columns, if any, are given as one: the sum of their squares. With
        extended combinations, nothing is rounded until the end.
        """
        width, count = len(self.pieces), len(combinations)
        if isinstance(combinations, Extended):
            out = extended_columns.combine(self.columns(), combinations, shift, root)
        elif self._keeps_codes:
            out = self._sparse_combine(combinations, shift, root)
        elif self.sparse:
            out = combinations @ self.stack(shift, root)
        elif min(width, count) <= WIDEST_KERNEL and (kernels := kernels_for(self.size)):
            padded = np.zeros((count, width + kernels.SPARE))
            padded[:, :width] = combinations
            out = np.empty((count - max(pooled - 1, 0), self.size))
            run(kernels.combine, self.pieces, shift, root, padded, pooled, out)
            return out
        else:
            out = _banded_product(combinations, self.stack(shift, root))
        if not pooled:
            return out
        return np.vstack([np.einsum("ij,ij->j", out[:pooled], out[:pooled]), out[pooled:]])

    def group_sums(
        self,
        codes: np.ndarray,
        groups: int,
        shift: OptionalArray = None,
        root: OptionalArray = None,
        into: OptionalArray = None,
    ) -> np.ndarray:
        """Row g is the sum of the rows of A whose code is g, added to `into` if that is given."""
        columns, codes = self.columns(), np.require(codes, np.int64, ["C", "W"])
        if into is None:
            into = np.zeros((groups, len(columns)))
        sums = np.require(into, float, ["C", "W"])
        if kernels := kernels_for(self.size):
            run(kernels.group_sums, columns, shift, root, codes, sums)
        else:
            for total, column in zip(sums.T, Matrix(columns).stack(shift, root), strict=True):
                np.add.at(total, codes, column)
        return sums

    def quadratic(
        self, form: np.ndarray, shift: OptionalArray = None, root: OptionalArray = None
    ) -> np.ndarray:
        """aᵀ form a for each row a of A, at a cost that does not grow with a factor's levels."""
        dense, dense_shift, at, sets = self._split(shift)
        # Each product of a dense column with an indicator occurs twice in a symmetric form.
        mixed = self.combine(form[at] * np.where(self.dense_mask(), 1, 2), shift, root)
        total = np.einsum("ij,ij->j", dense.stack(dense_shift, root), mixed)
        for first, rows in sets:
            for second, columns in sets:
                places = rows.start + first.codes, columns.start + second.codes
                filled = (first.codes < first.width) & (second.codes < second.width)
                entries = form.take(places[0] * len(form) + places[1], mode="clip") * filled
                total += times(
                    entries, times(times(first.values, second.values), times(root, root))
                )
        return total

    def _split(self, shift: OptionalArray) -> tuple["Matrix", OptionalArray, np.ndarray, list[Any]]:
        """The dense columns, their shifts and positions, and each Indicators with its slice."""
        sets, start = [], 0
        for piece in self.pieces:
            if type(piece) is Indicators:
                sets.append((piece, slice(start, start + piece.width)))
            start += piece.width if type(piece) is Indicators else 1
        at = np.flatnonzero(self.dense_mask())
        return self.dense(), None if shift is None else shift[at], at, sets

    def _sparse_cross_products(self, shift: OptionalArray, root: OptionalArray) -> np.ndarray:
        """Products with an indicator are group sums, so the indicators are never written out."""
        dense, shift, at, sets = self._split(shift)
        products = np.zeros((len(at) + sum(piece.width for piece, _ in sets),) * 2)
        products[np.ix_(at, at)] = dense.cross_products(shift, root)
        for position, (first, rows) in enumerate(sets):
            weights = times(first.values, times(root, root))
            sums = dense.group_sums(first.codes, first.width + 1, shift, weights)[:-1]
            products[rows, at], products[at, rows] = sums, sums.T
            own = np.bincount(first.codes, times(weights, first.values), first.width + 1)
            np.fill_diagonal(products[rows, rows], own[:-1])
            for second, columns in sets[:position]:
                shape = first.width + 1, second.width + 1
                cells = first.codes * shape[1] + second.codes
                table = np.bincount(cells, times(weights, second.values), shape[0] * shape[1])
                products[rows, columns] = table.reshape(shape)[:-1, :-1]
                products[columns, rows] = products[rows, columns].T
        return products

    def _sparse_combine(
        self, combinations: np.ndarray, shift: OptionalArray, root: OptionalArray
    ) -> np.ndarray:
        dense, shift, at, sets = self._split(shift)
        out = dense.combine(combinations[:, at], shift, root)
        for piece, columns in sets:
            factors = times(piece.values, root)
            lookup = np.pad(combinations[:, columns], ((0, 0), (0, 1)))
            for total, by_code in zip(out, lookup, strict=True):
                total += times(by_code.take(piece.codes, mode="clip"), factors)
        return out


def _banded_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right. A tall `left` is usually a triangle, so each band of it stops at its zeros."""
    if len(left) <= 2 * BAND:
        return left @ right
    out = np.empty((len(left), right.shape[1]))
    for start in range(0, len(left), BAND):
        band = left[start : start + BAND]
        used = len(np.trim_zeros(np.count_nonzero(band, axis=0), "b"))
        np.matmul(band[:, :used], right[:used], out=out[start : start + BAND])
    return out


def products_with_rows(
    left: np.ndarray, right: np.ndarray, shift: np.ndarray, root: OptionalArray
) -> np.ndarray:
    """leftᵀB for B = (right - shift) * root, and then a row of B's sums of squares.

    Both arrays have one row of data in each array row.
    """
    if right.flags.c_contiguous and (kernels := kernels_for(len(left))):
        sums = np.zeros((left.shape[1] + 1, len(shift)))
        left, root = np.ascontiguousarray(left), np.empty(0) if root is None else root
        kernels.products_with_rows(left, right, shift, root, sums)
        return sums
    right = times(right - shift, None if root is None else root[:, None])
    return np.vstack([(right.T @ left).T, np.einsum("ij,ij->j", right, right)])


def cumulative_sums(series: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    if series.ndim == 2 and (kernels := kernels_for(series.shape[1])):
        kernels.cumulative_sums(series, out := np.empty(series.shape))
        return out
    return np.cumsum(series, axis=-1)


def times(a: Any, b: Any) -> Any:
    """a * b, where None stands for ones."""
    return b if a is None else a if b is None else a * b

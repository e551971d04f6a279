"""The first pass of every estimator: sums over [1 X y], shifted and if need be scaled.

It counts the rows that were used and dropped. The shift keeps offsets from costing digits, and
`constant_terms` undoes it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.design.design import ones
from fitline.design.screen import Dropped
from fitline.design.stream import PREVIEW_ROWS, Rows, Stream
from fitline.engine import Reducer
from fitline.engine.executors import LONGEST_BLOCK
from fitline.engine.reducers import add
from fitline.exceptions import DataError
from fitline.numerics.extended import power_of_two, running_sum, sum_of
from fitline.numerics.matrix import Matrix, OptionalArray

SMALLEST_SQUARE, LARGEST_SQUARE = 1e-100, 1e100  # beyond these the columns are scaled first
Beside = Callable[[Rows, np.ndarray], Any]
Primitive = Callable[[Matrix, np.ndarray, OptionalArray], Any]  # of a matrix, shift and root


class RowCounts(NamedTuple):
    rows: int
    checksum: int  # tells one set of rows from another
    dropped: Dropped


class Moments(NamedTuple):
    """The weighted cross-products of (A - shift) * scale, and the rows behind them."""

    stream: Stream
    shift: np.ndarray
    scale: OptionalArray  # powers of two; None if the sums were safe without
    products: np.ndarray
    rows: int
    row_checksum: int  # tells one set of rows from another
    dropped: Dropped
    beside: Any = None

    @property
    def units(self) -> np.ndarray:
        """`scale`, written out."""
        return ones(len(self.shift)) if self.scale is None else self.scale

    @property
    def weight_total(self) -> float:
        return float(self.products[0, 0] / self.units[0] ** 2)

    def spreads(self) -> np.ndarray:
        """The length of each column about its mean."""
        squares = self.products.diagonal() - self.products[0] ** 2 / self.products[0, 0]
        return np.sqrt(np.maximum(squares, 0)) / self.units


# One pass over a stream, given the shift and the scale.
Summation = Callable[[Stream, np.ndarray, OptionalArray], Moments]


def cross_products(stream: Stream, shifted: bool = True, beside: Beside | None = None) -> Moments:
    """AᵀA, usually in one pass.

    `beside` is summed over the same pass. It is given each block and the shift.
    """
    return first_pass(stream, shifted, partial(_sum_products, beside))


def first_pass(stream: Stream, shifted: bool, summation: Summation) -> Moments:
    """Sums the rows in the hope that none is missing or extreme, and again if that was wrong."""
    shift, has_missing = leading_shift(stream, shifted)
    if stream.only_block is None and not has_missing:
        with suppress(DataError):  # it may come from a row that the checked pass will drop
            hopeful = summation(stream.unchecked(), shift, None)
            if np.isfinite(hopeful.products).all():
                return _within_range(hopeful, summation)
    return _within_range(summation(stream, shift, None), summation)


def counted_pass(stream: Stream, step: Callable[[Rows], Any]) -> tuple[Any, RowCounts]:
    """The sum of `step` over the blocks, and the rows behind it. It refuses if there are none."""

    def counting(rows: Rows) -> tuple[Any, int, int]:
        return step(rows), rows.matrix.size, rows.kept.checksum()

    state, dropped = stream.fold_with_dropped(Reducer(counting))
    total, rows, checksum = stream.reader.require_rows(state, dropped)
    return total, RowCounts(rows, checksum, dropped)


def leading_shift(stream: Stream, shifted: bool) -> tuple[np.ndarray, bool]:
    """The means of the first rows, or zeros if not `shifted`; and whether any value was missing."""
    means, dropped = stream.preview(leading_means)
    shift = means if shifted and means is not None else np.zeros(stream.design.width)
    return shift, bool(dropped.missing)


def constant_terms(combinations: Any, shift: np.ndarray) -> Any:
    """Undoes the shift s: a combination c of shifted columns has the constant term c₀ - s·c.

    Its other terms stay as they are. The last axis runs over the columns.
    """
    return combinations[..., 0] - (combinations * shift).sum(axis=-1)


def in_safe_range(squares: np.ndarray) -> np.ndarray:
    """Which sums of squares are far from both overflow and underflow."""
    return (squares > SMALLEST_SQUARE) & (squares < LARGEST_SQUARE)


def leading_means(rows: Rows) -> np.ndarray:
    head = rows.matrix if rows.matrix.size <= PREVIEW_ROWS else rows.matrix[:PREVIEW_ROWS]
    weights = ones(head.size) if rows.all_weights is None else rows.all_weights[: head.size]
    if not weights.any():  # a robust fit may reject all of the first rows
        weights = ones(head.size)
    means = head.dense().stack() @ (weights / weights.sum())
    means[0] = 0
    if not head.sparse:
        return means
    dense = head.dense_mask()
    return np.where(dense, means[dense.cumsum() - 1], 0)


def _sum_products(
    beside: Beside | None, stream: Stream, shift: np.ndarray, scale: OptionalArray
) -> Moments:
    def step(rows: Rows) -> tuple[Any, Any]:
        products = block_sum(_running_products, rows, shift, scale)
        return products, beside(rows, shift) if beside else None

    (products, further), counts = counted_pass(stream, step)
    return Moments(stream, shift, scale, sum_of(products), *counts, further)


def _running_products(matrix: Matrix, shift: np.ndarray, root: OptionalArray) -> Any:
    return running_sum(matrix.cross_products(shift, root))


def block_sum(primitive: Primitive, rows: Rows, shift: np.ndarray, scale: OptionalArray) -> Any:
    """A sum over one block. A very long block is cut up, or its rounding errors would drift."""
    matrix, centre = scaled(rows.matrix, shift, scale)
    if matrix.size <= LONGEST_BLOCK:
        return primitive(matrix, centre, rows.root)
    total = None
    for start in range(0, matrix.size, LONGEST_BLOCK):
        run = slice(start, start + LONGEST_BLOCK)
        root = None if rows.root is None else rows.root[run]
        total = add(total, primitive(matrix[run], centre, root))
    return total


def _within_range(moments: Moments, summation: Summation) -> Moments:
    """The same sums, taken again on scaled columns if they came near overflow or underflow."""
    safe, shift = in_safe_range(moments.products.diagonal()), moments.shift
    if safe.all():
        return moments
    step = Reducer(lambda rows: np.abs(rows.matrix.stack(shift, rows.root)).max(axis=1), np.maximum)
    largest = moments.stream.fold(step)
    if not np.isfinite(largest).all():
        name = moments.stream.design.names[int(np.argmin(np.isfinite(largest)))]
        raise DataError(f"`{name}` is too large to compute. Rescale its columns.")
    if (safe | (largest == 0)).all():
        return moments
    scale = 1 / power_of_two(np.maximum(largest, 1e-300) * (largest > 0))
    return summation(moments.stream, shift, scale)


def scaled(matrix: Matrix, shift: np.ndarray, scale: OptionalArray) -> tuple[Matrix, np.ndarray]:
    if scale is None:
        return matrix, shift
    columns = zip(matrix.columns(), scale, strict=True)
    return Matrix([column * factor for column, factor in columns]), shift * scale

"""The first pass: the cross-products of [1 X y], shifted and if need be scaled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fitline.design.design import ones
from fitline.design.screen import Dropped
from fitline.design.stream import PREVIEW_ROWS, Rows, Stream
from fitline.engine import Reducer
from fitline.exceptions import DataError
from fitline.numerics.extended import power_of_two
from fitline.numerics.matrix import Matrix, OptionalArray

SMALLEST_SQUARE, LARGEST_SQUARE = 1e-100, 1e100  # beyond these the columns are scaled first
Beside = Callable[[Rows, np.ndarray], Any]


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


def cross_products(stream: Stream, shifted: bool = True, beside: Beside | None = None) -> Moments:
    """One pass, shifted by the mean of the first rows so that offsets cost no digits.

    `beside` is summed over the same pass. It is given each block and the shift.
    """
    means, dropped = stream.preview(leading_means)
    shift = means if shifted and means is not None else np.zeros(stream.design.width)
    if stream.only_block is None and not dropped.missing:
        with suppress(DataError):  # it may come from a row that the checked pass will drop
            hopeful = _first_pass(stream.unchecked(), shift, None, beside)
            if np.isfinite(hopeful.products).all():
                return within_range(hopeful)
    return within_range(_first_pass(stream, shift, None, beside))


def leading_means(rows: Rows) -> np.ndarray:
    head = rows.matrix if rows.matrix.size <= PREVIEW_ROWS else rows.matrix[:PREVIEW_ROWS]
    weights = ones(head.size) if rows.weights is None else rows.weights[: head.size]
    means = head.dense().stack() @ (weights / weights.sum())
    means[0] = 0
    if not head.sparse:
        return means
    dense = head.dense_mask()
    return np.where(dense, means[dense.cumsum() - 1], 0)


def _first_pass(
    stream: Stream, shift: np.ndarray, scale: OptionalArray, beside: Beside | None = None
) -> Moments:
    def step(rows: Rows) -> tuple[Any, int, int, Any]:
        matrix, centre = scaled(rows.matrix, shift, scale)
        products = matrix.cross_products(centre, rows.root)
        return products, matrix.size, rows.kept.checksum(), beside and beside(rows, shift)

    state, dropped = stream.fold_with_dropped(Reducer(step))
    products, rows, checksum, further = stream.reader.require_rows(state, dropped)
    return Moments(stream, shift, scale, products, rows, checksum, dropped, further)


def within_range(moments: Moments) -> Moments:
    """The same sums, taken again on scaled columns if they came near overflow or underflow."""
    squares, shift = moments.products.diagonal(), moments.shift
    if squares.min() > SMALLEST_SQUARE and squares.max() < LARGEST_SQUARE:
        return moments
    step = Reducer(lambda rows: np.abs(rows.matrix.stack(shift, rows.root)).max(axis=1), np.maximum)
    largest = moments.stream.fold(step)
    if not np.isfinite(largest).all():
        name = moments.stream.design.names[int(np.argmin(np.isfinite(largest)))]
        raise DataError(f"`{name}` is too large to compute. Rescale its columns.")
    if ((largest == 0) | ((squares > SMALLEST_SQUARE) & (squares < LARGEST_SQUARE))).all():
        return moments
    scale = 1 / power_of_two(np.maximum(largest, 1e-300) * (largest > 0))
    return _first_pass(moments.stream, shift, scale)._replace(beside=moments.beside)


def scaled(matrix: Matrix, shift: np.ndarray, scale: OptionalArray) -> tuple[Matrix, np.ndarray]:
    if scale is None:
        return matrix, shift
    columns = zip(matrix.columns(), scale, strict=True)
    return Matrix([column * factor for column, factor in columns]), shift * scale

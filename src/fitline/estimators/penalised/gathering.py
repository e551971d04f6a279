"""The pass over the rows that a penalised fit needs, with each fold kept apart.

Tall data is summed into cross-products. Data with more columns than rows is held as it is.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.prepare import MAX_COLUMNS, widest_factor
from fitline.design.reader import changed_error
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.estimators.moments import (
    Moments,
    cross_products,
    leading_means,
    scaled,
    within_range,
)
from fitline.estimators.penalised.cross_validation import Folds
from fitline.estimators.penalised.standardised import Held, Products, Sums
from fitline.exceptions import DataError
from fitline.numerics.matrix import Matrix, OptionalArray

MOST_HELD = 100_000_000  # values; a fit holds about four copies
WIDEST_VALIDATED = 1_500  # columns; wider factors are cross-validated sooner by iteration
MOST_ENTRIES = 200  # in a row of a design that is kept sparse
MOST_SUMMED = 12_000_000  # values in one block's state; further folds take further passes


@dataclass(frozen=True)
class Gathered:
    moments: Moments  # of a wide design, only the first of its products: the total weight
    total: Sums
    splits: Callable[[], Iterator[tuple[Sums, Sums]]]  # each fold's training and held-out rows


def gather(stream: Stream, folds: Folds | None) -> Gathered:
    design, rows = stream.design, stream.reader.table.n_rows
    if rows < design.width and rows * design.width <= MOST_HELD:
        return hold(stream, folds)
    too_wide = design.width - 2 > (WIDEST_VALIDATED if folds else MAX_COLUMNS)
    if too_wide and _entries(design) <= MOST_ENTRIES:
        from fitline.estimators.penalised.iterative import summed_sparsely

        return summed_sparsely(stream, folds)
    if design.width - 2 <= MAX_COLUMNS:
        return _summed(stream, folds)
    raise DataError(
        f"The model has {design.width - 2:,} columns and {rows:,} rows. Beyond {MAX_COLUMNS:,} "
        f"columns, the limit is {MOST_HELD:,} values and fewer rows than columns."
        f"{widest_factor(design)}"
    )


def _entries(design: Design) -> int:
    """About how many values a row takes: a wide term of factors is held as one code."""
    coded = (
        all(c.width == 1 or (c.columns_of is not None and not c.sums_to_zero) for c in term.codings)
        for term in design.terms
    )
    return 2 + sum(1 if one else term.width for one, term in zip(coded, design.terms, strict=True))


def in_long_blocks(stream: Stream) -> Stream:
    """Blocks sized for the codes of factors, for a pass that never writes out their columns."""
    engine = stream.reader.engine
    engine = replace(engine, block_rows=engine.rows_per_block(_entries(stream.design)))
    return replace(stream, reader=replace(stream.reader, engine=engine))


def shift_of(stream: Stream) -> tuple[np.ndarray, bool]:
    """The means of the first rows, if there is an intercept; and whether any was missing."""
    means, dropped = stream.preview(leading_means)
    shifted = stream.design.intercept and means is not None
    return means if shifted else np.zeros(stream.design.width), bool(dropped.missing)


def counted_pass(
    stream: Stream, shift: np.ndarray, step: Callable[[Rows], Any]
) -> tuple[Any, Moments]:
    """The sum of `step` over the blocks, and the count of the rows behind it."""

    def counting(rows: Rows) -> tuple[Any, float, int, int]:
        weight = rows.matrix.size if rows.weights is None else rows.weights.sum()
        return step(rows), weight, rows.matrix.size, rows.kept.checksum()

    state, dropped = stream.fold_with_dropped(Reducer(counting))
    total, weight, rows, checksum = stream.reader.require_rows(state, dropped)
    return total, Moments(stream, shift, None, np.array([[weight]], float), rows, checksum, dropped)


def hold(stream: Stream, folds: Folds | None = None) -> Gathered:
    shift = shift_of(stream)[0]

    def step(rows: Rows) -> list[tuple[np.ndarray, ...]]:
        ones = np.ones(rows.matrix.size)
        weights = ones if rows.weights is None else rows.weights
        return [(rows.matrix.stack(shift), weights, folds.of(rows.kept) if folds else ones)]

    blocks, moments = counted_pass(stream, shift, step)
    columns, weights, codes = map(np.hstack, zip(*blocks, strict=True))
    held = Held(columns, weights)
    return Gathered(
        moments, held, lambda: ((held[codes != k], held[codes == k]) for k in np.unique(codes))
    )


def _summed(stream: Stream, folds: Folds | None) -> Gathered:
    if folds is None:
        moments = cross_products(stream, stream.design.intercept)
        return Gathered(moments, Products(moments.products, moments.scale), lambda: iter(()))
    at_once = max(1, MOST_SUMMED // stream.design.width**2)
    batches = [range(folds.count)[k : k + at_once] for k in range(0, folds.count, at_once)]

    # As in `cross_products`, first hope that no value is missing, infinite or near overflow.
    (shift, gaps), first = shift_of(stream), None
    with suppress(DataError):
        hopeful = stream if gaps or stream.only_block is not None else stream.unchecked()
        first, counted = _by_fold(hopeful, shift, None, folds, batches[0])
    if first is not None and np.isfinite(first).all():
        moments = within_range(counted._replace(products=first.sum(axis=0)))
    else:
        first, moments = None, cross_products(stream, stream.design.intercept)

    def splits() -> Iterator[tuple[Sums, Sums]]:
        for batch in batches:
            parts = first
            if parts is None or batch.start or moments.scale is not None:
                parts, again = _by_fold(moments.stream, moments.shift, moments.scale, folds, batch)
                if again.row_checksum != moments.row_checksum:
                    raise changed_error(stream.reader.table)
            # The training sums are added up, since subtracting a fold could cancel their digits.
            before, after = np.zeros_like(parts[0]), parts[::-1].cumsum(axis=0)[::-1]
            for k, part in enumerate(parts[:-1]):
                yield Products(before + after[k + 1], moments.scale), Products(part, moments.scale)
                before = before + part

    return Gathered(moments, Products(moments.products, moments.scale), splits)


def _by_fold(
    stream: Stream, shift: np.ndarray, scale: OptionalArray, folds: Folds, batch: range
) -> tuple[np.ndarray, Moments]:
    """The cross-products of each fold in `batch`, and then of all the other rows together."""

    def step(rows: Rows) -> np.ndarray:
        codes = folds.of(rows.kept) - batch.start
        codes[(codes < 0) | (codes > len(batch))] = len(batch)
        matrix, centre = scaled(rows.matrix, shift, scale)
        return _products_by_code(matrix, codes, len(batch) + 1, centre, rows.root)

    parts, moments = counted_pass(in_long_blocks(stream) if scale is None else stream, shift, step)
    return parts, moments._replace(stream=stream)


def _products_by_code(
    matrix: Matrix, codes: np.ndarray, groups: int, shift: np.ndarray, root: OptionalArray
) -> np.ndarray:
    """Sorts the rows by their codes while copying them, so that each group is one slice.

    With few groups and many columns this takes half the time of `group_cross_products`.
    """
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    ends = np.bincount(codes, minlength=groups).cumsum().tolist()
    spans = [slice(*span) for span in pairwise([0, *ends])]
    root = None if root is None else root[order]
    if matrix.sparse:
        parts = ((matrix[order[span]], None if root is None else root[span]) for span in spans)
        return np.array([part.cross_products(shift, roots) for part, roots in parts])
    columns = np.empty((len(shift), matrix.size))
    for piece, column in zip(matrix.pieces, columns, strict=True):
        np.asarray(piece, float).take(order, out=column, mode="clip")
    columns -= shift[:, None]
    if root is not None:
        columns *= root
    products = np.empty((groups, len(shift), len(shift)))
    for span, product in zip(spans, products, strict=True):
        np.matmul(columns[:, span], columns[:, span].T, out=product)
    return products

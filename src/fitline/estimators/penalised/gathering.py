"""The pass over the rows that a penalised fit needs, with each fold kept apart.

Tall data is summed into cross-products. Data with more columns than rows is held as it is.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.folds import Folds
from fitline.design.prepare import MAX_COLUMNS, widest_factor
from fitline.design.reader import changed_error
from fitline.design.stream import Rows, Stream
from fitline.estimators.moments import (
    Moments,
    counted_pass,
    cross_products,
    first_pass,
    leading_shift,
    scaled,
)
from fitline.estimators.penalised.standardised import Held, Products, Sums
from fitline.exceptions import DataError
from fitline.numerics.matrix import Matrix, OptionalArray

MOST_HELD = 100_000_000  # values; a fit holds about four copies
WIDEST_VALIDATED = 1_500  # columns; wider factors are cross-validated sooner by iteration
MOST_ENTRIES = 200  # in a row of a design that is kept sparse
MOST_SUMMED = 12_000_000  # values in one block's state; further folds take further passes


@dataclass(frozen=True)
class Gathered:
    moments: Moments  # a wide design has only the first product, which is the total weight
    total: Sums
    splits: Callable[[], Iterator[tuple[Sums, Sums]]]  # each fold's training and held-out rows


def gather(stream: Stream, folds: Folds | None) -> Gathered:
    design, rows = stream.design, stream.reader.table.n_rows
    if rows < design.width and rows * design.width <= MOST_HELD:
        return hold(stream, folds)
    too_wide = design.width - 2 > (WIDEST_VALIDATED if folds else MAX_COLUMNS)
    if too_wide and _entries(design) <= MOST_ENTRIES:
        return _summed_sparsely(stream, folds)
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


def _in_long_blocks(stream: Stream) -> Stream:
    """Blocks sized for the codes of factors, for a pass that never writes out their columns."""
    engine = stream.reader.engine
    engine = replace(engine, block_rows=engine.rows_per_block(_entries(stream.design)))
    return replace(stream, reader=replace(stream.reader, engine=engine))


def _wide_pass(stream: Stream, step: Callable[[Rows, np.ndarray], Any]) -> Moments:
    """Sums `step`, which is given each block and the shift, in place of the cross-products."""
    shift, _ = leading_shift(stream, stream.design.intercept)

    def with_weight(rows: Rows) -> tuple[float, Any]:
        return rows.matrix.size if rows.weights is None else rows.weights.sum(), step(rows, shift)

    (weight, total), counts = counted_pass(stream, with_weight)
    return Moments(stream, shift, None, np.array([[weight]], float), *counts, total)


def _fold_codes(rows: Rows, folds: Folds | None) -> np.ndarray:
    return folds.of(rows.kept) if folds else np.zeros(rows.matrix.size, int)


def hold(stream: Stream, folds: Folds | None = None) -> Gathered:
    def step(rows: Rows, shift: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        weights = np.ones(rows.matrix.size) if rows.weights is None else rows.weights
        return [(rows.matrix.stack(shift), weights, _fold_codes(rows, folds))]

    moments = _wide_pass(stream, step)
    columns, weights, codes = map(np.hstack, zip(*moments.beside, strict=True))
    held = Held(columns, weights)

    def splits() -> Iterator[tuple[Sums, Sums]]:
        return ((held[codes != k], held[codes == k]) for k in np.unique(codes))

    return Gathered(moments._replace(beside=None), held, splits)


def _summed_sparsely(stream: Stream, folds: Folds | None) -> Gathered:
    # Imported here because scipy.sparse is slow to load.
    from fitline.estimators.penalised.iterative import SparseProducts, SparseSum, products_by_fold

    def step(rows: Rows, shift: np.ndarray) -> dict[int, SparseSum]:
        return products_by_fold(rows, shift, _fold_codes(rows, folds))

    moments = _wide_pass(_in_long_blocks(stream), step)
    parts = [moments.beside[k].total() for k in sorted(moments.beside)]
    total = SparseSum(parts).total()

    def splits() -> Iterator[tuple[Sums, Sums]]:
        return ((SparseProducts(total - part), SparseProducts(part)) for part in parts)

    return Gathered(moments._replace(beside=None), SparseProducts(total), splits)


def _summed(stream: Stream, folds: Folds | None) -> Gathered:
    if folds is None:
        moments = cross_products(stream, stream.design.intercept)
        return Gathered(moments, Products(moments.products, moments.scale), lambda: iter(()))
    at_once = max(1, MOST_SUMMED // stream.design.width**2)
    batches = [range(folds.count)[k : k + at_once] for k in range(0, folds.count, at_once)]
    moments = first_pass(stream, stream.design.intercept, partial(_by_fold, folds, batches[0]))

    def batches_of_parts() -> Iterator[np.ndarray]:
        yield moments.beside
        for batch in batches[1:]:
            again = _by_fold(folds, batch, moments.stream, moments.shift, moments.scale)
            if again.row_checksum != moments.row_checksum:
                raise changed_error(stream.reader.table)
            yield again.beside

    def splits() -> Iterator[tuple[Sums, Sums]]:
        for parts in batches_of_parts():
            # The training sums are added up, since subtracting a fold could cancel their digits.
            before, after = np.zeros_like(parts[0]), parts[::-1].cumsum(axis=0)[::-1]
            for k, part in enumerate(parts[:-1]):
                yield Products(before + after[k + 1], moments.scale), Products(part, moments.scale)
                before = before + part

    return Gathered(moments, Products(moments.products, moments.scale), splits)


def _by_fold(
    folds: Folds, batch: range, stream: Stream, shift: np.ndarray, scale: OptionalArray
) -> Moments:
    """Beside the total are the cross-products of each fold in `batch`, then of all other rows."""

    def step(rows: Rows) -> np.ndarray:
        codes = folds.of(rows.kept) - batch.start
        codes[(codes < 0) | (codes > len(batch))] = len(batch)
        matrix, centre = scaled(rows.matrix, shift, scale)
        return products_by_code(matrix, codes, len(batch) + 1, centre, rows.root)

    parts, counts = counted_pass(_in_long_blocks(stream) if scale is None else stream, step)
    with np.errstate(all="ignore"):  # sums that overflow are taken again on scaled columns
        return Moments(stream, shift, scale, parts.sum(axis=0), *counts, parts)


def products_by_code(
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

"""Reduces [1 X y] to its triangular factor, at the cheapest precision that keeps its digits.

With κ the condition number after shifting and scaling, the three ways lose these digits:

- cross-products in float64: 2 log₁₀ κ, in one pass;
- the same again on A R⁻¹, whose columns are nearly orthogonal: log₁₀ κ, as QR does;
- cross-products in extended precision: none, until κ reaches 10⁸.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.design.prepare import widest_factor
from fitline.design.screen import Dropped
from fitline.design.stream import PREVIEW_ROWS, Rows, Stream
from fitline.engine import Reducer
from fitline.errors import DataError, counted
from fitline.numerics import extended
from fitline.numerics.extended import Extended, power_of_two, rounded
from fitline.numerics.matrix import Matrix, Vector
from fitline.numerics.triangular import EPSILON, RankRule, Triangle, cholesky, eliminate, lengths

PLAIN, REORTHOGONALISED, EXTENDED = "float64", "re-orthogonalised", "extended"
WIDEST_EXTENDED = 1500  # columns
SMALLEST_SQUARE, LARGEST_SQUARE = 1e-100, 1e100  # beyond these the columns are scaled first


class Moments(NamedTuple):
    """The weighted cross-products of (A - shift) * scale, and the rows behind them."""

    stream: Stream
    shift: np.ndarray
    scale: Vector  # powers of two; None if the sums were safe without
    products: np.ndarray
    rows: int
    row_checksum: int  # tells one set of rows from another
    dropped: Dropped

    @property
    def weight_total(self) -> float:
        return float(self.products[0, 0] / (1 if self.scale is None else self.scale[0] ** 2))


@dataclass(frozen=True)
class Reduction:
    """The factor of the `active` columns of A - shift, with zeros in place of the others."""

    moments: Moments
    triangle: Triangle
    precision: str
    row_error: float  # the relative rounding error of a row of A R⁻¹ taken in float64
    noise: np.ndarray  # in each column, the length below which a difference may be rounding


def cross_products(stream: Stream, shifted: bool = True) -> Moments:
    """One pass, shifted by the mean of the first rows so that offsets cost no digits."""
    means, dropped = stream.preview(_leading_means)
    shift = means if shifted and means is not None else np.zeros(stream.design.width)
    if stream.only_block is None and not dropped.missing:
        with suppress(DataError):  # it may come from a row that the checked pass will drop
            hopeful = _first_pass(stream.unchecked(), shift, None)
            if np.isfinite(hopeful.products).all():
                return _within_range(hopeful)
    return _within_range(_first_pass(stream, shift, None))


def _leading_means(rows: Rows) -> np.ndarray:
    head = rows.matrix if rows.matrix.size <= PREVIEW_ROWS else rows.matrix[:PREVIEW_ROWS]
    weights = np.ones(head.size) if rows.weights is None else rows.weights[: head.size]
    dense = head.dense_mask() if head.sparse else slice(None)
    means = np.zeros(len(dense) if head.sparse else len(head.pieces))  # type: ignore[arg-type]
    means[dense] = head.dense().stack() @ (weights / weights.sum())
    means[0] = 0
    return means


def _first_pass(stream: Stream, shift: np.ndarray, scale: Vector) -> Moments:
    def step(rows: Rows) -> tuple[Any, int, int]:
        matrix, centre = _scaled(rows.matrix, shift, scale)
        return matrix.cross_products(centre, rows.root), matrix.size, rows.kept.checksum()

    state, dropped = stream.census(Reducer(step))
    products, rows, checksum = stream.reader.some(state, dropped)
    return Moments(stream, shift, scale, products, rows, checksum, dropped)


def _within_range(moments: Moments) -> Moments:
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
    return _first_pass(
        moments.stream, shift, 1 / power_of_two(np.maximum(largest, 1e-300) * (largest > 0))
    )


def _scaled(matrix: Matrix, shift: np.ndarray, scale: Vector) -> tuple[Matrix, np.ndarray]:
    if scale is None:
        return matrix, shift
    columns = zip(matrix.columns(), scale, strict=True)
    return Matrix([column * factor for column, factor in columns]), shift * scale


def reduce_rows(
    stream: Stream, intercept: bool, shifted: bool | None = None, noise: Vector = None
) -> Reduction:
    """`noise` is the length of any error in each column beyond the rounding of its values."""
    moments = cross_products(stream, intercept if shifted is None else shifted)
    stream, shift, scale = moments.stream, moments.shift, moments.scale
    first, design = 0 if intercept else 1, stream.design
    if (
        wanted := design.model_width - first
    ) > moments.rows and not stream.reader.screen.whole_weights:
        raise DataError(
            f"{counted(moments.rows, 'row')} cannot determine {counted(wanted, 'coefficient')}."
            f"{widest_factor(design) or ' Use fewer terms, more rows, or ridge.'}"
        )
    active = np.s_[first:, first:]
    unit = np.ones(len(shift)) if scale is None else scale
    judge = _Judge(
        moments.products,
        shift * unit / unit[0],
        first,
        moments.rows,
        None if noise is None else noise * unit,
    )

    rounding = np.append(np.zeros(first), judge.rule.slack * judge.rule.noise) / unit

    def finished(triangle: Triangle, precision: str, row_error: float) -> Reduction:
        return Reduction(moments, _restored(triangle, first, scale), precision, row_error, rounding)

    r = cholesky(moments.products[active])
    triangle = Triangle(r, inverse := np.linalg.inv(r))
    errors = judge.errors(triangle)
    full_rank = judge.sizes.all() and judge.rule.passes(inverse)
    if full_rank and errors.plain <= judge.tolerance:
        return finished(triangle, PLAIN, errors.row)

    # If the first factor is good enough to show that a second pass would fall short, skip it.
    can_extend = len(r) <= WIDEST_EXTENDED
    if not (can_extend and errors.plain < 1e-3 and errors.orthogonal > judge.tolerance):
        recipes = np.pad(inverse.T, ((0, 0), (first, 0)))

        def reorthogonalise(rows: Rows) -> np.ndarray:
            matrix, centre = _scaled(rows.matrix, shift, scale)
            return Matrix(matrix.combine(recipes, centre, rows.root)).cross_products()

        r = cholesky(stream.fold(Reducer(reorthogonalise))) @ r * (judge.sizes > 0)
        if not (judge.sizes.all() and judge.rule.passes(inverse := np.linalg.inv(r))):
            exact = eliminate(extended.cross_products(Extended(r.T)), judge.rule)
            r, inverse = exact.r, rounded(exact.inverse)
        errors = judge.errors(triangle := Triangle(r, inverse))
        if errors.orthogonal <= judge.tolerance or not can_extend:
            return finished(triangle, REORTHOGONALISED, errors.row)

    def extend(rows: Rows) -> Extended:
        matrix, centre = _scaled(rows.matrix, shift, scale)
        return matrix.extended_cross_products(centre, rows.root)

    triangle = eliminate(replace(stream, exact=True).fold(Reducer(extend))[active], judge.rule)
    return finished(triangle, EXTENDED, judge.errors(triangle).row)


def _restored(triangle: Triangle, first: int, scale: Vector) -> Triangle:
    """The triangle of all the columns, in their own units."""
    if not first and scale is None:
        return triangle
    unit = np.ones(len(triangle.r) + first) if scale is None else scale
    inverse = triangle.inverse

    def restore(part: np.ndarray) -> np.ndarray:
        return np.pad(part, (first, 0)) * unit[:, None]

    return Triangle(
        np.pad(triangle.r, (first, 0)) / unit,
        Extended(restore(inverse.high), restore(inverse.low))
        if isinstance(inverse, Extended)
        else restore(inverse),
    )


class _Errors(NamedTuple):
    """The worst relative error to expect in a coefficient or a standard error."""

    plain: float
    orthogonal: float
    row: float


class _Judge:
    """Says which columns are dependent, and how many digits a factor has lost."""

    def __init__(
        self, products: np.ndarray, shift: np.ndarray, first: int, rows: int, noise: Vector
    ) -> None:
        squares, sums, weight = products.diagonal()[first:], products[0, first:], products[0, 0]
        self.shift, self.rows, self.sizes = shift[first:], rows, np.sqrt(squares)
        spread = self.sizes if first else np.sqrt(np.maximum(squares - sums**2 / weight, 0))
        rounding = EPSILON * np.hypot(self.sizes, self.shift * np.sqrt(weight))
        # A predictor repeats others if they match it to 11 digits, or as closely as values
        # printed to 15 digits can. The response is fitted exactly only within its own rounding.
        floor, slack = 1e-11 * spread, np.full(len(squares), 32.0)
        floor[-1], slack[-1] = 0, 1
        self.rule = RankRule(floor, slack, rounding if noise is None else rounding + noise[first:])
        # Small problems get every digit, since it costs them next to nothing.
        self.tolerance = min(max(1e-16 * rows * len(squares), 1e-13), 1e-10)

    def errors(self, triangle: Triangle) -> _Errors:
        """First-order effects of an error of ε in each scaled cross-product, or in each column.

        A coefficient's error is taken relative to its size or its standard error if larger.
        """
        inverse, kept = rounded(triangle.inverse), triangle.independent[:-1]
        with np.errstate(all="ignore"):
            scaled = inverse * self.sizes[:, None]
            unshifted = inverse.copy()
            unshifted[0] -= self.shift @ inverse
            loadings, basis = unshifted[:-1, :-1], scaled[:-1, :-1]
            if not kept.all():
                loadings, basis = loadings[kept][:, kept], basis[:, kept]
            spread = np.sqrt((loadings**2).sum(axis=1))
            gain = np.sqrt(((loadings @ basis.T) ** 2).sum(axis=1)) / spread
            worst_gain = float(gain.max(initial=1.0))
            if not triangle.independent[-1]:
                return _Errors(np.inf, np.inf, EPSILON * worst_gain)
            bulk = float(lengths(scaled[:, -1]))  # of y and its fitted parts, in residual lengths
            size = np.maximum(np.abs(unshifted[:-1, -1][kept]) / spread, self.rows**-0.5)
            plain = max((gain / size).max(initial=0.0) * bulk, bulk**2, worst_gain**2)
            orthogonal = max(((bulk + gain) / size).max(initial=0.0), bulk, worst_gain)
        return _Errors(EPSILON * plain, EPSILON * orthogonal, EPSILON * max(bulk, worst_gain))

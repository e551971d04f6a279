"""Reduces [1 X y] to its triangular factor, at the cheapest precision that keeps its digits.

With κ the condition number after shifting and scaling, the ways lose these digits:

- cross-products in float64: 2 log₁₀ κ, in one pass;
- the same again on A R⁻¹, whose columns are nearly orthogonal: log₁₀ κ, as QR does;
- cross-products in extended precision: none, until κ reaches 10⁸; beyond that, a pass
  on A R⁻¹ taken in extended precision wins them back.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.design.prepare import widest_factor
from fitline.design.stream import Stream
from fitline.engine import Reducer
from fitline.estimators.moments import Beside, Moments, Primitive, block_sum, cross_products
from fitline.estimators.precision import PrecisionCheck
from fitline.exceptions import DataError
from fitline.numerics import extended
from fitline.numerics.extended import Extended, rounded
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.numerics.triangular import Triangle, cholesky, eliminate
from fitline.wording import counted

PLAIN, REORTHOGONALISED, EXTENDED = "float64", "re-orthogonalised", "extended"
WIDEST_EXTENDED = 1500  # columns


@dataclass(frozen=True)
class Reduction:
    """The factor of A - shift. Without an intercept, the constant's row and column are zero."""

    moments: Moments
    triangle: Triangle
    precision: str
    row_error: float  # the relative rounding error of a row of A R⁻¹ taken in float64
    noise: np.ndarray  # in each column, the length below which a difference may be rounding


def reduce_rows(
    stream: Stream,
    intercept: bool,
    shifted: bool = True,
    noise: OptionalArray = None,
    beside: Beside | None = None,
) -> Reduction:
    """`noise` is the length of any error in each column beyond the rounding of its values."""
    return reduce_moments(cross_products(stream, intercept and shifted, beside), intercept, noise)


def reduce_moments(moments: Moments, intercept: bool, noise: OptionalArray = None) -> Reduction:
    """The rest of `reduce_rows`, once its first pass is in hand."""
    stream, first = moments.stream, int(not intercept)
    wanted = stream.design.model_width - first
    if wanted > moments.rows and not stream.reader.screen.whole_weights:
        raise DataError(
            f"{counted(moments.rows, 'row')} cannot determine {counted(wanted, 'coefficient')}."
            f"{widest_factor(stream.design) or ' Use fewer terms, more rows, or ridge.'}"
        )
    check = PrecisionCheck(moments, first, noise)
    triangle, precision, row_error = _factor(moments, first, check)
    rounding = np.zeros(len(moments.shift))
    rounding[first:] = check.rule.slack * check.rule.noise / moments.units[first:]
    return Reduction(moments, _restored(triangle, first, moments), precision, row_error, rounding)


def _factor(moments: Moments, first: int, check: PrecisionCheck) -> tuple[Triangle, str, float]:
    r = cholesky(moments.products[first:, first:])
    can_extend, only_extended = len(r) <= WIDEST_EXTENDED, False
    if triangle := check.invert(r):
        losses = check.losses(triangle)
        if losses.plain <= check.tolerance:
            return triangle, PLAIN, losses.row
        only_extended = losses.plain < 1e-3 and losses.orthogonal > check.tolerance

    if not (can_extend and only_extended):
        whitening = np.linalg.inv(r)
        correction = cholesky(_whitened_products(moments, first, whitening))
        refined = correction @ r * (check.sizes > 0)
        if not (triangle := check.invert(refined)):
            ranked = eliminate(extended.cross_products(Extended(refined.T)), check.rule)
            triangle = Triangle(ranked.r, rounded(ranked.inverse))
        losses = check.losses(triangle)
        growth = check.growth(Triangle(r, whitening), triangle.independent)
        if losses.orthogonal * growth <= check.tolerance or not can_extend:
            return triangle, REORTHOGONALISED, losses.row

    moments = moments._replace(stream=replace(moments.stream, exact=True))
    products = _summed(moments, Matrix.extended_cross_products)
    triangle = eliminate(products[first:, first:], check.rule)
    row_error = check.losses(triangle).row
    if row_error**2 > check.tolerance / 1000:
        triangle = _refined(triangle, _whitened_products(moments, first, triangle.inverse))
    return triangle, EXTENDED, row_error


def _summed(moments: Moments, primitive: Primitive) -> Any:
    shift, scale = moments.shift, moments.scale
    return moments.stream.fold(Reducer(lambda rows: block_sum(primitive, rows, shift, scale)))


def _whitened_products(moments: Moments, first: int, inverse: Any) -> np.ndarray:
    """The cross-products of A @ inverse, which would be the identity but for rounding."""
    combinations = _each_part(
        inverse.T, lambda part: np.pad(part, ((0, 0), (first, 0))) if first else part
    )

    def whitened(matrix: Matrix, shift: np.ndarray, root: OptionalArray) -> Any:
        columns = Matrix(matrix.combine(combinations, shift, root))
        return extended.running_sum(columns.cross_products())

    return extended.sum_of(_summed(moments, whitened))


def _refined(triangle: Triangle, products: np.ndarray) -> Triangle:
    """Corrects a factor by that of its whitened cross-products. Dependent columns take no part."""
    used = np.append(triangle.independent[:-1], True)
    products = np.where(used & used[:, None], products, np.eye(len(used)))
    if not triangle.independent[-1]:  # an exact fit's residual has no length to correct
        products[-1, -1] = 1
    correction = cholesky(products)
    change = rounded(triangle.inverse) @ (np.linalg.inv(correction) - np.eye(len(used)))
    return Triangle(correction @ triangle.r, triangle.inverse + change)


def _restored(triangle: Triangle, first: int, moments: Moments) -> Triangle:
    """The triangle of all the columns, in their own units."""
    if not first and moments.scale is None:
        return triangle
    inverse = _each_part(
        triangle.inverse, lambda part: np.pad(part, (first, 0)) * moments.units[:, None]
    )
    return Triangle(np.pad(triangle.r, (first, 0)) / moments.units, inverse)


def _each_part(values: Any, exact_change: Callable[[np.ndarray], np.ndarray]) -> Any:
    if isinstance(values, Extended):
        return Extended(exact_change(values.high), exact_change(values.low))
    return exact_change(values)

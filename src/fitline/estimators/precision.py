"""Says which columns are dependent, and how many digits a triangular factor has lost."""

from math import hypot
from typing import NamedTuple

import numpy as np

from fitline.estimators.moments import Moments
from fitline.numerics.extended import rounded
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.triangular import EPSILON, RankRule, Triangle, lengths

# How many times its own size a small coefficient may be judged against. The first route has more
# leeway, so that a coefficient that is small by chance seldom costs a large fit a second pass.
PLAIN_LEEWAY, ORTHOGONAL_LEEWAY = 100, 10


class Losses(NamedTuple):
    """The worst relative error to expect in a coefficient or a standard error."""

    plain: float  # if the factor comes from float64 cross-products
    orthogonal: float  # if it is as good as QR's
    row: float  # in a row of A R⁻¹ taken in float64


class PrecisionCheck:
    """Works on the scaled columns from `first` on. `noise` is their error beyond rounding."""

    def __init__(self, moments: Moments, first: int, noise: OptionalArray) -> None:
        units, products = moments.units, moments.products
        self.shift = (moments.shift * units / units[0])[first:]
        self.sizes = np.sqrt(products.diagonal()[first:])
        self.rows = moments.rows
        rounding = EPSILON * np.hypot(self.sizes, self.shift * products[0, 0] ** 0.5)
        # A predictor repeats others if they match it to 11 digits, or as closely as values
        # printed to 15 digits can. The response is fitted exactly only within its own rounding.
        floor = 1e-11 * (self.sizes if first else moments.spreads() * units)
        slack = np.array([32.0] * len(floor))
        floor[-1], slack[-1] = 0, 1
        self.rule = RankRule(
            floor, slack, rounding if noise is None else rounding + (noise * units)[first:]
        )
        # Rounding errors in a long sum of like terms, as in sorted rows, add up and do not cancel.
        # Blocks are merged with compensation, so the drift stops growing at the length of one.
        self.drift = min(1 + self.rows / 1000, 32)
        # Small problems get every digit, since it costs them next to nothing.
        self.tolerance = min(max(1e-16 * self.rows * len(floor), 1e-13), 1e-10)

    def invert(self, r: np.ndarray) -> Triangle | None:
        """The triangle of this factor, unless some column is dependent."""
        if self.sizes.all() and self.rule.passes(inverse := np.linalg.inv(r)):
            return Triangle(r, inverse)
        return None

    def growth(self, whitening: Triangle, independent: np.ndarray) -> float:
        """How many times dependent columns magnify the others' rounding errors in A R⁻¹.

        A dependent column of A R⁻¹ is what is left of a great cancellation, and each later column
        takes in its error in proportion to their entry of R.
        """
        if independent.all():
            return 1.0
        errors = self.sizes @ np.abs(rounded(whitening.inverse)[:, ~independent])
        taken_in = errors @ np.abs(whitening.r[np.ix_(~independent, independent)])
        return float((taken_in / self.sizes[independent]).max(initial=1.0))

    def losses(self, triangle: Triangle) -> Losses:
        """First-order effects of an error of ε in each scaled cross-product, or in each column.

        The bounds are those of Higham (2002, chapter 20), taken for each coefficient.
        """
        inverse, independent = rounded(triangle.inverse), triangle.independent
        if not independent[:-1].all():
            used = np.append(independent[:-1], True)
            return self._losses(
                inverse[used][:, used], self.sizes[used], self.shift[used], not independent[-1]
            )
        return self._losses(inverse, self.sizes, self.shift, not independent[-1])

    def _losses(
        self, inverse: np.ndarray, sizes: np.ndarray, shift: np.ndarray, exact: bool
    ) -> Losses:
        scaled, unshifted = inverse * sizes[:, None], inverse[:-1].copy()
        unshifted[:1] -= shift @ inverse
        bread_factor = unshifted[:, :-1]
        spreads = lengths(bread_factor, axis=1)
        # The condition number of each coefficient: 1 if the columns are orthogonal.
        conditions = (lengths(bread_factor @ scaled[:-1, :-1].T, axis=1) / spreads).tolist()
        worst = max([1.0, *conditions])
        if exact:
            return Losses(np.inf, np.inf, EPSILON * worst)
        # The length of y and its fitted parts, over that of the residual that they cancel to.
        cancellation = hypot(*scaled[:, -1].tolist())
        plain, orthogonal = [cancellation * cancellation, worst * worst], [cancellation, worst]
        coefficients = np.abs(unshifted[:, -1] / spreads).tolist()
        for condition, coefficient in zip(conditions, coefficients, strict=True):
            size = self._reference_size(coefficient, condition, PLAIN_LEEWAY)
            plain.append(condition * cancellation / size)
            size = self._reference_size(coefficient, condition, ORTHOGONAL_LEEWAY)
            orthogonal.append((condition + cancellation) / size)
        return Losses(
            EPSILON * max(plain), EPSILON * max(orthogonal), EPSILON * max(cancellation, worst)
        )

    def _reference_size(self, coefficient: float, condition: float, leeway: float) -> float:
        """What a coefficient's error is judged against, in units of √n standard errors.

        A coefficient that is near zero by chance is judged against its standard error. But
        collinearity inflates that error, and must not excuse the digits that it costs. So the
        allowance stops at `leeway` times the coefficient, or at the uninflated error.
        """
        standard_error = self.rows**-0.5
        allowance = max(leeway * coefficient, standard_error / max(condition, 1))
        return max(coefficient / self.drift, min(standard_error, allowance))

"""Says which columns are dependent, and how many digits a triangular factor has lost."""

from math import hypot
from typing import NamedTuple

import numpy as np

from fitline.estimators.moments import Moments
from fitline.numerics.extended import rounded
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.triangular import EPSILON, RankRule, Triangle, lengths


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
        self.drift = min(1 + self.rows / 1000, 32)
        # Small problems get every digit, since it costs them next to nothing.
        self.tolerance = min(max(1e-16 * self.rows * len(floor), 1e-13), 1e-10)

    def invert(self, r: np.ndarray) -> Triangle | None:
        """The triangle of this factor, unless some column is dependent."""
        if self.sizes.all() and self.rule.passes(inverse := np.linalg.inv(r)):
            return Triangle(r, inverse)
        return None

    def losses(self, triangle: Triangle) -> Losses:
        """First-order effects of an error of ε in each scaled cross-product, or in each column.

        A coefficient's error is taken relative to its size or its standard error if larger.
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
        gains = (lengths(bread_factor @ scaled[:-1, :-1].T, axis=1) / spreads).tolist()
        worst_gain = max([1.0, *gains])
        if exact:
            return Losses(np.inf, np.inf, EPSILON * worst_gain)
        bulk = hypot(*scaled[:, -1].tolist())  # of y and its fitted parts, in residual lengths
        plain, orthogonal = [bulk * bulk, worst_gain * worst_gain], [bulk, worst_gain]
        for gain, coefficient in zip(gains, (unshifted[:, -1] / spreads).tolist(), strict=True):
            size = max(abs(coefficient) / self.drift, self.rows**-0.5)
            plain.append(gain * bulk / size)
            orthogonal.append((gain + bulk) / size)
        return Losses(
            EPSILON * max(plain), EPSILON * max(orthogonal), EPSILON * max(bulk, worst_gain)
        )

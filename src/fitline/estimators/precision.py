"""Says which columns are dependent, and how many digits a triangular factor has lost."""

from typing import NamedTuple

import numpy as np

from fitline.estimators.moments import Moments
from fitline.numerics.extended import rounded
from fitline.numerics.matrix import Vector
from fitline.numerics.triangular import EPSILON, RankRule, Triangle, lengths


class Losses(NamedTuple):
    """The worst relative error to expect in a coefficient or a standard error."""

    plain: float  # if the factor comes from float64 cross-products
    orthogonal: float  # if it is as good as QR's
    row: float  # in a row of A R⁻¹ taken in float64


class Judge:
    """Works on the scaled columns from `first` on. `noise` is their error beyond rounding."""

    def __init__(self, moments: Moments, first: int, noise: Vector) -> None:
        units, products = moments.units, moments.products
        self.shift = (moments.shift * units / units[0])[first:]
        self.sizes = np.sqrt(products.diagonal()[first:])
        self.rows = moments.rows
        rounding = EPSILON * np.hypot(self.sizes, self.shift * products[0, 0] ** 0.5)
        # A predictor repeats others if they match it to 11 digits, or as closely as values
        # printed to 15 digits can. The response is fitted exactly only within its own rounding.
        floor = 1e-11 * (self.sizes if first else moments.spreads() * units)
        slack = np.full(len(floor), 32.0)
        floor[-1], slack[-1] = 0, 1
        self.rule = RankRule(
            floor, slack, rounding if noise is None else rounding + (noise * units)[first:]
        )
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
                return Losses(np.inf, np.inf, EPSILON * worst_gain)
            bulk = float(lengths(scaled[:, -1]))  # of y and its fitted parts, in residual lengths
            size = np.maximum(np.abs(unshifted[:-1, -1][kept]) / spread, self.rows**-0.5)
            plain = max((gain / size).max(initial=0.0) * bulk, bulk**2, worst_gain**2)
            orthogonal = max(((bulk + gain) / size).max(initial=0.0), bulk, worst_gain)
        return Losses(EPSILON * plain, EPSILON * orthogonal, EPSILON * max(bulk, worst_gain))

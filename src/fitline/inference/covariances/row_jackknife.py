"""The default errors for independent rows: HC3, with its own reference distribution.

A row of leverage 1 has no residual, so it borrows the pooled variance. Absorbed effects count in
each row's leverage where that is known cheaply, and otherwise by a factor, as in HC1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE, Residuals
from fitline.inference.covariances.covariance import APPROXIMATE, Covariance, coefficient_directions
from fitline.inference.covariances.dummies import DummyBasis, dummy_basis
from fitline.inference.covariances.reference import (
    EVERY_ROW_UP_TO,
    SLIGHT_LEVERAGE,
    JackknifeMoments,
    Units,
)
from fitline.inference.covariances.robust import (
    CORRECTIONS,
    UnitLeverage,
    pooling_notes,
    unit_leverage_rows,
)
from fitline.numerics.matrix import OptionalArray

EXACT_WORK = 1e8  # multiplications, up to which tr B² is exact and not a bound


class RowSums(NamedTuple):
    """A reducer's state. All but the meat are over the rows that have some leverage."""

    meat: np.ndarray
    unit_leverage: UnitLeverage = None
    excess: OptionalArray = None  # Σ z zᵀ h/(1 - h), by which the meat's mean exceeds I
    square_bounds: OptionalArray = None
    units: list[Units] | None = None


def row_jackknife(estimate: Estimate) -> Covariance:
    jackknife = RowJackknife.of(estimate)
    return jackknife.covariance(estimate, estimate.fold(Reducer(jackknife.step)))


@dataclass(frozen=True)
class RowJackknife:
    """One pass of `step` gives the sums, from which comes the `covariance`."""

    directions: np.ndarray  # each coefficient's unit direction in Z
    dummies: DummyBasis | None
    by_factor: bool  # whether absorbed effects are left out of the leverage
    slight: float  # a row of no more leverage than this counts as having none
    exact: bool

    @staticmethod
    def of(estimate: Estimate, as_floor: bool = False) -> "RowJackknife":
        """A floor under clustered errors is not worth a large panel's exact leverages."""
        n, k, effects = estimate.sample.n, len(estimate.solution.coef), estimate.effects
        small = n <= EVERY_ROW_UP_TO
        affordable = effects and small and n * sum(e.width for e in effects) ** 2 <= EXACT_WORK
        dummies = dummy_basis(estimate, effects) if affordable else None
        by_factor = bool(effects) and not dummies and (as_floor or len(effects) > 1)
        width = k + (dummies.width if dummies else 0)
        most_rows = n if small else min(n, k / SLIGHT_LEVERAGE)
        spans_hat_matrix = bool(dummies) or by_factor or not effects
        exact = spans_hat_matrix and most_rows * width**2 * k <= EXACT_WORK
        slight = -1.0 if small else SLIGHT_LEVERAGE
        return RowJackknife(coefficient_directions(estimate), dummies, by_factor, slight, exact)

    def step(self, block: Residuals) -> RowSums:
        z, leverage = self._basis_and_leverage(block)
        greatest, divisor, unit_leverage = leverage.max(), 1 - leverage, None
        if greatest > FULL_LEVERAGE:
            unit_leverage = unit_leverage_rows(block, leverage)
            divisor[leverage > FULL_LEVERAGE] = np.inf
        meat = block.meat(np.divide(block.e, divisor, out=divisor))
        if greatest <= self.slight:
            return RowSums(meat)
        rows = np.flatnonzero((leverage > self.slight) & (leverage <= FULL_LEVERAGE))
        if not len(rows):
            return RowSums(meat, unit_leverage)
        counts = None if block.counts is None else block.counts[rows]
        z = block.z_at(rows) if z is None else z[:, rows]
        units = Units(z.T[:, None], leverage[rows, None], counts)
        excess = units.excess(len(meat))
        if self.exact:
            return RowSums(meat, unit_leverage, excess, units=[units])
        return RowSums(meat, unit_leverage, excess, units.square_bounds(self.directions))

    def _basis_and_leverage(self, block: Residuals) -> tuple[OptionalArray, np.ndarray]:
        """The basis is None where the block can give the leverage without it."""
        if self.dummies:
            z = np.vstack([block.z, self.dummies.at(block, slice(None))])
            return z, np.einsum("ij,ij->j", z, z)
        return None, block.own_leverage if self.by_factor else block.leverage

    def covariance(self, estimate: Estimate, sums: RowSums) -> Covariance:
        kind, meat, k, df = "HC3", sums.meat, len(sums.meat), estimate.df_resid
        description = f"robust to unequal variance, {CORRECTIONS[kind]}"
        if self.by_factor:
            kind, meat = kind + APPROXIMATE, meat * (estimate.sample.n - k) / df
            description += ", with the absorbed levels counted as in HC1"
        if sums.unit_leverage is None and sums.excess is None:
            return Covariance(kind, meat, df, description)
        expected = np.eye(k) if sums.excess is None else np.eye(k) + sums.excess
        pooled, notes = None, pooling_notes(sums.unit_leverage)
        if sums.unit_leverage:
            pooled = sums.unit_leverage[0]
            expected, meat = expected - pooled, meat + pooled
        moments = JackknifeMoments(
            expected=expected,
            pooled=pooled,
            residual_df=df,
            most_df=df,
            of_rows=True,
            coefficients=self.directions,
            squares=np.zeros(k) if sums.square_bounds is None else sums.square_bounds,
            units=tuple(sums.units or ()),
        )
        return Covariance(kind, meat, df, description, notes=notes, moments=moments)

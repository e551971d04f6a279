"""Errors robust to unequal variance: M = Σ ω e² z zᵀ."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitline.design.screen import name_rows
from fitline.engine import Reducer
from fitline.engine.states import RowSet
from fitline.errors import quoted
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.inference.covariance import Covariance, coefficient_directions, undefined_terms
from fitline.inference.dummies import DummyBasis, dummy_basis
from fitline.inference.reference import JackknifeMoments, Units
from fitline.numerics.matrix import Vector

EVERY_ROW_UP_TO = 5000  # rows; in a larger fit, only rows of some leverage enter the adjustment
SLIGHT_LEVERAGE = 0.01  # rows below it leave at least 100 degrees of freedom
EXACT_WORK = 1e8  # multiplications, up to which tr B² is exact and not a bound

Forced = tuple[np.ndarray, RowSet] | None
CORRECTIONS = {
    "HC0": "with no small-sample correction",
    "HC1": "scaled by n/(n-k)",
    "HC2": "each squared residual divided by 1-h",
    "HC3": "from leave-one-out residuals e/(1-h)",
    "HC4": "each squared residual divided by (1-h)^min(4, nh/k)",
}


def leverage_divisor(kind: str, leverage: np.ndarray, rows_per_parameter: Any) -> np.ndarray:
    """What HC2, HC3 or HC4 divides each residual by."""
    room = 1 - leverage
    if kind != "HC3":
        room **= 0.5 if kind == "HC2" else np.minimum(2, rows_per_parameter / 2 * leverage)
    return room


def robust(estimate: Estimate, kind: str) -> Covariance:
    rows_per_parameter = estimate.sample.n / estimate.n_parameters

    def step(block: Residuals) -> tuple[np.ndarray, Forced]:
        if kind in ("HC0", "HC1"):
            return block.meat(block.e), None
        divisor = leverage_divisor(kind, block.leverage, rows_per_parameter)
        if forced := forced_rows(block):
            divisor[block.leverage > FULL_LEVERAGE] = np.inf
        return block.meat(np.divide(block.e, divisor, out=divisor)), forced

    meat, forced = estimate.fold(Reducer(step))
    if kind == "HC1":
        meat *= estimate.sample.n / estimate.df_resid
    description = f"robust to unequal variance, {CORRECTIONS[kind]}"
    return blind_to(forced, Covariance(kind, meat, estimate.df_resid, description), estimate)


class _RowSums(NamedTuple):
    """A reducer's state for the default errors. All but the meat are over rows of some leverage."""

    meat: np.ndarray
    forced: Forced = None
    excess: Vector = None  # Σ z zᵀ h/(1 - h), by which the meat's mean exceeds I
    square_bounds: Vector = None
    units: list[Units] | None = None


def row_jackknife(estimate: Estimate, as_floor: bool = False) -> Covariance:
    """The default: HC3 with its own reference distribution, in one pass.

    A row of leverage 1 has no residual, so it borrows the pooled variance. Absorbed effects count
    in each row's leverage where that is known cheaply, and otherwise by a factor as in HC1.
    """
    n, k = estimate.sample.n, len(estimate.solution.coef)
    effects, directions = estimate.effect_groupings, coefficient_directions(estimate)
    small = n <= EVERY_ROW_UP_TO
    fits_dummies = effects and small and n * sum(map(len, effects)) ** 2 <= EXACT_WORK
    dummies = dummy_basis(estimate, effects) if fits_dummies else None
    by_factor = bool(effects) and not dummies and (as_floor or len(effects) > 1)
    width = k + (dummies.width if dummies else 0)
    most_rows = n if small else min(n, k / SLIGHT_LEVERAGE)
    exact = most_rows * width**2 * k <= EXACT_WORK and (bool(dummies) or by_factor or not effects)
    least = -1.0 if small else SLIGHT_LEVERAGE

    def step(block: Residuals) -> _RowSums:
        z, leverage = _basis_and_leverage(block, dummies, by_factor)
        greatest, divisor, forced = leverage.max(), 1 - leverage, None
        if greatest > FULL_LEVERAGE:
            forced = forced_rows(block, leverage)
            divisor[leverage > FULL_LEVERAGE] = np.inf
        meat = block.meat(np.divide(block.e, divisor, out=divisor))
        if greatest <= least:
            return _RowSums(meat)
        rows = np.flatnonzero((leverage > least) & (leverage <= FULL_LEVERAGE))
        if not len(rows):
            return _RowSums(meat, forced)
        counts = None if block.counts is None else block.counts[rows]
        z = block.z_at(rows) if z is None else z[:, rows]
        units = Units(z.T[:, None], leverage[rows, None], counts)
        excess = units.products(k, units.leverage / (1 - units.leverage))
        if exact:
            return _RowSums(meat, forced, excess, units=[units])
        return _RowSums(meat, forced, excess, units.square_bounds(directions))

    sums: _RowSums = estimate.fold(Reducer(step))
    kind, meat, description = "HC3", sums.meat, f"robust to unequal variance, {CORRECTIONS['HC3']}"
    if by_factor:
        kind, meat = "HC3-within", meat * (n - k) / estimate.df_resid
        description += " after absorbing, scaled for the absorbed levels"
    if sums.forced is None and sums.excess is None:
        return Covariance(kind, meat, estimate.df_resid, description)
    expected = np.eye(k) if sums.excess is None else np.eye(k) + sums.excess
    pooled, notes = None, []
    if sums.forced:
        pooled, rows = sums.forced
        expected, meat = expected - pooled, meat + pooled
        notes.append(
            f"The fit is forced through {name_rows(rows)} (leverage 1), which is taken to vary as "
            "much as the other rows do on average."
        )
    df = estimate.df_resid
    squares = np.zeros(k) if sums.square_bounds is None else sums.square_bounds
    moments = JackknifeMoments(
        expected, pooled, df, df, True, directions, squares, units=tuple(sums.units or ())
    )
    return Covariance(kind, meat, df, description, notes=tuple(notes), moments=moments)


def _basis_and_leverage(
    block: Residuals, dummies: DummyBasis | None, without_effects: bool
) -> tuple[Vector, np.ndarray]:
    """The basis is None where the block can give the leverage without it."""
    if not (dummies or without_effects):
        return None, block.leverage
    z = np.vstack([block.z, dummies.at(block, slice(None))]) if dummies else block.z
    return z, np.einsum("ij,ij->j", z, z)


def forced_rows(block: Residuals, leverage: Vector = None) -> Forced:
    """The rows of leverage 1, if any: Σ z zᵀ over them, and their numbers."""
    leverage = block.leverage if leverage is None else leverage
    if leverage.max() <= FULL_LEVERAGE:
        return None
    rows = np.flatnonzero(leverage > FULL_LEVERAGE)
    z = block.z_at(rows)
    return z @ z.T, RowSet.of(block.numbers[rows])


def blind_to(forced: Forced, covariance: Covariance, estimate: Estimate) -> Covariance:
    """Marks what rests on those rows alone as undefined, with a note."""
    if forced is None:
        return covariance
    covariance, rows = replace(covariance, blind=forced[0]), forced[1]
    if not (terms := undefined_terms(covariance, estimate)):
        return covariance
    note = (
        f"The fit is forced through {name_rows(rows)} (leverage 1), so the {covariance.kind} error "
        f"of {quoted(terms)} is undefined. The other errors are those of the fit without "
        f"{'it' if rows.count == 1 else 'them'}."
    )
    return replace(covariance, notes=(*covariance.notes, note))

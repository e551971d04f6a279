"""Errors robust to unequal variance: M = Σ ω e² z zᵀ."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.screen import name_rows
from fitline.engine import Reducer
from fitline.engine.states import RowSet
from fitline.errors import quoted
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.inference.covariance import Covariance, undefined_terms
from fitline.numerics.matrix import Vector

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

"""Errors robust to unequal variance: M = Σ ω e² z zᵀ.

HC0 is White's (1980), HC1 to HC3 are MacKinnon and White's (1985), and HC4 is that of
Cribari-Neto (2004).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.screen import name_rows
from fitline.engine import Reducer
from fitline.engine.states import RowSet
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE, Residuals
from fitline.inference.covariances.covariance import Covariance, undefined_terms
from fitline.notes import Note, Topic
from fitline.numerics.matrix import OptionalArray
from fitline.wording import quoted

UnitLeverage = tuple[np.ndarray, RowSet] | None
CORRECTIONS = {
    "HC0": "with no small-sample correction",
    "HC1": "scaled by n/(n-k)",
    "HC2": "each squared residual divided by 1-h",
    "HC3": "from leave-one-out residuals e/(1-h)",
    "HC4": "each squared residual divided by (1-h)^min(4, nh/k)",
}


def leverage_divisor(kind: str, leverage: np.ndarray, rows_per_parameter: Any) -> np.ndarray:
    """What HC2, HC3 or HC4 divides each residual by."""
    one_minus_h = 1 - leverage
    if kind != "HC3":
        one_minus_h **= 0.5 if kind == "HC2" else np.minimum(2, rows_per_parameter / 2 * leverage)
    return one_minus_h


def robust(estimate: Estimate, kind: str) -> Covariance:
    rows_per_parameter = estimate.sample.n / estimate.n_parameters

    def step(block: Residuals) -> tuple[np.ndarray, UnitLeverage]:
        if kind in ("HC0", "HC1"):
            return block.meat(block.e), None
        divisor = leverage_divisor(kind, block.leverage, rows_per_parameter)
        if unit_leverage := unit_leverage_rows(block):
            divisor[block.leverage > FULL_LEVERAGE] = np.inf
        return block.meat(np.divide(block.e, divisor, out=divisor)), unit_leverage

    meat, unit_leverage = estimate.fold(Reducer(step))
    if kind == "HC1":
        meat *= estimate.sample.n / estimate.df_resid
    description = f"robust to unequal variance, {CORRECTIONS[kind]}"
    return unidentified_by(
        unit_leverage, Covariance(kind, meat, estimate.df_resid, description), estimate
    )


def unit_leverage_rows(block: Residuals, leverage: OptionalArray = None) -> UnitLeverage:
    """The rows of leverage 1, if any: Σ z zᵀ over them, and their numbers."""
    leverage = block.leverage if leverage is None else leverage
    if leverage.max() <= FULL_LEVERAGE:
        return None
    rows = np.flatnonzero(leverage > FULL_LEVERAGE)
    z = block.z_at(rows)
    return z @ z.T, RowSet.of(block.numbers[rows])


def unidentified_by(
    unit_leverage: UnitLeverage, covariance: Covariance, estimate: Estimate
) -> Covariance:
    """Marks what rests on those rows alone as undefined, with a note."""
    if unit_leverage is None:
        return covariance
    covariance, rows = replace(covariance, unidentified=unit_leverage[0]), unit_leverage[1]
    if not (terms := undefined_terms(covariance, estimate)):
        return covariance
    note = (
        f"The fit is forced through {name_rows(rows)} (leverage 1), so the {covariance.kind} error "
        f"of {quoted(terms)} is undefined. The other errors are those of the fit without "
        f"{'it' if rows.count == 1 else 'them'}."
    )
    return covariance.noting(note)


def pooling_notes(unit_leverage: UnitLeverage) -> tuple[Note, ...]:
    """Says which rows borrow the pooled variance, if any do."""
    if unit_leverage is None:
        return ()
    text = (
        f"The fit is forced through {name_rows(unit_leverage[1])} (leverage 1), whose noise is "
        "taken to be that of the other rows on average."
    )
    return (Note(Topic.STANDARD_ERRORS, text),)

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

    def step(block: Residuals) -> tuple[np.ndarray, Any, Any]:
        if kind in ("HC0", "HC1"):
            return block.meat(block.e), None, None
        leverage, blind, alone = block.leverage, None, None
        divisor = leverage_divisor(kind, leverage, rows_per_parameter)
        if leverage.max() > FULL_LEVERAGE:
            full = np.flatnonzero(leverage > FULL_LEVERAGE)
            divisor[full], z = np.inf, block.z_at(full)
            blind, alone = z @ z.T, RowSet.of(block.numbers[full])
        return block.meat(np.divide(block.e, divisor, out=divisor)), blind, alone

    meat, blind, alone = estimate.fold(Reducer(step))
    if kind == "HC1":
        meat *= estimate.sample.n / estimate.df_resid
    description = f"robust to unequal variance, {CORRECTIONS[kind]}"
    covariance = Covariance(kind, meat, estimate.df_resid, description, blind)
    if alone is None or not (terms := undefined_terms(covariance, estimate)):
        return covariance
    note = (
        f"The fit is forced through {name_rows(alone)} (leverage 1), so the {kind} error of "
        f"{quoted(terms)} is undefined. The other errors are those of the fit without "
        f"{'it' if alone.count == 1 else 'them'}."
    )
    return replace(covariance, notes=(note,))

"""Coefficients straight from arrays, with no formula, table or statistics on the way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.arrays import as_table
from fitline.design.design import ones
from fitline.design.prepare import MAX_COLUMNS, prepare
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.engine.threads import blas_for, single_blas
from fitline.estimators.penalised.estimate import carefully, coefficients, penalised
from fitline.estimators.penalised.penalty import Penalty, WarmStart
from fitline.estimators.penalised.standardised import Held
from fitline.estimators.penalised.targets import FEW_TARGETS, SMALL, target_sums
from fitline.exceptions import DataError
from fitline.numerics.matrix import OptionalArray
from fitline.request import Request


def coefficients_of(
    X: Any,
    Y: np.ndarray,
    weights: OptionalArray,
    intercept: bool,
    penalty: Penalty,
    alphas: Sequence[float],
    start: WarmStart | None = None,
) -> np.ndarray:
    """One row of intercept and slopes for each column of Y, with its own alpha.

    X is a float array or a sparse matrix. The weights must be finite.
    """
    rows, width = X.shape
    if not isinstance(X, np.ndarray):
        if rows * width > 10 * SMALL:
            return _from_sparse(X, Y, weights, intercept, penalty, alphas, start)
        X = X.toarray()
    shared = len(alphas) > FEW_TARGETS and len(set(alphas)) == 1
    with blas_for(rows, width):
        with np.errstate(all="ignore"):
            sums = target_sums(X, Y, weights, intercept) if rows > width else None
        if sums and shared and (together := sums.fit_all(penalty, alphas[0])) is not None:
            return together
    found = [sums.fit(at, penalty, alpha) if sums else None for at, alpha in enumerate(alphas)]
    if unsolved := [target for target, own in enumerate(found) if own is None]:
        require_finite("y", Y)
        require_finite("X", X)
    for target in unsolved:
        found[target] = _from_rows(X, Y[:, target], weights, intercept, penalty, alphas[target])
    return np.array(found)


def require_finite(name: str, values: Any) -> None:
    """Refuses an array or CSR matrix by the first row that is at fault."""
    entries = values if isinstance(values, np.ndarray) else values.data
    if (finite := np.isfinite(entries)).all():
        return
    at = np.unravel_index(finite.argmin(), entries.shape)
    row = at[0] + 1 if entries is values else values.indptr.searchsorted(at[0], "right")
    raise DataError(
        f"{name} contains {'NaN' if np.isnan(entries[at]) else 'infinity'} in row {row:,}. Drop "
        "that row, or fill the value in."
    )


def _from_rows(
    X: np.ndarray,
    y: np.ndarray,
    weights: OptionalArray,
    intercept: bool,
    penalty: Penalty,
    alpha: float,
) -> np.ndarray:
    """For data that is wide, or needs more digits than its cross-products keep."""
    if len(X) > X.shape[1] and (not alpha or X.size > SMALL) and X.shape[1] <= MAX_COLUMNS:
        formula, data, options = as_table(X, y, intercept, {"weights": weights})
        request = Request("ridge", formula).changed(**options)
        stream = prepare(request, Source(data, Engine()))[0]
        estimate = penalised(stream, penalty, replace(request.options, alpha=alpha))
        return coefficients(estimate.residual_combination, estimate.shift)
    shift = np.zeros(X.shape[1] + 2)
    weights = np.ones(len(y)) if weights is None else weights
    held = Held(np.vstack([ones(len(y)), X.T, y]), weights, used_once=True)
    problem = held.standardised(shift, intercept)
    if (beta := penalty.attempt(problem, alpha)) is None:
        beta = penalty.minimise(carefully(problem), alpha).beta
    return coefficients(problem.residual_combinations(beta), shift)


def _from_sparse(
    X: Any,
    Y: np.ndarray,
    weights: OptionalArray,
    intercept: bool,
    penalty: Penalty,
    alphas: Sequence[float],
    start: WarmStart | None,
) -> np.ndarray:
    from fitline.estimators.penalised.iterative import SparseRows

    X = canonical(X)
    require_finite("y", Y)
    require_finite("X", X)
    with single_blas.held():  # its idle threads would spin while ours multiply
        rows, found = SparseRows(X, weights, intercept), []
        for y, alpha in zip(Y.T, alphas, strict=True):
            problem, shift = rows.standardised(y)
            beta = penalty.minimise(problem, alpha, start).beta
            found.append(coefficients(problem.residual_combinations(beta), shift))
    return np.array(found)


def canonical(X: Any) -> Any:
    """Any SciPy sparse matrix as CSR floats with no entry given twice. X itself is not changed."""
    from scipy import sparse

    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise DataError(f"X must be a table of real numbers, not {X.dtype} of shape {X.shape}.")
    known = X.format == "csr" and X.has_canonical_format
    X = sparse.csr_array(X, dtype=float, copy=X.format == "csr" and not known)
    if not known:
        X.sum_duplicates()
    return X

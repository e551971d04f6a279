"""Coefficients straight from arrays, with no formula, table or statistics on the way.

The first pass of `moments` is redone here on the arrays, since a stream would slow a small fit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.arrays import as_table
from fitline.design.design import ones
from fitline.design.prepare import MAX_COLUMNS, prepare
from fitline.design.source import Source
from fitline.design.stream import PREVIEW_ROWS
from fitline.engine import Engine, Reducer
from fitline.engine.threads import single_blas
from fitline.estimators.moments import LARGEST_SQUARE, SMALLEST_SQUARE
from fitline.estimators.penalised.estimate import carefully, coefficients, penalised
from fitline.estimators.penalised.penalty import Penalty
from fitline.estimators.penalised.standardised import Held, Products
from fitline.exceptions import DataError
from fitline.numerics import tuning
from fitline.numerics.matrix import WIDEST_KERNEL, Matrix, OptionalArray
from fitline.request import Request
from fitline.sources import Block, Table

SMALL = 100_000  # values; fewer are summed in one piece


def coefficients_of(
    X: Any,
    Y: np.ndarray,
    weights: OptionalArray,
    intercept: bool,
    penalty: Penalty,
    alphas: Sequence[float],
) -> np.ndarray:
    """One row of intercept and slopes for each column of Y, with its own alpha.

    X is a float array or a sparse matrix. Y and the weights must be finite.
    """
    rows, width = X.shape
    if not isinstance(X, np.ndarray):
        if rows * width > 10 * SMALL:
            return _from_sparse(X, Y, weights, intercept, penalty, alphas)
        X = X.toarray()
    shift = np.zeros(1 + width + Y.shape[1])
    with np.errstate(all="ignore"):
        if intercept:
            shift[1:] = _leading_means(X, Y, weights)
        products = _products(X, Y, weights, shift) if rows > width else None
    found = []
    for target, alpha in enumerate(alphas):
        own = np.append(np.arange(width + 1), width + 1 + target)
        if products is not None:
            sums = Products(products.take(own, 0).take(own, 1))
            problem = sums.standardised(shift[own], intercept)
            if (beta := penalty.attempt(problem, alpha)) is not None:
                found.append(coefficients(problem.residual_combinations(beta), shift[own]))
                continue
        require_finite("X", X)
        found.append(_from_rows(X, Y[:, target], weights, intercept, penalty, alpha))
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


def _leading_means(X: np.ndarray, Y: np.ndarray, weights: OptionalArray) -> np.ndarray:
    head = np.s_[:PREVIEW_ROWS] if weights is None else np.flatnonzero(weights)[:PREVIEW_ROWS]
    shares = ones(len(X[head])) if weights is None else weights[head]
    return np.append(shares @ X[head], shares @ Y[head]) / shares.sum()


def _products(
    X: np.ndarray, Y: np.ndarray, weights: OptionalArray, shift: np.ndarray
) -> OptionalArray:
    """The cross-products of [1 X Y] less the shift; None if they left the safe range."""
    arrays = {"X": X, "Y": Y} | ({} if weights is None else {"root": np.sqrt(weights)})
    by_columns = X.size > SMALL and len(shift) <= WIDEST_KERNEL

    def step(block: Block) -> np.ndarray:
        part: Any = block.columns
        if by_columns:
            matrix = Matrix([ones(block.size), *part["X"].T, *part["Y"].T])
            return matrix.cross_products(shift, part.get("root"))
        rows = np.column_stack([ones(block.size), part["X"], part["Y"]])
        rows -= shift
        if "root" in part:
            rows *= part["root"][:, None]
        return rows.T @ rows

    whole = Block(arrays, 0, len(X))
    if X.size <= SMALL:
        products = step(whole)
    else:
        tuning.expect(X.size if by_columns else 0)
        products = Engine().fold(Reducer(step), Table("X", {}, (), [whole], len(X)), len(shift))
    squares, width = products.diagonal(), X.shape[1]
    if not (squares.max() < LARGEST_SQUARE and squares[0] > SMALLEST_SQUARE):
        return None
    for j in np.flatnonzero(squares < SMALLEST_SQUARE).tolist():  # constant, or underflowing
        column = X[:, j - 1] if j <= width else Y[:, j - 1 - width]
        if np.ptp(column) or 0 < abs(column[0]) < SMALLEST_SQUARE**0.5:
            return None
    return products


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
    held = Held(np.vstack([ones(len(y)), X.T, y]), np.ones(len(y)) if weights is None else weights)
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
) -> np.ndarray:
    from fitline.estimators.penalised.iterative import SparseRows

    X = canonical(X)
    require_finite("X", X)
    with single_blas.held():  # its idle threads would spin while ours multiply
        rows, found = SparseRows(X, weights, intercept), []
        for y, alpha in zip(Y.T, alphas, strict=True):
            problem, shift = rows.standardised(y)
            beta = penalty.minimise(problem, alpha).beta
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

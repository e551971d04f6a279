"""Generalised least squares: transform the rows until their errors are independent and equal."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitline.design.reader import changed_error
from fitline.design.stream import Rows, Stream
from fitline.design.time import time_line
from fitline.engine import Engine, Reducer
from fitline.engine.states import Windows
from fitline.errors import DataError, FitlineError
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.estimators.least_squares import estimate_from, least_squares
from fitline.estimators.reduction import reduce_rows
from fitline.numerics.matrix import Matrix
from fitline.request import Options

LARGEST_COVARIANCE = 20_000  # rows; the matrix then takes 3.2 GB
MOST_ITERATIONS = 10_000


def generalised(stream: Stream, options: Options, covariance: Any) -> Estimate:
    formula = stream.design.formula
    if options.errors is None:
        raise FitlineError('GLS needs errors="ar1", "heteroscedastic" or a covariance matrix.')
    if options.weights or formula.absorbed or formula.instruments:
        raise FitlineError(
            "GLS models the errors of plain rows, so it cannot take weights, absorbed effects or "
            "instruments. Use least squares with robust, clustered or Newey-West errors."
        )
    if options.errors != "ar1" and (options.rho is not None or not options.iterate):
        raise FitlineError('rho and iterate apply only to errors="ar1".')
    if options.errors == "ar1":
        return _autoregressive(stream, options)
    if options.errors == "heteroscedastic":
        return _heteroscedastic(stream, options)
    return _known_covariance(stream, options, covariance)


def _fit_mixed(
    stream: Stream, options: Options, title: str, variance: float, figures: dict[str, float]
) -> Estimate:
    """Fits rows whose constant column is transformed too, and so cannot be shifted by.

    `variance` is that of a new row's error, over σ².
    """
    estimate = estimate_from(
        reduce_rows(stream, stream.design.intercept, shifted=False), options, title
    )
    log_variance = np.log(variance) * np.eye(1, stream.design.width)[0]
    return replace(estimate, figures=figures, log_variance=log_variance)


def _known_covariance(stream: Stream, options: Options, covariance: Any) -> Estimate:
    """With Ω = LLᵀ, least squares on L⁻¹[X y]. Ω need be known only up to a factor."""
    from scipy.linalg import solve_triangular

    table = stream.reader.table
    if table.n_rows > LARGEST_COVARIANCE:
        raise DataError(
            f"A covariance matrix can serve at most {LARGEST_COVARIANCE:,} rows, not "
            f"{table.n_rows:,}."
        )
    reader = replace(stream.reader.gathered(), engine=Engine(block_rows=table.n_rows))
    used = reader.fold(Reducer(lambda kept: kept.numbers - 1))
    try:
        if options.errors != "matrix":
            covariance = np.loadtxt(
                Path(str(options.errors)).read_text("utf-8-sig").splitlines(), delimiter=","
            )
        matrix = np.asarray(covariance, float)
    except (TypeError, ValueError, OSError) as problem:
        raise DataError(
            "The covariance of the errors must be a square table of numbers, with no header: "
            f"{problem}"
        ) from None
    if matrix.shape not in [(table.n_rows,) * 2, (len(used),) * 2]:
        raise DataError(
            f"The covariance matrix has shape {matrix.shape}, but there are {table.n_rows:,} rows."
        )
    matrix = matrix if len(matrix) == len(used) else matrix[np.ix_(used, used)]
    if (
        not np.isfinite(matrix).all()
        or np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max()
    ):
        raise DataError("The covariance matrix must be finite and symmetric.")
    try:
        lower = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise DataError("The covariance matrix must be positive definite.") from None

    def whitened(rows: Rows) -> Rows:
        columns = solve_triangular(lower, rows.matrix.stack().T, lower=True, check_finite=False)
        return replace(rows, matrix=Matrix(columns.T), mixed=True)

    figures = {"log_determinant": 2 * float(np.log(lower.diagonal()).sum())}
    stream = replace(stream, reader=reader).then(whitened)
    return _fit_mixed(
        stream, options, "Generalised least squares", matrix.diagonal().mean(), figures
    )


def _autoregressive(stream: Stream, options: Options) -> Estimate:
    """Prais-Winsten: the first row times √(1 - ρ²), and each later row less ρ times the last.

    As in R, σ is the deviation of the errors when ρ is given, and of the innovations otherwise.
    """
    line = time_line(stream.reader, options.time)
    if line.periods is not None:
        stream = replace(stream, reader=stream.reader.gathered(order=line.periods))
    last_rows = list(
        stream.map(
            lambda rows: (int(rows.kept.numbers[0]), rows.matrix[-1:].stack(), rows.matrix.size)
        )
    )
    n = sum(size for _, _, size in last_rows)
    if line.periods is not None and len(line.periods) < n:
        raise DataError(
            "AR(1) errors need one row for each time, but some rows share a value of "
            f"`{options.time}`. For a panel, use clustered errors."
        )
    known = options.rho is not None
    rho = (
        options.rho
        if options.rho is not None
        else _estimated_rho(least_squares(stream, options), options.iterate)
    )
    shrink = 1 - rho**2
    # Each block needs the last row of the block before it.
    before = dict(
        zip(
            [first for first, _, _ in last_rows],
            [None, *(row for _, row, _ in last_rows)],
            strict=False,
        )
    )
    step = partial(
        _differenced,
        rho,
        shrink**-0.5 if known else 1.0,
        before,
        str(changed_error(stream.reader.table)),
    )
    figures = {
        "rho": rho,
        "log_determinant": float(np.log(shrink) * (n - 1 if known else -1)),
        "error_parameters": int(not known),
    }
    how = "" if known else f" (Prais-Winsten, {'iterated' if options.iterate else 'two-step'})"
    estimate = _fit_mixed(
        stream.then(step),
        options,
        f"Least squares with AR(1) errors{how}",
        1 if known else 1 / shrink,
        figures,
    )
    return replace(estimate, notes=(*estimate.notes, *line.notes))


def _differenced(
    rho: float, factor: float, before: dict[int, Any], refusal: str, rows: Rows
) -> Rows:
    if (first := int(rows.kept.numbers[0])) not in before:
        raise DataError(refusal)
    columns, previous = rows.matrix.stack(), before[first]
    columns[:, 1:] -= rho * columns[:, :-1]
    columns[:, :1] = (
        columns[:, :1] * np.sqrt(1 - rho**2)
        if previous is None
        else columns[:, :1] - rho * previous
    )
    return replace(rows, matrix=Matrix(columns * factor), mixed=True)


def _estimated_rho(start: Estimate, iterate: bool) -> float:
    """ρ = Σ eₜeₜ₋₁ / Σ eₜ₋₁². The lagged products of [Z e] serve every iteration, in one pass."""
    if not start.sigma > 0:
        raise DataError("The fit leaves no residuals from which to estimate rho.")

    def lagged_products(series: np.ndarray) -> np.ndarray:
        return Matrix([*series[:, 1:], *series[:, :-1]]).cross_products()

    sums = start.fold(
        Reducer(lambda block: Windows.of(np.vstack([block.z, block.e]), 1, lagged_products))
    )
    (now, cross), (_, earlier) = (np.hsplit(half, 2) for half in np.vsplit(sums.total, 2))
    rho, misfit = np.nan, np.eye(len(now))[-1]
    for _ in range(MOST_ITERATIONS):
        rho, previous = float(misfit @ cross @ misfit / (misfit @ earlier @ misfit)), rho
        if not abs(rho) < 1:
            raise DataError(
                f"rho is estimated as {rho:.4g}, so the errors drift and are not AR(1). Fit the "
                "changes between periods instead."
            )
        if not iterate or abs(rho - previous) < 1e-13:
            return rho
        products = (
            now
            - rho * (cross + cross.T)
            + rho**2 * earlier
            + (1 - rho**2) * sums.head @ sums.head.T
        )
        misfit = np.append(-np.linalg.solve(products[:-1, :-1], products[:-1, -1]), 1)
    raise DataError(
        "The estimate of rho did not converge. Give rho, or use iterate=False (--no-iterate)."
    )


def _heteroscedastic(stream: Stream, options: Options) -> Estimate:
    """Regress log e² on the predictors, and weight each row by one over its fitted variance."""
    start = least_squares(stream, options)
    if not start.sigma > 0:
        raise DataError("The fit leaves no residuals from which to estimate a variance function.")

    def step(block: Residuals) -> tuple[np.ndarray, np.ndarray, float]:
        z = block.z
        # A row that the fit is forced through has no residual to learn from.
        logs = np.where(block.leverage < FULL_LEVERAGE, np.log(np.maximum(block.e**2, 1e-16)), 0)
        return z @ logs, z.sum(axis=1), logs.sum()

    slopes, constant, total = start.fold(Reducer(step))
    recipe, shift = (
        (slopes - constant * total / start.sample.n) @ start.solution.basis,
        start.solution.shift,
    )
    weighted = start.stream.then(
        lambda rows: replace(rows, weights=np.exp(-rows.matrix.combine(recipe[None], shift)[0]))
    )
    estimate = estimate_from(
        reduce_rows(weighted, stream.design.intercept), options, "Feasible weighted least squares"
    )
    log_variance = recipe.copy()
    log_variance[0] += recipe @ (estimate.solution.shift - shift)
    figures: dict[str, float] = {
        "error_parameters": len(slopes) - (start.solution.constant is not None)
    }
    note = (
        "Each row is weighted by one over its variance, fitted as exp of a linear function of the "
        "terms."
    )
    return replace(
        estimate, figures=figures, log_variance=log_variance, notes=(*estimate.notes, note)
    )

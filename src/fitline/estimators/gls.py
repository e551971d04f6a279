"""Generalised least squares: transform the rows until their errors are independent and equal."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.engine import Engine, Reducer
from fitline.estimators.autoregression import autoregressive
from fitline.estimators.contract import Feature, Figure
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import LeastSquares, least_squares
from fitline.estimators.log_variance import LogVariance
from fitline.estimators.residuals import Residuals
from fitline.estimators.whitened import (
    GLS_FEATURES,
    GLS_REASON,
    GLS_REASONS,
    KnownCovariance,
    whitened_least_squares,
)
from fitline.exceptions import DataError, FitlineError
from fitline.notes import Note, Topic
from fitline.numerics.matrix import Matrix
from fitline.options import Options

LARGEST_COVARIANCE = 20_000  # rows; the matrix then takes 3.2 GB


@dataclass(frozen=True, eq=False)
class FeasibleWeights(LeastSquares):
    """Least squares with each row weighted by one over its fitted variance."""

    name = "feasible_weights"
    saved_fields = {"log_variance": "log_variance", "parameters": "parameters"}
    features = GLS_FEATURES | {Feature.INFLUENCE, Feature.SERIAL_CHECK}
    residual_name = "whitened residual"

    log_variance: np.ndarray  # combines a shifted row of A into the log of its variance over σ²
    parameters: int  # of that function

    def title(self, estimate: Estimate) -> str:
        return "Feasible weighted least squares"

    def saved_shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        return {"log_variance": (width,)}

    def why_not(self, feature: Feature) -> str:
        return GLS_REASONS.get(feature, GLS_REASON)

    def covariance_terms(self) -> tuple[float, int]:
        return 0.0, self.parameters

    def figures(self, estimate: Estimate) -> list[Figure]:
        return [Figure("error_parameters", self.parameters)]

    @property
    def models_variance(self) -> bool:
        return True

    def error_variances(self, predictors: Matrix, shift: np.ndarray) -> np.ndarray:
        return np.exp(predictors.combine(self.log_variance[None, : len(shift)], shift)[0])


def generalised(stream: Stream, options: Options) -> Estimate:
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
        return autoregressive(stream, options)
    if options.errors == "heteroscedastic":
        return _heteroscedastic(stream, options)
    return _known_covariance(stream, options)


def _known_covariance(stream: Stream, options: Options) -> Estimate:
    """Fits L⁻¹[X y] by least squares, where Ω = LLᵀ need be known only up to a factor."""
    from scipy.linalg import solve_triangular

    n = stream.reader.table.n_rows
    if n > LARGEST_COVARIANCE:
        raise DataError(f"A covariance matrix can serve {LARGEST_COVARIANCE:,} rows, not {n:,}.")
    reader = replace(stream.reader.gathered(), engine=Engine(block_rows=n))
    used = reader.fold(Reducer(lambda kept: kept.numbers - 1))
    matrix = _as_matrix(
        options.covariance if options.errors == "matrix" else Path(str(options.errors))
    )
    if matrix.shape not in [(n, n), (len(used), len(used))]:
        raise DataError(
            f"The covariance matrix has shape {matrix.shape}, but there are {n:,} rows."
        )
    matrix = matrix if len(matrix) == len(used) else matrix[np.ix_(used, used)]
    lower = _lower_root(matrix)

    def whitened(rows: Rows) -> Rows:
        columns = solve_triangular(lower, rows.matrix.stack().T, lower=True, check_finite=False)
        return replace(rows, matrix=Matrix(columns.T), mixed=True)

    log_determinant = 2 * float(np.log(lower.diagonal()).sum())
    estimator = KnownCovariance(float(matrix.diagonal().mean()), log_determinant)
    return whitened_least_squares(replace(stream, reader=reader).then(whitened), options, estimator)


def _as_matrix(covariance: Any) -> np.ndarray:
    try:
        if isinstance(covariance, Path):
            return np.loadtxt(covariance.read_text("utf-8-sig").splitlines(), delimiter=",")
        return np.asarray(covariance, float)
    except (TypeError, ValueError, OSError) as problem:
        raise DataError(
            "The covariance of the errors must be a square table of numbers, with no header: "
            f"{problem}"
        ) from None


def _lower_root(matrix: np.ndarray) -> np.ndarray:
    largest = np.abs(matrix).max()
    if not np.isfinite(largest) or np.abs(matrix - matrix.T).max() > 1e-8 * largest:
        raise DataError("The covariance matrix must be finite and symmetric.")
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise DataError("The covariance matrix must be positive definite.") from None


def _heteroscedastic(stream: Stream, options: Options) -> Estimate:
    """Regress log e² on the predictors, and weight each row by one over its fitted variance."""
    start = least_squares(stream, options)
    if not start.sigma > 0:
        raise DataError("The fit leaves no residuals from which to estimate a variance function.")

    def log_squares(block: Residuals) -> np.ndarray:
        logs = np.log(np.maximum(block.e**2, 1e-16))
        logs[np.isnan(block.one_minus_h)] = 0  # a row of leverage 1 has no residual to learn from
        return logs

    slopes = LogVariance.of(start.fold(LogVariance.sums(log_squares))).slopes
    shift = start.solution.shift
    combination = slopes @ start.solution.basis

    def weighted(rows: Rows) -> Rows:
        return replace(rows, weights=np.exp(-rows.matrix.combine(combination[None], shift)[0]))

    estimate = least_squares(start.stream.then(weighted), options)
    log_variance = combination.copy()
    log_variance[0] += combination @ (estimate.solution.shift - shift)
    note = "Each row is weighted by one over its variance, whose log is fitted on the terms."
    estimator = FeasibleWeights(log_variance, len(slopes) - (start.solution.constant is not None))
    return replace(estimate, estimator=estimator, notes=(*estimate.notes, Note(Topic.METHOD, note)))

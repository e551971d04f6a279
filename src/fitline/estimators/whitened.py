"""Least squares on rows that were mixed with one another to make their errors independent."""

from dataclasses import dataclass

import numpy as np

from fitline.design.stream import Stream
from fitline.estimators.contract import Feature, Figure
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import LeastSquares, estimate_from
from fitline.estimators.reduction import reduce_rows
from fitline.numerics.matrix import Matrix
from fitline.options import Options

GLS_FEATURES = frozenset(
    {
        Feature.R_SQUARED,
        Feature.ROW_INTERVALS,
        Feature.ANOVA,
        Feature.BOOTSTRAP,
        Feature.RESIDUAL_CHECKS,
        Feature.ADDED_VARIABLE,
    }
)
GLS_REASONS = {
    Feature.INFLUENCE: "under correlated errors, no row can be left out on its own",
    Feature.RESIDUAL_TESTS: "its errors were already modelled from these residuals",
    Feature.SERIAL_CHECK: "the errors' covariance was given",
    Feature.NESTED_TEST: "it holds only for least squares on the rows as they are. Use fit.test",
}
GLS_REASON = "generalised least squares transforms the rows first. Use the ols fit"


@dataclass(frozen=True, eq=False)
class KnownCovariance(LeastSquares):
    """Aitken's estimator is least squares on L⁻¹[X y], where LLᵀ is the errors' covariance."""

    name = "known_covariance"
    saved_fields = {"variance": "variance", "log_determinant": "log_determinant"}
    features = GLS_FEATURES
    residual_name = "whitened residual"

    variance: float  # of a new row's error, over σ²
    log_determinant: float  # of Ω

    def title(self, estimate: Estimate) -> str:
        return "Generalised least squares"

    def why_not(self, feature: Feature) -> str:
        return GLS_REASONS.get(feature, GLS_REASON)

    def covariance_terms(self) -> tuple[float, int]:
        return self.log_determinant, 0

    def figures(self, estimate: Estimate) -> list[Figure]:
        return [Figure("log_determinant", self.log_determinant)]

    @property
    def why_no_forecast(self) -> str:
        return "the given covariance does not say how future errors follow past ones"

    @property
    def models_variance(self) -> bool:
        return True

    def error_variances(self, predictors: Matrix, shift: np.ndarray) -> np.ndarray:
        return np.full(predictors.size, self.variance)


def whitened_least_squares(stream: Stream, options: Options, estimator: LeastSquares) -> Estimate:
    """The constant is mixed like any other column, and so it cannot carry a shift."""
    reduction = reduce_rows(stream, stream.design.intercept, shifted=False)
    return estimate_from(reduction, options, estimator)

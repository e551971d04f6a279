"""The covariance of the coefficients: σ² L M Lᵀ, with L the loadings and M the meat."""

from dataclasses import dataclass

import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.numerics.matrix import Matrix, Vector
from fitline.numerics.triangular import lengths


@dataclass(frozen=True)
class Covariance:
    """Each kind of standard error is a meat: the covariance of Zᵀe, in units of σ².

    Where one row or cluster alone decides a direction, leaving it out says nothing of that
    direction's variance. `blind` projects on such directions.
    """

    kind: str
    meat: np.ndarray
    df: int
    description: str  # what it allows for, and its small-sample correction
    blind: Vector = None
    notes: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()

    def variances(self, directions: np.ndarray) -> np.ndarray:
        """aᵀMa for each column a; NaN where that is undefined."""
        variances = np.maximum(_quadratic(self.meat, directions), 0)
        if self.blind is not None:
            unseen = _quadratic(self.blind, directions) > 1e-10 * (directions**2).sum(axis=0)
            variances[unseen] = np.nan
        return variances

    def std_errors(self, estimate: Estimate, loadings: Vector = None) -> np.ndarray:
        """Of the coefficients, or of the combinations whose loadings are given as rows."""
        loadings = estimate.solution.loadings if loadings is None else loadings
        sizes = lengths(loadings, axis=1)  # taken out first, so that no square overflows
        if self.kind == "classical":
            return estimate.sigma * sizes
        return estimate.sigma * sizes * np.sqrt(self.variances(loadings.T / sizes))

    def matrix(self, estimate: Estimate) -> np.ndarray:
        loadings = estimate.sigma * estimate.solution.loadings
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = loadings @ self.meat @ loadings.T
        undefined = np.isnan(self.std_errors(estimate))
        return np.where(undefined | undefined[:, None], np.nan, matrix / 2 + matrix.T / 2)


def _quadratic(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    product = (
        Matrix(columns).combine(matrix)
        if columns.shape[1] > 4096 and len(columns)
        else matrix @ columns
    )
    return np.einsum("ij,ij->j", columns, product)


def classical(estimate: Estimate) -> Covariance:
    description = "for independent errors of equal variance"
    return Covariance(
        "classical", np.eye(len(estimate.solution.coef)), estimate.df_resid, description
    )


def undefined_terms(covariance: Covariance, estimate: Estimate) -> list[str]:
    errors = covariance.std_errors(estimate)
    return [name for name, error in zip(estimate.names, errors, strict=True) if np.isnan(error)]

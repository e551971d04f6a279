"""The covariance of the coefficients: σ² L M Lᵀ, with L the bread's factor and M the meat."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.reference import JackknifeMoments, Wishart, quadratic
from fitline.notes import Note, Topic
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.numerics.tails import t_critical, t_criticals
from fitline.numerics.triangular import lengths

APPROXIMATE = "-approx"  # ends the name of a kind that allows only roughly for absorbed effects
CANCELLED = 1e-14  # a variance this far below the classical one is rounding error


class Uncertainty(NamedTuple):
    """A standard error as it is shown, and what its p-value and interval are taken from."""

    error: np.ndarray
    adjusted: np.ndarray  # the error without its known bias
    df: Any

    def times(self, factors: Any) -> "Uncertainty":
        return Uncertainty(self.error * factors, self.adjusted * factors, self.df)

    def margin(self, level: float) -> np.ndarray:
        """Half the width of the interval."""
        return t_criticals(level, self.df) * self.adjusted


@dataclass(frozen=True)
class Covariance:
    """Each kind of standard error is a meat: the covariance of Zᵀe, in units of σ².

    Where one row or cluster alone decides a direction, leaving it out says nothing of that
    direction's variance. `unidentified` projects on such directions.

    A default that has several `candidates` takes, in each direction, their largest error and their
    widest 95% interval. Its own meat then gives only the correlations.
    """

    kind: str
    meat: np.ndarray
    df: float  # the textbook's degrees of freedom
    description: str  # what it allows for, and its small-sample correction
    unidentified: OptionalArray = None
    notes: tuple[Note, ...] = ()
    cluster: tuple[str, ...] = ()
    cluster_counts: tuple[int, ...] = field(default=(), kw_only=True)
    moments: JackknifeMoments | Wishart | None = None  # None: the textbook's t and F
    candidates: tuple["Covariance", ...] = ()
    only_widens: bool = False  # a candidate that may widen an interval, but gives no error
    negligible: float = 1e-10  # the share of a direction that may lie in `unidentified`

    @property
    def parts(self) -> tuple["Covariance", ...]:
        return self.candidates or (self,)

    @property
    def is_adjusted(self) -> bool:
        return any(part.moments for part in self.parts)

    @property
    def _classical_error(self) -> float:
        """A classical meat is the identity, unless σ is known and so differs from its estimate."""
        return float(self.meat[0, 0]) ** 0.5 if len(self.meat) else 1.0

    def noting(self, text: str) -> "Covariance":
        return replace(self, notes=(*self.notes, Note(Topic.STANDARD_ERRORS, text)))

    def reference(self, directions: np.ndarray) -> tuple[np.ndarray, float]:
        """The meat's mean along orthonormal directions, and its degrees of freedom."""
        return (self.moments or Wishart(self.df)).joint(directions)

    def unseen(self, directions: np.ndarray) -> np.ndarray:
        """Which unit directions rest on one row or cluster."""
        if self.unidentified is None:
            return np.zeros(directions.shape[1], bool)
        return quadratic(self.unidentified, directions) > self.negligible

    def _own_variances(self, directions: np.ndarray) -> np.ndarray:
        many = directions.shape[1] > 4096 and len(directions)
        product = Matrix(directions).combine(self.meat) if many else self.meat @ directions
        variances = np.maximum(np.einsum("ij,ij->j", directions, product), 0)
        if self.unidentified is not None:
            variances[self.unseen(directions)] = np.nan
        return variances

    def _own(self, directions: np.ndarray, of_coefficients: bool) -> Uncertainty:
        errors = np.sqrt(self._own_variances(directions))
        if self.moments is None:
            return Uncertainty(errors, errors, np.full(len(errors), float(self.df)))
        bias, df = self.moments.along(directions, of_coefficients)
        adjusted = errors / np.sqrt(bias)
        return Uncertainty(np.maximum(errors, adjusted), adjusted, df)  # never shown too small

    def along(
        self, directions: np.ndarray, of_coefficients: bool = False, borrow: bool = False
    ) -> Uncertainty:
        """The uncertainty along unit directions of Z, in units of σ; NaN where it is undefined.

        Residuals can cancel and leave no variance at all. The pooled variance is then borrowed
        under the default for rows, or if `borrow` is set, and otherwise the error is undefined.
        """
        if self.kind == "classical":
            errors = np.full(directions.shape[1], self._classical_error)
            return Uncertainty(errors, errors, np.full(len(errors), float(self.df)))
        found = [part._own(directions, of_coefficients) for part in self.parts]
        needed = [own for own, part in zip(found, self.parts, strict=True) if not part.only_widens]
        errors = needed[0].error if len(needed) == 1 else np.max([u.error for u in needed], axis=0)
        widest = found[0] if len(found) == 1 else _widest(found)
        cancelled = errors**2 < CANCELLED
        result = Uncertainty(errors, widest.adjusted, widest.df)
        if cancelled.any() and (borrow or (self.is_adjusted and not self.cluster)):
            return Uncertainty(*np.where(cancelled, np.array([[1], [1], [self.df]]), result))
        if (undefined := cancelled | np.isnan(errors)).any():
            return Uncertainty(*np.where(undefined, np.nan, result))
        return result

    def margins(self, z: np.ndarray, level: float) -> np.ndarray:
        """Half the width of the interval for the mean at each column of z, in units of σ."""
        sizes = np.sqrt(np.einsum("ij,ij->j", z, z))
        if self.kind == "classical" or not len(z):
            return t_critical(level, self.df) * self._classical_error * sizes
        directions = z / np.where(sizes > 0, sizes, 1)
        return self.along(directions, borrow=True).margin(level) * sizes

    def uncertainty(self, estimate: Estimate, bread_factor: OptionalArray = None) -> Uncertainty:
        """The uncertainty of the coefficients, or of combinations c whose cᵀL are the rows."""
        rows = estimate.solution.bread_factor if bread_factor is None else bread_factor
        sizes = lengths(rows, axis=1)  # taken out first, so that no square overflows
        if self.kind == "classical":
            errors = estimate.sigma * self._classical_error * sizes
            return Uncertainty(errors, errors, np.full(len(errors), float(self.df)))
        return self.along(rows.T / sizes, bread_factor is None).times(estimate.sigma * sizes)

    def std_errors(self, estimate: Estimate, bread_factor: OptionalArray = None) -> np.ndarray:
        return self.uncertainty(estimate, bread_factor).error

    def matrix(self, estimate: Estimate) -> np.ndarray:
        """The covariance of the coefficients. Its diagonal holds the squared standard errors."""
        directions, errors = coefficient_directions(estimate), self.std_errors(estimate)
        products = directions.T @ self.meat @ directions
        spreads = np.sqrt(np.maximum(products.diagonal(), CANCELLED))
        correlations = (products + products.T) / (2 * np.outer(spreads, spreads))
        np.fill_diagonal(correlations, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return correlations * np.outer(errors, errors)

    def detached(self) -> "Covariance":
        """A copy that gives the same answers and holds nothing that describes single rows."""
        return replace(
            self,
            moments=self.moments and self.moments.detached(),
            candidates=tuple(part.detached() for part in self.candidates),
        )

    def borrowing(self) -> "Covariance":
        """The covariance for predictions, which gives a cluster's level its classical variance."""
        if self.candidates:
            return replace(self, candidates=tuple(part.borrowing() for part in self.candidates))
        if self.unidentified is None or not isinstance(self.moments, JackknifeMoments):
            return self
        moments = replace(self.moments, pooled=self.unidentified)
        return replace(self, meat=self.meat + self.unidentified, unidentified=None, moments=moments)


def _widest(candidates: list[Uncertainty]) -> Uncertainty:
    """For each direction, the candidate with the widest 95% interval; among equals, the first."""
    widest, width = candidates[0], candidates[0].margin(0.95)
    for other in candidates[1:]:
        own = other.margin(0.95)
        wider = own > width * (1 + 1e-9)
        widest, width = Uncertainty(*np.where(wider, other, widest)), np.where(wider, own, width)
    return widest


def coefficient_directions(estimate: Estimate) -> np.ndarray:
    """The unit direction of each coefficient in Z, as columns."""
    bread_factor = estimate.solution.bread_factor
    return bread_factor.T / lengths(bread_factor, axis=1)


def classical(estimate: Estimate) -> Covariance:
    description = "for independent errors of equal variance"
    df = estimate.estimator.reference_df(estimate)
    meat = np.eye(len(estimate.solution.coef))
    if known := estimate.estimator.known_sigma:
        meat *= (known / estimate.sigma) ** 2
        description = "for independent rows with the variance that the likelihood assumes"
    return Covariance("classical", meat, df, description)


def undefined_terms(covariance: Covariance, estimate: Estimate) -> list[str]:
    errors = covariance.std_errors(estimate)
    return [name for name, error in zip(estimate.names, errors, strict=True) if np.isnan(error)]

"""The conditions that a penalised fit meets, in the columns' own units.

With s a column's standard deviation if it is standardised and 1 if not, each slope b balances
the data's pull against the penalty's:

    Σ (x - x̄) e = squared × s² b + absolute × s × sign(b)

A slope of zero needs only |Σ (x - x̄) e| ≤ absolute × s.
"""

from dataclasses import dataclass

import numpy as np

from fitline.estimators.penalised.estimate import PenalisedEstimate, coefficients
from fitline.lessons.explain.factor import require_writable, zeroed


@dataclass(frozen=True)
class Balance:
    """Each array has an entry for every predictor."""

    estimate: PenalisedEstimate
    squared: float  # the penalty's two rates, beside half the residual sum of squares
    absolute: float
    scales: np.ndarray
    means: np.ndarray  # of the predictors, and last of y
    intercept: float
    slopes: np.ndarray
    sxx: np.ndarray  # for the first few predictors only
    sxy: np.ndarray
    sxe: np.ndarray

    @property
    def names(self) -> list[str]:
        return self.estimate.design.names[1:-1]

    @property
    def thresholds(self) -> np.ndarray:
        return self.absolute * self.scales

    @property
    def additions(self) -> np.ndarray:
        """To the diagonal of Sxx."""
        return self.squared * self.scales**2

    @property
    def resistance(self) -> np.ndarray:
        """The penalty's side of the balance, for slopes that are not zero."""
        return self.additions * self.slopes + self.thresholds * np.sign(self.slopes)


def balance(estimate: PenalisedEstimate, most: int) -> Balance:
    """The sums come from the standardised problem that was solved, so no row is read."""
    problem, beta, penalty = estimate.solved.problem, estimate.solved.beta, estimate.penalty
    require_writable(estimate.design.names[1:], problem.sizes)
    sizes, loss, weight = problem.sizes[:-1], problem.loss, problem.weight
    squared, absolute = estimate.alpha, 0.0
    if (ratio := penalty.l1_ratio) is not None:
        squared, absolute = (weight * estimate.alpha * share for share in (1 - ratio, ratio))
    first = np.arange(min(most, len(sizes)))
    coef, units = (
        coefficients(estimate.residual_combination, estimate.shift),
        weight * sizes * problem.unit,
    )
    return Balance(
        estimate,
        squared,
        absolute,
        sizes if penalty.standardize else np.ones(len(sizes)),
        problem.means + estimate.shift[1:],
        float(coef[0]),
        coef[1:],
        weight * zeroed(loss.products(first), 1.0) * np.outer(sizes[first], sizes[first]),
        units * zeroed(loss.correlations, 1.0),
        units * zeroed(loss.descent(beta), 1.0),
    )

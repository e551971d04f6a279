"""Least squares and ridge for a matrix too wide to factor, by conjugate gradients.

The method is Hestenes and Stiefel's, with a diagonal preconditioner.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.estimators.penalised.solvers.quadratic import NotConverged, Quadratic
from fitline.exceptions import DataError
from fitline.numerics.descent import descend

TOLERANCE = 1e-12  # of the gradient's length, relative to its length at zero plus that of beta
UNSCALED_STEPS = 500
MOST_STEPS = 20_000
LARGEST_SUPPORT = 5_000  # columns; their cross-products take 200 MB


@dataclass
class Implicit(Quadratic):
    """F known through a sparse matrix M: FᵀF = D (M - m mᵀ) D, which centres without filling in."""

    multiply: Callable[[np.ndarray], np.ndarray]  # by M
    block: Callable[[np.ndarray], np.ndarray]  # M on some columns, as a dense array
    means: np.ndarray
    factors: np.ndarray  # the diagonal of D
    correlations: np.ndarray

    def times(self, beta: np.ndarray) -> np.ndarray:
        b = beta * self.factors
        return (self.multiply(b) - self.means * (self.means @ b)) * self.factors

    def products(self, support: np.ndarray) -> np.ndarray:
        if len(support) > LARGEST_SUPPORT:
            raise DataError(
                f"At this alpha over {LARGEST_SUPPORT:,} columns may have a coefficient, which is "
                "the limit. Use a larger alpha, or ridge."
            )
        means, factors = self.means[support], self.factors[support]
        return (self.block(support) - means * means[:, None]) * factors * factors[:, None]


def conjugate_gradients(
    loss: Quadratic,
    ridge: np.ndarray,
    costs: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """Solves (FᵀF + diag(ridge)) beta = Fᵀt, and confirms it on a gradient computed afresh.

    Without a ridge there may be many solutions. Steps taken in the units of costs * beta lead to
    the shortest in those units, so they come first. Steps scaled by the diagonal converge sooner.
    """
    beta = np.zeros(len(ridge)) if start is None else start.copy()
    first = np.linalg.norm(loss.correlations)
    rounds = [] if ridge.any() else [((costs.min(initial=1.0) / costs) ** 2, UNSCALED_STEPS)]
    rounds += [(1 / (1 + ridge), MOST_STEPS // 2)] * 2
    residual = loss.correlations.copy() if start is None else loss.descent(beta) - ridge * beta

    def unmet(residual: np.ndarray, beta: np.ndarray, slack: float = 1) -> Any:
        return not np.linalg.norm(residual) <= slack * tolerance * (first + np.linalg.norm(beta))

    for scaling, steps in rounds:
        beta, _ = descend(
            lambda v: loss.times(v) + ridge * v, scaling.__mul__, beta, residual, unmet, steps
        )
        residual = loss.descent(beta) - ridge * beta
        if not unmet(residual, beta, slack=2):
            return beta
    raise NotConverged(
        f"The iterative solver did not converge: within {MOST_STEPS:,} steps the gradient fell to "
        f"{np.linalg.norm(residual) / first:.0e} of its first size, and it must reach "
        f"{tolerance:.0e}. Some columns are nearly dependent. Use ridge with a larger alpha."
    )

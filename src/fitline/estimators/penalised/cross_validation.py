"""Chooses alpha by how well a fit to the other folds predicts each fold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fitline.estimators.penalised.penalty import Penalty
from fitline.estimators.penalised.standardised import Sums
from fitline.exceptions import DataError


@dataclass(frozen=True)
class Validation:
    """The mean squared error on held-out rows at each alpha, in squares of `unit`."""

    alphas: np.ndarray
    errors: np.ndarray
    std_errors: np.ndarray  # from the spread of the folds' own means
    unit: float
    folds: int  # those that held rows

    def choice(self, rule: str) -> int:
        """The least error, or the largest alpha whose error is within one standard error of it."""
        best = int(self.errors.argmin())
        margin = self.std_errors[best] if rule == "1se" else 0.0
        return int((self.errors <= self.errors[best] + margin).argmax())


def cross_validate(
    splits: Iterable[tuple[Sums, Sums]],
    penalty: Penalty,
    alphas: np.ndarray,
    shift: np.ndarray,
    intercept: bool,
    unit: float,
) -> Validation:
    """`splits` gives the training and the held-out rows. Each fit is standardised on its own."""
    errors, weights = [], []
    for training, held_out in splits:
        if training.weight and held_out.weight:
            problem = training.standardised(shift, intercept)
            combinations = problem.residual_combinations(penalty.path(problem, alphas))
            errors.append(held_out.mean_squares(combinations / unit))
            weights.append(held_out.weight)
    if len(errors) < 2:
        raise DataError(
            "Cross-validation needs rows in at least 2 folds, and these fall in 1. Give alpha."
        )
    mean = np.average(errors, axis=0, weights=weights)
    variance = np.average((errors - mean) ** 2, axis=0, weights=weights)
    return Validation(alphas, mean, np.sqrt(variance / (len(errors) - 1)), unit, len(errors))

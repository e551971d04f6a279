"""How well a model predicts: the one scoring that every kind of result uses."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fitline.display import NamedNumbers
from fitline.exceptions import DataError
from fitline.inference.statistics import ErrorSums, total_log_loss
from fitline.methods import METHODS
from fitline.numerics.matrix import OptionalArray, times
from fitline.request import Request


@dataclass(frozen=True, repr=False)
class Score(NamedNumbers):
    """How well a model predicts `n` new rows. R² compares it with those rows' own mean."""

    n: int
    mae: float
    mse: float
    rmse: float
    mape: float
    r2: float
    n_dropped: int = field(default=0, kw_only=True)  # the rows with no prediction or no response


@dataclass(frozen=True, repr=False)
class ProbabilityScore(Score):
    """The score of predicted probabilities. Brier's is their mean squared error."""

    log_loss: float
    brier: float


@dataclass(frozen=True, repr=False)
class QuantileScore(Score):
    """The score of a predicted quantile, with the mean of the check loss that it minimises."""

    check_loss: float


class OwnLoss(NamedTuple):
    """The loss that a method minimises, where that is not the squared error."""

    of_chances: bool
    q: float | None  # the quantile, if it fits one

    @staticmethod
    def of(request: Request) -> "OwnLoss":
        method = METHODS[request.method]
        return OwnLoss(method.takes_classes, request.options.q if "q" in method.keywords else None)

    def totals(
        self, observed: np.ndarray, predicted: np.ndarray, weights: OptionalArray
    ) -> dict[str, float]:
        """The weighted sum of the loss, by its name."""
        if self.of_chances:
            return {"log_loss": total_log_loss(observed, predicted, weights)}
        if self.q is None:
            return {}
        from fitline.estimators.quantile.simplex import check_loss

        return {"check_loss": times(weights, check_loss(observed - predicted, self.q)).sum()}


class PredictionSums(NamedTuple):
    """A reducer's state. A row that the model cannot predict is passed over."""

    n: int
    errors: ErrorSums
    blocks: list[tuple[float, float, float]]  # the weight, mean and variance of each one's response

    @staticmethod
    def of(observed: np.ndarray, predicted: np.ndarray, weights: OptionalArray) -> "PredictionSums":
        if not (known := ~np.isnan(predicted)).all():
            observed, predicted = observed[known], predicted[known]
            weights = None if weights is None else weights[known]
        errors = ErrorSums.of(observed - predicted, observed, weights)
        if not len(observed):
            return PredictionSums(0, errors, [])
        mean = np.average(observed, weights=weights)
        variance = np.average((observed - mean) ** 2, weights=weights)
        return PredictionSums(len(observed), errors, [(errors.weight, mean, variance)])

    def score(self, centred: bool = True) -> Score:
        """R² is about the response's mean, or else about zero."""
        if not self.n:
            raise DataError(
                "The model can predict none of these rows, so there is nothing to score."
            )
        weights, means, variances = np.array(self.blocks).T
        centre = np.average(means, weights=weights) if centred else 0
        total = weights @ (variances + (means - centre) ** 2)
        r2 = float(1 - self.errors.squared / total) if total else np.nan
        return Score(n=self.n, r2=r2, n_dropped=0, **self.errors.means())

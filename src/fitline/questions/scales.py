"""The scale of an answer: that of the linear predictor, of the mean, or of a logged response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fitline.estimators.contract import IDENTITY, LOG, LOGIT, MEAN, Link
from fitline.estimators.estimate import Estimate
from fitline.formula.logarithms import Logarithm
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.prediction.intervals import Predictor


@dataclass(frozen=True)
class AnswerScale:
    """The answer in a row is link.mean(η + lift). Only an undone logarithm has a lift."""

    link: Link = IDENTITY
    rate: float = 0.0  # r, if the mean is a multiple of exp(rη) plus a constant
    smearing: float = 0.0  # the lift in a row of weight 1, if its errors have the variance σ²
    # The variance of each row's error over σ², from its columns and η, if that varies.
    variances: Callable[[np.ndarray, np.ndarray], Any] | None = None
    smearing_error: float = 0.0  # the lift's standard error, beyond that of the intercept

    @property
    def is_linear(self) -> bool:
        return self.link is IDENTITY

    def mean_and_slope(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.link is LOGIT:
            chance = expit(linear)
            return chance, chance * expit(-linear)
        mean = self.link.mean(linear)
        return mean, mean if self.link is LOG else self.link.slope(linear)

    def curvature(self, linear: np.ndarray, mean: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """The second derivative of the mean in η."""
        if self.rate:
            return self.rate * slope
        if self.link is LOGIT:
            return slope * (1 - 2 * mean)
        return (self.link.slope(linear + 1e-5) - self.link.slope(linear - 1e-5)) / 2e-5

    def limits(self, means: np.ndarray, slopes: np.ndarray, margins: np.ndarray) -> list[Any]:
        """Intervals that are symmetric on the link's scale, and so stay within the possible."""
        both = (-margins, margins)
        if self.link is LOGIT:
            return [expit(logit(means) + m / (means * (1 - means))) for m in both]
        if self.rate:
            size = slopes / self.rate
            return [means + size * np.expm1(m / size) for m in both]
        return [means + m for m in both]

    def lift(self, weights: OptionalArray) -> Any:
        return self.smearing if weights is None else self.smearing / weights


LINEAR = AnswerScale()


def mean_scale(estimate: Estimate) -> AnswerScale:
    link = estimate.estimator.link
    return AnswerScale(link, rate=float(link is LOG))


def original_scale(logarithm: Logarithm, predictor: Predictor) -> AnswerScale:
    """Undoes a logged response as `predict` does."""
    estimate = predictor.estimate
    link = Link("unlogged", logarithm.undone, partial(_undone_slope, logarithm))
    if estimate.estimator.centre != MEAN:  # a log's median is the median's log
        return AnswerScale(link, logarithm.rate)
    varies = estimate.estimator.models_variance or len(predictor.spread.knots) > 1
    smearing = predictor.spread.smearing / logarithm.rate
    variances = partial(_variances, predictor) if varies else None
    sample = estimate.sample
    mean_weight = sample.weight_total / sample.n if sample.weight_type == "precision" else 1.0
    lift_variance = predictor.spread.lift_variance(predictor.spread.smearing / mean_weight, 1)
    error = float(np.sqrt(lift_variance)) / abs(logarithm.rate)
    return AnswerScale(link, logarithm.rate, smearing, variances, error)


def _undone_slope(logarithm: Logarithm, linear: np.ndarray) -> np.ndarray:
    return np.exp(logarithm.natural(linear)) * (logarithm.rate / logarithm.inside.factor)


def _variances(predictor: Predictor, shifted: np.ndarray, linear: np.ndarray) -> Any:
    """A learned spread reads z along one direction, so only that part of z is formed."""
    estimate, spread, width = predictor.estimate, predictor.spread, len(shifted)
    if estimate.estimator.models_variance:
        return estimate.estimator.error_variances(Matrix(shifted), np.zeros(width))
    along = spread.index.direction @ estimate.solution.basis[:, :width] @ shifted
    on_line = replace(spread, index=replace(spread.index, direction=np.ones(1)))
    return on_line.variances(along[None], linear)

"""A generalised linear model with its canonical link, whose scores are (y - μ) x."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isnan, nan
from typing import ClassVar

import numpy as np

from fitline.estimators.contract import Estimator, Feature, Figure, Likelihood
from fitline.estimators.estimate import Estimate
from fitline.estimators.reweighting import WorkingValues

LONGEST_RESIDUAL = 1e12  # a weight is raised to keep within this, which leaves the score as it is
LEAST_WEIGHT = 1e-300


@dataclass(frozen=True, eq=False)
class Family(Estimator):
    """Minimises the deviance: twice the log-likelihood lost against fitting every row exactly."""

    saved_fields: ClassVar[Mapping[str, str]] = {
        "deviance": "deviance",
        "null_deviance": "null_deviance",
        "is_whole": "is_whole",
    }
    residual_name = "Pearson residual"
    greatest: ClassVar[float]  # response; the least is 0

    deviance: float = nan
    null_deviance: float = nan  # of the offsets and any intercept alone
    is_whole: bool = True  # whether every response is a whole number

    @staticmethod
    @abstractmethod
    def weigh(response: np.ndarray, linear: np.ndarray) -> WorkingValues:
        """Each row's variance, its residual over that, its deviance and its mean."""

    @staticmethod
    @abstractmethod
    def linear(mean: np.ndarray) -> np.ndarray:
        """The η that gives this mean."""

    @property
    def known_sigma(self) -> float:
        return 1.0

    @property
    def mean_fixes_variance(self) -> bool:
        """Whether a row cannot be overdispersed, as one that is 0 or 1 cannot."""
        return self.is_whole and self.greatest == 1

    @property
    def counts(self) -> bool:
        return self.is_whole

    def reference_df(self, estimate: Estimate) -> float:
        return inf

    def likelihood(self, estimate: Estimate, total: float) -> Likelihood | None:
        """`total` is the log-likelihood of an exact fit, or NaN if the responses are not counts."""
        if estimate.sample.weight_type == "sampling" or isnan(total):
            return None
        return Likelihood(total - self.deviance / 2, estimate.n_parameters)

    def figures(self, estimate: Estimate) -> list[Figure]:
        """Pseudo-R² is the share of deviance explained, which for 0 and 1 is McFadden's."""
        explained = 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else nan
        return [
            Figure("deviance", self.deviance, "Deviance"),
            Figure("null_deviance", self.null_deviance, "Null deviance"),
            Figure("pseudo_r2", max(explained, 0.0), "Pseudo-R²"),
        ]

    def why_not(self, feature: Feature) -> str:
        if feature is Feature.ANOVA:
            return (
                "it has deviances, not sums of squares. Test a term with fit.test, or compare two "
                "fits by their likelihood ratio with fit.test_nested"
            )
        if feature is Feature.R_SQUARED:
            return "it minimises the deviance, so see its pseudo-R²"
        return super().why_not(feature)


def working(
    variances: np.ndarray, misses: np.ndarray, deviances: np.ndarray, means: np.ndarray
) -> WorkingValues:
    """The weights are the variances, kept from vanishing where a mean underflows."""
    if variances.min() < max(misses.max(), -misses.min()) / LONGEST_RESIDUAL + LEAST_WEIGHT:
        variances = np.maximum(variances, np.abs(misses) / LONGEST_RESIDUAL + LEAST_WEIGHT)
    return WorkingValues(variances, misses / variances, deviances, means)


def x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log(np.maximum(values, LEAST_WEIGHT))

"""What an estimator supplies, so that nothing after it asks which estimator it has.

An estimator turns a stream of rows into an `Estimate`: the coefficients, the bread of their
covariance, and each block's scores and leverage. The object itself then stays with the estimate,
and holds whatever else the fit learned, such as an AR(1) correlation.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from fitline.numerics.matrix import Matrix, OptionalArray

if TYPE_CHECKING:
    from fitline.estimators.estimate import Estimate, Residuals


class Feature(Enum):
    """Something that is valid for only some estimators. Its value opens the refusal."""

    PLAIN = "This needs least squares on the formula's own columns"
    R_SQUARED = "R² and the classical F are not defined for this fit"
    ROW_INTERVALS = "Normal prediction intervals are not valid for this fit"
    ANOVA = "An analysis of variance is not available for this fit"
    NESTED_TEST = "The F test of nested models is not available for this fit"
    BOOTSTRAP = "The wild cluster bootstrap is not available for this fit"
    INFLUENCE = "Influence measures are not available for this fit"
    LEAVE_ONE_OUT = "The leave-one-out error has no formula for this fit"
    RESIDUAL_TESTS = "The textbook tests do not apply to this fit"
    RESIDUAL_CHECKS = "The residuals of this fit cannot be checked as those of least squares are"
    SERIAL_CHECK = "Neighbouring residuals of this fit cannot be compared"
    ADDED_VARIABLE = "This fit has no added-variable plots"
    ROBUST_WEIGHTS = "This fit has no robust weights"
    ARITHMETIC = "The arithmetic and the simulations do not cover this fit"


class Link(NamedTuple):
    """The mean of the response is `mean(η)`, where η is the linear predictor."""

    name: str
    mean: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]  # the derivative of the mean in η


MEAN = "mean"
IDENTITY = Link("identity", np.asarray, np.ones_like)
LOG = Link("log", np.exp, np.exp)


def _probability(log_odds: np.ndarray) -> np.ndarray:
    lesser_odds = np.exp(-np.abs(log_odds))
    return np.where(log_odds < 0, lesser_odds, 1) / (1 + lesser_odds)


def _probability_slope(log_odds: np.ndarray) -> np.ndarray:
    return _probability(log_odds) * _probability(-log_odds)


LOGIT = Link("logit", _probability, _probability_slope)


class Likelihood(NamedTuple):
    log: float
    parameters: int


class Figure(NamedTuple):
    """One of an estimator's own statistics. It is printed only if it has a label."""

    key: str  # its name in `fit.stats`
    value: float
    label: str = ""


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """The defaults are the cautious ones: a feature is refused until it is listed in `features`."""

    name: ClassVar[str]  # names it in a saved model
    saved_fields: ClassVar[Mapping[str, str]] = {}  # from each key in a saved model to a field
    link: ClassVar[Link] = IDENTITY
    features: ClassVar[frozenset[Feature]] = frozenset()
    residual_name: ClassVar[str] = "residual"
    # Whether plots take fitted values from the basis Z, because the usual ones share the errors.
    fits_on_basis: ClassVar[bool] = False
    # Whether classical errors survive unequal variance, so that the default is never below them.
    classical_is_floor: ClassVar[bool] = False

    @abstractmethod
    def title(self, estimate: "Estimate") -> str: ...

    def saved_shapes(self, width: int) -> Mapping[str, tuple[int, ...]]:
        """The shape of each saved array, by its key, for a design of this many columns."""
        return {}

    @property
    def centre(self) -> str:
        """What the fit gives of the response, such as "median". Sentences and captions use it."""
        return MEAN

    @property
    def fits_linear_mean(self) -> bool:
        """Whether X b is the response's mean, so that residuals read as those of least squares."""
        return self.link is IDENTITY and self.centre == MEAN

    def why_not(self, feature: Feature) -> str:
        """The reason that a feature outside `features` is not valid, and any way out."""
        return "it holds only for least squares"

    def reference_df(self, estimate: "Estimate") -> float:
        """The degrees of freedom of the textbook's t; infinite for the normal distribution."""
        return estimate.df_resid

    @property
    def known_sigma(self) -> float | None:
        """The σ that classical errors take as given, as a Poisson likelihood takes 1."""
        return None

    @property
    def counts(self) -> bool:
        """Whether a new response is a whole number, so that its limits are too."""
        return False

    def block_likelihood(self, block: "Residuals") -> float:
        """What one block adds to the total that `likelihood` is given."""
        return 0.0

    def likelihood(self, estimate: "Estimate", total: float) -> Likelihood | None:
        return None

    def figures(self, estimate: "Estimate") -> list[Figure]:
        return []

    def widened_meat(self, estimate: "Estimate", meat: np.ndarray) -> OptionalArray:
        """A meat for the default errors that allows for weights that the fit itself chose."""
        return None

    def beside(self, estimate: "Estimate") -> tuple[str, np.ndarray] | None:
        """Another method's name and coefficients, for the summary to show beside these."""
        return None

    @property
    def models_variance(self) -> bool:
        """Whether `error_variances` gives them, so that they need not be learned from residuals."""
        return False

    def error_variances(self, predictors: Matrix, shift: np.ndarray) -> OptionalArray:
        """The variance of the error in each new row, over σ²."""
        return None

    @property
    def why_no_forecast(self) -> str:
        """The reason that the fit says nothing of the periods after its own; empty if it does."""
        return ""

    @property
    def serial_correlation(self) -> float:
        """The AR(1) correlation that was filtered out of the rows."""
        return 0.0

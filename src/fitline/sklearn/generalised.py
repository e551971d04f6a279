"""Logistic and Poisson regression, under scikit-learn's penalties.

fitline's own fits of these have no penalty. Here each Newton step is a penalised least-squares fit.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from fitline.estimators.penalised.direct import coefficients_of
from fitline.estimators.penalised.penalty import Penalty, WarmStart
from fitline.estimators.penalised.solvers.conjugate import TOLERANCE
from fitline.exceptions import DataError, FitlineError, one_of
from fitline.sklearn.base import LinearPredictor, checked_number, checked_weights, keep

MOST_STEPS = 100
MOST_HALVINGS = 60
LAST_STEP = 1e-7  # in the linear predictor; Newton's method leaves about its square
SAFE_STEP = 1.5  # a variance changes by at most e^step, so one of under 1.79 lowers the objective
LEAST_CURVATURE = 1e-30
ROUGH = 1e-3  # the tolerance of an iterative solver's first steps
STRIDE, FEWEST_SAMPLED = 16, 1000  # a long fit starts from that of every 16th row
_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga")


class Loss(NamedTuple):
    """A row's loss is cumulant(η) - y η. The mean and variance are the cumulant's derivatives."""

    cumulant: Callable[[np.ndarray], np.ndarray]
    # y - mean and the variance, given y and η
    derivatives: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _bernoulli_derivatives(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    odds = np.exp(np.minimum(eta, 700))
    failure = 1 / (1 + odds)
    success = odds * failure
    return y * failure - (1 - y) * success, success * failure


def _poisson_derivatives(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = np.exp(eta)
    return y - mean, mean


BERNOULLI = Loss(
    lambda eta: np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))), _bernoulli_derivatives
)
POISSON = Loss(np.exp, _poisson_derivatives)


def _minimise(
    loss: Loss,
    X: Any,
    y: np.ndarray,
    weights: np.ndarray,
    start: float | None,
    alpha: float,
    l1_ratio: float = 0.0,
) -> np.ndarray:
    """The intercept and slopes that minimise Σ w loss + alpha (r Σ|b| + (1 - r) |b|²/2).

    r is `l1_ratio`. The intercept begins at `start`, and None means that there is none.
    """
    if not weights.all():
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]

    def objective(values: np.ndarray, eta: np.ndarray) -> float:
        slopes = values[1:]
        size = l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) * slopes @ slopes / 2
        with np.errstate(over="ignore"):
            return weights @ (loss.cumulant(eta) - y * eta) + alpha * size

    penalty = Penalty(l1_ratio if alpha and l1_ratio else None, standardize=False)
    values, eta = np.append(start or 0.0, np.zeros(X.shape[1])), np.full(len(y), start or 0.0)
    if len(y) > STRIDE * max(FEWEST_SAMPLED, 30 * X.shape[1]):
        sample = X[::STRIDE], y[::STRIDE], STRIDE * weights[::STRIDE]
        with suppress(DataError):  # a sample may be separated where the whole is not
            guess = _minimise(loss, *sample, start, alpha, l1_ratio)
            if objective(guess, guessed := guess[0] + X @ guess[1:]) < objective(values, eta):
                values, eta = guess, guessed
    is_iterative, longest = alpha and not (l1_ratio or isinstance(X, np.ndarray)), 1.0
    for _ in range(MOST_STEPS):
        # A step leaves an error of about its square, so it need be solved little better than that.
        tolerance = max(ROUGH * min(longest, 1) ** 2 if is_iterative else 0, TOLERANCE)
        warm = WarmStart(values[1:], tolerance) if is_iterative else None
        residual, variance = loss.derivatives(y, eta)
        variance = np.maximum(variance, LEAST_CURVATURE)
        working, curvature = eta + residual / variance, weights * variance
        # Ridge's loss is a sum, and the elastic net's is a mean.
        own = alpha if penalty.l1_ratio is None else alpha / curvature.sum()
        (found,) = coefficients_of(
            X, working[:, None], curvature, start is not None, penalty, [own], warm
        )
        step = found - values
        move = step[0] + X @ step[1:]
        if (longest := np.abs(move).max()) < LAST_STEP and tolerance == TOLERANCE:
            return found
        if longest > SAFE_STEP:
            rounding = 1e-12 * weights @ (loss.cumulant(eta) + np.abs(y * eta))
            ceiling = objective(values, eta) + rounding
            for _ in range(MOST_HALVINGS):
                if objective(values + step, eta + move) <= ceiling:
                    break
                step, move = step / 2, move / 2
        values, eta = values + step, eta + move
    raise DataError(
        "The fit did not converge. Without a penalty, that happens when the columns predict some "
        "rows perfectly (separation), so that no finite coefficients are best."
    )


class LogisticRegression(ClassifierMixin, LinearPredictor):
    """For two classes. Minimises C Σ w log-loss + l1_ratio Σ|b| + (1 - l1_ratio) |b|² / 2."""

    _method = "logistic"
    C: float
    l1_ratio: float | None
    penalty: str | None
    solver: str
    class_weight: Any

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        alpha, l1_ratio = self._penalty()
        X, labels = self._one_target(X, y)
        if labels.dtype.kind not in "biu":
            check_classification_targets(labels)
        classes = np.unique(labels)
        codes = (labels != classes[0]).astype(int)
        if len(classes) > 2:
            raise DataError(
                f"Only binary classification is supported. y has {len(classes)} classes."
            )
        given = checked_weights(sample_weight, len(codes))
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=classes, y=labels, sample_weight=given
            )
            given = by_class[codes] * (1 if given is None else given)
        y, weights = codes.astype(float), np.ones(len(codes)) if given is None else given
        if not (weights @ y and weights @ (1 - y)):
            raise DataError("y has only one class with any weight, and the fit needs two.")
        start = np.log(weights @ y / (weights @ (1 - y))) if self.fit_intercept else None
        values = _minimise(BERNOULLI, X, y, weights, start, alpha, l1_ratio)
        self.classes_, self.n_iter_ = classes, np.ones(1, int)
        self.coef_, self.intercept_ = values[None, 1:].copy(), values[:1].copy()
        self._offer_full_fit(X, y, given, values, penalised=alpha > 0)
        return self

    def _penalty(self) -> tuple[float, float]:
        """1/C, and the share of it that falls on Σ|b|."""
        if self.solver == "liblinear":
            raise FitlineError("liblinear penalises the intercept too. Choose another solver.")
        one_of("solver", self.solver, _SOLVERS)
        if self.penalty is None:
            return 0.0, 0.0
        one_of("penalty", self.penalty, ("deprecated", "l1", "l2", "elasticnet"))
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        return 1 / checked_number("C", self.C, 1e-300), checked_number("l1_ratio", l1_ratio, 0, 1)

    def decision_function(self, X: Any) -> np.ndarray:
        return self._linear_predictor(X)[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        is_later = self.decision_function(X) > 0
        return self.classes_[is_later.astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class PoissonRegressor(RegressorMixin, LinearPredictor):
    """Minimises Σ w deviance / (2 Σw) + alpha |b|² / 2, with a log link."""

    _method = "poisson"
    alpha: float

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        alpha = checked_number("alpha", self.alpha)
        X, y = self._one_target(X, y, y_numeric=True)
        y, given = y.astype(float), checked_weights(sample_weight, len(y))
        weights = np.ones(len(y)) if given is None else given
        if y.min() < 0:
            raise DataError(f"y is {y.min():g} in row {y.argmin() + 1:,}, and cannot be negative.")
        if not weights @ y:
            raise DataError("y is zero in every row with any weight.")
        start = np.log(np.average(y, weights=weights)) if self.fit_intercept else None
        values = _minimise(POISSON, X, y, weights, start, alpha * weights.sum())
        self.coef_, self.intercept_, self.n_iter_ = values[1:].copy(), values[0], 1
        self._offer_full_fit(X, y, given, values, penalised=alpha > 0)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.exp(self._linear_predictor(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that is explained."""
        return d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

"""Least squares, with and without a penalty."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, validate_data

from fitline.estimators.penalised.direct import coefficients_of
from fitline.estimators.penalised.penalty import Penalty
from fitline.exceptions import FitlineError
from fitline.request import Request
from fitline.sklearn.base import FLOATS, LinearPredictor, checked_weights, convertible, keep
from fitline.sklearn.full_fit import FullFit, TrainingRows

_CONSTRAINED = "There is no full fit with positive=True, whose limits the usual errors ignore."


class _Linear(MultiOutputMixin, RegressorMixin, LinearPredictor):
    """`fit` finds only the coefficients. `fit_` is the full fitline model, made on first use."""

    positive: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y)
        weights, Y = checked_weights(sample_weight, len(y)), y.reshape(len(y), -1)
        options = self._options(Y.shape[1])
        l1_ratio = 1.0 if self._method == "lasso" else options[0].get("l1_ratio")
        penalty = Penalty(l1_ratio, options[0].get("standardize", False), bool(self.positive))
        alphas = [own.get("alpha", 0.0) for own in options]
        values = coefficients_of(X, Y, weights, bool(self.fit_intercept), penalty, alphas)
        # Only LinearRegression keeps the second axis of a y with one column.
        flat = y.ndim == 1 or (len(values) == 1 and self._method != "ols")
        self.coef_ = values[0, 1:].copy() if flat else values[:, 1:].copy()
        intercepts = values[0, 0] if y.ndim == 1 else values[:, 0].copy()
        self.intercept_ = intercepts if self.fit_intercept else 0.0
        self.n_iter_ = 1
        names = getattr(self, "feature_names_in_", None)
        inputs = TrainingRows(
            self._method, X, Y, weights, names, self.fit_intercept, options, values
        )
        self._full = FullFit(refusal=_CONSTRAINED) if self.positive else FullFit(inputs)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._linear_predictor(X)

    def _checked(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        is_plain = type(y) is np.ndarray and y.dtype == float and y.ndim in (1, 2) and y.size
        if is_plain and self._is_plain(X) and len(y) == len(X):
            self.n_features_in_ = X.shape[1]
        else:
            accepted = {"accept_sparse": "csr", "dtype": FLOATS, "ensure_all_finite": False}
            X, y = validate_data(
                self,
                convertible(X),
                convertible(y),
                multi_output=True,
                y_numeric=True,
                **accepted,
            )
            y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        return X, y

    def _options(self, targets: int) -> list[dict[str, Any]]:
        """fitline's options for each target, which may have an alpha of its own."""
        if self._method == "ols":
            return [{}] * targets
        alphas = np.ravel(vars(self)["alpha"]).tolist()
        if len(alphas) not in (1, targets) or None in alphas:
            raise FitlineError(f"alpha must be a number, or one for each of the {targets} targets.")
        names = ["standardize", *(["l1_ratio"] if self._method == "elastic_net" else [])]
        shared = {name: getattr(self, name) for name in names}
        checked = (Request(self._method, "").changed(alpha=a, **shared).options for a in alphas)
        options = [{name: getattr(own, name) for name in ("alpha", *names)} for own in checked]
        return options * (targets // len(options))


class LinearRegression(_Linear):
    """Least squares. If columns depend on one another, the shortest of the solutions."""

    _method = "ols"

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        keep(locals())


class Ridge(_Linear):
    """Minimises Σ w e² + alpha |b|². `standardize` penalises columns of unit variance."""

    _method = "ridge"

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep(locals())


class Lasso(_Linear):
    """Minimises Σ w e² / (2 Σw) + alpha Σ|b|."""

    _method = "lasso"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        keep(locals())


class ElasticNet(_Linear):
    """Minimises Σ w e² / (2 Σw) + alpha (l1_ratio Σ|b| + (1 - l1_ratio) |b|² / 2)."""

    _method = "elastic_net"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        keep(locals())

"""Estimators for scikit-learn's pipelines, with its parameters and its answers.

Every fit is solved to rounding error or refused. So the parameters that tune scikit-learn's own
solvers (copy_X, max_iter, n_jobs, precompute, random_state, selection, solver, tol and
warm_start) are accepted, to let a class be swapped in, and have no effect.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from fitline.api import fit_data
from fitline.design.arrays import as_table
from fitline.estimators.penalised.direct import coefficients_of, require_finite
from fitline.estimators.penalised.penalty import Penalty
from fitline.exceptions import DataError, FitlineError
from fitline.request import Request
from fitline.results.refusals import Unavailable
from fitline.results.sparse import fit_sparse
from fitline.sources.forks import require_polars

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as problem:
    raise ImportError(
        'fitline.sklearn needs scikit-learn. Run pip install ".[sklearn]" in the fitline folder.'
    ) from problem

__all__ = ["ElasticNet", "Lasso", "LinearRegression", "Ridge"]

FLOATS = (np.float64, np.float32)
MOST_PICKLED = 200  # coefficients; the full fit of more is pickled only if it has been asked for


class _Linear(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`fit` finds only the coefficients. `fit_` is the full fitline model, made on first use."""

    _method: str
    fit_intercept: bool
    positive: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y)
        weights, Y = _weights(sample_weight, len(y)), y.reshape(len(y), -1)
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
        inputs = _Inputs(self._method, X, Y, weights, names, self.fit_intercept, options, values)
        self._full = _FullFit(refusal=_CONSTRAINED) if self.positive else _FullFit(inputs)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if not (self._is_plain(X) and X.shape[1] == getattr(self, "n_features_in_", None)):
            check_is_fitted(self)
            X = validate_data(
                self,
                _convertible(X),
                reset=False,
                accept_sparse="csr",
                dtype=FLOATS,
                ensure_all_finite=False,
            )
        with np.errstate(all="ignore"):
            predictions = X @ self.coef_.T
            predictions += self.intercept_
            if not np.isfinite(predictions.sum()):  # cheaper than searching X every time
                require_finite("X", X)
        return predictions

    @property
    def fit_(self) -> Any:
        """The full model, with its table and check-up; a list of them for several targets."""
        check_is_fitted(self)
        fits = self._full.fits()
        return fits[0] if len(fits) == 1 else fits

    def _is_plain(self, X: Any) -> bool:
        """Whether scikit-learn's checks, which cost more than a small fit, have nothing to do."""
        is_table = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOATS
        return bool(is_table) and not hasattr(self, "feature_names_in_")

    def _checked(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        if (
            self._is_plain(X)
            and type(y) is np.ndarray
            and (y.shape, y.dtype) == (X.shape[:1], float)
        ):
            self.n_features_in_ = X.shape[1]
        else:
            accepted = {"accept_sparse": "csr", "dtype": FLOATS, "ensure_all_finite": False}
            X, y = validate_data(
                self,
                _convertible(X),
                _convertible(y),
                multi_output=True,
                y_numeric=True,
                **accepted,
            )
            y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        require_finite("y", y)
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _weights(given: Any, rows: int) -> np.ndarray | None:
    if given is None:
        return None
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has the shape {weights.shape}, and X has {rows:,} rows.")
    if weights.min() < 0:
        raise DataError(f"sample_weight is negative in row {weights.argmin() + 1:,}.")
    if not weights.any():
        raise DataError("sample_weight is zero in every row: give at least one non-zero weight.")
    return weights


_CONSTRAINED = "There is no full fit with positive=True, whose limits the usual errors ignore."
_NOT_KEPT = "The full fit of so many coefficients is pickled only once it has been used. Fit again."


@dataclass
class _Inputs:
    """What was fitted, which is referred to and not copied, and the coefficients found."""

    method: str
    X: Any
    Y: np.ndarray
    weights: np.ndarray | None
    names: np.ndarray | None
    intercept: bool
    options: list[dict[str, Any]]
    values: np.ndarray

    def full_fit(self, target: int) -> Any:
        """Fits again, and compares: a fingerprint of the rows would cost `fit` a second pass."""
        X, y = self.X, self.Y[:, target]
        options = self.options[target] | {"weights": self.weights}
        if isinstance(X, np.ndarray):
            table = X if self.names is None else pl.DataFrame(X, self.names.tolist(), orient="row")
            model = fit_data(self.method, *as_table(table, y, self.intercept, options))
        else:
            model = fit_sparse(X, y, self.intercept, options, self.method)
        # Dependent columns may be shared out differently, so compare the fitted values.
        found, values = np.nan_to_num(model.table()["estimate"].to_numpy()), self.values[target]
        found = found if self.intercept else np.append(0, found)
        gap = found[0] - values[0] + X @ (found[1:] - values[1:])
        if self.weights is not None:
            gap = gap[self.weights > 0]
        if not np.abs(gap).max() <= 1e-6 * np.abs(y).max():
            raise DataError("X or y has changed since the fit. Fit again.")
        return model


@dataclass
class _FullFit:
    inputs: _Inputs | None = None
    made: list[Any] = field(default_factory=list)
    refusal: str = ""

    def fits(self) -> list[Any]:
        if self.inputs is not None:
            try:
                self.made = [self.inputs.full_fit(k) for k in range(len(self.inputs.values))]
            except FitlineError as problem:
                self.refusal = f"There is no full fit. {problem}"
            self.inputs = None
        if self.refusal:
            raise Unavailable(self.refusal)
        return self.made

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no training rows, so the full fit is made now or never."""
        if self.inputs is not None and self.inputs.values.size > MOST_PICKLED:
            return _FullFit, (None, [], _NOT_KEPT)
        try:
            return _FullFit, (None, [model.detached() for model in self.fits()])
        except FitlineError as problem:
            return _FullFit, (None, [], str(problem))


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
        _keep(locals())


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
        _keep(locals())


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
        _keep(locals())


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
        _keep(locals())


def _keep(arguments: dict[str, Any]) -> None:
    """Stores each argument of a constructor under its own name, as scikit-learn requires."""
    vars(arguments.pop("self")).update(arguments)


def _convertible(data: Any) -> Any:
    if isinstance(data, pl.DataFrame):
        require_polars("turn a Polars frame into an array")
    return data

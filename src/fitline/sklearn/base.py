"""What all the estimators share."""

from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fitline.estimators.penalised.direct import require_finite
from fitline.exceptions import DataError, FitlineError
from fitline.sklearn.full_fit import FullFit, TrainingRows
from fitline.sources.forks import require_polars

FLOATS = (np.float64, np.float32)
_PENALISED = "There is no full fit with a penalty, which the usual errors ignore."


class LinearPredictor(BaseEstimator):
    """An estimator whose predictions follow from `intercept_` + X `coef_`."""

    _method: str
    _full: FullFit
    coef_: np.ndarray
    intercept_: Any
    fit_intercept: bool

    def _linear_predictor(self, X: Any) -> np.ndarray:
        if not (self._is_plain(X) and X.shape[1] == getattr(self, "n_features_in_", None)):
            check_is_fitted(self)
            X = validate_data(
                self,
                convertible(X),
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

    def _one_target(self, X: Any, y: Any, **checks: Any) -> tuple[Any, np.ndarray]:
        is_vector = type(y) is np.ndarray and y.dtype.kind in "biuf" and y.ndim == 1
        is_plain = is_vector and self._is_plain(X) and len(y) == len(X)
        if is_plain and np.isfinite(X).all() and np.isfinite(y).all():
            self.n_features_in_ = X.shape[1]
            return X.astype(float, copy=False), y
        sparse = self.__sklearn_tags__().input_tags.sparse and "csr"
        return validate_data(
            self, convertible(X), convertible(y), accept_sparse=sparse, dtype=float, **checks
        )

    def _offer_full_fit(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
        values: np.ndarray,
        penalised: bool,
        **options: Any,
    ) -> None:
        """Makes `fit_` ready for one target, whose intercept and slopes are `values`."""
        if penalised:
            self._full = FullFit(refusal=_PENALISED)
        elif not isinstance(X, np.ndarray):
            self._full = FullFit(refusal="There is no full fit of a sparse X by this method.")
        else:
            names, intercept = getattr(self, "feature_names_in_", None), self.fit_intercept
            given = X, y[:, None], weights, names, intercept, [options], values[None]
            self._full = FullFit(TrainingRows(self._method, *given))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def checked_number(name: str, value: Any, least: float = 0, most: float = np.inf) -> float:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise FitlineError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
    return float(value)


def checked_weights(given: Any, rows: int) -> np.ndarray | None:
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


def keep(arguments: dict[str, Any]) -> None:
    """Stores each argument of a constructor under its own name, as scikit-learn requires."""
    vars(arguments.pop("self")).update(arguments)


def convertible(data: Any) -> Any:
    if isinstance(data, pl.DataFrame):
        require_polars("turn a Polars frame into an array")
    return data

"""Quantile regression, under scikit-learn's penalty."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from fitline.design.arrays import as_table
from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.estimators.methods import estimate_model
from fitline.request import Request
from fitline.sklearn.base import LinearPredictor, checked_number, checked_weights, keep


class QuantileRegressor(RegressorMixin, LinearPredictor):
    """Minimises Σ w pinball / Σw + alpha Σ|b|, exactly."""

    _method = "quantile"
    alpha: float
    quantile: float

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict[str, Any] | None = None,
    ) -> None:
        keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        alpha = checked_number("alpha", self.alpha)
        X, y = self._one_target(X, y, y_numeric=True)
        y, given = y.astype(float), checked_weights(sample_weight, len(y))
        weights, width = np.ones(len(y)) if given is None else given, X.shape[1]
        rows, target = np.column_stack([np.full(len(y), float(bool(self.fit_intercept))), X]), y
        if alpha:  # the pinball losses of b and of -b add up to |b|, so the penalty is more rows
            slopes = np.eye(width, width + 1, 1)
            rows, target = np.vstack([rows, slopes, -slopes]), np.pad(y, (0, 2 * width))
            weights = np.append(weights, np.full(2 * width, alpha * weights.sum()))
        values = _coefficients(rows, target, weights, self.quantile)
        self.coef_, self.intercept_, self.n_iter_ = values[1:].copy(), values[0], 1
        self._offer_full_fit(X, y, given, values, penalised=alpha > 0, q=self.quantile)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._linear_predictor(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _coefficients(rows: np.ndarray, y: np.ndarray, weights: np.ndarray, q: float) -> np.ndarray:
    """One for each column, with no standard errors. A column that repeats others gets zero."""
    formula, data, options = as_table(rows, y, False, {"weights": weights, "q": q})
    request = Request("quantile", formula).changed(**options)
    stream, _ = prepare(request, Source(data, Engine()))
    estimate = estimate_model("quantile", stream, request.options)
    coef = dict(zip(estimate.names, estimate.solution.coef, strict=True))
    return np.array([coef.get(name, 0.0) for name in list(data)[: rows.shape[1]]])

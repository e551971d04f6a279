"""Fits to a SciPy sparse matrix: in full if it is narrow, and by iteration if it is wide."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from fitline.design.arrays import as_table, one_column
from fitline.design.design import INTERCEPT
from fitline.design.prepare import MAX_COLUMNS
from fitline.design.sparse_source import beside
from fitline.engine import Engine
from fitline.estimators.penalised.direct import canonical, coefficients_of, require_finite
from fitline.estimators.penalised.penalty import Penalty
from fitline.exceptions import DataError, FitlineError
from fitline.inference.statistics import NAN, ErrorSums, Stats
from fitline.output.plain import strict
from fitline.output.summary import summary_html, summary_text
from fitline.prediction.new_rows import COLUMNS, Score
from fitline.request import ERRORS, Options, Request
from fitline.results.base import Result
from fitline.results.fitting import fit_model
from fitline.results.penalised import NO_INFERENCE, WithoutInference
from fitline.wording import counted, quoted

if TYPE_CHECKING:
    from fitline.saving.penalised import SavedSparseFit

ALWAYS_FACTORED = 1_000  # columns
MOST_WORK = 1e11  # rows × columns², up to which a wider matrix is factored too


def fit_sparse(
    X: Any, y: Any, intercept: bool, options: dict[str, Any], method: str = "ols"
) -> Any:
    """Least squares, or with the option `alpha` ridge on the columns as they are."""
    X, options = canonical(X), {key: value for key, value in options.items() if value is not None}
    rows, width = X.shape
    if not rows:
        raise DataError("There are no rows in X.")
    if method == "ols" and "alpha" in options:
        method, options = "ridge", {"standardize": False, **options}
    worth_it = rows * width**2 <= MOST_WORK or not options.keys().isdisjoint(ERRORS)
    if width <= ALWAYS_FACTORED or (width <= MAX_COLUMNS and width < rows and worth_it):
        formula, data, options = as_table(np.broadcast_to(0.0, X.shape), y, intercept, options)
        return fit_model(Request(method, formula), beside(X, data, Engine()), None, method, options)
    if method not in ("ols", "ridge"):
        raise DataError(f"X has {width:,} columns, too many for a full {method} model.")
    return _iterated(X, y, intercept, options)


def _iterated(X: Any, y: Any, intercept: bool, options: dict[str, Any]) -> "SparseFit":
    if unknown := sorted(options.keys() - {"alpha", "standardize", "weights"}):
        raise FitlineError(
            f"X has {X.shape[1]:,} columns, so it is solved by iteration, which takes only alpha, "
            f"standardize and weights, and not {quoted(unknown)}."
        )
    y, weights = _numbers("y", y, X), options.pop("weights", None)
    if weights is not None:
        weights = _numbers("weights", weights, X)
        if weights.min() < 0 or not weights.any():
            raise DataError("The weights must not be negative, nor all zero.")
    chosen = Request("ridge", "", Options(standardize=False)).changed(**options).options
    alpha, rows = chosen.alpha or 0.0, len(y) if weights is None else int(np.count_nonzero(weights))
    if not alpha and rows < X.shape[1] + intercept:
        raise DataError(
            f"{counted(rows, 'row')} cannot determine {X.shape[1] + intercept:,} coefficients. "
            "Give alpha, for ridge."
        )
    penalty = Penalty(None, chosen.standardize)
    values = coefficients_of(X, y[:, None], weights, intercept, penalty, [alpha])[0]
    score = _score(y, values[0] + X @ values[1:], weights, intercept)
    return SparseFit(values, intercept, alpha, replace(score, n=rows))


def _numbers(name: str, values: Any, X: Any) -> np.ndarray:
    column = one_column(name, values, X.shape[0])
    try:
        column = np.asarray(column, float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold only numbers.") from None
    require_finite(name, column)
    return column


def _score(y: np.ndarray, fitted: np.ndarray, weights: Any, centred: bool = True) -> Score:
    with np.errstate(all="ignore"):
        errors = ErrorSums.of(y - fitted, y, weights).means()
        total = np.average((y - centred * np.average(y, weights=weights)) ** 2, weights=weights)
    return Score(n=len(y), r2=float(1 - errors["mse"] / total) if total else NAN, **errors)


@dataclass(frozen=True, eq=False, repr=False)
class SparseFit(WithoutInference):
    """Least squares or ridge on a matrix too wide to factor: coefficients and predictions."""

    kind: ClassVar[str] = "sparse"
    _why_not = (
        "X is too wide to factor, so it was solved by conjugate gradients, which give no standard "
        "errors or p-values."
    )
    values: np.ndarray  # the intercept, which is 0 if there is none, and then the slopes
    intercept: bool
    alpha: float
    training: Score

    @property
    def coef(self) -> dict[str, float]:
        names = [INTERCEPT, *(f"x{j}" for j in range(1, len(self.values)))]
        return dict(list(zip(names, self.values.tolist(), strict=True))[not self.intercept :])

    @property
    def stats(self) -> Stats:
        return Stats(n_dropped=0, figures={"alpha": self.alpha}, **vars(self.training))

    @property
    def notes(self) -> list[str]:
        shared = "If columns depend on one another, this is one of many solutions that fit alike."
        return [self._why_not, NO_INFERENCE if self.alpha else shared]

    def _expected(self, X: Any) -> np.ndarray:
        X = canonical(X) if hasattr(X, "tocsr") else np.atleast_2d(X)
        if X.shape[1:] != self.values[1:].shape or X.dtype.kind not in "biuf":
            raise DataError(
                f"The model was fitted on {len(self.values) - 1:,} columns of numbers, but the new "
                f"rows are {X.dtype} of shape {X.shape}."
            )
        with np.errstate(all="ignore"):
            return self.values[0] + X @ self.values[1:]

    def predict(self, new: Any) -> pl.DataFrame:
        """The columns of `Fit.predict`, of which only prediction is filled."""
        means = self._expected(new)
        means[~np.isfinite(means)] = NAN
        return pl.DataFrame([pl.Series(COLUMNS[0], means, nan_to_null=True)]).with_columns(
            *(pl.lit(None, pl.Float64).alias(name) for name in COLUMNS[1:-1]),
            pl.lit(None, pl.Boolean).alias(COLUMNS[-1]),
        )

    def score(self, new: Any, y: Any) -> Score:
        """MAE, RMSE, MAPE and R² on new rows."""
        means = self._expected(new)
        require_finite("X", means)
        return _score(_numbers("y", y, means), means, None)

    def to_dict(self) -> dict[str, Any]:
        terms = f"{'' if self.intercept else '0 + '}x1 + ... + x{len(self.values) - 1}"
        return strict(
            {
                "method": "ridge" if self.alpha else "ols",
                "title": "Sparse ridge" if self.alpha else "Sparse least squares",
                "formula": f"y ~ {terms}",
                "terms": self._terms(),
                "coef": self.coef,
                "se": {},
                "stats": self.stats.to_dict(),
                "notes": self.notes,
            }
        )

    def summary(self) -> str:
        return summary_text(self.to_dict())

    __str__ = summary

    def __repr__(self) -> str:
        return f"<fitline sparse fit: {len(self.values) - 1:,} columns>"

    def _repr_html_(self) -> str:
        return summary_html(self.to_dict())

    def detached(self) -> "SparseFit":
        return self

    def _record(self) -> "SavedSparseFit":
        from fitline.saving.common import SavedMeasures
        from fitline.saving.penalised import SavedSparseFit

        score = self.training
        measures = SavedMeasures(mae=score.mae, mse=score.mse, rmse=score.rmse, mape=score.mape)
        return SavedSparseFit(self.values, self.intercept, self.alpha, score.n, score.r2, measures)

    @classmethod
    def _from_record(cls, record: "SavedSparseFit") -> Self:
        training = Score(n=record.n, r2=record.r2, **record.measures.errors())
        return cls(record.restored_coef(), record.intercept, record.alpha, training)

    source = None
    save, _content = Result.save, Result._content
    from_content = Result.__dict__["from_content"]

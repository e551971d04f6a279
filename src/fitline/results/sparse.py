"""Fits to a SciPy sparse matrix: in full if it is narrow, and by iteration if it is wide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn, Self, Unpack

import numpy as np

from fitline.design.arrays import RESPONSE, as_table, one_column
from fitline.design.design import INTERCEPT, Design
from fitline.design.prepare import MAX_COLUMNS
from fitline.design.scope import Scope
from fitline.design.screen import UsableRows
from fitline.design.sparse_source import beside
from fitline.engine import Engine
from fitline.estimators.estimate import Sample
from fitline.estimators.penalised.direct import canonical, coefficients_of, require_finite
from fitline.estimators.penalised.penalty import Penalty
from fitline.exceptions import DataError, FitlineError
from fitline.formula.terms import MAX_TERMS
from fitline.inference.statistics import NAN, Stats
from fitline.lazy import lazy
from fitline.options import ERRORS, READING, RUNNING, Names, NewRowOptions, Options, RefitOptions
from fitline.prediction.new_rows import COLUMNS, Predict, Predictions, prediction_frame
from fitline.prediction.odd_rows import Reasons
from fitline.prediction.scores import PredictionSums, Score
from fitline.request import Request
from fitline.request.validation import require_known
from fitline.results.base import Result
from fitline.results.estimates_only import NO_INFERENCE, EstimatesOnly
from fitline.results.fitting import fit_model
from fitline.results.refusals import Unavailable
from fitline.wording import counted, quoted

if TYPE_CHECKING:
    from fitline.results.charts import ModelCharts
    from fitline.saving.penalised import SavedSparseFit

ALWAYS_FACTORED = 1_000  # columns
MOST_WORK = 1e11  # rows × columns², up to which a wider matrix is factored too


def fit_sparse(
    X: Any, y: Any, intercept: bool, options: dict[str, Any], method: str = "ols"
) -> Result:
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
    require_finite("y", y)
    if weights is not None:
        weights = _numbers("weights", weights, X)
        require_finite("weights", weights)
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
    with np.errstate(all="ignore"):
        score = PredictionSums.of(y, values[0] + X @ values[1:], weights).score(centred=intercept)
    return SparseFit.of(values, intercept, alpha, replace(score, n=rows))


def _numbers(name: str, values: Any, X: Any) -> np.ndarray:
    column = one_column(name, values, X.shape[0])
    try:
        return np.asarray(column, float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold only numbers.") from None


@dataclass(frozen=True, eq=False, repr=False)
class SparseFit(EstimatesOnly):
    """Least squares or ridge on a matrix too wide to factor: coefficients and predictions.

    New rows are a matrix, which stays sparse, or any table with the columns x1, x2 and so on.
    """

    kind = "sparse"
    _noun = "a fit to a wide sparse matrix"
    _why_not = (
        "X is too wide to factor, so it was solved by conjugate gradients, which give no standard "
        "errors or p-values."
    )
    _values: np.ndarray  # the intercept, which is 0 if there is none, and then the slopes
    intercept: bool
    alpha: float
    training: Score

    @classmethod
    def of(cls, values: np.ndarray, intercept: bool, alpha: float, training: Score) -> Self:
        formula = f"y ~ {'' if intercept else '0 + '}x1 + ... + x{len(values) - 1}"
        request = Request("ridge" if alpha else "ols", formula)
        return cls(request, values, bool(intercept), alpha, training)

    @lazy
    def _columns(self) -> tuple[str, ...]:
        return tuple(f"x{j}" for j in range(1, len(self._values)))

    @lazy
    def design(self) -> Design:
        if len(self._columns) > MAX_TERMS:
            raise DataError(
                f"The model has {len(self._columns):,} columns, and a table of new rows may have "
                f"at most {MAX_TERMS:,}. In Python, give the rows as a SciPy sparse matrix."
            )
        scope = Scope(kinds=dict.fromkeys((RESPONSE, *self._columns), "number"), learned={})
        formula = "y ~ ." if self.intercept else "y ~ 0 + ."
        return Design(text=formula, dot=self._columns, scope=scope, levels={})

    @property
    def response(self) -> str:
        return RESPONSE

    @property
    def sample(self) -> Sample:
        """Its rows are not kept track of, so the checksum is that of no other model."""
        rows = self.training.n
        return Sample(rows, rows, n_dropped=0, row_checksum=-1, weight_type=None, weight_total=rows)

    @property
    def coef(self) -> dict[str, float]:
        found = dict(zip((INTERCEPT, *self._columns), self._values.tolist(), strict=True))
        if not self.intercept:
            del found[INTERCEPT]
        return found

    @property
    def stats(self) -> Stats:
        return Stats(figures={"alpha": self.alpha}, **vars(self.training))

    @property
    def notes(self) -> list[str]:
        shared = "If columns depend on one another, this is one of many solutions that fit alike."
        return [self._why_not, NO_INFERENCE if self.alpha else shared]

    def _described(self) -> dict[str, Any]:
        return self._described_as("Sparse ridge" if self.alpha else "Sparse least squares")

    def _rows_to_validate(self) -> NoReturn:
        raise Unavailable(
            f"`cross_validate` does not apply to {self._noun}, which keeps no rows. Fit some of "
            "them, and score the others."
        )

    def _call(self) -> str:
        return ""  # its weights and scaling are not kept

    @lazy
    def _charts(self) -> "ModelCharts":
        from fitline.results.charts import ModelCharts

        return ModelCharts(self.to_dict(), self.intercept)

    def refit(
        self,
        formula: str | None = None,
        *,
        method: str | None = None,
        data: Any = None,
        **options: Unpack[RefitOptions],
    ) -> NoReturn:
        raise Unavailable(f"`refit` does not apply to {self._noun}. Call ols_arrays again.")

    def predict_blocks(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        original_units: bool = False,
        keep: Names = (),
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> Predictions:
        if original_units or keep or not _is_matrix(new):
            given: dict[str, Any] = {"keep": keep, "strict": strict, **options}
            return super().predict_blocks(
                new, level, weights=weights, original_units=original_units, **given
            )
        means = self._expected(new, options)
        blank, reasons = dict.fromkeys(COLUMNS, np.full(len(means), NAN)), Reasons.none(len(means))
        reasons.give(np.flatnonzero(np.isnan(means)), "a value is missing or infinite")
        return Predictions(iter([prediction_frame(blank | {"prediction": means}, reasons)]), "X")

    def score(
        self,
        new: Any,
        y: Any = None,
        *,
        original_units: bool = False,
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> Score:
        if original_units or not _is_matrix(new):
            return super().score(new, y, original_units=original_units, strict=strict, **options)
        means = self._expected(new, options)
        observed = _numbers("y", y, means)
        means[~np.isfinite(observed)] = NAN
        with np.errstate(all="ignore"):
            found = PredictionSums.of(observed, means, None).score()
        return replace(found, n_dropped=len(means) - found.n)

    def _expected(self, X: Any, options: Iterable[str]) -> np.ndarray:
        """The prediction for each row of a matrix; NaN for one with a missing or infinite value."""
        require_known(options, (*READING, *RUNNING), "predict or score")
        X = canonical(X) if hasattr(X, "tocsr") else np.atleast_2d(X)
        if X.shape[1:] != self._values[1:].shape or X.dtype.kind not in "biuf":
            raise DataError(
                f"The model was fitted on {len(self._values) - 1:,} columns of numbers, but the "
                f"new rows are {X.dtype} of shape {X.shape}."
            )
        with np.errstate(all="ignore"):
            means = self._values[0] + X @ self._values[1:]
        return np.where(np.isfinite(means), means, NAN)

    def _predictor(self, level: float, original_units: bool) -> Predict:
        mean = self._mean()
        return lambda kept, _: {"prediction": mean(kept)}

    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        design, values = self.design, self._values
        return lambda kept: design.predictors(kept).combine(values[None])[0]

    def _record(self) -> "SavedSparseFit":
        from fitline.saving.common import SavedMeasures
        from fitline.saving.penalised import SavedSparseFit

        score = self.training
        measures = SavedMeasures(mae=score.mae, mse=score.mse, rmse=score.rmse, mape=score.mape)
        return SavedSparseFit(self._values, self.intercept, self.alpha, score.n, score.r2, measures)

    @classmethod
    def _from_record(cls, record: "SavedSparseFit") -> Self:
        training = Score(n=record.n, r2=record.r2, n_dropped=0, **record.measures.errors())
        return cls.of(record.restored_coef(), record.intercept, record.alpha, training)


def _is_matrix(new: Any) -> bool:
    """Whether the columns go by their positions, as they do in a frame with other names."""
    if isinstance(new, list | tuple):
        return bool(new) and not isinstance(new[0], str | PathLike | dict)
    return hasattr(new, "shape") and "x1" not in getattr(new, "columns", ())

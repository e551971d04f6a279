"""A penalised fit's predictions, with the limits of a new row.

Its own residuals understate new errors, so their size, spread and shape all come from the
leave-one-out residuals e/(1 - h). Those already hold the bias and the noise of the coefficients.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitline.design.screen import UsableRows
from fitline.design.stream import Rows
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.estimators.residuals import one_minus
from fitline.exceptions import FitlineError
from fitline.formula.logarithms import logarithm_in, undoable_logarithm
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.numerics.tails import t_critical
from fitline.prediction.intervals import outside, unlogged
from fitline.prediction.penalised import Smoother, smoother_of
from fitline.prediction.shape import ErrorShape, histogram, shape_of
from fitline.prediction.variance_function import (
    FEWEST_DF,
    NO_Z,
    Index,
    VarianceFunction,
    binned,
    constant_spread,
    from_bins,
)

# 1/(1 - h), over its typical value. Past it, a lasso's term would reach zero and move no further.
MOST_INFLATION = 3
# In typical errors. One wild predictor must not set the smearing, and so every prediction.
FARTHEST_MOVE = 8


@dataclass(frozen=True)
class NewErrors:
    """The error in a new row of precision weight w has the deviation σ √(v/w)."""

    sigma: float
    spread: VarianceFunction
    shape: ErrorShape | None  # None for normal errors


class _LeftOut(NamedTuple):
    """A block's rows, each as the others predict it. One of leverage 1 is passed over."""

    errors: np.ndarray
    predictions: np.ndarray
    precisions: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class _LeavingOut:
    smoother: Smoother
    unit: float  # of the smoother's residuals
    by_precision: bool
    typical_weight: float
    most_leverage: float
    farthest_move: float  # of a row's prediction when it is left out

    @staticmethod
    def of(estimate: PenalisedEstimate, rmse: float) -> "_LeavingOut | None":
        smoother, effective_df = smoother_of(estimate, with_leverage=True)
        sample, unit = estimate.sample, estimate.solved.problem.unit
        most_leverage, farthest = 1.0, np.inf
        if smoother.has_leverage:
            free = max(1 - (effective_df + estimate.design.intercept) / sample.n, 1e-9)
            farthest = FARTHEST_MOVE * rmse / free
            if estimate.penalty.l1_ratio:
                most_leverage = 1 - free / MOST_INFLATION
        elif estimate.validation and rmse:  # the folds say how much larger errors get
            unit *= estimate.cv_rmse / rmse
        else:
            return None
        by_precision = sample.weight_type in (None, "precision")
        weight = estimate.sample.typical_weight
        return _LeavingOut(smoother, unit, by_precision, weight, most_leverage, farthest)

    def __call__(self, rows: Rows) -> _LeftOut:
        e, leverage = self.smoother.residuals(rows)
        e, leverage = self.unit * e, np.minimum(leverage, self.most_leverage)
        moves = e * leverage / one_minus(leverage)
        errors, ones = e + np.clip(moves, -self.farthest_move, self.farthest_move), np.ones(len(e))
        weights = ones if rows.weights is None else rows.weights / self.typical_weight
        precisions, counts = (weights, ones) if self.by_precision else (ones, weights)
        known = ~np.isnan(errors)
        columns = errors, rows.response - errors, precisions, counts
        return _LeftOut(*(column[known] for column in columns))


def learn_new_errors(estimate: PenalisedEstimate, rmse: float) -> NewErrors | None:
    """Three passes find the size, spread and shape. None if no row can be left out."""
    if not (left_out := _LeavingOut.of(estimate, rmse)):
        return None
    stream, unit = estimate.solved.stream, estimate.solved.problem.unit
    origin = estimate.shift[-1]

    def moments(rows: Rows) -> np.ndarray:
        errors, predictions, precisions, counts = left_out(rows)
        place = (predictions - origin) / unit
        powers = np.ones(len(place)), place, place**2, precisions * (errors / unit) ** 2
        return np.array(powers) @ counts

    n, *totals = stream.fold(Reducer(moments))
    if n < 2:
        return None
    mean, mean_square, error_square = np.array(totals) / n
    sigma = float(unit * error_square**0.5)
    if not sigma > 0:
        return NewErrors(0.0, constant_spread(0), None)
    variance = mean_square - mean**2
    # Without slopes, a left-out prediction moves only with the row's own error.
    moves = variance > 1e-12 * mean_square and estimate.residual_combination[1:-1].any()
    index = Index(np.zeros(0), float(variance**-0.5 / unit) if moves else 0.0, origin + unit * mean)
    logarithm = logarithm_in(estimate.design.formula.response)
    rate = logarithm.rate if logarithm else 0.0
    normal = (rate * sigma) ** 2 / 2 if rate else 0.0

    def spreads(rows: Rows) -> np.ndarray:
        errors, predictions, precisions, counts = left_out(rows)
        position = index.slope * (predictions - index.centre)
        smeared = np.exp(rate * errors - normal / precisions)
        return binned(position, precisions * (errors / sigma) ** 2, smeared, 1 / precisions, counts)

    varying = bool(moves and n >= FEWEST_DF)
    spread = from_bins(stream.fold(Reducer(spreads))[None], [index], normal, varying)

    def shapes(rows: Rows) -> np.ndarray:
        errors, predictions, precisions, counts = left_out(rows)
        variances = spread.variances(NO_Z, predictions) / precisions
        position = spread.position(NO_Z, predictions)
        return histogram(errors / (sigma * np.sqrt(variances)), position, spread.knots, counts)

    shape = shape_of(stream.fold(Reducer(shapes)), spread.knots)
    return NewErrors(sigma, spread, shape)


def penalised_mean(estimate: PenalisedEstimate, kept: UsableRows, matrix: Matrix) -> np.ndarray:
    fitted = matrix.combine(-estimate.residual_combination[None, :-1], estimate.shift[:-1])[0]
    return fitted + (estimate.shift[-1] + estimate.design.offset(kept))


@dataclass(frozen=True)
class PenalisedPredictor:
    """The columns of `predict`. A shrunken mean is biased, so it has no interval of its own."""

    estimate: PenalisedEstimate
    ranges: Range
    errors: NewErrors | None
    level: float
    original_units: bool

    def __post_init__(self) -> None:
        if self.original_units and self.errors is None:
            raise FitlineError(
                "Original units need the spread of the errors on new rows, which this model "
                "lacks. Fit it again, and leave alpha out so that it is cross-validated."
            )

    def __call__(self, kept: UsableRows, weights: OptionalArray) -> dict[str, np.ndarray]:
        matrix = self.estimate.design.predictors(kept)
        columns = {"prediction": penalised_mean(self.estimate, kept, matrix)}
        if errors := self.errors:
            variances: Any = errors.spread.variances(NO_Z, columns["prediction"])
            variances = variances / (
                1 if weights is None else weights / self.estimate.sample.typical_weight
            )
            columns |= self._limits(columns["prediction"], errors, variances)
            if self.original_units:
                logarithm = undoable_logarithm(self.estimate.design.formula.response)
                columns = unlogged(logarithm, columns, errors.spread.smearing * variances)
        return columns | {"extrapolated": outside(self.ranges, matrix)}

    def _limits(self, mean: np.ndarray, errors: NewErrors, variances: Any) -> dict[str, np.ndarray]:
        spread = errors.sigma * np.sqrt(variances)
        if errors.shape:
            position = errors.spread.position(NO_Z, mean)
            return errors.shape.limits(mean, position, spread, 0.0, self.level)
        margin = t_critical(self.level, self.estimate.sample.n - 1) * spread
        return {"pi_low": mean - margin, "pi_high": mean + margin}

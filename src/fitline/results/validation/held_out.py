"""Predicts each row from a model that was fitted without its fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitline.design.folds import Dependence, Folds, validation_folds
from fitline.design.screen import UsableRows
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.results.validation.units import Mean, known_means, mean_in, own_units
from fitline.selection.fold_products import FoldProducts, can_sum

if TYPE_CHECKING:
    from fitline.results.base import Result

MOST_COMBINED = 32  # folds, up to which it is quickest to predict each row by all of them


class HeldOutRows(NamedTuple):
    """One block. A row that its fold's model cannot predict is NaN in `predicted`."""

    numbers: np.ndarray
    folds: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    weights: OptionalArray

    def where(self, chosen: np.ndarray) -> "HeldOutRows":
        columns: Any = (column if column is None else column[chosen] for column in self)
        return self if chosen.all() else HeldOutRows(*columns)


@dataclass(frozen=True)
class FoldModels:
    """A model for each fold. It holds no rows, so it can be sent to wherever they are."""

    folds: Folds
    units: Expression
    response_of: Callable[[Rows], np.ndarray]
    means: dict[int, Callable[[UsableRows], np.ndarray]]  # of the folds that were fitted afresh
    combinations: OptionalArray  # of the others: what gives their errors from the shifted rows
    shift: OptionalArray
    failures: tuple[str, ...]  # why some folds have no model

    def __call__(self, rows: Rows) -> HeldOutRows:
        codes, observed = self.folds.of(rows.kept), self.response_of(rows)
        if self.combinations is None:
            predicted = np.full(len(codes), np.nan)
        else:
            predicted = observed - _combined(rows.matrix, self.combinations, codes, self.shift)
        for fold in self.means.keys() & np.unique(codes).tolist() if self.means else ():
            own = codes == fold
            predicted[own] = known_means(self.means[fold], rows.kept.without(~own, "other group"))
        found = HeldOutRows(rows.kept.numbers, codes, observed, predicted, rows.weights)
        return found.where(codes > 0) if self.folds.forward else found


@dataclass(frozen=True)
class HeldOutPredictions:
    stream: Stream
    models: FoldModels

    def fold(self, step: Callable[[HeldOutRows], Any]) -> Any:
        """The sum of `step` over the blocks, in one pass."""
        models = self.models
        return self.stream.fold(Reducer(lambda rows: step(models(rows))))


def folds_for(models: Sequence["Result"], stream: Stream, folds: int | str, seed: int) -> Folds:
    """Folds of the stream's rows that suit all these models."""
    effects = [effect for model in models for effect in model._effects]
    asked = [model.request.options for model in models]
    timed = any(model.design.scope.calendar for model in models)
    return validation_folds(stream.reader, folds, seed, Dependence.of(asked, timed, effects))


def held_out(
    model: "Result", stream: Stream, folds: Folds, in_own_units: bool = True
) -> HeldOutPredictions:
    """Fits each fold's model. `stream` is the model's `_rows_to_validate()`, or some of them.

    Least squares takes one pass for them all. It is fitted afresh only to undo its response, or
    where a fold holds nearly all that is known of some term.
    """
    stream, response = stream.having(folds.columns), model.design.formula.response
    units = own_units(response) if in_own_units else response
    estimate, combinations, shift = model._least_squares, None, None
    afresh = list(folds.held_out)
    if estimate and units == response and can_sum(estimate, folds):
        summed = FoldProducts.of(estimate, stream, folds)
        combinations, shift = summed.residual_combinations(), estimate.solution.shift
        afresh = [k for k in afresh if np.isnan(combinations[k, 0]) and summed.weights[k]]
    screen, means, failures = stream.reader.screen, {}, []
    weights_of = screen.weights_of if model.sample.weight_type == "precision" else lambda _: None
    for fold in afresh:
        training = replace(stream, reader=stream.reader.filtered(partial(folds.training, fold)))
        try:
            mean = mean_in(units, model._fitted_to(training), training)
            means[fold] = partial(_weighted, mean, weights_of)
        except FitlineError as refusal:
            failures.append(str(refusal))
    if len(failures) == len(folds.held_out):
        raise FitlineError(f"The model cannot be fitted without any one fold. {failures[-1]}")

    def response_of(rows: Rows) -> np.ndarray:
        values = rows.response if units == response else screen.scope.values(units, rows.kept)
        return np.asarray(values, float)

    models = FoldModels(folds, units, response_of, dict(means), combinations, shift, (*failures,))
    return HeldOutPredictions(stream, models)


def _weighted(
    mean: Mean, weights_of: Callable[[UsableRows], OptionalArray], kept: UsableRows
) -> np.ndarray:
    return mean(kept, weights_of(kept))


def _combined(
    matrix: Matrix, combinations: np.ndarray, codes: np.ndarray, shift: OptionalArray
) -> np.ndarray:
    """Each row times the combination of its own fold."""
    if len(combinations) > MOST_COMBINED:
        return np.einsum("ij,ji->i", combinations[codes], matrix.stack(shift))
    return matrix.combine(combinations, shift).take(codes * matrix.size + np.arange(matrix.size))

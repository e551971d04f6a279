"""Predictions in the units of the response's own column, where a log or a root can be undone."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from fitline.design.levels import UnknownLevel
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.engine import Reducer
from fitline.estimators.contract import MEAN
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import logarithm_in
from fitline.numerics.matrix import OptionalArray, times

if TYPE_CHECKING:
    from fitline.results.base import Result

Mean = Callable[[UsableRows, OptionalArray], np.ndarray]  # from rows and their precision weights


def own_units(response: Expression) -> Expression:
    """The column under a logarithm or a square root; else the response as it is."""
    inside = response
    if logarithm := logarithm_in(response):
        inside = logarithm.inside.core
    elif response.operator == "sqrt":
        inside = response.operands[0]
    return inside if inside.operator == "column" else response


def mean_in(units: Expression, model: "Result", training: Stream) -> Mean:
    """The model's prediction of `units`, smeared by the errors of its own rows (Duan, 1983)."""
    mean, response = model._mean(), model.design.formula.response
    if units == response:
        return lambda kept, _: mean(kept)
    if not (logarithm := logarithm_in(response)):
        variance = _mean_of(np.square, mean, training) if model._centre == MEAN else 0.0
        return lambda kept, _: np.maximum(mean(kept), 0) ** 2 + variance
    with suppress(FitlineError):  # a model without a smearing factor gets one for all its rows
        return model._unlogged_mean()
    lift = np.log(_mean_of(lambda errors: np.exp(logarithm.rate * errors), mean, training))
    return lambda kept, _: logarithm.undone(mean(kept), lift)


def _mean_of(
    function: Callable[[np.ndarray], np.ndarray],
    mean: Callable[[UsableRows], np.ndarray],
    stream: Stream,
) -> float:
    """The weighted mean of a function of the residuals."""
    design, screen = stream.design, stream.reader.screen

    def step(kept: UsableRows) -> np.ndarray:
        values = function(design.response(kept) - known_means(mean, kept))
        weights = times(~np.isnan(values), screen.weights_of(kept))
        return np.array([np.nansum(values * weights), weights.sum()])

    total, weight = stream.reader.fold(Reducer(step), design.width)
    return float(total / weight)


def known_means(mean: Callable[[UsableRows], np.ndarray], kept: UsableRows) -> np.ndarray:
    """With NaN for each row of a level that the model never saw."""
    found, known = np.full(kept.size, np.nan), np.ones(kept.size, bool)
    while known.any():
        try:
            found[known] = mean(kept.without(~known, "unknown level"))
            break
        except UnknownLevel as refusal:
            if not (at_fault := known & np.isin(kept.numbers, refusal.rows)).any():
                raise
            known &= ~at_fault
    return found

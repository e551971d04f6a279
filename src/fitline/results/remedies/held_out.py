"""How well two models predict rows that they were not fitted to, on the same folds and scale."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.design.folds import Folds, choose_folds
from fitline.design.reader import cluster_columns
from fitline.exceptions import FitlineError
from fitline.lazy import lazy
from fitline.methods import METHODS
from fitline.results.validation.held_out import HeldOutRows, held_out
from fitline.results.validation.units import own_units

if TYPE_CHECKING:
    from fitline.results.base import Result

FOLDS = 5
MOST_SCORED = 200_000  # rows, spread evenly over a longer table
FAR_BETTER = 0.25  # ratio of the median errors
BLOWN_UP = 3  # ratio of the RMSEs
CLEAR_GAIN = 1.5  # standard errors


class Scored(NamedTuple):
    """Held-out rows, in the order of their numbers."""

    numbers: np.ndarray
    observed: np.ndarray
    errors: np.ndarray
    weights: np.ndarray


class HeldOutChange(NamedTuple):
    """Two models' errors on the rows that both can predict."""

    before: float  # RMSE
    after: float
    typical: float  # the ratio of the median absolute errors, after to before
    gain: float  # the mean fall in squared error, in its standard errors
    absolute_gain: float  # the same for the absolute error, which no one row can set

    @property
    def serves_most_rows(self) -> bool:
        """Whether most errors fall far, and any rise in the RMSE rests on a row or two.

        A response that spans orders of magnitude has its RMSE set by its few largest values.
        """
        is_bounded = self.gain > -CLEAR_GAIN and self.after < BLOWN_UP * self.before
        return self.typical < FAR_BETTER and is_bounded

    def rises_by(self, share: float) -> bool:
        return self.after > (1 + share) * self.before


@dataclass(frozen=True)
class HeldOut:
    """Cross-validation on the folds of `start`, in the units of its response."""

    start: "Result"
    _known: dict["Result", Scored | None] = field(default_factory=dict)

    def change(
        self, before: "Result", after: "Result", unscored: Sequence[int] = ()
    ) -> HeldOutChange | None:
        """None if either model cannot predict held-out rows in these units."""
        if not ((old := self._scored(before)) and (new := self._scored(after))):
            return None
        common, i, j = np.intersect1d(old.numbers, new.numbers, return_indices=True)
        scored = ~np.isin(common, unscored)
        i, j = i[scored], j[scored]
        if not len(i):
            return None
        sizes, weights = np.abs([old.errors[i], new.errors[j]]), old.weights[i]
        with np.errstate(all="ignore"):
            unit = sizes[0].max() or 1.0
            rmse = unit * np.sqrt(np.average((sizes / unit) ** 2, axis=1, weights=weights))
            medians = np.median(sizes, axis=1)
            gains = [_gain(weights * (sizes / unit) ** power) for power in (2, 1)]
            return HeldOutChange(*map(float, (*rmse, medians[1] / medians[0], *gains)))

    @lazy
    def folds(self) -> Folds:
        """They follow a cluster, or else time, unless its levels' effects are absorbed."""
        options = self.start.request.options
        absorbed = {name for effect in self.start.design.formula.absorbed for name in effect}
        cluster = () if absorbed else options.cluster[:1]
        time = None if cluster or options.time in absorbed else options.time
        followed = replace(options, cluster=cluster, time=time, folds=FOLDS)
        reader = _as_chosen(self.start)._rows_to_validate().reader
        columns = [*cluster_columns(cluster, reader.table.header), time, options.unit]
        return choose_folds(reader.having(list(filter(None, columns))), followed)

    def _scored(self, model: "Result") -> Scored | None:
        if model not in self._known:
            self._known[model] = None
            # Instruments give up prediction on purpose, to remove a bias.
            if not (model.design.formula.instruments or model.request.options.by):
                with suppress(FitlineError), np.errstate(all="ignore"):
                    self._known[model] = self._cross_validated(model)
        return self._known[model]

    def _cross_validated(self, model: "Result") -> Scored | None:
        response, wanted = model.design.formula.response, self.start.design.formula.response
        # The error in a change is that of a prediction one step ahead.
        is_change = response.operator == "diff" and response.operands[0].text == wanted.text
        is_alike = is_change or response.text == wanted.text
        if not is_alike and own_units(response).text != wanted.text:
            return None
        chosen = _as_chosen(model)
        stream = chosen._rows_to_validate()
        predictions = held_out(chosen, stream, self.folds, in_own_units=not is_alike)
        parts = predictions.fold(partial(_thinned, -(-stream.reader.table.n_rows // MOST_SCORED)))
        table = np.concatenate(parts, axis=1)
        table = table[:, ~np.isnan(table).any(axis=0)]
        if not table.size:
            return None
        numbers, observed, predicted, weights = table[:, table[0].argsort()]
        errors = observed - predicted
        is_coded = METHODS[model.request.method].takes_classes and model is not self.start
        if is_coded and (plain := self._scored(self.start)):
            errors = (
                errors * np.ptp(plain.observed) / np.ptp(observed)
            )  # its two values became 0, 1
        return Scored(numbers, observed, errors, weights)


def _as_chosen(model: "Result") -> "Result":
    """Terms that a search chose are taken as given, as those of the remedies are."""
    if not model.request.selection:
        return model
    return replace(model, request=replace(model.request, selection=None))


def _gain(losses: np.ndarray) -> float:
    """The paired t statistic of the fall from the first model's losses to the second's."""
    falls = losses[0] - losses[1]
    return falls.mean() / falls.std() * np.sqrt(len(falls))


def _thinned(every: int, rows: HeldOutRows) -> list[np.ndarray]:
    weights = np.ones(len(rows.numbers)) if rows.weights is None else rows.weights
    table = np.array([rows.numbers, rows.observed, rows.predicted, weights], float)
    return [table[:, rows.numbers % every == 0]]

"""How well two models predict rows that they were not fitted to, on the same folds and scale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.design.folds import Folds, choose_folds
from fitline.design.prepare import prepare
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.engine import Reducer
from fitline.exceptions import FitlineError, from_rows
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import logarithm_in
from fitline.lazy import lazy
from fitline.methods import METHODS

if TYPE_CHECKING:
    from fitline.results.base import Result

FOLDS = 5
MOST_SCORED = 200_000  # rows, spread evenly over a longer table
SMEARED = 50  # quantiles of the errors, over which a transform is undone


class Scored(NamedTuple):
    """Held-out rows, in the order of their numbers."""

    numbers: np.ndarray
    observed: np.ndarray  # on the model's own scale
    errors: np.ndarray
    weights: np.ndarray


class HeldOutChange(NamedTuple):
    """Two models' errors on the rows that both can predict."""

    before: float  # RMSE
    after: float
    typical: float  # the ratio of the median absolute errors, after to before
    gain: float  # the mean fall in squared error, in its standard errors
    absolute_gain: float  # the same for the absolute error, which no one row can set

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
        return choose_folds(_stream_of(self.start).reader, followed)

    def _scored(self, model: "Result") -> Scored | None:
        if model not in self._known:
            self._known[model] = None
            # Instruments give up prediction on purpose, to remove a bias.
            if model._trainer() and not model.design.formula.instruments:
                with suppress(FitlineError), np.errstate(all="ignore"):
                    self._known[model] = self._cross_validated(model)
        return self._known[model]

    def _cross_validated(self, model: "Result") -> Scored | None:
        stream, train, folds = _stream_of(model), model._trainer(), self.folds
        if folds.grouping is not None:
            stream = stream.having(folds.grouping.names)
        reader, parts = stream.reader, []
        every = -(-reader.table.n_rows // MOST_SCORED)
        for fold in range(folds.count):
            others, own = (
                replace(stream, reader=reader.filtered(partial(_part, folds, fold, inside)))
                for inside in (False, True)
            )
            with suppress(FitlineError):  # without this fold the model cannot be fitted
                parts += _predicted(own, train(others), every) if train else []
        if not parts:
            return None
        table = np.concatenate(parts, axis=1)
        table = table[:, ~np.isnan(table).any(axis=0)]
        if not table.size:
            return None
        numbers, observed, predicted, weights = table[:, table[0].argsort()]
        response, wanted = model.design.formula.response, self.start.design.formula.response
        errors = _errors_in(wanted, response, observed, predicted)
        if errors is None:
            return None
        is_coded = METHODS[model.request.method].takes_classes and model is not self.start
        if is_coded and (plain := self._scored(self.start)):
            errors = (
                errors * np.ptp(plain.observed) / np.ptp(observed)
            )  # its two values became 0, 1
        return Scored(numbers, observed, errors, weights)


def _gain(losses: np.ndarray) -> float:
    """The paired t statistic of the fall from the first model's losses to the second's."""
    falls = losses[0] - losses[1]
    return falls.mean() / falls.std() * np.sqrt(len(falls))


def _stream_of(model: "Result") -> Stream:
    stream, _ = prepare(model.request, from_rows(model.source))
    return METHODS[model.request.method].coded(stream)


def _part(folds: Folds, fold: int, inside: bool, kept: UsableRows) -> UsableRows:
    """Rows are set aside after their lags are taken, so that a fold breaks no series."""
    return kept.without((folds.of(kept) == fold) != inside, "other group") if kept.size else kept


def _predicted(
    stream: Stream, mean: Callable[[UsableRows], np.ndarray], every: int
) -> list[np.ndarray]:
    design, screen = stream.design, stream.reader.screen

    def step(kept: UsableRows) -> list[np.ndarray]:
        weights = screen.weights_of(kept)
        weights = np.ones(kept.size) if weights is None else weights
        table = np.array([kept.numbers, design.response(kept), mean(kept), weights], float)
        return [table[:, kept.numbers % every == 0]]

    return stream.reader.fold(Reducer(step), design.width) or []


def _errors_in(
    wanted: Expression, response: Expression, observed: np.ndarray, predicted: np.ndarray
) -> np.ndarray | None:
    """The errors in `wanted`, of which `response` may be a log, a square root or a difference."""
    inside = response.operands[0].text if response.operands else None
    if response.text == wanted.text or (response.operator == "diff" and inside == wanted.text):
        return observed - predicted
    if inside != wanted.text:
        return None
    undone: Callable[[np.ndarray], np.ndarray]
    if logarithm := logarithm_in(response):

        def undone(values: np.ndarray) -> np.ndarray:
            return np.exp(logarithm.natural(values))  # what is added before the log cancels

    elif response.operator == "sqrt":
        undone = np.square
    else:
        return None
    # Duan's smearing: the mean of the undone value, not the undone mean.
    shocks = np.quantile(observed - predicted, (np.arange(SMEARED) + 0.5) / SMEARED)
    return undone(observed) - sum(undone(predicted + shock) for shock in shocks) / SMEARED

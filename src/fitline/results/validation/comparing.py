"""Cross-validates one model, or several on the same rows and folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.design.folds import Folds
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.exceptions import DataError, FitlineError
from fitline.formula.logarithms import holds_logarithm
from fitline.prediction.scores import OwnLoss
from fitline.request.validation import checked, checked_folds
from fitline.results.validation.held_out import HeldOutPredictions, folds_for, held_out
from fitline.results.validation.measures import CrossValidation, HeldOutSums, Scoring, differences
from fitline.results.validation.units import own_units
from fitline.wording import counted, quoted

if TYPE_CHECKING:
    from fitline.results.base import Result

OTHER_DATA = "The models were fitted to different data, so they have no held-out rows in common."


def cross_validated(
    fits: Sequence["Result"], folds: int | str = 10, seed: int = 0
) -> list[CrossValidation]:
    """Each model's errors on the same held-out rows, and how they differ from the first's.

    The models are trained on the rows that all can use, and scored on those that all can predict.
    """
    folds, seed = checked_folds(folds), checked("seed", seed)
    streams, unshared = _on_shared_rows([fit._rows_to_validate() for fit in fits], fits)
    units = [own_units(fit.design.formula.response) for fit in fits]
    if len(set(units)) > 1:
        names = quoted(dict.fromkeys(each.text for each in units))
        raise FitlineError(
            f"The models predict {names}, whose errors cannot be compared. Only the logarithm or "
            "square root of a column can be undone."
        )
    dealt = folds_for(fits, streams[0], folds, seed)
    predictions = [held_out(*pair, dealt) for pair in zip(fits, streams, strict=True)]
    weighted = len({fit.request.options.weights for fit in fits}) == 1
    compared_folds = dealt.count if len(fits) > 1 else 0
    steps = [Scoring(OwnLoss.of(fit.request), weighted, compared_folds) for fit in fits]
    sums, unpredicted = _scored_alike(predictions, steps)
    notes = _notes(fits, predictions, dealt, unshared, unpredicted)
    if not weighted:
        notes.append("The models' weights differ, so each held-out row counts alike.")
    found = []
    for own in sums:
        numbers: dict[str, Any] = vars(own.scored.score()) | {"n_dropped": unpredicted}
        numbers |= {
            name: float(loss / own.scored.errors.weight) for name, loss in own.losses.items()
        }
        if own is not sums[0]:
            numbers |= _differences(sums[0], own)
        if holds_logarithm(units[0]):
            numbers["mape"] = np.nan
        numbers |= {"folds": len(dealt.held_out), "units": units[0].text, "notes": tuple(notes)}
        found.append(CrossValidation(**numbers))
    return found


def _on_shared_rows(streams: list[Stream], fits: Sequence["Result"]) -> tuple[list[Stream], int]:
    """Also how many rows that cost. Where the models' rows differ, it takes a byte for each."""
    if len(sizes := {stream.reader.table.n_rows for stream in streams}) > 1:
        raise DataError(OTHER_DATA)
    if len(fits) == 1:
        return streams, 0
    has_search = any(fit.request.selection for fit in fits)  # whose rows have every candidate
    if len({fit.sample.row_checksum for fit in fits}) == 1 and not has_search:
        return streams, 0
    users = np.zeros(sizes.pop() + 1, np.min_scalar_type(len(fits)))
    for stream in streams:
        for numbers in stream.reader.map(lambda kept: kept.numbers, stream.design.width):
            users[numbers] += 1
    if users.max() < len(fits):
        raise DataError("The models have no row in common, so they cannot be compared.")
    unshared = np.flatnonzero((users > 0) & (users < len(fits)))
    return [_without(stream, unshared) for stream in streams], len(unshared)


def _without(stream: Stream, numbers: np.ndarray) -> Stream:
    if not len(numbers):
        return stream
    return replace(stream, reader=stream.reader.filtered(partial(_other_than, numbers)))


def _other_than(numbers: np.ndarray, kept: UsableRows) -> UsableRows:
    nearest = numbers.take(numbers.searchsorted(kept.numbers), mode="clip")
    return kept.without(nearest == kept.numbers, "other group")


def _scored_alike(
    predictions: list[HeldOutPredictions], steps: list[Scoring]
) -> tuple[list[HeldOutSums], int]:
    """The sums over the rows that every model can predict, and how many others there are."""
    sums = [own.fold(step) for own, step in zip(predictions, steps, strict=True)]
    unpredicted = max(own.n_unpredicted for own in sums)
    if unpredicted and len(sums) > 1:
        numbers = np.unique(np.concatenate([part for own in sums for part in own.unpredicted]))
        narrowed = [replace(own, stream=_without(own.stream, numbers)) for own in predictions]
        sums = [own.fold(step) for own, step in zip(narrowed, steps, strict=True)]
        unpredicted = len(numbers)
    if not (sums[0] and sums[0].scored.n):
        raise DataError(
            "No held-out row can be predicted: each has a level, or a mix of terms, that the other "
            f"folds lack. The folds were {predictions[0].models.folds.manner}."
        )
    return sums, unpredicted


def _differences(first: HeldOutSums, other: HeldOutSums) -> dict[str, float]:
    assert first.by_fold is not None and other.by_fold is not None
    ours, theirs = first.by_fold[-1], other.by_fold[-1]
    rounding = 1e-9 * (np.abs(ours).max() + first.by_fold[1].max())
    if (np.abs(ours - theirs) > rounding).any():
        raise DataError(f"{OTHER_DATA} Their responses differ, or are coded differently.")
    return differences(first.by_fold, other.by_fold)


def _notes(
    fits: Sequence["Result"],
    predictions: list[HeldOutPredictions],
    folds: Folds,
    unshared: int,
    unpredicted: int,
) -> list[str]:
    units = predictions[0].models.units.text
    notes = [
        f"Held-out errors are in `{units}`, over {len(folds.held_out):,} folds {folds.manner}."
    ]
    if unshared:
        notes.append(f"Left out {counted(unshared, 'row')} that only some of the models can use.")
    failures = [reason for own in predictions for reason in own.models.failures]
    if failures:
        notes.append(f"Could not fit the model of {counted(len(failures), 'fold')}. {failures[0]}")
    if unpredicted:
        notes.append(
            f"{counted(unpredicted, 'row')} could not be predicted from the other folds, as when a "
            "level occurs in only one, and went unscored."
        )
    if any(fit.repair_log and fit.repair_log.steps for fit in fits):
        notes.append("A repair saw all the rows, so the errors of its model are a little low.")
    return notes

"""Predictions by group for methods other than least squares: each group's own fit makes them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np

from fitline.checkup.findings import Checkup
from fitline.design.levels import Grouping
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.engine import Reducer, add
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.grouped.fitting import group_readers
from fitline.grouped.results import GroupResults
from fitline.inference.statistics import ErrorSums
from fitline.numerics.matrix import OptionalArray
from fitline.prediction.intervals import known_groups
from fitline.prediction.new_rows import COLUMNS, Predict
from fitline.request import Request
from fitline.results.fit import Fit
from fitline.results.one_group import fitted_again

MOST_CHECKED = 12  # groups
Members = Mapping[int, Fit]  # by position, for the groups that could be fitted


def learn_members(
    results: GroupResults, request: Request, stream: Stream
) -> tuple[Members, dict[str, float]]:
    """Each group's fit without its rows, and the mean errors of all the groups together."""
    members, sums = {}, []
    fitted = np.flatnonzero(~np.isnan(results.residual_lengths))
    alone = request.changed(by=None)
    for group, reader in group_readers(stream.reader, results.grouping, fitted, results.rows):
        fit = fitted_again(results, group, alone, replace(stream, reader=reader), None)
        sums.append(_error_sums(fit.estimate))
        members[group] = fit._unchecked().detached()
    return members, reduce(add, sums).means() if sums else {}


def check_members(results: GroupResults, request: Request, stream: Stream) -> Checkup:
    """The largest groups are checked, since a fault shows best in them and matters most."""
    from fitline.checkup.other_fits.groups import combined

    fitted = np.flatnonzero(~np.isnan(results.residual_lengths))
    largest = np.sort(fitted[np.argsort(-results.n[fitted], kind="stable")[:MOST_CHECKED]])
    checkups, alone = {}, request.changed(by=None)
    for group, reader in group_readers(stream.reader, results.grouping, largest, results.rows):
        fit = fitted_again(results, group, alone, replace(stream, reader=reader), None)
        with suppress(FitlineError):
            checkups[results.labels[group]] = fit.check()
    return combined(checkups, len(results.grouping), request)


def _error_sums(estimate: Estimate) -> ErrorSums:
    screen = estimate.stream.reader.screen

    def step(block: Residuals) -> ErrorSums:
        return ErrorSums.of(block.raw, block.rows.response, screen.weights_of(block.rows.kept))

    return estimate.fold(Reducer(step))


def members_predictor(
    members: Members, grouping: Grouping, level: float, original_units: bool
) -> Predict:
    predictors = {group: fit._predictor(level, original_units) for group, fit in members.items()}

    def predict(kept: UsableRows, weights: OptionalArray) -> dict[str, np.ndarray]:
        columns = {name: np.full(kept.size, np.nan) for name in COLUMNS}
        columns["extrapolated"] = np.zeros(kept.size, bool)
        for group, at, rows in _split(grouping, kept):
            if group in predictors:
                own = predictors[group](rows, None if weights is None else weights[at])
                for name, values in own.items():
                    columns[name][at] = values
        return columns

    return predict


def members_mean(members: Members, grouping: Grouping) -> Callable[[UsableRows], np.ndarray]:
    means = {group: fit._mean() for group, fit in members.items()}

    def mean(kept: UsableRows) -> np.ndarray:
        found = np.full(kept.size, np.nan)
        for group, at, rows in _split(grouping, kept):
            if group in means:
                found[at] = means[group](rows)
        return found

    return mean


def _split(grouping: Grouping, kept: UsableRows) -> Iterator[tuple[int, np.ndarray, UsableRows]]:
    """Each group that is present, with the places of its rows and the rows themselves."""
    codes = known_groups(grouping, kept)
    order = np.argsort(codes, kind="stable")
    for at in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        yield int(codes[at[0]]), at, kept.take(at)

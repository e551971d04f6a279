"""The last rows of each series: all that a forecast needs of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.design.levels import Levels
from fitline.design.reader import Reader, changed_error
from fitline.design.scope import missing_in
from fitline.design.screen import Screen, UsableRows
from fitline.design.series.history import History
from fitline.design.series.learning import learn_calendar
from fitline.design.series.shifting import Needs
from fitline.engine import Reducer
from fitline.exceptions import DataError
from fitline.options import Options
from fitline.prediction.forecasting.demands import Demands
from fitline.prediction.forecasting.timing import Clock
from fitline.sources.table import Coded, Column, joined

MOST_STEPS = 1000


class Entries(NamedTuple):
    """The known values of one column, each with its series and period."""

    series: np.ndarray
    periods: np.ndarray
    values: Column

    def only(self, chosen: np.ndarray) -> "Entries":
        values = self.values[chosen]
        values = values.compacted() if isinstance(values, Coded) else np.asarray(values)
        return Entries(self.series[chosen], self.periods[chosen], values)

    @staticmethod
    def of(pieces: Sequence["Entries"]) -> "Entries":
        series, periods, values = zip(*pieces, strict=True)
        return Entries(np.concatenate(series), np.concatenate(periods), joined(values))


@dataclass(frozen=True)
class Recent:
    """A series ends at the last row that has a response and passes the filter.

    The rows after that which also pass it hold future predictors.
    """

    clock: Clock
    units: Levels | None
    ends: np.ndarray  # the last period of each series
    columns: dict[str, Entries]
    weights: np.ndarray  # the precision weight of each series' last fitted row

    def until(self, period: int, response: str) -> "Recent":
        """The series that were observed at an earlier period, as they then stood."""
        past = self.columns[response].only(self.columns[response].periods <= period)
        ends = np.full(len(self.ends), period)
        return replace(self, ends=ends, columns=self.columns | {response: past})

    def series(self, name: str, series: int) -> tuple[np.ndarray, np.ndarray]:
        """One series' periods up to its end, and its numbers there, with NaN in the gaps."""
        _, periods, values = self.columns[name].only(self.columns[name].series == series)
        if isinstance(values, Coded) or not len(periods):
            return periods[:0], np.empty(0)
        filled = np.full(periods[-1] - periods[0] + 1, np.nan)
        filled[periods - periods[0]] = values
        return np.arange(periods[0], periods[-1] + 1), filled


def learn_recent(
    fitted: Reader, whole: Reader, options: Options, demands: Demands, more: int, filtered: bool
) -> Recent:
    """`whole` has all the table's rows. `more` periods are kept before those that are needed."""
    scope, where = fitted.screen.scope, fitted.screen.where
    calendar = scope.calendar or learn_calendar(whole.table, whole.engine, options)
    calendar.times_of(np.zeros(1))  # refuses times that cannot be continued
    clock = Clock(calendar, options.unit)
    if calendar.time is None:
        table = History(Needs({}, True), calendar, calendar).added_to(whole.table, whole.engine)
        whole = replace(whole, table=table)
    units = fitted.levels([clock.unit])[0] if clock.unit else None

    def placed(kept: UsableRows) -> tuple[np.ndarray, np.ndarray]:
        return series_of(clock, units, kept), clock.periods(kept)

    screen, depths = fitted.screen, demands.depths(more)
    observed = Screen(scope, (*clock.keys, demands.response), where)
    last = Reducer(lambda kept: _latest(*placed(kept), np.zeros(kept.size)), _later)
    ends = replace(whole, screen=observed, filters=()).fold(last)[1]
    if len(ends) != (len(units) if units else 1):
        raise changed_error(whole.table)
    weights = np.ones(len(ends))
    if demands.is_weighted:
        last = Reducer(lambda kept: _latest(*placed(kept), screen.weights_of(kept)), _later)
        weights = replace(whole, screen=screen, filters=()).fold(last)[2]
    if calendar.stepping == "distinct" and not scope.calendar and not more:
        first = max(int(ends.min()) - max(depths.values()), 0)  # a saved model needs no others
        clock, ends = clock.since(first), ends - first

    def step(kept: UsableRows) -> dict[str, list[Entries]]:
        series, periods = placed(kept)
        back = ends[series] - periods
        passes = scope.values(where, kept) == 1 if where else True
        wanted = (series >= 0) & ((back >= 0) | (passes & (back >= -MOST_STEPS - demands.reach)))
        return {
            name: [known(Entries(series, periods, kept.columns[name]), wanted & (back < depth))]
            for name, depth in depths.items()
        }

    keys = Screen(scope, clock.keys, where if filtered else None)
    pieces = replace(whole, screen=keys, filters=()).fold(Reducer(step))
    columns = {name: _in_order(Entries.of(own)) for name, own in pieces.items()}
    _require_one_row_each(columns[demands.response], clock)
    return Recent(clock, units, ends, columns, weights)


def series_of(clock: Clock, units: Levels | None, kept: UsableRows) -> np.ndarray:
    """The series of each row, or -1 for one that was not fitted."""
    if units is None or clock.unit is None:
        return np.zeros(kept.size, int)
    return units.encode(kept.columns[clock.unit]).astype(int)


def known(entries: Entries, wanted: np.ndarray) -> Entries:
    gaps = missing_in(entries.values)
    return entries.only(wanted if gaps is None else wanted & ~gaps)


def _latest(
    series: np.ndarray, periods: np.ndarray, values: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """Each series that is present, its last period, and the value there."""
    order = np.lexsort((periods, series))
    last = order[np.diff(series[order], append=-2) != 0]
    last = last[series[last] >= 0]
    return series[last], periods[last], np.asarray(values)[last]


def _later(left: tuple[np.ndarray, ...], right: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return _latest(*map(np.concatenate, zip(left, right, strict=True)))


def _in_order(entries: Entries) -> Entries:
    """Sorted, with no label that the rows lack, so that a saved model shows nothing of others."""
    series, periods, values = entries.only(np.lexsort((entries.periods, entries.series)))
    if isinstance(values, Coded):
        used, codes = np.unique(values.codes, return_inverse=True)
        values = Coded(codes, tuple(values.labels[code] for code in used.tolist()))
    return Entries(series, periods, values)


def _require_one_row_each(entries: Entries, clock: Clock) -> None:
    if len(twice := repeated(entries)):
        raise DataError(
            "A forecast needs one row for each time, but several rows have "
            f"{clock.label(entries.periods[twice[0]])}. For a panel, name the column of its series "
            "with unit= (--unit)."
        )


def repeated(entries: Entries) -> np.ndarray:
    """The places of the entries that share their series and period with another."""
    order = np.lexsort((entries.periods, entries.series))
    same = (np.diff(entries.series[order]) == 0) & (np.diff(entries.periods[order]) == 0)
    return order[1:][same]

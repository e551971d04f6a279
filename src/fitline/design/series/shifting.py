"""Gives rows the values that their series had some periods before or after.

A lag of an expression is that expression of lagged columns. So a block gains one hidden column for
each column and distance, and from then on rows can be filtered, sampled and reordered freely.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Seen, label_of
from fitline.design.series.calendar import Calendar
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.sources.table import Coded, Column
from fitline.wording import listed

MAX_LAG = 10_000  # periods, however the calls are nested
PERIOD = "\0period"
Columns = Mapping[str, Column]


def shifted_name(name: str, back: int) -> str:
    """The hidden column that holds `name` as it was `back` periods before."""
    return f"\0{back}\0{name}" if back else name


def source_name(back: int) -> str:
    """The hidden column of the row numbers that those values came from, with 0 for none."""
    return f"\0{back}"


class Needs(NamedTuple):
    """What some expressions need besides each row's own values."""

    columns: dict[int, tuple[str, ...]]  # by how many periods back; a lead is negative
    periods: bool  # whether they need each row's period

    @staticmethod
    def of(expressions: Iterable[Expression | None]) -> "Needs | None":
        """None if they have no lag, lead, difference, trend or season."""
        columns: dict[int, tuple[str, ...]] = {}
        periods = is_timed = False
        for expression in filter(None, expressions):
            for part, back in expression.dated_parts():
                periods |= part.function.counts_periods
                is_timed |= part.function.moves_in_time
                names = columns.setdefault(back, ())
                if part.operator == "column" and part.value not in names:
                    columns[back] = (*names, part.value)
        columns.pop(0, None)
        return Needs(columns, periods) if is_timed or periods else None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.columns.values() for name in names))

    @property
    def before(self) -> int:
        """The most periods that are needed before a row."""
        return max([0, *self.columns])

    @property
    def after(self) -> int:
        return -min([0, *self.columns])


@dataclass(frozen=True)
class Earlier(Mapping[str, Column]):
    """Rows as they were `back` periods before. It serves as both the rows and their columns."""

    own: Any
    back: int

    @staticmethod
    def of(rows: Any, back: int) -> Any:
        if isinstance(rows, Earlier):
            rows, back = rows.own, rows.back + back
        return Earlier(rows, back) if back else rows

    @property
    def columns(self) -> Columns:
        return self

    @property
    def size(self) -> int:
        return int(self.own.size)

    @property
    def numbers(self) -> np.ndarray:
        return np.asarray(self.own.columns[source_name(self.back)])

    def __getitem__(self, name: str) -> Column:
        if name == PERIOD:
            return np.asarray(self.own.columns[PERIOD]) - self.back
        return self.own.columns[shifted_name(name, self.back)]

    def __iter__(self) -> Iterator[str]:
        return (
            name for name in self.own.columns if shifted_name(name, self.back) in self.own.columns
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)


def lacks_history(expression: Expression, rows: Any) -> np.ndarray:
    """Which rows need a period for which their series has no row."""
    lacking = np.zeros(rows.size, bool)
    for back in {back for part, back in expression.dated_parts() if not part.operands} - {0}:
        lacking |= rows.columns[source_name(back)] == 0
    return lacking


def series_codes(calendar: Calendar, columns: Columns, size: int) -> np.ndarray:
    """A number for each row's series, or -1 if its unit or group is missing."""
    codes = np.zeros(size, np.int64)
    for at, name in enumerate(calendar.series):
        own = _codes(columns[name])
        if at:
            pairs = codes * (own.max(initial=0) + 1) + own
            own = np.where((codes < 0) | (own < 0), -1, _codes(pairs))
        codes = own
    return codes


def _codes(column: Column) -> np.ndarray:
    if isinstance(column, Coded):
        return column.codes.astype(np.int64)
    known = ~np.isnan(column)
    codes = np.full(len(column), -1)
    if known.any():
        present = column if known.all() else column[known]
        codes[known] = Seen(present).levels("number").encode(present)
    return codes


def places_in_series(series: np.ndarray) -> np.ndarray:
    """How many rows of its own series come before each row."""
    order = np.argsort(series, kind="stable")
    ordered, places = series[order], np.empty(len(series))
    places[order] = np.arange(len(series)) - ordered.searchsorted(ordered)
    return places


def is_placed(series: np.ndarray, periods: np.ndarray) -> np.ndarray:
    return (series >= 0) & (abs(periods) < 2**62) & (periods == np.rint(periods))


def shifted_columns(
    needs: Needs, calendar: Calendar, columns: Columns, periods: np.ndarray, numbers: np.ndarray
) -> dict[str, Column]:
    """The hidden columns of rows in any order, given their periods and their row numbers."""
    size = len(periods)
    if not needs.columns:
        return {}
    series = series_codes(calendar, columns, size)
    placed = is_placed(series, periods)
    rows = np.flatnonzero(placed)
    if len(rows) < size:
        series, periods = series[rows], periods[rows]
    keys = _keys(series, periods.astype(np.int64), max(needs.before, needs.after))
    if not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        keys, rows = keys[order], rows[order]
        if (repeats := np.flatnonzero(keys[1:] == keys[:-1])).size:
            first = repeats[numbers[rows[repeats + 1]].argmin()]
            raise _repeat_error(calendar, columns, rows[first : first + 2], numbers)
    hidden: dict[str, Column] = {}
    for back, names in needs.columns.items():
        found = _positions(keys, back)
        sources = np.full(size, -1)
        sources[rows] = np.where(found < 0, -1, rows.take(found))
        absent = np.flatnonzero(sources < 0)
        hidden[source_name(back)] = _taken(numbers, sources, absent, 0)
        for name in names:
            column = columns[name]
            hidden[shifted_name(name, back)] = (
                Coded(_taken(column.codes, sources, absent, -1), column.labels)
                if isinstance(column, Coded)
                else _taken(np.asarray(column, float), sources, absent, np.nan)
            )
    return hidden


def _keys(series: np.ndarray, periods: np.ndarray, reach: int) -> np.ndarray:
    """One number for each row, such that series lie further apart than any lag reaches."""
    if not len(periods):
        return periods
    periods = periods - periods.min()
    if (int(periods.max()) + reach + 1) * (int(series.max()) + 1) >= 2**62:
        distinct, places = np.unique(periods, return_inverse=True)
        periods = np.append(0, np.diff(distinct).clip(max=reach + 1).cumsum())[places]
    return series * (int(periods.max()) + reach + 1) + periods


def _positions(keys: np.ndarray, back: int) -> np.ndarray:
    """Where each key less `back` is, or -1. Without gaps it is `back` places before."""
    wanted, last = keys - back, len(keys) - 1
    found = np.arange(-back, len(keys) - back).clip(0, max(last, 0))
    others = np.flatnonzero(keys.take(found) != wanted)
    nearest = keys.searchsorted(wanted[others]).clip(max=last)
    found[others] = np.where(keys[nearest] == wanted[others], nearest, -1)
    return found


def _taken(values: np.ndarray, sources: np.ndarray, absent: np.ndarray, gap: float) -> np.ndarray:
    taken = values.take(sources)
    taken[absent] = gap
    return taken


def _repeat_error(
    calendar: Calendar, columns: Columns, rows: np.ndarray, numbers: np.ndarray
) -> DataError:
    def shown(name: str) -> str:
        column = columns[name]
        if isinstance(column, Coded):
            return column.labels[column.codes[rows[0]]]
        is_date = name == calendar.time and calendar.is_date
        return label_of(column[rows[0]].item(), "date" if is_date else "number")

    first, second = sorted(numbers[rows])
    shared = listed(f"`{name}` {shown(name)}" for name in calendar.columns)
    way_out = (
        "Remove or combine the repeats."
        if calendar.series
        else "If the table holds several series, name their column with unit= (--unit)."
    )
    return DataError(
        f"Rows {first} and {second} both have {shared}, and lags need one row for each period of "
        f"a series. {way_out}"
    )

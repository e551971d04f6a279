"""How times are counted in periods, and how they go on past the last of them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fitline.design.series import dates
from fitline.design.series.dates import DAY
from fitline.exceptions import DataError
from fitline.sources.table import Coded, Column, Field
from fitline.sources.values.calendars import in_utc

Stepping = Literal["rows", "number", "months", "yyyymm", "even", "distinct", "labels"]
ON_THE_STEP = 0.02  # of a period: 1949.083 is February, though it is not 1949 + 1/12


@dataclass(frozen=True, eq=False)
class Calendar:
    """The periods of a table. Its first time is period 0, and its last is period `count - 1`.

    | `stepping` | A period is                          | `origin` and `step` are in |
    | rows       | a row of its series; there is no time | rows                       |
    | number     | a step of a numeric time              | the column's units         |
    | months     | 1, 3, 12 or some other months         | months since 1970          |
    | yyyymm     | the same, for numbers such as 202401  | months since 1970          |
    | even       | the one interval between the dates    | milliseconds since 1970    |
    | distinct   | each of `times`, and then `step`      | milliseconds, or own units |
    | labels     | each of `labels`                      | positions                  |

    Times go in and come out as a column holds them, so dates are days since 1970-01-01 in UTC.
    The next h times are `calendar.times_of(calendar.count + np.arange(h))`.
    """

    time: str | None
    series: tuple[str, ...]  # the columns that no lag crosses: the groups and the unit
    stepping: Stepping
    count: int
    origin: int | float = 0
    step: int | float = 1
    cycle: int | None = None  # the periods in a year, a week or a day, if the step implies one
    is_date: bool = False
    day: float = 0.0  # for months: days into the month, where 30 or more is its last day
    weekdays: tuple[int, ...] = ()  # those on which a daily series goes on; Monday is 1
    times: np.ndarray = field(default_factory=lambda: np.empty(0))
    labels: tuple[str, ...] = ()
    clock: Field | None = None  # the time column, if it has a zone

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that place a row."""
        return (*self.series, *filter(None, [self.time]))

    def periods_of(self, column: Column) -> np.ndarray:
        """The period of each time: NaN if it is missing, and a fraction between two periods."""
        if self.stepping == "labels":
            assert isinstance(column, Coded)
            places = {label: float(at) for at, label in enumerate(self.labels)}
            found = [places.get(label, np.nan) for label in column.labels]
            return np.array([*found, np.nan]).take(column.codes)
        ticks = self.ticks_of(column)
        if self.stepping == "distinct":
            return self._among_times(ticks)
        if ticks.dtype.kind != "f":
            return (ticks.astype(np.int64, copy=False) - self.origin) / self.step
        periods = (ticks.astype(float, copy=False) - self.origin) / self.step
        if self.step >= 1:
            return periods
        return np.where(abs(periods - np.rint(periods)) < ON_THE_STEP, np.rint(periods), periods)

    def times_of(self, periods: np.ndarray) -> np.ndarray:
        """The time of each whole period. Without a time column it is the row's number, from 1."""
        periods = np.asarray(periods, np.int64)
        if self.stepping == "labels":
            raise DataError(f"`{self.time}` is text, so its next values are unknown. Use dates.")
        if self.stepping == "rows":
            return periods + 1
        ticks = self.origin + self.step * periods
        if self.stepping == "distinct":
            inside = periods.clip(0, self.count - 1)
            ticks = self._moved(self.times[inside], periods - inside)
        if self.stepping == "yyyymm":
            return (1970 + ticks // 12) * 100 + ticks % 12 + 1
        if not self.is_date:
            return ticks
        days = ticks / DAY
        if self.stepping == "months":
            last = dates.first_of_month(ticks + 1) - 1 + self.day % 1
            days = np.minimum(dates.first_of_month(ticks) + self.day, last)
        return in_utc(days, self.clock) if self.clock and self._follows_clock else days

    def seasons_of(self, column: Column) -> np.ndarray:
        """Each time's place in the cycle, from 1: its month, quarter, week, weekday or hour."""
        assert self.cycle
        if self.stepping == "yyyymm":
            return 1 + np.floor(self.ticks_of(column) % 12 / self.step)
        if not self.is_date:
            return 1 + (self.periods_of(column) + round(self.origin / self.step)) % self.cycle
        days = dates.on_the_clock(np.asarray(column), self.clock)
        if self.stepping == "months":
            return 1 + np.floor((dates.month(days) - 1) / self.step)
        if self.step < DAY:
            return 1 + np.floor(dates.milliseconds(days) % DAY / self.step)
        return dates.weekday(days) if self.step == DAY else dates.week(days)

    def ticks_of(self, column: Column) -> np.ndarray:
        """The times in the units of `origin`."""
        values = as_numbers(column)
        if self.stepping == "yyyymm":
            return months_in_digits(values)
        if not self.is_date:
            return values
        days = dates.on_the_clock(values, self.clock if self._follows_clock else None)
        is_monthly = self.stepping == "months"
        return dates.months_since_1970(days) if is_monthly else dates.milliseconds(days)

    @property
    def _follows_clock(self) -> bool:
        """Days follow the local clock through its changes. Hours just elapse."""
        return self.stepping == "months" or self.step >= DAY

    def _among_times(self, ticks: np.ndarray) -> np.ndarray:
        nearest = ticks.clip(self.times[0], self.times[-1])
        beyond = (ticks - nearest) / self.step
        if self.weekdays and (outside := np.isfinite(beyond) & (beyond != 0)).any():
            start, end = _as_dates(nearest[outside]), _as_dates(ticks[outside])
            beyond[outside] = np.busday_count(start, end, self._week)
        return np.interp(nearest, self.times, np.arange(self.count)) + beyond

    def _moved(self, ticks: np.ndarray, periods: np.ndarray) -> np.ndarray:
        if not self.weekdays:
            return ticks + self.step * periods
        days = np.busday_offset(_as_dates(ticks), periods, weekmask=self._week)
        return days.astype(np.int64) * DAY + ticks % DAY

    @property
    def _week(self) -> list[bool]:
        return [day in self.weekdays for day in range(1, 8)]


def _as_dates(ticks: np.ndarray) -> np.ndarray:
    return (ticks // DAY).astype(np.int64).astype("datetime64[D]")


def months_in_digits(numbers: np.ndarray) -> np.ndarray:
    """The months since 1970 of numbers such as 202401; NaN for one that names no month."""
    years, months = np.divmod(numbers, 100)
    return np.where((months >= 1) & (months <= 12), (years - 1970) * 12 + months - 1, np.nan)


def as_numbers(column: Column) -> np.ndarray:
    """A column of times, where levels that are all digits stand for their numbers."""
    if not isinstance(column, Coded):
        return column
    numbers = [float(label) if label.isdecimal() else np.nan for label in column.labels]
    return np.array([*numbers, np.nan]).take(column.codes)

"""The calendar as a forecast uses it: for rows' periods, and to show the times ahead."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.screen import ROW_NUMBERS, UsableRows
from fitline.design.series import dates
from fitline.design.series.calendar import Calendar
from fitline.design.series.shifting import PERIOD, shifted_name, source_name
from fitline.sources.table import Block, Column


@dataclass(frozen=True)
class Clock:
    calendar: Calendar
    unit: str | None

    @property
    def time(self) -> str | None:
        return self.calendar.time

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that place a row."""
        return tuple(filter(None, [self.unit, self.time]))

    def periods(self, kept: UsableRows) -> np.ndarray:
        if self.time is None:
            return np.asarray(kept.columns[PERIOD]).astype(np.int64)
        return np.floor(self.calendar.periods_of(kept.columns[self.time])).astype(np.int64)

    def shown(self, periods: np.ndarray) -> np.ndarray:
        """Each period's number, day or moment, the last two as the column's own clock has them."""
        calendar, times = self.calendar, self.calendar.times_of(periods)
        if not calendar.is_date:
            return times
        ticks = dates.milliseconds(dates.on_the_clock(times, calendar.clock)).astype(np.int64)
        is_daily = calendar.stepping == "months" or calendar.step >= dates.DAY
        moments = ticks.astype("datetime64[ms]")
        whole = is_daily and not (ticks % dates.DAY).any()
        return moments.astype("datetime64[D]") if whole else moments

    def column(self, name: str, periods: np.ndarray) -> pl.Series:
        """The periods' times. Those of a column with a zone are moments, and keep a named zone."""
        if (field := self.calendar.clock) is None:
            return pl.Series(name, self.shown(periods))
        ticks = dates.milliseconds(self.calendar.times_of(periods)).astype(np.int64)
        zone = field.zone if field.zone in available_timezones() else "UTC"
        return pl.Series(name, ticks).cast(pl.Datetime("ms", zone))

    def label(self, period: int) -> str:
        (time,) = self.shown(np.array([period]))
        text = f"{time:.7g}" if time.dtype.kind == "f" and abs(time) < 1e6 else str(time)
        return f"`{self.time}` {text.removesuffix('.000')}" if self.time else f"row {text}"

    def since(self, period: int) -> "Clock":
        """Uneven times from this one on, which becomes period 0."""
        times = self.calendar.times[period:]
        return self._of_times(times)

    def through(self, column: Column) -> "Clock":
        """Uneven times go on through these later ones, so that a holiday is no gap."""
        calendar = self.calendar
        if calendar.stepping != "distinct":
            return self
        ticks = calendar.ticks_of(column)
        times = np.append(calendar.times, np.unique(ticks[ticks > calendar.times[-1]]))
        return self._of_times(times)

    def _of_times(self, times: np.ndarray) -> "Clock":
        calendar = replace(self.calendar, times=times, count=len(times), origin=float(times[0]))
        return Clock(calendar, self.unit)


def rows_of(
    design: Design, read: Callable[[str, int], Column], periods: np.ndarray, number: int
) -> UsableRows:
    """Rows for any expression of the design, given each column as it was some periods back."""
    formula, size = design.formula, len(periods)
    variables = [formula.response, *formula.predictors, *formula.offsets, *formula.slope_variables]
    parts = [pair for variable in variables for pair in variable.dated_parts()]
    keys = [name for effect in formula.absorbed for name in effect]
    if (calendar := design.scope.calendar) and calendar.time:
        keys.append(calendar.time)
    pairs = {(part.value, back) for part, back in parts if part.operator == "column"}
    pairs |= {(name, 0) for name in keys}
    columns = {shifted_name(name, back): read(name, back) for name, back in pairs}
    if design.preparation:
        columns = design.preparation.applied(columns)
    numbers = np.full(size, number)
    columns |= {source_name(back): numbers for _, back in parts if back}
    columns |= {PERIOD: periods.astype(float), ROW_NUMBERS: numbers}
    return UsableRows.all_of(Block(columns, 0, size))

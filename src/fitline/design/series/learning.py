"""Works out a table's calendar from all its times, before any row is filtered or dropped."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.levels import Seen
from fitline.design.series import dates
from fitline.design.series.calendar import ON_THE_STEP, Calendar, as_numbers, months_in_digits
from fitline.design.series.dates import DAY
from fitline.design.time import require_year_first
from fitline.engine import Engine, Reducer
from fitline.exceptions import DataError
from fitline.options import Options
from fitline.sources.table import Block, Coded, Table

SAME_DAY = 4  # days by which monthly dates may wander, as the last working day does


def learn_calendar(table: Table, engine: Engine, options: Options) -> Calendar:
    """The calendar of a table that holds the columns of `time`, `unit` and `by`.

    A design that has lags, a trend or a season already keeps it, as `design.scope.calendar`.
    """
    series = tuple(dict.fromkeys([*options.by, *filter(None, [options.unit])]))
    time = options.time
    calendar = Calendar(time, series, "rows", table.n_rows)
    if time is None:
        return calendar
    field = table.fields[time]
    if field.kind == "text":
        labels = _labels(table, engine, time)
        if not all(map(str.isdecimal, labels)):
            if not field.ordered:
                require_year_first(time, labels)
            return replace(calendar, stepping="labels", count=len(labels), labels=labels)
    clock = field if field.zone or field.offsets else None
    calendar = replace(calendar, is_date=field.kind == "date", clock=clock)

    def fold(step: Callable[[np.ndarray], Any]) -> Any:
        def on_block(block: Block) -> Any:
            times = as_numbers(block.columns[time])
            times = times[np.isfinite(times)] if times.dtype.kind == "f" else times
            return step(times) if len(times) else None

        return _required(engine.fold(Reducer(on_block), table, 1), time)

    # Most calendars follow from a few numbers for each block, which keeps memory flat.
    if not calendar.is_date:
        if all(spans := fold(lambda times: [_span(times)])):
            counted = _stepping_through(spans, replace(calendar, stepping="number"))
            if not _may_be_months(spans):
                return counted
            numbers = fold(Seen).levels("number").numbers.astype(float)
            return _of_digits(numbers, calendar) or counted
        return _of_fractions(fold(Seen).levels("number").numbers.astype(float), calendar)
    spans = fold(lambda days: [_unbroken_span(dates.milliseconds(days))])
    if all(spans):
        even = _stepping_through(spans, replace(calendar, stepping="even"))
        if even.step < DAY and even.count > 1 and _leave_no_gap(spans, even.step):
            return replace(even, cycle=_cycle_of(even.step))
    return _of_dates(fold(Seen).levels("date").numbers.astype(float), calendar)


def for_new_rows(calendar: Calendar, table: Table, engine: Engine) -> Calendar:
    """The calendar by which new rows find their lags: uneven times gain those of the new rows."""
    if calendar.stepping != "distinct" or not table.n_rows:
        return calendar
    step = Reducer(lambda block: [np.unique(calendar.ticks_of(block.columns[calendar.time or ""]))])
    times = np.unique(np.concatenate([calendar.times, *engine.fold(step, table, 1)]))
    times = times[np.isfinite(times)]
    return replace(calendar, times=times, count=len(times))


def _required(found: Any, time: str) -> Any:
    if not found:
        raise DataError(f"The time column `{time}` is missing in every row.")
    return found


def _labels(table: Table, engine: Engine, time: str) -> tuple[str, ...]:
    def step(block: Block) -> Seen:
        column = block.columns[time]
        assert isinstance(column, Coded)
        return Seen(column[column.codes >= 0])

    field = table.fields[time]
    texts = engine.fold(Reducer(step), table, 1).levels("text", field).texts
    return _required(texts if field.ordered else tuple(sorted(texts)), time)


Span = tuple[int, int, int]  # the least, the greatest, and the greatest step that reaches all


def _span(times: np.ndarray) -> Span | None:
    """None unless the times are whole numbers."""
    whole = times.astype(np.int64, copy=False)
    if times.dtype.kind == "f" and not np.array_equal(whole, times):
        return None
    low, steps = int(whole.min()), np.diff(whole)
    return low, int(whole.max()), 1 if (steps == 1).any() else int(np.gcd.reduce(steps))


def _unbroken_span(ticks: np.ndarray) -> Span | None:
    ticks = np.unique(ticks)
    return _span(ticks) if len(np.unique(np.diff(ticks))) < 2 else None


def _stepping_through(spans: Any, calendar: Calendar) -> Calendar:
    lows, highs, steps = np.array(spans).T
    origin = int(lows.min())
    step = int(np.gcd.reduce([*steps, *(lows - origin)])) or 1
    return replace(
        calendar, origin=origin, step=step, count=(int(highs.max()) - origin) // step + 1
    )


def _leave_no_gap(spans: list[Span], step: float) -> bool:
    lows, highs, steps = np.array(sorted(spans)).T
    reached = np.maximum.accumulate(highs)[:-1]
    return bool(np.isin(steps, (0, step)).all() and (lows[1:] <= reached + step).all())


def _may_be_months(spans: list[Span]) -> bool:
    return all(190001 <= low <= high <= 210012 for low, high, _ in spans)


def _of_digits(numbers: np.ndarray, calendar: Calendar) -> Calendar | None:
    """The calendar of months written as 202401. With no part above 4, they may be quarters."""
    months = months_in_digits(numbers)
    if np.isnan(months).any() or (numbers % 100).max() <= 4:
        return None
    return _through_months(months, replace(calendar, stepping="yyyymm"))


def _through_months(months: np.ndarray, calendar: Calendar) -> Calendar:
    found = _stepping_through([_span(months)], calendar)
    return replace(found, cycle=12 // int(found.step) if found.step in (1, 2, 3, 4, 6) else None)


def _of_fractions(times: np.ndarray, calendar: Calendar) -> Calendar:
    """Years with a fraction, such as 1950.25, go by halves, quarters or months."""
    for cycle in (2, 4, 12):
        periods = np.rint(times * cycle)
        if abs(times * cycle - periods).max() < ON_THE_STEP and 1 in np.diff(periods):
            origin, count = float(periods[0] / cycle), int(periods[-1] - periods[0]) + 1
            return replace(
                calendar, stepping="number", origin=origin, step=1 / cycle, count=count, cycle=cycle
            )
    return _of_distinct(times, calendar)


def _of_dates(moments: np.ndarray, calendar: Calendar) -> Calendar:
    days = dates.on_the_clock(moments, calendar.clock)
    if len(days) > 1 and (monthly := _of_months(days, calendar)):
        return monthly
    ticks = np.unique(dates.milliseconds(days))
    if _usual_step(ticks, DAY) < DAY:
        ticks = np.unique(dates.milliseconds(moments))
    calendar = _of_distinct(ticks, calendar)
    calendar = replace(calendar, cycle=_cycle_of(calendar.step))
    if (np.diff(ticks) == calendar.step).all():
        return replace(calendar, stepping="even", times=np.empty(0))
    if calendar.step != DAY or ticks[-1] - ticks[0] < 7 * DAY:
        return calendar
    weekdays = tuple(int(day) for day in np.unique(dates.weekday(days)))
    return replace(calendar, weekdays=weekdays, cycle=len(weekdays))


def _of_months(days: np.ndarray, calendar: Calendar) -> Calendar | None:
    """The calendar of dates that fall once in a month, and on much the same day of it."""
    months = dates.months_since_1970(days)
    into, left = days - dates.first_of_month(months), dates.first_of_month(months + 1) - days
    if not np.diff(months).all() or min(np.ptp(into), np.ptp(left)) > SAME_DAY:
        return None
    usual = np.sort(into)[len(into) // 2]
    at_the_end = left.max() <= 1 or (np.ptp(left) < np.ptp(into) and left.min() <= 1)
    day = 30 + usual % 1 if at_the_end else usual
    return _through_months(months, replace(calendar, stepping="months", day=float(day)))


def _of_distinct(ticks: np.ndarray, calendar: Calendar) -> Calendar:
    step = _usual_step(ticks, DAY if calendar.is_date else 1)
    origin = float(ticks[0])
    return replace(
        calendar, stepping="distinct", origin=origin, step=step, count=len(ticks), times=ticks
    )


def _usual_step(ticks: np.ndarray, default: float) -> float:
    steps = np.sort(np.diff(ticks))
    return float(steps[(len(steps) - 1) // 2]) if len(steps) else default


def _cycle_of(step: float) -> int | None:
    if step < DAY:
        return int(DAY // step) if DAY % step == 0 else None
    return {DAY: 7, 7 * DAY: 52}.get(int(step))

"""The order of the rows in time."""

from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, complete
from fitline.engine import Reducer
from fitline.engine.states import Range, Windows
from fitline.exceptions import DataError
from fitline.notes import Note, Topic

UNEVEN = 1.5  # the longest step over the shortest; months and quarters count as even


@dataclass(frozen=True)
class TimeLine:
    periods: Grouping | None  # the distinct times; None if the rows already rise strictly
    notes: tuple[Note, ...]


def require_year_first(time: str, labels: tuple[str, ...]) -> None:
    if not all(label[:4].isdigit() and len(label) == len(labels[0]) for label in labels):
        raise DataError(
            f"The time column `{time}` is text, such as `{labels[0]}`, whose order is unclear. "
            "Use numbers, dates, or labels that start with the year, such as 2024-Q1."
        )


def time_line(reader: Reader, time: str | None) -> TimeLine:
    """Successive distinct times are successive periods, however far apart they lie."""
    if time is None:
        note = "No time column was given, so row order was taken as time."
        return TimeLine(None, (Note(Topic.TIME, note),))
    field = reader.table.fields[time]
    if field.ordered or (field.order and all(map(str.isdigit, field.order))):
        return TimeLine(reader.grouping([time]), ())
    if field.kind == "text":
        labelled = reader.grouping([time])
        require_year_first(time, labelled.levels[0].texts)
        return TimeLine(labelled, ())

    def steps_of(times: np.ndarray) -> Range:
        return Range.of(np.diff(times[0]).astype(float))

    def as_series(times: np.ndarray) -> np.ndarray:
        return times.astype(float if times.dtype.kind == "f" else np.int64, copy=False)[None]

    steps = reader.fold(
        Reducer(lambda kept: Windows.of(as_series(np.asarray(complete(kept, time))), 1, steps_of))
    ).total
    periods = None
    if steps is not None and steps.low <= 0:
        periods = reader.grouping([time])
        steps = steps_of(as_series(periods.levels[0].numbers))
    if steps is not None and steps.high > UNEVEN * steps.low:
        note = (
            f"`{time}` has gaps (steps from {steps.low:g} to {steps.high:g}); successive times "
            "count as one period apart."
        )
        return TimeLine(periods, (Note(Topic.TIME, note),))
    return TimeLine(periods, ())

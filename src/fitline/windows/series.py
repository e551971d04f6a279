"""The rows of each series, in batches that can be fitted one after another.

A row belongs to a series if it passes the filter and has a time and a group. If it is unusable
for another reason it keeps its place, with no weight.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fitline.design.levels import Grouping
from fitline.design.screen import Dropped, Screen, UsableRows
from fitline.design.stream import Stream
from fitline.design.time import time_line
from fitline.engine import add
from fitline.exceptions import DataError
from fitline.notes import Note
from fitline.request import Options
from fitline.sources.table import Block
from fitline.windows.spans import DAY

MOST_HELD = 500_000_000  # values, of rows that must be in memory together


class SeriesRows(NamedTuple):
    places: np.ndarray  # in the table, from 0
    groups: np.ndarray
    times: np.ndarray  # dates are in microseconds; without a time column, the places
    values: np.ndarray  # the weight, the predictors and the response, a row of the array for each

    @property
    def size(self) -> int:
        return len(self.places)

    def take(self, rows: Any) -> "SeriesRows":
        return SeriesRows(*(each[..., rows] for each in self))

    @staticmethod
    def joined(pieces: Sequence["SeriesRows"]) -> "SeriesRows":
        if len(pieces) == 1:
            return pieces[0]
        return SeriesRows(*(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)))

    def begins_moment(self) -> np.ndarray:
        """Which rows differ from the one before in their group or time."""
        begins = np.ones(self.size, bool)
        begins[1:] = (self.groups[1:] != self.groups[:-1]) | (self.times[1:] != self.times[:-1])
        return begins


@dataclass(frozen=True)
class SeriesKeys:
    screen: Screen
    grouping: Grouping | None
    time: str | None
    periods: Grouping | None  # if the times are text

    @staticmethod
    def learn(stream: Stream, options: Options) -> "SeriesKeys":
        whole, time = stream.reader.screen, options.time
        screen = Screen(whole.scope, (*options.by, *filter(None, [time])), whole.where)
        reader = replace(stream.reader, screen=screen)
        is_text = time and reader.table.fields[time].kind == "text"
        periods = time_line(reader, time).periods if is_text else None
        grouping = reader.grouping(options.by) if options.by else None
        return SeriesKeys(screen, grouping, time, periods)

    @property
    def count(self) -> int:
        return len(self.grouping) if self.grouping else 1

    @property
    def is_dated(self) -> bool:
        return bool(self.time) and self.screen.scope.kinds[self.time or ""] == "date"

    def of(self, block: Block) -> SeriesRows:
        """The block's rows, without their values."""
        kept = self.screen.apply(block)
        places = kept.numbers - 1
        groups = self.grouping.encode(kept.columns) if self.grouping else np.zeros(kept.size, int)
        return SeriesRows(places, groups, self._times(kept, places), np.empty((0, kept.size)))

    def shown(self, times: np.ndarray, groups: np.ndarray) -> tuple[pl.Series, Any]:
        """Some rows' times and groups as a plot names them."""
        name = f"period of {self.time}" if self.periods else self.time or "row"
        if self.is_dated:
            times = times.astype("M8[us]")
        elif self.periods or not self.time:
            times = times + 1
        labels = np.array(self.grouping.labels())[groups] if self.grouping else None
        return pl.Series(name, times), labels

    def _times(self, kept: UsableRows, places: np.ndarray) -> np.ndarray:
        if self.time is None:
            return places
        if self.periods:
            return self.periods.encode(kept.columns)
        times = np.asarray(kept.columns[self.time])
        if np.isinf(times).any():
            raise DataError(
                f"`{self.time}` is infinite in row {places[np.isinf(times).argmax()] + 1}."
            )
        return np.rint(times * float(DAY)).astype(np.int64) if self.is_dated else times


def _with_values(keys: SeriesKeys, keep: Any, design: Any, screen: Screen, block: Block) -> Any:
    rows, kept = keys.of(block), keep(block)
    values = np.zeros((design.width, rows.size))
    if kept.size:
        usable = (
            slice(None) if kept.size == rows.size else rows.places.searchsorted(kept.numbers - 1)
        )
        weights = screen.weights_of(kept)
        columns = design.rows(kept)[0].columns()
        for j, column in enumerate(columns if weights is None else [weights, *columns[1:]]):
            values[j, usable] = column
    return rows._replace(values=values), kept.size, kept.dropped


def is_in_memory(stream: Stream) -> bool:
    return isinstance(stream.reader.table.parts[0], Block)


def blocks_of(stream: Stream, keys: SeriesKeys, notes: list[Note]) -> Iterator[SeriesRows]:
    """The rows with their values. At the end, `notes` gains those on the rows left out."""
    reader, design = stream.reader, stream.design
    step = partial(_with_values, keys, reader.keep, design, reader.screen)
    usable, dropped = 0, Dropped({}, {})
    # Solving is slower than reading, so more readers would only hold more parts of a file in wait.
    engine = reader.engine if is_in_memory(stream) else replace(reader.engine, threads=1)
    for rows, count, gone in engine.map(step, reader.table, design.width):
        usable, dropped = usable + count, add(dropped, gone)
        if rows.size:
            yield rows
    reader.require_rows(usable or None, dropped)
    notes += dropped.notes(reader.screen.where.text if reader.screen.where else None)


def last_places(stream: Stream, keys: SeriesKeys) -> np.ndarray | None:
    """The place of each group's last row, or None if the rows are not in order.

    They are in order if time never falls in a group, and rows that share both stand together.
    """
    reader = stream.reader
    if not (keys.time or keys.grouping):
        return np.array([reader.table.n_rows - 1])
    last, latest, previous = np.full(keys.count, -1), None, None
    for rows in reader.engine.map(keys.of, reader.table, stream.design.width):
        if not rows.size:
            continue
        latest = np.zeros(keys.count, rows.times.dtype) if latest is None else latest
        latest = latest.astype(np.result_type(latest, rows.times), copy=False)
        begins = rows.begins_moment()
        begins[0] = previous != (rows.groups[0], rows.times[0])
        previous = rows.groups[-1], rows.times[-1]
        order = np.argsort(rows.groups, kind="stable")
        rows, begins = rows.take(order), begins[order]
        is_first = np.append(True, rows.groups[1:] != rows.groups[:-1])
        before = np.where(is_first, latest[rows.groups], np.roll(rows.times, 1))
        has_before = ~is_first | (last[rows.groups] >= 0)
        if (begins & has_before & (rows.times <= before)).any():
            return None
        ends = rows.take(np.roll(is_first, -1))
        last[ends.groups], latest[ends.groups] = ends.places, ends.times
    return last

"""Tables whose blocks carry the lags, leads and periods that a formula needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fitline.design.reader import Reader
from fitline.design.screen import ROW_NUMBERS
from fitline.design.series.calendar import Calendar
from fitline.design.series.shifting import (
    PERIOD,
    Columns,
    Needs,
    is_placed,
    places_in_series,
    series_codes,
    shifted_columns,
)
from fitline.engine import Engine
from fitline.sources.table import Block, Column, Part, Table, joined


@dataclass(frozen=True)
class History:
    """Adds the hidden columns of `needs` to a table."""

    needs: Needs
    calendar: Calendar
    lag_calendar: Calendar  # the same, unless new rows bring uneven times of their own
    first_row: int = 0  # the period of the first row, where there is no time column

    def given_to(self, reader: Reader) -> Reader:
        """The same reader, whose rows carry their periods and their lagged values."""
        return replace(
            reader,
            table=self.added_to(reader.table, reader.engine),
            reopen=lambda names: self.added_to(reader.reopen(names), reader.engine),
        )

    def added_to(self, table: Table, engine: Engine) -> Table:
        """A table in one block gains them at once, and any other as each part is loaded."""
        here, client = table.read_here, engine.live_client
        if here and client is None:
            table, here = here(), None
        first = table.parts[0]
        if len(table.parts) == 1 and isinstance(first, Block):
            return replace(table, parts=[self.completed(first)], read_here=None)
        parts: list[Any] = []
        for part, (complete, others) in zip(table.parts, self._plans(table, engine), strict=True):
            make = partial(CompletedPart, complete)
            is_future = not hasattr(part, "load")
            parts.append(
                client.submit(_made, make, part, *others, pure=False)
                if is_future
                else _made(make, part, *others)
            )
        if here:
            read, local = here, replace(engine, client=None)
            here = cache(lambda: self.added_to(read(), local))
        return replace(table, parts=parts, read_here=here)

    def completed(self, block: Block, *others: Block) -> Block:
        """The block with its hidden columns. `others` hold any further rows that it draws on."""
        own = self._needed(block)
        start = sum(other.size for other in others if other.start < block.start)
        blocks = sorted([own, *map(self._needed, others)], key=lambda each: each.start)
        hidden = self._hidden(_together(blocks))
        return _with(
            {name: each[start : start + block.size] for name, each in hidden.items()}, block
        )

    def _needed(self, block: Block) -> Block:
        """Only the columns that are shifted or that place a row, and the row numbers."""
        if ROW_NUMBERS in block.columns:
            return block
        names = (*self.calendar.columns, *self.needs.names)
        numbers = np.arange(block.start + 1, block.start + 1 + block.size)
        columns = {name: block.columns[name] for name in names} | {ROW_NUMBERS: numbers}
        return replace(block, columns=columns)

    def _periods(self, calendar: Calendar, columns: Columns) -> np.ndarray:
        if calendar.time:
            return calendar.periods_of(columns[calendar.time])
        numbers = np.asarray(columns[ROW_NUMBERS])
        if calendar.series:
            return places_in_series(series_codes(calendar, columns, len(numbers)))
        return numbers - 1.0 + self.first_row

    def _hidden(self, columns: Columns) -> dict[str, Column]:
        with np.errstate(all="ignore"):
            periods = self._periods(self.lag_calendar, columns)
            numbers = np.asarray(columns[ROW_NUMBERS])
            hidden = shifted_columns(self.needs, self.calendar, columns, periods, numbers)
            if self.needs.periods:
                is_same = self.lag_calendar is self.calendar
                hidden[PERIOD] = periods if is_same else self._periods(self.calendar, columns)
        return hidden

    def _plans(self, table: Table, engine: Engine) -> list[tuple[Any, Sequence[Any]]]:
        """For each part, the function that completes it and the other rows that this takes."""

        def of_each_part(step: Callable[[Block], Any]) -> Iterator[Any]:
            return replace(engine, block_rows=max(table.n_rows, 1)).map(step, table, 1)

        calendar = self.calendar
        if calendar.time or not calendar.series:
            if not self.needs.columns:
                return [(self.completed, ())] * len(table.parts)
            # Edges are small unless the series are interleaved, as they are in order of time.
            others = None if calendar.series else self._edges(of_each_part(self._ends))
            others = others or self._neighbours(table.parts, list(of_each_part(self._range)))
            if calendar.series:
                others = others or self._edges(of_each_part(self._ends))
            if others:
                return [(self.completed, each) for each in others]
        blocks = list(of_each_part(self._needed))
        whole = Block(self._hidden(_together(blocks)), 0, table.n_rows)
        cuts = (whole.cut(block.start, block.start + block.size) for block in blocks)
        return [(partial(_with, cut.columns), ()) for cut in cuts]

    def _range(self, block: Block) -> tuple[float, float]:
        periods = self._periods(self.lag_calendar, self._needed(block).columns)
        periods = periods[np.isfinite(periods)]
        return periods.min(initial=np.inf), periods.max(initial=-np.inf)

    def _neighbours(self, parts: Sequence[Part], ranges: Any) -> list[Sequence[Any]] | None:
        """If the parts are in order of time, either way, those within reach of each."""
        filled = [(low, high) for low, high in ranges if low <= high]
        if any(earlier[1] > later[0] for earlier, later in pairwise(sorted(filled))):
            return None
        lows, highs = np.array(ranges).T
        near = (
            np.flatnonzero((highs >= low - self.needs.before) & (lows <= high + self.needs.after))
            for low, high in ranges
        )
        return [[parts[at] for at in found.tolist() if at != own] for own, found in enumerate(near)]

    def _ends(self, block: Block) -> "Ends | None":
        """None unless each series lies together and in order of time."""
        block = self._needed(block)
        if (found := self._runs(block.columns)) is None:
            return None
        rows, starts = found
        is_end = np.append(starts, True)[1:] | starts

        def only(chosen: np.ndarray) -> Block:
            columns = {name: _copied(column, chosen) for name, column in block.columns.items()}
            return Block(columns, block.start, len(chosen))

        last = rows[max(len(rows) - self.needs.before, 0) :]
        return Ends(only(rows[: self.needs.after]), only(last), only(rows[is_end]))

    def _runs(self, columns: Columns) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows that have a series and a period, and which of them start a series."""
        periods = self._periods(self.lag_calendar, columns)
        series = series_codes(self.calendar, columns, len(periods))
        rows = np.flatnonzero(is_placed(series, periods))
        series, periods = series[rows], periods[rows]
        starts = np.diff(series, prepend=-1) != 0
        rises = (starts[1:] | (periods[1:] > periods[:-1])).all()
        return (rows, starts) if rises and len(np.unique(series[starts])) == starts.sum() else None

    def _edges(self, found: Iterator["Ends | None"]) -> list[Sequence[Any]] | None:
        """If the table is in order of series and time, the few rows on either side of each part."""
        ends = []
        for each in found:
            if each is None:
                return None
            ends.append(each)
        if self._runs(_together([each.of_series for each in ends])) is None:
            return None
        return [
            [
                *_enough((ends[at].last for at in range(own - 1, -1, -1)), self.needs.before),
                *_enough((ends[at].first for at in range(own + 1, len(ends))), self.needs.after),
            ]
            for own in range(len(ends))
        ]


class Ends(NamedTuple):
    first: Block  # as many rows as the longest lead
    last: Block  # and as the longest lag
    of_series: Block  # the first and last row of each series


@dataclass(frozen=True)
class CompletedPart:
    complete: Callable[..., Block]
    parts: Sequence[Part]  # the part itself, then those that it draws on

    def load(self) -> Block:
        return self.complete(*(part.load() for part in self.parts))


def _made(make: Callable[[Sequence[Part]], CompletedPart], *parts: Part) -> CompletedPart:
    return make(parts)


def _enough(blocks: Iterator[Block], rows: int) -> Iterator[Block]:
    while rows > 0 and (block := next(blocks, None)):
        rows -= block.size
        if block.size:
            yield block


def _copied(column: Column, rows: np.ndarray) -> Any:
    chosen = column[rows]
    return chosen if isinstance(chosen, np.ndarray) else chosen.compacted()


def _together(blocks: Sequence[Block]) -> dict[str, Column]:
    return {name: joined([block.columns[name] for block in blocks]) for name in blocks[0].columns}


def _with(hidden: Columns, block: Block) -> Block:
    return replace(block, columns={**block.columns, **hidden})

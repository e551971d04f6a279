"""Tables over data that is already in memory. Large numeric columns are used where they lie."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.frames import pick_columns
from fitline.sources.pieces import Origin, Piece, finish, make_plan, part_rows
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Coded, Column, Field, Table
from fitline.sources.values.columns import read_column
from fitline.sources.values.raw import exceeds_floats
from fitline.sources.values.readings import ColumnReading

NAME = "the data"
SNAPSHOT_CELLS = 1 << 20  # up to here the columns are copied, so that later edits do not matter
CONVERTED_CELLS = 4 << 20  # up to here columns that need converting are converted only once
SHORTEST_PART = 8192  # rows; shorter chunks of a frame are joined
PROBES = 256

_NUMBER = Field("number")
_READY = {np.dtype(code): _NUMBER for code in "bBhHiIlLqQfd"} | {np.dtype(bool): Field("boolean")}


def memory_table(data: Any, request: ColumnRequest, in_parts: bool = False) -> Table:
    origin = Origin(NAME)
    columns, size = pick_columns(data, origin, request)
    is_small = size * len(columns) <= SNAPSHOT_CELLS
    if is_small:
        columns = {name: _snapshot(column) for name, column in columns.items()}
    confirm = _unchanged if is_small else _watch(columns, size, request)
    fields = _ready_fields(columns, request)
    if len(fields) == len(columns) and not in_parts:
        block = Block(columns, 0, size)
        return Table(NAME, fields, origin.header, [block], size, origin.notes, confirm)

    # Large columns of numbers need no survey, and are converted only as each part is loaded.
    numeric = {} if is_small else _unready_numbers(columns, fields, request)
    cuts = _cuts(columns, size)
    if not is_small and size * (len(columns) - len(fields) - len(numeric)) > CONVERTED_CELLS:
        slices = [NativeRows(columns, size, origin, request).cut(*cut) for cut in cuts]
        plan = make_plan((rows.read().summary for rows in slices), request)
        pairs = zip(slices, plan.starts, strict=False)
        return plan.table(NAME, [LazyPart(rows, plan.readings, at) for rows, at in pairs], confirm)

    emptied = {name: column[:0] for name, column in numeric.items()}
    piece = NativeRows(columns | emptied, size, origin, request).read()
    plan = make_plan([piece.summary], request)
    block = finish(piece, plan.readings, 0)
    if not (numeric or in_parts):
        return plan.table(NAME, [block], confirm)
    rest = NativeRows(numeric, size, origin, request)
    readings = {name: plan.readings[name] for name in numeric}
    parts = [LazyPart(rest.cut(*cut), readings, cut[0], block.cut(*cut).columns) for cut in cuts]
    return plan.table(NAME, parts, confirm)


def _unready_numbers(
    columns: Mapping[str, Any], ready: Collection[str], request: ColumnRequest
) -> dict[str, Any]:
    def is_numeric(column: Any) -> bool:
        if isinstance(column, pl.Series):
            return bool(column.dtype.is_numeric())
        return hasattr(column, "dtype") and column.dtype.kind in "iuf"

    others = (name for name in columns if name not in ready and name not in request.labels)
    return {name: columns[name] for name in others if is_numeric(columns[name])}


def _cuts(columns: Mapping[str, Any], size: int) -> list[tuple[int, int]]:
    """Where parts begin and end. One that lies within a chunk of a frame needs no copy."""
    series = (column for column in columns.values() if isinstance(column, pl.Series))
    lengths = max(map(pl.Series.chunk_lengths, series), key=len, default=[size])
    if len(lengths) * SHORTEST_PART > size:
        lengths = [size]
    step = part_rows(len(columns))
    chunks = pairwise(accumulate(lengths, initial=0))
    starts = [first for start, end in chunks for first in range(start, end, step)]
    return list(pairwise([*(starts or [0]), size]))


@dataclass(frozen=True)
class NativeRows:
    """Columns in their owner's types."""

    columns: Mapping[str, Any]
    size: int
    origin: Origin
    request: ColumnRequest

    def cut(self, first: int, last: int) -> "NativeRows":
        columns = {name: column[first:last] for name, column in self.columns.items()}
        return NativeRows(columns, min(last, self.size) - first, self.origin, self.request)

    def read(self) -> Piece:
        raw = {
            name: read_column(column, name, self.request) for name, column in self.columns.items()
        }
        return Piece.of(self.origin, self.size, raw)


@dataclass(frozen=True)
class LazyPart:
    """Rows that are read and converted each time they are loaded, so that no copy is kept."""

    rows: Any  # has read() -> Piece
    readings: Mapping[str, ColumnReading]
    start: int
    finished: Mapping[str, Column] = field(default_factory=dict)  # the other columns

    def load(self) -> Block:
        block = finish(self.rows.read(), self.readings, self.start)
        return Block({**self.finished, **block.columns}, block.start, block.size)


def read_piece(data: Any, origin: Origin, request: ColumnRequest) -> Piece:
    """A frame, a dict of columns or a list of rows, as one piece of a longer table."""
    return NativeRows(*pick_columns(data, origin, request), origin, request).read()


def _ready_fields(columns: Mapping[str, Any], request: ColumnRequest) -> dict[str, Field]:
    """The columns that a model can use just as they are."""
    if request.options.missing:
        return {}
    fields = {}
    for name, column in columns.items():
        if type(column) is np.ndarray and (ready := _READY.get(column.dtype)):
            is_id = name in request.labels and column.dtype.kind in "iu"
            if name not in request.texts and not (is_id and exceeds_floats(column)):
                fields[name] = ready
    return fields


def _snapshot(column: Any) -> Any:
    """Arrow arrays cannot change, and so have no way to be copied."""
    if isinstance(column, pl.Series):
        return column.clone()
    return column.copy() if hasattr(column, "copy") else column


def _unchanged() -> None:
    """A copy cannot change."""


def _can_change(column: Any) -> bool:
    """NumPy and pandas arrays can. A Polars series is copied by whoever writes to it."""
    return hasattr(column, "dtype") and not isinstance(column, pl.Series)


def _watch(columns: Mapping[str, Any], size: int, request: ColumnRequest) -> Callable[[], None]:
    """A check that evenly spaced rows of each column still hold what they hold now."""
    step = max(size // PROBES, 1)

    def probe(name: str) -> object:
        sample = columns[name][::step]
        if type(sample) is np.ndarray and sample.dtype in _READY:
            return sample.tobytes()
        values: Column = read_column(sample, name, request).values
        if isinstance(values, Coded):
            return values.codes.tobytes(), values.labels
        return values.tobytes()

    before = {name: probe(name) for name, column in columns.items() if _can_change(column)}

    def confirm() -> None:
        for name, values in before.items():
            if probe(name) != values:
                raise DataError(f"`{name}` has changed since the fit. Fit the model again.")

    return confirm

"""Tables over data that is already in memory. Large numeric columns are used where they lie."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.errors import DataError
from fitline.sources.columns import exceeds_floats, library, read_column
from fitline.sources.pieces import Origin, Piece, finish, make_plan, part_rows
from fitline.sources.readings import Reading
from fitline.sources.request import Request
from fitline.sources.table import Block, Coded, Column, Field, Table

NAME = "the data"
SNAPSHOT_CELLS = 1 << 20  # up to here the columns are copied, so that later edits do not matter
CONVERTED_CELLS = 4 << 20  # up to here columns that need converting are converted only once
PROBES = 256

_NUMBER = Field("number")
_READY = {np.dtype(code): _NUMBER for code in "bBhHiIlLqQfd"} | {np.dtype(bool): Field("boolean")}
_POLARS_READY = {f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)}
_POLARS_READY |= {"Float32", "Float64"}


def memory_table(data: Any, request: Request, in_parts: bool = False) -> Table:
    origin = Origin(NAME)
    columns, size = pick_columns(data, origin, request)
    fields = _ready_fields(columns, request)
    unready = len(columns) - len(fields)
    confirm: Callable[[], None] = _unchanged
    if size * len(columns) <= SNAPSHOT_CELLS:
        columns = {name: _snapshot(column) for name, column in columns.items()}
    else:
        confirm = _watch(columns, size, request)
    if not (unready or in_parts):
        return Table(
            NAME, fields, origin.header, [Block(columns, 0, size)], size, origin.notes, confirm
        )

    whole = Rows(columns, size, origin, request)
    if size * unready <= CONVERTED_CELLS and not in_parts:
        piece = whole.read()
        plan = make_plan([piece.summary], request)
        return plan.table(NAME, [finish(piece, plan.readings, 0)], confirm)
    step = part_rows(len(columns))
    slices = [whole.cut(first, first + step) for first in range(0, max(size, 1), step)]
    plan = make_plan([rows.read().summary for rows in slices], request)
    parts = [
        LazyPart(rows, plan.readings, start)
        for rows, start in zip(slices, plan.starts, strict=False)
    ]
    return plan.table(NAME, parts, confirm)


@dataclass(frozen=True)
class Rows:
    """Columns in their owner's types."""

    columns: Mapping[str, Any]
    size: int
    origin: Origin
    request: Request

    def cut(self, first: int, last: int) -> "Rows":
        columns = {name: column[first:last] for name, column in self.columns.items()}
        return Rows(columns, min(last, self.size) - first, self.origin, self.request)

    def read(self) -> Piece:
        raw = {
            name: read_column(column, name, self.request) for name, column in self.columns.items()
        }
        return Piece.of(self.origin, self.size, raw)


@dataclass(frozen=True)
class LazyPart:
    """Rows that are read and converted each time they are loaded, so that no copy is kept."""

    rows: Any  # has read() -> Piece
    readings: Mapping[str, Reading]
    start: int

    def load(self) -> Block:
        return finish(self.rows.read(), self.readings, self.start)


def read_piece(data: Any, origin: Origin, request: Request) -> Piece:
    """A frame, a dict of columns or a list of rows, as one piece of a longer table."""
    return Rows(*pick_columns(data, origin, request), origin, request).read()


def pick_columns(data: Any, origin: Origin, request: Request) -> tuple[dict[str, Any], int]:
    """The wanted columns and their length. `origin` is given the header."""
    keys, column_at, size = _layout(data)
    origin.header = [key if type(key) is str else str(key) for key in keys]
    chosen = request.choose(origin.header, origin.name, origin.notes)
    columns = {name: column_at(position) for name, position in chosen.items()}
    if size is None:
        _require_one_index(columns)
    columns = {name: _as_column(column, name) for name, column in columns.items()}
    if size is None:
        if not columns and keys:
            return columns, len(_as_column(column_at(0), origin.header[0]))
        size = _common_length(columns)
    return columns, size


def frame_library(data: Any) -> str | None:
    """The library whose frame `data` is, itself or by inheritance."""
    for kind in type(data).__mro__:
        if kind.__name__ in ("DataFrame", "Table", "RecordBatch"):
            owner = kind.__module__.partition(".")[0]
            if owner in ("polars", "pandas", "pyarrow"):
                return owner
    return None


def _layout(data: Any) -> tuple[Sequence[Any], Callable[[int], Any], int | None]:
    """Column keys, a way to get a column by position, and the row count if the type fixes it."""
    if isinstance(data, dict | Mapping):
        return list(data), list(data.values()).__getitem__, None
    owner = frame_library(data)
    if owner == "polars":
        return data.columns, data.to_series, data.height
    if owner == "pandas":
        # pandas' public ways build a Series, which costs more than all else here together.
        return data.columns.tolist(), data._get_column_array, len(data)
    if owner == "pyarrow":
        return data.column_names, data.column, data.num_rows
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        names = data.dtype.names
        return names, lambda position: data[names[position]], len(data)
    if isinstance(data, list | tuple) and all(isinstance(row, dict | Mapping) for row in data):
        keys = list({key: None for row in data for key in row})
        return keys, lambda position: [row.get(keys[position]) for row in data], len(data)
    hint = " For arrays without names, use ols_arrays(X, y)." if hasattr(data, "shape") else ""
    raise DataError(
        "The data must be a path, a data frame, a dict of columns or a list of dicts, "
        f"not {type(data).__name__}.{hint}"
    )


def _as_column(values: Any, name: str) -> Any:
    """A list, a one-dimensional NumPy or pandas array, or a Polars series."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    owner = library(values)
    if owner == "pyarrow":
        from fitline.sources.arrow import series_from_arrow

        values, owner = series_from_arrow(values), "polars"
    if owner == "polars" and hasattr(values, "n_chunks") and hasattr(values, "dtype"):
        in_place = values.n_chunks() == 1 and not values.null_count()
        return values.to_numpy() if in_place and str(values.dtype) in _POLARS_READY else values
    if owner == "pandas" and values.ndim == 1:
        if isinstance(values.dtype, np.dtype):
            return np.asarray(values)
        return getattr(values, "array", values)
    if hasattr(values, "__array__"):
        array = np.asanyarray(values)
        if array.ndim == 1 or array.shape[1:] == (1,):
            return array.reshape(-1) if type(array) is not np.matrix else array.A1
        raise DataError(f"`{name}` must be one column, but has the shape {array.shape}.")
    if isinstance(values, Iterable) and not isinstance(values, str | bytes | set | Mapping):
        return list(values)
    raise DataError(f"`{name}` must be a list or array of values, not {type(values).__name__}.")


def _common_length(columns: Mapping[str, Any]) -> int:
    by_length = {len(column): name for name, column in columns.items()}
    if len(by_length) > 1:
        (one, first), (other, second), *_ = by_length.items()
        raise DataError(f"Columns differ in length: `{first}` has {one:,}, `{second}` {other:,}.")
    return next(iter(by_length), 0)


def _require_one_index(columns: Mapping[str, Any]) -> None:
    """pandas pairs rows by label and we by position, so the two ways must agree."""
    names = [name for name, column in columns.items() if hasattr(column, "iloc")]
    for name in names[1:]:
        if not columns[name].index.equals(columns[names[0]].index):
            raise DataError(
                f"`{names[0]}` and `{name}` are pandas Series with a different index, so their "
                "rows may not belong together. Put them in one DataFrame."
            )


def _ready_fields(columns: Mapping[str, Any], request: Request) -> dict[str, Field]:
    """The columns that a model can use just as they are."""
    if request.options.missing:
        return {}
    fields = {}
    for name, column in columns.items():
        if type(column) is np.ndarray and (field := _READY.get(column.dtype)):
            is_id = name in request.labels and column.dtype.kind in "iu"
            if not (is_id and exceeds_floats(column)):
                fields[name] = field
    return fields


def _snapshot(column: Any) -> Any:
    return column.copy() if hasattr(column, "copy") else column.clone()


def _unchanged() -> None:
    """A copy cannot change."""


def _watch(columns: Mapping[str, Any], size: int, request: Request) -> Callable[[], None]:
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

    # Lists were copied, and a Polars series is copied by whoever writes to it.
    owned = (name for name, column in columns.items() if library(column) in ("numpy", "pandas"))
    before = {name: probe(name) for name in owned}

    def confirm() -> None:
        for name, values in before.items():
            if probe(name) != values:
                raise DataError(f"`{name}` has changed since the fit. Fit the model again.")

    return confirm

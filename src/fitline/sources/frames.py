"""Take the wanted columns out of a frame, a dict of columns or a list of rows, without copying."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.pieces import Origin
from fitline.sources.request import ColumnRequest

SMALL_FRAME = 10_000  # cells
_FLOAT = np.dtype(np.float64)
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # as saved in Arrow
_POLARS_READY = {pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64}
_POLARS_READY |= {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}


class _Access(NamedTuple):
    """How to reach the columns of some data."""

    keys: Sequence[Any]
    column_at: Callable[[int], Any]
    size: int | None  # None unless the type fixes it
    index_keys: Sequence[Any] = ()  # the keys that name rows


def pick_columns(data: Any, origin: Origin, request: ColumnRequest) -> tuple[dict[str, Any], int]:
    """The wanted columns and their length. `origin` is given the header."""
    keys, column_at, size, index = _access(data)
    origin.header = [key if type(key) is str else str(key) for key in keys]
    chosen = choose_columns(origin, request, index)
    columns = {name: column_at(position) for name, position in chosen.items()}
    if size is None:
        _require_one_index(columns)
    columns = {name: _as_column(column, name) for name, column in columns.items()}
    if size is None:
        if not columns and keys:
            return columns, len(_as_column(column_at(0), origin.header[0]))
        size = _common_length(columns)
    return columns, size


def choose_columns(
    origin: Origin, request: ColumnRequest, index: Sequence[Any] = ()
) -> dict[str, int]:
    """The positions to read. An index is read only by name, since `y ~ .` does not mean it."""
    chosen = request.choose(origin.header, origin.name, origin.notes)
    if request.everything:
        for name in {*map(str, index), *filter(_UNNAMED_INDEX.fullmatch, chosen)}:
            if name not in request.wanted:
                chosen.pop(name, None)
    return chosen


def is_pandas_frame(data: Any) -> bool:
    pandas = _imported().get_pandas()
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_arrow_table(data: Any) -> bool:
    return _is_of(data, _imported().get_pyarrow(), "Table", "RecordBatch")


def is_dask_frame(data: Any) -> bool:
    return _is_of(data, _imported().get_dask_dataframe(), "DataFrame")


def is_duckdb_query(data: Any) -> bool:
    return _is_of(data, _imported().get_duckdb(), "DuckDBPyRelation")


def _is_of(data: Any, library: Any, *classes: str) -> bool:
    return library is not None and any(isinstance(data, getattr(library, name)) for name in classes)


@cache
def _imported() -> Any:
    """Narwhals' view of the libraries in use. Files, dicts and Polars frames never need it."""
    from narwhals import dependencies

    return dependencies


def _access(data: Any) -> _Access:
    if isinstance(data, dict | Mapping):
        return _Access(list(data), list(data.values()).__getitem__, None)
    if isinstance(data, pl.DataFrame):
        return _Access(data.columns, data.to_series, data.height)
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        names = data.dtype.names
        return _Access(names, lambda position: data[names[position]], len(data))
    if isinstance(data, list | tuple) and all(isinstance(row, dict | Mapping) for row in data):
        keys = list({key: None for row in data for key in row})
        return _Access(keys, lambda position: [row.get(keys[position]) for row in data], len(data))
    if is_pandas_frame(data):
        return _pandas_access(data)
    if is_arrow_table(data):
        from fitline.sources.values.arrow_columns import table_column

        return _Access(data.column_names, partial(table_column, data), data.num_rows)
    hint = " For arrays without names, use ols_arrays(X, y)." if hasattr(data, "shape") else ""
    raise DataError(
        "The data must be a path, a data frame, a dict of columns or a list of dicts, "
        f"not {type(data).__name__}.{hint}"
    )


def _pandas_access(frame: Any) -> _Access:
    """The columns, then each named level of the index, unless a column has its name."""
    keys = frame.columns.tolist()
    names = frame.index.names
    levels = {name: at for at, name in enumerate(names) if name is not None and name not in keys}

    # pandas builds a Series for each column that is asked for, which a small fit would notice.
    is_small = len(frame) * len(keys) <= SMALL_FRAME
    is_matrix = is_small and all(dtype is _FLOAT for dtype in frame.dtypes.values)
    matrix = frame.to_numpy() if is_matrix else None

    def column_at(position: int) -> Any:
        if position >= len(keys):
            level = list(levels.values())[position - len(keys)]
            return _pandas_values(frame.index.get_level_values(level))
        if matrix is not None:
            return matrix[:, position]
        key = keys[position]  # by name is twice as quick as by position
        return _pandas_values(frame[key] if type(key) is str else frame.iloc[:, position])

    return _Access([*keys, *levels], column_at, len(frame), list(levels))


def _pandas_values(column: Any) -> Any:
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def _as_column(values: Any, name: str) -> Any:
    """A column that `read_column` takes, as a NumPy array if that needs no copy."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    if isinstance(values, pl.Series):
        in_place = values.n_chunks() == 1 and not values.null_count()
        return values.to_numpy() if in_place and type(values.dtype) in _POLARS_READY else values
    if not isinstance(values, np.ndarray | list | tuple | range):
        pandas = _imported().get_pandas()
        if _is_of(values, pandas, "Series", "Index"):
            return _pandas_values(values)
        if pandas and isinstance(values, pandas.api.extensions.ExtensionArray):
            return values
        if _is_of(values, _imported().get_pyarrow(), "Array", "ChunkedArray"):
            from fitline.sources.values.arrow_columns import as_column

            column = as_column(values, name)
            return _as_column(column, name) if isinstance(column, pl.Series) else column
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

"""Take the wanted columns out of a frame, a dict of columns or a list of rows, without copying."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.exceptions import DataError
from fitline.sources.pieces import Origin
from fitline.sources.request import ColumnRequest
from fitline.sources.values.arrow import series_from_arrow
from fitline.sources.values.columns import library

_POLARS_READY = {f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)}
_POLARS_READY |= {"Float32", "Float64"}


def pick_columns(data: Any, origin: Origin, request: ColumnRequest) -> tuple[dict[str, Any], int]:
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

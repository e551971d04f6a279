"""pyarrow columns. Polars takes the plain types, and those it would refuse or alter are read here.

This module is imported only where pyarrow is already in use.
"""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fitline.exceptions import DataError
from fitline.sources.forks import polars_is_stuck, require_polars
from fitline.sources.refusing import refusing
from fitline.sources.values.categories import categories
from fitline.sources.values.cells import Form
from fitline.sources.values.raw import IN_DAYS, unusable
from fitline.sources.values.survey import Raw, typed

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def table_column(table: Any, position: int) -> Any:
    """A column of a table or batch, whose field may say more than its type does."""
    field, column = table.schema.field(position), table.column(position)
    is_dictionary = pa.types.is_dictionary(field.type)
    is_extension = b"ARROW:extension:name" in (field.metadata or {}) and not is_dictionary
    if is_dictionary and written_by_polars(field) and not field.type.ordered:
        return pl.from_arrow(column, rechunk=False)
    # Only as a frame does Polars see the field, and a frame needs its threads.
    if is_extension or (written_by_polars(field) and not polars_is_stuck()):
        require_polars("read an Arrow extension type")
        with refusing(f"`{field.name}`"):
            return pl.DataFrame(table.select([position])).to_series()
    return as_column(column, field.name)


def as_column(array: Any, name: str) -> Any:
    """A Polars series, or a chunked array for `read_arrow`."""
    kind = array.type
    if pa.types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        return as_column(run_end_decode(array), name)
    if pa.types.is_decimal256(kind):
        array = array.cast(pa.string()).cast(pa.float64())  # by way of text, to round correctly
    elif pa.types.is_dictionary(kind) or pa.types.is_interval(kind) or getattr(kind, "tz", None):
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    elif not polars_takes(kind):
        raise unusable(name, kind)
    return pl.from_arrow(array, rechunk=False)


def written_by_polars(field: Any) -> bool:
    """Polars' own categoricals, whose dictionary is in no order unless they are an Enum."""
    return any(key.startswith(b"_PL_") for key in field.metadata or {})


def polars_takes(kind: Any) -> bool:
    """Polars panics, and prints that it does, on any schema that holds some other type."""
    if isinstance(kind, pa.BaseExtensionType):
        return polars_takes(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return polars_takes(kind.value_type)
    inner = (kind.field(position).type for position in range(kind.num_fields))
    if pa.types.is_decimal256(kind) or not all(map(polars_takes, inner)):
        return False
    try:
        pl.from_arrow(pa.nulls(0, kind))
    except pl.exceptions.ComputeError:
        return False
    return True


def read_arrow(column: Any, name: str) -> Raw:
    """A dictionary, intervals, or moments in a time zone."""
    kind, present = column.type, len(column) - column.null_count
    if pa.types.is_dictionary(kind):
        return _from_dictionary(column, name)
    if pa.types.is_interval(kind):
        return typed(_interval_days(column.combine_chunks(), name), Form.NUMBER, present, IN_DAYS)
    ticks = _numbers(column.cast(pa.int64()))
    return typed(ticks / _TICKS_A_DAY[kind.unit], Form.DATE, present, zone=kind.tz)


def _numbers(array: Any) -> np.ndarray:
    """With NaN for null. pyarrow's own conversion would import pandas."""
    series: Any = pl.from_arrow(array, rechunk=False)
    return series.to_numpy()


def _values(dictionary: Any) -> list[Any]:
    if isinstance(dictionary.type, pa.ExtensionType):  # pandas' intervals and periods
        return dictionary.to_pandas().tolist()
    return dictionary.to_pylist()


def _from_dictionary(column: Any, name: str) -> Raw:
    if pa.types.is_nested(column.type.value_type):
        raise unusable(name, column.type.value_type)
    positions: dict[Any, int] = {None: -1}
    codes, orders = [np.empty(0, np.int32)], set()
    previous, recode = None, codes[0]
    for chunk in column.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous, levels = chunk.dictionary, _values(chunk.dictionary)
            found = [positions.setdefault(level, len(positions) - 1) for level in levels]
            recode = np.array([*found, -1], np.int32)
            orders.add(tuple(found))
        indices = np.nan_to_num(_numbers(chunk.indices), nan=-1)
        codes.append(recode.take(indices.astype(np.intp)))
    # Dictionaries that differ from chunk to chunk only encode the rows, and declare no order.
    levels, declared = list(positions)[1:], len(orders - {()}) <= 1
    return categories(np.concatenate(codes), levels, name, column.type.ordered, declared)


def _interval_days(intervals: Any, name: str) -> np.ndarray:
    if not len(intervals):
        return np.empty(0)
    parts = np.frombuffer(intervals.buffers()[1], _INTERVAL, intervals.offset + len(intervals))
    parts = parts[intervals.offset :]
    absent = _numbers(intervals.is_null())
    if parts["months"][~absent].any():
        raise DataError(
            f"`{name}` holds intervals of months or years, which have no fixed length in days. "
            "Convert them to numbers first."
        )
    return np.where(absent, np.nan, parts["days"] + parts["nanoseconds"] / _TICKS_A_DAY["ns"])

"""The columns that `keep` carries from the rows that go in to the rows that come out."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fitline.design.reader import Reader, require_columns
from fitline.design.source import Source
from fitline.engine import Reducer
from fitline.sources import Block, Coded, Column, Field, ReadOptions
from fitline.sources.frames import is_arrow_table, is_pandas_frame, pick_columns
from fitline.sources.memory import NAME
from fitline.sources.paths import names_paths
from fitline.sources.pieces import Origin
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Table

MICROSECONDS = 86_400e6  # in a day
_NULLS = ("NAType", "NaTType")


def columns_in_memory(source: Source, names: Sequence[str]) -> list[pl.Series] | None:
    """The columns just as their owner holds them; None unless the data is a table in memory."""
    data = source.data
    is_table = isinstance(data, Mapping | pl.DataFrame | list | tuple) and not names_paths(data)
    if not (is_table or is_pandas_frame(data) or is_arrow_table(data)):
        return None
    origin = Origin(NAME)
    columns, size = pick_columns(data, origin, ColumnRequest(names, False, (), ReadOptions()))
    fields = dict.fromkeys(columns, Field("text"))
    require_columns(Table(NAME, fields, origin.header, [], size), names)
    return [_as_series(name, columns[name]) for name in names]


def _as_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if type(values) is np.ndarray and values.dtype.kind in "biufU":
        return pl.Series(name, values.copy(), nan_to_null=True)
    if type(values) is np.ndarray and values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]") if "ns" in values.dtype.str else values
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    cells = values.tolist() if hasattr(values, "tolist") else values
    present = [None if type(cell).__name__ in _NULLS or cell != cell else cell for cell in cells]
    return pl.Series(name, present, strict=False)


def columns_as_read(
    reader: Reader, names: Sequence[str]
) -> Callable[[Mapping[str, Column]], list[pl.Series]]:
    """What turns a block's columns into series, each of one type in all the blocks."""
    table = reader.table
    require_columns(table, names)
    numeric = [name for name in names if table.fields[name].kind in ("number", "date")]
    whole: dict[str, bool] = {}
    if numeric and table.n_rows:
        step = Reducer(partial(_are_whole, numeric), np.logical_and)
        whole = dict(zip(numeric, reader.engine.fold(step, table, len(numeric)), strict=True))
    return lambda columns: [
        _series(name, columns[name], table.fields[name], whole.get(name, True)) for name in names
    ]


def _are_whole(names: Sequence[str], block: Block) -> np.ndarray:
    columns = (np.asarray(block.columns[name]) for name in names)
    return np.array([not ((x % 1 > 0) | (np.abs(x) >= 2.0**63)).any() for x in columns])


def _series(name: str, column: Column, field: Field, is_whole: bool) -> pl.Series:
    if isinstance(column, Coded):
        column = column.compacted()
        labels = pl.Series(name, [None, *column.labels], pl.String)
        return labels[column.codes.astype(np.int64) + 1]
    if field.kind == "date" and (field.zone or field.offsets or not is_whole):
        moments = pl.Series(name, np.rint(column * MICROSECONDS), nan_to_null=True)
        zone = "UTC" if field.zone or field.offsets else None
        return moments.cast(pl.Int64).cast(pl.Datetime("us", zone))
    series = pl.Series(name, column, nan_to_null=True)
    if field.kind == "boolean":
        return series.cast(pl.Boolean)
    if not is_whole:
        return series.cast(pl.Float64)
    return series.cast(pl.Int64).cast(pl.Date if field.kind == "date" else pl.Int64)

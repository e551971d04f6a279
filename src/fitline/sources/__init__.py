"""Arrays, frames and files to blocks of rows.

A reader yields pieces: some rows of the wanted columns, each with a survey of what it holds. The
surveys together decide one reading for each column, so a type never rests on the first rows alone.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from fitline.sources.databases.results import QueryResult
from fitline.sources.forks import require_polars
from fitline.sources.frames import is_arrow_table, is_dask_frame, is_pandas_frame
from fitline.sources.memory import memory_table
from fitline.sources.options import ReadOptions
from fitline.sources.paths import is_open_file, names_paths
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Coded, Column, Field, Kind, Part, Table

__all__ = [
    "Block",
    "Coded",
    "Column",
    "Field",
    "Kind",
    "Part",
    "ReadOptions",
    "Table",
    "open_table",
]

DEFAULTS = ReadOptions()


def open_table(
    data: Any,
    wanted: Collection[str],
    *,
    everything: bool = False,
    labels: Collection[str] = (),
    texts: Collection[str] = (),
    options: ReadOptions = DEFAULTS,
    client: Any = None,
    earlier: Mapping[str, Field] | None = None,
    ids: Collection[str] = (),
    numbers: Collection[str] = (),
) -> Table:
    """The `wanted` columns of `data` that exist, or all its columns with `everything`.

    `labels` are columns used only to tell rows apart, which may mix numbers and text. Those also
    in `texts` keep their spelling even if all of it looks like decimals, dates or booleans.
    The spellings of `ids` are never merged, and the value labels of `numbers` give way to codes.
    `earlier` are the fields of the fitted data, for columns that leave their own meaning in doubt.
    With a Dask `client`, each part can be sent to a worker, or is a future that gives a part.
    """
    request = ColumnRequest(wanted, everything, labels, options, texts, earlier, ids, numbers)
    if isinstance(data, dict | pl.DataFrame | np.ndarray):
        return memory_table(data, request, in_parts=client is not None)
    if isinstance(data, QueryResult):
        return data.table(request)
    if names_paths(data) or is_open_file(data):
        require_polars("read files")
        from fitline.sources.files import file_table

        return file_table(data, request, client)
    if isinstance(data, list | tuple) or is_pandas_frame(data) or is_arrow_table(data):
        return memory_table(data, request, in_parts=client is not None)
    if is_dask_frame(data):
        require_polars("read a Dask DataFrame")
        from fitline.sources.dask_frames import dask_table

        return dask_table(data, request, client)
    if _is_stream(data):
        require_polars("read a query or stream")
        from fitline.sources.readers.arrow import stream_table

        return stream_table(data, request)
    return memory_table(data, request, in_parts=client is not None)


def _is_stream(data: Any) -> bool:
    is_lazy = isinstance(data, pl.LazyFrame)
    return is_lazy or (hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"))

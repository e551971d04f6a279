"""Arrays, frames and files to blocks of rows.

A reader yields pieces: some rows of the wanted columns, each with a survey of what it holds. The
surveys together decide one reading for each column, so a type never rests on the first rows alone.
"""

from collections.abc import Collection, Mapping
from typing import Any

from fitline.sources.forks import require_polars
from fitline.sources.frames import frame_library
from fitline.sources.memory import memory_table
from fitline.sources.options import ReadOptions
from fitline.sources.paths import is_open_file, names_paths
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Coded, Column, Field, Kind, Part, Table
from fitline.sources.values.columns import library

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
    conventions: Mapping[str, bool] | None = None,
) -> Table:
    """The `wanted` columns of `data` that exist, or all its columns with `everything`.

    `labels` are columns used only to tell rows apart, which may mix numbers and text. Those also
    in `texts` keep their spelling even if all of it looks like decimals, dates or booleans.
    `conventions` are those of earlier data, for columns that leave their own in doubt.
    With a Dask `client`, each part can be sent to a worker, or is a future that gives a part.
    """
    request = ColumnRequest(wanted, everything, labels, options, texts, conventions)
    if isinstance(data, dict) or frame_library(data):
        return memory_table(data, request, in_parts=client is not None)
    if library(data) in ("dask", "dask_expr") and hasattr(data, "columns"):
        require_polars("read a Dask DataFrame")
        from fitline.sources.dask_frames import dask_table

        return dask_table(data, request, client)
    if names_paths(data) or is_open_file(data):
        require_polars("read files")
        from fitline.sources.files import file_table

        return file_table(data, request, client)
    if _is_stream(data):
        require_polars("read a query or stream")
        from fitline.sources.readers.arrow import stream_table

        return stream_table(data, request)
    return memory_table(data, request, in_parts=client is not None)


def _is_stream(data: Any) -> bool:
    is_lazy = hasattr(type(data), "collect_batches")
    return is_lazy or (hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"))

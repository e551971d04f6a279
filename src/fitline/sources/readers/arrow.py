"""Arrow data and lazy queries, which are run once."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import polars as pl

from fitline.exceptions import DataError
from fitline.sources.frames import choose_columns, is_duckdb_query
from fitline.sources.memory import NAME, read_piece
from fitline.sources.pieces import Origin, Piece, part_rows
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.store import stored_table
from fitline.sources.table import Table


def stream_table(data: Any, request: ColumnRequest) -> Table:
    """A query or stream is run once, and its rows are kept."""
    with refusing("The data"):
        return stored_table(NAME, _stream_pieces(data, request), request)


def _stream_pieces(data: Any, request: ColumnRequest) -> Iterator[Piece]:
    origin = Origin(NAME)
    if isinstance(data, pl.LazyFrame):
        frames = _polars_frames(data, origin, request)
    elif is_duckdb_query(data):
        # Only the used columns leave DuckDB, so the type of the others cannot matter.
        positions = _used(data.columns, origin, request)
        used = data.project(", ".join(f"#{position + 1}" for position in positions))
        frames = _batches(used, Origin(NAME), request)
    else:
        frames = _batches(data, origin, request)
    for frame in frames:
        piece = read_piece(frame, Origin(NAME), request)
        piece.summary.origin = origin
        yield piece


def _used(header: list[str], origin: Origin, request: ColumnRequest) -> list[int]:
    """The positions to read, of which one is needed to count rows. `origin` is given the header."""
    origin.header = header
    return list(choose_columns(origin, request).values()) or [0]


def _polars_frames(query: pl.LazyFrame, origin: Origin, request: ColumnRequest) -> Iterator[Any]:
    header = query.collect_schema().names()
    positions = _used(header, origin, request)
    used = query.select(pl.nth(positions))
    yield used.clear().collect()
    yield from used.collect_batches(chunk_size=part_rows(len(positions)) // 4 + 1)


def _batches(stream: Any, origin: Origin, request: ColumnRequest) -> Iterator[Any]:
    """Polars drops the order of a dictionary and refuses some types, so pyarrow is preferred."""
    if not find_spec("pyarrow"):
        with needing_pyarrow("The data"):
            query = pl.scan_arrow_c_stream(stream)
        yield from _polars_frames(query, origin, request)
        return
    import pyarrow as pa

    reader = pa.RecordBatchReader.from_stream(stream)
    _used(reader.schema.names, origin, request)
    yield pa.Table.from_batches([], reader.schema)
    yield from reader


@contextmanager
def needing_pyarrow(source: str) -> Iterator[None]:
    """Polars panics on a schema with a type that it lacks, even in a column that is not used."""
    try:
        yield
    except pl.exceptions.PanicException as panic:
        raise DataError(
            f"{source} has a column of a type that Polars cannot read, such as an interval or a "
            "time with an offset. Install pyarrow, which can: pip install pyarrow."
        ) from panic

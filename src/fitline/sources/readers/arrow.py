"""Arrow data and lazy queries, as Polars frames."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fitline.sources.memory import NAME, read_piece
from fitline.sources.pieces import Origin, Piece, part_rows
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.store import stored_table
from fitline.sources.table import Table


def stream_table(data: Any, request: ColumnRequest) -> Table:
    """A query or stream is run once, and its rows are kept."""
    return stored_table(NAME, _stream_pieces(data, request), request)


def query_pieces(query: pl.LazyFrame, origin: Origin, request: ColumnRequest) -> Iterator[Piece]:
    header = query.collect_schema().names()
    chosen = request.choose(header, origin.name, [])
    used = query.select(header[position] for position in chosen.values() or [0])
    yield read_piece(query.clear().collect(), origin, request)
    origin = Origin(origin.name)
    for frame in used.collect_batches(chunk_size=part_rows(len(chosen)) // 4 + 1):
        yield read_piece(frame, origin, request)


def _stream_pieces(data: Any, request: ColumnRequest) -> Iterator[Piece]:
    origin = Origin(NAME)
    with refusing("The data"):
        if hasattr(data, "read_next_batch"):
            yield read_piece(data.schema.empty_table(), origin, request)
            yield from (read_piece(batch, origin, request) for batch in data)
        else:
            query = data if isinstance(data, pl.LazyFrame) else pl.scan_arrow_c_stream(data)
            yield from query_pieces(query, origin, request)

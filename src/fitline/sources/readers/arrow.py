"""Arrow data and lazy queries, as Polars frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from fitline.exceptions import DataError, FitlineError
from fitline.sources.memory import NAME, read_piece
from fitline.sources.pieces import Origin, Piece, part_rows
from fitline.sources.request import Request
from fitline.sources.store import stored_table
from fitline.sources.table import Table


@contextmanager
def refusing(source: str, what: str = "cannot be read") -> Iterator[None]:
    """Turn whatever a reading library raises into a refusal that names the source."""
    try:
        yield
    except (FitlineError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise DataError(f"{source} {what}: {reason or type(error).__name__}.") from error


def stream_table(data: Any, request: Request) -> Table:
    """A query or stream is run once, and its rows are kept."""
    return stored_table(NAME, _stream_pieces(data, request), request)


def series_from_arrow(array: Any) -> pl.Series:
    with refusing(f"A column of the Arrow type {array.type}"):
        series = pl.from_arrow(array, rechunk=False)
    assert isinstance(series, pl.Series)
    if levels := ordered_levels(array):
        return series.cast(pl.String).cast(pl.Enum(levels))
    return series


def ordered_levels(array: Any) -> list[str]:
    """The levels of an ordered pyarrow dictionary, whose order Polars does not import."""
    if not getattr(array.type, "ordered", False):
        return []
    chunks = getattr(array, "chunks", [array])
    levels = [pl.Series(chunk.dictionary).drop_nulls().cast(pl.String) for chunk in chunks]
    return list({level: None for chunk in levels for level in chunk})


def query_pieces(query: pl.LazyFrame, origin: Origin, request: Request) -> Iterator[Piece]:
    header = query.collect_schema().names()
    chosen = request.choose(header, origin.name, [])
    used = query.select(header[position] for position in chosen.values() or [0])
    yield read_piece(query.clear().collect(), origin, request)
    origin = Origin(origin.name)
    for frame in used.collect_batches(chunk_size=part_rows(len(chosen)) // 4 + 1):
        yield read_piece(frame, origin, request)


def _stream_pieces(data: Any, request: Request) -> Iterator[Piece]:
    origin = Origin(NAME)
    with refusing("The data"):
        if hasattr(data, "read_next_batch"):
            yield read_piece(data.schema.empty_table(), origin, request)
            yield from (read_piece(batch, origin, request) for batch in data)
        else:
            query = data if isinstance(data, pl.LazyFrame) else pl.scan_arrow_c_stream(data)
            yield from query_pieces(query, origin, request)

"""A query's rows, fetched once into a temporary file, from which any columns can then be read."""

import mmap
import pickle
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from fitline.exceptions import DataError
from fitline.sources.locations.addresses import discreetly
from fitline.sources.memory import read_piece
from fitline.sources.pieces import Origin, Piece
from fitline.sources.request import ColumnRequest
from fitline.sources.store import append, stored_table, temporary_file
from fitline.sources.table import Table

NAME = "the query's result"
BATCH_CELLS = 1 << 18  # fetched at a time, as Python objects
FIRST_BATCH = 1000  # rows


class QueryResult:
    """A second run could give other rows or another order, so every column is kept."""

    def __init__(self, header: Sequence[str], batches: Iterable[Sequence[Any]]) -> None:
        """Each batch is a list of columns."""
        self._header = header
        self._file = temporary_file()
        weakref.finalize(self, self._file.close)
        self._batches: list[tuple[int, list[int]]] = []  # rows, and where each column starts
        for columns in batches:
            offsets = [self._file.tell()]
            for column in columns:
                append(self._file, _pickled(column))
                offsets.append(self._file.tell())
            self._batches.append((len(columns[0]), offsets))

    def table(self, request: ColumnRequest) -> Table:
        return stored_table(NAME, self.pieces(request), request)

    def pieces(self, request: ColumnRequest) -> Iterator[Piece]:
        origin = Origin(NAME, self._header)
        chosen = request.choose(self._header, NAME, origin.notes)
        for size, offsets in self._batches:
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                columns = {
                    name: pickle.loads(content[offsets[position] : offsets[position + 1]])
                    for name, position in chosen.items()
                }
            usable = {name: _usable(column, name, request) for name, column in columns.items()}
            piece = read_piece(usable, Origin(NAME), request)
            piece.summary.origin, piece.summary.size = origin, size
            yield piece


def _pickled(column: Any) -> bytes:
    try:
        return pickle.dumps(column, pickle.HIGHEST_PROTOCOL)
    except (TypeError, pickle.PicklingError):  # a driver's handle of a blob, refused only if used
        return pickle.dumps([None if value is None else b"" for value in column])


def _usable(column: Any, name: str, request: ColumnRequest) -> Any:
    if isinstance(column, list):
        return column
    from fitline.sources.databases.postgres_types import meant

    return meant(column, name, name in request.labels)


def is_cursor(data: Any) -> bool:
    """A DuckDB relation can fetch too, but it is better read as an Arrow stream."""
    return hasattr(type(data), "fetchmany") and not hasattr(type(data), "__arrow_c_stream__")


def cursor_result(cursor: Any, address: str = "") -> QueryResult:
    """The rows that an executed DB-API cursor has yet to give."""
    with discreetly(address, "The query failed"):
        if hasattr(cursor, "adbc_statement"):
            reader = cursor.fetch_record_batch()
            return QueryResult(reader.schema.names, _arrow_batches(reader))
        # Some drivers describe a cursor on the server only once it has fetched.
        rows = cursor.fetchmany(FIRST_BATCH)
        if not cursor.description:
            raise DataError("The query gives no table. Execute one that does, such as a SELECT.")
        header = [str(column[0]) for column in cursor.description]
        return QueryResult(header, _row_batches(cursor, rows, len(header)))


def _row_batches(cursor: Any, rows: Sequence[Any], width: int) -> Iterator[list[list[Any]]]:
    if not rows:
        yield [[] for _ in range(width)]
    while rows:
        if isinstance(rows[0], Mapping):
            rows = [tuple(row.values()) for row in rows]
        if len(rows[0]) != width:
            raise DataError("Some of the query's columns share a name. Rename them with AS.")
        yield [list(column) for column in zip(*rows, strict=True)]
        rows = cursor.fetchmany(BATCH_CELLS // width + 1)


def _arrow_batches(reader: Any) -> Iterator[list[Any]]:
    """Each column stays a table, whose schema says what type the database gave it."""
    if not reader.schema.names:
        raise DataError("The query gives no table. Execute one that does, such as a SELECT.")
    from pyarrow import Table as ArrowTable

    first = list(islice(reader, 1))
    for batches in chain([first], ([batch] for batch in reader)):
        rows = ArrowTable.from_batches(batches, reader.schema)
        yield [rows.select([position]) for position in range(rows.num_columns)]

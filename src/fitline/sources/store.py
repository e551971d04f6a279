"""Tables whose source is read once: columns stay in memory up to a budget, then go to disk."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

from fitline.exceptions import DataError
from fitline.sources.pieces import Piece, Summary, all_missing, make_plan
from fitline.sources.request import Request
from fitline.sources.table import Block, Coded, Column, Part, Table

MEMORY_BUDGET = 160 << 20
LABEL_BYTES = 64  # about what Python spends on a short string


def temporary_file() -> IO[bytes]:
    """A file with no name, which vanishes when it is closed or the process dies."""
    try:
        return tempfile.TemporaryFile(buffering=0)
    except OSError as error:
        raise _no_room(error) from None


def append(file: IO[bytes], data: bytes) -> None:
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
    except OSError as error:
        raise _no_room(error) from None


def _no_room(error: OSError) -> DataError:
    return DataError(
        f"The rows need a temporary file, which cannot be written: {error.strerror}. "
        "Free some disk space, or set the environment variable TMPDIR to another folder."
    )


class Store:
    def __init__(self) -> None:
        self._held = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def keep(self, column: Column) -> "Column | Spilled":
        if isinstance(column, Coded):
            size = column.codes.nbytes + LABEL_BYTES * len(column.labels)
        else:
            size = column.nbytes
        if self._held + size <= MEMORY_BUDGET:
            self._held += size
            return column
        if self._file is None:
            self._file = temporary_file()
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, 2)
        append(self._file, pickle.dumps(column, pickle.HIGHEST_PROTOCOL))
        return Spilled(self, offset)

    def fetch(self, offset: int) -> Column:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


@dataclass(frozen=True)
class Spilled:
    store: Store
    offset: int


@dataclass(frozen=True)
class StoredPart:
    columns: dict[str, Column | Spilled]
    start: int
    size: int

    def load(self) -> Block:
        columns = {name: _fetched(column) for name, column in self.columns.items()}
        return Block(columns, self.start, self.size)

    def __reduce__(self) -> Any:
        """Another process cannot open the file, so the rows themselves travel."""
        return Block, (self.load().columns, self.start, self.size)


def _fetched(column: Column | Spilled) -> Column:
    return column.store.fetch(column.offset) if isinstance(column, Spilled) else column


def stored_table(name: str, pieces: Iterable[Piece], request: Request) -> Table:
    store = Store()
    try:
        return _fill(store, name, pieces, request)
    except BaseException:
        store.close()  # now, not when a notebook lets go of the traceback
        raise


def _fill(store: Store, name: str, pieces: Iterable[Piece], request: Request) -> Table:
    kept: list[dict[str, Column | Spilled]] = []
    coded: list[set[str]] = []

    def keep(piece: Piece) -> Summary:
        kept.append({key: store.keep(column) for key, column in piece.columns.items()})
        coded.append({key for key, column in piece.columns.items() if isinstance(column, Coded)})
        return piece.summary

    plan = make_plan(map(keep, pieces), request)
    parts: list[Part] = []
    for columns, texts, (start, end) in zip(kept, coded, pairwise(plan.starts), strict=True):
        for key, reading in plan.readings.items():
            if key not in columns:
                columns[key] = store.keep(reading.apply(all_missing(end - start)))
            elif key in texts or reading.changes_numbers:
                columns[key] = store.keep(reading.apply(_fetched(columns[key])))
        if end > start or not (plan.starts[-1] or parts):  # an empty table has one empty part
            part = StoredPart(columns, start, end - start)
            spilled = any(isinstance(column, Spilled) for column in columns.values())
            parts.append(part if spilled else part.load())
    return plan.table(name, parts, confirm=lambda: None)

"""Tables whose source is read once: columns stay in memory up to a budget, then go to disk."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

from fitline.exceptions import DataError
from fitline.sources.pieces import Piece, Summary, all_missing, make_plan, part_rows
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Coded, Column, Part, Table, joined

MEMORY_BUDGET = 160 << 20
SHORT_PIECE = 8192  # rows; runs of shorter pieces are joined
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

    def keep(self, column: Column) -> "Column | Spilled":
        size = _bytes_of(column)
        if self._held + size <= MEMORY_BUDGET:
            self._held += size
            return column
        if self._file is None:
            self._file = temporary_file()
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, 2)
        append(self._file, pickle.dumps(column, pickle.HIGHEST_PROTOCOL))
        return Spilled(self, offset, self._file.tell())

    def take(self, column: "Column | Spilled") -> Column:
        """A column that is no longer to be kept."""
        if not isinstance(column, Spilled):
            self._held -= _bytes_of(column)
        return _fetched(column)

    def fetch(self, start: int, end: int) -> Column:
        """Read through a map, since threads and forked processes share the file's position."""
        assert self._file is not None
        page = start - start % mmap.ALLOCATIONGRANULARITY
        descriptor = self._file.fileno()
        with mmap.mmap(descriptor, end - page, access=mmap.ACCESS_READ, offset=page) as window:
            return pickle.loads(memoryview(window)[start - page :])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


@dataclass(frozen=True)
class Spilled:
    store: Store
    start: int
    end: int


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


def _bytes_of(column: Column) -> int:
    if isinstance(column, Coded):
        return column.codes.nbytes + LABEL_BYTES * len(column.labels)
    return column.nbytes


def _fetched(column: Column | Spilled) -> Column:
    return column.store.fetch(column.start, column.end) if isinstance(column, Spilled) else column


def stored_table(name: str, pieces: Iterable[Piece], request: ColumnRequest) -> Table:
    store = Store()
    try:
        return _fill(store, name, pieces, request)
    except BaseException:
        store.close()  # now, not when a notebook lets go of the traceback
        raise


def _fill(store: Store, name: str, pieces: Iterable[Piece], request: ColumnRequest) -> Table:
    kept: list[dict[str, Column | Spilled]] = []
    coded: list[set[str]] = []

    def keep(piece: Piece) -> Summary:
        kept.append({key: store.keep(column) for key, column in piece.columns.items()})
        coded.append({key for key, column in piece.columns.items() if isinstance(column, Coded)})
        return piece.summary

    plan = make_plan(map(keep, pieces), request)
    starts, parts = plan.starts, list[Part]()

    def finished(index: int, key: str) -> Column:
        column = kept[index].pop(key, None)
        size = starts[index + 1] - starts[index]
        return plan.readings[key].apply(all_missing(size) if column is None else store.take(column))

    for run in _runs(starts, part_rows(len(plan.readings))):
        columns = kept[run[0]]
        for key, reading in plan.readings.items():
            is_ready = key in columns and key not in coded[run[0]] and not reading.changes_numbers
            if len(run) > 1 or not is_ready:
                columns[key] = store.keep(joined([finished(index, key) for index in run]))
        part = StoredPart(columns, starts[run[0]], starts[run[-1] + 1] - starts[run[0]])
        spilled = any(isinstance(column, Spilled) for column in columns.values())
        parts.append(part if spilled else part.load())
    return plan.table(name, parts, confirm=lambda: None)


def _runs(starts: Sequence[int], most_rows: int) -> Iterator[list[int]]:
    """The pieces of each part. An empty table has one empty part.

    A pass spends time on each part for every group and level, so short pieces share a part.
    """
    run: list[int] = []
    for index, (start, end) in enumerate(pairwise(starts)):
        if end == start:
            continue
        if run:
            longer = max(end - start, starts[run[0] + 1] - starts[run[0]])
            if longer >= SHORT_PIECE or end - starts[run[0]] > most_rows:
                yield run
                run = []
        run.append(index)
    yield run or [0]

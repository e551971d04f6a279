"""What every source becomes: a table of typed columns that loads in parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

Kind = Literal["number", "boolean", "date", "text"]
# Which labels that differ only in case, width, spacing or a full stop are one level.
Spellings = Literal["keep", "words", "merge"]


@dataclass(frozen=True, slots=True)
class Coded:
    """Text as positions in `labels`; -1 is missing. Some labels may be unused."""

    codes: np.ndarray
    labels: Sequence[str]

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.labels)

    def __len__(self) -> int:
        return len(self.codes)

    def compacted(self) -> "Coded":
        """The same text with no more labels than rows, so that work on each label is linear."""
        if len(self.labels) <= len(self.codes):
            return self
        used = np.unique(self.codes[self.codes >= 0])
        codes = np.where(self.codes < 0, -1, used.searchsorted(self.codes)).astype(np.int32)
        return Coded(codes, [self.labels[code] for code in used.tolist()])


# Text is Coded. The rest is a one-dimensional array of any real or boolean type, with NaN for
# missing: booleans are 0 and 1, and dates are days since 1970-01-01.
Column = np.ndarray | Coded


def joined(pieces: Sequence[Any]) -> Column:
    """The rows of several columns of one kind, in turn."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if not isinstance(first, Coded):
        return np.concatenate(pieces)
    if all(piece.labels is first.labels for piece in pieces):
        return Coded(np.concatenate([piece.codes for piece in pieces]), first.labels)
    positions: dict[str, int] = {}
    codes = []
    for piece in map(Coded.compacted, pieces):
        found = [positions.setdefault(label, len(positions)) for label in piece.labels]
        codes.append(np.array([*found, -1], np.int32).take(piece.codes))
    return Coded(np.concatenate(codes), tuple(positions))


@dataclass(frozen=True, slots=True)
class Field:
    """What a column holds. Readers fill it through `typed`, `categorical` and `labelled`."""

    kind: Kind
    order: tuple[str, ...] | None = None  # the levels as declared; the first is the baseline
    ordered: bool = False  # whether one level is less than the next
    zone: str | None = None  # of dates, as "Europe/Berlin" or "+05:30"; their values are in UTC
    offsets: tuple[tuple[int, int], ...] = ()  # for want of a zone: a day, and minutes from then on
    first_year: int | None = None  # of the hundred that two-digit years stand for
    codes: tuple[tuple[str, float], ...] = ()  # each value label, and the number behind it
    spellings: Spellings = "keep"
    # How it was written, where it was text.
    levels: tuple[str, ...] | None = field(default=None, compare=False)  # all, where they are few
    sign: str | None = field(default=None, compare=False)  # a currency or %; "" for bare numbers
    convention: bool | None = field(default=None, compare=False)  # a decimal comma, or day first


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive rows of a table. `start` rows come before them."""

    columns: Mapping[str, Column]
    start: int
    size: int

    def cut(self, first: int, last: int) -> "Block":
        columns = {name: column[first:last] for name, column in self.columns.items()}
        return Block(columns, self.start + first, min(last, self.size) - first)

    def load(self) -> "Block":
        return self


class Part(Protocol):
    """Rows that one thread or worker loads at once. A Block is a part that is already loaded."""

    def load(self) -> Block: ...


@dataclass(frozen=True)
class Table:
    name: str  # as messages call it: a file's name, or "the data"
    fields: Mapping[str, Field]  # the columns that were asked for and exist, in the table's order
    header: Sequence[str]  # every column, for suggestions
    parts: Sequence[Part]
    n_rows: int
    notes: Sequence[str] = ()  # what was inferred while reading
    confirm: Callable[[], None] = lambda: None  # refuses if the rows changed since opening
    read_here: Callable[[], "Table"] | None = None  # the same rows, if Dask workers hold these

"""The distinct values of a factor, cluster or group column, and their integer codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.lazy import lazy
from fitline.numerics.groups import look_up
from fitline.sources.table import Coded, Column, Field, Spellings
from fitline.sources.values.cells import Form, read_cell
from fitline.sources.values.spellings import respelled

DENSEST_RANGE = 4_000_000  # whole numbers within a range this wide are looked up in a table

# The levels that filling and pooling add. Among numbers, the two largest floats stand in for them.
MISSING, OTHER = "(missing)", "(other)"
_LARGEST = float(np.finfo(float).max)
STAND_INS = {MISSING: float(np.nextafter(_LARGEST, 0)), OTHER: _LARGEST}
_STOOD_FOR = {number: label for label, number in STAND_INS.items()}


class UnknownLevel(DataError):
    """A refusal that lists the rows at fault, so that a prediction can go on without them."""

    def __init__(
        self, message: str, rows: Sequence[int] = (), reasons: Sequence[str] = (), name: str = ""
    ) -> None:
        super().__init__(message)
        self.rows, self.reasons, self.name = rows, reasons, name  # the name is the factor's


def label_of(value: Any, kind: str = "number") -> str:
    """How a level is written in a term's name: 5 and not 5.0."""
    if isinstance(value, str):
        return value
    if value in _STOOD_FOR:
        return _STOOD_FOR[value]
    if kind == "boolean" or isinstance(value, bool):
        return str(bool(value))
    if kind == "date":
        moment = np.datetime64(round(value * 86_400e3), "ms")
        return str(np.datetime_as_string(moment, unit="auto"))
    return str(int(value)) if value % 1 == 0 and abs(value) < 2**64 else str(value)


@dataclass(frozen=True)
class Levels:
    """Levels in order: `texts` for the kind "text", and `numbers` for the others."""

    kind: str
    texts: tuple[str, ...] = ()
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0))
    spellings: Spellings = "keep"  # which other spellings stand for these texts

    def __len__(self) -> int:
        return len(self.texts) + len(self.numbers)

    def take(self, positions: Sequence[int] | np.ndarray) -> "Levels":
        if self.kind == "text":
            return replace(self, texts=tuple(self.texts[position] for position in positions))
        return Levels(self.kind, numbers=self.numbers[positions])

    def with_added_last(self) -> "Levels":
        """So that a level made by filling or pooling is not the baseline."""
        added = [self.positions[label] for label in STAND_INS if label in self.positions]
        return self.take([*(at for at in range(len(self)) if at not in added), *added])

    @lazy
    def labels(self) -> Sequence[str]:
        return self.texts or [label_of(number, self.kind) for number in self.numbers.tolist()]

    @lazy
    def positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}

    def series(self, name: str) -> pl.Series:
        """As a column of a result. Dates are given by their labels."""
        if self.kind == "boolean":
            return pl.Series(name, self.numbers.astype(bool))
        return pl.Series(name, self.numbers if self.kind == "number" else list(self.labels))

    def named(self, value: Any) -> str:
        """The label of the level that a formula's constant names, as "north" may name `North`."""
        label = label_of(value)
        if self.kind == "date" and (cell := read_cell(label)).form in (Form.DATE, Form.PERIOD):
            return label_of(cell.value, "date")
        return respelled([label], self.texts, self.spellings)[0]

    def encode(self, column: Column) -> np.ndarray:
        """The position of each value, or -1 if it is not a level."""
        if isinstance(column, Coded):
            if len(column.labels) > 4 * len(self):  # as when one group's rows meet its own levels
                column = column.compacted()
            return self._lookup(column.labels).take(column.codes)
        if self.kind == "text":
            values, codes = np.unique(column, return_inverse=True)
            return self._lookup([label_of(value) for value in values.tolist()]).take(codes)
        if self._table is not None and (whole := _whole(column)) is not None:
            first, table = self._table
            return look_up(table, whole, first)
        order, ascending = self._sorted
        nearest = ascending.searchsorted(column).clip(max=len(order) - 1)
        return np.where(ascending[nearest] == column, order[nearest], -1)

    def _lookup(self, labels: Sequence[str]) -> np.ndarray:
        # Blocks of one part share their labels, so remember the last translation.
        last = self.__dict__.get("_last")
        if last is None or last[0] is not labels:
            found = [self.positions.get(label, -1) for label in labels]
            if self.spellings != "keep" and -1 in found:
                known = respelled(labels, self.texts, self.spellings)
                found = [self.positions.get(label, -1) for label in known]
            last = self.__dict__["_last"] = labels, np.array([*found, -1])
        return last[1]

    @lazy
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.numbers)
        return order, self.numbers[order]

    @lazy
    def _table(self) -> tuple[int, np.ndarray] | None:
        """The least level, and positions by distance from it, ending in -1 for other values."""
        whole = _whole(self.numbers)
        if whole is None:
            return None
        span = int(whole.max()) - int(whole.min())
        if span > min(DENSEST_RANGE, 1000 * len(whole)):
            return None
        table = np.full(span + 2, -1, np.int32)
        table[whole - whole.min()] = np.arange(len(whole))
        return int(whole.min()), table


def _whole(values: np.ndarray) -> np.ndarray | None:
    """The values as int64, if that changes none of them."""
    if values.dtype.kind in "bi":
        return values.astype(np.int64, copy=False)
    with np.errstate(invalid="ignore"):  # a number that is too large simply differs
        whole = values.astype(np.int64)
    return whole if np.array_equal(whole, values) else None


def _distinct(values: np.ndarray) -> np.ndarray:
    """Sorted distinct values. Marking whole numbers in a table is quicker than sorting."""
    whole = _whole(values)
    if whole is not None and len(whole):
        low, high = int(whole.min()), int(whole.max())
        if high - low < 16 * len(whole):
            seen = np.zeros(high - low + 1, bool)
            seen[whole - low] = True
            return np.flatnonzero(seen) + low
    ordered = np.sort(values if whole is None else whole)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


class Seen:
    """A reducer's state: the values met so far. Adding reuses the left state."""

    def __init__(self, column: Column) -> None:
        self.labels = column.labels if isinstance(column, Coded) else None
        self.pieces = [_distinct(column.codes if isinstance(column, Coded) else column)]
        self.count = len(self.pieces[0])  # of the values in all the pieces
        self.other_texts: set[str] = set()  # met under other lists of labels

    def __add__(self, other: "Seen") -> "Seen":
        if other.labels is not self.labels:
            self.other_texts |= other._texts()
            return self
        self.other_texts |= other.other_texts
        self.pieces += other.pieces
        self.count += other.count
        if self.count > 4 * len(self.pieces[0]):
            self.pieces = [self._values()]
            self.count = len(self.pieces[0])
        return self

    def _values(self) -> np.ndarray:
        return _distinct(np.concatenate(self.pieces)) if len(self.pieces) > 1 else self.pieces[0]

    def _texts(self) -> set[str]:
        labels = self.labels or ()
        return self.other_texts | {labels[code] for code in self._values().tolist()}

    def levels(self, kind: str, of: Field | None = None) -> Levels:
        """Sorted, or in the order that the column declares."""
        if self.labels is None:
            return Levels(kind, numbers=self._values())
        texts, order = self._texts(), of.order if of else None
        ordered = sorted(texts) if order is None else [text for text in order if text in texts]
        ordered += sorted(texts.difference(order)) if order else []  # such as i()'s `missing`
        return Levels("text", tuple(ordered), spellings=of.spellings if of else "keep")


@dataclass(frozen=True, eq=False)
class Grouping:
    """Numbers the distinct combinations of one or more columns, in sorted order.

    Columns join one at a time: `pairs[i]` lists the combinations of the first i + 2 of them.
    """

    names: tuple[str, ...]
    levels: tuple[Levels, ...]
    pairs: tuple[Levels, ...] = ()

    def __len__(self) -> int:
        return len((self.pairs or self.levels)[-1])

    @property
    def name(self) -> str:
        return ":".join(self.names)

    def encode(self, columns: Mapping[str, Column]) -> np.ndarray:
        """The group of each row, or -1 if it has none. Columns not yet paired count every pair."""
        codes = self.levels[0].encode(columns[self.names[0]])
        for step, (name, levels) in enumerate(zip(self.names[1:], self.levels[1:], strict=True)):
            added = levels.encode(columns[name])
            codes = np.where((codes < 0) | (added < 0), -1, codes * len(levels) + added)
            codes = self.pairs[step].encode(codes) if step < len(self.pairs) else codes
        return codes

    def take(self, groups: np.ndarray) -> "Grouping":
        """Only these groups, numbered afresh."""
        if self.pairs:
            return Grouping(
                self.names, self.levels, (*self.pairs[:-1], self.pairs[-1].take(groups))
            )
        return Grouping(self.names, (self.levels[0].take(groups),))

    def members(self) -> list[Levels]:
        """For each column, its value in each group."""
        codes, members = np.arange(len(self)), []
        for pairs, levels in zip(self.pairs[::-1], self.levels[:0:-1], strict=True):
            codes, last = np.divmod(pairs.numbers[codes], len(levels))
            members.append(levels.take(last))
        return [self.levels[0].take(codes), *members[::-1]]

    def labels(self) -> list[str]:
        return [":".join(row) for row in zip(*(m.labels for m in self.members()), strict=True)]

"""Rows as a reader finds them, and the plan that gives every piece of a table the same types."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitline.exceptions import DataError
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Column, Table
from fitline.sources.values.cells import Form
from fitline.sources.values.decide import Decision
from fitline.sources.values.readings import ColumnReading
from fitline.sources.values.survey import Raw, Survey

PART_BYTES = 32 << 20  # the size of a part, as float64


@dataclass
class Origin:
    """What a reader learned of a file or frame as a whole."""

    name: str
    header: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    separator: str | None = None  # "" in a sheet; None where columns have types of their own
    encoding: str | None = None  # once it has been detected
    marks: set[Form] = field(default_factory=set)  # decimal marks in columns that are not read


@dataclass
class Summary:
    """All of a piece but its rows."""

    origin: Origin
    size: int
    surveys: dict[str, Survey]


@dataclass
class Piece:
    summary: Summary
    columns: dict[str, Column]

    @staticmethod
    def of(origin: Origin, size: int, columns: Mapping[str, Raw]) -> "Piece":
        summary = Summary(origin, size, {name: raw.survey for name, raw in columns.items()})
        return Piece(summary, {name: raw.values for name, raw in columns.items()})


@dataclass(frozen=True)
class TablePlan:
    readings: dict[str, ColumnReading]
    header: list[str]
    notes: list[str]
    starts: list[int]  # the rows before each piece, and last the rows in all

    def table(self, name: str, parts: Sequence[Any], confirm: Callable[[], None]) -> Table:
        fields = {column: reading.field for column, reading in self.readings.items()}
        return Table(name, fields, self.header, parts, self.starts[-1], self.notes, confirm)


def part_rows(n_columns: int) -> int:
    return max(PART_BYTES // (8 * max(n_columns, 4)), 1)


def finish(piece: Piece, readings: Mapping[str, ColumnReading], start: int) -> Block:
    size = piece.summary.size
    columns = {
        name: reading.apply(piece.columns[name] if name in piece.columns else all_missing(size))
        for name, reading in readings.items()
    }
    return Block(columns, start, size)


def all_missing(size: int) -> np.ndarray:
    return np.full(size, np.nan)


def make_plan(summaries: Iterable[Summary], request: ColumnRequest) -> TablePlan:
    """Each summary is merged as it comes, so that memory does not grow with their number."""
    surveys: dict[str, Survey] = {}
    rows: dict[str, int] = {}  # so far, in each source
    columns: dict[str, set[str]] = {}
    header: dict[str, None] = {}
    notes: dict[str, None] = {}
    marks: set[Form] = set()
    separators: set[str | None] = set()
    starts = [0]
    for summary in summaries:
        origin = summary.origin
        before = rows.get(origin.name, 0)
        for name, survey in summary.surveys.items():
            surveys.setdefault(name, Survey()).absorb(survey, origin.name, before)
            marks |= survey.forms.keys() & {Form.POINT, Form.COMMA}
        rows[origin.name] = before + summary.size
        columns.setdefault(origin.name, set()).update(summary.surveys)
        header.update(dict.fromkeys(origin.header))
        notes.update(dict.fromkeys(origin.notes))
        marks |= origin.marks
        separators.add(origin.separator)
        starts.append(starts[-1] + summary.size)
    _require_same_columns({source: columns[source] for source in rows if rows[source]})

    separator = ";" if ";" in separators else next(iter(separators - {None}), None)
    readings = {}
    for name, survey in surveys.items():
        decision = Decision(name, survey, request, marks, separator)
        readings[name] = decision.reading()
        notes.update(dict.fromkeys(decision.notes))
    return TablePlan(readings, list(header), list(notes), starts)


def _require_same_columns(columns: Mapping[str, set[str]]) -> None:
    every = set().union(*columns.values())
    for source, names in columns.items():
        for name in sorted(every - names):
            other = next(other for other in columns if name in columns[other])
            raise DataError(f"{source} has no column `{name}`, though {other} has.")

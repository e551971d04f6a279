"""A small account of what some rows of a column hold. The accounts of all rows decide its type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import floor
from typing import Any, NamedTuple

import numpy as np

from fitline.sources.options import ReadOptions
from fitline.sources.table import Coded, Column
from fitline.sources.values.cells import LARGEST_EXACT, Form, missing_spellings, read_cell, spell
from fitline.sources.values.spellings import may_have_twins

MOST_LEVELS = 10_000  # beyond this a survey stops listing them, so that it stays small
FIRST_ROWS = 1024  # where an example is looked for first
MINUTES_A_DAY = 1440


@dataclass(frozen=True, slots=True)
class FormCount:
    """How many cells have some form, and the first of them."""

    rows: int
    distinct: int = 1
    text: str = ""
    row: int = 0  # rows before it
    source: str = ""


@dataclass(slots=True)
class Survey:
    forms: dict[Form, FormCount] = field(default_factory=dict)
    levels: set[str] = field(default_factory=set)
    counts: dict[str, int] = field(default_factory=dict)  # the rows of each level
    units: dict[str, str] = field(default_factory=dict)  # an example of each; "" is a bare number
    blanks: set[str] = field(default_factory=set)  # the spellings of missing
    styles: set[str] = field(default_factory=set)
    orders: set[tuple[str, ...]] = field(default_factory=set)  # declared orders of levels
    ordered: bool = False
    zones: set[str] = field(default_factory=set)
    offsets: set[tuple[int, int]] = field(default_factory=set)  # local days, and minutes ahead
    short_years: list[int] = field(default_factory=list)  # in order of first appearance
    value_labels: dict[str, str] = field(default_factory=dict)  # by the spelling of each code
    converted: bool = False  # some rows are held as numbers, so their spelling is gone

    def absorb(self, later: "Survey", source: str, start: int) -> None:
        """Add the account of rows that follow the first `start` of `source`."""
        for form, seen in later.forms.items():
            if old := self.forms.get(form):
                distinct = old.distinct + seen.distinct
                self.forms[form] = replace(old, rows=old.rows + seen.rows, distinct=distinct)
            else:
                self.forms[form] = replace(seen, row=start + seen.row, source=source)
        if len(self.levels) <= MOST_LEVELS:
            self.levels |= later.levels
            for label, rows in later.counts.items():
                self.counts[label] = self.counts.get(label, 0) + rows
        self.units = later.units | self.units
        self.blanks |= later.blanks
        self.styles |= later.styles
        self.orders |= later.orders
        self.ordered |= later.ordered
        self.zones |= later.zones
        self.offsets |= later.offsets
        self.short_years += [year for year in later.short_years if year not in self.short_years]
        self.value_labels |= later.value_labels
        self.converted |= later.converted


class Raw(NamedTuple):
    """Rows of a column whose type is not decided yet."""

    values: Column
    survey: Survey


def typed(
    values: np.ndarray,
    form: Form,
    present: int | None = None,
    style: str = "",
    zone: str | None = None,
) -> Raw:
    """A column that the source already holds as numbers, booleans or dates.

    Dates with a `zone`, such as "Europe/Berlin" or "+05:30", are days since 1970-01-01 in UTC.
    """
    present = len(values) if present is None else present
    if not present:
        return Raw(values, Survey())
    forms, zones = {form: FormCount(present)}, {zone} if zone else set()
    return Raw(values, Survey(forms, styles={style} - {""}, zones=zones, converted=True))


def categorical(column: Coded, ordered: bool = False, declared: bool = False) -> Raw:
    """A column whose labels are levels, whatever they look like.

    If the labels stand in an order that their owner `declared`, the first is the baseline. If they
    are `ordered`, which implies that, they also compare with < and >.
    """
    survey = Survey({Form.LEVEL: FormCount(len(column))}, set(column.labels[: MOST_LEVELS + 1]))
    if ordered or declared:
        survey.orders.add(tuple(column.labels))
    survey.ordered = ordered
    if len(column.labels) <= MOST_LEVELS and (not survey.orders or may_have_twins(column.labels)):
        survey.counts = _counts(column)
    return Raw(column, survey)


def labelled(codes: Raw, labels: Mapping[Any, str]) -> Raw:
    """A column of numeric or text `codes`, with the file's label for each code that has one.

    The reader decides nothing: whether the model sees the labels or the codes, `value_labels=`
    and the notes are all settled once every row is known.
    """
    survey = codes.survey
    named = {
        plain_code(code) if isinstance(code, str) else spell(code): label
        for code, label in labels.items()
    }
    if len(named) < len(labels):  # the text codes 1 and 01, which only their spelling tells apart
        return codes
    survey.value_labels = named
    if isinstance(codes.values, np.ndarray):
        distinct = np.unique(codes.values)[: MOST_LEVELS + 1]
        survey.levels = set(map(spell, distinct[distinct == distinct].tolist()))
    return codes


def plain_code(text: str) -> str:
    """A code as it is spelled whether its rows are held as text or as numbers."""
    cell = read_cell(text)
    is_number = cell.form in (Form.WHOLE, Form.CODE, Form.POINT) and abs(cell.value) < LARGEST_EXACT
    return spell(cell.value) if is_number else text.strip()


def text(column: Coded, options: ReadOptions, is_label: bool = False) -> Raw:
    """A column of text, every label of which occurs in it."""
    survey = Survey(levels=set(column.labels[: MOST_LEVELS + 1]))
    missing = missing_spellings(options)
    if is_label and len(column.labels) and read_cell(column.labels[-1], missing).form is Form.WORD:
        # One word makes every label text, so thousands of ids need no closer look.
        survey.forms[Form.WORD] = FormCount(len(column), len(column.labels), column.labels[-1])
        survey.blanks = missing.intersection(map(str.strip, column.labels)) - {""}
        if len(column.labels) <= MOST_LEVELS:
            survey.counts = _counts(column)
        return Raw(column, survey)
    codes_of: dict[Form, list[int]] = {}
    short_years = {}
    for code, label in enumerate(column.labels):
        cell = read_cell(label, missing)
        codes_of.setdefault(cell.form, []).append(code)
        if cell.form is Form.MISSING:
            survey.blanks.add(label.strip())
        elif cell.form is not Form.WORD:
            survey.styles.add(cell.style)
            if cell.value != 0 and cell.form is not Form.NONE:  # zero is zero in any unit
                survey.units.setdefault(cell.unit, label.strip())
            if cell.short_year is not None:
                short_years[code] = cell.short_year
            if cell.offset is not None:
                moment = cell.other_value if cell.form is Form.DAY_FIRST else cell.value
                survey.offsets.add((floor(moment + cell.offset / MINUTES_A_DAY), cell.offset))
    survey.styles.discard("")
    survey.blanks.discard("")
    codes_of.pop(Form.MISSING, None)

    rows = _rows_of_each(column)
    if len(column.labels) <= MOST_LEVELS:
        survey.counts = dict(zip(column.labels, rows, strict=True))
    for form, codes in codes_of.items():
        first = _first_row(column, codes)
        example = column.labels[column.codes[first]].strip()
        survey.forms[form] = FormCount(
            sum(map(rows.__getitem__, codes)), len(codes), example, first
        )
    if short_years:
        survey.short_years = _as_they_appear(column, short_years)
    return Raw(column, survey)


def _rows_of_each(column: Coded) -> list[int]:
    from_zero = np.add(column.codes, 1, dtype=np.intp)  # missing is -1
    return np.bincount(from_zero, minlength=len(column.labels) + 1)[1:].tolist()


def _counts(column: Coded) -> dict[str, int]:
    return dict(zip(column.labels, _rows_of_each(column), strict=True))


def _first_row(column: Coded, codes: list[int]) -> int:
    if int(column.codes[0]) in codes:
        return 0
    is_wanted = np.zeros(len(column.labels) + 1, bool)
    is_wanted[codes] = True
    matches = is_wanted.take(column.codes[:FIRST_ROWS])
    first = int(matches.argmax())
    return first if matches[first] else int(is_wanted.take(column.codes).argmax())


def _as_they_appear(column: Coded, short_years: Mapping[int, int]) -> list[int]:
    """The distinct two-digit years in row order, given that of each code that has one."""
    of_code = np.full(len(column.labels) + 1, -1, np.int8)
    of_code[list(short_years)] = list(short_years.values())
    years, firsts = np.unique(of_code.take(column.codes), return_index=True)
    return [year for year in years[firsts.argsort()].tolist() if year >= 0]

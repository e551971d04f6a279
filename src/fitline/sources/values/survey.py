"""A small account of what some rows of a column hold. The accounts of all rows decide its type."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.sources.options import ReadOptions
from fitline.sources.table import Coded, Column
from fitline.sources.values.cells import Form, missing_spellings, read_cell, spell

MOST_LEVELS = 10_000  # beyond this a survey stops listing them, so that it stays small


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
    units: dict[str, str] = field(default_factory=dict)  # an example of each; "" is a bare number
    blanks: set[str] = field(default_factory=set)  # the spellings of missing
    styles: set[str] = field(default_factory=set)
    orders: set[tuple[str, ...]] = field(default_factory=set)  # declared orders of levels
    ordered: bool = False
    zones: set[str] = field(default_factory=set)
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
        self.units = later.units | self.units
        self.blanks |= later.blanks
        self.styles |= later.styles
        self.orders |= later.orders
        self.ordered |= later.ordered
        self.zones |= later.zones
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
    return Raw(column, survey)


def labelled(codes: Raw, labels: Mapping[Any, str]) -> Raw:
    """A column of numeric or text `codes`, with the file's label for each code that has one.

    The reader decides nothing: whether the model sees the labels or the codes, `value_labels=`
    and the notes are all settled once every row is known.
    """
    survey = codes.survey
    for code, label in labels.items():
        survey.value_labels[code.strip() if isinstance(code, str) else spell(code)] = label
    if isinstance(codes.values, np.ndarray):
        distinct = np.unique(codes.values)[: MOST_LEVELS + 1]
        survey.levels = set(map(spell, distinct[distinct == distinct].tolist()))
    return codes


def text(column: Coded, options: ReadOptions, is_label: bool = False) -> Raw:
    """A column of text, every label of which occurs in it."""
    survey = Survey(levels=set(column.labels[: MOST_LEVELS + 1]))
    missing = missing_spellings(options)
    if is_label and len(column.labels) and read_cell(column.labels[-1], missing).form is Form.WORD:
        # One word makes every label text, so thousands of ids need no closer look.
        survey.forms[Form.WORD] = FormCount(len(column), len(column.labels), column.labels[-1])
        survey.blanks = missing.intersection(map(str.strip, column.labels)) - {""}
        return Raw(column, survey)
    forms = []
    for label in column.labels:
        cell = read_cell(label, missing)
        forms.append(cell.form)
        if cell.form is Form.MISSING:
            survey.blanks.add(label.strip())
        elif cell.form is not Form.WORD:
            survey.styles.add(cell.style)
            if cell.value != 0 and cell.form is not Form.NONE:  # zero is zero in any unit
                survey.units.setdefault(cell.unit, label.strip())
    survey.styles.discard("")
    survey.blanks.discard("")

    form_of_row = np.array([*forms, Form.MISSING], np.int8).take(column.codes)
    for form, distinct in Counter(forms).items():
        if form is not Form.MISSING:
            matches = form_of_row == int(form)
            first = int(matches.argmax())
            example = column.labels[column.codes[first]].strip()
            rows = int(np.count_nonzero(matches))
            survey.forms[form] = FormCount(rows, distinct, example, first)
    return Raw(column, survey)

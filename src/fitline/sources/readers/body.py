"""Which rows under a header are observations, in a text file or a sheet.

A row that holds a measurement is kept, so a stray word is refused later and never drops its row.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.pieces import Origin
from fitline.sources.readers import signs
from fitline.sources.readers.signs import Row, filled
from fitline.sources.request import ColumnRequest
from fitline.sources.values.cells import Form, read_cell, tidy
from fitline.wording import counted

SAMPLE_ROWS = 20
MOST_SUBHEADERS = 4
LONGEST_FOOTER = 1000  # rows
_PLAIN_VALUE = re.compile(r" *[-+]?\d[-+\d.,/:eE]*")


class Line(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: Row


@dataclass(frozen=True)
class Head:
    """What the top of a table tells of its rows."""

    names: Row
    chosen: dict[str, int]
    measured: list[int]  # the columns of numbers or dates
    sample: list[Row]  # the first observations
    subheaders: list[Line]  # units or wording, under the names
    repeatable: frozenset[tuple[str, ...]]  # rows that come again where exports are joined


def first_rows(lines: Iterable[Line]) -> list[Line]:
    """The first rows that are neither empty nor comments, as far as a gap that may end them."""
    rows: list[Line] = []
    run = 0
    for line in lines:
        is_empty = not "".join(line.cells).strip()
        if len(rows) == SAMPLE_ROWS or (is_empty and run > 1 and _has_measurement(rows[-1].cells)):
            break
        run = 0 if is_empty else run + 1
        if not is_empty and not _is_remark(line.cells):
            rows.append(line)
        else:  # comments above the first row are no run of rows
            run = min(run, len(rows))
    return rows


def read_head(
    names: Row, titles: Sequence[Row], below: list[Line], origin: Origin, request: ColumnRequest
) -> Head:
    """`below` are the first rows under the names. `origin` is told what was found."""
    width = len(names)
    wordy = next((at for at, line in enumerate(below) if _has_measurement(line.cells)), 0)
    rows = [line.cells for line in below[wordy:] if len(line.cells) >= len(filled(names))]
    measured = signs.measured_columns(rows, width)
    is_named = request.options.columns or not request.wanted or request.matches(names)
    if measured and not (is_named or _are_names([names[at] for at in measured])):
        raise DataError(
            f"{origin.name} seems to have no header: it starts with `{_shown(names, origin)}`. "
            "Name its columns in order, as in columns=['y', 'x'] (--columns y,x)."
        )
    origin.header = [name for name in names if name]
    chosen = request.choose(names, origin.name, origin.notes)
    unused = set(measured).difference(chosen.values())
    forms = {read_cell(row[at]).form for row in rows for at in unused if at < len(row)}
    origin.marks = forms & {Form.POINT, Form.COMMA}

    head = Head(names, chosen, measured, rows, [], frozenset())
    subheaders = _subheaders(below[: min(wordy, MOST_SUBHEADERS)], head, origin, request)
    for line in subheaders:
        origin.notes.append(
            f"{_place(line, origin)} is passed over, as part of the header: "
            f"`{_shown(line.cells, origin)}`."
        )
    repeatable = [row for row in titles if not _has_measurement(row)]
    repeatable += [line.cells for line in subheaders]
    if any(signs.is_wording(names[at]) for at in measured):
        repeatable.append(names)
    return replace(head, subheaders=subheaders, repeatable=frozenset(map(_key, repeatable)))


def _subheaders(
    lines: list[Line], head: Head, origin: Origin, request: ColumnRequest
) -> list[Line]:
    """Of the rows above the first measurement, those that describe the columns."""
    levels = {(at, cell) for row in head.sample for at, cell in enumerate(row) if cell.strip("- ")}
    count, doubtful = 0, None
    for index, line in enumerate(lines):
        row = line.cells
        if set(filled(row)).intersection(request.options.missing):
            break
        if levels.intersection(enumerate(row)) and _key(row) != _key(head.names):
            break
        words = {row[at] for at in head.measured if at < len(row) and signs.is_wording(row[at])}
        has_name = any(signs.is_wording(cell) and cell not in words for cell in row)
        units = [word for word in words if signs.is_unit_or_question(word)]
        # Beside a name, one letter may be a code for why the measurement is missing.
        has_units = any(len(unit) > 1 or not (has_name and unit.isalpha()) for unit in units)
        has_labels = sum(" " in word.strip() for word in words) > 1
        if has_units or has_labels or signs.is_ruler(row) or _key(row) == _key(head.names):
            count, doubtful = index + 1, None
        elif len(words) > 1:
            doubtful = doubtful or line
    if doubtful:
        raise DataError(
            f"{_place(doubtful, origin)} has words above columns of numbers: "
            f"`{_shown(doubtful.cells, origin)}`. If it is part of the header, pass "
            f"{override('header_row', doubtful.number)} and name the columns with columns= "
            "(--columns). If it is an observation, empty those cells."
        )
    return lines[:count]


class Body:
    """Sifts consecutive rows. Those that may be a footer wait until it is known what follows."""

    def __init__(self, head: Head, origin: Origin, request: ColumnRequest) -> None:
        self.head, self.origin, self.options = head, origin, request.options
        self.width = len(head.names)
        self.least = max((at + 1 for at, name in enumerate(head.names) if name.strip()), default=0)
        self.waiting: list[Line] = []
        self.after_gap = False
        self.has_ended = False
        self.run = 2  # observations since the last empty row; 1 throughout double-spaced text
        self._noted: set[str] = set()
        named = (at for at in head.measured if signs.is_wording(head.names[at]))
        self._telling = next(named, None)  # a column whose number proves that a row is data

    @property
    def is_settled(self) -> bool:
        """Whether the next row can be judged without those before it."""
        return not (self.waiting or self.after_gap or self.has_ended)

    def observations(self, lines: Iterable[Line]) -> Iterator[Line]:
        """The rows to keep, each with a cell for every column."""
        for line in lines:
            if self.has_ended:
                return
            if self.is_settled and self._is_plain(line.cells):
                self.run += 1
                yield line
            else:
                yield from self._sift(line)

    def finish(self) -> None:
        """What still waits at the end is a footer."""
        if self.waiting:
            self._note(f"what follows the table ({counted(len(self.waiting), 'row')})")
        self.waiting = []

    def is_plainly_data(self, row: Row) -> bool:
        measures = (row[at] for at in self.head.measured if at < len(row))
        return not self.head.measured or any(map(signs.is_measurement, measures))

    def _may_be_footer(self, row: Row) -> bool:
        cells = filled(row)
        if not cells or self._is_plain(row):
            return False
        is_full = self._is_full(row)
        if not self.head.measured:
            return self.after_gap and not is_full and signs.is_sentence(" ".join(cells))
        measures = [row[at] for at in self.head.measured if at < len(row) and row[at].strip()]
        has_values = any(map(signs.is_measurement, measures))
        is_displaced = any(map(self._is_wording, measures))  # words where numbers belong
        if signs.opens_a_note(" ".join(cells)) and row[0].strip():
            return not (is_full and has_values) or (self.after_gap and is_displaced)
        if signs.is_ruler(row) and cells[0] not in self.options.missing:
            return not is_full or self.origin.separator == " "
        if not self.after_gap:
            is_prose = signs.is_sentence(" ".join(cells)) and not has_values
            if self.waiting:
                return not has_values
            return is_prose and is_displaced and (len(cells) == 1 or not is_full)
        if not is_full:
            return bool(self.waiting) or is_displaced or not has_values
        if has_values:
            label = self.waiting[0].cells if self.waiting else row
            is_summary = signs.names_an_average(filled(label)[0]) and signs.is_wording(cells[0])
            return is_summary and self.options.totals is not False
        if any(row[at] == seen[at] != "" for seen in self.head.sample for at in self._named(seen)):
            return False
        is_lone_sentence = len(cells) == 1 and signs.is_sentence(cells[0])
        return is_displaced or is_lone_sentence or bool(self.waiting)

    def _sift(self, line: Line) -> Iterator[Line]:
        row = line.cells
        if not filled(row) and not (self.width == 1 and row == [""]):  # "" is a missing value
            self.after_gap |= self.run > 1
            self.run = 0
        elif _key(row) in self.head.repeatable:
            self._repeat(line)
        elif row and signs.is_comment(row[0]) and self._is_comment(row):
            self._note("comments", line)
        elif self._opens_another_table(row):
            self._note("another table, and all after it")
            self.waiting, self.has_ended = [], True
        elif self._may_be_footer(row) and len(self.waiting) < LONGEST_FOOTER:
            self.waiting.append(line)
        else:
            yield from map(self._interruption, self.waiting)
            yield self._fitted(line)
            self.waiting, self.after_gap = [], False
            self.run += 1

    def _is_plain(self, row: Row) -> bool:
        if len(row) != self.width or self._telling is None:
            return False
        is_value = _PLAIN_VALUE.fullmatch(row[self._telling])
        return bool(is_value) and not (self.after_gap or row[0].startswith("#"))

    def _is_full(self, row: Row) -> bool:
        return len(row) >= self.least and not filled(row[self.width :])

    def _is_wording(self, cell: str) -> bool:
        return signs.is_wording(cell) and cell.strip() not in self.options.missing

    def _named(self, row: Row) -> list[int]:
        """The columns of text, as far as a row reaches."""
        return [at for at in range(min(len(row), self.least)) if at not in self.head.measured]

    def _is_comment(self, row: Row) -> bool:
        """A label such as #1 or #ff0000 may open an observation."""
        if 0 in self.head.measured or not self._is_full(row):
            return True
        return bool(self.head.measured) and _is_remark(row)

    def _repeat(self, line: Line) -> None:
        if self.waiting and _key(line.cells) == _key(self.head.names):
            if self.options.header_row:
                self._note("another table, and all after it")
                self.waiting, self.has_ended = [], True
                return
            raise DataError(
                f"{_place(line, self.origin)} starts a second table with the same columns, under "
                f"`{_shown(self.waiting[-1].cells, self.origin)}`. Choose one table with "
                "header_row= (--header-row), or remove the text between them to join them."
            )
        self._note("repeats of the header", line)
        self.after_gap = False

    def _opens_another_table(self, row: Row) -> bool:
        """Whether measurements follow a gap and a row of new names."""
        if not (self.after_gap and self.waiting and _has_measurement(row)):
            return False
        names = filled(self.waiting[-1].cells)
        is_header = len(set(names)) == len(names) > 1 and self._is_wording(names[0])
        is_average = signs.names_an_average(filled(self.waiting[0].cells)[0])
        if not is_header or is_average or signs.opens_a_note(" ".join(names)):
            return False
        return (
            len(row) - len(self.waiting[-1].cells) in (0, 1) and len(filled(row)) <= len(names) + 1
        )

    def _interruption(self, line: Line) -> Line:
        """A row that looked like a footer, though the table goes on."""
        used = set(self.head.measured).intersection(self.head.chosen.values())
        if any(signs.is_sentence(cell) for at, cell in enumerate(line.cells) if at in used):
            raise DataError(
                f"{_place(line, self.origin)} is a note in the middle of the table: "
                f"`{_shown(line.cells, self.origin)}`. Remove it, or start it with #."
            )
        return self._fitted(line)

    def _fitted(self, line: Line) -> Line:
        row = line.cells
        if self._is_full(row):
            return Line(line.number, [*row[: self.width], *[""] * (self.width - len(row))])
        cause = "be cut short" if len(row) < self.width else "lack quotes around a cell"
        raise DataError(
            f"{_place(line, self.origin)} has {counted(len(row), 'cell')} where the header has "
            f"{self.width}: `{_shown(row, self.origin)}`. The file may {cause}. If the line is a "
            "note, start it with #."
        )

    def _note(self, what: str, line: Line | None = None) -> None:
        if what not in self._noted:
            self._noted.add(what)
            example = _shown((line or self.waiting[0]).cells, self.origin)
            self.origin.notes.append(
                f"Passed over in {self.origin.name}: {what}, starting with `{example}`."
            )


def _are_names(cells: Row) -> bool:
    """Whether cells above measurements name them: in words, or as a run of years."""
    years = [cell for cell in cells if re.fullmatch(r"(19|20)\d\d", cell)]
    return any(map(signs.is_wording, cells)) or (len(years) > 2 and years == sorted(set(cells)))


def _has_measurement(row: Row) -> bool:
    return any(map(signs.is_measurement, row))


def _is_remark(row: Row) -> bool:
    """Whether a row is a comment, whatever the table's columns are."""
    return signs.is_comment(row[0]) and (row[0].strip() == "#" or not _has_measurement(row))


def _key(row: Row) -> tuple[str, ...]:
    return tuple(filled([tidy(cell).strip('"#') for cell in row]))


def _place(line: Line, origin: Origin) -> str:
    return f"{'Line' if origin.separator else 'Row'} {line.number} of {origin.name}"


def _shown(row: Row, origin: Origin) -> str:
    return (origin.separator or ", ").join(row if origin.separator else filled(row))[:60]

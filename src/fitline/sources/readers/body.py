"""Which rows under a header are observations, in a text file or a sheet.

A row that holds a measurement is kept, so a stray word is refused later and never drops its row.
"""

import re
from collections.abc import Iterable, Iterator

from fitline.exceptions import DataError
from fitline.sources.pieces import Origin
from fitline.sources.readers import signs
from fitline.sources.readers.head import (
    Head,
    Line,
    has_measurement,
    is_remark,
    place_of,
    row_key,
    shown,
)
from fitline.sources.readers.signs import Row, filled
from fitline.sources.request import ColumnRequest
from fitline.sources.values.cells import read_cell
from fitline.wording import counted

LONGEST_FOOTER = 1000  # rows
_PLAIN_VALUE = re.compile(r" *[-+]?\d[-+\d.,/:eE]*")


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
        self._is_new = request.earlier is not None  # rows to predict, whose order a user relies on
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
            if is_full:
                return is_prose and is_displaced and len(cells) == 1
            return is_prose and (is_displaced or len(cells) == 1)
        if not is_full:
            return bool(self.waiting) or is_displaced or not has_values
        if self._has_years_for_names(row):
            return True
        if has_values:
            label = self.waiting[0].cells if self.waiting else row
            is_summary = signs.names_an_average(filled(label)[0]) and signs.is_wording(cells[0])
            return is_summary and self.options.totals is not False
        if self._has_known_level(row):
            return False
        is_title = len(cells) == 1 and self._is_wording(cells[0])
        return is_displaced or is_title or bool(self.waiting)

    def _sift(self, line: Line) -> Iterator[Line]:
        row = line.cells
        if self.origin.separator == " " and "".join(row[self.width :]).startswith("#"):
            self._note("comments", Line(line.number, row[self.width :]))
            row = row[: self.width]
            line = Line(line.number, row)
        if not filled(row) and not (self.width == 1 and row == [""]):  # "" is a missing value
            self.after_gap |= self.run > 1
            self.run = 0
            if self._is_new and len(row) in (self.width, self.width - 1):
                self._note_empty(line)
        elif row_key(row) in self.head.repeatable:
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

    def _has_known_level(self, row: Row) -> bool:
        return any(
            cell == level != "" and at not in self.head.measured
            for seen in self.head.sample
            for at, (cell, level) in enumerate(zip(row, seen, strict=False))
        )

    def _has_years_for_names(self, row: Row) -> bool:
        """Whether a row is like `region,2019,2020`, in a table that holds no such numbers."""
        if not (signs.is_wording(row[0]) and signs.are_years(filled(row[1:]))):
            return False
        numbers = (read_cell(cell).value for seen in self.head.sample for cell in seen[1:])
        is_like_sample = sum(1500 < number < 2500 for number in numbers) >= len(self.head.sample)
        return not (is_like_sample or self._has_known_level(row))

    def _is_comment(self, row: Row) -> bool:
        """A label such as #1 or #ff0000 may open an observation."""
        if 0 in self.head.measured or not self._is_full(row):
            return True
        return bool(self.head.measured) and is_remark(row)

    def _repeat(self, line: Line) -> None:
        if self.waiting and row_key(line.cells) == row_key(self.head.names):
            if self.options.header_row:
                self._note("another table, and all after it")
                self.waiting, self.has_ended = [], True
                return
            raise DataError(
                f"{place_of(line, self.origin)} starts a second table with the same columns, under "
                f"`{shown(self.waiting[-1].cells, self.origin)}`. Choose one table with "
                "header_row= (--header-row), or remove the text between them to join them."
            )
        self._note("repeats of the header", line)
        self.after_gap = False

    def _opens_another_table(self, row: Row) -> bool:
        """Whether measurements follow a gap and a row of new names."""
        if not (self.after_gap and self.waiting and has_measurement(row)):
            return False
        names = filled(self.waiting[-1].cells)
        is_header = len(set(names)) == len(names) > 1 and self._is_wording(names[0])
        is_average = signs.names_an_average(filled(self.waiting[0].cells)[0])
        if not is_header or is_average or signs.opens_a_note(" ".join(names)):
            return False
        is_all_new = len(self.waiting) == 1 and set(names).isdisjoint(self.head.names)
        if is_all_new and self._is_full(row) and self._has_known_level(row):
            return False  # the same table goes on, after a row of stray words
        return (
            len(row) - len(self.waiting[-1].cells) in (0, 1) and len(filled(row)) <= len(names) + 1
        )

    def _interruption(self, line: Line) -> Line:
        """A row that looked like a footer, though the table goes on."""
        used = set(self.head.measured).intersection(self.head.chosen.values())
        if any(signs.is_sentence(cell) for at, cell in enumerate(line.cells) if at in used):
            raise DataError(
                f"{place_of(line, self.origin)} is a note in the middle of the table: "
                f"`{shown(line.cells, self.origin)}`. Remove it, or start it with #."
            )
        return self._fitted(line)

    def _fitted(self, line: Line) -> Line:
        row = line.cells
        if self._is_full(row):
            return Line(line.number, [*row[: self.width], *[""] * (self.width - len(row))])
        cause = "be cut short" if len(row) < self.width else "lack quotes around a cell"
        raise DataError(
            f"{place_of(line, self.origin)} has {counted(len(row), 'cell')} where the header has "
            f"{self.width}: `{shown(row, self.origin)}`. The file may {cause}. If the line is a "
            "note, start it with #."
        )

    def _note_empty(self, line: Line) -> None:
        """An empty row as wide as the table may have been meant as a row of missing values."""
        if "empty" not in self._noted:
            self._noted.add("empty")
            self.origin.notes.append(
                f"Passed over in {self.origin.name}: rows with nothing in any cell, starting at "
                f"line {line.number}. They get no row of predictions."
            )

    def _note(self, what: str, line: Line | None = None) -> None:
        if what not in self._noted:
            self._noted.add(what)
            example = shown((line or self.waiting[0]).cells, self.origin)
            self.origin.notes.append(
                f"Passed over in {self.origin.name}: {what}, starting with `{example}`."
            )

"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.readers.body import Body
from fitline.sources.readers.head import Line, first_rows, read_head
from fitline.sources.readers.signs import filled, is_wording
from fitline.sources.request import TITLE_ROWS, ColumnRequest
from fitline.sources.values.cells import spell, spell_unmistakably
from fitline.sources.values.series import read_series
from fitline.sources.values.totals import without_totals
from fitline.wording import did_you_mean, quoted

# How Excel, and how OpenDocument, marks an encrypted workbook.
ENCRYPTED = ("EncryptedPackage".encode("utf-16-le"), b"encrypted-package")
_ERROR_VALUE = re.compile(rb"([<:]v>)#[A-Z_]+[!?]?<")
DAY = timedelta(days=1)


def sheet_pieces(file: File, request: ColumnRequest) -> Iterator[Piece]:
    with file.open() as stream:
        content = stream.read()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError as error:
        if "password" in str(error).lower() or any(mark in content for mark in ENCRYPTED):
            raise DataError(
                f"{file.name} is password-protected. Save a copy without one."
            ) from None
        raise
    origin = Origin(file.name, separator="")
    try:
        sheet = _choose_sheet(book, origin, request)
    except CalamineError as error:
        if "cell error value" not in str(error):
            raise
        book = CalamineWorkbook.from_filelike(_with_classic_errors(content))
        sheet = _choose_sheet(book, origin, request)
    yield sheet.read(origin)


def _with_classic_errors(content: bytes) -> io.BytesIO:
    """Calamine refuses a sheet with one of Excel's newer errors, so #SPILL! becomes #VALUE!."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, _ERROR_VALUE.sub(rb"\1#VALUE!<", source.read(name)))
    copy.seek(0)
    return copy


class Sheet:
    """The cells of a sheet, each of its own type, and the row that names the columns."""

    def __init__(self, book: CalamineWorkbook, name: str, request: ColumnRequest) -> None:
        self.name, self.request = name, request
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        self.above = sheet.start[0] if sheet.start else 0  # empty rows, which are not loaded
        self.cells = sheet.to_python()
        given = request.options.header_row
        top = islice(self._lines(given - 1), 1) if given else islice(self._lines(0), TITLE_ROWS)
        self.rows = {n: list(row) for n, row in top if filled(row) and given in (None, n)}
        self.header_row = request.header_among(self.rows) if self.rows else 0
        self.header = request.options.columns or self.rows.get(self.header_row, [])
        self.matches = request.matches(self.header)

    def read(self, origin: Origin) -> Piece:
        request, options = self.request, self.request.options
        if not self.rows:
            row = options.header_row
            lack = f"has no column names in row {row}" if row else "is empty"
            raise DataError(f"The sheet `{self.name}` of {origin.name} {lack}.")
        end = self._above_unnamed_rows(origin) if options.columns else self.header_row
        if self.header_row > min(self.rows) and not options.columns:
            origin.notes.append(f"The header of {origin.name} is taken from row {end}.")
        titles = [row for number, row in self.rows.items() if number < end]
        head = read_head(self.header, titles, first_rows(self._lines(end)), origin, request)
        body = Body(head, origin, request)
        end = head.subheaders[-1].number if head.subheaders else end
        rows = [
            self.cells[number - 1 - self.above] for number, _ in body.observations(self._lines(end))
        ]
        body.finish()
        frame = pl.DataFrame(
            {
                name: _column([row[at] for row in rows], name in request.labels)
                for name, at in head.chosen.items()
            }
        )
        if rows:
            frame = without_totals(frame, list(map(_text, rows[-1])), origin, options)
        columns = {column.name: read_series(column, column.name, request) for column in frame}
        return Piece.of(origin, frame.height if columns else len(rows), columns)

    def _lines(self, after: int) -> Iterator[Line]:
        for index in range(max(after - self.above, 0), len(self.cells)):
            row = self.cells[index]
            is_empty = row.count("") == len(row)
            yield Line(self.above + index + 1, [] if is_empty else RowOfText(row))

    def _above_unnamed_rows(self, origin: Origin) -> int:
        """With `columns=`, the last row of any titles, or the header that the names replace."""
        if len(self.header) != len(self.cells[0]):
            raise DataError(
                f"columns= (--columns) has {len(self.header)} names, but the sheet `{self.name}` "
                f"of {origin.name} has {len(self.cells[0])} columns. Name every column, in order."
            )
        if self.request.options.header_row:
            return self.header_row
        for number, row in self.rows.items():
            if len(filled(row)) > 1 or not is_wording(filled(row)[0]):
                if number > min(self.rows):
                    origin.notes.append(f"The rows of {origin.name} are taken from row {number}.")
                return number - 1
        return 0


class RowOfText(Sequence[str]):
    """A row's cells as text, spelt only on demand, since one cell settles most rows."""

    def __init__(self, cells: list[Any]) -> None:
        self.cells = cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, at: Any) -> Any:
        return RowOfText(self.cells[at]) if isinstance(at, slice) else _text(self.cells[at])


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int | float):
        return spell(cell)
    if isinstance(cell, time | timedelta):
        return spell(_duration(cell) / DAY)
    return str(datetime.combine(cell, time()) if type(cell) is date else cell)


def _duration(cell: time | timedelta) -> timedelta:
    """A time of day is the time since midnight."""
    return datetime.combine(date.min, cell) - datetime.min if isinstance(cell, time) else cell


def _column(cells: Sequence[Any], is_label: bool) -> pl.Series:
    """Numbers or durations if all cells are; otherwise text that keeps every digit."""
    types = {type(cell) for cell in cells if cell != ""}
    if types and types <= {time, timedelta}:
        return pl.Series([None if cell == "" else _duration(cell) for cell in cells])
    if types <= {int, float} and not is_label:
        return pl.Series([None if cell == "" else cell for cell in cells], dtype=pl.Float64)
    texts = [
        spell_unmistakably(cell) if type(cell) is float and not is_label else _text(cell)
        for cell in cells
    ]
    return pl.Series([text or None for text in texts], dtype=pl.String)


def _choose_sheet(book: CalamineWorkbook, origin: Origin, request: ColumnRequest) -> Sheet:
    """The sheet asked for, or else the first with the most of the wanted columns."""
    names, given = book.sheet_names, request.options.sheet
    if given is not None:
        if isinstance(given, str) and given in names:
            return Sheet(book, given, request)
        if str(given).isdecimal() and 1 <= int(given) <= len(names):
            return Sheet(book, names[int(given) - 1], request)
        raise DataError(
            f"{origin.name} has no sheet `{given}`, only {quoted(names, most=20)}."
            + did_you_mean(str(given), names)
        )
    best = Sheet(book, names[0], request)
    for name in names[1:]:
        if best.rows and best.matches == len(set(request.wanted)):
            break
        sheet = Sheet(book, name, request)
        if sheet.matches > best.matches or not best.rows:
            best = sheet
    if others := [name for name in names if name != best.name]:
        origin.notes.append(
            f"The sheet `{best.name}` of {origin.name} is read, not {quoted(others, 'or')}. "
            f"For another, pass {override('sheet', others[0])}."
        )
    return best

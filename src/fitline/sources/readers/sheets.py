"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import fastexcel
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.request import TITLE_ROWS, ColumnRequest
from fitline.sources.values.cells import spell_unmistakably
from fitline.sources.values.series import read_series
from fitline.sources.values.totals import without_totals
from fitline.wording import did_you_mean, quoted

# How Excel, and how OpenDocument, marks an encrypted workbook.
ENCRYPTED = ("EncryptedPackage".encode("utf-16-le"), b"encrypted-package")
_MAYBE_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"


def sheet_pieces(file: File, request: ColumnRequest) -> Iterator[Piece]:
    with file.open() as stream:
        content = stream.read()
    try:
        book = fastexcel.read_excel(content)
    except fastexcel.FastExcelError as error:
        if "password" in str(error).lower() or any(mark in content for mark in ENCRYPTED):
            raise DataError(
                f"{file.name} is password-protected. Save a copy without one."
            ) from None
        raise
    origin = Origin(file.name, separator="")
    yield _choose_sheet(book, origin, request).read(origin)


class Sheet:
    """fastexcel gives a column one type: as text it rounds numbers, and as numbers it loses text.

    So a sheet is loaded both ways, and each cell is taken from the way that keeps it.
    """

    def __init__(self, book: Any, name: str, request: ColumnRequest) -> None:
        self.book, self.name, self.request = book, name, request
        self.texts = self._load("string")
        given = request.options.header_row
        top = self.texts.slice(given - 1, 1) if given else self.texts.head(TITLE_ROWS)
        rows = enumerate(([cell or "" for cell in row] for row in top.rows()), (given or 1) - 1)
        self.rows = {index: row for index, row in rows if "".join(row).strip()}
        self.header_index = request.header_among(self.rows) if self.rows else 0
        self.header = self.rows.get(self.header_index, [])
        self.matches = request.matches(self.header)

    def read(self, origin: Origin) -> Piece:
        request = self.request
        if not self.rows:
            row = request.options.header_row
            lack = f"has no column names in row {row}" if row else "is empty"
            raise DataError(f"The sheet `{self.name}` of {origin.name} {lack}.")
        origin.header = [name for name in self.header if name]
        if self.header_index > min(self.rows):
            origin.notes.append(
                f"The header of {origin.name} is taken from row {self.header_index + 1}."
            )
        chosen = request.choose(self.header, origin.name, origin.notes)
        filled = pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)
        in_table = filled & (pl.int_range(pl.len()) > self.header_index)
        rows = self.texts.select(in_table).to_series().arg_true()
        frame = pl.DataFrame({name: self._column(at, rows, name) for name, at in chosen.items()})
        size = len(rows)
        if size and chosen:
            last_row = [cell or "" for cell in self.texts.row(rows[-1])]
            frame = without_totals(frame, last_row, origin, request.options)
            size = frame.height
        columns = {column.name: read_series(column, column.name, request) for column in frame}
        return Piece.of(origin, size, columns)

    def _load(self, dtype: str) -> pl.DataFrame:
        sheet = self.book.load_sheet(self.name, header_row=None, skip_rows=0, dtypes=dtype)
        return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()

    @cached_property
    def _numbers(self) -> pl.DataFrame:
        return self._load("float")

    @cached_property
    def _held_as_numbers(self) -> pl.DataFrame | None:
        """Which cells are numbers, if the text 1.234 may mean thousands: they load as dates."""
        commas = self.texts.select(
            pl.any_horizontal(pl.all().str.contains(r"^\W*\d[\d.]*,\d+\W*$").any())
        )
        if self.request.options.decimal == "," or commas.item():
            return self._load("datetime").select(pl.all().is_not_null())
        return None

    def _column(self, position: int, rows: pl.Series, name: str) -> pl.Series:
        texts = self.texts.to_series(position).gather(rows)
        numbers = self._numbers.to_series(position).gather(rows)
        shown = texts.cast(pl.Float64, strict=False)
        is_number = numbers.is_not_null() & shown.is_not_null()
        doubtful = texts.str.contains(_MAYBE_THOUSANDS).fill_null(False)
        if doubtful.any() and self._held_as_numbers is not None:
            is_number &= ~doubtful | self._held_as_numbers.to_series(position).gather(rows)
        if name in self.request.labels:
            is_number &= shown != numbers  # keep the spelling, unless it is rounded
        elif is_number.sum() == texts.count():
            return numbers
        cells = zip(texts, numbers, is_number, strict=True)
        spelled = [spell_unmistakably(number) if use else text for text, number, use in cells]
        return pl.Series(spelled, dtype=pl.String)


def _choose_sheet(book: Any, origin: Origin, request: ColumnRequest) -> Sheet:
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

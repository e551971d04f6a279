"""CSV and its relatives, a chunk at a time.

Polars parses a chunk in which every line is plainly an observation. The csv module parses any
other, since Polars pads short lines and loses rows at stray quotes without saying so.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from fitline.exceptions import DataError
from fitline.numerics.tuning import reuse_scratch_memory
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.readers import signs
from fitline.sources.readers.body import Body
from fitline.sources.readers.head import Line
from fitline.sources.readers.layout import Layout, find_layout, top_lines
from fitline.sources.readers.records import lines_of
from fitline.sources.readers.text import LONGEST_LINE, text_chunks
from fitline.sources.request import ColumnRequest
from fitline.sources.values.cells import ROUNDED, Form, read_cell
from fitline.sources.values.raw import exceeds_floats, read_texts
from fitline.sources.values.series import read_series
from fitline.sources.values.survey import Raw, Survey
from fitline.sources.values.totals import without_totals

AHEAD = 4  # chunks being parsed while the next is read
_LIKE_ZLIB = (b"x^", b"x\x01", b"x\xda")  # Polars would try to decompress such text
_COMMENT_LINE = re.compile(rf"\n *{signs.COMMENT}".encode())


def delimited_pieces(file: File, request: ColumnRequest) -> Iterator[Piece]:
    origin = Origin(file.name)
    reuse_scratch_memory()
    with file.open() as stream:
        chunks = text_chunks(stream, origin, file.encoding or request.options.encoding)
        top = deque([next(chunks, b"")])
        lines = top[0].count(b"\n")
        while lines < top_lines(request) and sum(map(len, top)) < LONGEST_LINE:
            if not (chunk := next(chunks, b"")):
                break
            top.append(chunk)
            lines += chunk.count(b"\n")
        layout = find_layout(b"".join(top), origin, request)
        below = layout.splitter.whole_records(_after(layout.offset, top, chunks))
        yield from Parser(layout, origin, request).pieces(below)


def _after(offset: int, top: deque[bytes], rest: Iterable[bytes]) -> Iterator[bytes]:
    while top:
        offset, skipped = max(offset - len(top[0]), 0), offset
        yield top.popleft()[skipped:]
    yield from rest


@dataclass(frozen=True)
class Guess:
    """A type that earlier rows of a column had, and the survey that showed it."""

    dtype: type[pl.DataType]
    form: Form
    survey: Survey


class ParsedChunk(NamedTuple):
    frame: pl.DataFrame
    guesses: dict[str, Guess]
    last_row: signs.Row
    lines: int


class Parser:
    """Reads consecutive chunks. Columns that have held plain numbers are parsed as numbers."""

    def __init__(self, layout: Layout, origin: Origin, request: ColumnRequest) -> None:
        self.splitter, self.head = layout.splitter, layout.head
        self.origin, self.request = origin, request
        self.body = Body(layout.head, origin, request)
        self.line = layout.lines  # lines before the next chunk
        self.guesses: dict[str, Guess] = {}
        self._used = self.head.chosen or {"": 0}  # a frame needs a column to have a height
        separator = self.splitter.separator.encode()
        self._blank_line = re.compile(b'\n[ \t"' + re.escape(separator) + b"]*\n")
        self._content = bytes(set(range(256)).difference(b'"\n' + separator))
        for name, at in self.head.chosen.items():
            cells = [row[at] for row in self.head.sample if at < len(row)]
            self._learn(name, read_texts(cells, request).survey)

    def pieces(self, chunks: Iterable[bytes]) -> Iterator[Piece]:
        """Each piece waits for more rows, since the table's last row may hold totals."""
        held = None
        for parsed in self._in_order(chunks):
            if parsed.frame.height:
                if held:
                    yield self._piece(held, is_last=False)
                held = parsed
            if self.body.has_ended:
                break
        yield self._piece(held or self._by_rows(b""), is_last=True)

    def read(self, chunk: bytes, is_last: bool) -> Piece:
        """A range of lines on its own. It is refused if its reading depends on its neighbours."""
        parsed = self._settled(chunk, self._at_once(chunk, dict(self.guesses)))
        if not parsed.frame.height or not (is_last or self.body.is_settled):
            raise DataError(f"{self.origin.name} cannot be read in ranges.")
        return self._piece(parsed, is_last)

    def _in_order(self, chunks: Iterable[bytes]) -> Iterator[ParsedChunk]:
        started: deque[tuple[bytes, Future[ParsedChunk | None]]] = deque()

        def oldest() -> ParsedChunk:
            chunk, future = started.popleft()
            return self._settled(chunk, future.result())

        with ThreadPoolExecutor(AHEAD) as pool:
            for chunk in chunks:
                started.append((chunk, pool.submit(self._at_once, chunk, dict(self.guesses))))
                if len(started) == AHEAD:
                    yield oldest()
            while started:
                yield oldest()

    def _settled(self, chunk: bytes, parsed: ParsedChunk | None) -> ParsedChunk:
        if not (parsed and self.body.is_settled):
            parsed = self._by_rows(chunk)
        else:
            self.body.run += parsed.frame.height
        self.line += parsed.lines
        return parsed

    def _at_once(self, chunk: bytes, guesses: dict[str, Guess]) -> ParsedChunk | None:
        """The chunk as Polars reads it, if each of its records is an observation."""
        if self.splitter.separator == " " or not self.splitter.has_plain_quotes(chunk):
            return None
        if chunk.startswith(_LIKE_ZLIB) or (b"#" in chunk and _COMMENT_LINE.search(b"\n" + chunk)):
            return None
        for types in (guesses, {}):  # a cell may not be what earlier rows suggested
            with suppress(pl.exceptions.PolarsError):
                frame = self._frame(chunk, types)
                break
        else:
            return None
        if not self._has_full_rows(chunk, frame) or self._may_repeat_header(frame):
            return None
        first_row = self.splitter.cells(chunk[: chunk.find(b"\n")].decode())
        last_row = self.splitter.cells(chunk[chunk.rfind(b"\n", 0, -1) + 1 :].decode())
        for at, row in ((0, first_row), (-1, last_row)):  # a header or footer may reach in
            has_number = any(isinstance(value, int | float) for value in frame.row(at))
            if not (has_number or self.body.is_plainly_data(row)):
                return None
        lines = chunk.count(b"\n") if b'"' in chunk else frame.height
        return ParsedChunk(frame, guesses, last_row, lines)

    def _frame(self, chunk: bytes, guesses: dict[str, Guess]) -> pl.DataFrame:
        schema: dict[str, type[pl.DataType]] = {str(at): pl.String for at in range(self.body.width)}
        nulls = {}
        for name, guess in guesses.items():
            schema[str(self._used[name])] = guess.dtype
            if guess.survey.blanks:
                nulls[str(self._used[name])] = min(guess.survey.blanks)
        query = pl.scan_csv(
            chunk,
            has_header=False,
            separator=self.splitter.separator,
            schema=schema,
            null_values=nulls or None,
        )
        frame = query.select(map(str, self._used.values())).collect()
        frame.columns = list(self._used)
        return frame

    def _has_full_rows(self, chunk: bytes, frame: pl.DataFrame) -> bool:
        """Whether the chunk has exactly the frame's rows, none of them ragged or empty."""
        separator, width = self.splitter.separator.encode(), self.body.width
        # When Polars reads every column it refuses long lines, and short ones end in null.
        if frame.width == width and _is_complete(frame.to_series(-1)) and b'"' not in chunk:
            return True
        skeleton = chunk.translate(None, self._content)
        if b'"' in skeleton:
            parts = skeleton.replace(b'""', b"").split(b'"')
            tall = (cell for cell in set(parts[1::2]) if b"\n" in cell)
            if any(cell.count(separator) >= (width - 1) * cell.count(b"\n") for cell in tall):
                return False  # two stray quotes may have rows between them
            skeleton = b"".join(parts[::2])  # a quote left open takes the last line end with it
        if skeleton != (separator * (width - 1) + b"\n") * frame.height:
            return False
        return any(map(_is_complete, frame)) or not self._blank_line.search(b"\n" + chunk)

    def _may_repeat_header(self, frame: pl.DataFrame) -> bool:
        for column in sorted(frame, key=lambda column: column.dtype == pl.String):
            name = self.head.names[self._used[column.name]].strip()
            if column.dtype == pl.String:
                found = column.str.contains(name, literal=True).any() and (
                    (column.str.strip_chars(' #"\ufeff') == name).any()
                )
            else:
                found = signs.is_measurement(name) and (column == read_cell(name).value).any()
            if not found:
                return False
        return True

    def _by_rows(self, chunk: bytes) -> ParsedChunk:
        lines = lines_of(chunk)
        rows = [line.cells for line in self.body.observations(self._records(lines))]
        columns = {name: [row[at] or None for row in rows] for name, at in self._used.items()}
        frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
        return ParsedChunk(frame, {}, rows[-1] if rows else [], len(lines))

    def _records(self, lines: list[str]) -> Iterator[Line]:
        for start, end, cells in self.splitter.records(lines):
            if end > start + 1 and not self.body.has_ended:
                self._require_one_record(lines[start:end], self.line + start + 1)
            yield Line(self.line + start + 1, cells)

    def _require_one_record(self, lines: list[str], number: int) -> None:
        """Refuse a quote that would swallow the rows after it."""
        opening = f"Line {number} of {self.origin.name} opens a quote"
        if not self.splitter.is_strictly_quoted(lines):
            raise DataError(
                f"{opening} that is not closed at the end of a cell. The file may be cut short, or "
                'the quote may be a stray one. A quote within a quoted cell is written "".'
            )
        measured = self.head.measured
        # Another mark takes the place of each quote, so that a lone one still counts as a cell.
        rows = list(self.splitter.reader(line.replace('"', "_") for line in lines if line.strip()))
        if all(len(row) == self.body.width for row in rows) and any(
            all(signs.is_measurement(row[at]) for row in rows) for at in measured
        ):
            raise DataError(
                f"{opening} that closes on line {number + len(lines) - 1}, yet each of these lines "
                'looks like a row. Remove the quotes if they are stray, or write each as """".'
            )

    def _piece(self, parsed: ParsedChunk, is_last: bool) -> Piece:
        frame = parsed.frame
        if is_last:
            self.body.finish()
            frame = without_totals(frame, parsed.last_row, self.origin, self.request.options)
        columns = {name: self._column(frame[name], parsed.guesses) for name in self.head.chosen}
        return Piece.of(self.origin, frame.height, columns)

    def _column(self, series: pl.Series, guesses: dict[str, Guess]) -> Raw:
        name = series.name
        if series.dtype == pl.String:
            raw = read_series(series, name, self.request)
            self._learn(name, raw.survey)
            return raw
        present = len(series) - series.null_count()
        if not present:
            return Raw(series.to_numpy(), Survey())
        guess = guesses[name]
        seen = replace(guess.survey.forms[guess.form], rows=present, distinct=present)
        survey = replace(guess.survey, forms={guess.form: seen}, levels=set(), converted=True)
        if guess.form is Form.WHOLE and exceeds_floats(series.drop_nulls().to_numpy()):
            survey.styles = {ROUNDED}
        return Raw(series.to_numpy(), survey)

    def _learn(self, name: str, survey: Survey) -> None:
        forms = survey.forms.keys()
        self.guesses.pop(name, None)
        if name in self.request.labels or any(survey.units) or survey.styles - {ROUNDED}:
            return
        if forms == {Form.WHOLE}:
            self.guesses[name] = Guess(pl.Int64, Form.WHOLE, survey)
        elif Form.POINT in forms and forms <= {Form.WHOLE, Form.POINT, Form.POINT_OR_THOUSANDS}:
            self.guesses[name] = Guess(pl.Float64, Form.POINT, survey)


def _is_complete(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and not column.null_count()

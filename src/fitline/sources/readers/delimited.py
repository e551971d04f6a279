"""CSV and its relatives, a chunk at a time.

Polars parses a chunk whose lines all have the header's cells. Any other chunk goes through the csv
module first, which skips empty rows, settles loose quoting, and names the line that is ragged.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from fitline.exceptions import DataError
from fitline.numerics.tuning import reuse_scratch_memory
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.readers import text
from fitline.sources.readers.layout import Layout, find_layout, records
from fitline.sources.request import ColumnRequest
from fitline.sources.values.cells import ROUNDED, Form
from fitline.sources.values.raw import exceeds_floats, read_texts
from fitline.sources.values.series import read_series
from fitline.sources.values.survey import Raw, Survey
from fitline.sources.values.totals import without_totals
from fitline.wording import counted

AHEAD = 4  # chunks being parsed while the next is read
LONGEST_QUOTE = 1 << 20  # bytes; a quote still open after this many is taken as a stray one


def delimited_pieces(file: File, request: ColumnRequest) -> Iterator[Piece]:
    origin = Origin(file.name)
    reuse_scratch_memory()
    with file.open() as stream, ThreadPoolExecutor(AHEAD) as pool:
        lines = text.text_chunks(stream, origin, file.encoding or request.options.encoding)
        chunks = _whole_records(lines)
        chunk = next(chunks, b"")
        layout = find_layout(chunk, origin, request)
        parser = Parser(layout, origin, request)
        chunk = chunk[layout.offset :]
        started: deque[Future[ParsedChunk]] = deque()
        for following in chunks:
            if parser.is_blank(following):  # so that the last chunk holds the last row
                chunk += following
                continue
            started.append(pool.submit(parser.attempt, chunk, dict(parser.guesses)))
            chunk = following
            if len(started) == AHEAD:
                yield parser.piece(started.popleft().result())
        while started:
            yield parser.piece(started.popleft().result())
        yield parser.read(chunk, is_last=True)


def _whole_records(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Move each cut that falls inside a quoted cell to the line where the quote closes."""
    held = b""
    for chunk in chunks:
        if held:
            end = _end_of_quote(chunk)
            if not end and len(chunk) < LONGEST_QUOTE and len(held) < LONGEST_QUOTE:
                held += chunk
                continue
            yield held + chunk[:end]
            chunk = chunk[end:]
        held = chunk if has_open_quote(chunk) else b""
        if chunk and not held:
            yield chunk
    if held:
        yield held


def _end_of_quote(chunk: bytes) -> int:
    """The end of the first line on which a quote from before the chunk is closed, or else 0."""
    end = quotes = 0
    for line in io.BytesIO(chunk):
        end, quotes = end + len(line), quotes + line.count(b'"')
        if quotes % 2:
            return end
        if end > LONGEST_QUOTE:
            break
    return 0


def has_open_quote(chunk: bytes) -> bool:
    return b'"' in chunk and chunk.count(b'"') % 2 == 1


@dataclass(frozen=True)
class Guess:
    """A type that earlier rows of a column had, and the survey that showed it."""

    dtype: type[pl.DataType]
    form: Form
    survey: Survey


class ParsedChunk(NamedTuple):
    chunk: bytes
    guesses: dict[str, Guess]
    frame: pl.DataFrame | None  # None if the chunk is irregular


class Parser:
    """Reads consecutive chunks. Columns that have held plain numbers are parsed as numbers."""

    def __init__(self, layout: Layout, origin: Origin, request: ColumnRequest) -> None:
        self.layout, self.origin, self.request = layout, origin, request
        self.line = layout.lines  # lines before the next chunk
        self.guesses: dict[str, Guess] = {}
        separator = layout.separator.encode()
        self._filler = b" \t" + separator + (b'"' if len(layout.header) > 1 else b"")
        self._blank_line = re.compile(b"\n[" + re.escape(self._filler) + b"]*\n")
        self._content = bytes(set(range(256)).difference(b'"\n' + separator))
        for name, position in layout.chosen.items():
            self._learn(name, read_texts([row[position] for row in layout.sample], request).survey)

    def is_blank(self, chunk: bytes) -> bool:
        return not chunk[:4096].strip(self._filler + b"\n") and not chunk.strip(
            self._filler + b"\n"
        )

    def read(self, chunk: bytes, is_last: bool) -> Piece:
        if is_last:
            end = chunk.find(b"\n", len(chunk.rstrip(self._filler + b"\n"))) + 1
            chunk = b"" if self.is_blank(chunk) else chunk[:end]
        return self.piece(self.attempt(chunk, dict(self.guesses)), is_last)

    def attempt(self, chunk: bytes, guesses: dict[str, Guess]) -> ParsedChunk:
        """The part of the work that needs no earlier chunk to be finished."""
        return ParsedChunk(chunk, guesses, self._parse_regular(chunk, guesses))

    def piece(self, attempt: ParsedChunk, is_last: bool = False) -> Piece:
        chunk, guesses, frame = attempt
        lines = chunk.count(b"\n") if frame is None or b'"' in chunk else frame.height
        if frame is None:
            chunk = self._regularised(chunk)
            frame = self._parse(chunk, guesses)
        self.line += lines
        chosen = self.layout.chosen
        if chosen:
            frame.columns = list(chosen)
        if is_last and chunk:
            last_line = chunk[chunk.rfind(b"\n", 0, -1) + 1 :].decode()
            last_row = next(records([last_line], self.layout.separator))
            frame = without_totals(frame, last_row, self.origin, self.request.options)
        columns = {name: self._column(frame.get_column(name), guesses) for name in chosen}
        return Piece.of(self.origin, frame.height, columns)

    def _parse_regular(self, chunk: bytes, guesses: dict[str, Guess]) -> pl.DataFrame | None:
        """The chunk's rows, if every line is a row with the header's number of cells."""
        separator, width = self.layout.separator.encode(), len(self.layout.header)
        if separator == b" " or (
            b'"' in chunk and (separator + b' "' in chunk or b'\n "' in chunk)
        ):
            return None
        try:
            frame = self._parse(chunk, guesses)
        except pl.exceptions.PolarsError:
            return None
        # When Polars reads every column it refuses long lines, and short ones end in null.
        last = frame.to_series(-1)
        if frame.width == width and last.dtype.is_numeric() and not last.null_count():
            return frame
        skeleton = chunk.translate(None, self._content)
        if b'"' in skeleton:
            skeleton = b"".join(skeleton.replace(b'""', b"").split(b'"')[::2])
        if skeleton != (separator * (width - 1) + b"\n") * frame.height:
            return None
        if any(column.dtype.is_numeric() and not column.null_count() for column in frame):
            return frame
        return None if self._blank_line.search(b"\n" + chunk) else frame

    def _parse(self, chunk: bytes, guesses: dict[str, Guess]) -> pl.DataFrame:
        if guesses:
            try:
                return self._parse_as(chunk, guesses)
            except pl.exceptions.ComputeError:
                pass  # some cell is not what earlier rows suggested
        return self._parse_as(chunk, {})

    def _parse_as(self, chunk: bytes, guesses: dict[str, Guess]) -> pl.DataFrame:
        layout = self.layout
        schema: dict[str, type[pl.DataType]] = {
            str(at): pl.String for at in range(len(layout.header))
        }
        nulls = {}
        for name, guess in guesses.items():
            schema[str(layout.chosen[name])] = guess.dtype
            if guess.survey.blanks:
                nulls[str(layout.chosen[name])] = min(guess.survey.blanks)
        used = [str(at) for at in layout.chosen.values()] or ["0"]
        if not chunk:
            return pl.DataFrame(schema={key: schema[key] for key in used})
        query = pl.scan_csv(
            chunk,
            has_header=False,
            separator=layout.separator,
            schema=schema,
            null_values=nulls or None,
        )
        return query.select(used).collect()

    def _regularised(self, chunk: bytes) -> bytes:
        header, separator = self.layout.header, self.layout.separator
        width = len(header)
        named = max((at + 1 for at, name in enumerate(header) if name.strip()), default=0)
        output = io.StringIO()
        writer = csv.writer(output, delimiter=separator, lineterminator="\n")
        reader = records(io.StringIO(chunk.decode() + "end\n"), separator)
        line = self.line + 1
        n_lines = chunk.count(b"\n")
        for row in reader:
            if reader.line_num > n_lines:
                break
            if "".join(row).strip() or (width == 1 and row == [""]):  # "" is a missing value
                if len(row) < named or "".join(row[width:]).strip():
                    raise self._ragged(line, row)
                writer.writerow(row[:width] + [""] * (width - len(row)))
            line = self.line + reader.line_num + 1
        if line <= self.line + n_lines:  # the line we added has been swallowed by a cell
            raise DataError(
                f"Line {line} of {self.origin.name} opens a quote that is not closed. "
                "The file may be cut short."
            )
        return output.getvalue().encode()

    def _ragged(self, line: int, row: list[str]) -> DataError:
        width = len(self.layout.header)
        cause = (
            "cut short, or have a footer" if len(row) < width else "missing quotes around a cell"
        )
        return DataError(
            f"Line {line} of {self.origin.name} has {counted(len(row), 'cell')} where the header "
            f"has {width}: `{self.layout.separator.join(row)[:60]}`. The file may be {cause}."
        )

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

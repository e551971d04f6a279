"""Where the header of a text file is, and what separates its cells."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.pieces import Origin
from fitline.sources.readers import signs
from fitline.sources.readers.head import SAMPLE_ROWS, Head, Line, first_rows, read_head
from fitline.sources.readers.records import Splitter, column_starts
from fitline.sources.readers.signs import Row, filled
from fitline.sources.request import TITLE_ROWS, ColumnRequest

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MARK = re.compile(r"\s*(#+|%|\w+:(?=\s))")  # before the names, as in `# x y` or `Data: x y`


@dataclass(frozen=True)
class Layout:
    splitter: Splitter
    head: Head
    lines: int  # before the first observation
    offset: int  # the same, in bytes


@dataclass(frozen=True)
class HeaderCandidate:
    """One way to read the top of a file."""

    splitter: Splitter
    start: int  # lines before the header
    end: int  # and up to its end
    names: Row
    below: list[Line]
    is_marked: bool = False
    has_row_names: bool = False

    @property
    def fits(self) -> bool:
        """Whether most rows below have a cell for each name."""
        least, width = len(filled(self.names)), len(self.names)
        rows = (line.cells for line in self.below)
        count = sum(len(row) >= least and not filled(row[width:]) for row in rows)
        return 2 * count >= len(self.below)


def top_lines(request: ColumnRequest) -> int:
    """How many lines decide the layout."""
    return max(TITLE_ROWS, request.options.header_row or 0) + 2 * SAMPLE_ROWS


def find_layout(chunk: bytes, origin: Origin, request: ColumnRequest) -> Layout:
    """Read the top of a file. `origin` is told what was found."""
    options = request.options
    lines = [line.decode() for line in islice(io.BytesIO(chunk), top_lines(request))]
    written = [index for index, line in enumerate(lines) if line.strip(' \n\t,;|"')]
    if not written:
        raise DataError(f"{origin.name} is empty.")
    if options.header_row and options.header_row - 1 not in written:
        raise DataError(f"Line {options.header_row} of {origin.name} holds no column names.")
    if options.columns:
        header = _given_header(lines, written, origin, request)
    else:
        header = _likeliest_header(lines, written, origin, request)

    splitter = header.splitter
    origin.separator = splitter.separator
    if header.start > written[0] and not options.header_row:
        part = "first row" if options.columns else "header"
        origin.notes.append(f"The {part} of {origin.name} is taken from line {header.start + 1}.")
    if splitter.separator in ";| " and not options.separator:
        kind = SEPARATORS[splitter.separator]
        origin.notes.append(f"{origin.name} is read as separated by {kind}.")
    if header.has_row_names:
        origin.notes.append(f"The first column of {origin.name} is taken as the names of its rows.")
    titles = [splitter.cells(line) for line in lines[: header.start]]
    head = read_head(header.names, titles, header.below, origin, request)
    used = header.end
    if head.subheaders:
        start = head.subheaders[-1].number - 1
        used = start + next(splitter.records(lines[start:]))[1]
    return Layout(splitter, head, used, sum(len(line.encode()) for line in lines[:used]))


def _likeliest_header(
    lines: list[str], written: list[int], origin: Origin, request: ColumnRequest
) -> HeaderCandidate:
    """The first line with the most wanted names. One that fits the rows below beats a title."""

    def merit(header: HeaderCandidate) -> tuple[int, ...]:
        count = len(filled(header.names))
        fullest = max((len(filled(line.cells)) for line in header.below), default=0)
        is_table = header.fits and count > 1 and 2 * count > fullest
        is_comment = signs.is_comment(lines[header.start])
        is_spaced = header.splitter.separator == " "
        return (
            request.matches(header.names),
            is_table,
            not is_comment or header.is_marked,
            -header.start,
            header.fits,
            not is_spaced,
            count,
        )

    if request.options.header_row:
        starts = [request.options.header_row - 1]
    else:
        plain = [index for index in written if not signs.is_comment(lines[index])] or written
        named = request.likeliest_headers({index: lines[index] for index in written})
        # Names often stand on the last line before the numbers. If those fit best, none do.
        numeric = (index for index in plain if _opens_with_a_number(lines[index]))
        first = next(numeric, plain[0])
        above = [index for index in written if index < first][-1:]
        starts = sorted({plain[0], *named, *above, *([first] if request.wanted else [])})
    found: list[HeaderCandidate] = []
    for start in starts:
        found += _candidates(lines, start, request)
        if found and merit(max(found, key=merit))[:3] == (len(set(request.wanted)), True, True):
            break
    best = max(found, key=merit, default=None)
    if best and request.matches(best.names):
        return best
    for start in starts:
        is_comment = signs.is_comment(lines[start])
        is_whole = not best or (start == best.start and len(best.names) == 1)
        words = re.split(r"[\s,;|#]+", lines[start])
        if not best or (request.matches(words) and (is_comment or is_whole)):
            raise DataError(
                f"The {'comment' if is_comment else 'text'} on line {start + 1} of {origin.name} "
                f"does not line up with the rows, so it is no header: `{lines[start].strip()[:60]}`"
                f". Name the columns with columns= (--columns), or pass "
                f"{override('separator', ' ')} or another separator."
            )
    assert best
    return best


def _opens_with_a_number(line: str) -> bool:
    return bool(re.match(r'\s*"?[-+]?\.?\d[-\d.eE+]*"?[\s,;|]', line))


def _candidates(lines: list[str], start: int, request: ColumnRequest) -> Iterator[HeaderCandidate]:
    line, given = lines[start], request.options.separator
    for separator in given or [each for each in SEPARATORS if each in line or each == "\t"]:
        splitter = Splitter(separator)
        _, length, names = next(splitter.records(lines[start:]))
        if all(re.fullmatch("'.*'", name) for name in names) and not request.matches(names):
            names = [name[1:-1] for name in names]
        end = min(start + length, len(lines))
        header = HeaderCandidate(splitter, start, end, names, _below(splitter, lines, end))
        if not signs.is_comment(line):
            readings = [_with_row_names(header, lines)]
        else:  # the mark would shift names that are parted by spaces
            readings = [] if separator == " " else [header]
        if mark := _MARK.match(line):
            marked = replace(header, names=splitter.cells(line[mark.end() :]), is_marked=True)
            # A column may itself be called `#` or `# of rooms`.
            is_name = marked.names[:1] == [""] or " " in "".join(marked.names[:1]).strip()
            if marked.fits and (not is_name or request.matches(marked.names[:1])):
                readings = [marked] if separator == " " else [marked, *readings]
        if separator == " " and readings and not mark:
            readings = [_aligned(readings[0], lines)]
        for reading in readings:
            has_numbers = any(any(map(signs.is_measurement, row.cells)) for row in reading.below)
            if separator != " " or given or (reading.fits and has_numbers):
                yield reading


def _below(splitter: Splitter, lines: Sequence[str], end: int) -> list[Line]:
    records = splitter.records(lines[end:])
    return first_rows(Line(end + start + 1, cells) for start, _, cells in records)


def _with_row_names(header: HeaderCandidate, lines: Sequence[str]) -> HeaderCandidate:
    """R gives each row a distinct name, in a first column that the header leaves out."""
    rows = [line for line in header.below if len(line.cells) == len(header.names) + 1]
    labels = [line.cells[0] for line in rows]
    if header.fits and all(not line.cells[-1] for line in rows):
        return header
    if len(rows) < max(len(header.below) - 1, 1) or len(set(labels)) < len(labels):
        return header
    is_quoted = all(lines[line.number - 1].startswith('"') for line in rows)
    are_words = not any(map(signs.is_measurement, labels))
    # With commas, an extra cell may be the rest of a decimal number, or of `Smith, Jo`.
    are_counted = labels == [str(number + 1) for number in range(max(len(labels), 3))]
    are_whole = all(map(str.isdecimal, labels))
    if is_quoted or are_counted or (header.splitter.separator != "," and (are_words or are_whole)):
        return replace(header, names=["", *header.names], has_row_names=True)
    return header


def _aligned(header: HeaderCandidate, lines: Sequence[str]) -> HeaderCandidate:
    """Columns that line up may have empty cells, and spaces within cells."""
    rows = [lines[line.number - 1] for line in header.below if not signs.is_ruler(line.cells)]
    for sample in (rows, rows[:-1]):  # the last may be a footer
        splitter = Splitter(" ", column_starts(lines[header.start], sample))
        names = splitter.aligned(lines[header.start]) if splitter.starts[1:] else []
        if sample and names and all(map(splitter.aligned, sample)):
            is_even = all(len(line.cells) == len(header.names) for line in header.below)
            if names == header.names or not is_even:
                below = _below(splitter, lines, header.end)
                return HeaderCandidate(
                    splitter, header.start, header.end, names, below, has_row_names=not names[0]
                )
    return header


def _given_header(
    lines: list[str], written: list[int], origin: Origin, request: ColumnRequest
) -> HeaderCandidate:
    """With `columns=`, rows start under `header_row`, or at the first line of as many cells."""
    options = request.options
    names, replaced = list(options.columns), options.header_row
    plain = [index for index in written if not signs.is_comment(lines[index])]
    for start in [replaced] if replaced else plain:
        for separator in options.separator or SEPARATORS:
            splitter = Splitter(separator)
            header = HeaderCandidate(splitter, start, start, names, _below(splitter, lines, start))
            first = header.below[0].cells if header.below else names
            is_title = separator == " " and not any(map(signs.is_measurement, first))
            if header.fits and len(first) >= len(names) and not is_title:
                return header
        if replaced or _opens_with_a_number(lines[start]):
            break
    raise DataError(
        f"columns= (--columns) has {len(names)} names, but the first rows of {origin.name} do not "
        "have as many cells. Name every column, in order."
    )

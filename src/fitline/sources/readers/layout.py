"""Where the header of a delimited file is, what separates its cells, and what they seem to hold."""

import csv
import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.pieces import Origin
from fitline.sources.readers.text import LONGEST_LINE
from fitline.sources.request import TITLE_ROWS, ColumnRequest
from fitline.sources.values.cells import Form, read_cell

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
SAMPLE_ROWS = 20
SNIFFED = 2_000  # characters; the sniffer's time grows with their square


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    chosen: dict[str, int]
    lines: int  # up to and including the header
    offset: int  # the same, in bytes
    sample: list[list[str]]  # the first rows


def records(lines: Iterable[str], separator: str) -> Any:
    """A csv.reader."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_layout(chunk: bytes, origin: Origin, request: ColumnRequest) -> Layout:
    """Read the top of a file. `origin` is told what was found."""
    options = request.options
    top = max(TITLE_ROWS, options.header_row or 0) + SAMPLE_ROWS
    lines = [line.decode() for line in islice(io.BytesIO(chunk), top)]
    filled = [index for index, line in enumerate(lines) if line.strip(' \n\t,;|"')]
    if not filled:
        raise DataError(f"{origin.name} is empty.")
    if options.header_row:
        candidates = [options.header_row - 1]
        if candidates[0] not in filled:
            raise DataError(f"Line {options.header_row} of {origin.name} holds no column names.")
    else:
        later = {index: lines[index] for index in filled[1:]}
        candidates = [filled[0], *request.likeliest_headers(later)]
    separators = {index: options.separator or _sniff(lines[index]) for index in candidates}
    rows = {index: next(records(lines[index:], separators[index])) for index in candidates}
    index = request.header_among(rows)
    separator, header = separators[index], rows[index]

    reader = records(lines[index:], separator)
    next(reader)
    used = index + reader.line_num
    sample = [row for row in islice(reader, SAMPLE_ROWS) if len(row) == len(header)]
    origin.header, origin.separator = [name for name in header if name], separator
    if index > filled[0] and not options.header_row:
        origin.notes.append(f"The header of {origin.name} is taken from line {index + 1}.")
    if separator in ";|" and not options.separator:
        origin.notes.append(f"{origin.name} is read as separated by {SEPARATORS[separator]}.")
    chosen = request.choose(header, origin.name, origin.notes)
    if not chosen and len(header) == 1 and set(request.wanted).intersection(header[0].split()):
        raise DataError(
            f"The header of {origin.name} reads as one column, `{header[0][:60]}`. If spaces "
            f"separate the columns, pass {override('separator', ' ')}."
        )
    unused = set(range(len(header))).difference(chosen.values())
    forms = {read_cell(row[position]).form for row in sample for position in unused}
    origin.marks = forms & {Form.POINT, Form.COMMA}
    offset = sum(len(line.encode()) for line in lines[:used])
    return Layout(separator, header, chosen, used, offset, sample)


def _sniff(line: str) -> str:
    """The separator of a header. Names hold no decimal commas, so they tell better than rows."""
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(SEPARATORS, key=line.count, reverse=True)
    with suppress(csv.Error):
        return sniffer.sniff(line[:SNIFFED], "".join(SEPARATORS)).delimiter
    return "\t"  # there is none: the table has one column

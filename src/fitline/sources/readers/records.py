"""Lines of text as cells: parted by a separator, or standing in aligned columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fitline.sources.readers.text import LONGEST_LINE

LONGEST_QUOTE = 1 << 20  # bytes; a quote still open after this many is taken as a stray one
_TWO_CELLS = re.compile(r'  |"| # |^[-+.\d]+ [-+.\d]+$')


@dataclass(frozen=True)
class Splitter:
    """The csv module's rules: a quote opens a cell only at its start, so `12" pipe` is text."""

    separator: str
    starts: tuple[int, ...] = ()  # where each column begins, if spaces align them

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def records(self, lines: Sequence[str]) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's slice of `lines`, and its cells. One left open ends past the last line."""
        reader = self.reader(chain(lines, ["\n"]))
        start = 0
        for cells in reader:
            if start < len(lines):
                yield start, reader.line_num, (self.starts and self.aligned(lines[start])) or cells
            start = reader.line_num

    def cells(self, line: str) -> list[str]:
        return next(self.records([line]))[2]

    def aligned(self, line: str) -> list[str]:
        """The line's cells by position; none if it does not keep to the columns."""
        line = line.expandtabs().rstrip()
        if any(" " not in line[at - 1 : at + 1] for at in self.starts[1:] if at < len(line)):
            return []
        cells = [line[start:end].strip() for start, end in pairwise([*self.starts, len(line)])]
        return [] if any(map(_TWO_CELLS.search, cells)) else cells

    def is_strictly_quoted(self, lines: Sequence[str]) -> bool:
        """Whether every quoted cell is closed, and ends where it is closed."""
        try:
            list(self.reader(lines, strict=True))
        except csv.Error:
            return False
        return True

    def whole_records(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Chunks of whole lines, cut again so that none ends inside a quoted cell."""
        rest = b""
        for chunk in chunks:
            chunk = rest + chunk
            end = self._end_of_records(chunk)
            end = end if len(chunk) - end < LONGEST_QUOTE else len(chunk)
            rest = chunk[end:]
            if end:
                yield chunk[:end]
        if rest:
            yield rest

    def has_plain_quotes(self, chunk: bytes) -> bool:
        """Whether quotes only wrap whole cells. Polars loses rows at any other kind."""
        if b'"' not in chunk:
            return True
        text = np.frombuffer(chunk, np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        is_edge = np.zeros(256, bool)
        is_edge[list(f'{self.separator}"\n'.encode())] = True
        # Before the first byte comes the last, which is a line feed.
        return bool(is_edge[text[quotes[::2] - 1]].all() and is_edge[text[quotes[1::2] + 1]].all())

    def _end_of_records(self, chunk: bytes) -> int:
        end = len(chunk)
        if b'"' not in chunk:
            return end
        if self.has_plain_quotes(chunk):
            quotes = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord('"'))
            while quotes % 2:
                start = chunk.rfind(b"\n", 0, end - 1) + 1
                quotes, end = quotes - chunk.count(b'"', start, end), start
            return end
        lines = lines_of(chunk)
        unclosed = (start for start, stop, _ in self.records(lines) if stop > len(lines))
        return end - len("".join(lines[next(unclosed, len(lines)) :]).encode())


def lines_of(chunk: bytes) -> list[str]:
    return io.StringIO(chunk.decode()).readlines()


def column_starts(header: str, lines: Sequence[str]) -> tuple[int, ...]:
    """Where aligned columns begin: after each gap that runs down through all the lines."""
    header, *lines = (line.expandtabs().rstrip() for line in [header, *lines])
    if not any("  " in line for line in [header, *lines]):
        return ()
    named = {at for at, character in enumerate(header) if character != " "}
    filled = {at for line in lines for at, character in enumerate(line) if character != " "}
    inked = named | filled
    outline = "".join("x" if at in inked else " " for at in range(max(inked, default=0) + 1))
    starts, end = [0], 0
    for run in re.finditer("x+", outline):
        span = range(*run.span())
        # A further word of a name or of a cell belongs to the column before it.
        stands_alone = not filled.isdisjoint(span) or span.start > end + 1
        if end and stands_alone and not named.isdisjoint(span):
            starts.append(end + 1)
        end = span.stop
    return tuple(starts)

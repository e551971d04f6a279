"""The top of a table, in a text file or a sheet: its names, its units and its first rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.pieces import Origin
from fitline.sources.readers import signs
from fitline.sources.readers.signs import Row, filled
from fitline.sources.request import ColumnRequest
from fitline.sources.values.cells import Form, read_cell, tidy

SAMPLE_ROWS = 20
MOST_SUBHEADERS = 4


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
        if len(rows) == SAMPLE_ROWS or (is_empty and run > 1 and has_measurement(rows[-1].cells)):
            break
        run = 0 if is_empty else run + 1
        if not is_empty and not is_remark(line.cells):
            rows.append(line)
        else:  # comments above the first row are no run of rows
            run = min(run, len(rows))
    return rows


def read_head(
    names: Row, titles: Sequence[Row], below: list[Line], origin: Origin, request: ColumnRequest
) -> Head:
    """`below` are the first rows under the names. `origin` is told what was found."""
    width = len(names)
    wordy = next((at for at, line in enumerate(below) if has_measurement(line.cells)), 0)
    rows = [line.cells for line in below[wordy:] if len(line.cells) >= len(filled(names))]
    measured = signs.measured_columns(rows, width)
    is_named = request.options.columns or not request.wanted or request.matches(names)
    above = [names[at] for at in measured]
    if above and not (is_named or any(map(signs.is_wording, above)) or signs.are_years(above)):
        raise DataError(
            f"{origin.name} seems to have no header: it starts with `{shown(names, origin)}`. "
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
            f"{place_of(line, origin)} is passed over, as part of the header: "
            f"`{shown(line.cells, origin)}`."
        )
    repeatable = [row for row in titles if not has_measurement(row)]
    repeatable += [line.cells for line in subheaders]
    if any(signs.is_wording(names[at]) for at in measured):
        repeatable.append(names)
    return replace(head, subheaders=subheaders, repeatable=frozenset(map(row_key, repeatable)))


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
        if levels.intersection(enumerate(row)) and row_key(row) != row_key(head.names):
            break
        words = {row[at] for at in head.measured if at < len(row) and signs.is_wording(row[at])}
        units = sum(map(signs.is_unit_or_question, words))
        phrases = sum(" " in word.strip() for word in words)
        # Beside a name, a few words more likely say why its measurements are missing.
        describes = units > 1 or ((units or phrases > 1) and not _names_a_subject(row, head))
        is_rule = signs.is_ruler(row) or signs.are_column_formats(row)
        has_no_unit = set(filled(row)) <= {"-", "–", "—"}
        if describes or is_rule or has_no_unit or row_key(row) == row_key(head.names):
            count, doubtful = index + 1, None
        elif len(words) > 1:
            doubtful = doubtful or line
    if doubtful:
        raise DataError(
            f"{place_of(doubtful, origin)} has words above columns of numbers: "
            f"`{shown(doubtful.cells, origin)}`. If it is part of the header, pass "
            f"{override('header_row', doubtful.number)} and name the columns with columns= "
            "(--columns). If it is an observation, empty those cells."
        )
    return lines[:count]


def _names_a_subject(row: Row, head: Head) -> bool:
    """Whether a column of text holds what could be one of its own values."""
    for at, (cell, name) in enumerate(zip(row, head.names, strict=False)):
        if at in head.measured or not signs.is_wording(cell) or signs.is_unit_or_question(cell):
            continue
        has_phrases = any(" " in seen[at].strip() for seen in head.sample if at < len(seen))
        echoes_name = name and name.casefold() in cell.casefold().split()
        if not echoes_name and (has_phrases or " " not in cell.strip()):
            return True
    return False


def has_measurement(row: Row) -> bool:
    return any(map(signs.is_measurement, row))


def is_remark(row: Row) -> bool:
    """Whether a row is a comment, whatever the table's columns are."""
    return signs.is_comment(row[0]) and (row[0].strip() == "#" or not has_measurement(row))


def row_key(row: Row) -> tuple[str, ...]:
    return tuple(filled([tidy(cell).strip('"#') for cell in row]))


def place_of(line: Line, origin: Origin) -> str:
    return f"{'Line' if origin.separator else 'Row'} {line.number} of {origin.name}"


def shown(row: Row, origin: Origin) -> str:
    return (origin.separator or ", ").join(row if origin.separator else filled(row))[:60]

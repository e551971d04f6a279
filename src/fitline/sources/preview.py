"""The first rows of every column, for someone who has not yet written a formula."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fitline.exceptions import DataError
from fitline.sources.databases.connections import query_result
from fitline.sources.files import format_of
from fitline.sources.options import ReadOptions
from fitline.sources.paths import find_files
from fitline.sources.pieces import Piece, make_plan
from fitline.sources.readers.formats import file_pieces
from fitline.sources.request import ColumnRequest
from fitline.sources.store import stored_table
from fitline.sources.table import Table

MOST_CELLS = 2_000_000  # reading stops at the first piece that passes this


@dataclass(frozen=True)
class Preview:
    table: Table  # the columns that can be read
    unreadable: dict[str, str]  # the others, each with its refusal
    is_whole: bool


def preview(data: str, options: ReadOptions) -> Preview:
    request = ColumnRequest((), True, (), options)
    with ExitStack() as stack:
        if options.query:
            name, source = "the query", query_result(data, options.query).pieces(request)
        else:
            name, files = find_files(data, stack)
            source = (
                piece
                for file in files
                for piece in file_pieces(file, format_of(file, request), request)
            )
        pieces, is_whole = _first(source)
    refusals = {column: _refusal(pieces, column, request) for column in pieces[0].summary.surveys}
    unreadable = {column: refusal for column, refusal in refusals.items() if refusal}
    readable = (_without(piece, unreadable) for piece in pieces)
    return Preview(stored_table(name, readable, request), unreadable, is_whole)


def _first(pieces: Iterable[Piece]) -> tuple[list[Piece], bool]:
    """The first pieces, and whether they are all."""
    taken, cells = list[Piece](), 0
    for piece in pieces:
        if cells >= MOST_CELLS:
            return taken, False
        taken.append(piece)
        cells += piece.summary.size * max(len(piece.summary.surveys), 1)
    return taken, True


def _refusal(pieces: list[Piece], column: str, request: ColumnRequest) -> str:
    """Why a column cannot be used as it stands; empty if it can."""
    summaries = (piece.summary for piece in pieces if column in piece.summary.surveys)
    try:
        make_plan((replace(s, surveys={column: s.surveys[column]}) for s in summaries), request)
    except DataError as refusal:
        return str(refusal)
    return ""


def _without(piece: Piece, names: Collection[str]) -> Piece:
    surveys = {name: own for name, own in piece.summary.surveys.items() if name not in names}
    columns = {name: own for name, own in piece.columns.items() if name not in names}
    return Piece(replace(piece.summary, surveys=surveys), columns)

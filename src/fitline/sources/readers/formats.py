"""The pieces of one file, from the reader of its format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.sources.paths import File
from fitline.sources.pieces import Piece
from fitline.sources.readers.columnar import columnar_pieces
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Coded
from fitline.sources.values import survey

DAMAGED = "is damaged, cut short or of another format"


def file_pieces(file: File, kind: str, request: ColumnRequest) -> Iterator[Piece]:
    if file.remote:
        with file.downloaded() as copy, refusing(file.name, DAMAGED):
            yield from file_pieces(copy, request.options.format or copy.format(), request)
        return
    with refusing(file.name, DAMAGED):
        for piece in _reader(kind)(file, request=request):
            yield with_partition(piece, file, request)


def _reader(kind: str) -> Callable[..., Iterable[Piece]]:
    """Imported here, so that a CSV file does not wait for the libraries of other formats."""
    if kind == "csv":
        from fitline.sources.readers.delimited import delimited_pieces

        return delimited_pieces
    if kind == "json":
        from fitline.sources.readers.json_rows import json_pieces

        return json_pieces
    if kind == "excel":
        from fitline.sources.readers.sheets import sheet_pieces

        return sheet_pieces
    if kind in ("parquet", "arrow"):
        return partial(columnar_pieces, kind=kind)
    from fitline.sources.readers.statistical import statistical_pieces

    return partial(statistical_pieces, kind=kind)


def with_partition(piece: Piece, file: File, request: ColumnRequest) -> Piece:
    """Add the columns that the file's folders name, as in year=2024/part.parquet."""
    summary = piece.summary
    keys = [key for key in file.partition if key not in summary.origin.header]
    if not keys:
        return piece
    for name, position in request.choose(keys, file.name, []).items():
        if name not in summary.surveys:
            value = file.partition[keys[position]]
            labels = [] if value is None or not summary.size else [value]
            codes = np.full(summary.size, len(labels) - 1, np.int32)
            piece.columns[name], summary.surveys[name] = survey.text(
                Coded(codes, labels), request.options
            )
    summary.origin = replace(summary.origin, header=[*summary.origin.header, *keys])
    return piece

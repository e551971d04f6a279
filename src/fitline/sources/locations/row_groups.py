"""A remote Parquet file in runs of row groups, so that no worker fetches or holds all of it."""

from dataclasses import replace
from typing import IO, Any

from pyarrow import parquet

from fitline.sources.frames import choose_columns
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.readers.formats import DAMAGED, file_pieces
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.store import temporary_file


def group_runs(file: File, run_bytes: int) -> list[list[int]]:
    """Consecutive row groups whose cells take about `run_bytes`, as float64."""
    with refusing(file.name, DAMAGED), file.open() as stream:
        about = _parquet(stream).metadata
    runs: dict[int, list[int]] = {}
    rows = 0
    for index in range(about.num_row_groups):
        runs.setdefault(8 * rows * about.num_columns // run_bytes, []).append(index)
        rows += about.row_group(index).num_rows
    return list(runs.values())


def run_pieces(file: File, groups: list[int], request: ColumnRequest) -> list[Piece]:
    """The used columns become a small local file, so that they are read as any other is."""
    with refusing(file.name, DAMAGED), file.open() as stream, temporary_file() as spool:
        source = _parquet(stream)
        header = source.schema_arrow.names
        chosen = choose_columns(Origin(file.name, header), request)
        rows = source.read_row_groups(groups, [header[at] for at in chosen.values() or [0]])
        parquet.write_table(rows, spool, compression="none")
        pieces = list(file_pieces(replace(file, spool=spool, remote=None), "parquet", request))
    for piece in pieces:
        piece.summary.origin.header = list(dict.fromkeys([*header, *file.partition]))
    return pieces


def _parquet(stream: IO[bytes]) -> Any:
    return parquet.ParquetFile(stream, pre_buffer=False, coerce_int96_timestamp_unit="us")

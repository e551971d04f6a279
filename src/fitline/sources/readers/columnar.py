"""Parquet and Arrow files, whose rows can be read again by position."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import polars as pl

from fitline.exceptions import DataError
from fitline.sources.memory import read_piece
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece, Summary, part_rows
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.store import append, temporary_file
from fitline.sources.values.arrow import ordered_levels
from fitline.sources.values.series import read_series

LARGEST_GROUP = 128 << 20  # bytes of a row group's used columns, all of which Polars reads at once


@dataclass(frozen=True)
class Columnar:
    """A file's columns and length, known without reading its rows."""

    file: File
    kind: str
    request: ColumnRequest
    origin: Origin
    names: dict[str, str]  # the model's name for a column, and the file's
    dtypes: dict[str, pl.DataType]
    size: int

    @staticmethod
    def open(file: File, kind: str, request: ColumnRequest) -> "Columnar":
        query = _scan(file, kind)
        schema = query.collect_schema()
        header = schema.names()
        origin = Origin(file.name, header)
        chosen = request.choose(header, file.name, origin.notes)
        names = {name: header[position] for name, position in chosen.items()}
        dtypes = {name: schema[column] for name, column in names.items()}
        for name, column in names.items():
            if dtypes[name] == pl.Categorical and (levels := _order(file, kind, column, origin)):
                dtypes[name] = pl.Enum(levels)
        size = query.select(pl.len()).collect().item()
        return Columnar(file, kind, request, origin, names, dtypes, size)

    def slices(self) -> list["Slice"]:
        step = part_rows(len(self.names))
        starts = range(0, max(self.size, 1), step)
        return [Slice(self, first, min(step, self.size - first)) for first in starts]

    def has_giant_groups(self) -> bool:
        row_bytes = 8 * len(self.names)
        if (
            self.kind != "parquet"
            or self.size * row_bytes <= LARGEST_GROUP
            or not find_spec("pyarrow")
        ):
            return False
        about = _parquet(self.file).metadata
        longest = max(about.row_group(index).num_rows for index in range(about.num_row_groups))
        return longest * row_bytes > LARGEST_GROUP

    def pieces(self) -> Iterator[Piece]:
        if not self.has_giant_groups():
            yield from (rows.read() for rows in self.slices())
            return
        # pyarrow can read part of a row group, though only from its start.
        step = part_rows(len(self.names)) // 2
        for batch in _parquet(self.file).iter_batches(step, columns=list(self.names.values())):
            yield self.piece(pl.DataFrame(batch), self.names, batch.num_rows)

    def piece(self, frame: pl.DataFrame, names: Collection[str], size: int) -> Piece:
        columns = {}
        for name in names:
            series = frame.get_column(self.names[name]).cast(self.dtypes[name])
            columns[name] = read_series(series, name, self.request)
        return Piece.of(self.origin, size, columns)


@dataclass(frozen=True)
class Slice:
    source: Columnar
    first: int
    size: int

    def read(self, names: Collection[str] | None = None) -> Piece:
        source = self.source
        names = source.names if names is None else names
        with refusing(source.file.name, "is damaged, or has changed while in use"):
            query = _scan(source.file, source.kind).slice(self.first, self.size)
            frame = query.select(pl.selectors.by_name([source.names[name] for name in names]))
            rows = frame.collect() if names else pl.DataFrame(height=self.size)
            if rows.height != self.size:
                raise DataError(f"{source.file.name} has changed while in use.")
            return source.piece(rows, names, self.size)

    def summary(self, surveyed: Collection[str]) -> Summary:
        """Only the columns in `surveyed` are read. The type of the others says enough."""
        source = self.source
        surveys = self.read([name for name in source.names if name in surveyed]).summary.surveys
        for name in source.names.keys() - surveys.keys():
            one_row = pl.Series([0]).cast(source.dtypes[name])
            surveys[name] = read_series(one_row, name, source.request).survey
        return Summary(source.origin, self.size, {name: surveys[name] for name in source.names})


def columnar_pieces(file: File, kind: str, request: ColumnRequest) -> Iterator[Piece]:
    if file.is_compressed():
        with file.open() as stream, temporary_file() as spool:
            while block := stream.read(1 << 20):
                append(spool, block)
            yield from columnar_pieces(File(file.name, None, spool), kind, request)
    elif is_arrow_stream(file):
        with file.open() as stream:
            yield read_piece(pl.read_ipc_stream(stream.read()), Origin(file.name), request)
    else:
        yield from Columnar.open(file, kind, request).pieces()


def is_arrow_stream(file: File) -> bool:
    with file.open() as stream:
        start = stream.read(4)
    if start == b"PARE":
        raise DataError(f"{file.name} is password-protected. Save a copy without encryption.")
    return start == b"\xff\xff\xff\xff"


def _handle(file: File) -> Any:
    if file.spool is None:
        return str(file.path)
    file.spool.seek(0)
    return file.spool


def _scan(file: File, kind: str) -> pl.LazyFrame:
    scan = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
    return scan(_handle(file), glob=False, hive_partitioning=False)


def _parquet(file: File) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(_handle(file), buffer_size=1 << 20, pre_buffer=False)


def _order(file: File, kind: str, column: str, origin: Origin) -> list[str]:
    """The levels of a dictionary column, if the file says that they are ordered."""
    if not find_spec("pyarrow"):
        origin.notes.append(
            f"The levels of `{column}` are sorted. Reading an order saved with them needs pyarrow."
        )
        return []
    if kind == "parquet":
        reader = _parquet(file)
        batches = reader.iter_batches(columns=[column])
        if not getattr(reader.schema_arrow.field(column).type, "ordered", False):
            return []
    else:
        from pyarrow import ipc

        reader = ipc.open_file(_handle(file))
        batches = map(reader.get_batch, range(min(reader.num_record_batches, 1)))
    return list({level: None for batch in batches for level in ordered_levels(batch[column])})

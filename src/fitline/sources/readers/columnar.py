"""Parquet and Arrow files, whose rows can be read again by position."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import polars as pl

from fitline.exceptions import DataError
from fitline.sources.frames import choose_columns
from fitline.sources.memory import read_piece
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece, Summary, part_rows
from fitline.sources.readers.arrow import needing_pyarrow
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.store import append, temporary_file
from fitline.sources.values.categories import Categories
from fitline.sources.values.columns import read_column

if TYPE_CHECKING:
    from fitline.sources.readers.footers import Footer

LARGEST_GROUP = 128 << 20  # bytes of a row group's used columns, all of which Polars reads at once


@dataclass(frozen=True)
class Columnar:
    """A file's columns and length, known without reading its rows."""

    file: File
    kind: str
    request: ColumnRequest
    origin: Origin
    names: dict[str, str]  # the model's name for a column, and the file's
    categories: dict[str, Categories]
    longest_group: int  # in rows, where it is known
    # The rest is known only if Polars can read the file.
    schema: pl.Schema | None = None
    dtypes: dict[str, pl.DataType] = field(default_factory=dict)
    size: int = 0

    @staticmethod
    def open(file: File, kind: str, request: ColumnRequest) -> "Columnar":
        footer = _footer(file, kind)
        origin = Origin(file.name, footer.schema.names if footer else _schema(file, kind).names())
        names = {name: origin.header[at] for name, at in choose_columns(origin, request).items()}
        categories = {
            name: found
            for name, column in names.items()
            if footer and (found := footer.categories(column))
        }
        longest_group = footer.longest_group() if footer else 0
        source = Columnar(file, kind, request, origin, names, categories, longest_group)
        if footer and not footer.suits_polars(names.values()):
            return source
        try:
            schema = _schema(file, kind)
        except pl.exceptions.ComputeError:  # a newer type, such as VARIANT, which pyarrow took
            return source
        dtypes = {name: schema[column] for name, column in names.items()}
        origin.notes += [
            f"The levels of `{name}` are sorted. Reading an order saved with them needs pyarrow."
            for name, dtype in dtypes.items()
            if dtype == pl.Categorical and not find_spec("pyarrow")
        ]
        dtypes |= dict.fromkeys(categories, pl.Categorical())
        return replace(source, schema=schema, dtypes=dtypes, size=_size(file, kind))

    def slices(self) -> list["Slice"]:
        step = part_rows(len(self.names))
        starts = range(0, max(self.size, 1), step)
        return [Slice(self, first, min(step, self.size - first)) for first in starts]

    def has_giant_groups(self) -> bool:
        return 8 * len(self.names) * self.longest_group > LARGEST_GROUP

    def pieces(self) -> Iterator[Piece]:
        if self.schema is not None and not self.has_giant_groups():
            yield from (rows.read() for rows in self.slices())
            return
        # pyarrow can read part of a row group, though only from its start.
        footer, step = _footer(self.file, self.kind), part_rows(len(self.names)) // 2
        assert footer is not None
        for columns, size in footer.rows(list(self.names.values()), step):
            yield self.piece(columns, self.names, size)

    def piece(self, rows: Any, names: Collection[str], size: int) -> Piece:
        """`rows` gives each column by its name in the file."""
        columns = {}
        for name in names:
            column = rows[self.names[name]]
            if name in self.categories:
                columns[name] = self.categories[name].read(pl.Series(column), name)
            else:
                columns[name] = read_column(column, name, self.request)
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
            query = _scan(source.file, source.kind, source.schema).slice(self.first, self.size)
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
            surveys[name] = read_column(one_row, name, source.request).survey
        return Summary(source.origin, self.size, {name: surveys[name] for name in source.names})


def columnar_pieces(file: File, kind: str, request: ColumnRequest) -> Iterator[Piece]:
    if file.is_compressed():
        with file.open() as stream, temporary_file() as spool:
            while block := stream.read(1 << 20):
                append(spool, block)
            yield from columnar_pieces(File(file.name, None, spool), kind, request)
    elif is_arrow_stream(file):
        with file.open() as stream:
            yield read_piece(_stream_rows(stream.read(), file.name), Origin(file.name), request)
    else:
        yield from Columnar.open(file, kind, request).pieces()


def is_arrow_stream(file: File) -> bool:
    with file.open() as stream:
        start = stream.read(4)
    if start == b"PARE":
        raise DataError(f"{file.name} is password-protected. Save a copy without encryption.")
    if start == b"FEA1":
        raise DataError(f"{file.name} is in version 1 of Feather. Save it again in version 2.")
    return start == b"\xff\xff\xff\xff"


def _handle(file: File) -> Any:
    if file.spool is None:
        return str(file.path)
    file.spool.seek(0)
    return file.spool


def _scan(file: File, kind: str, schema: pl.Schema | None = None) -> pl.LazyFrame:
    if kind != "parquet":
        return pl.scan_ipc(_handle(file), glob=False, hive_partitioning=False)
    return pl.scan_parquet(
        _handle(file),
        glob=False,
        hive_partitioning=False,
        schema=schema,
        cast_options=pl.ScanCastOptions(datetime_cast="nanosecond-downcast"),
    )


def _schema(file: File, kind: str) -> pl.Schema:
    with needing_pyarrow(file.name):
        schema = _scan(file, kind).collect_schema()
    # As nanoseconds, Spark's INT96 dates would be clipped to the years 1677 to 2262.
    for column, dtype in schema.items():
        if kind == "parquet" and dtype == pl.Datetime("ns"):
            schema[column] = pl.Datetime("us")
    return schema


def _size(file: File, kind: str) -> int:
    try:
        return _scan(file, kind).select(pl.len()).collect().item()
    except pl.exceptions.ComputeError as error:
        if "rt64" not in str(error):
            raise
        raise DataError(
            f"{file.name} has more than 4,294,967,295 rows, which needs Polars' 64-bit runtime: "
            'pip install "polars[rt64]".'
        ) from None


def _footer(file: File, kind: str) -> "Footer | None":
    if not find_spec("pyarrow"):
        return None
    from fitline.sources.readers.footers import Footer

    return Footer.read(partial(_handle, file), kind)


def _stream_rows(content: bytes, name: str) -> Any:
    if not find_spec("pyarrow"):
        with needing_pyarrow(name):
            return pl.read_ipc_stream(content)
    import pyarrow as pa

    from fitline.sources.readers.footers import REFUSED_TYPE

    try:
        return pa.ipc.open_stream(content).read_all()
    except REFUSED_TYPE:
        return pl.read_ipc_stream(content)

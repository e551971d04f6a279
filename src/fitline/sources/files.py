"""Tables over files: choose each file's reader, and whether to keep its rows or read them again."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from fitline.exceptions import DataError
from fitline.sources import store
from fitline.sources.locations.names import format_named
from fitline.sources.memory import LazyPart
from fitline.sources.paths import File, find_files
from fitline.sources.pieces import Piece, Summary, make_plan
from fitline.sources.readers.columnar import Columnar, Slice, is_arrow_stream
from fitline.sources.readers.formats import DAMAGED, file_pieces, with_partition
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Table
from fitline.sources.values.series import needs_survey


def file_table(data: Any, request: ColumnRequest, client: Any) -> Table:
    with ExitStack() as stack:
        name, files = find_files(data, stack)
        confirm = _watch(files)
        kinds = [format_of(file, request) for file in files]
        if request.options.sheet is not None and "excel" not in kinds and all(kinds):
            raise DataError(f"{name} is not a workbook, so it has no sheet to choose.")
        sources = _rereadable(files, kinds, request, client)
        size = sum(8 * source.size * len(source.names) for source in sources)
        if sources and (client is not None or size > store.MEMORY_BUDGET):
            return _streamed_table(name, sources, request, client, confirm)
        if client is not None and all(file.path or file.remote for file in files):
            from fitline.sources.cluster import files_on_workers

            return files_on_workers(name, files, kinds, request, client, confirm)
        pairs = zip(files, kinds, strict=True)
        pieces = (piece for file, kind in pairs for piece in file_pieces(file, kind, request))
        if sources:  # they are open already
            pieces = (FileRows(rows).read() for source in sources for rows in source.slices())
        table = store.stored_table(name, pieces, request)
        confirm()
        return table


def format_of(file: File, request: ColumnRequest) -> str:
    """Empty for a remote file whose name does not say, until it has been downloaded."""
    if file.remote:
        return request.options.format or format_named(file.name) or ""
    with refusing(file.name, DAMAGED):
        return request.options.format or file.format()


def _rereadable(
    files: Sequence[File], kinds: Sequence[str], request: ColumnRequest, client: Any
) -> list[Columnar]:
    """The files, if they are columnar and any part of them can be read on its own."""
    sources = []
    for file, kind in zip(files, kinds, strict=True):
        if kind not in ("parquet", "arrow") or file.path is None:
            return []
        with refusing(file.name, DAMAGED):
            if file.is_compressed() or is_arrow_stream(file):
                return []
            sources.append(Columnar.open(file, kind, request))
            if sources[-1].schema is None or (client is None and sources[-1].has_giant_groups()):
                return []
    return sources


@dataclass(frozen=True)
class FileRows:
    """A slice of a file, with its partition columns."""

    rows: Slice

    def read(self) -> Piece:
        return self._completed(self.rows.read())

    def summary(self, surveyed: set[str]) -> Summary:
        return self._completed(Piece(self.rows.summary(surveyed), {})).summary

    def _completed(self, piece: Piece) -> Piece:
        return with_partition(piece, self.rows.source.file, self.rows.source.request)


def _streamed_table(
    name: str,
    sources: list[Columnar],
    request: ColumnRequest,
    client: Any,
    confirm: Callable[[], None],
) -> Table:
    first = sources[0].dtypes
    surveyed = {
        column
        for source in sources
        for column, dtype in source.dtypes.items()
        if needs_survey(dtype, column in request.labels) or dtype != first.get(column)
    }
    slices = [FileRows(rows) for source in sources for rows in source.slices()]
    summarise = partial(FileRows.summary, surveyed=surveyed)
    if client is not None and surveyed:
        summaries = client.gather(client.map(summarise, slices, pure=False))
    else:
        summaries = map(summarise, slices)
    plan = make_plan(summaries, request)
    starts = zip(slices, plan.starts, strict=False)
    return plan.table(
        name, [LazyPart(rows, plan.readings, start) for rows, start in starts], confirm
    )


def _watch(files: Sequence[File]) -> Callable[[], None]:
    stamps = [file.stamp() for file in files]

    def confirm() -> None:
        for file, stamp in zip(files, stamps, strict=True):
            if file.stamp() != stamp:
                raise DataError(
                    f"{file.name} has changed since it was opened. Fit the model again."
                )

    return confirm

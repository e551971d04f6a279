"""Tables whose rows are parsed and held by Dask workers. Only summaries come back.

Each part is a future at the end of a chain of tasks, so the scheduler can compute it again if its
worker is lost.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from fitline.exceptions import DataError
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece, Summary, finish, make_plan
from fitline.sources.readers.delimited import Parser
from fitline.sources.readers.formats import DAMAGED, file_pieces, with_partition
from fitline.sources.readers.layout import Layout, find_layout
from fitline.sources.readers.text import utf8_blocks, whole_lines
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Table
from fitline.sources.values.readings import ColumnReading

RANGE_BYTES = 64 << 20  # of a CSV file, for one task
TOP_BYTES = 1 << 20  # in which the header is looked for


def files_on_workers(
    name: str,
    files: Sequence[File],
    kinds: Sequence[str],
    request: ColumnRequest,
    client: Any,
    confirm: Callable[[], None],
) -> Table:
    def whole(file: File, kind: str) -> list[Any]:
        return [client.submit(_whole_file, file, kind, request, pure=False)]

    started = [
        (kind == "csv" and _in_ranges(file, request, client))
        or (kind == "parquet" and _in_row_groups(file, request, client))
        or whole(file, kind)
        for file, kind in zip(files, kinds, strict=True)
    ]
    futures = []
    for file, kind, tasks in zip(files, kinds, started, strict=True):
        # A range knows neither its line numbers nor whether it starts inside a quoted cell.
        # Read from the top, the file either is sound or is refused at the right line.
        failed = len(tasks) > 1 and any(task.exception() for task in tasks)
        futures += whole(file, kind) if failed else tasks
    return table_on_workers(name, futures, request, client, confirm)


def table_on_workers(
    name: str, futures: list[Any], request: ColumnRequest, client: Any, confirm: Callable[[], None]
) -> Table:
    """`futures` each give a list of pieces."""
    summaries = client.gather(client.map(_summaries, futures))
    plan = make_plan([summary for group in summaries for summary in group], request)
    places = [
        (future, index)
        for future, group in zip(futures, summaries, strict=True)
        for index in range(len(group))
    ]
    parts = [
        client.submit(_finish, future, index, plan.readings, start, pure=False)
        for (future, index), start in zip(places, plan.starts, strict=False)
    ]
    return plan.table(name, parts, confirm)


def _summaries(pieces: list[Piece]) -> list[Summary]:
    return [piece.summary for piece in pieces]


def _finish(
    pieces: list[Piece], index: int, readings: Mapping[str, ColumnReading], start: int
) -> Block:
    return finish(pieces[index], readings, start)


def _whole_file(file: File, kind: str, request: ColumnRequest) -> list[Piece]:
    return list(file_pieces(file, kind, request))


def _in_row_groups(file: File, request: ColumnRequest, client: Any) -> list[Any]:
    """A task for each run of row groups, if the file is remote and large."""
    if not file.remote or file.seekable_size() <= RANGE_BYTES // 4 or file.is_compressed():
        return []
    from fitline.sources.locations.row_groups import group_runs, run_pieces

    runs = group_runs(file, RANGE_BYTES)
    return [client.submit(run_pieces, file, groups, request, pure=False) for groups in runs]


def _in_ranges(file: File, request: ColumnRequest, client: Any) -> list[Any]:
    """A task for each range of lines, if the file is large and can be entered in the middle."""
    size = file.seekable_size()
    if size <= RANGE_BYTES or file.is_compressed():
        return []
    origin = Origin(file.name)
    with refusing(file.name, DAMAGED), file.open() as stream:
        top = stream.read(TOP_BYTES) + stream.readline(TOP_BYTES)
        if b"\0" in top or b"\n" not in top:  # UTF-16, or old Mac line ends
            return []
        layout = find_layout(_as_text(top, origin, request), origin, request)
        stream.seek(0)
        cuts = [sum(len(stream.readline()) for _ in range(layout.lines))]
        while cuts[-1] + RANGE_BYTES < size:
            stream.seek(cuts[-1] + RANGE_BYTES)
            cuts.append(cuts[-1] + RANGE_BYTES + len(stream.readline()))
    ranges = list(pairwise([*(cut for cut in cuts if cut < size), size]))
    if len(ranges) < 2:
        return []
    return [
        client.submit(_range, file, layout, origin, request, start, end, end == size, pure=False)
        for start, end in ranges
    ]


def _range(
    file: File,
    layout: Layout,
    origin: Origin,
    request: ColumnRequest,
    start: int,
    end: int,
    is_last: bool,
) -> list[Piece]:
    origin, at_top = replace(origin, notes=list(origin.notes)), origin.encoding
    with file.open() as stream:
        stream.seek(start)
        chunk = _as_text(stream.read(end - start), origin, request)
    parser = Parser(layout, origin, request)
    if not (at_top or request.options.encoding or origin.encoding in (None, "utf_8")):
        # Another range may have detected another encoding.
        raise DataError(f"{file.name} cannot be read in ranges.")
    return [with_partition(parser.read(chunk, is_last), file, request)]


def _as_text(block: bytes, origin: Origin, request: ColumnRequest) -> bytes:
    return b"".join(
        whole_lines(utf8_blocks([block], origin, request.options.encoding), origin.name)
    )

"""Dask DataFrames. All partitions come from one computation, since two need not agree."""

from collections.abc import Iterator, Sequence
from functools import partial
from threading import Lock
from typing import Any

import dask
from dask.dataframe.utils import make_meta

from fitline.exceptions import DataError
from fitline.sources.cluster import table_on_workers
from fitline.sources.frames import pick_columns
from fitline.sources.memory import NAME, read_piece
from fitline.sources.pieces import Origin, Piece
from fitline.sources.refusing import refusing
from fitline.sources.request import ColumnRequest
from fitline.sources.store import Store, stored_table
from fitline.sources.table import Table


def dask_table(frame: Any, request: ColumnRequest, client: Any) -> Table:
    origin = Origin(NAME)
    names = list(pick_columns(make_meta(frame), origin, request)[0])
    positions = request.choose(origin.header, NAME, []).values()
    keys = [key for position, key in enumerate(frame.columns) if position in positions]
    read = dask.delayed(partial(_partition_pieces, origin, names, request))
    with refusing("The Dask DataFrame"):
        tasks = [read(part) for part in frame[keys or list(frame.columns[:1])].to_delayed()]
        if client is not None:
            return table_on_workers(NAME, client.compute(tasks), request, client, lambda: None)
        return stored_table(NAME, _computed(tasks), request)


def _partition_pieces(
    origin: Origin, names: list[str], request: ColumnRequest, partition: Any
) -> list[Piece]:
    # A view would keep the partition's unused columns in memory.
    piece = read_piece(partition.copy(), Origin(NAME), request)
    if absent := set(names) - piece.columns.keys():
        raise DataError(f"A partition of the Dask DataFrame has no column `{min(absent)}`.")
    piece.summary.origin = origin
    return [piece]


def _computed(tasks: Sequence[Any]) -> Iterator[Piece]:
    """The pieces in order, from the scheduler that Dask would choose."""
    scheduler = dask.base.get_scheduler()
    if default_client := getattr(scheduler, "__self__", None):
        return (future.result()[0] for future in default_client.compute(tasks))
    return _computed_here(tasks, "sync" if scheduler is dask.get else "threads")


def _computed_here(tasks: Sequence[Any], scheduler: str) -> Iterator[Piece]:
    """Partitions finish in any order, so each waits in a store, which spills to disk."""
    store, lock = Store(), Lock()

    def keep(pieces: list[Piece]) -> tuple[Any, dict[str, Any]]:
        (piece,) = pieces
        with lock:
            return piece.summary, {name: store.keep(rows) for name, rows in piece.columns.items()}

    try:
        kept = dask.compute(*map(dask.delayed(keep), tasks), scheduler=scheduler, traverse=False)
        for summary, columns in kept:
            yield Piece(summary, {name: store.take(columns.pop(name)) for name in list(columns)})
    finally:
        store.close()

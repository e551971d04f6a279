"""Reads a few rows of the user's data again, for columns that the fit did not use."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.source import Source
from fitline.engine import Engine, Reducer
from fitline.exceptions import DataError
from fitline.sources import ReadOptions
from fitline.sources.frames import is_dask_frame, pick_columns
from fitline.sources.memory import NAME
from fitline.sources.paths import names_paths
from fitline.sources.pieces import Origin
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Block, Column, Table, joined


def rows_at(
    source: Source, reading: dict[str, Any], n_rows: int, names: Sequence[str], places: np.ndarray
) -> Table | None:
    """These columns at these rising places, as one block.

    None if the data cannot be read again, or no longer have `n_rows` rows.
    """
    if not source.is_rereadable:
        return None
    if not (source.results or names_paths(source.data) or is_dask_frame(source.data)):
        # Rows in memory are picked first, since typing a long column of text is slow.
        request = ColumnRequest(names, False, (), ReadOptions(**reading))
        columns, size = pick_columns(source.data, Origin(NAME), request)
        if size != n_rows:
            return None
        source = Source({name: _taken(each, places) for name, each in columns.items()}, Engine())
        n_rows, places = len(places), np.arange(len(places))
    try:
        table = source.open(names, reading, ids=names)
    except DataError:  # labels may mix numbers and text, but numbers are slow to read as labels
        table = source.open(names, reading, ids=names, labels=names[-1:])
    if table.n_rows != n_rows:
        return None

    def step(block: Block) -> list[dict[str, Column]]:
        first, last = places.searchsorted([block.start, block.start + block.size])
        at = places[first:last] - block.start
        return [{name: column[at] for name, column in block.columns.items()}]

    blocks = source.engine.fold(Reducer(step), table, len(table.fields))
    columns = {name: joined([block[name] for block in blocks]) for name in table.fields}
    return replace(table, parts=[Block(columns, 0, len(places))], n_rows=len(places))


def _taken(column: Any, places: np.ndarray) -> Any:
    if isinstance(column, list):
        return [column[place] for place in places.tolist()]
    return column.take(places) if hasattr(column, "take") else column[places]

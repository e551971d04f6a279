"""Builds the frames that fits return. Polars' own ways need threads, which a fork may lack."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The rows of one or more frames in turn, without copying them."""
    first, *others = frames
    whole = first.clone()
    for frame in others:
        whole.vstack(frame, in_place=True)
    return whole


def with_keys(keys: Sequence[pl.Series], columns: Sequence[pl.Series]) -> pl.DataFrame:
    """The keys, and then the columns. A key gains underscores if a later column has its name."""
    found, taken = list(columns), {column.name for column in columns}
    for key in reversed(keys):
        name = key.name
        while name in taken:
            name += "_"
        taken.add(name)
        found.insert(0, key.alias(name))
    return pl.DataFrame(found)


def with_columns(frame: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """The frame with these arrays or series added, or in place of those of the same name."""
    return pl.DataFrame(frame.to_dict() | columns)


def empty_column(name: str, rows: int) -> pl.Series:
    """A column of numbers with no values."""
    return pl.Series(name, [None] * rows, pl.Float64)


def nan_as_null(column: pl.Series) -> pl.Series:
    if not column.dtype.is_float():
        return column
    return pl.Series(column.name, column.to_numpy(), nan_to_null=True)

"""Arrow arrays as Polars series."""

from typing import Any

import polars as pl

from fitline.sources.refusing import refusing


def series_from_arrow(array: Any) -> pl.Series:
    with refusing(f"A column of the Arrow type {array.type}"):
        series = pl.from_arrow(array, rechunk=False)
    assert isinstance(series, pl.Series)
    if levels := ordered_levels(array):
        return series.cast(pl.String).cast(pl.Enum(levels))
    return series


def ordered_levels(array: Any) -> list[str]:
    """The levels of an ordered pyarrow dictionary, whose order Polars does not import."""
    if not getattr(array.type, "ordered", False):
        return []
    chunks = getattr(array, "chunks", [array])
    levels = [pl.Series(chunk.dictionary).drop_nulls().cast(pl.String) for chunk in chunks]
    return list({level: None for chunk in levels for level in chunk})

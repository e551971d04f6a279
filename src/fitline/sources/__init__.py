"""Arrays, frames and files to blocks of rows."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from fitline.sources.options import ReadOptions
from fitline.sources.table import Block, Coded, Column, Field, Kind, Part, Table

__all__ = [
    "Block",
    "Coded",
    "Column",
    "Field",
    "Kind",
    "Part",
    "ReadOptions",
    "Table",
    "open_table",
]

DEFAULTS = ReadOptions()


def open_table(
    data: Any,
    wanted: Collection[str],
    *,
    everything: bool = False,
    labels: Collection[str] = (),
    options: ReadOptions = DEFAULTS,
    client: Any = None,
) -> Table:
    """The `wanted` columns of `data`, or all of them with `everything`."""
    import polars as pl

    name = "the data"
    if isinstance(data, str | Path):
        name = Path(data).name
        if name.endswith(".parquet"):
            data = pl.read_parquet(data)
        else:
            nulls = ["NA", *options.spellings]
            data = pl.read_csv(
                data, infer_schema_length=None, try_parse_dates=True, null_values=nulls
            )
    frame = pl.DataFrame(data, strict=False)
    fields: dict[str, Field] = {}
    columns: dict[str, Column] = {}
    for series in frame:
        key = series.name
        if not everything and key not in wanted:
            continue
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            fields[key] = Field("number" if series.dtype.is_numeric() else "boolean")
            columns[key] = series.cast(pl.Float64).to_numpy()
        elif series.dtype.is_temporal():
            fields[key] = Field("date")
            columns[key] = series.dt.epoch("us").to_numpy() / 86_400e6
        else:
            ordered = isinstance(series.dtype, pl.Enum)
            levels = (
                series.dtype.categories if ordered else series.cast(pl.String).unique().drop_nulls()
            )
            codes = series.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1)
            fields[key] = Field("text", tuple(levels) if ordered else None)
            columns[key] = Coded(codes.to_numpy(), tuple(levels))
    return Table(name, fields, frame.columns, [Block(columns, 0, frame.height)], frame.height)

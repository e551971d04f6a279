"""What pyarrow knows of a Parquet or Arrow file and Polars does not. It needs pyarrow."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import ipc, parquet

from fitline.sources.values.arrow_columns import polars_takes, table_column, written_by_polars
from fitline.sources.values.categories import Categories

# Polars' 128-bit integers raise the first, and pandas' categories of intervals the second.
REFUSED_TYPE = (pa.ArrowNotImplementedError, TypeError)
SCAN_ROWS = 1 << 20  # read at once in the search for a column's categories


class Footer:
    def __init__(self, handle: Callable[[], Any], kind: str) -> None:
        self._handle = handle
        self._is_parquet = kind == "parquet"
        if self._is_parquet:
            reader = self._parquet()
            self.schema, self._about = reader.schema_arrow, reader.metadata
        else:
            self.schema = ipc.open_file(handle()).schema
        saved = (self.schema.pandas_metadata or {}).get("columns", ())
        self._pandas_categories = {
            column.get("field_name"): bool(column["metadata"]["ordered"])
            for column in saved
            if column["pandas_type"] == "categorical"
        }

    @staticmethod
    def read(handle: Callable[[], Any], kind: str) -> "Footer | None":
        """None if the file holds a type that pyarrow refuses."""
        try:
            return Footer(handle, kind)
        except REFUSED_TYPE:
            return None

    def suits_polars(self, used: Collection[str]) -> bool:
        """Whether Polars can open the file, and keeps the meaning of the `used` columns."""
        names = self.schema.names
        types = {str(kind): kind for kind in self.schema.types}.values()
        if len(set(names)) < len(names) or not all(map(polars_takes, types)):
            return False
        if self._is_parquet:
            return all(column.converted_type != "INTERVAL" for column in self._about.schema)
        kinds = (self.schema.field(column).type for column in used)
        return all(_is_text(kind) for kind in kinds if pa.types.is_dictionary(kind))

    def longest_group(self) -> int:
        groups = range(self._about.num_row_groups) if self._is_parquet else ()
        return max((self._about.row_group(group).num_rows for group in groups), default=0)

    def categories(self, column: str) -> Categories | None:
        """The levels that the file declares for a column, if it does."""
        field = self.schema.field(column)
        is_dictionary = pa.types.is_dictionary(field.type)
        is_saved = self._is_parquet and column in self._pandas_categories
        if written_by_polars(field) or not (is_dictionary or is_saved):
            return None
        ordered = field.type.ordered if is_dictionary else self._pandas_categories[column]
        if _is_text(field.type):
            batches = self._batches([column], SCAN_ROWS, read_dictionary=[column])
            found = {tuple(batch[column].dictionary.to_pylist()): None for batch in batches}
            levels = {level: None for order in found for level in order if level is not None}
            # Dictionaries that differ from batch to batch only encode the rows.
            declared = len(found.keys() - {()}) <= 1
            return Categories(pl.Series(list(levels), dtype=pl.String), ordered, declared)
        if is_saved and pa.types.is_primitive(field.type) and not getattr(field.type, "tz", None):
            # Parquet keeps a dictionary only of text, so other categories are known by their rows.
            batches = self._batches([column], SCAN_ROWS)
            seen = [pl.Series(batch[column]).unique() for batch in batches]
            return (
                Categories(pl.concat(seen).unique().drop_nulls().sort(), ordered) if seen else None
            )
        return None

    def rows(self, columns: list[str], step: int) -> Iterator[tuple[dict[str, Any], int]]:
        """Some rows of the `columns` and their number, in turn."""
        empty = pa.Table.from_batches([], pa.schema(map(self.schema.field, columns)))
        for batch in chain([empty], self._batches(columns, step)):
            place = batch.schema.get_field_index
            yield {column: table_column(batch, place(column)) for column in columns}, batch.num_rows

    def _batches(self, columns: list[str], step: int, **options: Any) -> Iterator[Any]:
        if self._is_parquet:
            return self._parquet(**options).iter_batches(step, columns=columns)
        fields = [self.schema.get_field_index(column) for column in columns] or [0]
        reader = ipc.open_file(self._handle(), options=ipc.IpcReadOptions(included_fields=fields))
        return map(reader.get_batch, range(reader.num_record_batches))

    def _parquet(self, **options: Any) -> Any:
        return parquet.ParquetFile(
            self._handle(),
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            **options,
        )


def _is_text(kind: Any) -> bool:
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return values in (pa.string(), pa.large_string(), pa.string_view())

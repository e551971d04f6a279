"""The PostgreSQL types that ADBC hands over in a form which would be misread."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from fitline.exceptions import DataError

# The driver turns an infinite date into one far before the year 4713 BC, where PostgreSQL's begin.
EARLIEST_DAY = -2_500_000
MICROSECONDS_A_DAY = 86_400_000_000


def meant(table: Any, name: str, is_label: bool) -> Any:
    """The one column of an Arrow table, with the values that the database shows."""
    metadata = table.schema.field(0).metadata or {}
    kind = metadata.get(b"POSTGRESQL:type", b"").decode()
    column = table.column(0)
    if kind == "numeric":  # as text
        text = column.cast(pa.string())
        if is_label:  # long ids must not be rounded
            return [None if value is None else Decimal(value) for value in text.to_pylist()]
        return text.cast(pa.float64())
    if kind == "uuid":
        return [None if value is None else str(value) for value in column.to_pylist()]
    if kind == "interval":
        return [None if value is None else _duration(*value) for value in column.to_pylist()]
    if kind == "money":  # as a count of cents, or of whatever the server's locale has
        raise DataError(f"`{name}` has the type money. Select it as {name}::numeric.")
    if kind and isinstance(column.type, pa.BaseExtensionType):
        raise DataError(f"`{name}` has the type {kind}. Select it as {name}::text.")
    if kind in ("date", "timestamp", "timestamptz"):
        _require_finite(column, name)
    return column


def _duration(months: int, days: int, nanoseconds: int) -> timedelta:
    """A year is 365.25 days and a month 30, as in PostgreSQL's extract(epoch from …)."""
    years = int(months / 12)
    days_in_all = 365.25 * years + 30 * (months - 12 * years) + days
    return timedelta(days_in_all, microseconds=nanoseconds // 1000)


def _require_finite(column: Any, name: str) -> None:
    is_date = pa.types.is_date(column.type)
    ticks = column.drop_null().cast(pa.int32() if is_date else pa.int64()).to_numpy()
    if (ticks < EARLIEST_DAY * (1 if is_date else MICROSECONDS_A_DAY)).any():
        raise DataError(
            f"`{name}` holds an infinite date. Leave those rows out with WHERE isfinite({name})."
        )

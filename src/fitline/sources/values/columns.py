"""Columns of any library, as arrays or coded text. Numbers are not copied."""

import json
from collections.abc import Collection
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from math import nan
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.request import ColumnRequest
from fitline.sources.values.categories import categories, is_number
from fitline.sources.values.cells import (
    LARGEST_EXACT,
    ROUNDED,
    Form,
    days,
    spell,
    spell_unmistakably,
)
from fitline.sources.values.raw import IN_DAYS, coded, read_texts, unusable, whole_numbers
from fitline.sources.values.series import read_series
from fitline.sources.values.survey import Raw, categorical, typed

LONG_TEXT = 5_000  # rows from which Polars codes Python strings faster than a dict does
_NULL_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def read_column(values: Any, name: str, request: ColumnRequest) -> Raw:
    """A list, a NumPy or pandas array, a Polars series, or a pyarrow chunked array."""
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name, request)
    if isinstance(values, list):
        return _from_objects(values, name, request)
    if isinstance(values, pl.Series):
        return _from_polars(values, name, request)
    if hasattr(values, "dtype"):
        return _from_pandas(values, name, request)
    from fitline.sources.values.arrow_columns import read_arrow

    return read_arrow(values, name)


def _from_polars(series: pl.Series, name: str, request: ColumnRequest) -> Raw:
    dtype = series.dtype
    if dtype == pl.Object:
        return _from_objects(series.to_list(), name, request)
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata() or "")["freq"]
        return _from_pandas(_periods(series.ext.storage(), frequency, name), name, request)
    return read_series(series, name, request)


def _periods(ordinals: pl.Series, frequency: str, name: str) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise DataError(f"`{name}` holds pandas periods. Install pandas to read them.") from None
    counts = np.nan_to_num(ordinals.to_numpy(), nan=pd.NaT.value).astype(np.int64)
    return pd.arrays.PeriodArray(counts, dtype=pd.PeriodDtype(frequency))


def _from_numpy(values: np.ndarray, name: str, request: ColumnRequest) -> Raw:
    kind = values.dtype.kind
    absent = None
    if type(values) is not np.ndarray:
        if kind not in "iufb":
            return _from_objects(values.tolist(), name, request)
        absent = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        values = np.asarray(values)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if kind in "iu":
        return whole_numbers(values, absent, name in request.labels)
    if kind in "fb":
        if values.dtype.char in "eg":  # half and extended precision, which kernels do not take
            values = values.astype(np.float64)
        form = Form.NUMBER if kind == "f" else Form.BOOLEAN
        return typed(values if absent is None else np.where(absent, nan, values), form)
    if kind == "M":
        return _from_moments(values)
    if kind == "m":
        spans = values.astype("timedelta64[ns]" if values.dtype.name.endswith("[ns]") else "m8[us]")
        return typed(spans / np.timedelta64(1, "D"), Form.NUMBER, style=IN_DAYS)
    if kind == "S":
        values = np.char.decode(values, request.options.encoding or "utf-8", "backslashreplace")
    elif kind not in "OUT":
        raise unusable(name, values.dtype)
    return _from_objects(values.tolist(), name, request)


def _from_moments(values: np.ndarray, zone: str | None = None) -> Raw:
    since_1970 = values.astype("datetime64[us]") - np.datetime64(0, "us")
    return typed(since_1970 / np.timedelta64(1, "D"), Form.DATE, zone=zone)


def _from_pandas(array: Any, name: str, request: ColumnRequest) -> Raw:
    dtype = array.dtype
    if dtype.name == "category":
        return categories(array.codes, dtype.categories.tolist(), name, bool(dtype.ordered))
    if getattr(dtype, "storage", None) == "pyarrow":
        from fitline.sources.values.arrow_columns import as_column

        return read_column(as_column(array.__arrow_array__(), name), name, request)
    if dtype.name.startswith("period"):
        return _from_pandas(array.to_timestamp(), name, request)
    if dtype.kind == "M":
        return _from_moments(np.asarray(array, f"M8[{array.unit}]"), _zone_name(array.tz))
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _from_numpy(np.ma.MaskedArray(filled, array.isna()), name, request)
    return _from_numpy(np.asarray(array), name, request)


def _from_objects(values: list[Any], name: str, request: ColumnRequest) -> Raw:
    types = set(map(type, values))
    if types == {float}:
        numbers = np.array(values)
        return typed(numbers, Form.NUMBER, int(np.count_nonzero(numbers == numbers)))
    if str in types and float in types:  # pandas marks missing text with NaN
        values = [None if type(value) is float and value != value else value for value in values]
        types = set(map(type, values))
    if str in types and types <= {str, type(None)}:
        return _from_strings(values, name, request)
    if not types <= {int, bool}:
        nulls = {kind for kind in types if kind.__name__ in _NULL_TYPES}
        _refuse_unusable(types - nulls, name)
        values = [None if type(value) in nulls or value != value else value for value in values]
        types = set(map(type, values)) - {type(None)}
    present = len(values) - values.count(None)

    def all_are(*classes: Any) -> bool:
        return all(issubclass(kind, classes) for kind in types)

    is_label = name in request.labels
    if types and all_are(bool, np.bool_):
        return typed(np.array(values, np.float64), Form.BOOLEAN, present)
    if types and all_are(timedelta, np.timedelta64):
        return _from_numpy(np.array(values, "timedelta64[us]"), name, request)
    if all_are(Real, Decimal, np.bool_):
        return _from_numbers(values, present, name, is_label)
    if all_are(date, np.datetime64):
        zones = {_zone_name(getattr(value, "tzinfo", None)) for value in values if value}
        zone = zones.pop() if len(zones) == 1 else None
        return typed(np.array([_as_days(value) for value in values]), Form.DATE, present, zone=zone)
    texts = [None if value is None else _as_text(value, is_label) for value in values]
    return _from_strings(texts, name, request)


def _refuse_unusable(types: set[type], name: str) -> None:
    for kind in types:
        if issubclass(kind, Collection | complex) and not issubclass(kind, str):
            raise unusable(name, kind.__name__)


def _from_numbers(values: list[Any], present: int, name: str, is_label: bool) -> Raw:
    try:
        numbers = np.array(values, np.float64)
    except OverflowError:
        raise DataError(f"`{name}` holds a number too large for double precision.") from None
    large = np.flatnonzero(np.abs(numbers) >= LARGEST_EXACT)
    rounded = any(isinstance(values[row], Integral | Decimal) for row in large)
    if rounded and is_label:
        return categorical(coded([None if value is None else spell(value) for value in values]))
    return typed(numbers, Form.NUMBER, present, ROUNDED if rounded else "")


def _from_strings(values: list[Any], name: str, request: ColumnRequest) -> Raw:
    if len(values) < LONG_TEXT:
        return read_texts(values, request)
    return read_series(pl.Series(values, dtype=pl.String), name, request)


def _as_text(value: Any, is_label: bool) -> str:
    if is_number(value):
        return spell(value) if is_label else spell_unmistakably(value)
    return str(value)


def _zone_name(zone: tzinfo | None) -> str | None:
    """A name such as Europe/Berlin, which zoneinfo and pytz keep, or an offset such as +05:30."""
    if zone is None:
        return None
    offset = time(tzinfo=zone).isoformat().removeprefix("00:00:00")
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or offset or None


def _as_days(value: Any) -> float:
    if value is None:
        return nan
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    return days(value if isinstance(value, datetime) else datetime.combine(value, time()))

"""Columns of Python, NumPy and pandas values, as arrays or coded text. Numbers are not copied."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import nan
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Coded
from fitline.sources.values.arrow import series_from_arrow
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


def library(value: object) -> str:
    """The package that defines the type of `value`, which tells without importing it."""
    return type(value).__module__.partition(".")[0]


def read_column(values: Any, name: str, request: ColumnRequest) -> Raw:
    """A list, a NumPy or pandas array, or a Polars series."""
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name, request)
    if isinstance(values, list):
        return _from_objects(values, name, request)
    if library(values) == "polars":
        if values.dtype == pl.Object:
            return _from_objects(values.to_list(), name, request)
        return read_series(values, name, request)
    return _from_pandas(values, name, request)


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
        moments = values.astype("datetime64[us]") - np.datetime64(0, "us")
        return typed(moments / np.timedelta64(1, "D"), Form.DATE)
    if kind == "m":
        spans = values.astype("timedelta64[ns]" if values.dtype.name.endswith("[ns]") else "m8[us]")
        return typed(spans / np.timedelta64(1, "D"), Form.NUMBER, style=IN_DAYS)
    if kind == "S":
        values = np.char.decode(values, request.options.encoding or "utf-8", "backslashreplace")
    elif kind not in "OUT":
        raise unusable(name, values.dtype)
    return _from_objects(values.tolist(), name, request)


def _from_pandas(array: Any, name: str, request: ColumnRequest) -> Raw:
    dtype = array.dtype
    if dtype.name == "category":
        labels = [_as_text(level, is_label=True) for level in dtype.categories.tolist()]
        if len(set(labels)) < len(labels):
            raise DataError(f"`{name}` has different categories that are written alike.")
        column = Coded(array.codes.astype(np.int32), labels)
        numeric = dtype.categories.dtype.kind in "iuf" and dtype.categories.is_monotonic_increasing
        return categorical(column, bool(dtype.ordered or numeric))  # so that 2 comes before 10
    if getattr(dtype, "storage", None) == "pyarrow":
        return read_column(series_from_arrow(array.__arrow_array__()), name, request)
    if dtype.name.startswith("period"):
        return _from_pandas(array.to_timestamp(), name, request)
    if dtype.kind in "Mm":
        return _from_numpy(np.asarray(array, f"{dtype.kind}8[{array.unit}]"), name, request)
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _from_numpy(np.ma.MaskedArray(filled, array.isna()), name, request)
    return _from_numpy(np.asarray(array), name, request)


def _from_objects(values: list[Any], name: str, request: ColumnRequest) -> Raw:
    types = set(map(type, values))
    if types == {float}:
        numbers = np.array(values)
        return typed(numbers, Form.NUMBER, int(np.count_nonzero(numbers == numbers)))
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
        return typed(np.array([_as_days(value) for value in values]), Form.DATE, present)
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
    if isinstance(value, Real) and not isinstance(value, bool | np.timedelta64):
        number: Any = value
        return spell(number) if is_label else spell_unmistakably(number)
    return str(value)


def _as_days(value: Any) -> float:
    if value is None:
        return nan
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    return days(value if isinstance(value, datetime) else datetime.combine(value, time()))

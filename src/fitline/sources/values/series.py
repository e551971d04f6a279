"""Polars series as arrays or coded text."""

import re

import numpy as np
import polars as pl

from fitline.sources.forks import polars_is_stuck, require_polars
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Coded
from fitline.sources.values import survey
from fitline.sources.values.cells import LARGEST_EXACT, ROUNDED, Form, missing_spellings, read_cell
from fitline.sources.values.dates import offset_of
from fitline.sources.values.raw import (
    IN_DAYS,
    coded,
    exceeds_floats,
    read_texts,
    unusable,
    whole_numbers,
)
from fitline.sources.values.survey import FormCount, Raw, Survey, categorical, typed

SHORT_TEXT = 200  # rows below which Python is quicker than starting a query
SAMPLE = 4096  # rows that suggest the levels of a long column; fewer are coded by Python
MICROSECONDS_A_DAY = 86_400e6
WIDE_INTEGERS = (pl.Int128, pl.UInt128)
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_DATE_LENGTH = len("2024-12-31")
_OFFSET = re.compile(r"(Z|UTC|[-+]\d\d(:?\d\d)?)$")
_MAYBE_THOUSANDS = r"^[-+]?([1-9]\d{0,2}[.,]\d{3}|\d+)$"


def read_series(series: pl.Series, name: str, request: ColumnRequest) -> Raw:
    dtype = series.dtype
    present = len(series) - series.null_count()
    is_label = name in request.labels
    if polars_is_stuck() and (raw := _without_threads(series, is_label, request)):
        return raw
    if dtype == pl.String:
        return _from_strings(series, is_label, request)
    if dtype in (pl.Float64, pl.Float32):
        return typed(series.to_numpy(), Form.NUMBER, present)
    if dtype.is_integer() and dtype not in WIDE_INTEGERS:
        return _from_integers(series, is_label)
    if dtype.is_numeric() or dtype == pl.Null:
        numbers = series.cast(pl.Float64).to_numpy()
        if is_label and (np.abs(numbers) >= LARGEST_EXACT).any():
            return categorical(encode(series.cast(pl.String)))
        return typed(numbers, Form.NUMBER, present)
    if dtype == pl.Boolean:
        return typed(series.cast(pl.UInt8).to_numpy(), Form.BOOLEAN, present)
    if isinstance(dtype, pl.Enum):
        codes = series.to_physical().cast(pl.Int32).to_numpy()
        if series.null_count():
            codes = np.nan_to_num(codes, nan=-1).astype(np.int32)
        return categorical(Coded(codes, dtype.categories.to_list()), ordered=True)
    if dtype == pl.Categorical:
        return categorical(encode(series.cast(pl.String)))
    if dtype in (pl.Date, pl.Datetime):
        return typed(_days(series), Form.DATE, present, zone=getattr(dtype, "time_zone", None))
    if dtype == pl.Duration:
        return typed(
            series.dt.total_days(fractional=True).to_numpy(), Form.NUMBER, present, IN_DAYS
        )
    if dtype == pl.Time:
        return read_texts([None if time is None else str(time) for time in series], request)
    raise unusable(name, dtype)


def _without_threads(series: pl.Series, is_label: bool, request: ColumnRequest) -> Raw | None:
    """The column read by Python, if it is of a kind for which Polars would need its threads."""
    dtype = series.dtype
    if dtype == pl.String:
        return read_texts(series.to_list(), request)
    if dtype == pl.Categorical:
        return categorical(coded(series.to_list()))
    if dtype.is_integer() and dtype not in WIDE_INTEGERS and series.null_count():
        filled = pl.Series([value or 0 for value in series], dtype=dtype)
        return whole_numbers(filled.to_numpy(), series.is_null().to_numpy(), is_label)
    if dtype.is_numeric() and is_label and (dtype in WIDE_INTEGERS or dtype.is_decimal()):
        require_polars("group by decimals or 128-bit integers")
    return None


def needs_survey(dtype: pl.DataType, is_label: bool) -> bool:
    """Whether a column's type depends on its values."""
    if dtype.is_numeric():
        return is_label and not dtype.is_float()
    return dtype not in (pl.Boolean, pl.Date, pl.Datetime, pl.Duration)


def encode(strings: pl.Series) -> Coded:
    """Hash each string once if a sample finds every level, as it does for most factors."""
    if len(strings) < SAMPLE:
        return coded(strings.to_list())
    sample = strings.gather_every(len(strings) // SAMPLE + 1).drop_nulls()
    levels = sample.unique().sort()
    if 4 * len(levels) < len(sample):
        codes = _codes(strings, levels)
        if codes.null_count() == strings.null_count():
            return Coded(codes.fill_null(-1).to_numpy(), levels.to_list())
    levels = strings.drop_nulls().unique().sort()
    return Coded(_codes(strings, levels).fill_null(-1).to_numpy(), levels.to_list())


def _codes(strings: pl.Series, levels: pl.Series) -> pl.Series:
    # As a query, so that it runs on all threads.
    code = pl.first().cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int32)
    return strings.to_frame().lazy().select(code).collect().to_series()


def _days(moments: pl.Series) -> np.ndarray:
    return moments.dt.epoch("us").to_numpy() / MICROSECONDS_A_DAY


def _from_integers(series: pl.Series, is_label: bool) -> Raw:
    if not series.null_count():
        return whole_numbers(series.to_numpy(), None, is_label)
    return whole_numbers(series.fill_null(0).to_numpy(), series.is_null().to_numpy(), is_label)


def _from_strings(strings: pl.Series, is_label: bool, request: ColumnRequest) -> Raw:
    if len(strings) < SHORT_TEXT:
        return read_texts(strings.to_list(), request)
    missing = missing_spellings(request.options)
    start = {read_cell(text, missing).form for text in strings.head(10).drop_nulls()}
    if Form.WORD not in start and (parsed := _parse_plain(strings, is_label, missing)):
        return parsed
    return survey.text(encode(strings), request.options, is_label)


def _parse_plain(strings: pl.Series, is_label: bool, missing: set[str]) -> Raw | None:
    """Text that is all plain numbers or ISO dates, parsed at once and not cell by cell."""
    strings = strings.str.strip_chars()
    absent = strings.is_in(list(missing)).fill_null(False)
    blanks = set(strings.filter(absent).unique()) - {""}
    strings = strings.set(absent, None) if absent.any() else strings
    if strings.null_count() == len(strings):
        return None
    parsed = _parse_integers(strings, is_label)
    if not (parsed or is_label):
        parsed = _parse_decimals(strings) or _parse_dates(strings)
    if parsed:
        parsed.survey.blanks = blanks
    return parsed


def _parse_integers(strings: pl.Series, is_label: bool) -> Raw | None:
    integers = strings.cast(pl.Int64, strict=False)
    if integers.null_count() > strings.null_count():
        return None
    large = exceeds_floats(integers.drop_nulls().to_numpy())
    if is_label and (large or not (integers.cast(pl.String) == strings).all()):
        return None
    parsed = _parsed(integers.to_numpy(), Form.WHOLE, strings, strings.is_not_null())
    parsed.survey.styles = {ROUNDED} if large else set()
    return parsed


def _parse_decimals(strings: pl.Series) -> Raw | None:
    form, numbers = Form.POINT, strings.cast(pl.Float64, strict=False)
    if numbers.null_count() > strings.null_count():
        if strings.str.contains(".", literal=True).any():
            return None
        form = Form.COMMA
        numbers = strings.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if numbers.null_count() > strings.null_count():
            return None
    mark = "." if form is Form.POINT else ","
    proofs = strings.str.contains(mark, literal=True) & ~strings.str.contains(_MAYBE_THOUSANDS)
    return _parsed(numbers.to_numpy(), form, strings, proofs) if proofs.any() else None


def _parse_dates(strings: pl.Series) -> Raw | None:
    if not strings.str.contains(_ISO_DATE).all():
        return None
    try:
        moments = strings.str.to_datetime(time_unit="us", time_zone="UTC")
    except pl.exceptions.PolarsError:
        return None
    days = _days(moments)
    parsed = _parsed(days, Form.DATE, strings, strings.is_not_null())
    if _OFFSET.search(parsed.survey.forms[Form.DATE].text[_DATE_LENGTH:]):  # one format fits all
        parsed.survey.offsets = _offsets(strings, days)
    return parsed


def _offsets(strings: pl.Series, days: np.ndarray) -> set[tuple[int, int]]:
    """The pairs of a local day and an offset that the rows have."""
    if strings.str.ends_with("Z").all():
        minutes = np.zeros(len(days))
    else:
        endings = encode(strings.str.tail(len("+00:00")))
        zones = map(_OFFSET.search, endings.labels)
        minutes = np.array([*(offset_of(zone[0]) if zone else 0 for zone in zones), 0])
        minutes = minutes.take(endings.codes)
    local = np.floor(days + minutes / survey.MINUTES_A_DAY)
    pairs = pl.DataFrame({"day": local, "minutes": minutes}).drop_nans().cast(pl.Int32)
    # Rows in time order repeat a pair many times, and dropping repeats is quicker than hashing.
    pairs = pairs.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
    return set(pairs.unique().iter_rows())


def _parsed(values: np.ndarray, form: Form, strings: pl.Series, examples: pl.Series) -> Raw:
    row = examples.arg_true()[0]
    present = len(strings) - strings.null_count()
    seen = FormCount(present, present, strings[row], row)
    return Raw(values, Survey({form: seen}, units={"": seen.text}, converted=True))

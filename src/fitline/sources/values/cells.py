"""What one cell of text says: a number, a date, true or false, nothing, or a word."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from enum import IntEnum, auto
from math import isfinite, isnan, nan
from typing import NamedTuple

from fitline.sources.options import ReadOptions
from fitline.sources.values.dates import MONTHS, USUAL_FIRST_YEAR, read_date, read_period


class Form(IntEnum):
    NUMBER = auto()  # held as a number, not as text
    WHOLE = auto()  # no decimal mark
    CODE = auto()  # a whole number whose spelling may matter: 007, 12E3, or twenty digits
    POINT = auto()  # 1.5 or 1,234.5
    COMMA = auto()  # 1,5 or 1.234,5
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    DATE = auto()
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    EITHER_FIRST = auto()  # 01/02/2024
    PERIOD = auto()  # 2024-01 or 2024Q1, unless the column shows it to be a code
    BOOLEAN = auto()
    LEVEL = auto()  # held as a category
    WORD = auto()
    NONE = auto()  # missing among numbers, a level among words
    MISSING = auto()


class Cell(NamedTuple):
    """A cell's form, and its value under each convention; NaN where one does not fit."""

    form: Form
    value: float = nan  # with a decimal point, or the month first
    other_value: float = nan  # with a decimal comma, or the day first
    unit: str = ""  # a currency or per cent sign
    style: str = ""  # what else was interpreted, as a note says it
    short_year: int | None = None  # a year written in two digits
    offset: int | None = None  # minutes ahead of UTC


LARGEST_EXACT = 2**53
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = {"", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}
MISSING.update(SPREADSHEET_ERRORS)
MISSING_AMONG_NUMBERS = {"none", "na", "n/a", "n.a.", "nan", "-nan", "null"}
ROUNDED = "whole numbers above 2^53 are rounded to about 16 digits"

_UNITS = "$€£¥₹₩₽₺₪%"
_PLAIN_SPACES = str.maketrans("\xa0\u202f\u2009", "   ", "\u200b\ufeff")
_PLAIN_SIGNS = str.maketrans("−–－．，’\xa0\u202f\u2009", "---.,'   ")
_NUMBER = re.compile(
    rf"([-+( {_UNITS}]{{0,5}})([.,]?\d(?:[\d.,' ]*[\d.])?)"
    rf"([eE][-+]?\d{{1,4}})?([-) {_UNITS}]{{0,5}})"
)
# The second kind of grouping is India's, 12,34,567.
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?")
_THOUSANDS = {Form.POINT: ",", Form.COMMA: "."}
_LONGEST_CELL = 400  # characters; no number or date is longer

_WORD = Cell(Form.WORD)
_OPENING = re.compile(  # of a number or date
    rf"[-+(.,−–－ \xa0{_UNITS}]*\d|(?:{'|'.join(MONTHS)})[-/.,' ]*\d|q[1-4][-/.,' ]*\d\d"
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: in spaces, and in how accents are coded."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_SPACES)
    return text.strip()


def missing_spellings(options: ReadOptions) -> set[str]:
    return MISSING.difference(options.not_missing).union(options.missing)


def read_cell(text: str, missing: set[str] = MISSING, first_year: int = USUAL_FIRST_YEAR) -> Cell:
    text = text.strip()
    if text in missing:
        return Cell(Form.MISSING)
    lower = text.lower()
    if _OPENING.match(lower) and len(text) <= _LONGEST_CELL:
        return _number(text) or _date(lower, first_year) or _period(lower, first_year) or _WORD
    if lower in ("true", "false"):
        return Cell(Form.BOOLEAN, lower == "true", lower == "true")
    if lower in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
        return Cell(Form.WHOLE, float(lower), float(lower))
    return Cell(Form.NONE) if lower in MISSING_AMONG_NUMBERS else _WORD


def spell(number: float) -> str:
    """A number as a label: whole numbers have no decimal point."""
    return str(int(number)) if isfinite(number) and number == int(number) else repr(float(number))


def spell_unmistakably(number: float) -> str:
    """A number as text that no convention reads as another: 1.234 becomes 1.2340."""
    text = spell(number)
    return text + "0" if read_cell(text).form is Form.POINT_OR_THOUSANDS else text


def days(moment: datetime) -> float:
    """Days since 1970-01-01. A time with no zone is taken as it reads."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def _number(text: str) -> Cell | None:
    match = _NUMBER.fullmatch(text if text.isascii() else text.translate(_PLAIN_SIGNS))
    if not match:
        return None
    before, digits, exponent, after = match.groups("")
    unit = sign = ""
    if before or after:
        unit = "".join(mark for mark in before + after if mark in _UNITS)
        sign = "".join(mark for mark in before + after if mark in "+-()")
        if len(unit) > 1 or sign not in ("", "+", "-", "()"):
            return None
    minus = "-" if sign in ("-", "()") else ""
    power = f"e{int(exponent[1:] or 0) - 2}" if unit == "%" else exponent
    joined = digits.replace(" ", "").replace("'", "")
    value = other = nan
    if fits_point := _WITH_POINT.fullmatch(digits):
        value = float(minus + joined.replace(",", "") + power)
    if fits_comma := _WITH_COMMA.fullmatch(digits):
        other = float(minus + joined.replace(".", "").replace(",", ".") + power)

    if not (fits_point or fits_comma):
        return None
    if not (fits_point and fits_comma):
        form = Form.POINT if fits_point else Form.COMMA
    elif "." in digits:
        form = Form.POINT if exponent else Form.POINT_OR_THOUSANDS
    elif "," in digits:  # dollars and pounds written first go with a decimal point
        form = Form.POINT if "$" in before or "£" in before else Form.COMMA_OR_THOUSANDS
    else:
        padded = digits[0] == "0" and len(digits) > 1
        form = Form.CODE if padded or exponent or abs(value) >= LARGEST_EXACT else Form.WHOLE

    style = ""
    if sign == "()" or "-" in after:
        style = "brackets or a trailing minus mark a negative number"
    elif joined != digits or (form in _THOUSANDS and _THOUSANDS[form] in digits):
        style = "thousands separators are ignored"
    elif form is Form.CODE and not exponent and abs(value) >= LARGEST_EXACT:
        style = ROUNDED
    return Cell(form, value, other, unit, style)


def _date(text: str, first_year: int) -> Cell | None:
    date = read_date(text, first_year)
    if not date:
        return None
    if date.month_first == date.day_first:
        form = Form.DATE
    elif isnan(date.month_first):
        form = Form.DAY_FIRST
    else:
        form = Form.MONTH_FIRST if isnan(date.day_first) else Form.EITHER_FIRST
    return Cell(form, date.month_first, date.day_first, "", "", date.short_year, date.offset)


def _period(text: str, first_year: int) -> Cell | None:
    period = read_period(text, first_year)
    return period and Cell(Form.PERIOD, period.start, period.start, short_year=period.short_year)

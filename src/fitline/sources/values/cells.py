"""What one cell of text says: a number, a date, true or false, nothing, or a word."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from enum import IntEnum, auto
from math import isfinite, isnan, nan
from typing import NamedTuple

from fitline.sources.options import ReadOptions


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

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d\d?|[a-z]{3,9})(?:\2 ?|, )(\d{1,4})"
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|([-+]\d\d):?(\d\d)?)?)?"
)
_WORD = Cell(Form.WORD)
_OPENING = re.compile(rf"[-+(.,−–－ \xa0{_UNITS}]*\d|[a-z]{{3,9}}[-/. ]+\d")  # of a number or date
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: in spaces, and in how accents are coded."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_SPACES)
    return text.strip()


def missing_spellings(options: ReadOptions) -> set[str]:
    return MISSING.difference(options.not_missing).union(options.missing)


def read_cell(text: str, missing: set[str] = MISSING) -> Cell:
    text = text.strip()
    if text in missing:
        return Cell(Form.MISSING)
    lower = text.lower()
    if _OPENING.match(lower) and len(text) <= _LONGEST_CELL:
        return _number(text) or _date(lower) or _WORD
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


def _date(text: str) -> Cell | None:
    match = _DATE.fullmatch(text)
    if not match:
        return None
    first, mark, second, third, *clock = match.groups("")
    named = first in _MONTHS or second in _MONTHS
    style = ""
    if len(first) == 4 and first.isdigit():
        orders = [(first, second, third)] * 2
    else:
        if len(third) == 2 and (named or mark == "/" or (mark == "." and len(first + second) == 4)):
            third = ("20" if third < "69" else "19") + third
            style = "two-digit years run from 1969 to 2068"
        orders = [(third, first, second), (third, second, first)]
    if len(orders[0][0]) != 4 or (mark == " " and not named):
        return None
    month_first, day_first = (_moment(*order, clock) for order in orders)
    if isnan(month_first) and isnan(day_first):
        return None
    if named or month_first == day_first:
        value = day_first if isnan(month_first) else month_first
        return Cell(Form.DATE, value, value, style=style)
    if isnan(month_first) or isnan(day_first):
        form = Form.DAY_FIRST if isnan(month_first) else Form.MONTH_FIRST
    else:
        form = Form.EITHER_FIRST
    return Cell(form, month_first, day_first, style=style)


def _moment(year: str, month: str, day: str, clock: list[str]) -> float:
    """Days since 1970-01-01, or NaN if there is no such date."""
    hour, minute, second, half, zone_hours, zone_minutes = clock
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    try:
        moment = datetime(
            int(year), int(_MONTHS.get(month, month)), int(day), hours, int(minute or 0)
        )
        moment += timedelta(seconds=float(second or 0))
        if zone_hours:
            moment -= timedelta(
                hours=int(zone_hours), minutes=int(zone_hours[0] + (zone_minutes or "0"))
            )
    except (ValueError, OverflowError):
        return nan
    return days(moment)

"""What one cell says if it is a date, a month or a quarter."""

import re
from datetime import datetime, timedelta
from math import isnan, nan
from typing import NamedTuple

USUAL_FIRST_YEAR = 1969  # of the hundred that two digits stand for, as in POSIX
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d\d?|[a-z]{3,9})(?:\2 ?|, )(\d{1,4})"
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
)
_YEAR = r"(1[6-9]\d\d|2[01]\d\d)"
_YEAR_FIRST = re.compile(rf"{_YEAR}(?:[-/](\d\d?)|[-/:._ ]?(m\d\d?|q0?\d|[a-z]{{3,9}}))")
_YEAR_LAST = re.compile(
    rf"(?:(\d\d?)[-/]|(q\d|\dq|[a-z]{{3,9}})[-/.,]? ?){_YEAR}"
    r"|(q\d(?= ?')|[a-z]{3,9})(?:-| ?')(\d\d)"
)
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)


class WrittenDate(NamedTuple):
    """Days since 1970-01-01 under each convention; NaN where one does not fit."""

    month_first: float
    day_first: float
    short_year: int | None = None  # if the year has two digits
    offset: int | None = None  # minutes ahead of UTC, if the cell says


class Period(NamedTuple):
    """A month or a quarter, which counts as its first day."""

    year: int
    month: int
    is_quarter: bool
    is_bare: bool  # only digits, as in 2019-01
    short_year: int | None

    @property
    def start(self) -> float:
        return (datetime(self.year, self.month, 1) - _EPOCH) / _DAY


def full_year(two_digits: int, first_year: int) -> int:
    return first_year + (two_digits - first_year) % 100


def offset_of(zone: str) -> int:
    """The minutes by which a zone such as +05:30, -08 or Z is ahead of UTC."""
    if zone[0] not in "+-":
        return 0
    return 60 * int(zone[:3]) + int(zone[0] + (zone[3:].lstrip(":") or "0"))


def read_period(text: str, first_year: int = USUAL_FIRST_YEAR) -> Period | None:
    """`text` is in lower case."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, part = match[1], match[2] or match[3]
    elif match := _YEAR_LAST.fullmatch(text):
        year, part = match[3] or match[5], match[1] or match[2] or match[4]
    else:
        return None
    number = MONTHS.get(part) or part.strip("mq")
    is_quarter = "q" in part
    if not number.isdecimal() or not 1 <= int(number) <= (4 if is_quarter else 12):
        return None
    month = 3 * int(number) - 2 if is_quarter else int(number)
    short = int(year) if len(year) == 2 else None
    full = int(year) if short is None else full_year(short, first_year)
    return Period(full, month, is_quarter, part.isdecimal(), short)


def read_date(text: str, first_year: int = USUAL_FIRST_YEAR) -> WrittenDate | None:
    """`text` is in lower case."""
    match = _DATE.fullmatch(text)
    if not match:
        return None
    first, mark, second, third, *clock, zone = match.groups("")
    named = first in MONTHS or second in MONTHS
    short, offset = None, offset_of(zone) if zone else None
    if len(first) == 4 and first.isdigit():
        orders = [(first, second, third)]
    else:
        if len(third) == 2 and (named or mark == "/" or (mark == "." and len(first + second) == 4)):
            short = int(third)
            third = str(full_year(short, first_year))
        orders = [(third, first, second), (third, second, first)]
    if len(orders[0][0]) != 4 or (mark == " " and not named):
        return None
    moments = [_moment(*order, clock, offset or 0) for order in orders]
    possible = [moment for moment in moments if not isnan(moment)]
    if not possible:
        return None
    if named:
        moments = possible
    return WrittenDate(moments[0], moments[-1], short, offset)


def _moment(year: str, month: str, day: str, clock: list[str], offset: int) -> float:
    """Days since 1970-01-01, or NaN if there is no such date."""
    hour, minute, second, half = clock
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    try:
        moment = datetime(
            int(year), int(MONTHS.get(month, month)), int(day), hours, int(minute or 0)
        )
    except ValueError:
        return nan
    return (moment - _EPOCH + timedelta(minutes=-offset, seconds=float(second or 0))) / _DAY

"""What only a whole column of dates can tell: its century, its zone, and whether it holds dates."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import numpy as np

from fitline.exceptions import DataError
from fitline.sources.table import Field
from fitline.sources.values.dates import USUAL_FIRST_YEAR, Period, full_year, offset_of, read_period

DOUBTFUL_YEARS = range(36, 69)  # as likely to be long past as far ahead
_MILLISECONDS_A_DAY = 86_400_000
_FIXED_OFFSET = re.compile(r"[-+]\d\d(:?\d\d)?")
_DIGIT = re.compile(r"\d")


def are_periods(labels: Collection[str]) -> bool:
    """Whether cells such as 2019-01 or 2019Q1 are months or quarters, and not codes like them."""
    read = {label: read_period(label.strip().lower()) for label in labels}
    periods = sorted({period for period in read.values() if period}, key=lambda each: each[:2])
    shapes = {_DIGIT.sub("0", label) for label, period in read.items() if period}
    if any(_DIGIT.sub("0", label) in shapes for label, period in read.items() if not period):
        return False  # 2019-12 beside 2019-13
    if len({period.is_quarter for period in periods}) != 1:
        return False
    if all(period.is_bare for period in periods):
        return not (_are_spans_of_years(periods) or _are_terms(periods))
    if all(period.short_year is not None and not period.is_quarter for period in periods):
        return not _may_be_days(periods)
    return True


def _are_spans_of_years(periods: Sequence[Period]) -> bool:
    """Such as the seasons 2009-10 and 2010-11, or 2000-04 and 2005-09."""
    ends = [year for each in periods for year in (each.year, each.year // 100 * 100 + each.month)]
    return ends == sorted(ends) and all(each.month > each.year % 100 for each in periods)


def _are_terms(periods: Sequence[Period]) -> bool:
    """Such as 2019-1, 2019-2 and 2020-1: a few parts of each year, of no stated length."""
    parts = {period.month for period in periods}
    return periods[0].year < periods[-1].year and len(parts) > 1 and max(parts) <= 4


def _may_be_days(periods: Sequence[Period]) -> bool:
    """Jan-19 is a month if 19 cannot be a day, or if the months run on evenly."""
    if not all(1 <= period.year % 100 <= 31 for period in periods):
        return False
    steps = {12 * (b.year - a.year) + b.month - a.month for a, b in pairwise(periods)}
    years = periods[-1].year - periods[0].year + 1
    return len(periods) < 3 or min(steps) > 3 or max(steps) > 6 or years >= 28


def first_year_of(short_years: Sequence[int]) -> int | None:
    """The first of the hundred years around a column's two-digit years; None if it is in doubt.

    The years are in order of first appearance. A series that rises or falls through the end of a
    century, or through 69 to 99, is in the 1900s there.
    """
    if not any(year in DOUBTFUL_YEARS for year in short_years):
        years = [full_year(year, USUAL_FIRST_YEAR) for year in short_years]
        return (min(years) + max(years) + 1) // 2 - 50
    for series in (short_years, short_years[::-1]):
        steps = [(later - year) % 100 for year, later in pairwise(series)]
        first, span = 1900 + series[0], sum(steps)
        # A series that comes within a step of where it began may have gone round again.
        if span + max(steps, default=0) < 100 and first + span >= USUAL_FIRST_YEAR:
            return first + (span + 1) // 2 - 50
    return None


def offsets_in_force(seen: Collection[tuple[int, int]]) -> tuple[tuple[int, int], ...] | None:
    """From the pairs of a local day and an offset that rows have, the day on which each offset
    starts. None if the rows are in several zones, and do not just follow summer time.
    """
    offsets = [offset for _, offset in seen]
    if max(offsets) - min(offsets) > 60:
        return None
    changes: list[tuple[int, int]] = []
    had_two = False
    for day, pairs in groupby(sorted(seen), key=lambda pair: pair[0]):
        today = [offset for _, offset in pairs]
        if len(today) > 1 and had_two:
            return None
        had_two = len(today) > 1
        if not changes or changes[-1][1] not in today:
            changes.append((day, today[0]))
        elif had_two:  # the clocks changed after midnight
            changes.append((day + 1, next(each for each in today if each != changes[-1][1])))
    return tuple(changes)


def in_utc(local: np.ndarray, field: Field) -> np.ndarray:
    """Times on the clocks of a column's zone, as days since 1970-01-01 in UTC."""
    minutes: np.ndarray | int
    if field.offsets:
        days, offsets = np.array(field.offsets).T
        minutes = offsets[(days.searchsorted(local, side="right") - 1).clip(min=0)]
    elif not field.zone or field.zone == "UTC":
        return local
    elif _FIXED_OFFSET.fullmatch(field.zone):
        minutes = offset_of(field.zone)
    else:
        quarter_hours, at = np.unique(np.floor(np.nan_to_num(local) * 96), return_inverse=True)
        try:
            zone = ZoneInfo(field.zone)
        except (KeyError, ValueError, OSError):
            raise DataError(f"The time zone `{field.zone}` is not known here.") from None
        clocks = (datetime(1970, 1, 1) + timedelta(minutes=15 * each) for each in quarter_hours)
        ahead = [zone.utcoffset(clock) or timedelta() for clock in clocks]
        minutes = np.array([each.total_seconds() / 60 for each in ahead])[at]
    # In whole milliseconds, so that midnight equals the column's own midnight exactly.
    return np.rint(local * _MILLISECONDS_A_DAY - 60_000.0 * minutes) / _MILLISECONDS_A_DAY

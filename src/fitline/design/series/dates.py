"""The parts of a date, which is held as days since 1970-01-01."""

import numpy as np

from fitline.sources.table import Field
from fitline.sources.values.calendars import in_utc

DAY = 86_400_000  # in milliseconds
HOUR = DAY // 24


def milliseconds(days: np.ndarray) -> np.ndarray:
    """Whole milliseconds, so that 09:00 is not a rounding error short of nine o'clock."""
    return np.rint(np.asarray(days, float) * DAY)


def on_the_clock(days: np.ndarray, field: Field | None) -> np.ndarray:
    """Moments in UTC as the clock of the column's own zone shows them."""
    days = np.asarray(days, float)
    if field is None or not (field.zone or field.offsets):
        return days
    moments, local = days[np.isfinite(days)], days.copy()
    # The clock is ahead by as much as it was a day before, or else as it will be a day after.
    before, after = (moments + near - in_utc(moments + near, field) for near in (-1, 1))
    is_before = np.abs(in_utc(moments + before, field) - moments) < 1 / DAY
    is_after = np.abs(in_utc(moments + after, field) - moments) < 1 / DAY
    local[np.isfinite(days)] += np.where(is_before & ~(is_after & (after > before)), before, after)
    return local


def whole_days(days: np.ndarray) -> np.ndarray:
    return np.floor(milliseconds(days) / DAY)


def months_since_1970(days: np.ndarray) -> np.ndarray:
    known = np.isfinite(days)
    dates = np.where(known, whole_days(days), 0).astype(np.int64).astype("datetime64[D]")
    return np.where(known, dates.astype("datetime64[M]").astype(np.int64), np.nan)


def first_of_month(months: np.ndarray) -> np.ndarray:
    dates = np.asarray(months).astype(np.int64).astype("datetime64[M]").astype("datetime64[D]")
    return dates.astype(np.int64).astype(float)


def year(days: np.ndarray) -> np.ndarray:
    return 1970 + np.floor(months_since_1970(days) / 12)


def month(days: np.ndarray) -> np.ndarray:
    return 1 + months_since_1970(days) % 12


def weekday(days: np.ndarray) -> np.ndarray:
    """Monday is 1 and Sunday is 7, as in ISO 8601. The count of days began on a Thursday."""
    return 1 + (whole_days(days) + 3) % 7


def hour(days: np.ndarray) -> np.ndarray:
    return np.floor(milliseconds(days) % DAY / HOUR)


def week(days: np.ndarray) -> np.ndarray:
    """From 1 to 52. The last day or two of a year join its last week."""
    january = first_of_month(np.nan_to_num(year(days) - 1970) * 12)
    return np.minimum(1 + np.floor((whole_days(days) - january) / 7), 52)

"""The length of a window: a count of rows, a span of time, or None for all that came before."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import FitlineError
from fitline.sources.forks import require_polars

DAY = 86_400_000_000  # microseconds
_CLOCK = {"ms": 1000, "s": 10**6, "m": 60 * 10**6, "min": 60 * 10**6, "h": 3600 * 10**6}
_DAYS = {"d": 1, "w": 7}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
LONGEST_YEARS = 10_000


@dataclass(frozen=True)
class TimeSpan:
    count: int
    unit: str

    def before(self, moments: np.ndarray, zone: str | None) -> np.ndarray:
        """The moments one span earlier, in microseconds. Days and months follow the local clock."""
        if self.unit in _CLOCK:
            return moments - self.count * _CLOCK[self.unit]
        if zone is None or zone[0] in "+-":
            hours, minutes = zone[1:].split(":")[:2] if zone else (0, 0)
            shift = (int(hours) * 60 + int(minutes)) * _CLOCK["m"]
            shift = -shift if zone and zone[0] == "-" else shift
            return self._on_calendar(moments + shift) - shift
        require_polars("follow a time zone")
        zoned = pl.Series(moments).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
        local = zoned.dt.replace_time_zone(None).to_physical().to_numpy()
        earlier = self._on_calendar(local)
        clock = pl.Series(earlier).cast(pl.Datetime("us")).dt
        found = clock.replace_time_zone(zone, ambiguous="latest", non_existent="null")
        return found.to_physical().fill_null(pl.Series(earlier - local + moments)).to_numpy()

    def _on_calendar(self, local: np.ndarray) -> np.ndarray:
        if self.unit in _DAYS:
            return local - self.count * _DAYS[self.unit] * DAY
        days, clock = np.divmod(local, DAY)
        month = days.astype("M8[D]").astype("M8[M]")
        target = month - self.count * _MONTHS[self.unit]
        first, following, target_first, target_following = (
            each.astype("M8[D]").astype(np.int64) for each in (month, month + 1, target, target + 1)
        )
        same_day = np.minimum(target_first + days - first, target_following - 1)
        # The end of a month goes to the end of a month, so that 12mo holds 12 month-ends.
        return np.where(days == following - 1, target_following - 1, same_day) * DAY + clock


def read_window(window: Any) -> int | TimeSpan | None:
    if window is None:
        return None
    if isinstance(window, int | np.integer) and not isinstance(window, bool) and window > 0:
        return min(int(window), 2**62)
    found = re.fullmatch(r"([1-9][0-9]{0,17}) ?([a-z]*)", window) if isinstance(window, str) else 0
    if isinstance(found, re.Match):
        count, unit = int(found[1]), found[2]
        if not unit:
            return count
        length = _CLOCK.get(unit, 0) + DAY * (_DAYS.get(unit, 0) + 30 * _MONTHS.get(unit, 0))
        if count * length > LONGEST_YEARS * 366 * DAY:
            raise FitlineError(f"A window may span at most {LONGEST_YEARS:,} years, not {window}.")
        if length:
            return TimeSpan(count, unit)
    raise FitlineError(
        "window must be a whole number of rows, or a span such as 90d in ms, s, min, h, d, w, mo, "
        f"q or y, or None (--expanding) to expand. It cannot be {window!r}."
    )

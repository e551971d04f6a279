"""Stata, SPSS and SAS keep dates and durations as numbers, which only a display format marks.

pyreadstat knows few of the formats, and wraps durations at a day, so the numbers are read here.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitline.sources.values.cells import Form
from fitline.sources.values.raw import IN_DAYS
from fitline.sources.values.survey import Raw, typed

SECONDS = 86_400  # in a day
FROM_1960 = 3_653  # days to 1970-01-01
FROM_1582 = 141_428  # days from 1582-10-14, the eve of the Gregorian calendar


class TimeFormat(NamedTuple):
    pattern: str
    days: Callable[[np.ndarray], np.ndarray]  # for dates, since 1970-01-01
    is_duration: bool = False


def _months(since_1960: np.ndarray) -> np.ndarray:
    """The first day of each month."""
    months = (np.floor(since_1960) - 120).astype("timedelta64[M]")
    first_days = (np.datetime64("1970-01") + months).astype("datetime64[D]")
    return (first_days - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def _weeks(since_1960: np.ndarray) -> np.ndarray:
    """Each of Stata's years has 52 weeks, and the first starts on 1 January."""
    years, weeks = np.divmod(np.floor(since_1960), 52)
    return _months(12 * years) + 7 * weeks


def _named(names: str) -> str:
    """Any of the formats, with or without a width and decimals."""
    return rf"(?i)({'|'.join(names.split())})\d*\.?\d*"


_STATA_CLOCK = r"([Hh]{2}|MM|mm|SS|ss|\.s+|[ap]\.?m\.?|[AP]\.?M\.?|!.|[-:.,_+ ])+"
_SAS_DATES = """DATE DAY (DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]? YYMON MONYY MONNAME MONTH
    DOWNAME JULDAY JULIAN QTRR? WEEKDAT[EX] WEEKDAY WEEK[UVW] YYWEEK[UVW] WORDDAT[EX] YEAR
    (B|E|IS)8601DA NLDATE[A-Z]* EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX) MINGUO NENGO"""
_SAS_MOMENTS = """DATETIME DATEAMPM MDYAMPM DT(DATE|MONYY|WKDATX|YEAR|YYQC) (B|E|IS)8601(D[NTXZ]|LX)
    NLDATM[A-Z]* EURDFDT"""
_SAS_TIMES = "TIME TIMEAMPM TOD HHMM HOUR MMSS (B|E|IS)8601(T[MXZ]|LZ) NLTIME NLTIMAP"
_SPSS_DATES = "[AEJS]?DATE QYR MOYR WKYR DATETIME YMDHMS"

FORMATS = {
    "stata": [
        TimeFormat(rf"%-?t[cC]{_STATA_CLOCK}", lambda ms: ms / (1000 * SECONDS), is_duration=True),
        TimeFormat(r"%-?t[cC].*", lambda ms: (ms - 1000 * SECONDS * FROM_1960) / (1000 * SECONDS)),
        TimeFormat(r"%-?t?d.*", lambda days: days - FROM_1960),
        TimeFormat(r"%-?tw.*", _weeks),
        TimeFormat(r"%-?tm.*", _months),
        TimeFormat(r"%-?tq.*", lambda quarters: _months(3 * np.floor(quarters))),
        TimeFormat(r"%-?th.*", lambda halves: _months(6 * np.floor(halves))),
        TimeFormat(r"%-?ty.*", lambda years: _months(12 * (np.floor(years) - 1960))),
    ],
    "spss": [
        TimeFormat(_named("[DM]?TIME"), lambda seconds: seconds / SECONDS, is_duration=True),
        TimeFormat(_named(_SPSS_DATES), lambda seconds: (seconds - SECONDS * FROM_1582) / SECONDS),
    ],
    "sas": [
        TimeFormat(_named(_SAS_TIMES), lambda seconds: seconds / SECONDS, is_duration=True),
        TimeFormat(_named(_SAS_MOMENTS), lambda seconds: (seconds - SECONDS * FROM_1960) / SECONDS),
        TimeFormat(_named(_SAS_DATES), lambda days: days - FROM_1960),
    ],
}


def read_times(numbers: np.ndarray, kind: str, display: str) -> Raw | None:
    """The `numbers` as dates or durations, if that is how their package would `display` them."""
    for pattern, days, is_duration in FORMATS[kind]:
        if re.fullmatch(pattern, display):
            present = int(np.count_nonzero(numbers == numbers))
            form, style = (Form.NUMBER, IN_DAYS) if is_duration else (Form.DATE, "")
            return typed(days(numbers.astype(np.float64)), form, present, style)
    return None

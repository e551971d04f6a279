"""Dates, durations and value labels in Stata, SPSS and SAS files."""

from datetime import date, datetime, timedelta

import pandas as pd
import pyreadstat
import pytest

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
NOON = datetime(2020, 3, 30, 12)
DAYS = (NOON.date() - date(1960, 1, 1)).days
SECONDS = (NOON - datetime(1960, 1, 1)).total_seconds()
SPSS_SECONDS = (NOON - datetime(1582, 10, 14)).total_seconds()


@pytest.fixture
def written(tmp_path):
    def write(suffix, values, **options):
        path = tmp_path / f"a.{suffix}"
        WRITERS[suffix](pd.DataFrame({"v": values, "row": 1.0}), str(path), **options)
        return path

    return write


@pytest.mark.parametrize(
    ("suffix", "display", "number", "meaning"),
    [
        ("dta", "%td", DAYS, datetime(2020, 3, 30)),
        ("dta", "%tdDD/NN/CCYY", DAYS, datetime(2020, 3, 30)),
        ("dta", "%-tdMonth_dd,_CCYY", -1, datetime(1959, 12, 31)),
        ("dta", "%dD_m_Y", DAYS, datetime(2020, 3, 30)),
        ("dta", "%tc", 1000 * SECONDS, NOON),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 1000 * SECONDS, NOON),
        ("dta", "%tw", 52 * 60 + 2, datetime(2020, 1, 15)),
        ("dta", "%tw", -1, datetime(1959, 12, 24)),
        ("dta", "%tmMon_CCYY", 12 * 60 + 2, datetime(2020, 3, 1)),
        ("dta", "%tq", -1, datetime(1959, 10, 1)),
        ("dta", "%th", 121, datetime(2020, 7, 1)),
        ("dta", "%ty", 2020, datetime(2020, 1, 1)),
        ("dta", "%tcHH:MM:SS", 36 * 3_600_000, timedelta(hours=36)),
        ("dta", "%tchh:MM_am", 6 * 3_600_000, timedelta(hours=6)),
        ("dta", "%9.0g", 7, 7),
        ("sav", "DATETIME20", SPSS_SECONDS, NOON),
        ("sav", "EDATE10", SPSS_SECONDS - 43_200, datetime(2020, 3, 30)),
        ("sav", "MOYR8", SPSS_SECONDS - 43_200, datetime(2020, 3, 30)),
        ("sav", "TIME11.2", 36 * 3600, timedelta(hours=36)),
        ("sav", "DTIME11", -6 * 3600, timedelta(hours=-6)),
        ("sav", "WKDAY3", 2, 2),
        ("xpt", "DATE9.", DAYS, datetime(2020, 3, 30)),
        ("xpt", "MONYY7.", DAYS, datetime(2020, 3, 30)),
        ("xpt", "E8601DA10.", DAYS, datetime(2020, 3, 30)),
        ("xpt", "DATETIME20.", SECONDS, NOON),
        ("xpt", "TIME8.", 36 * 3600, timedelta(hours=36)),
        ("xpt", "BEST12.", 7, 7),
    ],
)
def test_a_display_format_gives_a_number_its_meaning(
    read, written, suffix, display, number, meaning
):
    table = read(written(suffix, [number, None], variable_format={"v": display}))
    is_date = isinstance(meaning, datetime)
    since = meaning - datetime(1970, 1, 1) if is_date else meaning
    expected = since / timedelta(days=1) if isinstance(since, timedelta) else since
    assert (table.kinds["v"], table["v"]) == ("date" if is_date else "number", [expected, None])
    assert ("durations" in table.notes) == isinstance(meaning, timedelta)


@pytest.mark.parametrize("copies", [1, 3000])
def test_text_codes_take_their_labels(read, written, copies):
    labels = {"v": {"01": "North", "02": "South"}}
    path = written("sav", ["02", "01"] * copies, variable_value_labels=labels)
    assert read(path)["v"] == ["South", "North"] * copies


def test_labelled_numbers_keep_their_codes(read, written):
    path = written("dta", [1, 0], variable_value_labels={"v": {0: "Home", 1: "Abroad"}})
    assert dict(read(path).table.fields["v"].codes) == {"Home": 0, "Abroad": 1}

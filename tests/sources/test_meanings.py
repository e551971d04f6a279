"""Values mean what their owner meant, whatever holds them. All data is synthetic."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitline as fl
from fitline.exceptions import DataError, FormulaError

EPOCH = dt.date(1970, 1, 1)


def frame(**columns):
    size = len(next(iter(columns.values())))
    noise = np.random.default_rng(0).normal(size=(2, size))
    return pd.DataFrame({"x": noise[0], "y": np.arange(size) + noise[1], **columns})


@pytest.fixture(params=["frame", "file", "files", "dask"])
def held(request, tmp_path):
    def hold(table):
        if request.param == "frame":
            return table
        if request.param == "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(table, 3)
        step = 3 if request.param == "files" and len(table) < 50 else len(table)
        paths = [tmp_path / f"{start}.csv" for start in range(0, len(table), step)]
        for number, path in enumerate(paths):
            table[number * step : (number + 1) * step].to_csv(path, index=False)
        return paths

    return hold


def assert_dates(fit, dates, table):
    slope, intercept = np.polyfit([(date - EPOCH).days for date in dates], table.y, 1)
    assert list(fit.coef.values()) == pytest.approx([intercept, slope])


def predicted(model, **columns):
    return model.predict(columns)["prediction"].to_list()


def reopened(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    return fl.load(tmp_path / "model.json")


MONTHS = [dt.date(2019 + month // 12, month % 12 + 1, 1) for month in range(8, 17)]
QUARTERS = [dt.date(2019 + quarter // 4, quarter % 4 * 3 + 1, 1) for quarter in range(9)]


@pytest.mark.parametrize(
    "pattern",
    [
        *("{d:%Y-%m}", "{d:%Y/%m}", "{d:%m/%Y}", "{d.year}M{d.month}", "{d:%Ym%m}", "{d:%Y %B}"),
        *("{d:%b-%Y}", "{d:%B %Y}", "{d:%b%Y}", "{d:%b-%y}", "{d.year}Q{q}", "{d.year}-Q{q}"),
        *("Q{q} {d.year}", "{d.year} q{q}", "{q}Q{d.year}", "Q{q}'{d:%y}"),
    ],
)
def test_months_and_quarters_are_their_first_days(held, pattern):
    dates = QUARTERS if "{q}" in pattern else MONTHS
    table = frame(when=[pattern.format(d=date, q=date.month // 3 + 1) for date in dates])
    assert_dates(fl.ols("y ~ when", held(table)), dates, table)


@pytest.mark.parametrize(
    "codes",
    [
        ["2008-09", "2009-10", "2010-11"],
        ["2000-04", "2005-09"],
        ["2019-11", "2019-12", "2019-13"],
        ["2019-1", "2019-2", "2020-1"],
        ["4711-01", "4711-02"],
        ["2019Q3", "2019Q4", "2019Q5"],
        ["Jan-10", "Jan-11", "Jan-12"],
        ["Q1", "Q2"],
    ],
)
def test_codes_that_look_like_months_are_levels(held, codes):
    fit = fl.ols("y ~ code", held(frame(code=codes * 4)))
    assert list(fit.coef)[1:] == [f"code[T.{code}]" for code in codes[1:]]


def test_months_in_filters_factors_and_new_rows():
    table = frame(when=["Nov 2010", "Dec 2010", "Jan 2011"] * 4)
    assert fl.ols("y ~ x", table, where='when >= "2010-12"').stats.n == 8
    assert list(fl.ols("y ~ C(when)", table).coef)[1:] == [
        "C(when)[T.Dec 2010]",
        "C(when)[T.Jan 2011]",
    ]
    fit = fl.ols("y ~ when", table)
    assert predicted(fit, when=["2010-11"]) == predicted(fit, when=[dt.date(2010, 11, 1)])


@pytest.mark.parametrize(
    "years", [range(1951, 1999, 6), range(2015, 1925, -10), [*range(1960, 1975, 3)] * 2]
)
def test_two_digit_years_follow_the_series(held, years):
    dates = [dt.date(year, 3, 15) for year in years]
    table = frame(when=[f"{date:%m/%d/%y}" for date in dates])
    assert_dates(fl.ols("y ~ when", held(table)), dates, table)


@pytest.mark.parametrize("years", [[55, 80, 62, 5, 71, 48], range(50, 60), range(0, 130, 10)])
def test_a_century_in_doubt_is_refused(held, years):
    table = frame(when=[f"3/15/{year % 100:02}" for year in years])
    with pytest.raises(DataError, match=r"`when`.*century"):
        fl.ols("y ~ when", held(table))


def test_new_rows_take_the_century_of_the_fit(tmp_path):
    fit = fl.ols("y ~ when", frame(when=[f"3/15/{year}" for year in range(51, 99, 6)]))
    model = reopened(fit, tmp_path)
    dates = [dt.date(1949, 3, 15), dt.date(2002, 3, 15)]
    assert predicted(model, when=["3/15/49", "3/15/02"]) == predicted(fit, when=dates)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize("days", [40, 300])
def test_a_plain_date_is_in_the_columns_zone(held, zone, days):
    table = frame(day=pd.date_range("2024-03-01", periods=days, tz=zone))
    data = held(table)
    for where, count in {
        'day < "2024-03-06"': 5,
        'day <= "2024-04-04"': 35,
        'day in ["2024-03-02", "2024-03-10", "2024-03-31", "2024-04-01"]': 4,
        'day <= "2024-03-06T12:00Z"': 6,
    }.items():
        assert fl.ols("y ~ 1", data, where=where).stats.n == count


def test_new_rows_without_a_zone_are_in_that_of_the_fit(tmp_path):
    table = frame(day=pd.date_range("2024-03-01", periods=9, tz="America/New_York"))
    table.to_parquet(tmp_path / "days.parquet")
    model = reopened(fl.ols('y ~ (day >= "2024-03-04")', tmp_path / "days.parquet"), tmp_path)
    expected = pytest.approx([table.y[:3].mean(), table.y[3:].mean()])
    assert predicted(model, day=["2024-03-03", "2024-03-04"]) == expected
    local = [dt.datetime(2024, 3, day, tzinfo=ZoneInfo("America/New_York")) for day in (3, 4)]
    assert predicted(model, day=local) == expected


def test_groups_of_days_in_a_zone_keep_their_own_rows():
    days = pd.date_range("2024-03-01", periods=2, tz="Europe/Berlin").repeat(6)
    fits = fl.ols("y ~ x", frame(day=days), by="day")
    fit = fits[next(iter(fits.groups))]
    assert fit.refit().stats.n == 6


TYPED = ["North", "south", "NORTH", "South.", "North", "South", "Ｎorth", "South", "No rth"]
CLEAN = ["North", "South"] * 4 + ["North"]


def test_spellings_of_a_word_are_one_level(held, tmp_path):
    data, clean = held(frame(g=TYPED)), fl.ols("y ~ g", frame(g=CLEAN))
    fit = fl.ols("y ~ g", data)
    assert fit.coef == pytest.approx(clean.coef)
    assert "one level, `North`" in str(fit.notes)
    expected = pytest.approx(predicted(clean, g=["North", "South"]))
    assert predicted(reopened(fit, tmp_path), g=["nORTH.", "SOUTH"]) == expected
    for where in ('g == "south"', '"SOUTH" == g', 'g not in ["north"]'):
        assert fl.ols("y ~ x", data, where=where).stats.n == 4
    assert list(fl.ols('y ~ C(g, baseline="south")', data).coef)[1].endswith("[T.North]")
    assert len(fl.ols("y ~ g", data, spellings="keep").coef) == len(set(TYPED))


@given(st.permutations(["red", "Red", "RED", "dark blue", "Dark Blue", "dark blue"] * 2))
def test_row_order_does_not_choose_the_spelling(cells):
    assert list(fl.ols("y ~ 0 + g", frame(g=cells)).coef) == ["g[Red]", "g[dark blue]"]


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa"], ["mW", "MW"], ["AaBb", "AABB"]])
def test_short_codes_are_refused_until_settled(held, codes):
    data = held(frame(g=[*codes, "other"] * 3))
    with pytest.raises(DataError, match=r"`g`.*spellings='keep'.*spellings='merge'"):
        fl.ols("y ~ g", data)
    assert len(fl.ols("y ~ g", data, spellings="keep").coef) == len(codes) + 1
    assert len(fl.ols("y ~ g", data, spellings="merge").coef) == 2


def test_a_short_name_among_long_ones_is_a_word():
    names = ["Amy", "AMY", *(f"{letter}lanna" for letter in "ABCDEFGHIJKL")]
    assert "g[Amy]" in fl.ols("y ~ 0 + g", frame(g=names * 2)).coef


def test_a_new_short_code_is_not_guessed():
    with pytest.raises(DataError, match="`aa`"):
        fl.ols("y ~ g", frame(g=["AA", "Bb"] * 3)).predict({"g": ["aa"]})


@pytest.mark.parametrize(
    "labels",
    [["dose 1.5", "dose 15"], ["dose .5", "dose 5"], ["lot 1 2", "lot 12"], ["k3Fq9z", "K3fq9Z"]],
)
def test_numbers_and_hashes_are_never_merged(labels):
    assert len(fl.ols("y ~ g", frame(g=labels * 4), spellings="merge").coef) == 2


def test_ids_are_never_merged(held):
    ids = ["north", "North", "AA", "aa"] * 4
    data, numbered = held(frame(g=ids)), frame(g=[0, 1, 2, 3] * 4)
    absorbed = fl.ols("y ~ x | g", data, where='g != "none"')
    assert absorbed.coef == pytest.approx(fl.ols("y ~ x | g", numbered).coef)
    clustered = fl.ols("y ~ x", data, cluster="g")
    assert clustered.se == pytest.approx(fl.ols("y ~ x", numbered, cluster="g").se)


SIZES = ["low", "mid", "high"]


def test_a_declared_order_sets_the_baseline_but_does_not_compare():
    table = frame(g=pd.Categorical(SIZES * 3, SIZES))
    assert list(fl.ols("y ~ g", table).coef)[1:] == ["g[T.mid]", "g[T.high]"]
    undeclared = pl.DataFrame({"y": table.y.to_numpy(), "g": SIZES * 3}).cast({"g": pl.Categorical})
    assert list(fl.ols("y ~ g", undeclared).coef)[1:] == ["g[T.low]", "g[T.mid]"]
    with pytest.raises(FormulaError, match="ordered"):
        fl.ols("y ~ x", table, where='g > "low"')


def test_ordered_levels_compare(tmp_path):
    table = frame(g=pd.Categorical(SIZES * 3, SIZES, ordered=True))
    for where, count in {'g >= "mid"': 6, '"mid" > g': 3, 'g < "High"': 6}.items():
        assert fl.ols("y ~ 1", table, where=where).stats.n == count
    with pytest.raises(FormulaError, match="`huge` is not one of the levels"):
        fl.ols("y ~ x", table, where='g < "huge"')
    model = reopened(fl.ols('y ~ (g >= "mid")', table), tmp_path)
    means = table.y.groupby(table.g >= "mid").mean().tolist()
    assert predicted(model, g=["low", "high"]) == pytest.approx(means)
    with pytest.raises(DataError, match="`huge`"):
        model.predict({"g": ["huge"]})


@pytest.fixture
def labelled(tmp_path):
    def write(codes, labels):
        path = tmp_path / "survey.sav"
        writer = pytest.importorskip("pyreadstat").write_sav
        writer(frame(f=codes), path, variable_value_labels={"f": labels})
        return path

    return write


PLACES = {1: "Town", 2: "Farm", 5: "City"}


@pytest.mark.parametrize("formula", ["f ~ x", "y ~ log(f)", "y ~ I(f * x)", "y ~ (f > 1)"])
def test_value_labels_give_way_to_numbers(labelled, tmp_path, formula):
    path, plain = labelled([1, 2, 5] * 4, PLACES), frame(f=[1, 2, 5] * 4)
    fit, expected = fl.ols(formula, path), fl.ols(formula, plain)
    assert fit.coef == pytest.approx(expected.coef)
    found = reopened(fit, tmp_path).predict(path)["prediction"].to_list()
    assert found == pytest.approx(expected.predict(plain)["prediction"].to_list())
    assert fit.predict(plain)["prediction"].to_list() == pytest.approx(found)


@pytest.mark.parametrize("where", ["f != 2", "f in [1, 5]", 'f != "Farm"'])
def test_a_filter_on_codes_leaves_a_factor(labelled, where):
    path = labelled([1, 2, 5] * 4, PLACES)
    assert list(fl.ols("y ~ f", path, where=where).coef) == ["Intercept", "f[T.City]"]
    assert fl.ols("f ~ x", path, where=where).stats.n == 8


@pytest.mark.parametrize("repeats", [4, 2000])
@pytest.mark.parametrize("codes", [["01", "02", "10"], ["a", "b", "c"]])
def test_value_labels_on_text_codes(labelled, codes, repeats):
    path = labelled(codes * repeats, dict(zip(codes, PLACES.values(), strict=True)))
    fit = fl.ols("y ~ f", path)
    assert list(fit.coef)[1:] == ["f[T.Farm]", "f[T.City]"]
    assert fit.predict(path)["prediction"][1] == predicted(fit, f=["Farm"])[0]


def test_labels_that_repeat_the_number(labelled):
    path = labelled([1, 2, 5] * 4, {code: str(code) for code in PLACES})
    assert list(fl.ols("y ~ f", path).coef) == ["Intercept", "f"]


def test_groups_share_a_spelling_in_fits_and_new_rows():
    fits = fl.ols("y ~ x", frame(g=TYPED * 2), by="g")
    assert list(fits.groups) == ["North", "South"]
    assert predicted(fits, x=[1.0], g=["SOUTH"]) == predicted(fits, x=[1.0], g=["South"])


def test_one_mistyped_letter_is_merged_but_two_are_in_doubt():
    clean = {"g": ["f", "m"] * 15, "y": [float(i * i % 7) for i in range(30)]}
    slip = clean | {"g": ["F", *clean["g"][1:]]}
    assert fl.ols("y ~ g", slip, block_rows=4).coef == pytest.approx(fl.ols("y ~ g", clean).coef)
    with pytest.raises(fl.DataError, match="spellings"):
        fl.ols("y ~ g", clean | {"g": ["F", "m", "F", *clean["g"][3:]]})

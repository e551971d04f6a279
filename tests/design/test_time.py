"""Lags, trend and season, against joins made by hand and the standard library's calendar."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.cli import commands

PANEL = {"unit": "firm", "time": "year"}
FORMULA = "diff(y) ~ lag(x, [1, 3]) + lead(x) + lag(diff(log(z))) + lag(g) + trend()"
BY_HAND = "I(y - y1) ~ x1 + x3 + xlead + I(log(z1) - log(z2)) + g1 + I(year - 2000)"


def panel(seed=0, firms=5, years=30):
    """Synthetic, with gaps in time and missing values, in order of firm and year."""
    rng = np.random.default_rng(seed)
    n = firms * years
    x, y = rng.normal(size=(2, n))
    table = pl.DataFrame(
        {
            "firm": np.repeat([f"f{7 * i}" for i in range(firms)], years),
            "year": np.tile(2000 + np.arange(years), firms),
            "x": np.where(rng.random(n) < 0.03, np.nan, x),
            "y": y,
            "z": rng.uniform(1, 2, n),
            "g": rng.choice(["a", "b"], n),
        }
    )
    return table.filter((rng.random(n) > 0.07) | (np.arange(n) == 0))


def with_joined_lags(table):
    wanted = {"y1": 1, "x1": 1, "x3": 3, "xlead": -1, "z1": 1, "z2": 2, "g1": 1}
    for name, back in wanted.items():
        moved = table.select("firm", pl.col("year") + back, pl.col(name[0]).alias(name))
        table = table.join(moved, on=["firm", "year"], how="left", maintain_order="left")
    return table


def assert_same(fit, expected):
    np.testing.assert_allclose(list(fit.coef.values()), list(expected.coef.values()), rtol=1e-8)


def in_files(table, folder, rows):
    for at, part in enumerate(table.iter_slices(rows)):
        part.write_parquet(folder / f"{at:03}.parquet")
    return str(folder / "*.parquet")


ORDERS = {
    "by firm": lambda table: table,
    "by year": lambda table: table.sort("year"),
    "backwards": lambda table: table.sort("year", descending=True),
    "shuffled": lambda table: table.sample(fraction=1, shuffle=True, seed=1),
}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from(list(ORDERS)), st.integers(3, 200))
def test_order_and_block_size_change_nothing(seed, order, block_rows):
    table = panel(seed)
    fit = fl.ols(FORMULA, ORDERS[order](table), block_rows=block_rows, **PANEL)
    assert_same(fit, fl.ols(BY_HAND, with_joined_lags(table)))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as running:
        yield running


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("rows", [2, 37])
def test_lags_cross_the_parts_of_a_table(order, rows, client):
    import dask.dataframe

    table = panel(firms=3)
    frame = ORDERS[order](table).to_pandas()
    parts = dask.dataframe.from_pandas(frame, chunksize=rows)
    fit = fl.ols(FORMULA, parts, se="classical", client=client if rows > 2 else None, **PANEL)
    assert_same(fit, fl.ols(BY_HAND, with_joined_lags(table)))


@pytest.mark.parametrize("order", ORDERS)
def test_files_give_the_same_fit_here_and_on_dask(order, client, tmp_path):
    table = panel()
    files = in_files(ORDERS[order](table), tmp_path, 40)
    expected = fl.ols(BY_HAND, with_joined_lags(table))
    assert_same(fl.ols(FORMULA, files, **PANEL), expected)
    assert_same(fl.ols(FORMULA, files, client=client, **PANEL), expected)


@pytest.mark.parametrize("method", ["ols", "quantile", "robust", "ridge"])
def test_lags_come_before_the_filter_for_every_method(method):
    table, options = panel(), {"alpha": 0.1} if method == "ridge" else {}
    where = "year > 2004 & lag(z) > 1.1"
    fit = fl.fit("y ~ lag(x)", table, method=method, where=where, **PANEL, **options)
    by_hand = with_joined_lags(table).filter(pl.col("year") > 2004, pl.col("z1") > 1.1)
    assert_same(fit, fl.fit("y ~ x1", by_hand, method=method, **options))


def test_a_lag_of_an_endogenous_column_is_exogenous():
    table = panel()
    fit = fl.ols("y ~ lag(y) + lag(x) | x ~ lag(x, 3)", table, **PANEL)
    assert_same(fit, fl.ols("y ~ y1 + x1 | x ~ x3", with_joined_lags(table)))
    with pytest.raises(fl.FormulaError, match="endogenous too"):
        fl.ols("y ~ 1 | x ~ diff(x)", table, **PANEL)


def test_lags_stay_within_a_group_and_so_does_its_refit():
    table = panel().sort("year")
    own = fl.ols("y ~ lag(z)", table.filter(firm="f7"))
    group = fl.ols("y ~ lag(z)", table, by="firm")["f7"]
    assert_same(group, own)
    assert_same(group.refit(), own)
    assert group.se == pytest.approx(dict(zip(group.se, own.se.values(), strict=True)))


def test_rows_lost_to_lags_are_reported_apart():
    table = {"t": [1, 2, 3, 5, 6, 7, 8, 9], "x": [1, 3, 2, 5, None, 4, 9, 7], "y": list(range(8))}
    text = " ".join(str(fl.ols("y ~ lag(x)", table, time="t").summary()).split())
    assert "into a gap: rows 1 and 4." in text
    assert "missing values in `lag(x)` (1): row 6." in text


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_repeated_unit_and_time_is_refused_with_both_rows(in_parts):
    import dask.dataframe

    table = panel()
    table = pl.concat([table, table[:1]])
    data = dask.dataframe.from_pandas(table.to_pandas(), chunksize=50) if in_parts else table
    with pytest.raises(fl.DataError, match=f"Rows 1 and {len(table)} .* `firm` f0 and `year` 2000"):
        fl.ols("y ~ lag(x)", data, **PANEL)


def days(*texts):
    return [date.fromisoformat(text) for text in texts]


def hours(zone):
    start = pl.Series([datetime(2024, 3, 30, 23) + timedelta(hours=at) for at in range(6)])
    return start.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def midnights(zone):
    start = pl.Series([datetime(2024, 3, 28) + timedelta(days=at) for at in range(6)])
    return start.dt.replace_time_zone(zone)


QUARTER_ENDS = days("2020-03-31", "2020-06-30", "2020-12-31", "2021-03-31", "2021-06-30")
WORKING_DAYS = days(*(f"2024-01-{day:02}" for day in (3, 4, 5, 8, 9, 11, 12)))
CALENDARS = [  # the times, the periods that they are, and the next time
    ([1990, 1995, 2005, 2010, 2015], [0, 1, 3, 4, 5], 2020),
    ([1950.25, 1950.5, 1951, 1951.25, 1951.5], [0, 1, 3, 4, 5], 1951.75),
    (["2023-10", "2023-11", "2024-01", "2024-02", "2024-03"], [0, 1, 3, 4, 5], "2024-04-01"),
    (QUARTER_ENDS, [0, 1, 3, 4, 5], "2021-09-30"),
    (WORKING_DAYS, range(7), "2024-01-15"),
    (hours("Europe/Berlin"), range(6), "2024-03-31T05"),
    (midnights("Europe/Berlin"), range(6), "2024-04-02T22"),
]


@pytest.mark.parametrize(("times", "periods", "following"), CALENDARS)
def test_times_are_counted_in_periods(times, periods, following, tmp_path):
    periods = np.array(periods)
    table = pl.DataFrame({"t": pl.Series(times, strict=False), "y": 2.0 + 3 * periods})
    fl.ols("y ~ trend()", table.reverse(), time="t").save(tmp_path / "model.json")
    fit = fl.load(tmp_path / "model.json")
    assert list(fit.coef.values()) == pytest.approx([2, 3])
    assert fit.predict(table[-1:])["prediction"][0] == pytest.approx(table["y"][-1])
    calendar = fit.estimate.design.scope.calendar
    if isinstance(following, str):
        following = (np.datetime64(following) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    assert calendar.times_of([calendar.count]) == pytest.approx([following], abs=1e-8)
    lagged = fl.ols("y ~ lag(y)", table, time="t").predict(table)["prediction"]
    assert lagged.is_not_null().to_list() == [period - 1 in periods for period in periods]


def test_season_and_trend_continue_on_new_rows():
    months = pl.date_range(date(2018, 4, 1), date(2024, 12, 1), "1mo", eager=True)
    table = pl.DataFrame({"t": months, "y": np.arange(len(months)) + months.dt.month() ** 2.0})
    fit = fl.ols("y ~ trend() + season()", table[:50], time="t")
    assert fit.coef["season()[T.3]"] == pytest.approx(3**2 - 1)
    np.testing.assert_allclose(fit.predict(table[70:])["prediction"], table["y"][70:])
    by_row = fl.ols("y ~ trend() + season(12)", table[:50])
    np.testing.assert_allclose(by_row.predict(table[50:])["prediction"], table["y"][50:])


@pytest.mark.parametrize("part", ["year", "month", "weekday", "hour"])
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_parts_of_a_date_follow_its_own_clock(part, zone):
    moments = pl.datetime_range(date(1969, 10, 1), date(1970, 5, 1), "1h", eager=True)
    if zone:
        moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    table = pl.DataFrame({"d": moments, "y": getattr(moments.dt, part)()})
    assert fl.ols(f"y ~ 0 + {part}(d)", table).score(table).mae < 1e-9


def test_a_group_of_two_columns_is_never_refitted_with_lags_from_another():
    rows = np.arange(80)
    data = {"a": rows % 2, "b": rows // 2 % 2, "y": np.random.default_rng(0).normal(size=80)}
    with pytest.raises(fl.FitlineError, match="series of its own"):
        fl.ols_by("y ~ lag(y)", data, by=["a", "b"])[0, 1].refit()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(x, 10001)", "from 0 to 10000"),
        ("y ~ lag(lag(x, 9000), 9000)", "limit is 10,000"),
        ("y ~ " + "diff(" * 15 + "x" + ")" * 15, "1,000 parts"),
        ("y ~ log(lag(z, [1, 2]))", "several terms"),
        ("y ~ season()", "give its length"),
        ("y ~ month(x)", "not a date"),
        ("y ~ diff(g)", "needs a number"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(fl.FormulaError, match=message):
        fl.ols(formula, panel(), **PANEL)


def test_an_undefined_lag_names_the_row_that_it_came_from():
    with pytest.raises(fl.DataError, match="in row 3, where `x` is 0 in row 2"):
        fl.ols("y ~ lag(log(x))", {"x": [1, 0, 2, 3, 4], "y": [1, 2, 3, 5, 4]})


def test_errors_that_run_on_beside_a_lagged_response_call_for_another_lag():
    y = np.random.default_rng(0).normal(size=400)
    for t in range(2, 400):
        y[t] += 1.3 * y[t - 1] - 0.6 * y[t - 2]
    fit = fl.ols("y ~ lag(y)", {"y": y}, se="HAC")
    (finding,) = (each for each in fit.check().findings if each.kind == "autocorrelation")
    assert "biases" in finding.message
    assert "lag(y) + lag(y, 2)" in finding.remedy


def test_a_column_and_its_lag_each_have_a_slope():
    sentences = fl.ols("y ~ x + lag(x)", panel(), **PANEL).interpret()
    assert sentences["lag(x)"].startswith("Where `lag(x)` is 1 higher")


def test_a_trend_is_nested_in_a_level_for_each_year():
    table = panel()
    large = fl.ols("y ~ C(year)", table)
    found = large.test_nested(fl.ols("y ~ trend()", table, time="year"))
    assert found.p == pytest.approx(large.test_nested(fl.ols("y ~ year", table)).p)


def test_the_command_line(tmp_path):
    table = panel()
    table.fill_nan(None).write_csv(tmp_path / "panel.csv")
    words = ["fit", str(tmp_path / "panel.csv"), FORMULA, "--unit", "firm", "--time", "year"]
    result = CliRunner().invoke(commands, [*words, "--save", str(tmp_path / "model.json")])
    assert result.exit_code == 0, result.output
    assert (
        "calendar"
        in json.loads((tmp_path / "model.json").read_text())["model"]["estimate"]["design"]
    )
    assert_same(fl.load(tmp_path / "model.json"), fl.ols(BY_HAND, with_joined_lags(table)))

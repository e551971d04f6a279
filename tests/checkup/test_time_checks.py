"""The checks on time and on the order of the rows. All the data are synthetic."""

import numpy as np
import polars as pl
import pytest

import fitline as fl

MONTHS = np.arange("2005-01", "2021-09", dtype="datetime64[M]").astype("datetime64[D]")
T = np.arange(len(MONTHS))
CLOCKS = {
    "counts": T + 1,
    "fractions": 2005 + T / 12,
    "dates": MONTHS,
    "labels": [f"{2005 + t // 12}m{t % 12 + 1:02}" for t in T],
}


def noise(seed=0, rows=200):
    return np.random.default_rng(seed).normal(size=(2, rows))


def running_on(errors, rho=0.6):
    return np.convolve(errors, rho ** np.arange(60))[: len(errors)]


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def followed(fit):
    return eval(fit.check().findings[0].remedy, {"fit": fit})


def timed(x, y, formula="y ~ x", times=None):
    times = np.arange(len(y)) if times is None else times
    return fl.ols(formula, {"x": x, "y": y, "t": times}, time="t")


def test_independent_walks_share_a_trend_and_related_ones_do_not():
    unrelated = related = 0
    for seed in range(40):
        steps, e = noise(seed, 150)
        unrelated += "shared_trend" in kinds(timed(steps.cumsum(), e.cumsum()))
        related += "shared_trend" in kinds(timed(steps.cumsum(), steps.cumsum() + running_on(e)))
    assert unrelated >= 34
    assert related == 0


def test_walks_are_differenced_and_lines_get_a_trend():
    x, e = noise()
    walks, lines = timed(x.cumsum(), e.cumsum()), timed(x + T / 30, e + T / 30)
    assert kinds(walks) == kinds(lines) == ["shared_trend"]
    assert followed(walks).formula == "diff(y) ~ diff(x)"
    assert followed(lines).formula == "y ~ x + trend()"
    assert kinds(followed(walks)) == kinds(followed(lines)) == []


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_break_is_dated_whatever_the_clock_and_the_order_of_the_rows(clock):
    x, e = noise()
    table = pl.DataFrame({"x": x, "y": x + e + 6 * (T >= 121), "t": CLOCKS[clock]})
    fit = fl.ols("y ~ x", table.sample(fraction=1, shuffle=True, seed=0), time="t")
    assert kinds(fit) == ["structural_break"]
    known = fl.ols("y ~ x + after", table.with_columns(after=1.0 * (T >= 121)))
    assert followed(fit).coef["x"] == pytest.approx(known.coef["x"], rel=1e-10)


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_season_is_named_and_its_symptoms_are_not(clock):
    x, e = noise()
    fit = timed(x, x + e + 2 * np.sin(T * np.pi / 6), times=CLOCKS[clock])
    assert kinds(fit) == ["seasonality"]
    assert len(followed(fit).coef) == 13
    assert kinds(followed(fit)) == []


def test_a_curve_is_neither_a_season_nor_a_break():
    z, e = noise()
    for x in (2 * np.sin(T * np.pi / 6) + 0.3 * z, T / 50 + 0.2 * z):
        assert kinds(timed(x, x**2 + e / 2)) == ["curvature"]


def test_row_order_is_time_only_if_something_says_so():
    x, e = noise()
    table = {"x": x, "y": x + running_on(e)}
    fit = fl.ols("y ~ x", table)
    (finding,) = fit.check().findings
    assert (finding.kind, finding.remedy) == ("row_order", None)

    (finding,) = fit.refit(se="HAC").check().findings
    assert (finding.kind, finding.allowed_for) == ("autocorrelation", True)
    assert "ar1" not in (finding.remedy or "")

    dated = fl.ols("y ~ x", table | {"month": MONTHS})
    assert kinds(dated) == ["autocorrelation"]
    assert "time='month'" in dated.check().findings[0].remedy
    assert followed(dated).check().findings[0].allowed_for


def test_a_panel_is_compared_within_its_units_and_clustered_by_them():
    x, e = noise(rows=900)
    firm, year = np.divmod(np.arange(900), 30)
    table = {"x": running_on(x), "y": running_on(x + e), "firm": firm, "year": year}
    fit = fl.ols("y ~ x | year + firm", table, unit="firm", time="year", cluster="year")
    assert kinds(fit) == ["autocorrelation"]
    assert "cluster=['firm', 'year']" in fit.check().findings[0].remedy
    assert followed(fit).check().findings[0].allowed_for


@pytest.mark.parametrize("kind", ["shared_trend", "seasonality", "structural_break"])
def test_each_kind_has_its_plot(kind):
    x, e = noise()
    missed = {"shared_trend": T / 30, "seasonality": T % 4, "structural_break": 3 * (T > 80)}
    fit = timed(x + (kind == "shared_trend") * T / 30, e + missed[kind])
    (finding,) = fit.check().findings
    assert finding.kind == kind
    assert fit._charts.evidence(finding).chart.figure().axes[0].lines


def test_a_break_is_dated_on_the_clock_of_its_zone():
    x, e = noise()
    hours = pl.datetime_range(pl.datetime(2024, 3, 1), pl.datetime(2024, 3, 9, 7), "1h", eager=True)
    table = pl.DataFrame({"x": x, "y": x + e + 8 * (T >= 109), "after": 1.0 * (T >= 109)})
    table = table.with_columns(t=hours.dt.replace_time_zone("Asia/Tokyo"))
    fit = fl.ols("y ~ x", table.drop("after"), time="t")
    assert "2024-03-05T13:00" in fit.check().findings[0].message
    assert followed(fit).coef["x"] == pytest.approx(fl.ols("y ~ x + after", table).coef["x"])


def test_groups_or_sorting_explain_neighbours_that_are_alike():
    x, e = noise()
    grouped = {"x": x, "y": x + e + 2 * (T >= 100), "site": np.where(T < 100, "a", "b")}
    assert "row_order" not in kinds(fl.ols("y ~ x", grouped))
    assert kinds(fl.ols("y ~ x", pl.DataFrame({"x": x, "y": x + e}).sort("y"))) == []


def test_the_swings_of_a_walk_are_seldom_taken_for_a_curve_or_a_break():
    found = [kinds(timed(x, e.cumsum(), "y ~ t")) for x, e in map(noise, range(20))]
    assert all("autocorrelation" in each for each in found)
    assert sum("curvature" in each or "structural_break" in each for each in found) <= 2


def test_a_season_that_grows_with_the_level_is_logged():
    x, e = noise()
    fit = timed(x, np.exp(T / 80 + 0.3 * np.sin(T * np.pi / 6) + 0.05 * e), "y ~ trend()", MONTHS)
    assert kinds(fit) == ["seasonality"]
    assert followed(fit).formula == "log(y) ~ trend() + season()"

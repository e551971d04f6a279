"""Rolling fits against exact arithmetic, statsmodels and Polars' own windows."""

from datetime import date, datetime
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fitline as fl
from fitline.cli import commands
from fitline.windows import fitting


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.normal(size=(3, n))
    days = pl.Series(np.datetime64("2020-01-01") + rng.integers(1, 4, n).cumsum())
    columns = {"x": x, "z": z, "y": 1 + 2 * x - z + e, "w": rng.integers(1, 5, n), "day": days}
    return pl.DataFrame(columns | {"g": rng.choice(list("abc"), n)})


def exact(rows, terms, intercept=True, weights=None):
    """n, R², the coefficients and their errors, by elimination in fractions."""
    fractions = np.vectorize(Fraction, otypes=[object])
    a = fractions(rows.select(*terms, "y").to_numpy().astype(float))
    a = np.column_stack([[Fraction(1)] * len(a), a]) if intercept else a
    w = fractions(rows[weights].to_numpy().astype(float) if weights else np.ones(len(a)))
    (n, k), products = (len(a), a.shape[1] - 1), a.T * w @ a
    work = np.hstack([products[:k], fractions(np.eye(k))])
    for j in range(k):
        work[j] /= work[j, j]
        for i in set(range(k)) - {j}:
            work[i] -= work[i, j] * work[j]
    rss = products[k, k] - products[k, :k] @ work[:, k]
    total = products[k, k] - (products[0, k] ** 2 / products[0, 0] if intercept else 0)
    errors = [float(rss / (n - k) * work[j, k + 1 + j]) ** 0.5 for j in range(k)]
    return pytest.approx([n, float(1 - rss / total), *map(float, work[:, k]), *errors], 1e-10, 0)


def same(left, right):
    assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=1e-12)


@pytest.fixture(params=["numpy", "compiled"])
def either_form(request, monkeypatch):
    monkeypatch.setattr(fitting, "WORTH_COMPILING", 0 if request.param == "compiled" else np.inf)


@pytest.mark.parametrize("window", [17, None])
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_exact_arithmetic(either_form, window, intercept):
    data = table(300)
    fits = fl.rolling(f"y ~ x + z + {intercept:d}", data, window=window, weights="w")
    for i in (16, 17, 33, 34, 150, 299):
        rows = data[i + 1 - window if window else 0 : i + 1]
        assert list(fits.row(i)) == exact(rows, "xz", intercept, "w")
    assert fits["x"].null_count() == (16 if window else 1 + intercept)


def test_matches_statsmodels_with_missing_values():
    peer = pytest.importorskip("statsmodels.regression.rolling").RollingOLS
    data = table(5000).with_columns(x=pl.when(pl.col("z") < 1.5).then("x"))
    theirs = peer.from_formula("y ~ x + z", data=data.to_pandas(), window=60, missing="drop").fit()
    expected = np.column_stack([theirs.nobs, theirs.rsquared, theirs.params, theirs.bse])
    fits = fl.rolling("y ~ x + z", data, window=60)
    np.testing.assert_allclose(fits.to_numpy()[59:], expected[59:], rtol=1e-8)


@pytest.mark.parametrize("huge", [1e15, 1e300])
def test_a_huge_value_leaves_no_trace_among_timestamps_and_drift(either_form, huge):
    rng = np.random.default_rng(1)
    t, x = 1.7e9 + np.arange(3000) / 8, 1e8 + 1e3 * np.arange(3000) + 30 * rng.normal(size=3000)
    y = 1e6 + 3 * (t - t[0]) + 0.01 * x + rng.normal(size=3000)
    x[100], y[700] = huge, -huge
    data = pl.DataFrame({"t": t, "x": x, "y": y})
    fits = fl.rolling("y ~ t + x", data, window=50)
    for i in (99, 150, 151, 750, 751, 2999):
        assert list(fits.row(i)) == exact(data[i - 49 : i + 1], "tx")


def test_a_degenerate_window_is_null_and_spoils_no_other(either_form):
    x, z = table()["x"].to_numpy().copy(), table()["z"].to_numpy()
    x[30:50], x[70:90] = 0.1, 1000 + z[70:90] / 3
    data = table().with_columns(x=x)
    fits = fl.rolling("y ~ x + z", data, window=10)
    assert fits["z"].is_null().arg_true().to_list() == [*range(9), *range(39, 50), *range(79, 90)]
    assert fits.row(45) == (10, *[None] * 7)
    assert list(fits.row(50)) == exact(data[41:51], "xz")


@pytest.mark.parametrize("span", ["30d", "5w", "2mo", "900h"])
def test_spans_hold_the_rows_that_polars_gives_them(span):
    data = table(200).filter(pl.col("day") != pl.col("day").dt.month_end())
    data = pl.concat([data, table(200, 1).head(len(data)).with_columns(data["day"])]).sort("day")
    data = data.with_columns(pl.col("day").cast(pl.Datetime))
    members = data.with_row_index().rolling("day", period=span).agg("index")["index"]
    fits = fl.rolling("y ~ x", data, window=span, time="day", block_rows=7)
    assert fits["n"][80:].to_list() == members.list.len()[80:].to_list()
    assert list(fits.row(201)) == exact(data[members[201]], "x")


@pytest.mark.parametrize("ends", [False, True])
def test_twelve_months_are_twelve_monthly_rows(ends):
    months = pl.date_range(date(2019, 2, 1), date(2029, 1, 1), "1mo", eager=True)
    data = table().with_columns(day=months.dt.month_end() if ends else months)
    same(fl.rolling("y ~ x", data, window="12mo", time="day"), fl.rolling("y ~ x", data, window=12))


def test_days_follow_the_local_clock():
    first, last = datetime(2024, 1, 1), datetime(2024, 12, 31)
    data = table(366).with_columns(
        day=pl.datetime_range(first, last, "1d", time_zone="Europe/Berlin", eager=True)
    )
    same(fl.rolling("y ~ x", data, window="9d", time="day"), fl.rolling("y ~ x", data, window=9))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([8, "40d", None]), st.integers(5, 70), st.sampled_from(["day", "g", "z"]))
def test_groups_order_and_blocks_change_nothing(window, block_rows, order):
    data = table().with_columns(y=pl.when(pl.col("z") < 1.3).then("y")).with_row_index()
    parts = data.filter(pl.col("w") < 4).partition_by("g")
    alone = [
        fl.rolling("y ~ x", part, window=window, time="day").hstack(part[:, :1]) for part in parts
    ]
    data = data.sort(order, "day")
    expected = data[:, :1].join(pl.concat(alone), "index", "left", maintain_order="left")
    options = {"time": "day", "by": "g", "where": "w < 4", "block_rows": block_rows}
    same(fl.rolling("y ~ x", data, window=window, **options), expected.drop("index"))


def test_frequency_weights_count_as_rows():
    data = table(30)
    fits = fl.rolling("y ~ x", data, window=10, weights="w", weight_type="frequency")
    repeated = data[np.repeat(np.arange(20, 30), data["w"][20:])]
    assert list(fits.row(29)) == exact(repeated, "x")


def test_terms_never_collide_with_other_columns():
    data = table().rename({"x": "n", "z": "coef_n"})
    fits = fl.rolling("y ~ n + coef_n", data, window=10)
    assert fits.columns[:5] == ["n", "r2", "Intercept", "coef_coef_n", "coef_n"]
    assert list(fits.row(9)) == exact(table()[:10], "xz")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | g", {}, "cannot absorb"),
        ("y ~ 1 | x ~ z", {}, "no instruments"),
        ("y ~ x + z", {"window": 2}, "cannot fit 3"),
        ("y ~ x", {"window": 2.5}, "whole number of rows"),
        ("y ~ x", {"window": "9 fortnights"}, "whole number of rows"),
        ("y ~ x", {"window": "99999y"}, "at most 10,000 years"),
        ("y ~ x", {"window": "9d", "time": "z"}, "column of dates"),
        ("y ~ x", {"time": "w"}, "have the same `w`"),
        ("y ~ x", {"se": "HC3"}, "not an option of rolling"),
        ("y ~ x", {"where": "x > 99"}, "No rows"),
        ("y ~ x", {"weights": "w", "weight_type": "sampling"}, "sampling weights"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.rolling(formula, table(), **{"window": 10, **options})


def test_the_command_streams_and_plots(tmp_path):
    table().write_csv(file := tmp_path / "in.csv")
    out, plot = tmp_path / "out.parquet", tmp_path / "plot.svg"
    flags = f"--window 60d --time day --by g --block-rows 25 -o {out} --plot {plot}".split()
    done = CliRunner().invoke(commands, ["rolling", str(file), "y ~ x", *flags])
    assert done.exit_code == 0, done.output
    same(pl.read_parquet(out), fl.rolling("y ~ x", table(), window="60d", time="day", by="g"))
    assert "Intercept" in plot.read_text()


def test_the_plot_draws_the_slope_and_its_band():
    fits = fl.rolling("y ~ x", table(), window=12)
    ax = fl.plots.rolling(fits, time=table()["day"])
    assert ax.lines[-1].get_ydata().tolist() == fits["x"].drop_nulls().to_list()
    top = (fits["x"] + 2.228138852 * fits["classical_se_x"]).max()  # t with 10 degrees of freedom
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top)


def test_lags_stay_within_their_group():
    data = table().with_columns(period=pl.int_range(pl.len()).over("g"))
    data = data.with_columns(before=pl.col("y").shift().over("g")).sample(
        fraction=1, shuffle=True, seed=0
    )
    options = {"window": 9, "time": "period", "by": "g"}
    fits = fl.rolling("y ~ lag(y)", data, **options)
    np.testing.assert_allclose(fits, fl.rolling("y ~ before", data, **options), rtol=1e-9)
    assert fits["n"].min() == 8


def test_a_span_fills_however_late_the_second_row_comes():
    data = table(40).with_columns(day=np.datetime64("2020-01-01") + np.r_[0, 8:47])
    fits = fl.rolling("y ~ x", data, window="20d", time="day")
    assert data["day"][fits["n"].null_count()] == date(2020, 1, 20)


def test_a_window_past_the_limit_is_refused_before_any_is_fitted(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_STATE_VALUES", 800)
    monkeypatch.delattr(fitting.RollingFits, "blocks")
    with pytest.raises(
        fl.FitlineError, match="holds 101 rows, and the limit for this model is 100"
    ):
        fl.rolling_blocks("y ~ x", table(300), window=101)

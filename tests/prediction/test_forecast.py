"""Forecasts against recursions written out by hand, and what they refuse."""

import datetime as dt
import json
import pickle

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import fitline as fl
from fitline import plots
from fitline.cli import commands

N = 60
LIMITS = ["prediction", "pi_low", "pi_high"]


def synthetic(seed=0, n=N):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=n), np.full(n, 50.0)
    for t in range(1, n):
        y[t] = 20 + 0.6 * y[t - 1] + x[t] + 0.05 * t + rng.normal()
    return pl.DataFrame({"t": np.arange(1, n + 1), "x": x, "y": y})


@pytest.fixture
def data():
    return synthetic()


@pytest.fixture
def panel():
    return pl.concat(
        synthetic(seed).with_columns(firm=pl.lit(name), y=pl.col("y") + 9 * seed)
        for seed, name in enumerate("abc")
    )


def numbers(table):
    return table.select(LIMITS).to_numpy()


def test_lags_are_fed_back_and_the_trend_goes_on(data):
    y = data["y"].to_list()
    b = np.linalg.lstsq(np.c_[np.ones(N - 2), y[1:-1], y[:-2], np.arange(2, N)], y[2:])[0]
    for t in range(N, N + 5):
        y.append(b @ [1, y[-1], y[-2], t])
    found = fl.ols("y ~ lag(y, [1, 2]) + trend()", data, time="t").forecast(5)
    assert found.columns == ["time", *LIMITS]
    assert found["time"].to_list() == [61, 62, 63, 64, 65]
    assert_allclose(found["prediction"], y[N:], rtol=1e-11)


def test_a_lag_inside_an_expression_is_fed_back(data):
    fit, y = fl.ols("y ~ sqrt(lag(y))", data), data["y"][-1]
    a, b = fit.coef.values()
    for found in fit.forecast(3)["prediction"]:
        y = a + b * y**0.5
        assert found == pytest.approx(y, rel=1e-11)


@pytest.mark.parametrize("left", ["diff(log(y))", "I(100 * log(y / lag(y)))", "diff(log10(y))"])
def test_a_random_walk_with_drift_has_the_textbook_interval(data, left):
    steps, h = np.diff(np.log(data["y"])), np.arange(1, 9)
    centre = np.log(data["y"][-1]) + h * steps.mean()
    margin = stats.t.ppf(0.95, N - 2) * steps.std(ddof=1) * np.sqrt(h + h**2 / (N - 1))
    found = fl.ols(f"{left} ~ 1", data, se="classical").forecast(8, level=0.9)
    assert_allclose(numbers(found).T, np.exp([centre, centre - margin, centre + margin]), 1e-10)


def test_nested_seasonal_differences_are_undone(data):
    fit, z = fl.ols("diff(diff(log(y), 4)) ~ 1", data), list(np.log(data["y"]))
    for _ in range(10):
        z.append(z[-1] + z[-4] - z[-5] + fit.coef["Intercept"])
    assert_allclose(fit.forecast(10)["prediction"], np.exp(z[N:]), rtol=1e-11)


def test_ar1_errors_carry_the_last_residual(data):
    rho, h = 0.7, np.arange(1, 5)
    x, ahead = np.c_[np.ones(N), data["t"]], np.c_[np.ones(4), N + h]
    inverse = np.linalg.inv(rho ** abs(np.arange(N)[:, None] - np.arange(N)))
    bread = np.linalg.inv(x.T @ inverse @ x)
    b = bread @ x.T @ inverse @ data["y"].to_numpy()
    e = data["y"].to_numpy() - x @ b
    centre, g = ahead @ b + rho**h * e[-1], ahead - np.outer(rho**h, x[-1])
    variance = e @ inverse @ e / (N - 2) * (1 - rho ** (2 * h) + np.diag(g @ bread @ g.T))
    margin = stats.t.ppf(0.975, N - 2) * variance**0.5
    shuffled = data.sample(fraction=1, shuffle=True, seed=1)
    fit = fl.gls("y ~ t", shuffled, errors="ar1", rho=rho, time="t", se="classical")
    assert_allclose(numbers(fit.forecast(4)).T, [centre, centre - margin, centre + margin], 1e-9)


def test_without_feedback_a_forecast_is_a_prediction(data):
    counts = data.with_columns(pl.col("y").round())
    new = {"t": [61, 62], "x": [0.5, -1.0]}
    for method in ("ols", "poisson", "quantile", "robust"):
        fit = fl.fit("y ~ x + t", counts, method=method, time="t")
        assert_allclose(numbers(fit.forecast(2, new)), numbers(fit.predict(new)), rtol=1e-10)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (np.arange(1900, 2020, 2), [2020, 2022]),
        (1990 + np.arange(N) / 4, [2005.0, 2005.25]),
        (
            pl.date_range(
                dt.date(2019, 1, 1), dt.date(2023, 12, 1), "1mo", eager=True
            ).dt.month_end(),
            [dt.date(2024, 1, 31), dt.date(2024, 2, 29)],
        ),
        (
            np.busday_offset("2024-01-01", np.arange(N)),
            [dt.date(2024, 3, 25), dt.date(2024, 3, 26)],
        ),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ lag(y)", "y ~ 1"])
def test_the_calendar_goes_on(data, times, following, formula):
    fit = fl.ols(formula, data.with_columns(t=pl.Series(times)), time="t")
    assert fit.forecast(2)["time"].to_list() == following
    assert pickle.loads(pickle.dumps(fit)).forecast(2).equals(fit.forecast(2))


def test_future_predictors_come_from_new_or_from_trailing_rows(data):
    formula, past = "y ~ lag(y) + x", data.head(N - 3)
    fit = fl.ols(formula, past, time="t")
    expected = numbers(fit.forecast(3, data.tail(3).select("x")))
    blanked = data.with_columns(pl.when(pl.col("t") <= N - 3).then("y"))
    for found in (
        fit.forecast(3, data.reverse()),
        fl.ols(formula, blanked, time="t").forecast(3),
        fl.ols(formula, blanked).detached().forecast(3),
        fl.ols(formula, data, time="t", where=f"t <= {N - 3}").forecast(3, data),
    ):
        assert found["time"].to_list() == [58, 59, 60]
        assert_allclose(numbers(found)[:, 0], expected[:, 0], rtol=1e-11)


def test_absent_predictors_are_refused_by_name_and_time(data):
    fit = fl.ols("y ~ lag(x, 2)", data, time="t")
    a, b = fit.coef.values()
    assert_allclose(fit.forecast(2)["prediction"], a + b * data["x"][-2:])
    with pytest.raises(fl.DataError, match="`x` at `t` 61"):
        fit.forecast(3)
    with pytest.raises(fl.DataError, match="`y` at `t` 59, which the data lacks"):
        fl.ols("y ~ lag(y, 2)", data.filter(pl.col("t") != 59), time="t").forecast(1)
    with pytest.raises(fl.DataError, match="repeats `t` 61"):
        fit.forecast(3, {"t": [61, 61], "x": [1, 2]})


def test_a_panel_forecasts_each_unit_whatever_the_order_and_blocks(panel):
    options = {"time": "t", "unit": "firm", "se": "classical"}
    found = fl.ols("y ~ lag(y) | firm", panel, **options).forecast(3)
    assert found.columns == ["firm", "time", *LIMITS]
    assert found["firm"].to_list() == list("aaabbbccc")
    shuffled = panel.sample(fraction=1, shuffle=True, seed=0)
    dummies = fl.ols("y ~ lag(y) + firm", shuffled, block_rows=17, **options)
    assert_allclose(numbers(found), numbers(dummies.forecast(3)), rtol=1e-9)
    by_row = fl.ols("y ~ lag(y) | firm", panel, unit="firm", se="classical")
    assert_allclose(numbers(found), numbers(by_row.forecast(3)), rtol=1e-9)
    a, b, *_ = dummies.coef.values()
    assert found["prediction"][0] == pytest.approx(a + b * panel["y"][N - 1])


@pytest.mark.parametrize(
    ("formula", "options", "steps", "reason"),
    [
        ("y ~ lag(y) | firm + t", {"unit": "firm"}, 1, "effect for each `t`"),
        ("y ~ trend()", {}, 1, "unit="),
        ("y ~ lag(y)", {"unit": "firm", "method": "quantile"}, 2, "steps=1"),
        ("abs(y) ~ trend()", {"unit": "firm"}, 1, "cannot be undone"),
        ("y ~ lead(y)", {"unit": "firm"}, 1, "is to be forecast"),
        ("y ~ trend()", {"unit": "firm"}, 1001, "limit is 1,000"),
        ("y ~ trend()", {"unit": "firm"}, 0, "whole number from 1"),
    ],
)
def test_refusals_give_the_reason_and_survive_saving(panel, formula, options, steps, reason):
    fit = fl.fit(formula, panel, time="t", **options)
    for model in (fit, fit.detached()):
        with pytest.raises(fl.FitlineError, match=reason):
            model.forecast(steps)


def test_a_saved_model_keeps_only_the_last_values_and_only_of_a_series(data, tmp_path):
    path = tmp_path / "model.json"
    fit = fl.ols("y ~ lag(y, 2)", data, time="t")
    fit.save(path)
    assert fl.load(path).forecast(4).equals(fit.forecast(4))
    saved = json.loads(path.read_text())
    kept = saved["model"]["recent"]["columns"]["y"]["values"]["array"]
    assert saved["arrays"][kept]["values"] == data["y"][-2:].to_list()
    fl.ols("y ~ x", data).save(path)
    assert "recent" not in json.loads(path.read_text())["model"]
    with pytest.raises(fl.FitlineError, match="end of its series"):
        fl.load(path).forecast(1)


def test_a_time_named_only_for_the_errors_still_saves(data):
    fit = fl.ols("y ~ x", data).with_se(lags=2, time="t").detached()
    with pytest.raises(fl.FitlineError, match="only for its standard errors"):
        fit.forecast(1)


def test_a_backtest_never_sees_its_own_future(data):
    formula, y = "y ~ lag(y) + bs(x, df=4) + season(4)", data["y"].to_numpy()
    ends = range(N - 2 - 4, N - 2 + 1)
    made = [fl.ols(formula, data.head(end), time="t").forecast(2, data) for end in ends]
    observed = np.array([y[end : end + 2] for end in ends])
    errors = observed - [table["prediction"] for table in made]
    naive = observed - [y[end - 4 : end - 2] for end in ends]
    found = fl.ols(formula, data, time="t").backtest(steps=2, origins=5)
    assert found["n"].to_list() == [5, 5]
    assert_allclose(found["rmse"], np.sqrt(np.mean(errors**2, axis=0)), rtol=1e-9)
    assert_allclose(found["naive_mae"], np.mean(abs(naive), axis=0))


def test_the_plot_draws_the_forecast(panel):
    fit = fl.ols("y ~ lag(y) | firm", panel, time="t", unit="firm")
    observed, ahead = plots.forecast(fit, steps=3, unit="b").lines
    assert_allclose(observed.get_ydata(), panel.filter(firm="b")["y"])
    assert_allclose(ahead.get_ydata()[1:], fit.forecast(3).filter(firm="b")["prediction"])


def test_the_command_takes_a_file_or_a_saved_model(data, tmp_path):
    file, model, image = (str(tmp_path / name) for name in ("d.csv", "m.json", "f.png"))
    data.write_csv(file)
    fit = fl.ols("y ~ lag(y)", file, time="t")
    fit.save(model)

    def run(*words):
        result = CliRunner().invoke(commands, ["forecast", *words, "--steps", "3"])
        assert result.exit_code == 0, result.output
        return pl.read_csv(result.stdout.encode())

    assert run(file, "y ~ lag(y)", "--time", "t").equals(fit.forecast(3))
    assert run(model, "--plot", image).equals(fit.forecast(3))
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert run(file, "y ~ lag(y)", "--time", "t", "--backtest").equals(fit.backtest(3))


def test_too_many_steps_of_too_many_series_are_refused():
    firm, year = np.divmod(np.arange(2 * 20_001), 2)
    panel = {"firm": firm, "year": year, "y": np.sin(firm + year)}
    fit = fl.ols("y ~ trend()", panel, unit="firm", time="year")
    with pytest.raises(fl.FitlineError, match="1,000 steps of 20,001 series are too many"):
        fit.forecast(1000)

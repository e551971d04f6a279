"""Default Newey-West against its definition in dense matrices. The data are synthetic."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

import fitline as fl
from fitline.inference.covariances import cosines


def series(periods=60, units=1, seed=0, rho=0.6):
    rng = np.random.default_rng(seed)
    x, y = lfilter([1], [1, -rho], rng.normal(size=(2, units, periods))).reshape(2, -1)
    unit, t = np.divmod(np.arange(units * periods), periods)
    return pl.DataFrame({"y": y, "x": x, "t": t, "unit": unit, "w": 1.0 + unit + t % 3})


def quadratic_forms(X, t, terms):
    """For each coefficient, the rows F for which its cosine sums over √B are F e; and I - H."""
    angles = np.pi * np.outer(np.arange(1, terms + 1), t + 0.5) / (t.max() + 1)
    pulls = np.linalg.pinv(X)
    return (2 / terms) ** 0.5 * np.cos(angles) * pulls[:, None], np.eye(len(X)) - X @ pulls


def definition(X, y, t, terms):
    """Each coefficient's error, df and p."""
    forms, annihilator = quadratic_forms(X, t, terms)
    variances = ((forms @ (annihilator @ y / annihilator.diagonal())) ** 2).sum(axis=1)
    grams = forms @ annihilator @ forms.mT
    traces = np.trace(grams, axis1=1, axis2=2)
    bias, df = traces / np.linalg.inv(X.T @ X).diagonal(), traces**2 / (grams**2).sum(axis=(1, 2))
    p = 2 * stats.t.sf(abs(np.linalg.lstsq(X, y)[0]) / np.sqrt(variances / bias), df)
    return np.column_stack([np.sqrt(variances / np.minimum(bias, 1)), df, p])


def results(fit):
    return fit.table().select("std_error", "df", "p").to_numpy()


def columns(data, *names):
    return np.column_stack([np.ones(len(data)), *(data[name] for name in names)])


@pytest.mark.parametrize(("periods", "units", "terms"), [(60, 1, 6), (125, 1, 10), (30, 4, 3)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_default_follows_its_definition(periods, units, terms, weights):
    data = series(periods, units)
    root = np.sqrt(data["w"].to_numpy()) if weights else np.ones(len(data))
    X, y = columns(data, "x", "t") * root[:, None], data["y"].to_numpy() * root
    fit = fl.ols("y ~ x + t", data, se="HAC", time="t", weights=weights)
    np.testing.assert_allclose(results(fit), definition(X, y, data["t"].to_numpy(), terms), 1e-8)
    name = "Newey-West" if units == 1 else "Driscoll-Kraay"
    assert fit.errors.chosen.description.startswith(f"{name} with {terms} cosines")


def test_a_combination_is_judged_as_the_coefficient_that_it_could_be():
    data = series()
    test = fl.ols("y ~ x + t", data, se="HAC").test("x + t = 0")
    rewritten = fl.ols("y ~ x + I(t - x)", data, se="HAC")
    assert (test.std_error, test.df_resid, test.p) == pytest.approx(results(rewritten)[1])


def test_a_mean_is_tested_by_t_with_as_many_df_as_cosines():
    assert fl.ols("y ~ 1", series(125), se="HAC").table()["df"][0] == pytest.approx(10)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 70), st.sampled_from([1, 3]))
def test_row_order_and_block_size_change_nothing(seed, block_rows, units):
    data = series(40, units, seed)
    shuffled = data.sample(fraction=1, shuffle=True, seed=seed)
    whole = fl.ols("y ~ x + t", data, se="HAC", time="t")
    for rows in (data, shuffled):
        fit = fl.ols("y ~ x + t", rows, se="HAC", time="t", block_rows=block_rows)
        np.testing.assert_allclose(results(fit), results(whole), rtol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ t + I(t > 20)", "y ~ t | unit"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_means_stand_for_the_rows_of_a_large_panel(formula, weights, monkeypatch):
    data = series(30, 5).with_columns(w=1.0 + pl.col("unit"))
    by_row = fl.ols(formula, data, se="HAC", time="t", weights=weights)
    monkeypatch.setattr(cosines, "MOST_GATHERED", 0)
    by_period = fl.ols(formula, data, se="HAC", time="t", weights=weights, block_rows=17)
    np.testing.assert_allclose(results(by_period), results(by_row), rtol=1e-8)


@pytest.mark.parametrize("effects", ["unit", "unit + t", "t + unit"])
def test_absorbed_units_cost_the_degrees_of_freedom_of_their_dummies(effects):
    data = series(30, 5).with_columns(d=1.0 * ((pl.col("unit") < 2) & (pl.col("t") > 20)))
    dummies = [data[name].to_dummies(drop_first=True) for name in effects.split(" + ")]
    X = np.column_stack([columns(data, "d"), *dummies])
    forms, annihilator = quadratic_forms(X, data["t"].to_numpy(), 3)
    gram = forms[1] @ annihilator @ forms[1].T
    df = gram.trace() ** 2 / (gram**2).sum()
    fit = fl.ols(f"y ~ d | {effects}", data, se="HAC", time="t")
    assert fit.table()["df"][0] == pytest.approx(df)


@pytest.mark.parametrize("periods", [60, 1200])
def test_a_one_period_event_borrows_the_pooled_variance(periods):
    data = series(periods).with_columns(event=1.0 * (pl.col("t") == 50))
    fit = fl.ols("y ~ 0 + event + I((1 - event) * x)", data, se="HAC", time="t")
    classical = fit.with_se("classical")
    assert fit.table()["std_error"][0] == pytest.approx(classical.table()["std_error"][0])
    assert "leverage 1" in fit.notes[-1]


@pytest.mark.parametrize("formula", ["y ~ x + C(t)", "y ~ x + C(t) | unit"])
def test_a_periods_own_dummy_has_no_driscoll_kraay_error(formula):
    fit = fl.ols(formula, series(12, 6), se="HAC", time="t")
    assert [name for name, error in fit.se.items() if np.isfinite(error)] == ["x"]
    assert "single period" in fit.notes[-1]


def test_a_long_series_takes_the_prewhitened_bartlett_form():
    data = series(1200)
    X = columns(data, "x")
    bread = np.linalg.inv(X.T @ X)
    hat = X @ bread @ X.T
    scores = X * ((data["y"] - hat @ data["y"]).to_numpy() / (1 - hat.diagonal()))[:, None]
    A = np.linalg.lstsq(scores[:-1], scores[1:])[0]
    filtered = (scores[1:] - scores[:-1] @ A) @ np.linalg.inv(np.eye(2) - A) @ bread
    window = np.maximum(1 - np.abs(np.subtract.outer(range(1199), range(1199))) / 7, 0)
    fit = fl.ols("y ~ x", data.with_columns(t=pl.col("t") ** 2), se="HAC", time="t", block_rows=50)
    np.testing.assert_allclose(fit.vcov, filtered.T @ window @ filtered, rtol=1e-10)
    assert fit.errors.chosen.df == 257
    assert "gaps" in fit.notes[0]


def test_a_saved_model_keeps_its_reference(tmp_path):
    fit = fl.ols("y ~ x + t", series(), se="HAC")
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.table().equals(fit.table())
    assert loaded.test("x", "t") == fit.test("x", "t")

"""The measures and tests against their definitions, and against SciPy."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import fitline as fl
from fitline.diagnostics.quadratic_forms import chance_negative
from fitline.diagnostics.shapiro import shapiro_wilk


def table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.normal(size=(3, n))
    groups = {"g": rng.choice(list("abc"), n), "h": rng.integers(4, size=n), "t": np.arange(n)}
    return pl.DataFrame({"x": x, "z": z + x, "y": x + e, "w": rng.integers(1, 4, n), **groups})


@pytest.mark.parametrize("n", [6, 11, 12, 50, 5000])
@pytest.mark.parametrize("draw", ["normal", "exponential"])
def test_shapiro_wilk_matches_scipy(n, draw):
    values = getattr(np.random.default_rng(n), draw)(size=n)
    (w, p), theirs = shapiro_wilk(values), stats.shapiro(values)
    assert w == pytest.approx(theirs.statistic, rel=1e-8)
    assert p == pytest.approx(theirs.pvalue, rel=1e-4, abs=0)


@pytest.mark.parametrize(("m", "n", "f"), [(1, 1, 0.5), (5, 40, 3.0), (40, 30, 0.01), (2, 1, 1e5)])
def test_a_quadratic_form_with_two_weights_is_an_f_distribution(m, n, f):
    weights = np.repeat([1 / m, -f / n], [m, n])
    assert chance_negative(weights) == pytest.approx(stats.f.cdf(f, m, n), rel=1e-9, abs=0)


def test_the_vifs_of_100_predictors_are_the_diagonal_of_the_inverse_correlations():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 100)) + rng.normal(size=(400, 1)) + 50
    expected = np.linalg.inv(np.corrcoef(x.T)).diagonal()
    ours = fl.ols_arrays(x, rng.normal(size=400)).vif()["vif"]
    np.testing.assert_allclose(ours, expected, rtol=1e-10)


def test_vif_is_the_same_when_a_factor_holds_the_constant():
    fits = (fl.ols(formula, table()) for formula in ("y ~ g + x + z", "y ~ 0 + g + x + z"))
    assert_frame_equal(*(fit.vif() for fit in fits))


def test_the_condition_number_is_that_of_the_scaled_columns():
    data = table().with_columns(pl.col("x") + 1000)
    x = np.column_stack([np.ones(60), data["x"], data["z"]])
    expected = np.linalg.cond(x / np.linalg.norm(x, axis=0))
    assert fl.ols("y ~ x + z", data).condition_number() == pytest.approx(expected)


def test_the_leverages_of_many_rows_sum_to_the_number_of_coefficients():
    x = np.random.default_rng(0).normal(size=(100_000, 6))
    assert fl.ols_arrays(x[:, 1:], x[:, 0]).influence()["leverage"].sum() == pytest.approx(6)


def test_influence_with_an_absorbed_effect_is_that_of_its_dummies():
    absorbed = fl.ols("y ~ x | g", table(), weights="w").influence()
    assert_frame_equal(
        absorbed, fl.ols("y ~ x + g", table(), weights="w").influence()[absorbed.columns]
    )


def test_frequency_weights_give_the_results_of_the_repeated_rows():
    data = table()
    copies = np.repeat(np.arange(60), data["w"])
    counted = fl.ols("y ~ x + g", data, weights="w", weight_type="frequency")
    repeated = fl.ols("y ~ x + g", data[copies])
    assert_frame_equal(counted.influence()[copies].drop("row"), repeated.influence().drop("row"))
    ran = pl.col("test").str.contains("pagan|white|reset|jarque")
    assert_frame_equal(counted.diagnostics().filter(ran), repeated.diagnostics().filter(ran))
    assert counted.diagnostics().filter(~ran)["note"].str.contains("no order").all()


def test_a_weighted_fit_is_tested_as_the_fit_that_it_equals():
    data = table().with_columns(r=pl.col("w").sqrt())
    serial = pl.col("test").str.contains("watson|godfrey|jarque")
    weighted = fl.ols("y ~ x", data, weights="w").diagnostics(2)
    plain = fl.ols("I(r * y) ~ 0 + r + I(r * x)", data).diagnostics(2)
    assert_frame_equal(weighted.filter(serial), plain.filter(serial))


@given(st.sampled_from([40, 150]), st.integers(1, 9), st.integers(1, 5))
def test_neither_block_size_nor_row_order_changes_the_tests(n, block_rows, order):
    data = table(n)
    expected = fl.ols("y ~ x + g", data).diagnostics(order)
    for rows in (data, data.sample(n, shuffle=True, seed=order)):
        fit = fl.ols("y ~ x + g", rows, time="t", se="classical", block_rows=5 * block_rows - 4)
        assert_frame_equal(fit.diagnostics(order), expected, rel_tol=1e-9)


def test_white_states_its_limit_and_the_other_tests_still_run():
    x = np.random.default_rng(0).normal(size=(700, 32))
    results = fl.ols_arrays(x[:, 1:], x[:, 0]).diagnostics()
    assert results.filter(pl.col("p").is_null())[["test", "note"]].rows() == [
        ("white", "it takes at most 30 predictor columns")
    ]


@pytest.mark.parametrize(
    ("formula", "options", "method", "reason"),
    [
        ("y ~ 1 | x ~ z", {}, "influence", "first stage"),
        ("y ~ x | g + h", {}, "influence", "several absorbed"),
        ("y ~ x", {"method": "gls", "errors": "ar1"}, "influence", "correlated errors"),
        ("y ~ 1 | x ~ z", {}, "diagnostics", "instruments"),
        ("y ~ x | g", {}, "diagnostics", "absorbed"),
        ("y ~ x", {"method": "gls", "errors": "ar1"}, "diagnostics", "already modelled"),
        ("I(2 * x) ~ x", {}, "diagnostics", "no residuals"),
    ],
)
def test_what_is_not_valid_is_refused_with_the_reason(formula, options, method, reason):
    fit = fl.ols("y ~ x", table()).refit(formula, **options)
    with pytest.raises(fl.FitlineError, match=reason):
        getattr(fit, method)()

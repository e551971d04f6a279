"""Prediction intervals that follow the errors' shape, and those of penalised fits."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fitline as fl

LIMITS = ["pi_low", "pi_high"]


def skewed(n, seed=0, spread=lambda x: 1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 5, n)
    y = 2 * x + spread(x) * rng.exponential(size=n)
    return pl.DataFrame({"x": x, "y": y, "w": rng.integers(1, 4, n)})


def misses(fit, x, spread=1, level=0.95):
    """The exact chances that 2x plus an exponential error falls below and above its limits."""
    low, high = (fit.predict({"x": x}, level).select(LIMITS).to_numpy().T - 2 * x) / spread
    return stats.expon.cdf(low), stats.expon.sf(high)


@pytest.mark.parametrize("method", [fl.ols, fl.ridge, fl.lasso])
def test_exponential_errors_are_missed_equally_on_each_side(method):
    for seed in range(3):
        for side in misses(method("y ~ x", skewed(2000, seed)), np.linspace(1, 5, 200)):
            assert 0.015 < side.mean() < 0.035


@pytest.mark.parametrize("method", [fl.ols, fl.ridge])
def test_the_shape_changes_along_a_response_with_a_floor(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 40_000)
    fit = method("y ~ x", {"x": x, "y": rng.gamma(x / 2)})
    new = np.array([1.5, 3, 4.5])
    low, high = fit.predict({"x": new}).select(LIMITS).to_numpy().T
    assert stats.gamma.sf(high, new / 2) == pytest.approx(0.025, abs=0.008)
    assert low == pytest.approx(stats.gamma.ppf(0.025, new / 2), abs=0.06)


def test_classical_errors_few_rows_and_normal_errors_keep_the_symmetric_interval():
    normal = {"x": np.arange(2000), "y": np.random.default_rng(0).normal(size=2000)}
    for data, se in ((skewed(2000), "classical"), (skewed(60), None), (normal, None)):
        row = fl.ols("y ~ x", data, se=se).predict({"x": [3]}).row(0, named=True)
        assert row["pi_low"] + row["pi_high"] == pytest.approx(2 * row["prediction"])


def test_intervals_widen_with_the_level_beyond_the_rows_seen_and_with_the_distance():
    fit = fl.ols("y ~ x", skewed(300))
    levels = (0.1, 0.5, 0.95, 0.999, 0.999999)
    low, high = np.array([fit.predict({"x": [3]}, a).select(LIMITS).row(0) for a in levels]).T
    assert (np.diff(low) < 0).all() and (np.diff(high) > 0).all()
    far = fit.predict({"x": [1000]}).row(0, named=True)
    assert far["pi_low"] < far["ci_low"] < far["ci_high"] < far["pi_high"]


@settings(max_examples=4)
@given(st.integers(50, 700), st.sampled_from([1e-6, 1, 1e6]), st.booleans())
def test_order_blocks_and_units_do_not_matter(block_rows, unit, penalised):
    data, new = skewed(800, spread=lambda x: x), {"x": [1.5, 4]}
    options = {"method": "ridge", "alpha": 5} if penalised else {}
    other = data.sample(fraction=1, shuffle=True, seed=block_rows).with_columns(pl.col("y") * unit)
    found = fl.fit("y ~ x", other, block_rows=block_rows, **options).predict(new).select(LIMITS)
    expected = fl.fit("y ~ x", data, **options).predict(new).select(LIMITS)
    np.testing.assert_allclose(found.to_numpy() / unit, expected.to_numpy(), rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"method": "ridge", "alpha": 5}])
def test_a_frequency_weight_is_that_many_rows_and_the_shape_is_saved(options, tmp_path):
    data, new = skewed(400), {"x": [2, 4]}
    fit = fl.fit("log(y) ~ x", data, weights="w", weight_type="frequency", **options)
    found = fit.predict(new, original_units=True)
    copied = fl.fit("log(y) ~ x", data[np.repeat(np.arange(400), data["w"])], **options)
    expected = copied.predict(new, original_units=True)
    for name in ("prediction", *LIMITS):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-8)
    fit.save(tmp_path / "model.json")
    assert fl.load(tmp_path / "model.json").predict(new, original_units=True).equals(found)


def test_ridge_takes_its_interval_and_smearing_from_rows_left_out():
    data = skewed(15)
    x, y = data["x"].to_numpy(), np.log(data["y"].to_numpy())

    def line(x, y, at):
        centred = x - x.mean()
        return y.mean() + (at - x.mean()) * (centred @ y) / (centred @ centred + 4)

    errors = np.array([y[i] - line(np.delete(x, i), np.delete(y, i), x[i]) for i in range(15)])
    fit = fl.ridge("log(y) ~ x", data, alpha=4, standardize=False)
    row = fit.predict({"x": [3]}, original_units=True).row(0, named=True)
    assert row["prediction"] == pytest.approx(np.exp(line(x, y, 3) + errors).mean())
    margin = stats.t.ppf(0.975, 14) * np.sqrt(np.mean(errors**2))
    assert [row[name] for name in LIMITS] == pytest.approx(
        np.exp(line(x, y, 3) + np.array([-margin, margin]))
    )


@pytest.mark.parametrize("method", [fl.ridge, fl.lasso, fl.elastic_net])
def test_rows_of_great_leverage_do_not_set_the_smearing(method):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 500))
    y, levels = np.exp(x + z / 10 + noise / 5), np.minimum(np.arange(500), 30)
    z[40] = -9999
    fit = method("log(y) ~ x + z + C(g)", {"x": x, "z": z, "g": levels, "y": y}, alpha=0.001)
    row = fit.predict({"x": [0], "z": [0], "g": [30]}, original_units=True).row(0, named=True)
    deviation = np.hypot(0.1, 0.2)  # the wild row has cost the fit its slope in z
    assert row["prediction"] == pytest.approx(np.exp(deviation**2 / 2), rel=0.04)
    assert row["pi_high"] == pytest.approx(np.exp(1.96 * deviation), rel=0.1)

"""What never changes a reweighted fit, and how the loop fails. All data is synthetic."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import fitline as fl
from fitline.estimators.glm import fitting
from fitline.estimators.glm.logistic import Logistic
from fitline.estimators.glm.separation import Separation
from fitline.estimators.reweighting import Linear, NoConvergence, reweighted
from fitline.options import Options

FORMULA = "y ~ x + g"
methods = pytest.mark.parametrize("method", [fl.logistic, fl.poisson])


def table(seed=0, n=400):
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(size=n) * 64) / 64  # exact after any shift or scaling below
    y = (rng.random(n) < 1 / (1 + np.exp(-x))).astype(int)
    labels = {"g": rng.choice(list("abcdefghijkl"), n), "firm": rng.integers(30, size=n)}
    return pl.DataFrame({"x": x, "y": y, "w": rng.integers(1, 4, n), **labels})


def assert_same(one, other, rtol=1e-8):
    columns = ["estimate", "std_error", "df"]
    assert_allclose(one.table()[columns], other.table()[columns], rtol=rtol)
    assert one.stats.to_dict() == pytest.approx(other.stats.to_dict(), rel=rtol, nan_ok=True)


@methods
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), block_rows=st.integers(30, 400))
def test_row_order_and_block_size_change_nothing(method, seed, block_rows):
    data = table(seed)
    shuffled = data.sample(fraction=1, shuffle=True, seed=seed)
    assert_same(method(FORMULA, data), method(FORMULA, shuffled, block_rows=block_rows))


@methods
@pytest.mark.parametrize("errors", [{"se": "classical"}, {"se": "HC3"}, {}, {"cluster": "firm"}])
def test_frequency_weights_are_repeated_rows(method, errors):
    data = table()
    repeated = data[np.repeat(np.arange(len(data)), data["w"])]
    counted = method(FORMULA, data, weights="w", weight_type="frequency", **errors)
    assert_same(counted, method(FORMULA, repeated, **errors))


@methods
def test_sampling_weights_have_no_scale(method):
    fits = [method("y ~ x", table(), weights=w, weight_type="sampling") for w in ("w", "w * 1000")]
    assert_allclose(*(fit.table()["estimate", "std_error"] for fit in fits))
    assert_allclose(*(fit.predict(table())["ci_high", "pi_high"] for fit in fits))


@methods
def test_files_filters_and_gaps_change_nothing(method, tmp_path):
    data = table().with_columns(x=pl.when(pl.col("firm") != 3).then("x"))
    data.write_csv(tmp_path / "rows.csv")
    found = method(FORMULA, tmp_path / "rows.csv", where="w > 1", block_rows=64)
    assert_allclose(found.vcov, method(FORMULA, data.drop_nulls().filter(pl.col("w") > 1)).vcov)


@methods
@pytest.mark.parametrize("offset, unit", [(1e12, 1), (0, 2.0**-400), (1e9, 2.0**400)])
def test_offsets_and_units_cost_no_digits(method, offset, unit):
    data = table()
    fit, moved = (
        method(FORMULA, data),
        method(FORMULA, data.with_columns((data["x"] + offset) * unit)),
    )
    assert moved.coef["x"] * unit == pytest.approx(fit.coef["x"], rel=1e-13)
    assert moved.se["x"] * unit == pytest.approx(fit.se["x"], rel=1e-11)


@methods
def test_nearly_collinear_columns_converge(method):
    data = table().with_columns(year=pl.col("firm") + 1990.0)
    raw = method("y ~ x + year + I(year^2) + I(year^3) + I(year^4) + I(2 * x)", data)
    assert raw.coef["x"] == pytest.approx(method("y ~ x + poly(year, 4)", data).coef["x"], rel=1e-7)


@methods
@pytest.mark.parametrize("far", [0, 5000])
def test_a_start_from_a_sample_reaches_the_same_fit(method, far, monkeypatch):
    data = table(n=20_000)
    data[1, "x"] = far  # outside the sample
    cold = method(FORMULA, data)
    monkeypatch.setattr(fitting, "SAMPLE_VALUES", 60_000)
    warm = method(FORMULA, data)
    assert_same(warm, cold, 1e-6)
    assert warm.coef == pytest.approx(cold.coef, rel=1e-11)
    in_blocks = method(FORMULA, data, block_rows=777)
    assert_same(warm, in_blocks)
    assert warm.coef == pytest.approx(in_blocks.coef, rel=1e-11)


def test_halving_recovers_from_a_bad_start_and_too_few_steps_are_an_error():
    stream, expected = fl.ols("y ~ x", table()).estimate.stream, fl.logistic("y ~ x", table())
    start = Linear(np.array([6.0, -5.0, 0.0]), np.zeros(3))
    found = reweighted(stream, Options(), Logistic.weigh, start).estimate
    assert_allclose(found.solution.coef, list(expected.coef.values()))
    with pytest.raises(NoConvergence, match="did not converge"):
        reweighted(stream, Options(), Logistic.weigh, start, most_steps=3)


@methods
@pytest.mark.parametrize("kind", ["HC3", "CR3"])
def test_jackknives_take_one_newton_step_without_each_row_or_cluster(method, kind):
    data = table(n=120)
    fit = method("y ~ x", data, se=kind, cluster="firm" if kind == "CR3" else None)
    means = fit.predict(data)["prediction"].to_numpy()
    x, misses = np.c_[np.ones(120), data["x"]], data["y"].to_numpy() - means
    weights = means * (1 - means) if method is fl.logistic else means
    groups = data["firm"].to_numpy() if kind == "CR3" else np.arange(120)
    others = [groups != group for group in np.unique(groups)]
    steps = np.array(
        [np.linalg.solve(x[o].T * weights[o] @ x[o], misses[o] @ x[o]) for o in others]
    )
    assert_allclose(fit.vcov, steps.T @ steps)


@methods
@pytest.mark.parametrize("seed", range(20))
def test_separation_agrees_with_a_linear_program(method, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy((14, 2)) if seed % 2 else rng.integers(0, 2, (14, 2))
    y = np.append([0, 1], x[2:].sum(axis=1) + rng.normal(size=12) > 1)
    towards = np.c_[np.ones(14), x] * (2 * y - 1)[:, None]
    fixed = -towards[y == 1] if method is fl.poisson else towards[:0]
    limits = -np.vstack([towards, fixed])
    gain = -linprog(-towards.sum(axis=0), limits, np.zeros(len(limits)), bounds=(-1, 1)).fun
    try:
        method("y ~ a + b", {"y": y, "a": x[:, 0], "b": x[:, 1]})
    except Separation:
        assert gain > 1e-7
    else:
        assert gain < 1e-7

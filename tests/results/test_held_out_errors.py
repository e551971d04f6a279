"""Cross-validation, against loops that fit each fold in turn."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.results.validation.comparing import cross_validated

N = 220
rng = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "x": rng.normal(size=N),
        "z": rng.normal(size=N),
        "g": rng.choice(list("abcdef"), N),
        "firm": np.arange(N) // 11,
        "t": np.arange(N) % 11,
        "k": rng.integers(3, size=N),
        "w": rng.uniform(0.5, 2, N),
        "noise": rng.normal(size=N),
    }
).with_columns(y=(1 + pl.col("x") / 2 + pl.col("noise") / 3).exp())
DATA = DATA.with_columns(
    won=(pl.col("y") + pl.col("z") > 3).cast(int),
    gappy=pl.when(pl.col("t") > 0).then("z"),
    rare=pl.when(pl.int_range(N) == 7).then(pl.lit("once")).otherwise("g"),
)


def errors_of(formula, data=DATA, column="y", **options):
    """Each row's error when its value of `k` is held out."""
    errors = np.full(data.height, np.nan)
    for fold in range(3):
        own = (data["k"] == fold).to_numpy()
        fit = fl.fit(formula, data.filter(~own), **options)
        found = fit.predict(data.filter(own), original_units=formula.startswith("log"))
        errors[own] = (data.filter(own)[column] - found["prediction"]).to_numpy()
    return errors


def rmse(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def test_calls_agree_with_r(shared):
    folder = shared / "reference"
    cases = json.loads((folder / "calls.json").read_text())
    for case in (case for case in cases if case["topic"] == "prediction"):
        d = pl.read_csv(folder / case["data"], null_values="NA", infer_schema_length=None)
        found = eval(case["fitline"], {"fl": fl, "d": d})
        assert list(found) == pytest.approx(case["value"], rel=case["rtol"])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g + offset(z)", {}),
        ("y ~ x + z + I(x + z)", {}),
        ("y ~ 0 + I(x + 1e6) + I((x + 1e3)^2)", {}),
        ("y ~ x + rare", {}),
        ("log(y) ~ x", {}),
        ("y ~ x | firm", {}),
        ("y ~ z | x ~ I(x + w)", {}),
        ("y ~ x", {"by": "g"}),
        ("log(y) ~ x + g", {"method": "ridge", "alpha": 3}),
        ("log(y) ~ x", {"method": "quantile"}),
        ("y ~ x", {"method": "robust", "loss": "huber"}),
        ("y ~ x", {"method": "poisson"}),
        ("won ~ x", {"method": "logistic"}),
        ("y ~ x", {"method": "gls", "errors": "heteroscedastic"}),
    ],
)
def test_every_estimator_agrees_with_a_loop(formula, options):
    column = "won" if formula.startswith("won") else "y"
    errors = errors_of(formula, column=column, **options)
    found = fl.fit(formula, DATA, **options).cross_validate("k")
    assert (found.n, found.n_dropped) == (np.isfinite(errors).sum(), np.isnan(errors).sum())
    assert [found.rmse, found.mae] == pytest.approx([rmse(errors), np.nanmean(np.abs(errors))])
    assert found.units == column


def test_the_measures_are_pooled_and_weighted():
    errors, y, w = errors_of("y ~ x", weights="w"), DATA["y"].to_numpy(), DATA["w"].to_numpy()
    found = fl.ols("y ~ x", DATA, weights="w").cross_validate("k")
    assert found.mape == pytest.approx(100 * np.average(np.abs(errors) / y, weights=w))
    assert found.r2 == pytest.approx(1 - w @ errors**2 / (w @ (y - w @ y / w.sum()) ** 2))


def test_as_many_folds_as_rows_leave_one_out():
    fit = fl.ols("y ~ x + g", DATA)
    assert fit.cross_validate(1000).rmse == pytest.approx(fit.loo_rmse())


@pytest.mark.parametrize("method", ["ols", "ridge"])
def test_time_trains_only_on_the_past(method):
    options = {"method": method} | ({"alpha": 2} if method == "ridge" else {})
    errors = []
    for t in range(1, 11):
        past, now = DATA.filter(pl.col("t") < t), DATA.filter(t=t)
        errors += list(now["y"] - fl.fit("y ~ x", past, **options).predict(now)["prediction"])
    found = fl.fit("y ~ x", DATA.reverse(), time="t", unit="firm", **options).cross_validate()
    assert (found.n, found.rmse) == (200, pytest.approx(rmse(errors)))


@pytest.mark.parametrize("option", ["cluster", "unit"])
def test_groups_stay_whole_unless_their_effects_are_needed(option):
    fit = fl.ols("y ~ x", DATA, **{option: "firm"})
    assert fit.cross_validate(20).rmse == pytest.approx(fit.cross_validate("firm").rmse)
    found = fit.refit("y ~ x | firm").cross_validate(3)
    assert found.n == N and "cannot follow `firm`" in found.notes[0]


def test_a_penalty_is_chosen_again_in_each_fold():
    data = DATA.select("y", "x", "z", "w", "k", "firm")
    options = {"method": "ridge", "cluster": "firm", "folds": 20}
    fit = fl.fit("y ~ x + z + w", data, **options)
    found = fit.cross_validate("k").rmse
    assert found == pytest.approx(rmse(errors_of("y ~ x + z + w", data, **options)))
    assert found != pytest.approx(fit.refit(alpha=fit.alpha).cross_validate("k").rmse)


@settings(max_examples=4)
@given(st.integers(7, 150), st.sampled_from([1e-120, 1, 1e120]), st.integers(0, 9))
def test_blocks_and_units_do_not_matter(block_rows, unit, seed):
    expected = fl.ols("y ~ gappy + g", DATA).cross_validate(5, seed)
    scaled = DATA.with_columns(pl.col("y", "gappy") * unit)
    found = fl.ols("y ~ gappy + g", scaled, block_rows=block_rows).cross_validate(5, seed)
    assert [found.rmse / unit, found.r2] == pytest.approx([expected.rmse, expected.r2], rel=1e-9)


def test_models_are_compared_on_the_same_rows_in_the_same_units():
    formulas = "y ~ x + gappy", "log(y) ~ x + rare"
    first, second = cross_validated([fl.ols(formula, DATA) for formula in formulas], "k")
    common = DATA.drop_nulls("gappy")
    errors = np.array([errors_of(formula, common) for formula in formulas])
    known = ~np.isnan(errors).any(axis=0)
    errors, folds = errors[:, known], common["k"].to_numpy()[known]
    assert first.n == second.n == 199
    assert [first.rmse, second.rmse] == pytest.approx([rmse(own) for own in errors])
    gaps = np.diff(np.abs(errors), axis=0)[0]
    clustered = fl.ols("gap ~ 1", {"gap": gaps, "k": folds}, cluster="k", se="CR1")
    assert second.mae_difference == pytest.approx(gaps.mean())
    assert second.mae_difference_se == pytest.approx(clustered.se["Intercept"])
    assert second.rmse_difference == pytest.approx(second.rmse - first.rmse)
    squares = errors[1] ** 2 / (2 * second.rmse) - errors[0] ** 2 / (2 * first.rmse)
    clustered = clustered.refit(data={"gap": squares, "k": folds})
    assert second.rmse_difference_se == pytest.approx(clustered.se["Intercept"])


def test_refusals_name_their_cause():
    fit = fl.ols("y ~ x + g", DATA)
    for folds, cause in [(1, "folds"), (2.5, "folds"), ("kk", "`kk`"), ("g", "No held-out row")]:
        with pytest.raises(fl.FitlineError, match=cause):
            fit.cross_validate(folds)
    with pytest.raises(fl.FitlineError, match="fitted rows"):
        fit.detached().cross_validate()
    with pytest.raises(fl.FitlineError, match="cannot be compared"):
        cross_validated([fit, fit.refit("z ~ x")])
    with pytest.raises(fl.FitlineError, match="different data"):
        cross_validated([fit, fit.refit(data=DATA.reverse())])

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from tables import DATA, sample

import fitline as fl

FORMAT_1 = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize(
    "formula", ["y ~ x", "y ~ 0 + x", "y ~ x | g", "y ~ offset(5 * x)", "y ~ 1 | x ~ z"]
)
@pytest.mark.parametrize("spread", [np.ones_like, np.abs])
def test_default_prediction_intervals_follow_the_spread(spread, formula):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 55_000)
    y = 5 * x + spread(x) * rng.normal(size=len(x))
    data = pl.DataFrame({"x": x, "y": y, "g": x.astype(int), "z": x + rng.normal(size=len(x))})
    found = fl.ols(formula, data[:5000]).predict(data[5000:])
    inside = ((found["pi_low"] < y[5000:]) & (found["pi_high"] > y[5000:])).to_numpy()
    by_fifth = inside[np.argsort(x[5000:])].reshape(5, -1).mean(axis=1)
    assert ((by_fifth > 0.92) & (by_fifth < 0.98)).all()


def test_original_units_use_duans_smearing():
    data = DATA.with_columns(pl.col("y").exp())
    logs = np.polyval(np.polyfit(data["x"], np.log(data["y"]), 1), data["x"])
    expected = np.exp(logs) * np.mean(data["y"].to_numpy() / np.exp(logs))
    for function in ("log", "log10"):
        found = fl.ols(f"{function}(y) ~ x", data, se="classical").predict(
            data, original_units=True
        )
        np.testing.assert_allclose(found["prediction"], expected, rtol=1e-10)
    with pytest.raises(fl.FitlineError, match="logged response"):
        fl.ols("y ~ x", data).predict(data, original_units=True)


def test_original_units_follow_a_changing_spread():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0.2, 1.2, 40_000), np.array([0.3, 1.1])
    fit = fl.ols("log(y) ~ x", {"x": x, "y": np.exp(x + x * rng.normal(size=len(x)))})
    np.testing.assert_allclose(
        fit.predict({"x": new}, original_units=True)["prediction"],
        np.exp(new + new**2 / 2),
        rtol=0.04,
    )


def test_original_units_follow_precision_weights():
    rng = np.random.default_rng(0)
    w = rng.choice([0.7, 25], 100_000)
    fit = fl.ols("log(y) ~ 1", {"w": w, "y": np.exp(rng.normal(size=len(w)) / w**0.5)}, weights="w")
    found = fit.predict({"w": [0.7, 25]}, original_units=True)["prediction"]
    np.testing.assert_allclose(found, np.exp(0.5 / np.array([0.7, 25])), rtol=0.02)


def test_a_combination_never_seen_is_extrapolation_even_within_each_range():
    x = np.linspace(0, 10, 50)
    data = {"x": x, "z": x + np.sin(7 * x) / 5, "y": np.cos(x), "twice": 2 * x}
    new = {"x": [5, 1, 11], "z": [5, 9, 11], "twice": [10, 4, 22]}
    for formula in ("y ~ x + z", "y ~ x + twice"):
        fit = fl.ols(formula, data)
        assert fit.predict(new)["extrapolated"].to_list() == [False, True, True]
        assert not fit.predict(data)["extrapolated"].any()


def test_score_matches_scikit_learn():
    fit, new = fl.ols("y ~ x + g", DATA), sample(seed=1)
    pair, score = (new["y"], fit.predict(new)["prediction"]), fit.score(new, block_rows=17)
    expected = (
        metrics.mean_absolute_error,
        metrics.root_mean_squared_error,
        metrics.mean_absolute_percentage_error,
        metrics.r2_score,
    )
    assert [score.mae, score.rmse, score.mape / 100, score.r2] == pytest.approx(
        [f(*pair) for f in expected]
    )


def test_leave_one_out_rmse_equals_refitting():
    x, y = DATA["x"].to_numpy(), DATA["y"].to_numpy()
    errors = [
        y[i] - np.polyval(np.polyfit(np.delete(x, i), np.delete(y, i), 1), x[i]) for i in range(120)
    ]
    assert fl.ols("y ~ x", DATA).loo_rmse() == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_a_fit_from_arrays_predicts_from_arrays():
    X, y = DATA.select("x", "z").to_numpy(), DATA["y"].to_numpy()
    fit = fl.ols_arrays(X, y, cluster=DATA["firm"].to_numpy(), weights=DATA["w"].to_numpy())
    named = fl.ols("y ~ x + z", DATA, cluster="firm", weights="w")
    assert list(fit.se) == ["Intercept", "x1", "x2"]
    np.testing.assert_allclose(fit.predict(X)[:, :6], named.predict(DATA, weights=1)[:, :6])
    assert fit.predict(X[0]).equals(fit.predict(X).head(1))
    assert fit.score(X, y).rmse == pytest.approx(named.score(DATA.drop("w")).rmse)
    with pytest.raises(fl.FitlineError, match="fitted on 2 columns"):
        fit.predict(np.ones((4, 3)))


def test_odd_new_rows():
    fit = fl.ols("y ~ log(w) + g", DATA)
    assert fit.predict(DATA.head(0)).shape == (0, 7)
    with pytest.raises(fl.FitlineError, match="No row of the data can be predicted"):
        fit.predict({"w": [None, None], "g": ["a", None]})
    assert fit.predict({"w": [0, 1], "g": ["a", "a"]})["prediction"].to_list() == [
        None,
        pytest.approx(fit.coef["Intercept"]),
    ]
    assert fl.ols("y ~ 1", DATA).predict(DATA.select("x"))["prediction"].to_list() == pytest.approx(
        [DATA["y"].mean()] * 120
    )
    with pytest.raises(fl.FitlineError, match="`g` is not a column"):
        fit.predict({"w": [1]})
    with pytest.raises(fl.FitlineError, match="`w` holds text"):
        fit.predict({"w": ["high"], "g": ["a"]})


def text(*lines):
    return io.StringIO("\n".join(lines) + "\n")


def test_new_rows_in_doubt_are_read_as_the_fitted_ones_were(tmp_path):
    rows = ["1;1.000,0;13/01/2024", "3;3.000,0;01/02/2024", "4;4.000,0;20/03/2024"]
    fl.ols("y ~ x", text("y;x;day", *rows)).save(tmp_path / "model.json")
    fit = fl.load(tmp_path / "model.json")
    assert fit.predict(text("x\tid", "2.000\ta"))["prediction"][0] == pytest.approx(2)
    with pytest.raises(fl.FitlineError, match="two ways"):
        fit.predict(text("x,id", "2.000,a"))
    fit = fl.ols("y ~ day", text("y;x;day", *rows))
    assert fit.predict({"day": ["02/03/2024"]}).equals(fit.predict({"day": ["2024-03-02"]}))


@pytest.mark.parametrize(("fitted", "new"), [("%", ""), ("", "%"), ("$", "€")])
def test_a_change_of_sign_is_refused(fitted, new):
    fit = fl.ols("y ~ x", text("y,x", f"1,1{fitted}", f"2,2{fitted}", f"4,3{fitted}"))
    with pytest.raises(fl.FitlineError, match="when the model was fitted"):
        fit.predict(text("x", f"2{new}"))


def test_a_missing_value_in_a_file_of_one_column_keeps_its_row():
    found = fl.ols("y ~ x", DATA).predict(text("x", "1.5", '""', "", "2.5", '""'))
    assert found["prediction"].is_null().to_list() == [False, True, False, True]

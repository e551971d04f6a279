import io
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from tables import DATA, sample

import fitline as fl
from fitline.saving import files as saving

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
    np.testing.assert_allclose(fit.predict(X), named.predict(DATA, weights=1))
    assert fit.predict(X[0]).equals(fit.predict(X).head(1))
    assert fit.score(X, y).rmse == pytest.approx(named.score(DATA.drop("w")).rmse)
    with pytest.raises(fl.FitlineError, match="fitted on 2 columns"):
        fit.predict(np.ones((4, 3)))


def test_odd_new_rows():
    fit = fl.ols("y ~ log(w) + g", DATA)
    assert fit.predict(DATA.head(0)).shape == (0, 6)
    assert fit.predict({"w": [None, None], "g": ["a", None]})["prediction"].to_list() == [
        None,
        None,
    ]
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


MODELS = {
    "least_squares": lambda: fl.ols(
        "y ~ poly(x, 2) * g + ns(z, 3) + I(2 * x)", DATA, weights="w", cluster="firm"
    ),
    "absorbed": lambda: fl.ols("y ~ x | firm + g", DATA),
    "instruments": lambda: fl.ols("y ~ g | x ~ I(x + z) + w", DATA),
    "gls": lambda: fl.gls("y ~ x", DATA, errors="ar1", time="t"),
    "grouped": lambda: fl.ols_by("y ~ x", DATA, by="g"),
    "lasso": lambda: fl.lasso("y ~ x + z + g", DATA),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_prints_and_predicts_exactly_as_before(name, tmp_path):
    fit = MODELS[name]()
    fit.save(tmp_path / "model.json")
    for loaded in (fl.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert (str(loaded), loaded.to_dict()) == (str(fit), fit.to_dict())
        assert loaded.predict(DATA).equals(fit.predict(DATA))
        if isinstance(fit, fl.Fit):
            assert loaded.test("x" if "x" in fit.coef else "g") == fit.test(
                "x" if "x" in fit.coef else "g"
            )
            assert loaded.with_se("classical").se == fit.with_se("classical").se


def test_what_needs_the_rows_says_so(tmp_path):
    fl.ols("y ~ x", DATA).save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    for needs_rows in (
        loaded.influence,
        loaded.diagnostics,
        loaded.refit,
        lambda: loaded.with_se("HC1"),
    ):
        with pytest.raises(fl.FitlineError, match="saved model holds none"):
            needs_rows()
    assert loaded.anova()["df"].to_list() == [1, 118]


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "model.json"
    fl.ols("y ~ x", DATA).save(path)
    text = path.read_text()
    for damaged, message in [
        (text[:-40], "not complete JSON"),
        (text.replace('"n": 120', '"n": 121'), "checksum"),
        (text.replace('"version": 1', '"version": 2'), "newer fitline"),
        ("[" * 100_000, "not complete JSON"),
        ('{"coef": {}}', "not a saved fitline model"),
    ]:
        path.write_text(damaged)
        with pytest.raises(fl.FitlineError, match=message):
            fl.load(path)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@given(
    st.sampled_from(sorted(FORMAT_1.glob("*.json"))),
    st.randoms(use_true_random=False),
    st.sampled_from([None, -1, 10**30, "x", [], {}, [1.5], True]),
)
def test_an_edited_file_loads_or_is_refused(tmp_path, source, random, value):
    document = json.loads(source.read_text())
    node, key = random.choice(list(places(document["model"])))
    node[key] = value
    document["sha256"] = saving._digest({key: document[key] for key in ("kind", "model")})
    (tmp_path / "edited.json").write_text(json.dumps(document))
    try:
        assert str(fl.load(tmp_path / "edited.json"))
    except fl.FitlineError as refusal:
        assert "damaged" in str(refusal)


@pytest.mark.parametrize("name", MODELS)
def test_models_saved_in_format_1_still_open(name):
    """These files never change: every later release must read them."""
    loaded, fresh = fl.load(FORMAT_1 / f"format-1-{name}.json"), MODELS[name]()
    assert loaded.coef == pytest.approx(fresh.coef, rel=1e-8)
    np.testing.assert_allclose(
        loaded.predict(DATA)["prediction"], fresh.predict(DATA)["prediction"], rtol=1e-8
    )
    assert loaded.formula in str(loaded)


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

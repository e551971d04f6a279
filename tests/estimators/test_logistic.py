"""Logistic regression, against statsmodels and closed forms. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binom, chi2
from sklearn.metrics import brier_score_loss, log_loss

import fitline as fl

FORMULA = "y ~ x + z + g"


def table(seed=0, n=300):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    data["g"], data["firm"] = rng.choice(list("abc"), n), rng.integers(30, size=n)
    data["w"], data["o"] = rng.integers(1, 9, n), rng.normal(size=n)
    chance = expit(0.3 + data.x - 0.5 * (data.g == "b"))
    return data.assign(y=rng.binomial(1, chance), share=rng.binomial(data.w, chance) / data.w)


def peer(formula, data, fitting=None, **options):
    model = smf.glm(formula, data, family=sm.families.Binomial(), **options)
    return model.fit(tol=1e-14, maxiter=30, **(fitting or {}))


def assert_same_fit(fit, other):
    assert fit.coef == pytest.approx(dict(other.params), rel=1e-8)
    assert fit.se == pytest.approx(dict(other.bse), rel=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_classical_fit_agrees_with_statsmodels(seed):
    data = table(seed)
    fit = fl.logistic(FORMULA + " + offset(o)", data, se="classical")
    other = peer(FORMULA, data, offset=data.o)
    assert_same_fit(fit, other)
    assert dict(fit.table()["term", "p"].rows()) == pytest.approx(dict(other.pvalues), rel=1e-6)
    stats, null = fit.stats, peer("y ~ 1", data, offset=data.o)
    assert_allclose(
        [stats.deviance, stats.null_deviance, stats.loglik, stats.aic, stats.bic],
        [other.deviance, null.deviance, other.llf, other.aic, other.bic_llf],
    )
    joint = other.wald_test("x = 1, z = 0", scalar=True)
    assert fit.test("x = 1", "z = 0").p == pytest.approx(joint.pvalue, rel=1e-6)
    predicted = fit.predict(data)
    expected = other.get_prediction(data, offset=data.o).summary_frame()
    assert_allclose(predicted["prediction"], expected["mean"])
    assert_allclose(predicted["ci_low"], expected["mean_ci_lower"], rtol=1e-6)
    assert predicted["pi_low"].null_count() == len(data)


@pytest.mark.parametrize("kind", ["HC0", "CR0", "HAC"])
def test_sandwiches_agree_with_statsmodels(kind):
    data = table()
    ours, theirs = {
        "HC0": ({}, {"cov_type": "HC0"}),
        "CR0": ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}),
        "HAC": ({"lags": 4}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}),
    }[kind]
    theirs.get("cov_kwds", {})["use_correction"] = False
    assert_same_fit(fl.logistic(FORMULA, data, se=kind, **ours), peer(FORMULA, data, theirs))


def test_a_share_is_weighted_by_its_trials():
    data = table()
    fit = fl.logistic("share ~ x", data, weights="w", se="classical")
    other = peer("share ~ x", data, var_weights=data.w)
    assert_same_fit(fit, other)
    assert fit.stats.deviance == pytest.approx(other.deviance)
    successes = np.rint(data.share * data.w)
    assert fit.stats.loglik == pytest.approx(binom.logpmf(successes, data.w, other.mu).sum())


def test_a_saturated_table_has_woolfs_error():
    data = {"share": [10 / 40, 30 / 50], "trials": [40, 50], "x": [0, 1]}
    fit = fl.logistic("share ~ x", data, weights="trials")
    assert fit.coef["x"] == pytest.approx(np.log(30 / 20 * 30 / 10))
    assert fit.se["x"] == pytest.approx((1 / 10 + 1 / 30 + 1 / 30 + 1 / 20) ** 0.5)
    assert "on trust" in str(fit)


@pytest.mark.parametrize("no, yes", [("no", "yes"), (False, True), (1, 2), (-1, 1)])
def test_the_later_value_counts_as_one(no, yes, tmp_path):
    data = table()
    coded = data.assign(y=np.where(data.y, yes, no))
    fit, plain = fl.logistic(FORMULA, coded), fl.logistic(FORMULA, data)
    assert fit.coef == pytest.approx(plain.coef)
    assert f"`y` is `{yes}` (1)" in " ".join(fit.notes)
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    assert loaded.predict(data.drop(columns="y")).equals(fit.predict(coded))
    assert loaded.score(coded).log_loss == pytest.approx(plain.stats.log_loss)


def test_log_loss_and_brier_score_agree_with_scikit_learn():
    data, new = table(), table(1)
    fit = fl.logistic(FORMULA, data, weights="w", weight_type="frequency")
    for rows, found in ((data, fit.stats), (new, fit.score(new))):
        pair = rows.y, fit.predict(rows)["prediction"].to_numpy()
        assert found.log_loss == pytest.approx(log_loss(*pair, sample_weight=rows.w))
        assert found.brier == pytest.approx(brier_score_loss(*pair, sample_weight=rows.w))


def test_nested_models_are_compared_by_their_likelihood_ratio():
    data = table()
    fall = peer("y ~ x", data).deviance - peer(FORMULA, data).deviance
    found = fl.logistic(FORMULA, data).test_nested(fl.logistic("y ~ x", data))
    assert_allclose([found.statistic, found.df, found.p], [fall, 3, chi2.sf(fall, 3)])
    with pytest.raises(fl.FitlineError, match="not nested"):
        fl.logistic("y ~ z + g", data).test_nested(fl.logistic("y ~ x", data))
    with pytest.raises(fl.FitlineError, match="different methods"):
        fl.ols("y ~ x", data).test_nested(fl.logistic(FORMULA, data))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [40, 2000])
def test_separation_is_named(seed, n):
    data = table(seed, n)
    steps = data.x.round()
    cases = [
        (data.assign(y=data.x > 0.2), " complete .* by `x` in every row"),
        (data.assign(y=data.x > 0.2, x=data.x + 1e9), " complete .* by `x` in every row"),
        (data.assign(y=data.x + data.z > 0), " complete .*`x`.* `z`"),
        (data.assign(y=data.y * (data.g != "a")), "`y` is 0 in every row where `g` is `a`"),
        (data.assign(y=data.y | (data.g == "c")), "`y` is 1 in every row where `g` is `c`"),
        (data.assign(x=steps, y=np.where(steps == 0, data.y, steps > 0)), "separation"),
    ]
    for rows, message in cases:
        with pytest.raises(fl.DataError, match=message):
            fl.logistic(FORMULA, rows)


@pytest.mark.parametrize("far", [1e2, 1e5, 1e9])
def test_a_far_row_is_not_separation(far):
    data = table()
    data.loc[0, ["x", "y"]] = far, 1
    assert fl.logistic(FORMULA, data).coef == pytest.approx(dict(peer(FORMULA, data[1:]).params))
    data.loc[0, "y"] = 0
    fit = fl.logistic("y ~ x", data)
    misses = data.y - fit.predict(data)["prediction"].to_numpy()
    assert abs(misses @ data.x) < 1e-7 * (misses * data.x).abs().sum()


def test_one_overlapping_pair_is_enough():
    data = pd.DataFrame({"x": np.arange(2000.0), "y": np.arange(2000) >= 1000}).astype(float)
    data.loc[[999, 1000], "y"] = 1, 0
    near = peer("y ~ I(x - 1000)", data[960:1040])
    assert fl.logistic("y ~ x", data).coef["x"] == pytest.approx(near.params.iloc[1], rel=1e-9)


@pytest.mark.parametrize(
    "formula, response, message",
    [
        ("y ~ x", [0, 1, 0, 2, 1, 0], "`y` is 2 in row 4"),
        ("y ~ x", [0, 1, -0.5, 0, 1, 0], "`y` is -0.5 in row 3"),
        ("y ~ x", list("ababcb"), "`y` has 3 values.* `c` in row 5"),
        ("y ~ x", [1] * 6, "`y` is 1 in every row"),
        ("y ~ x", ["no"] * 6, "`y` is `no` in every row"),
        ("y ~ x | g", [0, 1] * 3, "cannot absorb `g`"),
        ("y ~ 1 | x ~ g", [0, 1] * 3, "no instruments"),
    ],
)
def test_bad_input_is_refused(formula, response, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.logistic(formula, {"y": response, "x": [1, 2, 3, 4, 5, 6], "g": [1, 1, 1, 2, 2, 2]})

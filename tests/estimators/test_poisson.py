"""Poisson regression, against statsmodels and simulation. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2, nbinom

import fitline as fl
from fitline.prediction.counts import count_limits

FORMULA = "y ~ x + z + g"


def table(seed=0, n=200, level=1.5):
    """Negative binomial counts, whose variance is μ + μ²/2."""
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(size=n), "z": rng.normal(size=n), "g": rng.choice(list("abc"), n)}
    data |= {"w": rng.integers(1, 5, n), "t": rng.uniform(1, 3, n)}
    means = np.exp(level + 0.7 * data["x"]) * rng.gamma(2, 0.5, n)
    return pd.DataFrame({**data, "y": rng.poisson(means)})


def peer(formula, data, cov_type="nonrobust", **options):
    model = smf.glm(formula, data, family=sm.families.Poisson(), **options)
    return model.fit(tol=1e-14, maxiter=30, cov_type=cov_type)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind, theirs", [("classical", "nonrobust"), ("HC0", "HC0")])
def test_agrees_with_statsmodels(seed, kind, theirs):
    data = table(seed)
    fit = fl.poisson(FORMULA + " + offset(log(t))", data, weights="w", se=kind)
    settings = {"offset": np.log(data.t), "var_weights": data.w}
    other, null = peer(FORMULA, data, theirs, **settings), peer("y ~ 1", data, **settings)
    assert fit.coef == pytest.approx(dict(other.params), rel=1e-9)
    assert fit.se == pytest.approx(dict(other.bse), rel=1e-8)
    stats = fit.stats
    assert_allclose(
        [stats.deviance, stats.null_deviance, stats.loglik, stats.aic, stats.dispersion],
        [other.deviance, null.deviance, other.llf, other.aic, other.pearson_chi2 / other.df_resid],
    )
    assert_allclose(fit.predict(data)["prediction"], other.mu)


@pytest.mark.parametrize("unit", [1e-150, 1e-9, 1e12, 1e150])
def test_the_responses_unit_moves_only_the_intercept(unit):
    data = table()
    fit, scaled = fl.poisson(FORMULA, data), fl.poisson(FORMULA, data.assign(y=data.y * unit))
    assert scaled.coef["Intercept"] == pytest.approx(fit.coef["Intercept"] + np.log(unit))
    assert scaled.coef["x"] == pytest.approx(fit.coef["x"], rel=1e-11)
    assert scaled.se == pytest.approx(fit.se, rel=1e-8)
    assert scaled.stats.pseudo_r2 == pytest.approx(fit.stats.pseudo_r2)


def test_defaults_survive_overdispersion():
    covered, rejected = [], []
    for seed in range(200):
        data = {name: column.to_numpy() for name, column in table(seed).items()}
        fit = fl.poisson("y ~ x + z", data)
        low, high = fit.table()[1, ["ci_low", "ci_high"]].row(0)
        covered.append(low < 0.7 < high)
        rejected.append(fit.test_nested(fl.poisson("y ~ x", data)).p < 0.05)
    assert np.mean(covered) > 0.9  # each is three simulation errors from the nominal rate
    assert np.mean(rejected) < 0.1


def test_classical_errors_give_the_plain_likelihood_ratio():
    data = table()
    fall = peer("y ~ x", data).deviance - peer(FORMULA, data).deviance
    found = fl.poisson("y ~ x", data).test_nested(fl.poisson(FORMULA, data, se="classical"))
    assert_allclose([found.statistic, found.p], [fall, chi2.sf(fall, 3)])


@pytest.mark.parametrize("level", [-1, 1.5, 6])
@pytest.mark.parametrize("unit", [1, 0.01])
def test_prediction_intervals_cover_small_and_large_means(level, unit, tmp_path):
    data, new = table(0, 1000, level), table(1, 4000, level)
    fit = fl.poisson("y ~ x", data.assign(y=data.y * unit))
    found = fit.predict(new)
    inside = (new.y * unit).between(found["pi_low"].to_numpy(), found["pi_high"].to_numpy())
    assert min(inside[new.x < -1].mean(), inside[new.x > 1].mean()) > 0.92
    assert inside.mean() < 0.995
    fit.save(tmp_path / "model.json")
    assert fl.load(tmp_path / "model.json").predict(new).equals(found)


def test_count_limits_are_negative_binomial_quantiles():
    means, size = np.geomspace(0.01, 1e6, 50), 1.7
    found = count_limits(means, 1 / means + 1 / size, 0.025, True)
    assert_array_equal(found, nbinom.ppf([[0.025], [0.975]], size, size / (size + means)))


@pytest.mark.parametrize("level", "ac")
@pytest.mark.parametrize("n", [60, 5000])
def test_a_level_of_zeros_is_named(level, n):
    data = table(n=n)
    with pytest.raises(fl.DataError, match=f"`y` is 0 in every row where `g` is `{level}`"):
        fl.poisson(FORMULA, data.assign(y=data.y * (data.g != level)))


def test_separation_by_a_number_is_named_and_a_far_zero_is_not():
    data = table()
    with pytest.raises(fl.DataError, match=r"quasi-complete separation: .* by `z` in"):
        fl.poisson(FORMULA, data.assign(z=data.z.abs() * (data.y == 0)))
    data.loc[0, ["x", "y"]] = -1e6, 0
    assert fl.poisson(FORMULA, data).coef == pytest.approx(dict(peer(FORMULA, data[1:]).params))


@pytest.mark.parametrize(
    "response, message",
    [
        ([1, 0, -3, 2], "`y` is -3 in row 3"),
        ([0] * 4, "`y` is 0 in every row"),
        ([2] * 4, "`y` is 2 in every row"),
        (list("abab"), "`y` is text"),
    ],
)
def test_bad_input_is_refused(response, message):
    with pytest.raises(fl.DataError, match=message):
        fl.poisson("y ~ x", {"y": response, "x": [1, 2, 3, 4]})

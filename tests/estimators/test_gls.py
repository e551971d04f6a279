import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from reference import FOLDER, assert_matches, by_r_name, cases

import fitline as fl


def series(n=80, seed=0):
    rng = np.random.default_rng(seed)
    correlation = 0.6 ** np.abs(np.subtract.outer(range(n), range(n)))
    x = rng.normal(size=n)
    y = 1 + 2 * x + np.linalg.cholesky(correlation) @ rng.normal(size=n)
    return pl.DataFrame({"y": y, "x": x, "t": np.arange(n)}), correlation


@pytest.mark.parametrize("case", cases("gls", "prais_winsten"))
def test_ar1_matches_r(case):
    given, expected = case["options"], case["results"]
    fit = fl.gls(
        case["formula"],
        FOLDER / case["data"],
        errors="ar1",
        rho=given.get("rho"),
        iterate=given.get("iterate"),
        se="classical",
    )
    assert_matches(by_r_name(fit.coef), expected["coefficients"]["value"])
    assert_matches(by_r_name(fit.se), expected["se_classical"]["value"]["se"])
    ours = fit.stats.to_dict() | {"n_used": fit.stats.n}
    if "rho" not in given:
        for name, model in [("original", fit.refit(method="ols")), ("transformed", fit)]:
            errors = np.concatenate(list(model.estimate.map(lambda block: block.e)))
            ours[f"durbin_watson_{name}"] = sm.stats.durbin_watson(errors)
    assert_matches(ours, expected["fit"]["value"])


def test_a_known_covariance_matches_statsmodels():
    data, correlation = series()
    gappy = data.with_columns(x=pl.when(pl.col("t") != 7).then("x"))
    used = np.arange(80) != 7
    theirs = sm.GLS(
        data["y"].to_numpy()[used],
        sm.add_constant(data["x"].to_numpy()[used]),
        sigma=correlation[used][:, used],
    ).fit()
    fit = fl.gls("y ~ x", gappy, errors=correlation, se="classical", block_rows=7)
    np.testing.assert_allclose(list(fit.coef.values()), theirs.params, rtol=1e-11)
    np.testing.assert_allclose(fit.vcov, theirs.cov_params(), rtol=1e-10)
    assert (fit.stats.loglik, fit.stats.r2) == pytest.approx(
        (theirs.llf, theirs.rsquared), rel=1e-10
    )
    assert fit.stats.mae == pytest.approx(np.abs(theirs.resid).mean())
    assert fit.stats.n_dropped == 1
    assert not fit.predict(gappy)["extrapolated"].any()


def test_ar1_equals_its_covariance_matrix_in_any_row_order(tmp_path):
    data, correlation = series()
    np.savetxt(tmp_path / "omega.csv", correlation, delimiter=",")
    known = fl.gls("y ~ x", data, errors=str(tmp_path / "omega.csv"))
    fit = fl.gls(
        "y ~ x",
        data.sample(fraction=1, shuffle=True, seed=1),
        errors="ar1",
        rho=0.6,
        time="t",
        block_rows=9,
    )
    np.testing.assert_allclose(fit.table().drop("term"), known.table().drop("term"), rtol=1e-9)
    np.testing.assert_allclose(
        fit.predict(data).drop("extrapolated", "note"),
        known.predict(data).drop("extrapolated", "note"),
        rtol=1e-9,
    )
    assert fit.stats.loglik == pytest.approx(known.stats.loglik)


def test_feasible_weights_follow_the_textbook_steps():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 500)
    y, design = x + np.exp(0.6 * x) * rng.normal(size=500), sm.add_constant(x)
    variance = sm.OLS(np.log(sm.OLS(y, design).fit().resid ** 2), design).fit()
    theirs = sm.WLS(y, design, weights=np.exp(-variance.fittedvalues)).fit()
    fit = fl.gls("y ~ x", {"x": x, "y": y}, errors="heteroscedastic", se="classical")
    np.testing.assert_allclose(
        [*fit.coef.values(), *fit.se.values()], [*theirs.params, *theirs.bse], rtol=1e-9
    )
    limits = theirs.get_prediction(design[:3], weights=np.exp(-variance.fittedvalues[:3])).conf_int(
        obs=True
    )
    np.testing.assert_allclose(
        fit.predict({"x": x[:3]}).select("pi_low", "pi_high"), limits, rtol=1e-9
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "ar2"}, "errors must be"),
        ({"errors": "ar1", "rho": 1}, "between -1 and 1"),
        ({"errors": "ar1", "weights": "t"}, "cannot take weights"),
        ({"errors": "ar1", "time": "half"}, "share a value of `half`"),
        ({"errors": np.eye(3)}, "shape"),
        ({"errors": np.ones((80, 80))}, "positive definite"),
    ],
)
def test_invalid_error_models_are_refused(options, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.gls("y ~ x", series()[0].with_columns(half=pl.col("t") // 2), **options)

import itertools

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from tables import DATA, sample

import fitline as fl
from fitline.inference.covariances import leave_out


def numbers(fit):
    return fit.table().drop("term").to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        *({"se": kind} for kind in ("classical", "HC1", "HC3", "HC4")),
        *({"se": kind, "cluster": "firm"} for kind in ("CR1", "CR2", "CR3")),
    ],
)
def test_frequency_weights_equal_repeating_the_rows(options):
    repeated = DATA[np.repeat(np.arange(len(DATA)), DATA["w"])]
    formula = "y ~ poly(x, 2) + ns(z, 3) + g"
    counted, expanded = (
        fl.ols(formula, DATA, weights="w", weight_type="frequency", **options),
        fl.ols(formula, repeated, **options),
    )
    np.testing.assert_allclose(numbers(counted), numbers(expanded), rtol=1e-9)
    assert counted.stats.to_dict() == pytest.approx(expanded.stats.to_dict(), rel=1e-9)
    assert counted.loo_rmse() == pytest.approx(expanded.loo_rmse())
    np.testing.assert_allclose(
        counted.predict(DATA)[:, :6], expanded.predict(DATA)[:, :6], rtol=1e-8
    )


def test_sampling_weights_have_no_scale_and_no_classical_errors():
    fit, scaled = (
        fl.ols("y ~ x", DATA, weights=w, weight_type="sampling") for w in ("w", "w * 1000")
    )
    np.testing.assert_allclose(
        numbers(fit), numbers(fl.ols("y ~ x", DATA, weights="w")), rtol=1e-10
    )
    np.testing.assert_allclose(fit.predict(DATA)[:, :6], scaled.predict(DATA)[:, :6], rtol=1e-9)
    assert fit.stats.sigma == pytest.approx(scaled.stats.sigma)
    with pytest.raises(fl.FitlineError, match="sampling weights"):
        fit.with_se("classical")


def test_cr3_is_the_jackknife_even_in_batches(monkeypatch):
    monkeypatch.setattr(leave_out, "BATCH_VALUES", 50)
    fit = fl.ols("y ~ x + z", DATA, cluster="firm", weights="w")
    moves = [
        smf.wls(
            "y ~ x + z", rest := DATA.filter(pl.col("firm") != g).to_pandas(), weights=rest["w"]
        )
        .fit()
        .params
        - list(fit.coef.values())
        for g in range(8)
    ]
    np.testing.assert_allclose(fit.vcov, np.transpose(moves) @ np.array(moves), rtol=1e-9)


def test_the_default_turns_to_cr1_from_1000_clusters():
    data = sample(3000).with_columns(few=pl.col("t") % 999, many=pl.col("t") % 1000)
    assert [fl.ols("y ~ x", data, cluster=name).errors.chosen.kind for name in ("few", "many")] == [
        "CR3",
        "CR1",
    ]


def test_a_clusters_own_dummy_has_no_cr3_error():
    fit = fl.ols("y ~ x + C(firm)", DATA, cluster="firm")
    assert [name for name, error in fit.se.items() if np.isfinite(error)] == ["x"]
    assert fit.se["x"] == pytest.approx(fl.ols("y ~ x | firm", DATA, cluster="firm").se["x"])


def test_ties_in_time_give_driscoll_kraay_errors():
    data = DATA.with_columns(period=pl.col("t") // 4)
    keywords = {"time": data["period"].to_numpy(), "maxlags": 3, "use_correction": False}
    theirs = smf.ols("y ~ x", data.to_pandas()).fit(cov_type="hac-groupsum", cov_kwds=keywords)
    fit = fl.ols("y ~ x", data, time="period", lags=3)
    np.testing.assert_allclose(fit.vcov, theirs.cov_params(), rtol=1e-10)
    assert "count as one period (30 in all)" in fit.notes[0]


def test_heavy_sampling_weights_are_not_outliers():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(40):
        x, error, log_weight = rng.normal(size=(3, 200))
        data = {"x": x, "y": x + error, "w": np.exp(log_weight)}
        alarms += bool(fl.ols("y ~ x", data, weights="w", weight_type="sampling").check().findings)
    assert alarms <= 2
    data["y"][np.argmax(data["w"])] += 15
    assert (
        fl.ols("y ~ x", data, weights="w", weight_type="sampling").check().findings[0].kind
        == "influence"
    )


def test_with_se_reads_a_new_column_but_never_changes_the_rows():
    fit = fl.ols("y ~ x", DATA.with_columns(gappy=pl.when(pl.col("w") > 1).then("firm")))
    np.testing.assert_array_equal(
        numbers(fit.with_se(cluster="firm")), numbers(fl.ols("y ~ x", DATA, cluster="firm"))
    )
    with pytest.raises(fl.FitlineError, match="`gappy` is missing in row"):
        fit.with_se(cluster="gappy")


def test_the_wild_bootstrap_matches_refitting_every_draw():
    data = sample(60).with_columns(firm=pl.col("t") % 12)
    X, y, firm = (
        np.column_stack([np.ones(60), data["z"], data["x"]]),
        data["y"].to_numpy(),
        data["firm"].to_numpy(),
    )
    slope = np.linalg.pinv(X)[2]

    def t_values(responses, null):
        residuals = responses - responses @ np.linalg.pinv(X).T @ X.T
        return (responses @ slope - null) / np.linalg.norm(
            residuals * slope @ np.eye(12)[firm], axis=-1
        )

    def exact_p(null):
        restricted = null * X[:, 2] + X[:, :2] @ np.linalg.lstsq(X[:, :2], y - null * X[:, 2])[0]
        signs = np.array(list(itertools.product([-1, 1], repeat=12)))[:, firm]
        return np.mean(
            np.abs(t_values(restricted + signs * (y - restricted), null)) >= abs(t_values(y, null))
        )

    fit = fl.ols("y ~ z + x", data, cluster="firm")
    _, _, p, low, high = fit.bootstrap("x = 0.8", reps=199_999).row(0)
    assert p == pytest.approx(exact_p(0.8), abs=0.005)  # four times the simulation's error
    assert [exact_p(low), exact_p(high)] == pytest.approx([0.05, 0.05], abs=0.003)
    assert fit.bootstrap(seed=3).equals(fit.bootstrap(seed=3))


def test_hypotheses_are_written_in_term_names():
    fit = fl.ols("y ~ x * g + I(z^2)", DATA, se="HC3")
    theirs = smf.ols("y ~ x * g + I(z**2)", DATA.to_pandas()).fit().get_robustcov_results("HC3")
    test, expected = (
        fit.test("2 * (x + x:g[T.b]) = I( z^2 ) / 2 + 1"),
        theirs.t_test("2 * x + 2 * x:g[T.b] - 0.5 * I(z ** 2) = 1"),
    )
    assert (test.estimate, test.std_error, test.p) == pytest.approx(
        (expected.effect.item(), expected.sd.item(), float(expected.pvalue))
    )
    assert (test.ci_low, test.ci_high) == pytest.approx(expected.conf_int()[0])
    joint = theirs.f_test("g[T.b] = 0, g[T.c] = 0").fvalue
    assert [fit.test("g").statistic, fit.test("g[T.b] = g[T.c] = 0").statistic] == pytest.approx(
        [joint, joint]
    )
    assert fit.anova(3).filter(term="g")["robust_f"][0] == pytest.approx(joint)


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        (["x % z = 1"], "can be used"),
        (["g[T.d] = 0"], "Did you mean"),
        (["x = 0", "2 * x = 1"], "repeat or contradict"),
        (["x = x"], "says nothing"),
    ],
)
def test_hypotheses_that_cannot_be_tested_are_refused(hypotheses, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.ols("y ~ x + z + g", DATA).test(*hypotheses)


def test_nesting_is_judged_by_the_columns_and_the_rows():
    small, large = fl.ols("y ~ x", DATA), fl.ols("y ~ poly(x, 3)", DATA)
    assert small.test_nested(large).statistic == pytest.approx(
        large.with_se("classical").test("poly(x, 3)[2]", "poly(x, 3)[3]").statistic
    )
    with pytest.raises(fl.FitlineError, match="not nested"):
        fl.ols("y ~ w", DATA).test_nested(large)
    with pytest.raises(fl.FitlineError, match="different rows"):
        small.refit(where="row() != 1").test_nested(large.refit(where="row() != 2"))
    with pytest.raises(fl.FitlineError, match="different rows"):
        fl.ols("y ~ x", sample(seed=1)).test_nested(large)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + z", "y ~ x + z | firm"])
def test_standardised_coefficients(formula):
    fit = fl.ols(formula, DATA)
    expected = [fit.coef[name] * DATA[name].std() / DATA["y"].std() for name in ("x", "z")]
    assert fit.standardized()["estimate"].to_list() == pytest.approx(expected)


def test_a_whole_interaction_is_named_in_either_order():
    fit = fl.ols("y ~ x * g", DATA)
    assert fit.test("g:x").p == fit.test("x:g[T.b] = 0", "x:g[T.c] = 0").p


def test_a_curve_is_still_found_under_sampling_weights():
    x, error, log_weight = np.random.default_rng(0).normal(size=(3, 200))
    data = {"x": x, "y": x + 0.7 * x**2 + error, "w": np.exp(log_weight)}
    findings = fl.ols("y ~ x", data, weights="w", weight_type="sampling").check().findings
    assert [finding.kind for finding in findings] == ["curvature"]

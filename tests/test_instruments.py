import numpy as np
import polars as pl
import pytest
from reference import assert_matches, by_r_name, fit_case, results

import fitline as fl


def market(n=300, strength=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x, z1, z2, u, v = rng.normal(size=(5, n))
    price = strength * (z1 + z2) + x + u + v
    return pl.DataFrame(
        {
            "y": 1 + x - 2 * price + u * (1 + np.abs(z1)),
            "x": x,
            "price": price,
            "z1": z1,
            "z2": z2,
            "g": rng.choice(list("abcdefg"), n),
        }
    )


@pytest.mark.parametrize(("case", "result"), results("iv_diagnostics", "iv"))
def test_diagnostics_match_r(case, result):
    tests = fit_case(case, se=result["options"]["type"]).instrument_tests()
    for ours, theirs in [
        ("statistic", "statistic"),
        ("df", "df1"),
        ("df_resid", "df2"),
        ("p", "p"),
    ]:
        expected = [
            value
            for name, value in result["value"][theirs].items()
            if result["value"]["statistic"][name]
        ]
        found = tests[ours].to_list()[: len(expected)]
        assert_matches(
            dict(zip("abcd", found, strict=False)),
            dict(zip("abcd", expected, strict=False)),
            1e-7 if ours == "p" else 1e-8,
        )


@pytest.mark.parametrize(("case", "result"), results("first_stage", "iv"))
def test_first_stages_match_r(case, result):
    stage = fit_case(case).first_stages().filter(endogenous=result["options"]["response"])
    for ours, theirs in [("estimate", "estimate"), ("std_error", "se")]:
        assert_matches(
            by_r_name(dict(zip(stage["term"], stage[ours], strict=True))), result["value"][theirs]
        )


@pytest.mark.parametrize("options", [{"se": "classical"}, {"se": "HC3"}, {"cluster": "g"}])
def test_anderson_rubin_limits_are_where_the_instruments_become_significant(options):
    data = market()
    ((low, high),) = fl.ols("y ~ x | price ~ z1 + z2", data, **options).anderson_rubin()
    for limit in (low, high):
        reduced = fl.ols(f"I(y - {limit!r} * price) ~ x + z1 + z2", data, **options)
        assert reduced.test("z1", "z2").p == pytest.approx(0.05, rel=1e-7)


def test_the_tests_run_under_the_automatic_lag():
    tests = fl.ols("y ~ x | price ~ z1 + z2", market(), lags="nw94").instrument_tests()
    assert tests["p"][0] < 1e-10
    assert tests["p"].is_finite().all()


def test_an_irrelevant_instrument_gives_an_unbounded_set():
    intervals = fl.ols("y ~ x | price ~ z1", market(strength=0)).anderson_rubin()
    assert (intervals[0][0], intervals[-1][1]) == (-np.inf, np.inf)


def test_a_factor_can_be_an_instrument_and_offsets_cost_no_digits():
    data = market()
    z = np.column_stack([data["x"], data["z1"], data["g"].to_dummies()])
    x = np.column_stack([np.ones(len(z)), data["x"], data["price"]])
    expected = np.linalg.lstsq(z @ np.linalg.lstsq(z, x)[0], data["y"])[0]
    fit = fl.ols("y ~ x | price ~ g + z1", data.with_columns(pl.col("z1") + 1e5))
    assert list(fit.coef) == ["Intercept", "x", "price"]
    np.testing.assert_allclose(list(fit.coef.values()), expected, rtol=1e-9)


def test_prediction_needs_no_instruments():
    fit = fl.ols("y ~ x | price ~ z1 + z2", market())
    predicted = fit.predict({"x": [1.0], "price": [2.0]})
    assert predicted["prediction"][0] == pytest.approx(np.dot(list(fit.coef.values()), [1, 1, 2]))
    test = fit.test("Intercept + x + 2 * price")
    assert (predicted["ci_low"][0], predicted["ci_high"][0]) == pytest.approx(
        (test.ci_low, test.ci_high)
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ 1 | price + x ~ z1", r"under-identified.*`z1`"),
        ("y ~ x | price ~ I(2 * x)", r"under-identified.*`I\(2 \* x\)`"),
        ("y ~ x | price ~ x", "under-identified"),
        ("y ~ x + price | price ~ z1", "both endogenous and an exogenous term"),
        ("y ~ x | price ~ price", "both endogenous and an instrument"),
    ],
)
def test_a_model_that_cannot_be_identified_is_refused(formula, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.ols(formula, market())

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
            "h": rng.integers(0, 12, n),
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


ERRORS = [
    {},
    {"se": "classical"},
    {"se": "HC3"},
    {"se": "HAC"},
    {"cluster": "g"},
    {"cluster": ["g", "h"]},
]


@pytest.mark.parametrize("options", ERRORS)
@pytest.mark.parametrize("instruments", [["z1"], ["z1", "z2"]])
def test_anderson_rubin_limits_are_where_the_instruments_become_significant(instruments, options):
    data, terms = market(), " + ".join(instruments)
    ((low, high),) = fl.ols(f"y ~ x | price ~ {terms}", data, **options).anderson_rubin()
    for limit in (low, high):
        reduced = fl.ols(f"I(y - {limit!r} * price) ~ x + {terms}", data, **options)
        assert reduced.test(*instruments).p == pytest.approx(0.05, rel=1e-7)


@pytest.mark.parametrize("options", ERRORS)
def test_the_first_stage_and_wu_hausman_are_those_of_the_regressions_written_out(options):
    data = market()
    fit = fl.ols("y ~ x | price ~ z1 + z2", data, **options)
    first = fl.ols("price ~ x + z1 + z2", data, **options)
    np.testing.assert_allclose(fit.first_stages()[:, 2:], first.table()[:, 1:], rtol=1e-7)
    residual = data["price"] - first.predict(data)["prediction"]
    control = fl.ols("y ~ x + price + v", data.with_columns(v=residual), **options)
    found = fit.instrument_tests().select("statistic", "df_resid", "p").rows()
    for ours, test in zip(found, [first.test("z1", "z2"), control.test("v")], strict=False):
        assert ours == pytest.approx((test.statistic, test.df_resid, test.p))


def weakness(fit):
    return next((f for f in fit.check().findings if f.kind == "weak_instruments"), None)


def test_strength_is_judged_by_the_fits_own_errors():
    rng, firm = np.random.default_rng(4), np.arange(600) // 50
    z, shock = rng.normal(size=(2, 12))[:, firm]
    price = 0.3 * z + shock + rng.normal(size=600) / 5
    data = {"y": price + rng.normal(size=600), "price": price, "z": z, "firm": firm}
    fit = fl.ols("y ~ 1 | price ~ z", data, se="classical")
    assert weakness(fit) is None
    assert weakness(fit.with_se(cluster="firm")).terms == ["price"]


def two_prices(apart):
    rng = np.random.default_rng(1)
    x, a, b, c, u, v, e = rng.normal(size=(7, 200))
    p, q = a + b + x + u * (1 + abs(a)), a + b + apart * c + v
    return {"y": p - q + u + e, "x": x, "a": a, "b": -b, "c": c, "p": p, "q": q}


@pytest.mark.parametrize("se", ["classical", "HC0"])
def test_the_conditional_f_follows_its_definition(se):
    data = two_prices(apart=0.5)
    tests = fl.ols("y ~ x | p + q ~ a + b + c", data, se=se).instrument_tests()
    exogenous = np.column_stack([np.ones(200), data["x"]])
    columns = np.column_stack([data[name] for name in "pqabc"])
    columns -= exogenous @ np.linalg.lstsq(exogenous, columns)[0]
    z = columns[:, 2:]
    project = z @ np.linalg.pinv(z)
    for name, (own, other) in {"p": columns.T[:2], "q": columns.T[1::-1]}.items():
        residual = own - other * (other @ project @ own) / (other @ project @ other)
        e = residual - project @ residual
        variances = e**2 if se == "HC0" else np.full(200, e @ e / 195)
        # The least value of the GMM criterion, over the slope on the other column.
        whiten = np.linalg.inv(np.linalg.cholesky(z.T * variances @ z)) @ z.T
        (criterion,) = np.linalg.lstsq(whiten @ other[:, None], whiten @ own)[1]
        found = tests.filter(test=f"conditional F for {name}").row(0)
        assert found[1:4] == pytest.approx((criterion / 2, 2, 195))


def test_instruments_must_tell_the_endogenous_terms_apart():
    alike, apart = (fl.ols("y ~ x | p + q ~ a + b + c", two_prices(size)) for size in (0, 2))
    assert alike.instrument_tests()["statistic"][:2].min() > 10
    assert weakness(alike).terms == ["p", "q"] and "conditional F" in weakness(alike).message
    assert weakness(apart) is None


def test_more_instruments_than_clusters_are_not_called_strong():
    data = market().with_columns(pl.col("h") % 2)
    fit = fl.ols("y ~ x | price ~ z1 + z2", data, cluster="h")
    assert "cannot be tested" in weakness(fit).message
    assert "cannot be tested" in fit.summary()
    with pytest.raises(fl.FitlineError, match="too few clusters"):
        fit.anderson_rubin()


def test_instruments_that_determine_the_term_are_strong():
    data = market().with_columns(price=pl.col("z1") + pl.col("z2"))
    assert weakness(fl.ols("y ~ x | price ~ z1 + z2", data)) is None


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


def test_an_instrument_may_take_the_endogenous_column_out_of_a_total():
    z, u, e = np.random.default_rng(0).normal(size=(3, 50))
    data = {"z": z, "p": z + u, "total": 2 * z + u, "y": u + e}
    built = fl.ols("y ~ 1 | p ~ I(total - p)", data)
    assert built.coef == pytest.approx(fl.ols("y ~ 1 | p ~ z", data).coef)

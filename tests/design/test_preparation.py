"""`impute` and `min_level` must give the fit that the same steps, done by hand in Polars, give."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitline as fl
from fitline.design.preparation import learning


def messy(n=240, seed=0):
    """Synthetic rows with gaps in x, g and zip, and rare levels in g and zip."""
    rng = np.random.default_rng(seed)
    x, z = rng.lognormal(size=n), rng.normal(size=n)
    g = rng.choice(list("abcqr"), n, p=[0.35, 0.3, 0.29, 0.03, 0.03])
    zips = rng.choice([7, 30, 200, 41, 42], n, p=[0.35, 0.3, 0.29, 0.03, 0.03])
    y = 3 + 0.3 * x + z + (g == "b") + rng.normal(size=n)
    table = {"x": x, "z": z, "g": g, "zip": zips, "y": y, "count": rng.poisson(2, n)}
    table |= {
        "half": rng.choice(["p", "q"], n),
        "t": rng.permutation(n),
        "w": rng.integers(1, 4, n),
    }
    return pl.DataFrame(table).with_columns(
        pl.when(pl.Series(rng.random(n) > 0.15)).then(name) for name in ("x", "g", "zip")
    )


DATA = messy()


def by_hand(data, fitted=DATA):
    def labels(name):
        text = pl.col(name).cast(pl.String).fill_null("y missing")
        counts = fitted.group_by(text).len()
        common = counts.filter(pl.col("len") >= 15)[name].to_list()
        return pl.when(text.is_in(common)).then(text).otherwise(pl.lit("z other")).alias(name)

    filled = pl.col("x").fill_null(fitted["x"].median())
    return data.with_columns(filled, labels("g"), labels("zip"), gap=pl.col("x").is_null() * 1.0)


def numbers(frame):
    return frame.select("prediction", "ci_low", "pi_high").to_numpy()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g + C(zip)", {}),
        ("y ~ log(x) * g + scale(x)", {"se": "classical"}),
        ("y ~ x + z | g + zip", {}),
        ("y ~ x + g | z ~ I(z + count)", {}),
        ("y ~ x + g", {"by": "half"}),
        ("y ~ x + g", {"method": "quantile", "by": "half", "q": 0.37}),
        ("y ~ x + g", {"method": "gls", "errors": "ar1", "time": "t"}),
        ("y ~ x + C(zip)", {"se": "HAC", "time": "t", "lags": 2}),
        ("y ~ x + g", {"method": "robust", "loss": "huber"}),
        ("y ~ x + g", {"method": "ridge", "alpha": 3.0}),
        ("I(y > 4) ~ x + g", {"method": "logistic"}),
        ("count ~ x + g", {"method": "poisson"}),
    ],
)
def test_it_is_the_fit_to_rows_prepared_by_hand(formula, options, tmp_path):
    formula = formula.replace("z ~ I(z + count)", "z ~ instrument")
    data = DATA.with_columns(instrument=pl.col("z") + pl.col("count"))
    fit = fl.fit(formula, data, impute=True, min_level=15, **options)
    expected = fl.fit(formula.replace("~", "~ gap +", 1), by_hand(data), **options)
    new = messy(40, seed=1).with_columns(pl.col("g").replace("q", "unseen"))
    fit.save(tmp_path / "model.json")
    assert fit.stats.n == len(DATA)
    for model in (fit, fl.load(tmp_path / "model.json")):
        found = numbers(model.predict(new))
        np.testing.assert_allclose(found, numbers(expected.predict(by_hand(new))), rtol=1e-6)
    np.testing.assert_allclose(fit.fitted, expected.predict(by_hand(data))["prediction"], rtol=1e-6)


def test_added_levels_come_last_and_the_notes_say_what_was_done():
    fit = fl.ols("y ~ x + g + C(zip)", DATA, impute=True, min_level=15)
    assert list(fit.coef) == [
        *("Intercept", "x", "g[T.b]", "g[T.c]", "g[T.(missing)]", "g[T.(other)]"),
        *("C(zip)[T.30]", "C(zip)[T.200]", "C(zip)[T.(missing)]", "C(zip)[T.(other)]"),
        "missing(x)",
    ]
    notes = " ".join(fit.notes)
    assert f"`x` ({DATA['x'].null_count()} rows, with {DATA['x'].median():.6g})" in notes
    assert "can bias coefficients" in notes
    assert "fewer than 15 rows as `(other)` in `g` (2 levels)" in notes


@given(st.integers(0, 1000), st.integers(3, 60), st.sampled_from([0, 10_000]))
def test_the_median_is_exact_in_any_order_and_blocks(seed, block_rows, most_gathered):
    data = messy(30 + seed % 2, seed).with_columns(pl.col("x").round(1) - 1)
    shuffled = data.sample(fraction=1, shuffle=True, seed=seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "MOST_GATHERED", most_gathered)
        fit = fl.ols("y ~ x + z", shuffled, impute=True, block_rows=block_rows)
    expected = {name: data[name].median() for name in ("x", "z")}
    assert fit.design.preparation.medians == pytest.approx(expected, rel=1e-15, abs=1e-16)


def test_frequency_weights_count_as_rows():
    options = {"impute": True, "min_level": 15}
    weighted = fl.ols("y ~ x + g", DATA, weights="w", weight_type="frequency", **options)
    repeated = DATA[np.repeat(np.arange(len(DATA)), DATA["w"])]
    assert weighted.coef == pytest.approx(fl.ols("y ~ x + g", repeated, **options).coef)


@pytest.mark.parametrize("options", [{}, {"se": "HAC", "time": "t", "lags": 1}])
def test_a_filter_sees_the_true_values_and_only_fitted_rows_teach(options):
    data = DATA.with_columns(y=pl.when(pl.col("t") % 9 > 0).then("y"))
    options = {"impute": True, "min_level": 15, **options}
    fit = fl.ols("y ~ x + g", data, where='g in ["a", "b", "q"]', **options)
    chosen = data.filter(pl.col("g").is_in(["a", "b", "q"])).drop_nulls("y")
    assert fit.stats.n == len(chosen) == fit.fitted.count()
    assert fit.coef == pytest.approx(fl.ols("y ~ x + g", chosen, **options).coef)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("x ~ z", {}),
        ("y ~ z + offset(x)", {}),
        ("y ~ z", {"weights": "x"}),
        ("y ~ z + g", {"cluster": "g"}),
        ("y ~ 1 | x ~ z", {}),
        ("y ~ diff(x)", {}),
    ],
)
def test_what_needs_its_true_value_is_never_filled(formula, options):
    filled = fl.ols(formula, DATA, impute=True, **options)
    assert filled.coef == fl.ols(formula, DATA, **options).coef


@pytest.mark.parametrize("method", ["ols", "ridge"])
def test_a_level_with_no_pool_to_join_takes_the_average_of_the_levels(method):
    data = DATA.drop_nulls().with_columns(g=pl.col("t").mod(7).cast(pl.String) + "th")
    fit = fl.fit("y ~ z * g", data, method=method, impute=True, min_level=2)
    found = fit.predict({"z": 1.0, "g": ["unseen", None, "3th"]})
    average = fit.predict(data.with_columns(z=1.0))["prediction"].mean()
    own = fit.predict({"z": 1.0, "g": "3th"})["prediction"][0]
    assert found["prediction"].to_list() == pytest.approx([average, average, own])
    assert found["extrapolated"].to_list()[:2] == [True, True]


def test_impute_alone_fills_a_new_gap_but_pools_no_unseen_level():
    data = DATA.drop_nulls()
    fit = fl.ols("y ~ x + g", data, impute=True)
    found = fit.predict({"x": [None, 1.0], "g": ["a", "unseen"]})["prediction"]
    at_median = fit.coef["Intercept"] + fit.coef["x"] * data["x"].median()
    assert found.to_list() == [pytest.approx(at_median), None]


def test_missing_can_be_written_out():
    fit = fl.ols("y ~ ifelse(missing(x), 0, x) + missing(x)", DATA)
    assert fit.coef["ifelse(missing(x), 0, x)"] == pytest.approx(
        fl.ols("y ~ x + missing(x)", DATA, impute=True).coef["x"]
    )


def test_no_rows_left_names_the_columns_and_the_way_out():
    data = DATA.select("y", "z", early=pl.when(pl.col("t") < 9).then("z"))
    data = data.with_columns(late=pl.when(pl.col("early").is_null()).then("z"))
    with pytest.raises(fl.DataError, match=r"Most gaps are in `early`.* - early.*impute=True"):
        fl.ols("y ~ .", data)
    empty = DATA.select("y", "z", blank=None)
    with pytest.raises(fl.DataError, match="`blank` has no value"):
        fl.ols("y ~ .", empty)
    assert list(fl.ols("y ~ .", empty, impute=True).coef) == ["Intercept", "z"]


@pytest.mark.parametrize(("rows", "ids"), [(6, 6), (4000, 4000), (8000, 4000), (12_000, 12_000)])
def test_a_dot_leaves_out_ids_by_name(rows, ids):
    data = messy(rows).select("y", "z", name=pl.Series([f"house {i % ids}x" for i in range(rows)]))
    fit = fl.ols("y ~ .", data)
    assert list(fit.coef) == ["Intercept", "z"]
    assert any("leaves out `name`" in note for note in fit.notes)
    assert fit.predict({"z": 0})["prediction"][0] == pytest.approx(fit.coef["Intercept"])


def test_a_dot_keeps_a_real_factor_and_ids_that_are_named():
    data = DATA.select("y", "z", town=pl.col("t").mod(30).cast(pl.String) + " town")
    named = data.with_columns(town=pl.Series([f"town {i}x" for i in range(len(data))]))
    assert len(fl.ols("y ~ .", data.with_columns(town="in " + pl.col("town"))).coef) == 31
    assert len(fl.ridge("y ~ . + town", named, alpha=1).coef) == 1 + len(data)


def test_a_tiny_pool_or_indicator_does_not_separate_a_logistic_fit():
    is_first = pl.int_range(pl.len()) == 0
    data = DATA.select("y", z=pl.when(~is_first).then("z"), g=pl.when(~is_first).then("half"))
    data = data.with_columns(
        pl.when(DATA["t"] < 40).then(pl.lit("small")).otherwise("g").alias("g")
    )
    fit = fl.logistic("I(y > 4) ~ z + g", data, impute=True, min_level=10)
    expected = data.with_columns(
        pl.col("z").fill_null(data["z"].median()), pl.col("g").fill_null("small")
    )
    assert list(fit.coef) == ["Intercept", "z", "g[T.q]", "g[T.(other)]"]
    assert list(fit.coef.values()) == pytest.approx(
        list(fl.logistic("I(y > 4) ~ z + g", expected).coef.values())
    )


def test_a_transform_that_learns_goes_with_filling_and_pooling():
    """Level c has two rows, but only one that is fitted."""
    rows = {"y": [1, 3, 2, 6, 5, 9, 4, 7], "g": list("aaabbbcc"), "x": [1, 8, 2, 9, 3, 7, 4, None]}
    pooled = fl.ols("y ~ g + cut(x, 2)", rows, min_level=2)
    by_hand = fl.ols("y ~ g + I(x > 5)", rows)
    assert "g[T.(other)]" in pooled.coef
    assert list(pooled.coef.values()) == pytest.approx(list(by_hand.coef.values()))
    options = {"drop_infinite": True, "min_level": 1}
    assert fl.ols("y ~ g + log(center(x) + 3)", rows, **options).stats.n == 6

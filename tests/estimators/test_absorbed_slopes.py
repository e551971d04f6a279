"""Absorbed slopes, against the model with its dummies and their interactions written out."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fitline as fl
from fitline.engine import Reducer
from fitline.inference.covariances import crossing

WRITTEN = {
    "firm[t]": "C(firm) * t",
    "firm[t] + year": "C(firm) * t + C(year)",
    "year + firm[t, u]": "C(firm) * (t + u) + C(year)",
    "firm[t] + year[u] + shop": "C(firm) * t + C(year) * u + C(shop)",
    "firm[year] + year": "C(firm) * year + C(year)",
}


def panel(seed=0, firms=12, years=10):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    x, z, t, u, e = rng.normal(size=(5, len(firm)))
    x += z + year * rng.normal(size=firms)[firm] / 5
    y = x + t * rng.normal(size=firms)[firm] + e
    shop, w = rng.integers(4, size=len(firm)), rng.integers(1, 4, len(firm))
    columns = {"firm": firm, "year": year, "shop": shop, "w": w}
    table = pl.DataFrame(columns | {"x": x, "z": z, "t": t, "u": u, "y": y})
    return table.filter(rng.random(len(firm)) < 0.9)


def residuals(fit):
    return np.concatenate(fit.estimate.fold(Reducer(lambda block: [block.raw])))


def both(effects, data, **options):
    absorbed = fl.ols(f"y ~ x + z | {effects}", data, **options)
    return absorbed, fl.ols(f"y ~ x + z + {WRITTEN[effects]}", data, **options)


@pytest.mark.parametrize("effects", WRITTEN)
@pytest.mark.parametrize("weights", [None, "w"])
def test_slopes_residuals_and_predictions_are_those_of_the_dummies(effects, weights):
    data = panel()
    absorbed, written = both(effects, data, se="classical", weights=weights)
    assert_allclose(absorbed.coef["x"], written.coef["x"], rtol=1e-10)
    assert_allclose(residuals(absorbed), residuals(written), atol=1e-9)
    # As in fixest, a trend that the years already span is still counted.
    counted = written.estimate.df_resid - (effects == "firm[year] + year")
    assert absorbed.estimate.df_resid == counted
    ratio = (written.estimate.df_resid / counted) ** 0.5
    assert_allclose(absorbed.se["x"], written.se["x"] * ratio, rtol=1e-9)
    new = data.with_columns(pl.col("t") + 1, pl.col("u") * 2)
    assert_allclose(absorbed.predict(new)["prediction"], written.predict(new)["prediction"])


@pytest.mark.parametrize("effects", WRITTEN)
@pytest.mark.parametrize("cluster", ["firm", "shop"])
def test_the_jackknife_is_that_of_refitting_without_each_cluster(effects, cluster):
    data = panel(years=24)
    fit = fl.ols(f"y ~ x + z | {effects}", data, se="CR3", cluster=cluster, weights="w")
    written = f"y ~ x + z + {WRITTEN[effects]}"
    moves = [
        fl.ols(written, data.filter(pl.col(cluster) != g), weights="w", se="classical").coef["x"]
        - fit.coef["x"]
        for g in data[cluster].unique()
    ]
    assert_allclose(fit.se["x"], np.linalg.norm(moves), rtol=1e-7)


def test_one_crossing_effect_is_exact_without_its_dummies(monkeypatch):
    options = {"se": "CR3", "cluster": "shop", "weights": "w"}
    exact = fl.ols("y ~ x | firm[t, u]", panel(), **options).se["x"]
    monkeypatch.setattr(crossing, "MOST_LEVELS", 0)
    assert_allclose(fl.ols("y ~ x | firm[t, u]", panel(), **options).se["x"], exact, rtol=1e-7)


def test_leverage_and_intervals_are_exact_with_one_effect():
    absorbed, written = both("firm[t]", panel(), se="HC3", weights="w")
    assert_allclose(absorbed.se["x"], written.se["x"], rtol=1e-9)
    assert_allclose(absorbed.loo_rmse(), written.loo_rmse(), rtol=1e-9)
    new = panel().with_columns(pl.col("t") * 3)
    one, other = (fit.predict(new) for fit in both("firm[t]", panel(), se="classical"))
    assert_allclose(one["ci_low"], other["ci_low"], rtol=1e-8)
    assert_allclose(one["pi_high"], other["pi_high"], rtol=1e-8)
    assert one["extrapolated"].any()


@pytest.mark.parametrize(("effects", "k"), [("firm[t]", 14), ("firm[t, u] + year", 35)])
def test_cr1_counts_nested_slopes_as_fixest_does(effects, k):
    data = panel()
    cr0, cr1 = (
        fl.ols(f"y ~ x | {effects}", data, se=se, cluster="firm").se["x"] for se in ("CR0", "CR1")
    )
    assert_allclose((cr1 / cr0) ** 2, 12 / 11 * (len(data) - 1) / (len(data) - k))


def test_the_default_errors_of_a_short_panel_do_not_count_nested_slopes():
    data = panel(firms=1200, years=5)
    default, cr3 = (fl.ols("y ~ x | firm[t]", data, cluster="firm", se=se) for se in (None, "CR3"))
    assert_allclose(default.se["x"], cr3.se["x"])


def test_the_cosine_errors_allow_for_the_slopes():
    data = panel(years=40).with_columns(t="year")
    absorbed, written = (
        fit.table().filter(term="x").select("std_error", "p").row(0)
        for fit in both("firm[t]", data, se="HAC", time="year")
    )
    assert_allclose(absorbed, written, rtol=1e-6)


def test_a_nested_test_of_the_slopes():
    def p(small, large):
        small, large = (fl.ols(f"y ~ x {rest}", panel(), se="classical") for rest in (small, large))
        return small.test_nested(large).p

    assert_allclose(p("| firm", "| firm[u]"), p("+ C(firm)", "+ C(firm) * u"))
    with pytest.raises(fl.FitlineError):
        p("| firm[t]", "| firm[u] + year")


def test_instruments():
    absorbed = fl.ols("y ~ 1 | firm[t] + year | x ~ z", panel(), se="classical")
    written = fl.ols("y ~ C(firm) * t + C(year) | x ~ z", panel(), se="classical")
    assert_allclose([absorbed.coef["x"], absorbed.se["x"]], [written.coef["x"], written.se["x"]])


def test_a_level_with_one_value_keeps_its_rows_and_has_no_slope():
    data = panel().with_columns(t=pl.when(pl.col("firm") == 3).then(0.1).otherwise("t"))
    absorbed, written = both("firm[t]", data, se="classical")
    assert_allclose(residuals(absorbed), residuals(written), atol=1e-10)
    assert absorbed.estimate.df_resid == len(data) - 26
    assert absorbed.effects().filter(pl.col("estimate").is_null())["level"].to_list() == ["3"]
    moved = data.filter(firm=3).with_columns(t=0.2)
    assert absorbed.predict(moved)["extrapolated"].all()


def test_effects_rebuild_the_fitted_values():
    data = panel()
    fit = fl.ols("y ~ x | firm[t, u] + year", data)
    own = {name: rows["estimate"].to_numpy() for (name,), rows in fit.effects().group_by("effect")}
    firm, year, x, t, u = (data[name].to_numpy() for name in ("firm", "year", "x", "t", "u"))
    by_firm = own["firm"][firm] + own["firm[t]"][firm] * t + own["firm[u]"][firm] * u
    assert_allclose(
        fit.coef["x"] * x + by_firm + own["year"][year], fit.predict(data)["prediction"]
    )


@pytest.mark.parametrize(
    "moved",
    [
        pl.col("year") + 1_700_000_000_000 + 10**9 * pl.col("firm"),
        (pl.col("year") + 19_000).cast(pl.Date),
        pl.col("year") * 1e-200,
        pl.col("year") * 1e200,
    ],
)
def test_offsets_dates_and_units_cost_no_digits(moved):
    data = panel().with_columns(t=moved)
    one, other = (fl.ols(f"y ~ x | firm[{name}] + year", data) for name in ("year", "t"))
    assert_allclose([other.coef["x"], other.se["x"]], [one.coef["x"], one.se["x"]], rtol=1e-12)


def test_a_calendar_year_and_its_square_and_a_redundant_slope():
    year = pl.col("year")
    data = panel().with_columns(a=year**2, b=year + 2000, c=(year + 2000) ** 2, d=3 * year + 1)
    one, other = (fl.ols(f"y ~ x | firm[{names}]", data) for names in ("year, a", "b, d, c"))
    assert_allclose(residuals(other), residuals(one), atol=1e-11)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(7, 60), st.sampled_from(list(WRITTEN)))
def test_row_order_and_block_size_change_nothing(seed, block_rows, effects):
    data, formula = panel(seed), f"y ~ x | {effects}"
    one = fl.ols(formula, data)
    other = fl.ols(formula, data.sample(fraction=1, shuffle=True, seed=seed), block_rows=block_rows)
    assert_allclose([other.coef["x"], other.se["x"]], [one.coef["x"], one.se["x"]], rtol=1e-8)


def test_sparsely_linked_effects():
    data = panel(firms=40).with_columns(year=pl.col("year") + 3 * pl.col("firm"))
    absorbed, written = both("firm[t] + year", data, se="classical", keep_singletons=True)
    assert_allclose(residuals(absorbed), residuals(written), atol=1e-8)


def test_a_file_with_gaps_and_a_saved_model(tmp_path):
    data = panel().with_columns(t=pl.when(pl.col("u") < 1.5).then("t"))
    data.write_csv(tmp_path / "panel.csv")
    fit = fl.ols("y ~ x | firm[t] + year", tmp_path / "panel.csv", block_rows=20)
    complete = fl.ols("y ~ x | firm[t] + year", data.drop_nulls())
    assert_allclose(fit.se["x"], complete.se["x"])
    assert "firm[t] (12 levels)" in str(fit)
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.predict(data).equals(fit.predict(data))
    assert loaded.effects().equals(fit.effects())


def test_a_predictor_that_the_slopes_explain_is_left_out():
    assert "`t` is left out" in str(fl.ols("y ~ x + t | firm[t]", panel()))


def test_the_check_up_sees_through_the_slopes():
    data = panel(firms=40).with_columns(y=pl.col("y") + 50 * pl.col("t") * pl.col("firm"))
    assert not fl.ols("y ~ x | firm[t] + year", data).check().findings
    bent = data.with_columns(y=pl.col("y") + pl.col("x") ** 2)
    assert "`x`" in fl.ols("y ~ x | firm[t] + year", bent).check().findings[0].message


@pytest.mark.parametrize(
    ("effects", "reason"),
    [
        ("firm[[t]]", "without intercepts"),
        ("firm[log(t)]", "that of a column"),
        ("firm[name]", "is text"),
        ("firm[far]", "infinite in row 1"),
        ("firm[t]^year", "Expected"),
    ],
)
def test_refusals(effects, reason):
    with pytest.raises(fl.FitlineError, match=reason):
        fl.ols(f"y ~ x | {effects}", panel().with_columns(name=pl.lit("a"), far=np.inf))


def test_poisson_is_refused():
    with pytest.raises(fl.FitlineError, match="cannot absorb slopes"):
        fl.fit("w ~ x | firm[t]", panel(), method="poisson")

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.estimators.absorbing import cells

TWO_WAY = "y ~ x + z | firm + year"


def panel(n=500, firms=20, years=6, level=1.0, seed=0):
    """Synthetic overdispersed counts."""
    rng = np.random.default_rng(seed)
    firm, year, kind = (rng.integers(count, size=n) for count in (firms, years, 3))
    x, z = rng.normal(size=(2, n)) + np.sin(firm)
    exposure = rng.uniform(0.5, 2, n)
    mean = exposure * np.exp(level + 0.4 * x - 0.2 * z + np.cos(firm) + 0.1 * year + 0.2 * kind)
    columns = {"x": x, "z": z, "firm": firm, "year": year, "kind": kind, "exposure": exposure}
    y = rng.poisson(mean * rng.gamma(2, 0.5, n))
    return pl.DataFrame({"y": y, "w": rng.integers(1, 4, n), **columns})


def assert_same_slopes(fit, other, rel=1e-8):
    for name in fit.coef:
        assert fit.coef[name] == pytest.approx(other.coef[name], rel=rel)
        assert fit.se[name] == pytest.approx(other.se[name], rel=rel)


def notes_of(fit):
    return " ".join(fit.notes)


@pytest.mark.parametrize("effects", [["firm"], ["year", "firm"], ["year", "firm", "kind"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_it_agrees_with_statsmodels_on_the_dummies(effects, weights):
    data = panel()
    formula = f"y ~ x + z + offset(log(exposure)) | {' + '.join(effects)}"
    counted = {"weights": weights, "weight_type": "frequency"} if weights else {}
    fit = fl.poisson(formula, data, se="classical", **counted)
    theirs = smf.glm(
        "y ~ x + z + " + " + ".join(f"C({name})" for name in effects),
        data.to_pandas(),
        family=sm.families.Poisson(),
        exposure=data["exposure"].to_numpy(),
        freq_weights=data[weights].to_numpy() if weights else None,
    ).fit(tol=1e-13)
    for name in ("x", "z"):
        assert fit.coef[name] == pytest.approx(theirs.params[name], rel=1e-9)
        assert fit.se[name] == pytest.approx(theirs.bse[name], rel=1e-7)
    assert fit.stats.deviance == pytest.approx(theirs.deviance, rel=1e-10)
    assert fit.stats.loglik == pytest.approx(theirs.llf, rel=1e-10)
    assert fit.stats.aic == pytest.approx(theirs.aic, rel=1e-10)
    assert fit.stats.df_resid == theirs.df_resid
    np.testing.assert_allclose(fit.predict(data)["prediction"], theirs.fittedvalues, rtol=1e-8)


@pytest.mark.parametrize("kind", ["CR0", "CR2", "CR3"])
@pytest.mark.parametrize("weight_type", ["precision", "frequency"])
def test_clustered_errors_are_those_of_the_dummies(kind, weight_type):
    options = {"cluster": "firm", "se": kind, "weights": "w", "weight_type": weight_type}
    assert_same_slopes(
        fl.poisson(TWO_WAY, panel(), **options),
        fl.poisson("y ~ x + z + C(firm) + C(year)", panel(), **options),
        rel=1e-7,
    )


def test_one_effect_has_exact_leverage():
    fits = (fl.poisson(f, panel(), se="HC3") for f in ("y ~ x | firm", "y ~ x + C(firm)"))
    assert_same_slopes(*fits)


def test_frequency_weights_are_repeated_rows():
    data = panel()
    repeated = data[np.repeat(np.arange(len(data)), data["w"])]
    counted = fl.poisson(TWO_WAY, data, weights="w", weight_type="frequency", cluster="firm")
    assert_same_slopes(counted, fl.poisson(TWO_WAY, repeated, cluster="firm"))


def with_rows(data, rows):
    added = pl.DataFrame(rows, schema=["y", "firm", "year"], orient="row")
    added = added.with_columns(x=pl.int_range(len(rows)) / 7, z=0.5)
    return pl.concat([data, added], how="diagonal_relaxed")


def test_levels_of_zeros_and_singletons_are_dropped_in_turn():
    # Firm 90 has only zeros. That leaves year 50 one row, whose going leaves firm 91 only zeros.
    data = with_rows(panel(), [(0, 90, 50), (0, 90, 1), (3, 91, 50), (0, 91, 1), (0, 91, 2)])
    fit = fl.poisson(TWO_WAY, data, se="CR1")
    assert_same_slopes(fit, fl.poisson(TWO_WAY, panel(), se="CR1"))
    assert (fit.stats.n, fit.stats.n_dropped) == (500, 5)
    assert "all zero: rows 501, 502, 504 and 505" in notes_of(fit)
    assert "(singletons): row 503" in notes_of(fit)


def test_kept_singletons_do_not_keep_levels_of_zeros():
    data = with_rows(panel(), [(0, 90, 1), (3, 91, 2)])
    assert fl.poisson(TWO_WAY, data, keep_singletons=True, se="CR0").stats.n == 501


def test_zeros_that_two_effects_separate_are_dropped():
    # Firms 90 and 91 meet the others only in a zero, whose mean can vanish at no cost.
    apart = [(2, 90, 50), (1, 90, 51), (4, 91, 50), (3, 91, 51)]
    fit = fl.poisson(TWO_WAY, with_rows(panel(), [*apart, (0, 90, 1)]), se="CR1")
    assert_same_slopes(fit, fl.poisson(TWO_WAY, with_rows(panel(), apart), se="CR1"))
    assert "predict perfectly: row 505" in notes_of(fit)
    both_ways = with_rows(panel(), [*apart, (0, 90, 1), (0, 1, 50)])
    assert fl.poisson(TWO_WAY, both_ways, se="CR1").stats.n_dropped == 0


@pytest.mark.parametrize("term", ["d", "I(d + firm)"])
def test_separation_by_a_predictor_is_named(term):
    data = panel().with_columns(d=((pl.col("y") == 0) & (pl.col("z") > 0)).cast(float))
    with pytest.raises(fl.FitlineError, match="separat") as refusal:
        fl.poisson(f"y ~ x + {term} | firm + year", data)
    assert f"`{term}`" in str(refusal.value) and "`x`" not in str(refusal.value)


def test_columns_that_the_effects_account_for_are_left_out():
    fit = fl.poisson("y ~ x + z + I(firm + 2 * year) + I(x + year) | firm + year", panel())
    assert_same_slopes(fl.poisson(TWO_WAY, panel()), fit)
    assert "the absorbed effects account for all of it" in notes_of(fit)


def test_a_negative_count_is_refused_even_in_a_singleton():
    with pytest.raises(fl.FitlineError, match="row 501"):
        fl.poisson(TWO_WAY, with_rows(panel(), [(-1, 90, 1)]))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    block_rows=st.integers(90, 600),
    unit=st.sampled_from([1e-9, 1.0, 1e9]),
    counts_unit=st.sampled_from([1e-6, 1.0, 1e9]),
)
def test_order_blocks_and_units_change_nothing(seed, block_rows, unit, counts_unit):
    data = panel(firms=90, level=-0.5, seed=seed)
    changed = data.sample(fraction=1, shuffle=True, seed=seed).with_columns(
        x=(pl.col("x") + 1e4) * unit, y=pl.col("y") * counts_unit
    )
    fit = fl.poisson(TWO_WAY, data)
    other = fl.poisson("y ~ x + z | year + firm", changed, block_rows=block_rows)
    assert other.stats.n == fit.stats.n
    assert other.coef["x"] * unit == pytest.approx(fit.coef["x"], rel=1e-8)
    assert other.se["x"] * unit == pytest.approx(fit.se["x"], rel=1e-7)


@pytest.mark.parametrize("firms", [20, 150])
def test_merging_cells_changes_nothing(monkeypatch, firms):
    data = with_rows(panel(firms=firms), [(0, 900, 1), (0, 900, 1), (2, 901, 2)])
    whole = fl.poisson(TWO_WAY, data)
    monkeypatch.setattr(cells, "MERGE_FROM", 0)
    assert_same_slopes(whole.refit(block_rows=100), whole)


def test_a_file_with_gaps_and_a_filter_gives_the_same_fit(tmp_path):
    data = panel(firms=90, level=-0.5).with_columns(x=pl.when(pl.col("z") < 2).then("x"))
    data.write_parquet(tmp_path / "panel.parquet")
    fit = fl.poisson(TWO_WAY, tmp_path / "panel.parquet", where="kind > 0", block_rows=100)
    assert_same_slopes(fit, fl.poisson(TWO_WAY, data.drop_nulls().filter(pl.col("kind") > 0)))


def test_weakly_linked_effects_converge():
    rng = np.random.default_rng(1)
    firm = np.repeat(np.arange(80), 6)
    year, x = firm + np.tile([0, 0, 0, 1, 1, 1], 80), rng.normal(size=480)
    data = {"y": 1 + rng.poisson(np.exp(x + year / 20)), "x": x, "firm": firm, "year": year}
    formulas = ("y ~ x | firm + year", "y ~ x + C(firm) + C(year)")
    assert_same_slopes(*(fl.poisson(formula, data, se="HC0") for formula in formulas))


def test_effects_rebuild_the_predictions_which_survive_saving(tmp_path):
    data = panel()
    fit = fl.poisson(TWO_WAY, data)
    linear = fit.coef["x"] * data["x"].to_numpy() + fit.coef["z"] * data["z"].to_numpy()
    for name in ("firm", "year"):
        own = fit.effects().filter(pl.col("effect") == name)["estimate"].to_numpy()
        linear += own[data[name].to_numpy()]
    predicted = fit.predict(data)
    np.testing.assert_allclose(predicted["prediction"], np.exp(linear), rtol=1e-10)
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.predict(data).equals(predicted)
    assert loaded.score(data) == fit.score(data)


def test_it_agrees_with_fixest():
    # fepois(y ~ x + z | firm + year, cluster = ~firm, weights = ~w), in fixest 0.14.2
    fit = fl.poisson(TWO_WAY, panel(firms=90, level=-1.5), weights="w", cluster="firm", se="CR1")
    assert fit.stats.n == 423
    assert fit.coef == pytest.approx({"x": 0.3005501622022, "z": -0.3142539728421}, rel=1e-10)
    assert fit.se == pytest.approx({"x": 0.0736981952944, "z": 0.0862811311240}, rel=1e-7)


def test_dask_gives_the_same_fit(tmp_path):
    distributed = pytest.importorskip("distributed")
    data = panel(firms=90, level=-1.5)
    for number, part in enumerate(data.iter_slices(250)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    local = fl.poisson(TWO_WAY, data, se="CR1")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        fit = fl.poisson(TWO_WAY, str(tmp_path / "*.parquet"), se="CR1", client=client)
        assert_same_slopes(fit, local)


def test_separation_beyond_the_solvers_precision_is_still_refused():
    # A linear programme shows that `x` and `d` separate seven zeros beyond what the effects do.
    rng = np.random.default_rng(141)
    n, count = rng.choice([40, 100, 300]), rng.integers(1, 4)
    data = {name: rng.integers(rng.integers(2, n // 4), size=n) for name in "abc"[:count]}
    x, d = rng.standard_t(rng.choice([2, 30]), n), rng.random(n) < rng.choice([0.04, 0.4])
    linear = rng.choice([-2, 0, 6]) + 0.5 * x.clip(-15, 15)
    linear += sum(rng.normal(size=n)[codes] * rng.choice([0.5, 3]) for codes in data.values())
    data |= {"y": rng.poisson(np.exp(linear) * rng.gamma(1, 1, n)), "x": x, "d": d + data["a"]}
    with pytest.raises(fl.FitlineError, match=r"separation|did not converge"):
        fl.poisson("y ~ x + d | a + b + c", data, se="HC0", keep_singletons=True)

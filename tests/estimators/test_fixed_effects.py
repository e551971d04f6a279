import numpy as np
import polars as pl
import pytest
from reference import assert_matches, fit_case, results

import fitline as fl
from fitline.estimators.absorbing import cells
from fitline.numerics import absorbing, tuning


def panel(n=600, workers=60, firms=12, seed=0):
    rng = np.random.default_rng(seed)
    worker, firm, year = (
        rng.integers(workers, size=n),
        rng.integers(firms, size=n),
        rng.integers(4, size=n),
    )
    x, z = rng.normal(size=(2, n)) + 0.1 * worker
    y = 2 * x - z + np.sin(worker) + np.cos(firm) + year + rng.normal(size=n)
    return pl.DataFrame(
        {
            "y": y,
            "x": x,
            "z": z,
            "worker": worker,
            "firm": firm,
            "year": year,
            "w": rng.uniform(0.5, 3, n),
        }
    )


def assert_same_slopes(absorbed, dummies):
    for name in absorbed.coef:
        assert absorbed.coef[name] == pytest.approx(dummies.coef[name], rel=1e-9)
        assert absorbed.se[name] == pytest.approx(dummies.se[name], rel=1e-9)


@pytest.mark.parametrize("effects", [["worker"], ["worker", "firm"], ["year", "worker", "firm"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_absorbing_equals_writing_out_the_dummies(effects, weights):
    data, options = panel(), {"se": "classical", "weights": weights}
    absorbed = fl.ols(f"y ~ x + z | {' + '.join(effects)}", data, **options)
    dummies = fl.ols("y ~ x + z + " + " + ".join(f"C({name})" for name in effects), data, **options)
    assert_same_slopes(absorbed, dummies)
    for name in ("r2", "adj_r2", "sigma", "mae", "loglik", "aic", "df_resid"):
        assert getattr(absorbed.stats, name) == pytest.approx(
            getattr(dummies.stats, name), rel=1e-9
        )
    np.testing.assert_allclose(
        absorbed.predict(data)["prediction"], dummies.predict(data)["prediction"], atol=1e-9
    )


def test_one_effect_has_exact_leverage_and_intervals():
    data = panel()
    absorbed, dummies = (
        fl.ols(f, data, se="HC3", weights="w") for f in ("y ~ x | worker", "y ~ x + C(worker)")
    )
    assert_same_slopes(absorbed, dummies)
    assert absorbed.loo_rmse() == pytest.approx(dummies.loo_rmse(), rel=1e-10)
    ours, theirs = (
        fit.with_se("classical").predict(data).drop("extrapolated", "note")
        for fit in (absorbed, dummies)
    )
    np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), atol=1e-9)


def test_the_default_leaves_out_one_unit_at_a_time():
    data = panel(workers=15)
    fit = fl.ols("y ~ x | worker", data)
    without = [
        fl.ols("y ~ x + C(worker)", data.filter(pl.col("worker") != w), se="classical").coef["x"]
        for w in range(15)
    ]
    assert fit.se["x"] == pytest.approx(np.linalg.norm(np.array(without) - fit.coef["x"]), rel=1e-9)


@pytest.mark.parametrize(
    ("effects", "clusters"),
    [
        ("worker + firm", ("worker", "firm")),
        ("year + worker", ("worker",)),
        ("firm + worker", ("worker", "firm")),
        ("year", ()),
    ],
)
def test_the_default_clusters_include_the_units_in_any_order(effects, clusters):
    assert fl.ols(f"y ~ x | {effects}", panel()).errors.chosen.cluster == clusters


def test_a_crossed_effect_has_a_level_for_each_pair():
    data = panel().with_columns(pair=pl.format("{}/{}", "firm", "year"))
    fits = (fl.ols(f"y ~ x | {effect}", data, se="CR3") for effect in ("firm^year", "pair"))
    assert_same_slopes(*fits)


def chain(firms=150, seed=1):
    """Firms in a line, each linked to the next by one worker who moves."""
    rng = np.random.default_rng(seed)
    worker = np.repeat(np.arange(firms - 1), 4)
    firm = worker + np.tile([0, 0, 1, 1], firms - 1)
    x = rng.normal(size=len(firm)) + firm
    return {"y": x + firm**0.5 + rng.normal(size=len(x)), "x": x, "worker": worker, "firm": firm}


def test_weakly_linked_effects_converge():
    data = chain()
    assert_same_slopes(
        fl.ols("y ~ x | worker + firm", data, se="classical"),
        fl.ols("y ~ x + C(worker) + C(firm)", data, se="classical"),
    )


@pytest.mark.parametrize("formula", ["y ~ x | worker + firm", "y ~ x * z + year | worker + firm"])
def test_kernels_and_threads_change_nothing(monkeypatch, formula):
    tuning.load()
    monkeypatch.setattr(absorbing, "SHARED_FROM", 0)
    fits = []
    for shortest in (0, np.inf):
        monkeypatch.setattr(tuning, "SHORTEST_BLOCK", shortest)
        fits.append(fl.ols(formula, panel(), weights="w"))
    assert_same_slopes(*fits)


def test_failure_to_converge_is_a_refusal(monkeypatch):
    monkeypatch.setattr(absorbing, "LARGEST_COMPLEMENT", 0)
    monkeypatch.setattr(absorbing, "MOST_STEPS", 3)
    with pytest.raises(fl.FitlineError, match="did not converge"):
        fl.ols("y ~ x | worker + firm", chain())


def test_repeated_cells_are_merged_without_changing_the_fit(monkeypatch):
    whole = fl.ols("y ~ x | worker + firm + year", panel(), weights="w")
    monkeypatch.setattr(cells, "MERGE_FROM", 0)
    assert_same_slopes(whole.refit(block_rows=50), whole)


def test_singletons_are_dropped_until_none_is_left():
    data = panel()
    # Row 601 is its worker's only row; without it, row 602 is its firm's only row.
    extra = data.head(2).with_columns(worker=pl.Series([900, 0]), firm=pl.Series([77, 77]))
    fit = fl.ols("y ~ x | worker + firm", pl.concat([data, extra]))
    assert fit.stats.n_dropped == 2
    assert "rows 601 and 602" in fit.notes[0]
    assert_same_slopes(fit, fl.ols("y ~ x | worker + firm", data))


def test_an_absorbed_predictor_is_named():
    data = panel().with_columns(age=pl.col("year") - pl.col("worker") * 0.1 + 1e6)
    fit = fl.ols("y ~ x + age | worker + year", data)
    assert list(fit.coef) == ["x"]
    assert "`age` is left out: the absorbed effects" in fit.notes[0]


def test_effects_alone_can_be_fitted():
    data = panel()
    means = data.group_by("firm").agg(pl.col("y").mean()).sort("firm")["y"]
    fit = fl.ols("y ~ 1 | firm", data)
    np.testing.assert_allclose(fit.effects()["estimate"], means)
    assert "absorbing firm (12 levels)" in str(fit)


def test_a_pair_of_levels_never_linked_is_marked():
    data = panel().with_columns(firm=pl.col("firm") % 3 + 3 * (pl.col("worker") >= 30))
    new = {"x": [3.0, 3.0], "worker": [29, 29], "firm": [0, 5]}
    assert fl.ols("y ~ x | worker + firm", data).predict(new)["extrapolated"].to_list() == [
        False,
        True,
    ]


def test_thousands_of_levels_are_absorbed_and_refused_as_dummies():
    data = panel(n=40_000, workers=8000)
    centred = data.with_columns(pl.col("x", "y") - pl.col("x", "y").mean().over("worker"))
    slope = (centred["x"] * centred["y"]).sum() / (centred["x"] ** 2).sum()
    assert fl.ols("y ~ x | worker", data).coef["x"] == pytest.approx(slope, rel=1e-11)
    with pytest.raises(
        fl.FitlineError, match=rf"C\(worker\)` has {data['worker'].n_unique():,} levels"
    ):
        fl.ols("y ~ x + C(worker)", data)


@pytest.mark.parametrize(("case", "result"), results("effects", "fixed_effects"))
def test_effects_match_fixest(case, result):
    effects = fit_case(case).effects()
    assert_matches(dict(zip(effects["level"], effects["estimate"], strict=True)), result["value"])


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_three_sparse_effects_converge_under_very_unequal_weights(seed):
    rng = np.random.default_rng(seed)
    data = {name: rng.integers(size, size=300) for name, size in {"a": 70, "b": 50, "c": 4}.items()}
    data |= dict(zip("xy", rng.normal(size=(2, 300)), strict=True))
    data["w"] = np.exp(4 * rng.normal(size=300))
    options = {"weights": "w", "se": "classical"}
    absorbed = fl.ols("y ~ x | a + b + c", data, **options)
    dummies = fl.ols("y ~ x + C(a) + C(b) + C(c)", data, **options)
    assert absorbed.coef["x"] == pytest.approx(dummies.coef["x"], rel=1e-9)

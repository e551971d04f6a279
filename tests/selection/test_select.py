"""Choosing terms, against a fit of every subset."""

import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.cli import commands

TERMS = ["a", "b", "total", "g", "h", "a:b", "a:g"]


def sample(seed, n=70):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    g = rng.integers(4, size=n)
    h = np.where(g == 0, 0, rng.integers(1, 3, size=n))  # one of its columns repeats g's
    y = rng.normal(size=4) @ [a, a * b, g == 1, h == 2] / 2 + noise
    columns = {"a": a, "b": a + b, "total": 2 * a + b, "g": g.astype(str), "h": h.astype(str)}
    letters = {name: np.char.add("L", columns[name]) for name in "gh"}
    return pl.DataFrame(
        columns | letters | {"y": y, "w": rng.uniform(1, 3, n), "k": np.arange(n) % 3}
    )


def every_subset(terms):
    for size in range(len(terms) + 1):
        for kept in combinations(terms, size):
            if all(part in kept for term in kept for part in term.split(":")):
                yield kept


def formula_of(terms):
    return f"y ~ {' + '.join(terms) or 1}"


def columns_of(data, terms):
    def coded(name):
        own = data[name]
        return own.to_dummies().to_numpy() if own.dtype == pl.String else own.to_numpy()[:, None]

    blocks = [np.ones((data.height, 1))]
    for term in terms:
        first, *other = map(coded, term.split(":"))
        blocks.append(first * other[0] if other else first)
    return np.hstack(blocks)


def best_of_each_size(data, terms):
    """By size: the residual sum of squares, and the terms."""
    best, y = {}, data["y"].to_numpy()
    for kept in every_subset(terms):
        X = columns_of(data, kept)
        coef, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-10)
        best[rank - 1] = min(best.get(rank - 1, (np.inf,)), (((y - X @ coef) ** 2).sum(), kept))
    return best


@pytest.mark.parametrize("seed", range(5))
def test_each_size_is_the_best_of_all_subsets(seed):
    data = sample(seed)
    best = best_of_each_size(data, TERMS)
    found = fl.select(formula_of(TERMS), data, criterion="bic").subsets()
    for size, (rss, _) in best.items():
        least = min(own for smaller, (own, _) in best.items() if smaller <= size)
        r2 = found.filter(pl.col("size") <= size)["r2"].max()
        assert r2 == pytest.approx(1 - least / best[0][0], abs=1e-10) and rss >= least
    assert set(map(tuple, found["terms"].to_list())) <= set(every_subset(TERMS))


def test_the_search_finds_a_pair_that_stepwise_misses():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 20))
    X[:, 19] = X[:, 18] + rng.normal(size=200) / 100
    y = 100 * (X[:, 19] - X[:, 18]) + X[:, :10].sum(axis=1) / 4
    found = fl.select("y ~ .", pl.DataFrame(X).with_columns(y=y), criterion="aic").subsets()
    assert found["terms"][2].to_list() == ["column_18", "column_19"]
    assert found.filter("chosen")["size"].item() == 12


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_the_criterion_is_that_of_the_fit(criterion, options):
    data, terms = sample(1), ["a", "b", "g", "a:b"]
    fit = fl.select(formula_of(terms), data, criterion=criterion, **options)
    fits = (fl.ols(formula_of(kept), data, **options) for kept in every_subset(terms))
    least = min(getattr(own.stats, criterion) for own in fits)
    assert [fit.subsets()["score"].min(), getattr(fit.stats, criterion)] == pytest.approx(
        [least] * 2
    )


def test_each_fold_searches_its_own_rows():
    data, terms = sample(2), ["a", "b", "w", "a:b"]
    squares = np.zeros(5)
    for fold in range(3):
        training, own = data.filter(pl.col("k") != fold), data.filter(k=fold)
        for size, (_, kept) in best_of_each_size(training, terms).items():
            coef = np.linalg.lstsq(columns_of(training, kept), training["y"].to_numpy())[0]
            squares[size] += ((own["y"].to_numpy() - columns_of(own, kept) @ coef) ** 2).sum()
    found = fl.select(formula_of(terms), data, folds="k").subsets()
    assert found["score"].to_list() == pytest.approx(np.sqrt(squares / 70))
    assert found["chosen"].arg_max() == squares.argmin()


def test_a_stepwise_search_finds_the_terms_that_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 40)) + rng.normal(size=(1000, 1))
    X[:, 0] = X[:, 5] + X[:, 30] + rng.normal(size=1000) / 2  # enters first, and must leave
    data = pl.DataFrame(X).with_columns(y=X[:, 5] + X[:, 30] + rng.normal(size=1000))
    fit = fl.select("y ~ .", data, criterion="bic")
    assert fit.formula == "y ~ column_5 + column_30" and not fit.request.selection.exact


def test_noise_is_not_predicted():
    r2 = []
    for seed in range(8):
        data = pl.DataFrame(np.random.default_rng(seed).normal(size=(50, 16)))
        r2.append(fl.select("column_0 ~ .", data, criterion="aic").cross_validate(5).r2)
    assert np.mean(r2) < -0.1


def test_a_filled_column_brings_its_indicator():
    data = sample(3, 200).with_columns(y=pl.col("y") + 5 * (pl.col("w") > 2.5))
    data = data.with_columns(pl.when(pl.col("w") <= 2.5).then("b").alias("b"))
    fit = fl.select("y ~ a + b + g", data, criterion="bic", impute=True)
    assert fit.coef["missing(b)"] == pytest.approx(5, abs=0.6)
    assert fit.subsets().filter("chosen")["r2"].item() == pytest.approx(fit.stats.r2)
    assert fit.cross_validate(3).r2 > 0.6


@settings(max_examples=4)
@given(st.integers(20, 60), st.sampled_from([1e-8, 1e8]))
def test_order_blocks_and_units_do_not_matter(block_rows, unit):
    data, formula = sample(4), "y ~ a * b + g"
    other = data.sample(fraction=1, shuffle=True, seed=block_rows).with_columns(pl.col("a") * unit)
    found = fl.select(formula, other, folds="k", block_rows=block_rows).subsets()
    expected = fl.select(formula, data, folds="k").subsets()
    assert found["terms"].equals(expected["terms"])
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-8)


def test_no_p_value_until_a_refit(tmp_path):
    data = sample(0, 300)
    fit = fl.select("y ~ a * b + w + offset(k / 10)", data)
    fit.save(tmp_path / "model.json")
    for own in (fit, fit.with_se("HC1"), fl.load(tmp_path / "model.json")):
        assert own.request.selection == fit.request.selection
        assert own.table()["p"].is_null().all() and np.isnan(own.stats.f_p)
        assert all(term["p"] is None for term in own.to_dict()["terms"])
        for refused in (own.anova, own.bootstrap, lambda own=own: own.test("a = 0")):
            with pytest.raises(fl.FitlineError, match="refit"):
                refused()
    assert fit.formula.endswith("offset(k / 10)")
    assert fit.refit().request.selection is None
    assert fit.refit().table().equals(fl.ols(fit.formula, data).table())


def test_the_command(tmp_path):
    sample(0, 300).write_csv(path := tmp_path / "rows.csv")
    words = ["select", str(path), "y ~ a * b + w", "--criterion", "bic", "--cross-validate"]
    found = json.loads(CliRunner().invoke(commands, [*words, "--json"]).output)
    fit = fl.select("y ~ a * b + w", path, criterion="bic")
    assert found["coef"] == fit.coef and found["selection"]["sizes"] == fit.subsets().to_dicts()
    assert found["cross_validate"]["rmse"] == fit.cross_validate().rmse
    assert "BIC chose" in CliRunner().invoke(commands, words).output


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ a", {"criterion": "r2"}, "criterion"),
        ("y ~ a", {"by": "g"}, "not an option of select"),
        ("y ~ a | b ~ w", {}, "instruments"),
        ("y ~ 0 + g + h", {}, "intercept"),
        ("y ~ a + C(w)", {}, "lasso"),
    ],
)
def test_refusals(formula, options, cause):
    with pytest.raises(fl.FitlineError, match=cause):
        fl.select(formula, sample(0), **options)


@pytest.mark.parametrize("criterion", ["bic", "cv"])
@pytest.mark.parametrize("effects", ["firm", "firm + year", "firm[year]"])
def test_a_column_that_the_effects_absorb_is_never_chosen(effects, criterion):
    """All that is left of it is rounding error, which must not stand in for a real term."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        firm, year = np.divmod(np.flatnonzero(rng.random(90) > 0.2), 9)
        x, z, noise = rng.normal(size=(3, len(firm)))
        rows = {"firm": firm, "year": year, "x": x, "z": z, "y": x + noise}
        rows |= {f"fixed{j}": rng.normal(size=10)[firm] for j in range(6)}
        found, plain = (
            fl.select(f"y ~ {terms} | {effects}", rows, criterion=criterion).request.selection
            for terms in (". - firm - year", "x + z")
        )
        assert [own.terms for own in found.models] == [own.terms for own in plain.models]
        assert [own.score for own in found.models] == pytest.approx([o.score for o in plain.models])

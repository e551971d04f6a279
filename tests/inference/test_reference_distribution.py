"""The default p-values and intervals, against Hansen's definitions written with n-by-n matrices."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fitline as fl
from fitline.inference.covariances import crossing, one_way, row_jackknife
from fitline.numerics.tails import t_criticals


class Jackknife:
    """V = Σ (b₍g₎ - b)(b₍g₎ - b)ᵀ for whitened X and y, and its moments under equal variance."""

    def __init__(self, X, y, clusters=None, power=1):
        self.pull = np.linalg.pinv(X)
        self.M = np.eye(len(X)) - X @ self.pull
        self.coef, self.e = self.pull @ y, self.M @ y
        clusters = np.arange(len(X)) if clusters is None else clusters
        self.weights = []  # each cluster's score is its matrix times the errors
        for g in np.unique(clusters):
            own = clusters == g
            values, vectors = np.linalg.eigh(self.M[own][:, own])
            stretch = np.where(values > 1e-9, values, np.inf) ** -power
            self.weights.append(self.pull[:, own] @ (vectors * stretch) @ vectors.T @ self.M[own])
        self.weights = np.array(self.weights)
        scores = self.weights @ y
        self.V = scores.T @ scores

    def padded(self, c):
        c = np.atleast_2d(c)
        return np.pad(c, ((0, 0), (0, len(self.coef) - c.shape[1])))

    def row(self, c):
        """The error, p, half the interval and df of the combination c."""
        (c,) = self.padded(c)
        B = (c @ self.weights).T @ (c @ self.weights)
        a = np.sqrt(B.trace() / ((c @ self.pull) ** 2).sum())
        error, df = np.sqrt(c @ self.V @ c), B.trace() ** 2 / (B * B).sum()
        p = 2 * stats.t.sf(abs(c @ self.coef) * a / error, df)
        return error, p, stats.t.ppf(0.975, df) * error / a, df

    def joint_df(self, C):
        """Of the Wishart matrix that has the same total variance."""
        weights = self.padded(C) @ self.weights
        mean = np.einsum("gsi,gti->st", weights, weights)
        weights = np.linalg.inv(np.linalg.cholesky(mean)) @ weights
        B = np.einsum("gsi,gtj->stij", weights, weights)
        return len(C) * (len(C) + 1) / ((B * B).sum() + np.einsum("stij,stji->", B, B))


def rows_of(fit):
    table = fit.table()
    margin = (table["ci_high"] - table["ci_low"]) / 2
    return np.column_stack([table["std_error"], table["p"], margin, table["df"]])


def panel(seed=0, firms=9, years=7, keep=0.85):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.flatnonzero(rng.random(firms * years) < keep), years)
    x, z, y, w = rng.normal(size=(4, len(firm)))
    return {"firm": firm, "year": year, "x": np.exp(x), "z": z, "y": y + z / 2, "w": np.exp(w / 2)}


def matrix(data, *effects, weighted=False):
    dummies = [data[name][:, None] == np.unique(data[name]) for name in effects]
    lead = [] if effects else [np.ones(len(data["y"]))]
    X = np.column_stack([*lead, data["x"], data["z"], *dummies])
    root = np.sqrt(data["w"]) if weighted else np.ones(len(X))
    return X * root[:, None], data["y"] * root


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_table_tests_and_predictions(cluster, weighted, tmp_path):
    data = panel()
    dense = Jackknife(*matrix(data, weighted=weighted), data[cluster] if cluster else None)
    fit = fl.ols("y ~ x + z", data, cluster=cluster, weights="w" if weighted else None)
    fit.save(tmp_path / "model.json")
    for model in (fit, fl.load(tmp_path / "model.json")):
        np.testing.assert_allclose(rows_of(model), [dense.row(c) for c in np.eye(3)], rtol=1e-9)
        test = model.test("x = 2 * z")
        found = test.std_error, test.p, test.ci_high - test.estimate, test.df_resid
        assert found == pytest.approx(dense.row([0, 1, -2]), rel=1e-9)
        new = model.predict({"x": [4.0], "z": [-1.0]})
        assert (new["ci_high"] - new["prediction"])[0] == pytest.approx(dense.row([1, 4, -1])[2])
        assert model.test("x", "z").df_resid + 1 == pytest.approx(dense.joint_df(np.eye(3)[1:]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("effects", [("firm", "year"), ("year",), ("firm",)])
@pytest.mark.parametrize("cluster", ["firm", "pairs"])
def test_absorbed_effects_count_as_their_dummies_would(cluster, effects, weighted):
    data = panel(1)
    data["pairs"] = np.arange(len(data["y"])) // 2
    X, y = matrix(data, *effects, weighted=weighted)
    formula, weights = f"y ~ x + z | {' + '.join(effects)}", "w" if weighted else None
    fit = fl.ols(formula, data, cluster=cluster, weights=weights)
    dense = Jackknife(X, y, data[cluster])
    np.testing.assert_allclose(rows_of(fit), [dense.row(c) for c in np.eye(2)], rtol=1e-8)
    for kind, power in [("CR2", 0.5), ("CR3", 1)]:
        errors = np.sqrt(Jackknife(X, y, data[cluster], power).V.diagonal()[:2])
        np.testing.assert_allclose(list(fit.with_se(kind).se.values()), errors, rtol=1e-8)
    assert fit.errors.conventional.meat == pytest.approx(fit.with_se("CR1").errors.chosen.meat)


@pytest.mark.parametrize(("effects", "keep"), [(("year",), 0.8), (("firm", "year"), 1)])
def test_too_many_dummies_are_exact_for_one_effect_or_a_balanced_panel(effects, keep, monkeypatch):
    monkeypatch.setattr(crossing, "MOST_LEVELS", 0)
    data = panel(2, keep=keep)
    fit = fl.ols(f"y ~ x + z | {' + '.join(effects)}", data, cluster="firm")
    dense = Jackknife(*matrix(data, *effects), data["firm"])
    expected = np.array([dense.row(c) for c in np.eye(2)])
    assert fit.errors.chosen.kind == "CR3-approx"
    np.testing.assert_allclose(rows_of(fit)[:, 0], expected[:, 0], rtol=1e-8)
    widening = rows_of(fit)[:, 2] / expected[:, 2]  # the degrees of freedom are approximate
    assert (widening >= 1).all() and (widening < 1.1).all()
    assert fit.errors.conventional.meat == pytest.approx(fit.with_se("CR1").errors.chosen.meat)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_bound_for_wide_fits_errs_on_the_safe_side(cluster, monkeypatch):
    exact = fl.ols("y ~ x + z", panel(firms=40), cluster=cluster).table()["df"]
    monkeypatch.setattr(row_jackknife, "EXACT_WORK", 0)
    monkeypatch.setattr(one_way, "MOST_HELD", 0)
    bound = fl.ols("y ~ x + z", panel(firms=40), cluster=cluster).table()["df"]
    assert (bound <= exact).all() and (bound > 0.75 * exact).all()


def test_a_balanced_design_gets_the_classical_test():
    runs = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    data = dict(zip("abcd", runs.T, strict=True), y=np.random.default_rng(0).normal(size=16))
    fit = fl.ols("y ~ (a + b + c + d)^2", data)
    np.testing.assert_allclose(rows_of(fit)[:, 1:], rows_of(fit.with_se("classical"))[:, 1:])
    assert fit.se == pytest.approx(fit.with_se("HC3").se)


def test_a_paired_trial_gets_the_paired_t_test():
    rng = np.random.default_rng(0)
    i, y = np.arange(40), rng.normal(size=40)
    data = {"x": i % 2, "y": y, "pair": i // 2, "id": i}
    for cluster in ("id", "pair", None):
        p = fl.ols("y ~ x | pair", data, cluster=cluster).table()["p"][0]
        assert p == pytest.approx(stats.ttest_rel(y[1::2], y[::2]).pvalue)


def test_a_named_kind_keeps_the_textbook_interval():
    fit = fl.ols("y ~ x + z", panel(), se="HC3")
    error, _, margin, df = rows_of(fit).T
    assert set(df) == {fit.stats.df_resid}
    np.testing.assert_allclose(margin, stats.t.ppf(0.975, df) * error)


def test_a_large_fit_adjusts_only_for_rows_of_some_leverage():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=20_000), "d": np.arange(20_000) < 3, "y": rng.normal(size=20_000)}
    assert not fl.ols("y ~ x", data).errors.chosen.is_adjusted
    assert fl.ols("y ~ x + d", data).table()["df"][2] == pytest.approx(2, rel=0.01)


def test_a_row_of_leverage_one_borrows_the_pooled_variance():
    y = np.random.default_rng(0).normal(size=21)
    fit = fl.ols("y ~ g", {"g": ["a"] + ["b"] * 20, "y": y})
    assert rows_of(fit)[0] == pytest.approx(rows_of(fit.with_se("classical"))[0])
    assert rows_of(fit)[1, 1] == pytest.approx(stats.ttest_ind(y[:1], y[1:]).pvalue)
    assert "row 1 (leverage 1)" in fit.notes[0]


def test_rows_that_agree_leave_no_zero_error():
    data = {"g": list("aaabbbccc"), "y": [0, 0, 0, 1, 1, 1, 0, 1, 0]}
    fit = fl.ols("y ~ g", data)
    assert fit.se["g[T.b]"] == pytest.approx(fit.with_se("classical").se["g[T.b]"])
    assert np.isnan(fit.with_se("HC1").se["g[T.b]"])


@pytest.mark.parametrize("most_levels", [2000, 0])
@pytest.mark.parametrize(("firms", "keep"), [(2, 1), (12, 0.9), (1500, 0.9)])
def test_one_treated_cluster_has_no_p_value(firms, keep, most_levels, monkeypatch):
    monkeypatch.setattr(crossing, "MOST_LEVELS", most_levels)
    data = panel(3, firms, 8, keep)
    data["d"] = 1.0 * ((data["firm"] == 0) & (data["year"] > 3))
    fit = fl.ols("y ~ d + z | firm + year", data)
    assert np.isnan(fit.table()["p"][0]) and np.isnan(fit.se["z"]) == (firms == 2)
    for model in (fit, fit.with_se("CR1")):
        (finding,) = [f for f in model.check().findings if f.kind == "few_clusters"]
        assert "d" in finding.terms and "single cluster" in str(model.check())


def test_dummies_for_the_clusters_are_no_finding_and_leave_intervals():
    fit = fl.ols("y ~ z + C(firm)", panel(), cluster="firm")
    assert "few_clusters" not in [finding.kind for finding in fit.check().findings]
    assert fit.predict(panel())["pi_low"].is_finite().sum() == fit.stats.n


@pytest.mark.parametrize("seed", range(8))
def test_two_ways_are_never_below_one(seed):
    data = panel(seed, 5, 4, 1)
    fit = fl.ols("y ~ x + z", data, cluster=["firm", "year"])
    for way in ("firm", "year"):
        gaps = rows_of(fit) - rows_of(fit.with_se(cluster=way))
        assert gaps[:, [0, 2]].min() > -1e-12  # the error and the interval
    assert np.sqrt(fit.vcov.diagonal()) == pytest.approx(list(fit.se.values()))
    assert fl.ols("y ~ 0 + x", data, cluster=["firm", "year"], se="CR1").se["x"] > 1e-3


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("names", [("firm", "year"), ("a", "b"), ("year",), ("firm",)])
def test_automatic_clusters_ignore_the_order_and_are_never_narrower_than_rows(names, seed):
    data = panel(seed, 6, 12)
    data |= {"a": data["firm"], "b": data["year"]}
    fit = fl.ols(f"y ~ x + z | {' + '.join(names)}", data)
    turned = fl.ols(f"y ~ x + z | {' + '.join(names[::-1])}", data)
    np.testing.assert_allclose(rows_of(fit), rows_of(turned), rtol=1e-8)
    by_row = Jackknife(*matrix(data, *names))
    assert (rows_of(fit)[:, 2] >= [by_row.row(c)[2] * (1 - 1e-8) for c in np.eye(2)]).all()
    assert set(fit.errors.chosen.cluster) == set(names) - {"year"}


@given(st.integers(0, 1000), st.sampled_from([1, 7, 50]), st.sampled_from(["", " | firm + year"]))
def test_row_order_block_size_and_repeats_change_nothing(seed, block_rows, effects):
    data, rng = panel(seed, keep=1), np.random.default_rng(seed)
    counts = rng.integers(1, 4, len(data["y"]))
    order = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    repeated = {name: column[order] for name, column in data.items()}
    one = fl.ols(f"y ~ x + z{effects}", repeated, block_rows=block_rows)
    other = fl.ols(
        f"y ~ x + z{effects}", data | {"w": counts}, weights="w", weight_type="frequency"
    )
    np.testing.assert_allclose(rows_of(one), rows_of(other), rtol=1e-7)
    assert one.test("x", "z").p == pytest.approx(other.test("x", "z").p)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95, 0.999])
def test_interpolated_quantiles(level):
    df = np.geomspace(1, 1e7, 500)
    np.testing.assert_allclose(t_criticals(level, df), stats.t.isf((1 - level) / 2, df), rtol=1e-11)

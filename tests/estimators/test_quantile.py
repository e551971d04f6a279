"""Quantile regression, against linear programming, quantreg and its own invariances."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import norm

import fitline as fl
from fitline.cli import commands
from fitline.estimators.quantile import pooling

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
FORMULA = "y ~ x + z + C(g)"
KINDS = ["continuous", "counts", "grid", "zeros", "wild"]


def table_of(kind, n, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    g, y = np.arange(n) % 3, x + rng.standard_t(3, n) * np.exp(z / 2)
    if kind == "grid":
        x, z, y = rng.integers(0, 3, n) / 10, rng.integers(0, 4, n) * 1.0, np.round(y) / 10
    y = {"counts": rng.poisson(2 + g) * 1.0, "zeros": np.maximum(y, 0)}.get(kind, y)
    if kind == "wild":
        y[::10] *= 1e4
    return pl.DataFrame({"y": y, "x": x, "z": z, "g": g, "w": rng.integers(1, 5, n)})


def coef_of(fit):
    return np.array(list(fit.coef.values()))


def numbers_of(fit):
    return fit.table().select("estimate", "std_error", "ci_low").to_numpy()


def assert_minimal(fit, data, q, weights):
    """The loss equals the optimum of the dual programme, max yᵀa with Xᵀa = 0."""
    y, g = data["y"].to_numpy(), data["g"].to_numpy()
    X = np.column_stack([np.ones(len(y)), data["x"], data["z"], g == 1, g == 2])
    bounds = np.outer(weights, [q - 1, q])
    least = -linprog(-y, A_eq=X.T, b_eq=np.zeros(5), bounds=bounds).fun
    e = y - X @ coef_of(fit)
    assert weights @ (e * (q - (e < 0))) == pytest.approx(least, rel=1e-9, abs=1e-11)
    assert fit.stats.check_loss * weights.sum() == pytest.approx(least, rel=1e-9, abs=1e-11)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([18, 24, 60, 300]),
    st.sampled_from([0.01, 0.1, 0.25, 0.5, 0.9]),
    st.booleans(),
    st.integers(0, 10**6),
)
def test_it_is_minimal_in_any_row_order_and_block_size(kind, n, q, weighted, seed):
    data, options = table_of(kind, n, seed), {"q": q, "weights": "w" if weighted else None}
    fit = fl.quantile(FORMULA, data, **options)
    assert_minimal(fit, data, q, data["w"].to_numpy() if weighted else np.ones(n))
    shuffled = data.sample(fraction=1, shuffle=True, seed=seed)
    other = fl.quantile(FORMULA, shuffled, block_rows=17, **options)
    np.testing.assert_allclose(numbers_of(other), numbers_of(fit), rtol=1e-7, atol=1e-10)
    assert other.notes == fit.notes
    assert (fit.table()["std_error"] > 0).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("q", [0.05, 0.5])
@pytest.mark.parametrize("band", [3.5, 0.2])
def test_pooling_gives_the_whole_answer_even_from_too_narrow_a_band(kind, q, band, monkeypatch):
    data = table_of(kind, 6000, 1)
    whole = fl.quantile(FORMULA, data, q=q, weights="w")
    monkeypatch.setattr(pooling, "WHOLE", 100)
    monkeypatch.setattr(pooling, "BAND", band)
    monkeypatch.setattr(pooling, "HELD_VALUES", 5000)
    pooled = fl.quantile(FORMULA, data, q=q, weights="w", block_rows=2500)
    np.testing.assert_allclose(numbers_of(pooled), numbers_of(whole), rtol=1e-8, atol=1e-11)
    assert pooled.stats.pseudo_r2 == pytest.approx(whole.stats.pseudo_r2)


def test_a_rare_level_is_fitted_among_many_rows():
    y, g = np.random.default_rng(0).normal(size=50_002), np.arange(50_002) >= 49_999
    fit = fl.quantile("y ~ g", {"y": y, "g": g * 1.0})
    np.testing.assert_allclose(coef_of(fit).cumsum(), [np.median(y[~g]), np.median(y[g])])


def test_failure_to_verify_is_an_error(monkeypatch):
    monkeypatch.setattr(pooling, "BAND", 0.01)
    monkeypatch.setattr(pooling, "MOST_ROUNDS", 1)
    with pytest.raises(fl.DataError, match="did not reach a minimum"):
        fl.quantile(FORMULA, table_of("continuous", 30_000, 0))


def test_it_agrees_with_quantreg(shared):
    data = shared / "reference/data/caschools.csv"
    fit = fl.quantile("read ~ income + english", data, q=0.9, weights="students")
    expected = [645.670496310547, 1.57466965317805, -0.476303932417711]
    np.testing.assert_allclose(coef_of(fit), expected, rtol=1e-13)


def test_many_minimisers_give_their_midpoint_and_a_note():
    fit = fl.quantile("y ~ g", {"y": [1, 2, 3, 4, 10, 20], "g": list("aaaabb")})
    np.testing.assert_allclose(coef_of(fit), [2.5, 12.5])
    assert any("not unique" in note for note in fit.notes)
    assert not any("not unique" in note for note in fl.quantile("price ~ size", HOUSES).notes)


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e-150), (0, 1e120), (1e-20, 1e-30)])
def test_offsets_and_units_cost_no_digits(offset, unit):
    x, e = np.random.default_rng(3).normal(size=(2, 41))
    x, y = offset + unit * x, offset + unit * (x + e)
    xs, ys = list(map(Fraction, x)), list(map(Fraction, y))
    pairs = [(i, j) for i in range(41) for j in range(i)]
    slopes = [(ys[i] - ys[j]) / (xs[i] - xs[j]) for i, j in pairs]
    lines = [(ys[i] - b * xs[i], b) for (i, _), b in zip(pairs, slopes, strict=True)]
    best = min(
        lines, key=lambda f: sum(abs(v - f[0] - f[1] * u) for u, v in zip(xs, ys, strict=True))
    )
    fit = fl.quantile("y ~ x", {"x": x, "y": y})
    np.testing.assert_allclose(coef_of(fit), np.array(best, float), rtol=1e-15)
    assert 0.05 < fit.table()["std_error"][1] < 1


@pytest.mark.parametrize("weights", [None, "w"])
def test_raw_powers_far_from_zero_fit_as_centred_ones_do(weights):
    data = table_of("continuous", 256, 7).with_columns(x=np.arange(256) / 256)
    formula = "y ~ x + I(x^2) + I(x^3) + I(x^4)"
    near = fl.quantile(formula, data, q=0.3, weights=weights)
    far = fl.quantile(formula, data.with_columns(pl.col("x") + 100), q=0.3, weights=weights)
    np.testing.assert_allclose(numbers_of(far)[-1], numbers_of(near)[-1], rtol=1e-6)
    assert far.stats.check_loss == pytest.approx(near.stats.check_loss, rel=1e-10)


def test_moving_a_row_further_from_the_fit_changes_no_coefficient():
    data = table_of("continuous", 100, 0)
    fits = [fl.quantile(FORMULA, data.with_columns(data["y"].scatter(0, y))) for y in (1e2, 1e18)]
    np.testing.assert_allclose(*map(coef_of, fits), rtol=1e-14)


def test_frequency_weights_are_repeated_rows():
    data = table_of("continuous", 150, 2)
    repeated = data[np.repeat(np.arange(150), data["w"].to_numpy())]
    counted = fl.quantile(FORMULA, data, q=0.3, weights="w", weight_type="frequency")
    expected = numbers_of(fl.quantile(FORMULA, repeated, q=0.3))
    np.testing.assert_allclose(numbers_of(counted), expected, rtol=1e-8)


def test_offsets_filters_and_dependent_columns():
    data = table_of("continuous", 120, 4)
    fit = fl.quantile("y ~ x + I(2 * x) + offset(z)", data, where="g > 0")
    plain = fl.quantile("I(y - z) ~ x", data.filter(pl.col("g") > 0))
    np.testing.assert_allclose(numbers_of(fit)[:2], numbers_of(plain), rtol=1e-9)
    assert fit.stats.pseudo_r2 == pytest.approx(plain.stats.pseudo_r2)


@pytest.mark.parametrize("weight_type", ["precision", "sampling"])
def test_errors_approach_the_true_sandwich(weight_type):
    rng, n, q = np.random.default_rng(0), 400_000, 0.75
    x, w = rng.uniform(0, 1, n), rng.uniform(1, 9, n)
    X, scale = np.column_stack([np.ones(n), x]), 0.3 + 2 * x
    data = {"x": x, "y": scale * rng.normal(size=n), "w": w}
    fit = fl.quantile("y ~ x", data, q=q, weights="w", weight_type=weight_type)
    bread = np.linalg.inv(X.T * (w * norm.pdf(norm.ppf(q)) / scale) @ X)
    covariance = q * (1 - q) * bread @ (X.T * w**2 @ X) @ bread
    np.testing.assert_allclose(fit.table()["std_error"], covariance.diagonal() ** 0.5, rtol=0.05)
    at_half = fit.predict({"x": [0.5]})
    margin = 1.96 * ([1, 0.5] @ covariance @ [1, 0.5]) ** 0.5
    assert (at_half["ci_high"] - at_half["prediction"])[0] == pytest.approx(margin, rel=0.03)


def test_a_test_of_one_term_is_its_t_squared():
    fit = fl.quantile("y ~ x", table_of("continuous", 200, 5), q=0.8, weights="w", se="HC1")
    assert fit.stats.robust_f == pytest.approx(fit.table()["t"][1] ** 2)


@pytest.mark.parametrize("clustered", [False, True])
def test_default_intervals_cover(clustered):
    rng, g, covered = np.random.default_rng(0), np.arange(210) % 30, 0
    for _ in range(200):
        x, e = rng.normal(size=(2, 210)) + clustered * rng.normal(size=(2, 30))[:, g]
        data = {"x": x, "y": e * np.exp(x / 2), "g": g}
        row = fl.quantile("y ~ x", data, cluster="g" if clustered else None).table()[1]
        covered += row["ci_low"][0] < 0 < row["ci_high"][0]
    assert covered >= 0.93 * 200


def test_ties_and_thin_tails_are_noted():
    tied = fl.quantile(FORMULA, table_of("zeros", 300, 0), q=0.1)
    assert any("ties" in note for note in tied.notes)
    thin = fl.quantile(FORMULA, table_of("continuous", 300, 0), q=0.99)
    assert any("Too few rows lie beyond" in note for note in thin.notes)


def test_an_exact_fit_has_no_loss():
    fit = fl.quantile("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]})
    assert (fit.coef, fit.stats.pseudo_r2) == ({"Intercept": 1, "x": 2}, 1)


def test_the_five_houses_are_explained():
    fit = fl.ols("price ~ size", HOUSES).refit(method="quantile")
    assert fit.coef == {"Intercept": 120, "size": 8}
    assert fit.stats.pseudo_r2 == pytest.approx(1 - 4 / 44)
    lesson = fit.explain()
    lines = [" ".join(line.split()) for line in str(lesson).splitlines()]
    assert {"median fit 4 40", "least squares 4.8 32"} <= set(lines)
    assert "<img" in lesson.to_html()
    assert "check loss" in str(fit.refit(q=0.8).explain())


def test_it_is_saved_and_scored(tmp_path):
    data = table_of("continuous", 80, 6)
    fit = fl.quantile(FORMULA, data, q=0.8)
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.table().equals(fit.table())
    assert loaded.predict(data).equals(fit.predict(data))
    assert loaded.score(data).check_loss == pytest.approx(fit.stats.check_loss)


def test_a_logged_quantile_returns_to_its_units_without_smearing():
    fit = fl.quantile("log(y) ~ 1", {"y": [1, 2, 5, 30, 400]})
    assert fit.predict({"y": [1]}, original_units=True)["prediction"][0] == pytest.approx(5)


def test_the_command_fits_a_file(tmp_path):
    pl.DataFrame(HOUSES).write_csv(path := tmp_path / "houses.csv")
    arguments = ["fit", str(path), "price ~ size", "--method", "quantile", "--q", "0.25"]
    assert "Quantile regression at q = 0.25" in CliRunner().invoke(commands, arguments).output


@pytest.mark.parametrize(
    ("formula", "q", "reason"),
    [
        *[("y ~ x", q, "between 0 and 1") for q in (0, 1, 50, float("nan"))],
        ("I(0 * y + 3) ~ x", 0.5, "is constant"),
        ("y ~ x | g", 0.5, "cannot absorb"),
        ("y ~ 1 | x ~ z", 0.5, "cannot take instruments"),
    ],
)
def test_what_is_not_valid_is_refused(formula, q, reason):
    with pytest.raises(fl.FitlineError, match=reason):
        fl.quantile(formula, table_of("continuous", 30, 0), q=q)


def test_sums_of_squares_are_refused():
    fit = fl.quantile("price ~ size", HOUSES)
    assert np.isnan(fit.stats.r2)
    with pytest.raises(fl.FitlineError, match="check loss"):
        fit.anova()

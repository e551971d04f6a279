import json
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import stress

import fitline as fl
from fitline.estimators import precision
from fitline.numerics import extended, tuning
from fitline.numerics.extended import Extended
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import RankRule

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]
HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}


def correct_digits(found, certified):
    errors = [abs(a - b) / (abs(b) or 1) for a, b in zip(found.values(), certified, strict=True)]
    return -np.log10(max(*errors, 1e-15))


@pytest.fixture(params=NIST)
def nist(request, shared):
    folder = shared / "reference" / "nist"
    case = json.loads((folder / "certified.json").read_text())[request.param]
    return case, folder / case["data"]


def test_nist_to_13_digits(nist):
    case, path = nist
    fit = fl.ols(case["formula"], path)
    assert correct_digits(fit.coef, case["estimates"]) >= 13
    assert correct_digits(fit.with_se("classical").se, case["standard_errors"]) >= 13
    assert fit.stats.r2 == pytest.approx(case["r_squared"], rel=1e-13)


@pytest.fixture(params=["numpy", "compiled"])
def either_form(request, monkeypatch):
    tuning.load()
    if request.param == "numpy":
        monkeypatch.setattr(tuning, "SHORTEST_BLOCK", np.inf)


def repeated_digits(nist, rows, order, block_rows=None):
    """Repeating a table's rows leaves its certified coefficients as they are."""
    case, path = nist
    table = pl.read_csv(path, infer_schema_length=None)
    repeated = table[order(np.arange(len(table)), -(-rows // len(table)))]
    fit = fl.ols(case["formula"], repeated, se="classical", block_rows=block_rows)
    return correct_digits(fit.coef, case["estimates"])


@pytest.mark.parametrize("order", [np.tile, np.repeat])
@pytest.mark.parametrize(
    ("rows", "block_rows"), [(300, 7), (10_000, None), (100_000, 1500), (300_000, None)]
)
def test_nist_repeated_keeps_10_digits(nist, either_form, order, rows, block_rows):
    assert repeated_digits(nist, rows, order, block_rows) >= 10


@pytest.mark.parametrize(("order", "block_rows"), [(np.tile, None), (np.repeat, 2_000_000)])
def test_nist_repeated_to_a_million_rows(nist, order, block_rows):
    assert repeated_digits(nist, 1_000_000, order, block_rows) >= 10


def test_merging_many_blocks_costs_no_digits():
    blocks = [extended.running_sum(np.array([[0.1]]))] * 10_000
    assert extended.sum_of(sum(blocks[1:], blocks[0])) == float(Fraction(0.1) * 10_000)


def test_ordinary_fits_take_one_pass_even_with_coefficients_of_zero():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 8)) + rng.normal(size=(200_000, 1))
    y = X[:, :3].sum(axis=1) + rng.normal(size=200_000)
    fit = fl.ols_arrays(X - X.mean(axis=0), y - y.mean(), se="classical")
    assert fit.estimate.solution.precision == "float64"


def test_robust_errors_keep_their_digits_on_a_raw_polynomial():
    rng = np.random.default_rng(0)
    data = {"x": rng.uniform(3, 9, 60), "y": rng.normal(size=60)}
    raw, orthogonal = (fl.ols(f"y ~ poly(x, 10, raw={raw})", data) for raw in (True, False))
    assert raw.table()["t"][-1] == pytest.approx(orthogonal.table()["t"][-1], rel=1e-11)


@pytest.mark.parametrize("first", range(0, 150, 50))
def test_hard_designs_against_exact_arithmetic(first):
    assert [seed for seed in range(first, first + 50) if stress.judge(seed)[0] == "wrong"] == []


@pytest.mark.parametrize("seed", [605, 749])
def test_a_nearly_dependent_column_costs_the_others_no_digits(seed):
    verdict, digits, _ = stress.judge(seed)
    assert verdict == "rank deficient, 10 digits"
    assert digits >= 12


@pytest.mark.parametrize("times", [1e9, 10, 0.1])
def test_the_hard_designs_catch_a_wrong_rank_threshold(monkeypatch, times):
    def wrong_rule(floor, slack, noise):
        return RankRule(floor * times, np.append(slack[:-1] * times, slack[-1]), noise)

    monkeypatch.setattr(precision, "RankRule", wrong_rule)
    assert any(stress.judge(seed)[0] == "wrong" for seed in range(150))


def test_extended_matrix_products_hold_30_digits():
    rng = np.random.default_rng(0)
    units = 10 ** rng.uniform(-50, 50, 1500)
    a, b = rng.normal(size=(2, 1500)) * units, rng.normal(size=(1500, 2)) / units[:, None]
    product, fractions = Extended(a) @ b, np.vectorize(Fraction)
    error = fractions(product.high) + fractions(product.low) - fractions(a) @ fractions(b)
    assert (np.abs(error.astype(float)) < 1e-30 * (np.abs(a) @ np.abs(b))).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_each_form_of_the_extended_primitives_holds_29_digits(monkeypatch, compiled):
    tuning.load()
    monkeypatch.setattr(tuning, "SHORTEST_BLOCK", 0 if compiled else np.inf)
    rng, fractions = np.random.default_rng(0), np.vectorize(Fraction)
    x, root, shift = rng.normal(5, 1, 1100), rng.random(1100), np.array([0.1, 26.3])
    matrix, exact = Matrix([x, Extended(x) * x]), fractions(x)
    A = (np.array([exact, exact**2]) - fractions(shift)[:, None]) * fractions(root)
    products = matrix.extended_cross_products(shift, root)
    found = fractions(products.high) + fractions(products.low)
    assert np.abs((found / (A @ A.T) - 1).astype(float)).max() < 1e-29
    combinations = Extended(np.array([[10.0, -1.0]])) / 3
    expected = (fractions(combinations.high) + fractions(combinations.low)) @ A
    np.testing.assert_array_equal(matrix.combine(combinations, shift, root), expected.astype(float))


def test_the_five_houses():
    fit = fl.ols("price ~ size", HOUSES)
    stats, robust, classical = (
        fit.stats,
        fit.with_se("HC3").table().row(1),
        fit.with_se("classical").table().row(1),
    )
    assert fit.coef == pytest.approx({"Intercept": 128, "size": 7.6}, rel=1e-15)
    assert (stats.r2, stats.adj_r2) == pytest.approx((1 - 160 / 14600, 0.985388), abs=5e-7)
    assert (stats.mae, stats.mse, stats.rmse, stats.mape) == pytest.approx(
        (4.8, 32, 5.656854, 1.778351), abs=5e-7
    )
    assert classical[2:] == pytest.approx(
        (0.461880, 16.4545, 0.00048851, 6.130091, 9.069909, 3), rel=2e-5
    )
    assert (round(robust[2], 3), round(robust[5], 2), round(robust[6], 2)) == (0.652, 5.53, 9.67)


def test_the_sixth_house():
    fit = fl.ols("price ~ size", {"size": [*HOUSES["size"], 80], "price": [*HOUSES["price"], 300]})
    assert (fit.coef["size"], round(fit.stats.r2, 3)) == pytest.approx((2900 / 3250, 0.173))

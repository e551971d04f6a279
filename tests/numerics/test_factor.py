import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fitline.numerics.factor import Factor

HOUSES = np.array([[1] * 5, [10, 15, 20, 25, 30], [200, 250, 280, 310, 360]], float).T
both_ways = pytest.mark.parametrize(
    "make", [Factor.of_rows, lambda a: Factor.of_products(a.T @ a)], ids=["rows", "products"]
)
quick = settings(max_examples=25, deadline=None, derandomize=True)


@both_ways
def test_the_five_houses(make):
    fit = make(HOUSES).regress()
    assert_allclose(fit.coef, [128, 7.6])
    assert_allclose(fit.effects**2, [5 * 280**2, 14_600 - 160])
    assert_allclose(HOUSES @ fit.residual_combination, [-4, 8, 0, -8, 4], atol=1e-9)
    assert fit.residual_length**2 == pytest.approx(160)


@both_ways
@quick
@given(seed=st.integers(0, 10**6))
def test_dependent_columns_are_passed_over_in_any_units(make, seed):
    rng = np.random.default_rng(seed)
    x, w, v, y = rng.normal(size=(4, 30))
    plain = np.column_stack([x, 0 * x, w, x - 3 * w, v, x, y])
    units = 10 ** rng.uniform(-60, 60, 7)
    fit = make(plain * units).regress()
    coef, rss, *_ = np.linalg.lstsq(plain[:, [0, 2, 4]], y)
    assert fit.columns.tolist() == [0, 2, 4]
    assert_allclose(fit.coef * units[fit.columns] / units[-1], coef, atol=1e-12)
    assert (fit.residual_length / units[-1]) ** 2 == pytest.approx(rss[0])
    z = plain * units @ fit.basis.T
    assert_allclose(z.T @ z, np.eye(3), atol=1e-12)
    assert_allclose(z.T @ plain, fit.r / units, atol=1e-6)


@quick
@given(cut=st.integers(0, 12), order=st.permutations(range(4)))
def test_merging_subsets_and_combinations_match_the_rows(cut, order):
    rng = np.random.default_rng(0)
    a, combinations = rng.normal(size=(12, 4)), rng.normal(size=(3, 4))
    whole = Factor.of_rows(a[:cut]) + Factor.of_rows(a[cut:])
    for factor, rows in [
        (whole, a),
        (whole.subset(order[:3]), a[:, order[:3]]),
        (whole.combine(combinations), a @ combinations.T),
    ]:
        assert_allclose(factor.r, np.linalg.cholesky(rows.T @ rows).T, atol=1e-12)
    expected = np.linalg.lstsq(a[:, order[1:3]], a[:, order[0]])[0]
    assert_allclose(whole.regress(order[0], on=order[1:3]).coef, expected)


def test_no_predictors_and_more_predictors_than_rows():
    assert Factor.of_rows(HOUSES).regress(1, on=[]).residual_length == pytest.approx(2250**0.5)
    wide = Factor.of_rows(np.random.default_rng(0).normal(size=(3, 6))).regress()
    assert wide.columns.tolist() == [0, 1, 2]
    assert wide.residual_length < 1e-14


def test_a_combination_that_cancels_is_dependent():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    factor = Factor.of_rows(np.column_stack([x, x / 3, y]))
    assert not len(factor.combine(np.array([[1.0, -3, 0], [0, 0, 1]])).regress().columns)


def test_rows_keep_the_digits_that_cross_products_lose():
    x = 1e8 + np.arange(5.0)
    fit = Factor.of_rows(np.column_stack([np.ones(5), x, HOUSES[:, 2]])).regress()
    assert fit.coef[1] == pytest.approx(38, rel=1e-7)

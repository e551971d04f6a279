"""Where two choices are equally good, rounding, and so the order of the rows, does not decide."""

import numpy as np
import polars as pl
from tables import sample

import fitline as fl
from fitline.prediction.variance_function import Index, binned, from_bins
from fitline.selection.stepwise import CandidateTerm, stepwise

ROWS = sample(300).with_columns(one=pl.lit("a"), all=pl.lit("b"))
ORDERS = [ROWS.sample(fraction=1, shuffle=True, seed=seed) for seed in range(8)]


def test_of_two_terms_that_repeat_each_other_the_first_is_chosen():
    products = np.array([[1, 1, 0.5], [1, 1, 0.5 + 1e-15], [0.5, 0.5 + 1e-15, 1]])
    terms = [CandidateTerm(np.array([column]), frozenset()) for column in (0, 1)]
    assert stepwise(products, terms, 100) == [[], [0]]


def test_of_two_equally_clear_indexes_the_spread_follows_the_first():
    position, ones = np.linspace(-2, 2, 2000), np.ones(2000)
    squares = np.exp(position) / np.exp(position).mean()
    indexes = [Index(np.zeros(1), slope) for slope in (1.0, 2.0)]
    bins = [binned(position, squares ** (1 + by), ones, ones, None) for by in (0, 1e-9)]
    for histograms in (bins, bins[::-1]):
        assert from_bins(np.array(histograms), indexes, 0.0, True).index is indexes[0]


def test_the_interval_of_the_average_row_is_the_same_in_any_order():
    fits = [fl.ols("y ~ x + z + one | all", rows) for rows in ORDERS]
    first, *others = (fit.means("one")["ci_low"] for fit in fits)
    np.testing.assert_allclose(others, [first] * len(others), rtol=1e-10)

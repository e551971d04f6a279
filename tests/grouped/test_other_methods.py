"""Fits by group for methods other than least squares, against each group fitted alone."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fitline as fl

rng = np.random.default_rng(0)
x, noise = rng.normal(size=(2, 360))
DATA = pl.DataFrame(
    {
        "g": rng.choice(list("abc"), 360),
        "site": rng.integers(8, size=360),
        "x": x,
        "w": rng.integers(1, 4, 360),
        "y": x + noise,
        "count": rng.poisson(np.exp(1 + x / 2)),
        "answer": np.where(x + 2 * noise > 0, "yes", "no"),
        "code": 1 + (x + 2 * noise > 0),
    }
)
MODELS = [
    ("logistic", "answer ~ x", {}),
    ("logistic", "code ~ x", {"se": "classical"}),
    ("logistic", "answer ~ x", {"weights": "w", "weight_type": "frequency", "cluster": "site"}),
    ("poisson", "count ~ x + offset(log(w))", {}),
    ("poisson", "count ~ x | site", {}),
    ("robust", "y ~ x", {}),
    ("quantile", "y ~ x", {"q": 0.3, "weights": "w"}),
    ("gls", "y ~ x", {"errors": "ar1"}),
    ("gls", "y ~ x", {"errors": "heteroscedastic"}),
]


@pytest.mark.parametrize(("method", "formula", "options"), MODELS)
def test_each_group_is_as_if_fitted_alone(method, formula, options):
    fits = getattr(fl, method)(formula, DATA, by="g", block_rows=100, **options)
    assert isinstance(fits, fl.GroupedFit)
    loaded, squares = pickle.loads(pickle.dumps(fits)), 0
    weights = DATA["w"] if "weights" in options else pl.Series(np.ones(len(DATA)))
    for group in fits:
        own = DATA["g"] == group
        alone = fl.fit(formula, DATA.filter(own), method=method, **options)
        assert_frame_equal(fits[group].table(), alone.table())
        for model in (fits, loaded):
            assert_frame_equal(model.table().filter(g=group).drop("g"), alone.table())
            assert_frame_equal(model.predict(DATA).filter(own), alone.predict(DATA.filter(own)))
        squares += alone.stats.mse * weights.filter(own).sum()
    assert loaded.stats.mse == pytest.approx(squares / weights.sum())
    assert loaded.score(DATA).mse == pytest.approx(squares / weights.sum())
    assert str(loaded) == str(fits)


def test_a_separated_or_constant_group_spoils_no_other():
    separated = pl.when(pl.col("x") > 0).then(pl.lit("yes")).otherwise(pl.lit("no"))
    answer = pl.when(g="a").then(separated).when(g="b").then(pl.lit("yes")).otherwise("answer")
    fits = fl.logistic("answer ~ x", DATA.with_columns(answer=answer), by="g")
    alone = fl.logistic("answer ~ x", DATA.filter(g="c"))
    assert list(fits.coef.values()) == pytest.approx(list(alone.coef.values()))
    assert [note is None for note in fits.group_table()["note"]] == [False, False, True]
    assert "separat" in fits.notes[-2].lower()
    assert fits.predict(DATA)["prediction"].is_not_null().equals(DATA["g"] == "c")
    ratios = fits.table(exponentiate=True)["estimate"].drop_nulls()
    np.testing.assert_allclose(ratios, np.exp(list(alone.coef.values())))


def test_groups_cannot_each_have_their_own_two_classes():
    data = DATA.with_columns(answer=pl.col("answer") + pl.col("g"))
    with pytest.raises(fl.FitlineError, match="6 values"):
        fl.logistic("answer ~ x", data, by="g")


def test_a_covariance_matrix_is_not_split():
    with pytest.raises(fl.FitlineError, match="split among groups"):
        fl.gls("y ~ x", DATA, errors=np.eye(360), by="g")

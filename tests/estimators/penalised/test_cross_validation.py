"""Paths and cross-validation, against refitting each fold with scikit-learn."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fitline as fl
from fitline.estimators.penalised import gathering

PEERS = {
    fl.ridge: linear_model.Ridge,
    fl.lasso: linear_model.Lasso,
    fl.elastic_net: linear_model.ElasticNet,
}


def sample(rows=60, width=5):
    rng = np.random.default_rng(3)
    X = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))) * rng.uniform(
        1, 9, width
    ) + 50
    y = X[:, :2] @ [0.5, -0.3] + rng.normal(size=rows)
    return X, y, {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}


def refitted(method, alpha, X, y, folds):
    """The mean squared error in each fold, with the scaling learned from the other folds."""
    peer = make_pipeline(StandardScaler(), PEERS[method](alpha, tol=1e-13, max_iter=10**5))
    held_out = [folds == k for k in np.unique(folds)]
    return np.array(
        [np.mean((y[out] - peer.fit(X[~out], y[~out]).predict(X[out])) ** 2) for out in held_out]
    )


@pytest.mark.parametrize("shape", [(60, 5), (20, 30)])
@pytest.mark.parametrize("follow", ["time", "cluster"])
@pytest.mark.parametrize("method", PEERS)
def test_the_curve_equals_refitting_each_fold(method, follow, shape):
    X, y, data = sample(*shape)
    times = np.random.default_rng(0).permutation(len(y))
    folds = times * 4 // len(y)
    fit = method(
        "y ~ .", data | {"by": times if follow == "time" else folds}, folds=4, **{follow: "by"}
    )
    for alpha, mse, std_error in fit.validation()[10::35].rows():
        errors = refitted(method, alpha, X, y, folds)
        assert mse == pytest.approx(errors.mean(), rel=1e-7)
        assert std_error == pytest.approx(errors.std(ddof=1) / 2, rel=1e-6)


def test_fewer_rows_than_folds_leaves_one_out():
    size, price = np.arange(10.0, 31, 5), np.array([200.0, 250, 280, 310, 360])
    fit = fl.lasso("price ~ size", {"size": size, "price": price})
    errors = refitted(fl.lasso, fit.alpha, size[:, None], price, np.arange(5))
    assert fit.stats.cv_rmse == pytest.approx(errors.mean() ** 0.5)


@pytest.mark.parametrize("shape", [(60, 12), (12, 30)])
@pytest.mark.parametrize("method", PEERS)
def test_each_row_of_the_path_is_the_fit_at_its_alpha(method, shape):
    fit = method("y ~ .", sample(*shape)[2], alpha=1)
    for alpha, *coef in fit.path()[::9].rows():
        np.testing.assert_allclose(coef, list(fit.refit(alpha=alpha).coef.values()), 1e-8, 1e-11)


def test_the_rules_read_the_curve():
    best = fl.lasso("y ~ .", sample()[2])
    least = best.validation().sort("mse").row(0, named=True)
    within = best.validation().filter(pl.col("mse") <= least["mse"] + least["std_error"])
    assert best.alpha == least["alpha"]
    assert best.refit(rule="1se").alpha == within["alpha"].max() > best.alpha
    assert best.refit(seed=1).stats.cv_rmse != best.stats.cv_rmse


@given(
    st.sampled_from(list(PEERS)),
    st.integers(3, 70),
    st.sampled_from([1e-150, 1e-6, 1, 1e150]),
)
def test_blocks_and_units_change_nothing(method, block_rows, unit):
    data = sample(width=3)[2] | {"g": list("abcdef") * 10, "w": np.linspace(0, 2, 60)}
    data["x1"][40] = np.nan
    plain = method("y ~ .", data, weights="w", folds=3)
    other = method(
        "y ~ .", data | {"x0": data["x0"] * unit}, weights="w", folds=3, block_rows=block_rows
    )
    assert other.coef | {"x0": other.coef["x0"] * unit} == pytest.approx(plain.coef, rel=1e-8)
    np.testing.assert_allclose(other.validation(), plain.validation(), rtol=1e-8)
    assert other.stats.n == 58


def test_folds_too_large_to_hold_together_take_several_passes(monkeypatch):
    data = sample()[2]
    together = fl.ridge("y ~ .", data).validation()
    monkeypatch.setattr(gathering, "MOST_SUMMED", 3 * 7**2)
    np.testing.assert_allclose(fl.ridge("y ~ .", data).validation(), together, rtol=1e-10)


def test_folds_that_cannot_be_drawn_are_refused():
    data = sample()[2] | {"g": ["a"] * 60}
    with pytest.raises(fl.FitlineError, match="at least 2 folds"):
        fl.ridge("y ~ x0", data, cluster="g")
    with pytest.raises(fl.FitlineError, match="only one of"):
        fl.ridge("y ~ x0", data, cluster="g", time="x1")
    with pytest.raises(fl.FitlineError, match="nothing was cross-validated"):
        fl.ridge("y ~ x0", data, alpha=1).validation()


@pytest.mark.parametrize("method", PEERS)
def test_a_huge_column_does_not_hide_the_others(method):
    data = sample()[2]
    fit = method("y ~ .", data | {"x4": data["x4"] * 1e9}, standardize=False)
    assert fit.stats.cv_rmse == pytest.approx(method("y ~ .", data).stats.cv_rmse, rel=0.05)

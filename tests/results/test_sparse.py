"""Sparse designs, against dense solutions of the same problems."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import fitline as fl
from fitline.estimators.penalised import direct, gathering, iterative
from fitline.estimators.penalised.solvers import conjugate
from fitline.results import sparse as sparse_model
from fitline.results.sparse import SparseFit, fit_sparse


@pytest.fixture
def everything_is_wide(monkeypatch):
    monkeypatch.setattr(sparse_model, "ALWAYS_FACTORED", 0)
    monkeypatch.setattr(sparse_model, "MAX_COLUMNS", 0)
    monkeypatch.setattr(direct, "SMALL", 0)
    monkeypatch.setattr(iterative, "SLAB", 500)
    monkeypatch.setattr(iterative, "SLAB_PER_COLUMN", 0)


def sample(rows=500, width=40):
    """With an empty column, a constant one, and one that is full and far from zero."""
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, width)) * (rng.random((rows, width)) < 0.1)
    X[:, 0], X[:, 1], X[:, 2] = 0, 1, rng.normal(1e6, 1, rows)
    return sparse.csr_array(X), X @ rng.normal(size=width) + rng.normal(size=rows), rng.random(rows)


@pytest.mark.parametrize("alpha", [None, 3.0])
def test_iteration_agrees_with_a_dense_solution(everything_is_wide, alpha, tmp_path):
    X, y, w = sample()
    fit = fit_sparse(X.tocoo(), y, True, {"alpha": alpha, "weights": w})
    peer = linear_model.Ridge(alpha or 1e-9, solver="svd").fit(X.toarray()[:, 2:], y, w)
    assert isinstance(fit, SparseFit)
    np.testing.assert_allclose(fit.table()["estimate"][1:], [0, 0, *peer.coef_], atol=1e-8)
    np.testing.assert_allclose(
        fit.predict(X)["prediction"], peer.predict(X.toarray()[:, 2:]), 1e-12
    )
    assert fit.stats.r2 == pytest.approx(peer.score(X.toarray()[:, 2:], y, w))
    fit.save(tmp_path / "model.json")
    assert str(fl.load(tmp_path / "model.json")) == str(fit)


def test_failure_to_converge_is_an_error(everything_is_wide, monkeypatch):
    monkeypatch.setattr(conjugate, "MOST_STEPS", 2)
    with pytest.raises(fl.FitlineError, match="did not converge"):
        fit_sparse(*sample()[:2], True, {"alpha": 1})


def test_bad_input_is_refused_by_name(everything_is_wide):
    X, y, w = sample()
    for arguments, cause in [
        ((X, y[1:], True, {}), "500 rows, but y has 499"),
        ((X, y, True, {"weights": -w}), "negative"),
        ((X, y, True, {"se": "HC1"}), "not `se`"),
        ((X[:9], y[:9], True, {}), "Give alpha"),
    ]:
        with pytest.raises(fl.FitlineError, match=cause):
            fit_sparse(*arguments)
    X[7, 2] = np.nan
    with pytest.raises(fl.DataError, match="NaN in row 8"):
        fit_sparse(X, y, True, {})


def test_a_narrow_matrix_gives_the_full_fit():
    X, y, w = sample(5000, 10)
    options = {"weights": w, "cluster": np.arange(5000) % 30}
    ours, dense = fl.ols_arrays(X, y, **options), fl.ols_arrays(X.toarray(), y, **options)
    assert ours.coef == pytest.approx(dense.coef, rel=1e-8)
    assert ours.se == pytest.approx(dense.se, rel=1e-8)
    np.testing.assert_allclose(ours.predict(X)[:, :6], dense.predict(X.toarray())[:, :6], rtol=1e-9)
    assert ours.score(X, y).rmse == pytest.approx(dense.score(X.toarray(), y).rmse)


@pytest.mark.parametrize("method", [fl.ridge, fl.lasso])
def test_factors_kept_sparse_give_the_dense_answer(method, monkeypatch):
    rng = np.random.default_rng(1)
    a, b, x = rng.integers(30, size=400), rng.integers(8, size=400), rng.normal(90, 1, 400)
    data = {"a": a, "b": b, "x": x, "w": rng.random(400), "y": a % 3 + x + rng.normal(size=400)}
    dense = method("y ~ x + C(a) + C(b):I(x - 90)", data, weights="w", folds=3)
    monkeypatch.setattr(gathering, "WIDEST_VALIDATED", 0)
    kept_sparse = dense.refit(block_rows=90)
    assert kept_sparse.validation().height < dense.validation().height
    assert kept_sparse.coef == pytest.approx(dense.refit(alpha=kept_sparse.alpha).coef, abs=1e-8)
    assert kept_sparse.stats.cv_rmse == pytest.approx(dense.stats.cv_rmse, rel=1e-3)


def test_a_model_too_wide_for_any_table_still_compares():
    fit = fl.ols_arrays(sparse.eye_array(5, 60_000), np.arange(5.0), alpha=1.0)
    assert "Sparse ridge" in fl.compare(fit).to_text()
    with pytest.raises(fl.FitlineError, match="SciPy sparse matrix"):
        fit.predict({"x1": [1.0]})

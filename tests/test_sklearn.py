"""fitline.sklearn, against scikit-learn's own estimators and its conformance checks."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fitline as fl
from fitline import sklearn as ours
from fitline.estimators.penalised import direct, targets
from fitline.numerics import tuning

SETTINGS = {
    "LinearRegression": {},
    "Ridge": {"alpha": 2.0, "tol": 1e-13},
    "Lasso": {"alpha": 0.05, "tol": 1e-13, "max_iter": 10**5},
    "ElasticNet": {"alpha": 0.05, "l1_ratio": 0.3, "tol": 1e-13, "max_iter": 10**5},
}


def sample(rows=60, width=5, targets=()):
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (rows, width)) * (rng.random((rows, width)) < 0.6)
    y = X[:, :3] @ rng.normal(size=(3, *targets)) + rng.normal(size=(rows, *targets))
    return X, y, rng.random(rows)


def pair(name, **changes):
    return [getattr(module, name)(**SETTINGS[name] | changes) for module in (ours, linear_model)]


def assert_alike(mine, peer, X):
    for found, expected in [
        (mine.coef_, peer.coef_),
        (mine.intercept_, peer.intercept_),
        (mine.predict(X), peer.predict(X)),
    ]:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", SETTINGS)
def test_conformance(name):
    results = check_estimator(getattr(ours, name)(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("shape", [(60, 5, ()), (60, 5, (1,)), (60, 5, (3,)), (12, 30, (2,))])
@pytest.mark.parametrize("intercept", [True, False])
def test_same_answers(name, shape, intercept):
    X, y, w = sample(*shape)
    assert_alike(*(model.fit(X, y, w) for model in pair(name, fit_intercept=intercept)), X)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("shape", [(60, 5), (12, 30)])
@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix])
def test_the_routes_for_large_input(name, shape, container, monkeypatch):
    monkeypatch.setattr(direct, "SMALL", 0)
    monkeypatch.setattr(targets, "SMALL", 0)
    (X, y, w), (mine, peer) = sample(*shape), pair(name)
    assert_alike(mine.fit(container(X), y, w), peer.fit(X, y, w), container(X))


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("constant_target", [True, False])
def test_many_targets(name, intercept, compiled, constant_target, monkeypatch):
    tuning.load()
    monkeypatch.setattr(tuning, "SHORTEST_BLOCK", 0 if compiled else np.inf)
    (X, y, w), (mine, peer) = sample(63, 5), pair(name, fit_intercept=intercept)
    Y = y[:, None] * np.arange(1, 13) + np.random.default_rng(0).normal(50, size=(63, 12))
    Y[:, 3] = 7 if constant_target else Y[:, 3]
    assert_alike(mine.fit(X, Y, w), peer.fit(X, Y, w), X)
    Y[40, 11] = np.nan
    with pytest.raises(ValueError, match="y contains NaN in row 41"):
        mine.fit(X, Y)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "ElasticNet"])
def test_collinear_columns(name):
    X, y, _ = sample()
    X = np.column_stack([X, 3 * X[:, 0], X[:, 1] - X[:, 2], np.ones(60)])
    assert_alike(*(model.fit(X, y) for model in pair(name)), X)


@pytest.mark.parametrize("name", ["LinearRegression", "Lasso", "ElasticNet"])
def test_positive(name):
    X, y, _ = sample()
    assert_alike(*(model.fit(X, y) for model in pair(name, positive=True)), X)


def test_grid_search_over_a_pipeline():
    X, y, _ = sample()
    mine, peer = (
        GridSearchCV(make_pipeline(StandardScaler(), model), {"lasso__alpha": [0.01, 0.1, 1]})
        for model in pair("Lasso")
    )
    assert mine.fit(X, y).best_score_ == pytest.approx(peer.fit(X, y).best_score_)


def test_the_full_fit_has_names_and_survives_pickling_without_rows():
    X, y, w = sample(3000)
    frame = pd.DataFrame(X, columns=["a", "b c", "y", "d", "e"])
    model = ours.LinearRegression().fit(frame, y, w)
    stored = pickle.dumps(model)
    expected = fl.ols_arrays(frame, y, weights=w).table()
    assert len(stored) < y.nbytes
    for found in (model.fit_.table(), pickle.loads(stored).fit_.table()):
        assert found["term"].equals(expected["term"])
        np.testing.assert_allclose(found["p"], expected["p"], rtol=1e-8)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_each_target_has_its_full_fit(name, container):
    X, y, w = sample(targets=(2,))
    model = pair(name)[0].fit(container(X), y, w)
    np.testing.assert_allclose([list(f.coef.values())[1:] for f in model.fit_], model.coef_, 1e-9)


def test_the_full_fit_is_refused_if_the_rows_changed():
    X, y, _ = sample()
    model = ours.Ridge().fit(X, y)
    X *= 2
    with pytest.raises(fl.FitlineError, match="changed"):
        _ = model.fit_


OTHERS = ["LogisticRegression", "PoissonRegressor", "QuantileRegressor"]
TIGHT = {"tol": 1e-12, "max_iter": 10**5}


def sample_for(name):
    X, y, w = sample(120)
    responses = np.where(y > np.median(y), "yes", "no"), np.round(np.exp(y / 4)), y
    return X, responses[OTHERS.index(name)], w


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", OTHERS)
def test_conformance_beyond_least_squares(name):
    test_conformance(name)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LogisticRegression", {"solver": "newton-cholesky", **TIGHT}),
        ("LogisticRegression", {"solver": "newton-cholesky", "C": np.inf, **TIGHT}),
        ("LogisticRegression", {"solver": "newton-cholesky", "class_weight": "balanced", **TIGHT}),
        ("LogisticRegression", {"solver": "saga", "C": 0.2, "l1_ratio": 0.6, **TIGHT}),
        ("PoissonRegressor", {"solver": "newton-cholesky", **TIGHT}),
        ("PoissonRegressor", {"solver": "newton-cholesky", "alpha": 0, **TIGHT}),
        ("QuantileRegressor", {}),
        ("QuantileRegressor", {"alpha": 0.03, "quantile": 0.8}),
        ("QuantileRegressor", {"alpha": 0, "quantile": 0.3}),
    ],
)
def test_same_answers_beyond_least_squares(name, settings, intercept):
    X, y, w = sample_for(name)
    mine, peer = (
        getattr(module, name)(fit_intercept=intercept, **settings).fit(X, y, w)
        for module in (ours, linear_model)
    )
    for method in ("predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(peer, method):
            np.testing.assert_allclose(
                getattr(mine, method)(X), getattr(peer, method)(X), atol=1e-6
            )
    for attribute in ("coef_", "intercept_"):
        found, expected = getattr(mine, attribute), getattr(peer, attribute)
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, atol=1e-7)
    assert mine.score(X, y, w) == pytest.approx(peer.score(X, y, w), abs=1e-7)


@pytest.mark.parametrize("name", OTHERS)
def test_only_a_fit_without_a_penalty_has_a_full_fit(name):
    X, y, w = sample_for(name)
    free = {"C": np.inf} if name == "LogisticRegression" else {"alpha": 0}
    model = getattr(ours, name)(**free).fit(X, y, w)
    np.testing.assert_allclose(list(model.fit_.coef.values())[1:], model.coef_.ravel(), 1e-7)
    with pytest.raises(fl.FitlineError, match="penalty"):
        _ = getattr(ours, name)().fit(X, y).fit_


@pytest.mark.parametrize(
    ("settings", "y", "reason"),
    [
        ({"C": np.inf}, [0, 0, 0, 1, 1, 1], "separation"),
        ({"C": np.inf}, [0, 0, 0, 1, 1, 0], "separation"),
        ({"solver": "liblinear"}, [0, 1, 0, 1, 0, 1], "intercept"),
        ({}, [0, 1, 2, 0, 1, 2], "3 classes"),
    ],
)
def test_what_would_differ_is_refused(settings, y, reason):
    with pytest.raises(fl.FitlineError, match=reason):
        ours.LogisticRegression(**settings).fit(np.array([[0.0, 0, 0, 1, 1, 1]]).T, y)


def test_scikit_learn_is_optional():
    code = (
        "import sys; sys.modules['sklearn'] = None; import fitline; print(1); import "
        "fitline.sklearn"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "1\n"
    assert 'pip install ".[sklearn]"' in result.stderr

"""Logistic and Poisson estimators that start from a sample or from rough steps."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

from fitline import DataError
from fitline import sklearn as estimators
from fitline.sklearn.generalised import STRIDE

TIGHT = {"solver": "newton-cholesky", "tol": 1e-13}


def long_rows():
    """The last column marks a few rows, and every sampled one of them has the response 0."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    X[:, 2] = rng.random(len(X)) < 0.01
    counts = rng.poisson(np.exp(X @ [0.7, -0.3, 0.5]))
    counts[::STRIDE][X[::STRIDE, 2] > 0] = 0
    return X, counts, rng.uniform(0.5, 2, len(X))


@pytest.mark.filterwarnings("ignore:Setting penalty")
@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("LogisticRegression", {"C": 1.0}),
        ("LogisticRegression", {"C": np.inf}),
        ("PoissonRegressor", {"alpha": 0.001}),
        ("PoissonRegressor", {"alpha": 0.0}),
    ],
)
def test_a_misleading_sample_does_not_change_the_fit(name, penalty):
    X, counts, weights = long_rows()
    y = counts if name == "PoissonRegressor" else counts > 0
    ours = getattr(estimators, name)(**penalty).fit(X, y, weights)
    theirs = getattr(linear_model, name)(**penalty, **TIGHT).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-9)


@pytest.mark.parametrize("C", [0.01, 1000.0])
def test_rough_early_steps_leave_a_sparse_fit_exact(C):
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 200), density=0.03, rng=rng, format="csr")
    y = X @ rng.normal(size=200) > rng.logistic(size=6000)
    ours = estimators.LogisticRegression(C=C).fit(X, y)
    theirs = linear_model.LogisticRegression(C=C, **TIGHT).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=1e-10)


@pytest.mark.parametrize("label", [0, 1])
def test_separation_is_refused_whichever_class_is_predicted_perfectly(label):
    X, counts, _ = long_rows()
    y = np.where(X[:, 2] > 0, label, counts > 0)
    with pytest.raises(DataError, match="separation"):
        estimators.LogisticRegression(C=np.inf).fit(X[:1000], y[:1000])

"""The check-up of logistic, Poisson, robust and quantile fits."""

import numpy as np
import pytest
from scipy.special import expit

import fitline as fl

ROWS = 600
FORMULA = "y ~ x + z"


def rows(method, predictor=lambda data: data["x"] / 2, seed=0, n=ROWS):
    rng = np.random.default_rng(seed)
    data = dict(zip("xz", rng.normal(size=(2, n)), strict=True)) | {"g": np.arange(n) % 30}
    eta = predictor(data)
    draws = {"logistic": rng.random(n) < expit(eta), "poisson": rng.poisson(np.exp(eta))}
    return data | {"y": 1.0 * draws.get(method, eta + rng.normal(size=n))}


def only_finding(fit):
    (finding,) = fit.check().findings
    return finding


def remedied(fit):
    return eval(only_finding(fit).remedy, {"fit": fit})


@pytest.mark.parametrize("method", ["logistic", "poisson"])
def test_clean_data_seldom_alarms(method):
    fits = (
        fl.fit(FORMULA, rows(method, seed=seed, n=120), method=method, se="classical")
        for seed in range(60)
    )
    assert sum(bool(fit.check().findings) for fit in fits) <= 3


@pytest.mark.parametrize("method", ["logistic", "poisson"])
def test_a_missed_curve(method):
    fit = fl.fit(FORMULA, rows(method, lambda d: 1 + d["x"] / 2 - d["x"] ** 2 / 2), method=method)
    assert (only_finding(fit).kind, only_finding(fit).terms) == ("curvature", ["x"])
    assert not remedied(fit).check().findings


@pytest.mark.parametrize("method", ["logistic", "poisson"])
def test_a_row_that_steers(method):
    data = rows(method, n=200, predictor=lambda d: d["x"] * (1.5 if method == "logistic" else 0.3))
    data["x"][6], data["y"][6] = (15, 0) if method == "logistic" else (4, 200)
    fit = fl.fit(FORMULA, data, method=method)
    assert (only_finding(fit).kind, only_finding(fit).rows) == ("influence", [7])
    shift = only_finding(fit).shifts[0]
    assert shift.without_rows == pytest.approx(remedied(fit).coef[shift.term])
    assert not remedied(fit).check().findings


@pytest.mark.parametrize("method", ["logistic", "poisson"])
def test_clustering(method):
    data = rows(method, lambda d: d["x"] / 2 + np.sin(d["g"]))
    fit = fl.fit(FORMULA, data, method=method, cluster="g", se="HC1")
    assert only_finding(fit).kind == "clustering"
    assert only_finding(remedied(fit)).allowed_for


def test_a_steering_row_beside_absorbed_effects():
    data = rows("poisson", lambda d: 1 + d["x"] / 3)
    data["x"][6], data["y"][6] = 4, 500
    assert fl.poisson(f"{FORMULA} | g", data).check().findings[0].rows == [7]


def test_overdispersion_matters_only_to_classical_errors():
    data = rows("poisson", lambda d: 1 + d["x"] / 2)
    data["y"] *= 3
    fit = fl.poisson(FORMULA, data, se="classical")
    assert only_finding(fit).kind == "overdispersion"
    assert only_finding(fit).size == pytest.approx(3, rel=0.15)
    assert not remedied(fit).check().findings


@pytest.mark.parametrize("method", ["logistic", "poisson", "robust", "quantile"])
def test_collinearity(method):
    data = rows(method)
    data["z"] = data["x"] + data["z"] / 20
    fit = fl.fit(FORMULA, data, method=method)
    assert only_finding(fit).kind == "collinearity"
    assert only_finding(fit).remedy is None  # either term may be a needed control


def test_a_robust_fit_is_checked_for_a_missed_curve():
    fit = fl.robust(FORMULA, rows("robust", lambda d: d["x"] ** 2))
    assert only_finding(fit).message.startswith("Under least squares, the fit misses a curve")
    assert remedied(fit).request.method == "robust"
    assert not remedied(fit).check().findings


def test_the_verdict_says_what_was_not_checked():
    method = "quantile"
    data = rows(method, lambda d: d["x"] ** 2)
    checked, unchecked = fl.fit(FORMULA, data, method=method).check().verdict.split("Not checked")
    assert "overlapping predictors" in checked
    assert "curve" in unchecked

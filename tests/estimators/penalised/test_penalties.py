"""Ridge, lasso and elastic net at a given alpha, against R, exact arithmetic and scikit-learn."""

import json
import pickle
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import reference
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model

import fitline as fl
from fitline.cli import commands
from fitline.estimators.penalised.solvers.active_set import ActiveSet

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
METHODS = [fl.ridge, fl.lasso, fl.elastic_net]


def sample(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    return X, X[:, :3] @ [2, -1, 0.5] + rng.normal(size=rows)


def columns(X, y, **others):
    return {f"x{j + 1}": column for j, column in enumerate(X.T)} | {"y": y} | others


def values(fit):
    return np.array(list(fit.coef.values()))


def assert_optimal(fit, X, y, l1_ratio):
    """The optimality conditions, from the rows themselves."""
    intercept, *slopes = values(fit)
    e, b = y - intercept - X @ slopes, np.array(slopes) * X.std(axis=0)
    pull = (X - X.mean(axis=0)).T @ e / len(y) / X.std(axis=0) - fit.alpha * (1 - l1_ratio) * b
    assert abs(e.mean()) < 1e-10
    assert np.abs(pull).max() <= fit.alpha * l1_ratio + 1e-10
    np.testing.assert_allclose(pull[b != 0], fit.alpha * l1_ratio * np.sign(b[b != 0]), atol=1e-10)


def fit_case(case, alpha):
    options, data = case["options"], reference.FOLDER / case["data"]
    settings = {"alpha": alpha, "standardize": options["standardize"]}
    if case["kind"] == "ridge":
        return fl.ridge(case["formula"], data, **settings)
    if options["l1_ratio"] == 1:
        return fl.lasso(case["formula"], data, **settings)
    return fl.elastic_net(case["formula"], data, l1_ratio=options["l1_ratio"], **settings)


@pytest.mark.parametrize(("case", "result"), reference.results("penalty", "ridge", "elastic_net"))
def test_agrees_with_r(case, result):
    fit, theirs = fit_case(case, result["options"]["lambda"]), result["value"]
    reference.assert_matches(reference.by_r_name(fit.coef), theirs["coefficients"])
    if case["kind"] == "ridge":
        assert fit.stats.effective_df == pytest.approx(theirs["effective_df_slopes"], rel=1e-8)
        assert fit.loo_rmse() ** 2 == pytest.approx(theirs["loo_mse"], rel=1e-8)
    else:
        assert fit.stats.n_nonzero == theirs["n_nonzero"]


@pytest.mark.parametrize(("case", "result"), reference.results("lambda_max", "elastic_net"))
def test_alpha_max_agrees_with_r(case, result):
    assert fit_case(case, 1.0).alpha_max == pytest.approx(result["value"], rel=1e-8)
    assert fit_case(case, result["value"]).stats.n_nonzero == 0


@pytest.mark.parametrize("lift", [0, 1000])
def test_the_intercept_is_not_penalised(shared, lift):
    data = pl.read_csv(shared / "pitfalls/base.csv").with_columns(pl.col("y") + lift)
    lasso = fl.lasso("y ~ x + z", data, alpha=0.5, standardize=False)
    ridge = fl.ridge("y ~ x + z", data, alpha=0.5 * len(data), standardize=False)
    assert values(lasso) - [lift, 0, 0] == pytest.approx([1.69257358, 1.015731234, 0.6700433493])
    assert values(ridge) - [lift, 0, 0] == pytest.approx([1.591566986, 1.013118022, 0.6995414673])


@pytest.mark.parametrize("alpha", [0, 1, 50, 379, 1e6])
def test_five_houses(alpha):
    ridge = fl.ridge("price ~ size", HOUSES, alpha=alpha, standardize=False)
    lasso = fl.lasso("price ~ size", HOUSES, alpha=alpha, standardize=False)
    assert ridge.coef["size"] == pytest.approx(1900 / (250 + alpha), rel=1e-13)
    assert lasso.coef["size"] == pytest.approx(max(1900 - 5 * alpha, 0) / 250, rel=1e-12, abs=0)


@pytest.mark.parametrize("shape", [(80, 6), (20, 50)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    list(
        zip(METHODS, [linear_model.Ridge, linear_model.Lasso, linear_model.ElasticNet], strict=True)
    ),
)
def test_weights_agree_with_scikit_learn(ours, theirs, intercept, shape):
    (X, y), w = sample(*shape), np.linspace(0, 3, shape[0])
    formula = "y ~ ." if intercept else "y ~ 0 + ."
    fit = ours(formula, columns(X, y, w=w), alpha=0.1, standardize=False, weights="w")
    peer = theirs(0.1, fit_intercept=intercept, tol=1e-14, max_iter=10**5).fit(X, y, w)
    np.testing.assert_allclose(values(fit)[intercept:], peer.coef_, atol=1e-8)
    np.testing.assert_allclose(fit.predict(columns(X, y))["prediction"], peer.predict(X), atol=1e-8)
    assert fit.stats.rmse**2 == pytest.approx(np.average((y - peer.predict(X)) ** 2, weights=w))


@given(
    st.integers(0, 1000),
    st.integers(4, 40),
    st.integers(5, 40),
    st.sampled_from([0, 0.05, 0.5, 1]),
    st.sampled_from([1e-5, 1e-2, 0.5]),
)
def test_solutions_are_optimal_with_dependent_columns(seed, rows, width, l1_ratio, alpha):
    X, y = sample(rows, width, seed)
    X[:, 3], X[:, 4] = X[:, 0], X[:, 1] - X[:, 2]
    assert_optimal(
        fl.elastic_net("y ~ .", columns(X, y), alpha=alpha, l1_ratio=l1_ratio), X, y, l1_ratio
    )


def test_far_more_columns_than_can_be_factored():
    X, y = sample(30, 6000)
    assert_optimal(fl.lasso("y ~ .", columns(X, y), alpha=0.05), X, y, 1)


@pytest.mark.parametrize("rows", [8, 60])
def test_ridge_leave_one_out_error_equals_refitting(rows):
    (X, y), w = sample(rows, 12), np.linspace(1, 3, rows)
    fit = fl.ridge("y ~ .", columns(X, y, w=w), alpha=2, standardize=False, weights="w")
    missed = []
    for i in range(rows):
        peer = linear_model.Ridge(2).fit(*(np.delete(part, i, 0) for part in (X, y, w)))
        missed.append(y[i] - peer.predict(X[[i]])[0])
    assert fit.loo_rmse() ** 2 == pytest.approx(np.average(np.square(missed), weights=w), rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_no_penalty_keeps_the_certified_digits(shared, method):
    sets = json.loads((shared / "reference/nist/certified.json").read_text())
    for name in ("Filip", "Longley", "Wampler5"):
        case = next(case for key, case in sets.items() if key.lower() == name.lower())
        fit = method(
            case["formula"],
            next(shared.glob("reference/nist")) / case["data"].split("/")[-1],
            alpha=0,
        )
        np.testing.assert_allclose(values(fit), case["estimates"], rtol=1e-9)


@pytest.mark.parametrize("method", [fl.ridge, fl.lasso])
def test_nearly_equal_offset_columns_match_exact_arithmetic(method):
    rng = np.random.default_rng(1)
    x, gap = 1e4 + rng.normal(size=40), 1e-6 * rng.normal(size=40)
    data = {"a": x, "b": x + gap, "y": 3e6 * gap + rng.normal(size=40)}
    a, b, y = (np.array([Fraction(v) for v in column]) for column in data.values())
    a, b, y, alpha = a - a.mean(), b - b.mean(), y - y.mean(), Fraction(1, 2**40)
    ridge, pull = (alpha, 0) if method is fl.ridge else (0, 40 * alpha)
    aa, ab, bb, ay, by = a @ a + ridge, a @ b, b @ b + ridge, a @ y + pull, b @ y - pull
    exact = [float(top / (aa * bb - ab * ab)) for top in (ay * bb - by * ab, by * aa - ay * ab)]
    fit = method("y ~ a + b", data, alpha=float(alpha), standardize=False)
    np.testing.assert_allclose(values(fit)[1:], exact, rtol=1e-8)


@pytest.mark.parametrize("alpha", [0, 0.1, None])
@pytest.mark.parametrize("method", METHODS)
def test_constant_and_duplicate_columns(method, alpha):
    X, y = sample(50, 3)
    fit = method("y ~ .", columns(X, y, copy=X[:, 0], flat=np.full(50, 0.1)), alpha=alpha)
    assert fit.coef["flat"] == 0
    assert any("`flat`" in note for note in fit.notes)
    alone = method is fl.lasso and alpha != 0
    assert fit.coef["copy"] == pytest.approx(0 if alone else fit.coef["x1"], rel=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_response_and_a_model_without_terms(method):
    flat = method("price ~ size", HOUSES | {"price": [0.1] * 5})
    assert flat.coef == {"Intercept": pytest.approx(0.1), "size": 0}
    assert np.isnan(flat.stats.r2)
    assert method("price ~ 1", HOUSES).to_dict()["coef"] == {"Intercept": pytest.approx(280)}


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_predicts_alike(method, tmp_path):
    data = columns(*sample(40, 3), g=list("abcdefgh") * 5)
    fit = method("y ~ x1 + x2 + g + offset(x3)", data)
    fit.save(tmp_path / "model.json")
    for copy in (fl.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        assert copy.predict(data).equals(fit.predict(data))
        assert copy.path().equals(fit.path())
        assert copy.validation().equals(fit.validation())
    assert fit.score(data).rmse == pytest.approx(fit.stats.rmse)


def test_predictions_have_no_interval_of_the_mean_and_flag_extrapolation():
    found = fl.ridge("price ~ size", HOUSES, alpha=50, standardize=False).predict(
        {"size": [23, 80]}
    )
    assert found["prediction"].to_list() == pytest.approx([299, 660])
    assert found["extrapolated"].to_list() == [False, True]
    assert found["ci_low"].null_count() == 2


def test_there_is_no_inference():
    fit = fl.lasso("price ~ size", HOUSES)
    assert fit.table().columns == fl.ols("price ~ size", HOUSES).table().columns
    assert fit.table()["p"].null_count() == 2
    for ask in (lambda: fit.se, lambda: fit.vcov, lambda: fit.test("size = 0"), fit.with_se):
        with pytest.raises(fl.FitlineError, match="penalty shrinks"):
            ask()


@pytest.mark.parametrize(
    ("formula", "cause"), [("y ~ x1 | x2", "absorbed"), ("y ~ 1 | x1 ~ x2", "instruments")]
)
def test_invalid_combinations_are_refused(formula, cause):
    with pytest.raises(fl.FitlineError, match=cause):
        fl.ridge(formula, columns(*sample(20, 3)))


def test_a_solver_that_makes_no_progress_is_an_error(monkeypatch):
    monkeypatch.setattr(ActiveSet, "_descend", lambda *_: None)
    with pytest.raises(fl.FitlineError, match="optimality"):
        fl.lasso("price ~ size", HOUSES, alpha=1)


def test_changed_rows_are_refused():
    X, y = sample(300_000, 3)  # smaller data is copied
    fit = fl.ridge("y ~ .", columns(X, y), alpha=1)
    y[3] += 50
    with pytest.raises(fl.DataError, match="changed"):
        _ = fit.stats


def test_wide_columns_of_vastly_different_sizes_match_exact_arithmetic():
    x = np.array([1.5, 3, 4.5, 7, 9.5])
    X, y = x[:, None] ** np.arange(1, 15), np.sin(x)
    exact, target = (np.vectorize(Fraction)(part) for part in (X, y))
    system = np.column_stack([exact @ exact.T + np.eye(5, dtype=int), target])
    for j in range(5):
        system -= np.outer(system[:, j] - np.eye(5, dtype=int)[j], system[j] / system[j, j])
    fit = fl.ridge("y ~ 0 + .", columns(X, y), alpha=1, standardize=False)
    np.testing.assert_allclose(values(fit), (system[:, -1] @ exact).astype(float), rtol=1e-8)


def test_the_check_up_finds_a_curve_and_its_remedy_keeps_the_penalty():
    X, y = sample(300, 3)
    fit = fl.lasso("y ~ x1 + x2 + x3", columns(X, y + X[:, 0] ** 2))
    (finding,) = fit.check().findings
    better = eval(finding.remedy)
    assert (finding.kind, better.request.method) == ("curvature", "lasso")
    assert better.stats.cv_rmse < 1.2 < fit.stats.cv_rmse


def test_command_line(tmp_path):
    X, y = sample(300, 3)
    pl.DataFrame(columns(X, y * np.exp(X[:, 1]))).write_csv(path := tmp_path / "data.csv")
    flags = ["--method", "elastic_net", "--l1-ratio", "0.3", "--no-standardize", "--rule", "1se"]
    result = CliRunner().invoke(
        commands, ["fit", str(path), "y ~ .", *flags, "--seed", "4", "--json"]
    )
    fit = fl.elastic_net("y ~ .", path, l1_ratio=0.3, standardize=False, rule="1se", seed=4)
    assert json.loads(result.stdout)["coef"] == fit.coef

"""Pairs, nonlinear tests, inversion, importance and sentences, and their flags."""

import json
from itertools import combinations, permutations

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from questions.staff import STAFF
from scipy import stats

import fitline as fl
from fitline.cli import commands
from fitline.questions.multiplicity import max_t, tukey

X, Y = STAFF["x"].to_numpy(), STAFF["y"].to_numpy()


@pytest.mark.parametrize(("k", "df"), [(3, 2), (5, 12), (40, 300), (4, np.inf)])
def test_both_adjustments_give_the_studentised_range_for_independent_means(k, df):
    t = np.array([1.0, 2.5, 3.5])
    expected = stats.studentized_range.sf(t * 2**0.5, k, df)
    assert tukey(k)(t, df) == pytest.approx(expected, rel=1e-6)
    assert max_t(np.eye(k), *np.triu_indices(k, 1))(t, df) == pytest.approx(expected, rel=0.02)


def test_pairs_are_tukeys():
    groups = (STAFF.filter(g=level)["y"].to_numpy() for level in "abc")
    theirs, pairs = stats.tukey_hsd(*groups), ([1, 2, 2], [0, 0, 1])
    found = fl.ols("y ~ g", STAFF, se="classical").pairs("g")
    assert found["contrast"].to_list() == ["b - a", "c - a", "c - b"]
    assert found["p"].to_numpy() == pytest.approx(theirs.pvalue[pairs], rel=1e-6)
    assert found["ci_low"].to_numpy() == pytest.approx(theirs.confidence_interval().low[pairs])


def test_one_pair_needs_no_adjustment():
    fit = fl.ols("y ~ h + x", STAFF)
    columns = ["p", "ci_high"]
    assert fit.pairs("h")[columns].row(0) == pytest.approx(fit.table()[columns].row(1))


def test_a_nonlinear_test_takes_the_delta_method():
    fit = fl.ols("y ~ x + z", STAFF, se="HC1")
    _, a, b = fit.coef.values()
    gradient = np.array([0, np.exp(a) / b**2, -2 * np.exp(a) / b**3])
    error = (gradient @ fit.vcov @ gradient) ** 0.5
    for text in ("exp(x) / z^2 = 1", "1 = exp(x) / (z * z)"):
        test = fit.test(text)
        assert (test.estimate, test.std_error) == pytest.approx((np.exp(a) / b**2, error))
        assert test.statistic == pytest.approx(((test.estimate - 1) / error) ** 2)
    assert fit.test("x / z = 1").note is None
    assert "cannot be told from 0" in str(fl.ols("z ~ x + w", STAFF).test("x / w = 1"))
    with pytest.raises(fl.FitlineError, match="undefined"):
        fit.test("log(-x) = 0")
    with pytest.raises(fl.FitlineError, match="not linear"):
        fit.with_se(cluster="firm").bootstrap("x * z = 1")


@pytest.mark.parametrize("replicates", [1, 4])
def test_inversion_solves_fiellers_quadratic(replicates):
    fit = fl.ols("y ~ x", STAFF, se="classical")
    slope, gap = fit.coef["x"], 5 - Y.mean()
    margin = (stats.t.ppf(0.975, len(X) - 2) * fit.stats.sigma) ** 2
    rest = gap**2 - margin * (1 / replicates + 1 / len(X))
    limits = np.sort(np.roots([slope**2 - margin / (len(X) * X.var()), -2 * slope * gap, rest]))
    expected = X.mean() + np.array([gap / slope, *limits])
    assert fit.invert(5, replicates).row(0) == pytest.approx(expected, rel=1e-9)


def test_inversion_of_flat_lines_curves_and_logarithms():
    flat = fl.ols("z ~ x", STAFF, se="classical").invert(5)
    assert flat.row(0)[1:3] == (-np.inf, np.inf)
    bowl = STAFF.with_columns(y=(pl.col("x") - 5) ** 2 + pl.col("z") / 100)
    both = fl.ols("y ~ poly(x, 2) + h", bowl).invert(4, at={"h": "u"})
    assert both["estimate"].to_list() == pytest.approx([3, 7], abs=0.01)
    assert fl.ols("y ~ poly(x, 2)", bowl).invert(-5)["estimate"][0] is None
    logged = fl.ols("log(y) ~ x", STAFF)
    assert logged.invert(5, original_units=True).equals(logged.invert(np.log(5)))
    with pytest.raises(fl.FitlineError, match="one predictor"):
        fl.ols("y ~ x + z", STAFF).invert(5)


def test_importance_is_the_mean_gain_over_every_order():
    terms = {"log(x)": "x", "I(x^2)": "x", "g": "g", "z": "z", "g:z": "gz"}
    r2 = {frozenset(): 0.0}
    for subset in (frozenset(each) for size in (1, 2, 3) for each in combinations("xgz", size)):
        chosen = [term for term, needs in terms.items() if subset >= set(needs)]
        r2[subset] = fl.ols(f"y ~ {' + '.join(chosen)}", STAFF, weights="w").stats.r2
    shares = dict.fromkeys("xgz", 0.0)
    for order in permutations("xgz"):
        for at, name in enumerate(order):
            shares[name] += (r2[frozenset(order[: at + 1])] - r2[frozenset(order[:at])]) / 6
    found = fl.ols(f"y ~ {' + '.join(terms)}", STAFF, weights="w").importance()
    assert dict(found.rows()) == pytest.approx(shares)


@pytest.mark.parametrize("formula", ["y ~ 0 + x + z", "y ~ 0 + g + x", "y ~ x * g + b | firm"])
def test_shares_add_up_to_r2(formula):
    fit = fl.ols(formula, STAFF)
    assert fit.importance()["share"].sum() == pytest.approx(fit.stats.r2)


def test_copies_of_a_column_share_its_credit():
    fit = fl.ols("y ~ x + copy", STAFF.with_columns(copy=2 * pl.col("x")))
    assert fit.importance()["share"].to_list() == pytest.approx([fit.stats.r2 / 2] * 2)


def test_beyond_15_variables_orders_are_drawn_with_their_error():
    # Sixteen columns that are alike in every way must each have a sixteenth.
    rows = np.vstack([np.eye(16) + 0.3, -np.eye(16) - 0.3, np.zeros((2, 16))])
    data = {f"x{j}": rows[:, j] for j in range(16)} | {"y": rows.sum(axis=1) + np.eye(34)[-1]}
    fit = fl.ols("y ~ .", data)
    found = fit.importance(seed=1)
    assert (abs(found["share"] - fit.stats.r2 / 16) < 4 * found["std_error"]).all()
    assert found["share"].sum() == pytest.approx(fit.stats.r2)


@pytest.mark.parametrize("formula", ["y ~ x + I(x^2)", "y ~ ns(x, 3) + g", "y ~ x * g"])
def test_a_variable_is_read_by_its_average_slope(formula):
    fit = fl.ols(formula, STAFF)
    said = fit.interpret()
    assert list(said) == list(fit.coef)
    assert f"`x` is 1 higher, `y` is {fit.slopes('x')['estimate'][0]:.3g} higher" in said["x"]
    assert "over the fitted rows" in said["x"]
    assert fit.detached().interpret() == said


def test_a_shared_deflator_is_no_interaction():
    fit = fl.ols("I(y / w) ~ I(x / w) + I(z / w) + log(w)", STAFF)
    assert all(sentence.startswith("Where") for sentence in fit.interpret().values())
    assert "slope in `x` varies" in fl.ols("y ~ x + I(x * z)", STAFF).interpret()["x"]


def test_an_instruments_estimate_is_worded_as_one():
    said = fl.ols("y ~ z | x ~ near", STAFF).interpret()
    assert said["x"].startswith("By the instruments' estimate, which holds if `near` bears on")
    assert said["z"].startswith("With `x` instrumented")


def test_the_flags_ask_the_same_questions(tmp_path):
    STAFF.write_csv(path := tmp_path / "staff.csv")
    fit = fl.ols("log(y) ~ x * g", path)

    def run(flags):
        return CliRunner().invoke(commands, ["fit", str(path), fit.formula, *flags.split()])

    def sections(flags):
        return json.loads(run(f"--json --no-check {flags}").stdout)

    found = sections("--slopes --means g --at x=2,5 --pairs g --importance --original-units")
    units = {"original_units": True}
    assert found["slopes"] == fit.slopes(**units).to_dicts()
    assert found["means"] == fit.means("g", at={"x": [2, 5]}, **units).to_dicts()
    assert found["pairs"] == fit.pairs("g", **units).to_dicts()
    assert found["importance"] == fit.importance().to_dicts()
    found = sections("--slopes x --slopes-by h --invert 0 --at g=a --replicates 2")
    assert found["slopes"] == fit.slopes("x", by="h").to_dicts()
    assert found["invert"][0]["estimate"] == fit.invert(0, 2, at={"g": "a"})["estimate"][0]
    assert sections("--fold-column h")["cross_validate"]["rmse"] == fit.cross_validate("h").rmse
    assert "--balanced needs --means or --pairs" in run("--balanced").output

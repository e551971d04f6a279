import numpy as np
import pytest
from scipy.signal import lfilter

import fitline as fl
from fitline import simulate
from fitline.lessons.simulations import collinearity, coverage, gauss_markov, noise
from fitline.lessons.simulations import process as processes
from fitline.lessons.simulations.process import DataGeneratingProcess

pytestmark = pytest.mark.filterwarnings("error")

ESTIMATES = [simulate.gauss_markov, simulate.omitted_variable, simulate.collinearity]
ALL = [*ESTIMATES, simulate.coverage, simulate.noise_columns]
FORMULA = "y ~ x + z + g"


def sample(n=60):
    rng = np.random.default_rng(0)
    x = 100 + rng.lognormal(size=n)
    z = x + rng.normal(size=n)
    return {
        "x": x,
        "z": z,
        "g": np.array(["a", "b"])[np.arange(n) % 2],
        "y": 3 * x - z + rng.normal(size=n),
    }


def matrix(data):
    return np.column_stack([np.ones(len(data["x"])), data["x"], data["z"], data["g"] == "b"])


@pytest.fixture(scope="module")
def fit():
    return fl.ols(FORMULA, sample())


def assert_near_theory(table, name):
    gaps = (table[name] - table[f"{name}_theory"]).abs()
    assert (gaps <= 4 * table[f"{name}_mc_error"] + 1e-12).all()


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("run", ESTIMATES)
def test_biases_and_variances_agree_with_theory(run, own, fit):
    table = run(fit if own else None).table()
    assert_near_theory(table, "bias")
    assert_near_theory(table, "variance")
    assert (table["variance_mc_error"] < 0.02 * table["variance"]).all()


def test_gauss_markov_theory_is_the_textbook_s():
    x, table = np.linspace(1, 10, 20), simulate.gauss_markov(reps=10).table()
    halves = x[10:].mean() - x[:10].mean()
    expected = [9 / (20 * x.var()), 9 * 0.2 / halves**2, 9 * 2 / 9**2]
    np.testing.assert_allclose(table["variance_theory"][:3], expected)
    variances = 100 ** ((x - 1) / 9)
    weights = variances.mean() / variances / 9
    centred = x - np.average(x, weights=weights)
    assert table["variance_theory"][3] == pytest.approx(1 / (weights @ centred**2))


@pytest.mark.parametrize("term", [1, 2, 3])
def test_every_rival_is_unbiased_and_none_is_better(fit, term):
    process = DataGeneratingProcess.of(fit.estimate)
    rivals = gauss_markov.rivals(process, term)
    weighted = gauss_markov.weights_if_variances_known(
        process, term, process.deviations(process.place(term))
    )
    for weights in [*rivals.values(), weighted]:
        np.testing.assert_allclose(weights @ matrix(sample()), np.eye(4)[term], atol=1e-9)
        assert np.linalg.norm(weights) >= np.linalg.norm(rivals["least squares"]) * (1 - 1e-12)


def test_the_omitted_variable_bias_is_the_gap_between_the_two_fits(fit):
    table = simulate.omitted_variable(fit, omit="x", reps=10).table()
    gap = fl.ols("y ~ z + g", sample()).coef["z"] - fit.coef["z"]
    np.testing.assert_allclose(table["bias_theory"], [0, gap])


def test_batched_ridge_is_the_product_s(fit):
    slopes = collinearity.ridge_weights(DataGeneratingProcess.of(fit.estimate), 7.0) @ sample()["y"]
    np.testing.assert_allclose(slopes, [*fl.ridge(FORMULA, sample(), alpha=7).coef.values()][1:])


def test_weights_jump_while_predictions_hold():
    table = simulate.collinearity().table()
    weight, ridge, _, _, prediction, *_ = table["variance"]
    assert table["variance_theory"][0] == pytest.approx(4 / 50 / (1 - 0.99**2))
    assert weight > 20 * prediction and weight > 20 * ridge
    np.testing.assert_allclose(table["truth"][::2], [2, 0, 12, 12])


@pytest.mark.parametrize(("n", "rho"), [(20, 0.5), (60, 0.5), (60, 1.1), (1200, 0.5), (1200, 1.01)])
def test_batched_errors_and_intervals_are_the_product_s(n, rho):
    data = sample(n)
    process = DataGeneratingProcess.of(fl.ols(FORMULA, data).estimate)
    samples = lfilter([1], [1, -rho], np.random.default_rng(5).normal(size=(3, n)))
    kinds = [
        {"se": "classical"},
        {"se": "HC3"},
        {},
        {"lags": coverage.usual_lags(n)},
        {"se": "HAC"},
    ]
    references = coverage.references_of(process, 2)
    errors = coverage.std_errors(process, 2, samples, references)
    for kind, reference, found in zip(kinds, references, errors, strict=True):
        rows = [
            fl.ols(FORMULA, data | {"y": y}, **kind).table().row(2, named=True) for y in samples
        ]
        margins = [row["ci_high"] - row["estimate"] for row in rows]
        np.testing.assert_allclose(found, [row["std_error"] for row in rows], rtol=1e-8)
        np.testing.assert_allclose(reference.critical(0.95) * found, margins, rtol=1e-8)


@pytest.mark.parametrize("rho", [0, 0.7, -0.99])
def test_autocorrelated_errors_follow_their_recursion(rho):
    shocks = np.random.default_rng(1).normal(size=(2, 300))
    np.testing.assert_allclose(coverage.persistent(shocks, rho), lfilter([1], [1, -rho], shocks))


def test_coverage_shows_what_each_error_allows_for():
    table = simulate.coverage().table()
    np.testing.assert_allclose(table["sd"], table["sd_theory"], rtol=4 / 20_000**0.5)
    equal, unequal, middle, persistent = table["coverage"].to_numpy().reshape(4, 5)
    assert equal[0] == pytest.approx(0.95, abs=4 * table["coverage_mc_error"][0])
    assert unequal[0] < 0.91 and unequal[1] > 0.935 and middle[0] > 0.99
    assert persistent[1] < 0.65 < persistent[3] < persistent[4]
    assert equal[2] == pytest.approx(0.95, abs=4 * table["coverage_mc_error"][2])


@pytest.mark.parametrize("own", [False, True])
def test_noise_raises_r2_and_leaves_adjusted_r2(own, fit):
    table = simulate.noise_columns(fit if own else None).table()
    assert_near_theory(table, "r2")
    assert_near_theory(table, "adj_r2")
    assert table["r2_fell"].max() == 0 and table["adj_r2_fell"].min() > 0.5


def test_noise_columns_give_the_product_s_r2(fit):
    columns = np.random.default_rng(2).normal(size=(1, 2, 60))
    left = noise.shares_left(DataGeneratingProcess.of(fit.estimate), columns)[0, -1]
    wider = fl.ols(f"{FORMULA} + a + b", sample() | dict(zip("ab", columns[0], strict=True)))
    assert 1 - (1 - fit.stats.r2) * left == pytest.approx(wider.stats.r2)


def test_data_made_from_the_same_seed_does_not_come_back_as_noise():
    data = {"x": np.arange(30), "y": np.random.default_rng(0).standard_normal(30)}
    process = DataGeneratingProcess.of(fl.ols("y ~ x", data).estimate)
    assert noise.simulate(process, 0, 0, 1, processes.MonteCarlo.of(10, 0, 90)).r2.max() < 0.9


@pytest.mark.parametrize("run", ALL)
def test_only_the_seed_decides_the_result(run, monkeypatch):
    first, other = run(reps=50, seed=1), run(reps=50, seed=2)
    monkeypatch.setattr(processes, "BATCH_CELLS", 700)
    assert str(run(reps=50, seed=1)) == str(first)
    assert not first.table().equals(other.table())
    assert first.to_html().count("<img") == len(first.plot().axes)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda fit: simulate.coverage(reps=1), "reps must be"),
        (lambda fit: simulate.coverage(reps=10**9), "reps must be"),
        (lambda fit: simulate.coverage(seed=-1), "seed must be"),
        (lambda fit: simulate.coverage(rho=1), "rho must be"),
        (lambda fit: simulate.coverage(level=95), "level must"),
        (lambda fit: simulate.collinearity(alpha=float("nan")), "alpha must be"),
        (lambda fit: simulate.noise_columns(columns=18), "from 1 to 17"),
        (lambda fit: simulate.gauss_markov("houses.csv"), "least-squares fit"),
        (lambda fit: simulate.gauss_markov(fit, term="X"), "Did you mean `x`"),
        (lambda fit: simulate.gauss_markov(fit.refit(weights="x")), "without weights"),
        (lambda fit: simulate.gauss_markov(fit.refit("y ~ 1")), "at least 1 predictor"),
        (lambda fit: simulate.gauss_markov(fit.refit("x ~ I(2*x)")), "no residuals"),
        (lambda fit: simulate.gauss_markov(fit.refit("y ~ x | g")), "absorbed"),
        (lambda fit: simulate.omitted_variable(fit.refit("y ~ x")), "at least 2 predictors"),
        (lambda fit: simulate.omitted_variable(fit, term="x", omit="x"), "must differ"),
        (lambda fit: simulate.collinearity(fit.refit("y ~ 0 + x + z")), "an intercept"),
        (lambda fit: simulate.coverage(fl.ols_arrays([0, 0, 0, 1], [1, 2, 4, 3])), "leverage 1"),
        (lambda fit: simulate.coverage(fl.ols("y ~ x", sample(100_001))), "up to 100,000 rows"),
    ],
)
def test_bad_requests_are_refused(fit, attempt, message):
    with pytest.raises(fl.FitlineError, match=message):
        attempt(fit)

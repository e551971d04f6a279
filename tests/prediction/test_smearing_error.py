"""The interval of a mean in original units allows for its smearing. The data is synthetic."""

import numpy as np
import pytest

import fitline as fl


def limits(fit, new):
    return fit.predict(new, original_units=True)["ci_low", "ci_high"].to_numpy()


def test_it_has_the_error_of_a_log_normal_mean():
    logs = np.random.default_rng(0).normal(size=20_000)
    ((low, high),) = limits(fl.ols("log(y) ~ 1", {"y": np.exp(logs)}), {"y": [1]})
    relative_error = np.sqrt(np.expm1(1) / len(logs))
    assert np.log(high / low) / 2 == pytest.approx(1.96 * relative_error, rel=0.04)


@pytest.mark.parametrize(("sigma", "growth"), [(1.5, 0), (0.6, 0.4)])
def test_it_covers_the_mean(sigma, growth):
    truth, covered = np.exp(1 + (sigma * np.exp(growth)) ** 2 / 2), 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1.7, 1.7, 300)
        y = np.exp(x + sigma * np.exp(growth * x) * rng.normal(size=300))
        ((low, high),) = limits(fl.ols("log(y) ~ x", {"x": x, "y": y}), {"x": [1]})
        covered += low < truth < high
    assert covered >= 90


def test_frequency_weights_count_as_rows_and_a_saved_model_agrees(tmp_path):
    rng = np.random.default_rng(1)
    x, counts = rng.normal(size=40), rng.integers(1, 4, 40)
    data = {"x": x, "y": np.exp(x + rng.normal(size=40)), "w": counts}
    fit = fl.ols("log(y) ~ x", data, weights="w", weight_type="frequency", se="classical")
    rows = {name: np.repeat(values, counts) for name, values in data.items()}
    fit.save(tmp_path / "model.json")
    expected = limits(fl.ols("log(y) ~ x", rows, se="classical"), {"x": [0, 2]})
    assert limits(fl.load(tmp_path / "model.json"), {"x": [0, 2]}) == pytest.approx(expected)

"""Answers in original units cover the truth, whether or not the spread of the log is equal."""

import numpy as np
import pytest

import fitline as fl

UNITS = {"original_units": True}


def wages(rng, n, spread):
    """Synthetic rows, and the true mean at any x and group."""
    x, group = rng.uniform(-1.7, 1.7, n), rng.integers(0, 2, n)
    y = np.exp(0.3 * x + 0.2 * group + spread(x, group) * rng.normal(size=n))

    def mean(x=x, group=group):
        return np.exp(0.3 * x + 0.2 * group + spread(x, group) ** 2 / 2).mean()

    return {"x": x, "g": np.array(["a", "b"])[group], "y": y}, mean


def test_a_slopes_error_matches_its_misses_where_the_spread_varies_a_little():
    rng, misses = np.random.default_rng(0), []
    for _ in range(100):
        rows, mean = wages(rng, 1000, lambda x, g: 0.6 + 0.05 * x)
        truth = (mean(rows["x"] + 1e-5) - mean(rows["x"] - 1e-5)) / 2e-5
        found = fl.ols("log(y) ~ x + g", rows).slopes("x", **UNITS)
        misses.append((found["estimate"] - truth) / found["std_error"])
    assert np.nanmean(np.square([miss.to_numpy() for miss in misses])) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("options", [{}, {"method": "gls", "errors": "heteroscedastic"}])
def test_a_slope_has_no_interval_where_the_spread_varies_widely(options):
    rows, mean = wages(np.random.default_rng(0), 2000, lambda x, g: 0.6 + 0.25 * x)
    fit = fl.fit("log(y) ~ x + g", rows, **options)
    slope, gap = fit.slopes("x", "g", **UNITS).to_dicts()
    assert slope["estimate"] > 0 and "Poisson" in slope["note"]
    assert [slope[name] for name in ("std_error", "p", "ci_low", "ci_high")] == [None] * 4
    assert gap["note"] is None and gap["ci_low"] < mean(group=1) - mean(group=0) < gap["ci_high"]
    assert fit.pairs("g", **UNITS)["std_error"][0] == pytest.approx(gap["std_error"])


def test_a_groups_mean_has_the_error_of_its_own_average():
    rows, _ = wages(np.random.default_rng(0), 20_000, lambda x, g: 0.3 + 0.6 * g)
    groups = [rows["y"][rows["g"] == level] for level in "ab"]
    found = fl.ols("log(y) ~ g", rows).means("g", **UNITS)
    errors = [y.std() / len(y) ** 0.5 for y in groups]
    ratios = found["std_error"].to_numpy() / errors  # above 1 by the gap between the two estimates
    assert 0.95 < ratios.min() <= ratios.max() < 1.3


@pytest.mark.parametrize("formula", ["x + g + offset(x)", "x + g | firm", "g | x ~ z"])
def test_the_base_of_the_logarithm_changes_nothing(formula):
    rng = np.random.default_rng(0)
    rows, _ = wages(rng, 500, lambda x, g: 0.6 + 0.1 * x)
    rows |= {"firm": rng.integers(0, 25, 500), "z": rows["x"] + rng.normal(size=500)}
    natural, other = (
        fl.ols(f"{log} ~ {formula}", rows).means("g", **UNITS).drop("g").to_numpy()
        for log in ("log(y)", "3 * log10(y)")
    )
    assert other == pytest.approx(natural)

"""A model of many terms is averaged as one matrix, which must answer as term by term does."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import fitline as fl
from fitline.questions import averages


@pytest.mark.parametrize(
    ("method", "formula"),
    [
        ("poisson", "y ~ x * g + I(x**2) + offset(log(z))"),
        ("poisson", "y ~ x * g + z | firm"),
        ("ols", "log(y) ~ x * g + z"),
    ],
)
def test_the_way_of_summing_does_not_change_a_slope(method, formula, monkeypatch):
    rng, n = np.random.default_rng(0), 400
    x, z = rng.normal(size=n), rng.uniform(1, 2, n)
    data = {"x": x, "z": z, "g": rng.choice(list("abc"), n), "firm": rng.integers(9, size=n)}
    data |= {"y": np.exp(x / 2 + z * rng.normal(size=n) / 3), "w": rng.integers(1, 4, n)}
    tables = []
    for many in (0, 1000):
        monkeypatch.setattr(averages, "MANY_TERMS", many)
        fit = fl.fit(formula, data, method=method, weights="w", weight_type="frequency")
        tables.append(fit.slopes(original_units=method == "ols"))
    assert_frame_equal(*tables, rel_tol=1e-9, abs_tol=0)

"""A spread that is U-shaped or humped in a predictor that hardly moves the prediction."""

import numpy as np
import pytest
from scipy.stats import norm

import fitline as fl

AT = np.array([0.0, 1.0, 2.0])


@pytest.mark.parametrize("spread", [lambda w: 0.3 + 0.2 * w * w, lambda w: 0.3 + np.exp(-w * w)])
def test_intervals_and_smearing_follow_the_bend(spread):
    x, w, v, e = np.random.default_rng(0).normal(size=(4, 20_000))
    w = w.clip(-2.5, 2.5)
    fit = fl.ols("log(y) ~ x + w + v", {"x": x, "w": w, "v": v, "y": np.exp(x + spread(w) * e)})
    new = {"x": 0, "v": 0, "w": AT}
    limits = fit.predict(new).select("pi_low", "pi_high").to_numpy().T
    low, high = norm.cdf(limits / spread(AT))
    assert high - low == pytest.approx(0.95, abs=0.025)
    mean = fit.predict(new, original_units=True)["prediction"].to_numpy()
    assert mean == pytest.approx(np.exp(spread(AT) ** 2 / 2), rel=0.1)

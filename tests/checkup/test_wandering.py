"""No standard errors mend the trend of a random walk. The series are synthetic."""

import numpy as np
import pytest
from scipy.signal import lfilter

import fitline as fl


def series(rho):
    t, shocks = np.arange(120), np.random.default_rng(0).normal(size=120)
    return {"t": t, "y": 0.2 * t + lfilter([1], [1, -rho], shocks), "era": t % 50 < 25}


def finding(formula, rho, **options):
    findings = fl.ols(formula, series(rho), time="t", **options).check().findings
    return next(each for each in findings if each.kind == "autocorrelation")


@pytest.mark.parametrize("se", [None, "HAC"])
def test_a_random_walk_is_differenced(se):
    found = finding("y ~ trend()", 1, se=se)
    assert (found.remedy, found.allowed_for) == ("fit.refit('diff(y) ~ 1')", False)


def test_a_series_that_returns_to_its_trend_keeps_its_levels():
    assert finding("y ~ trend()", 0.6).remedy == "fit.refit(se='HAC')"


def test_a_step_is_not_turned_into_a_change_in_growth():
    assert "diff" not in str(finding("y ~ trend() + era", 1).remedy)

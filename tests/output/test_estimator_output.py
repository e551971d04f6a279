"""The words, tables and plots of logistic, Poisson, robust and quantile fits."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline import plots
from fitline.cli.fit import fit as fit_command

# 10 of 40 say yes in group a, and 30 of 40 in b: odds of 1/3 and 3, and rates of 1/4 and 3/4.
TABLE = {"g": ["a"] * 40 + ["b"] * 40, "y": [1] * 10 + [0] * 30 + [1] * 30 + [0] * 10}
x, noise = np.random.default_rng(0).normal(size=(2, 3000))
LINE = pl.DataFrame({"x": x, "y": np.exp(x / 2 + noise / 2).round(1), "yes": x + noise > 0})


def test_odds_ratios_have_woolfs_interval():
    row = fl.logistic("y ~ g", TABLE, se="classical").table(exponentiate=True).row(1, named=True)
    factor = np.exp(1.959963984540054 * np.sqrt(2 / 10 + 2 / 30))
    expected = [9, 9 / factor, 9 * factor]
    assert [row[name] for name in ("estimate", "ci_low", "ci_high")] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["ols", "ridge", "robust", "quantile"])
def test_differences_are_not_exponentiated(method):
    with pytest.raises(fl.FitlineError, match="differences"):
        fl.fit("y ~ x", LINE[:100], method=method).table(exponentiate=True)


def test_the_command_gives_ratios(tmp_path):
    pl.DataFrame(TABLE).write_csv(path := tmp_path / "table.csv")
    words = [str(path), "y ~ g", "--method", "poisson", "--exponentiate", "--json"]
    found = json.loads(CliRunner().invoke(fit_command, words, catch_exceptions=False).stdout)
    assert [row["estimate"] for row in found["exponentiate"]] == pytest.approx([0.25, 3])


def test_sentences_name_what_is_fitted():
    odds, rates = (method("y ~ g", TABLE).interpret() for method in (fl.logistic, fl.poisson))
    assert "the probability of `y` is 0.25 " in odds["Intercept"]
    assert "the odds of `y` are 9 times as high" in odds["g[T.b]"]
    assert "the rate of `y` is 3 times as high" in rates["g[T.b]"]
    assert "the 0.9 quantile of `y` is" in fl.quantile("y ~ x", LINE, q=0.9).interpret()["x"]
    assert "the typical value of `y` is" in fl.robust("y ~ x", LINE).interpret()["x"]


def test_only_like_fits_share_their_likelihoods():
    full, empty = fl.logistic("y ~ g", TABLE), fl.logistic("y ~ 1", TABLE)
    assert "AIC" in str(fl.compare(full, empty))
    unlike = str(fl.compare(full, fl.ols("y ~ g", TABLE), fl.poisson("y ~ g", TABLE)))
    assert "AIC" not in unlike
    assert "log odds" in unlike


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("method", ["logistic", "poisson", "robust", "quantile"])
def test_no_panel_assumes_normal_errors(method, rows):
    fit = fl.fit("yes ~ x" if method == "logistic" else "y ~ x", LINE[:rows], method=method)
    titles = {ax.get_title("left") for ax in fit.plot().axes}
    assert "Data and fit" in titles
    assert titles.isdisjoint({"Normal quantiles", "Scale and location"})
    assert ("Calibration" in titles) == (method == "logistic")
    labels = plots.data(fit).get_legend_handles_labels()[1]
    assert ("95%, new row" in labels) == (method == "poisson")
    with pytest.raises(fl.FitlineError, match="does not assume"):
        plots.quantiles(fit)


def test_calibration_shows_the_observed_shares():
    points = plots.calibration(fl.logistic("y ~ g", TABLE, block_rows=7)).lines[0].get_xydata()
    np.testing.assert_allclose(points, [[0.25, 0.25], [0.75, 0.75]])

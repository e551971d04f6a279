"""A logged response is undone wholly or not at all. The data is synthetic."""

import json
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.cli.predict import predict

x, noise = np.random.default_rng(3).normal(size=(2, 60))
y = 50 * np.exp(0.4 * x + 0.3 * noise)
DATA = {"x": x, "y": y, "w": np.exp(x / 2), "g": np.arange(60) % 2}

# Each response, with the a and b for which it logs a * y + b.
SPELLINGS = {
    "log(y)": (1, 0),
    "I(log2(y))": (1, 0),
    "log1p(y)": (1, 1),
    "log(y + 1)": (1, 1),
    "log10(1 + y)": (1, 1),
    "log(y + 1/2)": (1, 0.5),
    "log(y / 10^3)": (0.001, 0),
    "log1p(2 * (y - 3))": (2, -5),
    "100 * log(y)": (1, 0),
    "log(y) / log(2) - 4": (1, 0),
    "-log(y)": (1, 0),
    "log(900 - y)": (-1, 900),
    "I(1 - 2 * log(900 - y))": (-1, 900),
}


def duan(a=1, b=0):
    logs = np.log(a * y + b)
    fitted = np.polyval(np.polyfit(x, logs, 1), x)
    return (np.exp(fitted) * np.exp(logs - fitted).mean() - b) / a


@pytest.mark.parametrize("response", SPELLINGS)
def test_every_spelling_comes_back_as_the_column(response):
    a, b = SPELLINGS[response]
    found = fl.ols(f"{response} ~ x", DATA, se="classical").predict(DATA, original_units=True)
    assert found["prediction"].to_numpy() == pytest.approx(duan(a, b))
    logs = fl.ols("v ~ x", {"x": x, "v": np.log(a * y + b)}, se="classical").predict(DATA)
    limits = np.sort((np.exp(logs["pi_low", "pi_high"].to_numpy()) - b) / a)
    assert found["pi_low", "pi_high"].to_numpy() == pytest.approx(limits)
    assert (found["ci_low"] < found["ci_high"]).all()


@pytest.mark.parametrize(
    "response", ["log(y / w)", "log(sqrt(y))", "log(log(y))", "log(y) - x", "1 / log(y)", "sqrt(y)"]
)
def test_what_cannot_be_undone_is_refused_by_name(response):
    fit = fl.ols(f"{response} ~ x", DATA)
    for method in (fit.predict, fit.score):
        with pytest.raises(fl.FitlineError) as refusal:
            method(DATA, original_units=True)
        assert f"`{response}`" in str(refusal.value)


def test_a_model_without_its_smearing_factor_is_not_half_undone():
    record = fl.ols("100 * log(y) ~ x", DATA)._record()
    record.variance_function.smearing = 0.0
    with pytest.raises(fl.FitlineError, match="Fit it again"):
        fl.Fit._from_record(record).predict(DATA, original_units=True)


def test_sentences_do_not_depend_on_a_constant_factor():
    plain, scaled = (
        fl.ols(formula, DATA).interpret()
        for formula in ("log(y) ~ log(w)", "100 * log(y) - 1 ~ I(10 * log2(w))")
    )
    assert list(plain.values()) == list(scaled.values())


@pytest.mark.parametrize("response", ["log(y)", "100 * log(y + 1)", "log(y / w)"])
@pytest.mark.parametrize("method", [fl.ols, fl.ridge])
def test_logs_have_no_mape(method, response):
    fit = method(f"{response} ~ x", DATA)
    assert np.isnan([fit.stats.mape, fit.score(DATA).mape]).all()
    assert "MAPE" not in fit.summary()


def test_a_score_in_original_units():
    found = fl.ols("log(y + 1) ~ x", DATA, se="classical").score(DATA, original_units=True)
    misses = y - duan(1, 1)
    assert found.mape == pytest.approx(100 * np.abs(misses / y).mean())
    assert found.r2 == pytest.approx(1 - (misses**2).mean() / y.var())


@pytest.mark.parametrize("weight_type", ["precision", "sampling"])
def test_a_weighted_score_is_that_of_the_predictions(weight_type):
    fit = fl.ols("log(y) ~ x", DATA, weights="w", weight_type=weight_type)
    misses = y - fit.predict(DATA, original_units=True)["prediction"].to_numpy()
    expected = np.average(np.abs(misses), weights=DATA["w"])
    assert fit.score(DATA, original_units=True).mae == pytest.approx(expected)


def test_the_command_obeys_or_refuses_each_flag(tmp_path):
    model, rows, fit = tmp_path / "model.json", tmp_path / "rows.csv", fl.ols("log(y) ~ x", DATA)
    fit.save(model)
    pl.DataFrame(DATA).write_csv(rows)

    def run(*flags):
        return CliRunner().invoke(predict, [str(model), str(rows), "--score", *flags])

    expected = asdict(fit.score(DATA, original_units=True))
    assert json.loads(run("--original-units").stdout) == pytest.approx(expected)
    assert "--level does not apply" in str(run("--level", "0.95").exception)
    assert "--weights does not apply" in str(run("--weights", "w").exception)
    assert "writes JSON" in str(run("-o", str(tmp_path / "score.parquet")).exception)

"""Remedies are tried before they are offered, and `repair` follows them."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.checkup.findings import Checkup, Finding
from fitline.cli import commands
from fitline.results.remedies.held_out import HeldOut
from fitline.results.remedies.trials import with_tried_remedies

SIX = {"size": [10, 15, 20, 25, 30, 80], "price": [200, 250, 280, 310, 360, 300]}


def curved(n=200):
    x, z, e = np.random.default_rng(1).normal(size=(3, n))
    return pl.DataFrame({"x": x, "z": z, "y": x + x**2 + e, "g": np.arange(n) % 4})


def offered(fit, kind, **change):
    finding = Finding(kind=kind, message="A fault.", remedy=fit.request.remedy(**change))
    return with_tried_remedies(fit, Checkup([finding])).findings[0]


def test_a_remedy_holds_the_change_that_it_prints():
    remedy = fl.ols("price ~ size", SIX).check().findings[0].remedy
    assert remedy == "fit.refit(where='row() not in [6]')"
    assert (remedy.formula, remedy.method) == (None, None)
    assert remedy.options == {"where": "row() not in [6]"}


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("curvature", {}, ""),
        ("curvature", {"formula": "y ~ x + z"}, "does not cure"),
        ("curvature", {"formula": "y ~ x + absent"}, "does not run"),
        ("collinearity", {"formula": "y ~ z"}, "held-out rows worse"),
    ],
)
def test_a_remedy_that_fails_its_trial_is_not_offered(kind, change, reason):
    finding = offered(fl.ols("y ~ x", curved()), kind, **change)
    assert finding.remedy is None
    assert reason in finding.advice if reason else not finding.advice


def test_a_clean_fit_tries_nothing(monkeypatch):
    fit = fl.ols("y ~ x + I(x^2)", curved())
    monkeypatch.delattr("fitline.results.base.Result.refit")
    assert fit.check().findings == []


def test_held_out_error_is_that_of_refitting_without_each_fold():
    data = curved()
    start = fl.ols("y ~ x", data, cluster="g")
    moved = HeldOut(start).change(start, start.refit("y ~ x + I(x^2)"))
    x, y, g = (data[name].to_numpy() for name in "xyg")
    for degree, found in ((1, moved.before), (2, moved.after)):
        errors = [
            y[g == k] - np.polyval(np.polyfit(x[g != k], y[g != k], degree), x[g == k])
            for k in range(4)
        ]
        assert found == pytest.approx(np.sqrt(np.mean(np.square(errors))))


@pytest.mark.parametrize("function", ["log", "log1p", "sqrt"])
def test_held_out_error_of_a_transformed_response_is_in_the_columns_units(function):
    data = curved(2000).with_columns(y=(5 + 0.01 * (pl.col("x") + pl.col("z"))).exp())
    start = fl.ols("y ~ x", data)
    moved = HeldOut(start).change(start, start.refit(f"{function}(y) ~ x"))
    assert moved.after == pytest.approx(0.01 * np.exp(5), rel=0.05)


def test_held_out_error_of_a_difference_is_one_step_ahead():
    data = curved(2000).with_columns(y=pl.col("z").cum_sum(), t=pl.int_range(2000))
    start = fl.ols("y ~ x", data, time="t")
    assert HeldOut(start).change(start, start.refit("diff(y) ~ x")).after == pytest.approx(1, 0.05)


def test_held_out_error_of_a_logistic_fit_is_in_the_columns_units():
    data = curved().with_columns(y=10 + 5 * (pl.col("y") > 1).cast(int))
    start = fl.ols("y ~ z", data)
    moved = HeldOut(start).change(start, start.refit(method="logistic"))
    assert moved.after == pytest.approx(moved.before, rel=0.01)  # z tells neither model anything


def test_repair_prefers_the_robust_fit_to_deleting_a_row():
    repaired = fl.ols("price ~ size", SIX).repair()
    assert (repaired.request.method, repaired.stats.n) == ("robust", 6)
    assert repaired.coef["size"] == pytest.approx(7.6, abs=0.1)


def test_a_repair_prints_its_log_and_keeps_it_when_saved(tmp_path):
    repaired = fl.ols("y ~ x", curved()).repair()
    (step,) = repaired.repair_log.steps
    assert step.kind == "curvature"
    assert step.held_out_after == pytest.approx(1, abs=0.1)
    repaired.save(tmp_path / "model.json")
    repaired.report(tmp_path / "report.html")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.repair_log == repaired.repair_log == repaired.with_se("HC1").repair_log
    for shown in (str(loaded), loaded._repr_html_(), (tmp_path / "report.html").read_text("utf-8")):
        assert "optimistic" in shown
    assert repaired.refit("y ~ x").repair_log is None
    with pytest.raises(fl.FitlineError):
        loaded.repair()


def test_repair_leaves_a_sound_fit_alone():
    fit = fl.ols("y ~ x + I(x^2)", curved())
    assert (fit.repair().coef, fit.repair().repair_log.steps) == (fit.coef, ())


def test_repair_adds_no_column():
    rng, firm = np.random.default_rng(0), np.arange(400) % 20
    x, y = rng.normal(size=(2, 20))[:, firm] * 2 + rng.normal(size=(2, 400))
    fit = fl.ols("y ~ x", {"x": x, "y": y, "firm": [f"f{each}" for each in firm]})
    assert fit.repair().request == fit.request


def test_repair_on_the_command_line(tmp_path):
    curved().write_csv(path := tmp_path / "data.csv")
    result = CliRunner().invoke(commands, ["fit", str(path), "y ~ x", "--repair", "--json"])
    found = json.loads(result.stdout)
    assert found["coef"] == pytest.approx(fl.ols("y ~ x", curved()).repair().coef)
    assert found["repair_log"]["steps"][0]["remedy"].startswith("fitline fit ")


def test_the_verdict_opens_with_the_first_finding():
    checkup = fl.ols("y ~ x", curved()).check()
    assert checkup.verdict.startswith(checkup.findings[0].message)


def test_a_fit_by_group_names_the_group_and_its_remedy_keeps_the_groups():
    data = curved(400).with_columns(y=pl.col("x") + pl.col("z") + 80 * (pl.int_range(400) == 6))
    fits = fl.ols_by("y ~ x", data, by="g")
    (finding,) = (found for found in fits.check().findings if found.kind == "influence")
    assert finding.rows == [7]
    assert finding.message.startswith("In group `2`")
    assert eval(finding.remedy, {"fit": fits}).groups == fits.groups
    assert str(pickle.loads(pickle.dumps(fits)).check()) == str(fits.check())


def test_only_the_largest_of_many_groups_are_checked():
    fits = fl.ols_by("y ~ x", curved(2000).with_columns(g=pl.int_range(2000) % 100), by="g")
    assert "the largest 12 of 100 groups" in fits.check().verdict


def test_a_penalised_fit_does_not_claim_the_figures_of_least_squares():
    (finding,) = fl.ridge("price ~ size", SIX, alpha=1.0).check().findings
    assert finding.message.startswith("Without the penalty, row 6")
    assert finding.shifts == []

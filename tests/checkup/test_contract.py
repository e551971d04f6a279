"""A check from outside the package gets all that the built-in ones do."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.checkup.checklist import CHECKS
from fitline.checkup.contract import Outcome, PatternCheck
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, CustomPlot, View
from fitline.cli import commands

SIX = {"size": [10, 15, 20, 25, 30, 80], "price": [200, 250, 280, 310, 360, 300]}


class FloorCheck(PatternCheck):
    kind = "floor"
    heading = "A floor under the response"
    assumption = "The response is free to fall"
    protects = ("predictions",)

    def test(self, state):
        y = state.sample.rows.response
        if np.mean(y == y.min()) < 0.2:
            return Outcome()
        return Outcome(Finding(kind=self.kind, terms=["x"], message="Many rows share the least y."))

    def plot(self, finding, context):
        return CustomPlot(lambda ax: ax.plot([0, 1]), "The floor, drawn.", "Rows pile up.")


@pytest.fixture
def added():
    """Adds a check to the list for one test."""
    before = list(CHECKS)
    yield CHECKS.append
    CHECKS[:] = before


def floored(least=1.0):
    x, e = np.random.default_rng(0).normal(size=(2, 300))
    return pl.DataFrame({"x": x, "y": np.maximum(1 + 2 * x + e, least)})


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def report_of(fit, folder):
    fit.report(folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def test_each_check_has_its_own_kind_and_heading():
    assert len({c.kind for c in CHECKS}) == len({c.heading for c in CHECKS}) == len(CHECKS)


def test_an_added_check_is_found_passed_or_skipped(added):
    added(FloorCheck())
    tables = floored(), floored(-99), floored().head(6)
    statuses = [fl.ols("y ~ x", table).check().checks[-1].status for table in tables]
    assert statuses == ["found", "passed", "too_few_rows"]


def test_the_report_has_its_heading_and_plot(added, tmp_path):
    added(FloorCheck())
    page = report_of(fl.ols("y ~ x", floored()), tmp_path)
    assert "<h3>A floor under the response" in page
    assert 'alt="The floor, drawn."' in page


def test_it_can_ask_for_a_chart_against_a_term(added):
    class Against(FloorCheck):
        def charts(self, finding):
            return [ChartKey(View.SPREAD_AGAINST, "x")]

    added(Against())
    fit = fl.ols("y ~ x", floored())
    shown = fit._charts.evidence(fit.check().findings[-1])
    assert shown.chart.description.startswith("Spread against a predictor")


def test_fail_on_knows_it(added, tmp_path):
    floored().write_csv(path := tmp_path / "floor.csv")
    arguments = ["fit", str(path), "y ~ x", "--fail-on", "floor"]
    assert "found: floor" not in CliRunner().invoke(commands, arguments).output
    added(FloorCheck())
    result = CliRunner().invoke(commands, arguments)
    assert (result.exit_code, "found: floor" in result.output) == (1, True)


@pytest.mark.parametrize("survives", [True, False])
def test_a_penalised_fit_reports_it_if_it_survives_a_penalty(added, survives):
    added(type("Floor", (FloorCheck,), {"survives_penalty": survives})())
    assert ("floor" in kinds(fl.ridge("y ~ x", floored(), alpha=0.1))) == survives


def test_it_can_explain_an_earlier_finding(added):
    class Explaining(FloorCheck):
        def test(self, state):
            return super().test(state)._replace(explains=("response_type",))

    assert "response_type" in kinds(fl.ols("y ~ x", floored()))
    added(Explaining())
    assert "response_type" not in kinds(fl.ols("y ~ x", floored()))


def test_a_loaded_model_heads_each_finding(added, tmp_path):
    added(FloorCheck())
    fl.ols("y ~ x", floored()).save(path := tmp_path / "model.json")
    assert "<h3>A floor under the response" in report_of(fl.load(path), tmp_path)
    CHECKS.pop()
    page = report_of(fl.load(path), tmp_path)
    assert "<h3>The type of the response" in page
    assert "<h3>Floor" in page


def test_advice_to_keep_the_fit_is_left_out_of_the_verdict_after_saving_too():
    rng, g = np.random.default_rng(0), np.arange(400) % 20
    x, e = rng.normal(size=(2, 400))
    fit = fl.ols("y ~ x", {"x": x, "y": x + e + rng.normal(size=20)[g], "g": g}, cluster="g")
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        (finding,) = model.check().findings
        assert (finding.kind, finding.keep_fit) == ("clustering", True)
        assert (finding.remedy, finding.advice) == (None, "")


def test_a_check_up_cannot_be_changed():
    fit = fl.ols("price ~ size", SIX)
    checkup, before = fit.check(), fit.check().to_dict()
    (finding,) = checkup.findings
    lists = [finding.rows, finding.terms, finding.harms, finding.shifts, checkup.checks[0].protects]
    for given in (*lists, checkup.findings, checkup.checks):
        given.clear()
    with pytest.raises(FrozenInstanceError):
        finding.rows = []
    assert (finding.rows, finding.terms) == ([6], ["size"])
    assert fit.check().to_dict() == before
    assert pickle.loads(pickle.dumps(checkup)) == checkup


def test_a_check_up_is_readable_and_keeps_names_as_text():
    checkup = fl.ols("price ~ `<b>`", {"price": SIX["price"], "<b>": SIX["size"]}).check()
    (finding,) = checkup.findings
    assert repr(checkup).startswith("Check-up: Row 6 steers")
    assert repr(finding).startswith("<Finding influence: Row 6 steers the fit")
    for html in (checkup._repr_html_(), finding._repr_html_()):
        assert "&lt;b&gt;" in html
        assert "<b>" not in html

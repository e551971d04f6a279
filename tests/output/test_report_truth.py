"""What a report says and draws must hold for its own fit. The data are synthetic."""

import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline import plots
from fitline.checkup.plots import ChartKey, View
from fitline.cli import commands
from fitline.output.report import page
from fitline.results.report import report_of

FIVE = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
SIX = {"size": [*FIVE["size"], 80], "price": [*FIVE["price"], 300]}
X, Z, ERROR = np.random.default_rng(0).normal(size=(3, 400))


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """The words are under test, and drawing takes most of a report's time."""
    monkeypatch.setitem(page.environment().filters, "data_uri", lambda *_: "")


@pytest.fixture
def words(tmp_path):
    def of(fit, part, sections=None):
        fit.report(tmp_path / "report.html", sections)
        return text_of(tmp_path / "report.html", part)

    return of


def text_of(path, part):
    found = re.findall(rf'<section id="{part}.*?</section>', path.read_text("utf-8"), re.DOTALL)
    return " ".join(re.sub(r"<[^>]*>", " ", " ".join(found)).split())


def line(chart, label):
    (found,) = (each for each in chart.figure().axes[0].lines if each.get_label().startswith(label))
    return found.get_xydata().T


def test_a_failed_assumption_goes_by_the_name_of_its_problem(words):
    text = words(fl.ols("price ~ size", SIX), "assumptions")
    assert "Found ▲ Influential rows" in text
    assert "No row steers the fit" not in text
    assert "Equal spread" not in text  # six rows cannot test it


@pytest.mark.parametrize("leak", [0.08, 1.0])
def test_instruments_that_sargan_rejects_are_never_nothing_found(words, leak):
    a, b, u, v = np.random.default_rng(1).normal(size=(4, 20_000))
    x = a + b + v
    fit = fl.ols("y ~ 1 | x ~ a + b", {"y": 2 * x + leak * b + u + v, "x": x, "a": a, "b": b})
    assert fit.instrument_tests().filter(test="Sargan")["p"].item() < 1e-4
    verdict = words(fit, "verdict")
    assert "Nothing found" not in verdict
    assert re.search("instruments (dis)?agree", verdict)


def test_a_clustered_fit_is_not_said_to_have_no_groups(words):
    fit = fl.ols("y ~ x | g", {"y": X + ERROR, "x": X, "g": np.arange(400) % 40}, cluster="g")
    assert "no groups were declared" not in words(fit, "assumptions")


@pytest.mark.parametrize("method", ["ols", "quantile", "poisson"])
@pytest.mark.parametrize("rows", [2, 8, 60])
def test_captions_name_only_what_is_drawn(method, rows):
    data = {"x": np.arange(rows), "y": np.arange(rows) + 3 + ERROR[:rows] / 2}
    for key, chart in fl.fit("y ~ x", data, method=method)._charts.every().items():
        drawn = " ".join(chart.figure().axes[0].get_legend_handles_labels()[1])
        if key.view is View.DATA:
            assert ("band" in chart.caption) == bool(re.search(r"95%, (mean|median)", drawn))
            assert ("dashes" in chart.caption) == ("new row" in drawn)
        assert "smoother" in drawn or "smoother" not in chart.caption
        assert ("Cook's" in drawn) == ("contour" in chart.caption)


def test_an_influence_plot_draws_the_line_without_the_row():
    fit = fl.ols("price ~ size", SIX)
    x, y = line(fit._charts.evidence(fit.check().findings[0]).chart, "without row 6")
    assert y == pytest.approx(128 + 7.6 * x)


def test_with_several_terms_that_line_has_the_slope_without_the_row():
    x, z, y = X[:40].copy(), Z[:40], (X + Z + ERROR / 4)[:40]
    x[0] = 15
    fit = fl.ols("y ~ x + z", {"x": x, "z": z, "y": y})
    evidence = fit._charts.evidence(fit.check().findings[0])
    assert evidence.key == ChartKey(View.ADDED_VARIABLE, "x")
    across, up = line(evidence.chart, "without row 1")
    expected = np.linalg.lstsq(np.column_stack([np.ones(39), x[1:], z[1:]]), y[1:])[0][1]
    assert np.diff(up) / np.diff(across) == pytest.approx([expected])


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("method", ["ols", "robust", "ridge"])
def test_a_tiny_effect_is_drawn_tiny_in_any_units(method, unit):
    data = {"x": X, "z": Z * unit, "y": X + 0.002 * Z + 1e-3 * ERROR}
    options = {"alpha": 1e-6} if method == "ridge" else {}
    ax = plots.coefficients(fl.fit("y ~ x + z", data, method=method, **options))
    assert ax.lines[-1].get_xdata() == pytest.approx([2 * X.std(), 0.004 * Z.std()], rel=0.05)


def test_a_lone_tiny_effect_does_not_fill_its_axis():
    x, error = np.random.default_rng(0).normal(size=(2, 100_000))
    ax = plots.coefficients(fl.ols("y ~ x", {"x": x, "y": 0.02 * x + error}))
    assert ax.get_xlim()[1] > 10 * ax.lines[-1].get_xdata()[0] > 0


def test_forty_levels_make_one_table_and_few_sentences(tmp_path):
    levels = [f"The regional office at number {k % 40} in the high street" for k in range(400)]
    fl.ols("y ~ x + g", {"x": X, "g": levels, "y": X + ERROR}).report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    (section,) = re.findall(r'<section id="coefficients">.*?</section>', html, re.DOTALL)
    assert section.count("<table") == 1 and section.count("<li") <= 4
    assert len(set(re.findall(r'"row">g\[…(\d+)…\]<', section))) == 39


def test_the_command_reports_and_saves_a_fit_by_group(tmp_path):
    data, report, model = (tmp_path / name for name in ("data.csv", "r.html", "m.json"))
    pl.DataFrame({"x": X, "y": X + ERROR, "g": ["a", "b"] * 200}).write_csv(data)
    words = ["fit", data, "y ~ x", "--by", "g", "--report", report, "--save", model]
    assert CliRunner().invoke(commands, list(map(str, words))).exit_code == 0
    slope = np.polyfit(X[1::2], (X + ERROR)[1::2], 1)[0]
    assert re.search(rf"b: x {slope:#.4g} ", text_of(report, "coefficients"))
    assert fl.load(model).coef["b: x"] == pytest.approx(slope)


def test_the_sections_of_the_command_are_in_its_report(tmp_path):
    pl.DataFrame(FIVE).write_csv(data := tmp_path / "data.csv")
    words = ["fit", data, "price ~ size", "--anova", "1", "--test", "size = 0", "--se", "classical"]
    result = CliRunner().invoke(commands, [*map(str, words), "--report", str(tmp_path / "r.html")])
    assert result.exit_code == 0, result.output
    text = text_of(tmp_path / "r.html", "section")
    assert "Analysis of variance" in text and "size 1 14,440" in text
    assert "F(1, 3) = 270." in text


def test_sections_must_have_headings(tmp_path):
    fit = fl.ols("price ~ size", FIVE)
    with pytest.raises(fl.FitlineError, match="headings"):
        fit.report(tmp_path / "report.html", [fit.anova()])


def test_a_selected_fit_has_no_p_value_even_in_its_arithmetic(tmp_path):
    fit = fl.select("y ~ x + z", {"x": X, "z": Z, "y": X + ERROR}, criterion="bic")
    fit.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8").partition("<body>")[2]
    assert "The residuals" in html and "best model of each size" in html
    assert "95% interval" not in html.partition("<details")[2] and "both tails" not in html


def test_a_curve_and_an_interaction_get_plots_of_their_effects():
    data = {"x": X, "z": Z, "g": ["a", "b"] * 200, "y": X + ERROR}
    effects = report_of(fl.ols("y ~ x + I(x^2) + g * z", data)).effects
    assert [chart.description.partition(",")[0] for chart in effects] == ["Along x", "Along z by g"]

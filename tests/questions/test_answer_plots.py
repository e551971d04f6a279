"""The plots of answers draw the fit's own numbers, and users' text as text."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from questions.staff import STAFF

import fitline as fl
from fitline import plots

FIT = fl.ols("y ~ poly(x, 2) + g * h", STAFF)


def test_an_effect_is_the_adjusted_mean_with_residuals_around_it():
    ax = plots.effect(FIT, "x")
    x, curve = ax.lines[0].get_data()
    assert curve == pytest.approx(FIT.means(at={"x": x})["estimate"].to_numpy())
    across, up = np.array(ax.collections[0].get_offsets()).T
    assert up - np.interp(across, x, curve) == pytest.approx(FIT.residuals.to_numpy())


def test_an_interaction_has_a_line_for_each_level():
    drawn = [line.get_ydata() for line in plots.means(FIT, "g", by="h").lines]
    assert np.ravel(drawn) == pytest.approx(FIT.means("h", "g")["estimate"].to_numpy())


def test_importance_and_actual_against_predicted():
    bars = [bar.get_width() for bar in plots.importance(FIT).patches]
    assert bars == FIT.importance()["share"].to_list()
    lasso = fl.lasso("y ~ x + z", STAFF, alpha=0.1)
    points = np.column_stack([lasso.fitted, STAFF["y"]])
    assert np.array(plots.actual(lasso).collections[0].get_offsets()) == pytest.approx(points)
    with pytest.raises(fl.FitlineError, match="penalised"):
        plots.effect(lasso)


def test_labels_stay_text():
    """Drawing fails if any of this is taken for mathematics."""
    data = STAFF.with_columns(pl.col("g").replace({"a": r"$\bad{$"}).alias(r"$\g$"))
    fit = fl.ols(r"y ~ x * `$\g$`", data)
    figure = Figure()
    first, second, third = figure.subplots(3)
    plots.effect(fit, first, by=r"$\g$"), plots.means(fit, second), plots.importance(fit, third)
    figure.draw_without_rendering()
    assert r"\$\bad{\$" in [text.get_text() for text in first.get_legend().get_texts()]


def test_a_notebook_shows_a_plots_own_figure_and_no_other():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    assert "image/png" in formatter.format(plots.importance(FIT))[0]
    assert "image/png" not in formatter.format(plots.importance(FIT, Figure().subplots()))[0]
    assert "text/html" in formatter.format(FIT.test("g"))[0]

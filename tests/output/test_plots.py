import io

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.special import ndtri

import fitline as fl
from fitline import plots
from fitline.checkup.checks.clustering import group_scores
from fitline.checkup.context import CheckContext
from fitline.checkup.plots import ChartKey, View
from fitline.engine import Engine
from fitline.panels.gathering import gather_panels

pytestmark = pytest.mark.filterwarnings("error")

SIX = {"size": [10, 15, 20, 25, 30, 80], "price": [200, 250, 280, 310, 360, 300]}


def synthetic(n, seed=0):
    random = np.random.default_rng(seed)
    x, z, w = random.normal(size=n), random.exponential(size=n), random.integers(1, 4, n)
    y = 1 + 2 * x - z + random.normal(size=n)
    return pl.DataFrame({"y": y, "x": x, "z": z, "w": w, "g": np.arange(n) % 5})


def panels_of(fit, *added):
    return gather_panels(fit.estimate, [], added, fit.request.options.time)


def points(ax):
    return np.array(ax.collections[0].get_offsets()).T


def titles(figure):
    return [ax.get_title(loc="left") for ax in figure.axes]


def test_weighted_panels_match_statsmodels():
    frame = synthetic(60)
    fit = fl.ols("y ~ x + z", frame, weights="w")
    root = np.sqrt(frame["w"].to_numpy())
    scaled = frame.to_pandas().mul(root, axis=0).assign(one=root)
    theirs = smf.ols("y ~ 0 + one + x + z", scaled).fit()
    influence = theirs.get_influence()
    standardised, fitted = influence.resid_studentized_internal, theirs.fittedvalues / root
    expected = {
        plots.residuals: (fitted, theirs.resid),
        plots.scale_location: (fitted, np.sqrt(np.abs(standardised))),
        plots.leverage: (influence.hat_matrix_diag, standardised),
        plots.quantiles: (ndtri((np.arange(60) + 0.5) / 60), np.sort(standardised)),
        plots.order: (np.arange(1, 61), theirs.resid),
    }
    for plot, xy in expected.items():
        np.testing.assert_allclose(points(plot(fit)), xy, atol=1e-10)
    partialled = [smf.wls(f"{v} ~ x", frame.to_pandas(), weights=root**2).fit().resid for v in "zy"]
    np.testing.assert_allclose(points(plots.added_variable(fit, term="z")), partialled, atol=1e-10)


def test_sampling_weights_do_not_widen_the_residuals():
    frame = synthetic(60)
    fit = fl.ols("y ~ x", frame, weights="w", weight_type="sampling")
    theirs = smf.wls("y ~ x", frame.to_pandas(), weights=frame["w"].to_numpy()).fit()
    np.testing.assert_allclose(points(plots.residuals(fit))[1], theirs.resid, atol=1e-10)


def test_frequency_weights_bin_like_repeated_rows():
    frame = synthetic(3000)
    repeated = frame[np.repeat(np.arange(3000), frame["w"])]
    counted = panels_of(fl.ols("y ~ x + z", frame, weights="w", weight_type="frequency")).scatters
    plain = panels_of(fl.ols("y ~ x + z", repeated)).scatters
    for name in map(ChartKey, (View.RESIDUALS, View.SCALE_LOCATION, View.LEVERAGE)):
        np.testing.assert_array_equal(counted[name].density, plain[name].density)
    np.testing.assert_allclose(
        counted[ChartKey(View.QUANTILES)].curve.x, plain[ChartKey(View.QUANTILES)].curve.x
    )


def test_the_sixth_house_is_labelled_beyond_cooks_contours():
    ax = plots.leverage(fl.ols("price ~ size", SIX))
    (label,) = [text for text in ax.texts if text.get_text() == "6"]
    h, r = label.xy
    assert (h, r**2 * h / (2 * (1 - h))) == pytest.approx((0.935897, 28.8216), rel=1e-5)
    contours = {line.get_label(): line.get_xydata().T for line in ax.lines}
    for distance in (0.5, 1):
        h, r = contours[f"Cook's {distance}"][:, :50]
        np.testing.assert_allclose(r**2 * h / (2 * (1 - h)), distance)


def test_the_line_and_bands_are_the_textbook_ones():
    five = {name: values[:5] for name, values in SIX.items()}
    lines = {
        line.get_label(): line.get_xydata().T
        for line in plots.data(fl.ols("price ~ size", five, se="classical")).lines
    }
    x, y = lines["fit"]
    np.testing.assert_allclose(y, 128 + 7.6 * x)
    margin = 3.182446305 * np.sqrt(160 / 3 * (1 + 1 / 5 + (x - 20) ** 2 / 250))
    np.testing.assert_allclose(lines["95%, new row"][1], y - margin)


def test_many_rows_become_a_density_and_the_extreme_rows():
    frame = synthetic(40_000)
    y = frame["y"].to_numpy() + 0.5 * frame["x"].to_numpy() ** 2
    y[30_000] += 15
    fit = fl.ols("y ~ x + z", frame.with_columns(y=y), block_rows=7000)
    panels = panels_of(fit)
    scatter, curve = (
        panels.scatters[ChartKey(View.RESIDUALS)],
        panels.scatters[ChartKey(View.QUANTILES)].curve,
    )
    assert scatter.density.sum() == 40_000
    assert len(scatter.rows) <= 100
    assert 30_001 in panels.labelled
    left, middle, right = scatter.curve.y[[0, 30, -1]]
    assert middle < 0 < 1 < min(left, right)
    theirs = smf.ols("y ~ x + z", frame.with_columns(y=y).to_pandas()).fit()
    exact = np.sort(theirs.get_influence().resid_studentized_internal)
    scores = ndtri((np.arange(40_000) + 0.5) / 40_000)
    np.testing.assert_allclose(curve.y, np.interp(curve.x, scores, exact), atol=0.01)


@settings(max_examples=5)
@given(st.sampled_from([300, 2500]), st.integers(90, 900))
def test_block_size_changes_nothing(n, block_rows):
    frame = synthetic(n)
    whole, pieces = (
        panels_of(fl.ols("y ~ x + z", frame, block_rows=rows), "x") for rows in (None, block_rows)
    )
    assert whole.labelled == pieces.labelled
    for name, scatter in whole.scatters.items():
        np.testing.assert_array_equal(scatter.rows, pieces.scatters[name].rows)
        np.testing.assert_allclose(scatter.y, pieces.scatters[name].y, atol=1e-9)
        np.testing.assert_array_equal(scatter.density, pieces.scatters[name].density)


def test_all_panels_share_two_passes(monkeypatch):
    fit = fl.ols("y ~ x + z", synthetic(5000), block_rows=1000)
    fit.to_dict()
    passes, fold = [], Engine.fold
    monkeypatch.setattr(Engine, "fold", lambda *args: passes.append(1) or fold(*args))
    fit.plot()
    plots.residuals(fit)
    assert len(passes) == 2


def test_rows_keep_their_numbers_and_times():
    frame = synthetic(12).with_columns(
        x=pl.when(pl.int_range(12) != 2).then("x"), t=2030 - pl.int_range(12)
    )
    assert points(plots.order(fl.ols("y ~ x", frame)))[0].tolist() == [1, 2, *range(4, 13)]
    timed = fl.ols("y ~ x", frame, se="HAC", time="t")
    assert sorted(points(plots.order(timed))[0]) == [*range(2019, 2028), 2029, 2030]


def test_group_scores_are_scaled_mean_residuals():
    frame = synthetic(50)
    theirs = smf.ols("y ~ x", frame.to_pandas()).fit()
    sums = np.bincount(frame["g"], theirs.resid)
    expected = np.sort(sums / np.sqrt(10 * theirs.scale))
    fit = fl.ols("y ~ x", frame, cluster="g")
    context = CheckContext.of(fit.estimate, fit.errors.chosen, fit.request)
    np.testing.assert_allclose(group_scores(context, "g"), expected)


AWKWARD = {
    "exact": ("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}, 2),
    "no degrees of freedom": ("y ~ x", {"x": [1, 2], "y": [2, 5]}, 2),
    "intercept only": ("y ~ 1", synthetic(2100), 6),
    "one factor": ("y ~ C(w)", synthetic(40), 8),
    "leverage 1": ("y ~ x", {"x": [8] * 7 + [19], "y": [6, 5, 7, 8, 8, 7, 5, 12]}, 7),
    "long names": (f"身長 ~ {'x' * 200}", {"身長": [1, 3, 2, 5], "x" * 200: [1, 2, 3, 4]}, 7),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_fits_draw_without_a_warning(case):
    formula, data, panels = AWKWARD[case]
    figure = fl.ols(formula, data).plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert len(figure.axes) == panels


def test_a_figure_shows_in_a_notebook_and_leaves_matplotlib_alone():
    before = dict(mpl.rcParams)
    figure = plots.residuals(fl.ols("price ~ size", SIX)).figure
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None
    assert dict(mpl.rcParams) == before


def test_a_panel_draws_on_the_axis_given():
    ax = Figure().subplots()
    assert plots.coefficients(fl.ols("price ~ size", SIX), ax) is ax
    assert ax.lines[-1].get_xdata() == pytest.approx([2900 / 3250])


def test_a_saved_model_shows_its_coefficients_and_says_why_no_more(tmp_path):
    fl.ols("price ~ size", SIX).save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    figure = loaded.plot()
    assert titles(figure) == ["Coefficients"]
    assert "holds no rows" in figure.get_supxlabel()
    with pytest.raises(fl.FitlineError, match="holds no rows"):
        plots.residuals(loaded)


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (plots.data, "one numeric column"),
        (lambda fit: plots.added_variable(fit, term="X"), "Did you mean `x`"),
        (lambda fit: plots.added_variable(fit, "x"), "write term='x'"),
        (lambda fit: plots.order(fit, Figure().subplots(2)), "one Matplotlib axis"),
        (lambda fit: plots.order(fit.table()), "fitted model"),
    ],
)
def test_refusals_name_the_cause(plot, message):
    with pytest.raises(fl.FitlineError, match=message):
        plot(fl.ols("y ~ x + z", synthetic(20)))


def test_a_lasso_shows_its_path_and_validation_curve():
    fit = fl.lasso("y ~ _x + z", synthetic(80).rename({"x": "_x"}))
    assert titles(fit.plot()) == ["Coefficient paths", "Error on held-out rows", "Coefficients"]
    ax = plots.path(fit)
    names = [text.get_text().lstrip("\u200b") for text in ax.get_legend().get_texts()]
    assert names == ["_x", "z"]
    step = 2 * synthetic(80)["x"].std(ddof=0)
    expected = fit.path().select("alpha", pl.col("_x") * step)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected, rtol=1e-12)
    curve = plots.validation(fit).lines[0].get_xydata()
    np.testing.assert_array_equal(curve, fit.validation().select("alpha", "mse"))


def test_added_variables_of_absorbed_effects_are_those_of_the_dummies():
    frame = synthetic(60)
    absorbed, dummies = (
        points(plots.added_variable(fl.ols(formula, frame, weights="w"), term="x"))
        for formula in ("y ~ x + z | g", "y ~ x + z + C(g)")
    )
    np.testing.assert_allclose(absorbed, dummies, atol=1e-9)


def test_with_instruments_the_residuals_stand_against_the_second_stage():
    frame = synthetic(60).with_columns(p=pl.col("x") + pl.col("z"))
    fit = fl.ols("y ~ 1 | p ~ x", frame)
    first_stage = np.polyval(np.polyfit(frame["x"], frame["p"], 1), frame["x"])
    a, b = fit.coef["Intercept"], fit.coef["p"]
    expected = a + b * first_stage, frame["y"] - a - b * frame["p"]
    np.testing.assert_allclose(points(plots.residuals(fit)), expected, atol=1e-9)
    assert "Leverage and residual" not in titles(fit.plot())


def test_quarters_are_plotted_in_their_order():
    quarters = [f"{2020 + i // 4}-Q{i % 4 + 1}" for i in range(12)]
    fit = fl.ols("y ~ x", synthetic(12).with_columns(t=pl.Series(quarters[::-1])), time="t")
    starts = np.arange("2020-01", "2023-01", 3, "datetime64[M]").astype("datetime64[D]")
    assert points(plots.order(fit))[0].tolist() == starts[::-1].astype(int).tolist()

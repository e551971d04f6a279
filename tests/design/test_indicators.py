"""i(), requested baselines, and the notes and plot of an event study, on a synthetic panel."""

import numpy as np
import polars as pl
import pytest

import fitline as fl
from fitline import plots

EVENT = "y ~ i(year, treated, ref=2003) | firm + year"
YEARS = [2001, 2002, 2004, 2005, 2006]


@pytest.fixture(scope="module")
def panel():
    random = np.random.default_rng(0)
    firm, year = np.repeat(np.arange(30), 6), np.tile(np.arange(2001, 2007), 30)
    start = np.array([2003, 2005, np.nan])[firm % 3]
    return pl.DataFrame(
        {
            "firm": firm,
            "year": year,
            "treated": firm % 2,
            "since": year - start,
            "x": random.normal(size=180),
            "y": random.normal(size=180) + (firm % 2) * (year > 2003),
        }
    ).fill_nan(None)


def by_dummies(panel, columns):
    """The coefficients of these columns beside written-out firm and year effects."""
    effects = panel.select("firm", "year").to_dummies().to_numpy()
    matrix = np.column_stack([*columns, effects]).astype(float)
    return np.linalg.lstsq(matrix, panel["y"].to_numpy())[0][: len(columns)]


def says(fit, words):
    return any(words in note for note in fit.notes)


@pytest.mark.parametrize(
    "term",
    [
        "i(year, treated, ref=2003)",
        "i(year, treated == 1, 2003)",
        "treated:i(year, ref=2003)",
        "treated:C(year, baseline=2003)",
        'treated:relevel(factor(year), ref="2003")',
    ],
)
def test_the_reference_is_the_one_left_out(panel, term, tmp_path):
    fit = fl.ols(f"y ~ {term} | firm + year", panel)
    columns = [(panel["year"] == year) * panel["treated"] for year in YEARS]
    assert list(fit.coef.values()) == pytest.approx(by_dummies(panel, columns))
    assert not fit.notes
    assert fit.test(term.replace(", ", ",")).df == 5
    assert "`2004` rather than `2003`" in list(fit.interpret().values())[2]
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.coef == fit.coef
    assert loaded.predict(panel)["prediction"].equals(fit.predict(panel)["prediction"])


def test_each_group_keeps_the_baseline(panel):
    halves = panel.with_columns(half=pl.col("firm") < 15)
    fits = fl.ols("y ~ treated:C(year, baseline=2003) | firm + year", halves, by="half")
    assert {term[-5:-1] for term in fits.table()["term"]} == set(map(str, YEARS))


def test_without_a_reference_every_level_has_a_slope(panel):
    assert len(fl.ols("y ~ i(year, x)", panel).coef) == 1 + 6
    assert len(fl.ols("y ~ i(year)", panel).coef) == 1 + 5
    assert len(fl.ols("y ~ 0 + i(year, ref=[2001, 2002])", panel).coef) == 4


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("i(year, ref=1999)", "no level `1999`"),
        ("i(treated, ref=[0, 1])", "none is left"),
        ("i(year, x, treated)", "Write i"),
        ('i(since, missing="never")', "must be a number"),
    ],
)
def test_bad_calls_are_refused(panel, term, words):
    with pytest.raises(fl.FitlineError, match=words):
        fl.ols(f"y ~ {term}", panel)


def test_a_baseline_that_cannot_be_used_is_reported(panel):
    fit = fl.ols("y ~ x:C(year, baseline=2003)", panel)
    assert len(fit.coef) == 7
    assert says(fit, "is not used")
    assert says(fl.fit("y ~ 0 + C(year, baseline=2003)", panel, method="ridge"), "is not used")


def test_a_logistic_response_keeps_its_baseline(panel):
    usual = fl.fit("treated ~ y", panel, method="logistic").coef["y"]
    flipped = fl.fit("C(treated, baseline=1) ~ y", panel, method="logistic").coef["y"]
    assert flipped == pytest.approx(-usual)


def test_lost_controls_are_reported_with_the_way_to_keep_them(panel):
    lost = fl.ols("y ~ i(since, ref=-1) | firm + year", panel)
    assert says(lost, "write i(since, ref=-1, missing=-1)")
    assert says(lost, "not differences from its baseline alone")
    assert all("rather than" not in sentence for sentence in lost.interpret().values())

    kept = fl.ols("y ~ i(since, ref=-1, missing=-1) | firm + year", panel)
    columns = [(panel["since"] == k).fill_null(False) for k in (-4, -3, -2, 0, 1, 2, 3)]
    assert list(kept.coef.values()) == pytest.approx(by_dummies(panel, columns))
    assert kept.predict(panel)["prediction"].null_count() == 0
    assert not says(kept, "controls. To keep")


@pytest.mark.parametrize("block_rows", [None, 7])
@pytest.mark.parametrize(
    ("formula", "staggered"),
    [
        ("y ~ on + x | firm + year", True),
        ("y ~ on + C(year) | firm", True),
        ("y ~ i(since, ref=-1, missing=-1) | year + firm", True),
        ("y ~ treated:I(year > 2003) | firm + year", False),
        ("y ~ common | firm + year", False),
        ("y ~ I(x > 0) | firm + year", False),
        ("y ~ on | firm", False),
        (EVENT, False),
    ],
)
def test_only_staggered_starts_get_the_note(panel, formula, staggered, block_rows):
    """The rows are shuffled and some are missing, so a common start is first seen at any time."""
    rows = panel.sample(fraction=0.85, shuffle=True, seed=1).with_columns(
        on=(pl.col("since") >= 0).fill_null(False),
        common=pl.col("treated") * (pl.col("year") > 2003),
    )
    assert says(fl.ols(formula, rows, block_rows=block_rows), "can mislead") == staggered


def test_the_plot_shows_the_coefficients_and_tests_the_leads(panel):
    fit = fl.ols(EVENT, panel)
    ax = plots.event_study(fit)
    estimates, reference = ax.lines[-2:]
    assert list(estimates.get_xdata()) == YEARS
    assert list(estimates.get_ydata()) == list(fit.coef.values())
    assert reference.get_xydata().tolist() == [[2003, 0]]
    leads = fit.test(*list(fit.coef)[:2])
    assert ax.texts[0].get_text().endswith(f"= {leads.statistic:.3g}, p = {leads.p:.2g}")
    assert fit.plot().axes[0].get_title("left") == "Event study"
    with pytest.raises(fl.FitlineError, match="needs a term such as"):
        plots.event_study(fl.ols("y ~ x", panel))


def test_missing_labels_of_an_ordered_factor_can_be_the_reference():
    grades = pl.Series(["low", "high", None] * 2, dtype=pl.Enum(["low", "high"]))
    fit = fl.ols('y ~ i(g, ref="none", missing="none")', {"g": grades, "y": [2, 5, 0, 4, 7, 2]})
    assert list(fit.coef.values()) == pytest.approx([1, 2, 5])


def test_a_code_for_never_is_neither_drawn_nor_a_lead(panel):
    ax = plots.event_study(fl.ols("y ~ i(since, ref=-1, missing=-1000) | year", panel))
    assert ax.get_xlim()[0] > -5
    assert "3 leads" in ax.texts[0].get_text()

"""The summary: one number format, and what each kind of fit shows."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitline as fl
from fitline.output.measures import measure
from fitline.text import significant

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
RANDOM = np.random.default_rng(0)
X, Z, NOISE = RANDOM.normal(size=(3, 400))
DATA = pl.DataFrame({"x": X, "z": Z, "w": X + Z, "g": np.arange(400) % 50, "y": X + NOISE})


def lines_of(text):
    """The words of each line, by the first of them."""
    return {line.split()[0]: line.split()[1:] for line in text.splitlines() if line.strip()}


def terms_listed(fit, **options):
    table = fit.summary(check=False, **options).split("\n\n")[1]
    return [line.split()[0] for line in table.splitlines()[1:]]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (7.6, "7.600"),
        (-21770.3, "-21,770"),
        (9010.2, "9,010"),
        (9999.96, "10,000"),
        (0.099996, "0.1000"),
        (6.454e-5, "0.00006454"),
        (6.78e-8, "6.780e-08"),
        (-0.0, "0"),
        (1234, "1,234"),
        (float("inf"), "inf"),
        (float("nan"), "n/a"),
    ],
)
def test_the_number_format(value, text):
    assert significant(value) == text


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_number_keeps_four_digits(value):
    assert float(significant(value).replace(",", "")) == pytest.approx(value, rel=5.01e-4, abs=0)


def test_the_five_houses_in_brief_and_in_full():
    fit = fl.ols("price ~ size", HOUSES, se="classical")
    brief, full = fit.summary(), fit.summary(full=True)
    assert lines_of(brief)["size"] == ["7.600", "0.4619", "<0.001", "6.130", "9.070"]
    assert lines_of(full)["size"] == ["7.600", "0.4619", "16.45", "0.00049", "6.130", "9.070"]
    assert "MSE 32.00   RMSE 5.657   MAPE 1.778%" in full
    assert "AIC" in full
    assert "AIC" not in brief
    intercept, slope = (line for line in brief.splitlines() if line.startswith(("Inter", "size")))
    assert intercept.index(".") == slope.index(".")


def test_a_logistic_fit_shows_odds_ratios_with_their_own_intervals():
    data = {"g": list("aaaabbbb") * 5, "y": [0, 0, 0, 1, 0, 1, 1, 1] * 5}
    shown = lines_of(fl.logistic("y ~ g", data, se="classical").summary(check=False))
    margin = 1.959964 * (2 / 5 + 2 / 15) ** 0.5  # Woolf's interval
    expected = [9, 9 / np.exp(margin), 9 * np.exp(margin)]
    assert list(map(float, shown["g[T.b]"][-3:])) == pytest.approx(expected, rel=1e-3)


def wide_table():
    """The effects fall with the column's number, while the coefficients rise."""
    random = np.random.default_rng(1)
    columns = random.normal(size=(50, 300))
    y = np.linspace(5, 0.1, 50) @ columns + 0.01 * random.normal(size=300)
    return {"y": y} | {f"x{j}": column / 1.2**j for j, column in enumerate(columns)}


@pytest.mark.parametrize("method", [fl.ols, lambda *given: fl.lasso(*given, alpha=1.0)])
def test_a_wide_fit_lists_its_largest_standardised_effects_first(method, tmp_path):
    data = wide_table()
    fit = method("y ~ .", data)
    sizes = {name: b * data[name].std() / data["y"].std() for name, b in list(fit.coef.items())[1:]}
    largest = sorted(sizes, key=lambda name: -abs(sizes[name]))[:20]
    assert terms_listed(fit) == ["Intercept", *largest]
    shown = lines_of(fit.summary(check=False))[largest[0]]
    assert float(shown[1]) == pytest.approx(sizes[largest[0]], rel=1e-3)
    assert terms_listed(fit, full=True) == list(fit.coef)
    fit.save(tmp_path / "model.json")
    assert fl.load(tmp_path / "model.json").summary() == fit.summary()


def test_a_selected_fit_shows_its_search_and_no_p_values():
    fit = fl.select("y ~ z + x", DATA, criterion="bic")
    shown = lines_of(fit.summary(check=False))
    assert shown["term"] == ["estimate", "std", "error", "classical", "error"]
    assert "(p " not in fit.summary(check=False, full=True)
    chosen = next(
        line.split() for line in fit.summary(False).splitlines() if line.endswith("chosen")
    )
    assert chosen[:3] == ["+", "x", "1"]
    assert "*" not in fl.compare(fit, stars=True).to_markdown().partition("\n\n")[0]

    wide = fl.select("y ~ .", wide_table(), criterion="bic")
    assert "(46 smaller models in the full summary)" in wide.summary(check=False)
    assert "smaller models" not in wide.summary(check=False, full=True)


def test_a_lasso_counts_its_zeros():
    assert "1 of 2 slopes is zero: `z`." in fl.lasso("y ~ z + x", DATA, alpha=0.3).summary(False)


def test_many_dummies_do_not_hide_a_small_treatment():
    data = DATA.with_columns(y=pl.col("y") + 100 * pl.col("g"))
    listed = terms_listed(fl.ols("y ~ z + C(g)", data))
    assert len(listed) == 22
    assert listed[-1] == "z"


def test_many_groups_are_cut_short_between_groups():
    text = fl.ols_by("y ~ x", DATA, by="g").summary(check=False)
    assert "These are the first 20 of 50 groups." in text
    assert "19: x" in text
    assert "20: Intercept" not in text


def test_instruments_show_their_tests_in_place_of_r2():
    fit = fl.ols("y ~ 1 | w ~ x", DATA)
    assert "first-stage F for w" in fit.summary(check=False)
    assert "R²" not in fit.summary(check=False)
    assert "R²" in fit.summary(check=False, full=True)


def test_a_notebook_shows_each_check_and_statistic():
    fit = fl.ols("price ~ size", HOUSES)
    assert all(check.title in fit.check()._repr_html_() for check in fit.check().checks)
    assert ">0.9890</td>" in fit.stats._repr_html_()


def test_an_infinite_measure_is_shown_as_it_is():
    assert measure("cv_r2", -np.inf) == "-inf"

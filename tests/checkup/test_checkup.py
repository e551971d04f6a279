"""The check-up's verdicts, and that its remedies run as printed."""

import json
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.cli import commands

calibration = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/calibration.py"))
FAULTS = calibration["FAULTS"]
HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}


def planted(fault, rows=200):
    return calibration["planted"](np.random.default_rng(1), fault, 3, rows)


def columns(n=300):
    """x, z and the errors."""
    return np.random.default_rng(0).normal(size=(3, n))


def found(fit):
    return [(finding.kind, finding.rows) for finding in fit.check().findings]


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def statuses(fit):
    return {check.kind: check.status for check in fit.check().checks}


def after_remedy(fit):
    (finding,) = fit.check().findings
    return eval(finding.remedy, {"fit": fit})


def houses_with(*extra):
    sizes, prices = zip(*extra, strict=True)
    data = {"size": [*HOUSES["size"], *sizes], "price": [*HOUSES["price"], *prices]}
    return fl.ols("price ~ size", data)


def test_five_houses_are_too_few_to_tell():
    fit = fl.ols("price ~ size", HOUSES)
    assert found(fit) == []
    assert "too few rows to tell" in str(fit.check())
    assert statuses(fit)["curvature"] == "too_few_rows"
    assert statuses(fit)["exogeneity"] == "untestable"


def test_a_sixth_house_steers_the_fit():
    (finding,) = houses_with((80, 300)).check().findings
    assert (finding.kind, finding.rows) == ("influence", [6])
    assert finding.message == (
        "Row 6 steers the fit: without it the `size` coefficient is 7.6 instead of 0.89."
    )
    assert finding.size == pytest.approx(28.8216, rel=1e-5)


@pytest.mark.parametrize("second", [(80, 300), (85, 310)])
def test_two_houses_do_not_mask_each_other(second):
    fit = houses_with((80, 300), second)
    assert found(fit) == [("influence", [6, 7])]
    assert fit.check().findings[0].shifts[0].without_rows == pytest.approx(7.6)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y1 ~ x1", []),
        ("y2 ~ x2", [("curvature", [])]),
        ("y2 ~ x2 + I(x2^2)", []),
        ("y3 ~ x3", [("influence", [3])]),
        ("y4 ~ x4", [("influence", [8])]),
    ],
)
def test_anscombe(shared, formula, expected):
    assert found(fl.ols(formula, shared / "reference/data/anscombe.csv")) == expected


def test_a_variable_and_its_own_square_are_not_collinear(shared):
    path = shared / "reference/data/cps1985.csv"
    assert kinds(fl.ols("log(wage) ~ education + experience + I(experience^2)", path)) == []
    assert "collinearity" in kinds(fl.ols("log(wage) ~ education + experience + age", path))


def test_a_variable_and_its_own_interactions_are_not_collinear():
    x, z, e = columns()
    data = {"x": x + 2000, "z": z + 50, "g": e[::-1] > 0, "y": e}
    assert kinds(fl.ols("y ~ x * z + x * g + I(x^2)", data)) == []


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("se", [None, "classical"])
def test_a_planted_fault_is_named_and_its_remedy_works(fault, se):
    formula, data, options = planted(fault)
    fit = fl.ols(formula, data, **{"se": se} | options)
    assert kinds(fit) == [FAULTS[fault]]
    if FAULTS[fault] == "row_order":  # it asks a question, and has no remedy
        assert fit.check().findings[0].remedy is None
        return
    cured = after_remedy(fit) if fit.check().findings[0].remedy else fit
    assert all(finding.allowed_for for finding in cured.check().findings)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_remedy_on_the_command_line_works_with_odd_names(fault, tmp_path):
    _, data, options = planted(fault)
    names = {"x1": "it's $x$", "x2": "<script>", "x3": "=1+1"}
    path = tmp_path / "my data.csv"
    pl.DataFrame(data).rename(names).write_csv(path)

    def findings(words):
        result = CliRunner().invoke(commands, [*words, "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)["findings"]

    flags = [f"--{name}={value}" for name, value in ({"se": "classical"} | options).items()]
    (finding,) = findings(["fit", str(path), "y ~ .", *flags])
    assert finding["kind"] == FAULTS[fault]
    if FAULTS[fault] == "row_order":
        assert "--time" in finding["advice"]
        return
    if FAULTS[fault] == "non_normal":  # no transform suits a response that can be negative
        assert (finding["remedy"], finding["allowed_for"]) == (None, True)
        return
    program, *words = shlex.split(finding["remedy"])
    assert program == "fitline"
    assert all(later["allowed_for"] for later in findings(words))


def test_a_remedy_works_on_a_fit_from_arrays():
    x, z, e = columns()
    fit = fl.ols_arrays(np.column_stack([z, x]), x**2 + e)
    assert after_remedy(fit).formula == "y ~ x1 + x2 + I(x2^2)"


def test_leaving_rows_out_keeps_the_filter_and_the_row_numbers():
    x, z, e = columns()
    e[99] = 40
    fit = fl.ols("y ~ x", {"x": x, "z": z, "y": e}, where="z > 0 | row() > 50")
    assert found(fit) == [("influence", [100])]
    assert after_remedy(fit).stats.n == fit.stats.n - 1


@pytest.mark.parametrize(
    ("formula", "response", "cured"),
    [
        ("y ~ p + z", lambda x, z, e: 3 * x + e, "y ~ log(p) + z"),
        ("y ~ x + z", lambda x, z, e: x**2 + z**2 + e, "y ~ x + z + I(x^2) + I(z^2)"),
        ("y ~ x + z", lambda x, z, e: 4 * np.tanh(3 * x) + e, "y ~ ns(x, df=8) + z"),
        ("y ~ x + z", lambda x, z, e: np.exp((x + z) / 2 + e / 9), "log(y) ~ x + z"),
        ("y ~ 0 + x", lambda x, z, e: 3 + x + e, "y ~ 0 + x + 1"),
        ("y ~ x | firm", lambda x, z, e: x**2 + e, "y ~ x + I(x^2) | firm"),
    ],
)
def test_a_bend_gets_the_cure_that_made_the_data(formula, response, cured):
    x, z, e = columns()
    data = {"x": x, "p": np.exp(x), "z": z, "firm": np.arange(300) // 10, "y": response(x, z, e)}
    fit = fl.ols(formula, data)
    finding = fit.check().findings[0]
    assert (finding.kind, finding.remedy) == ("curvature", f"fit.refit({cured!r})")
    assert kinds(fit.refit(cured)) == []


def test_the_size_of_a_bend_is_what_its_cure_explains():
    x, _, e = columns()
    fit = fl.ols("y ~ x", {"x": x, "y": 4 * np.tanh(3 * x) + e})
    assert fit.check().findings[0].size == pytest.approx(
        1 - after_remedy(fit).stats.mse / fit.stats.mse
    )


def test_a_small_check_up_imports_nothing_heavy():
    script = (
        "import sys, numpy as np, fitline as fl; x = np.arange(1.0, 200);"
        "assert fl.ols_arrays(x, x**2 + 99 * np.sin(x**2)).check().findings;"
        "assert not {'scipy.stats', 'scipy.linalg', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_weak_instruments_lead_to_the_reduced_form():
    x, z, e = columns()
    data = {"x": x, "z": z, "strong": x + z, "firm": np.arange(300) // 10, "y": x + e}
    fit = fl.ols("y ~ 1 | firm | x ~ z", data)
    assert kinds(fit) == ["weak_instruments"]
    assert after_remedy(fit).formula == "y ~ 1 + z | firm"
    assert kinds(fit.refit("y ~ 1 | x ~ strong")) == []
    assert statuses(fit)["influence"] == "not_applicable"


def test_autocorrelation_follows_the_time_column():
    formula, data, _ = planted("AR(1)")
    shuffled = pl.DataFrame(data).sample(200, shuffle=True, seed=0)
    assert kinds(fl.ols(formula, shuffled)) == []
    assert kinds(fl.ols(formula, shuffled, time="t")) == ["autocorrelation"]
    assert statuses(fl.ols(formula, shuffled.sort("y")))["autocorrelation"] == "not_applicable"


def test_one_wild_row_is_named_as_the_cause_of_heavy_tails():
    x, _, e = columns(1000)
    e[7] = 10
    fit = fl.ols("y ~ x", {"x": x, "y": e})
    assert found(fit) == [("non_normal", [8])]
    assert kinds(after_remedy(fit)) == []


@pytest.mark.parametrize("wild", [1e3, 1e9, 1e15])
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_wild_value_is_found_and_nothing_else(column, wild):
    x, z, e = columns()
    data = {"x": x, "z": z, "y": x + z + e}
    data[column][3] = wild
    assert found(fl.ols("y ~ x + z", data)) == [("influence", [4])]


@pytest.mark.parametrize("fault", ["curve", "AR(1)"])
def test_a_trivial_fault_in_a_million_rows_is_no_finding(fault):
    formula, data, _ = calibration["trivial"](np.random.default_rng(0), fault, 1_000_000)
    assert kinds(fl.ols(formula, data)) == []


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if FAULTS[fault] != "influence"])
def test_a_sample_of_many_rows_names_the_fault_whatever_the_source(fault, tmp_path):
    formula, data, options = planted(fault, 30_000)
    pl.DataFrame(data).write_parquet(path := tmp_path / "data.parquet", row_group_size=7000)
    fit = fl.ols(formula, data, **options)
    assert kinds(fit) == [FAULTS[fault]]
    assert str(fl.ols(formula, path, block_rows=999, **options).check()) == str(fit.check())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | firm"])
def test_influence_looks_at_every_row(formula):
    x, _, e = columns(60_000)
    x[41_234], e[41_234] = 80, 400
    fit = fl.ols(formula, {"x": x, "y": e, "firm": np.arange(60_000) // 4})
    assert found(fit) == [("influence", [41_235])]
    (shift,) = fit.check().findings[0].shifts
    assert shift.without_rows == pytest.approx(after_remedy(fit).coef["x"])


@settings(max_examples=15)
@given(st.sampled_from(list(FAULTS)), st.integers(5, 150), st.sampled_from([1e-150, 7, 1e150]))
def test_neither_block_size_nor_units_change_the_findings(fault, block_rows, unit):
    formula, data, options = planted(fault)
    expected = fl.ols(formula, data, **options).check().findings
    rescaled = data | {"x1": data["x1"] * unit, "y": data["y"] * unit}
    ours = fl.ols(formula, rescaled, block_rows=block_rows, **options).check().findings
    assert [(f.kind, f.rows, f.terms, f.size) for f in ours] == [
        (f.kind, f.rows, f.terms, pytest.approx(f.size)) for f in expected
    ]


def test_frequency_weights_give_the_finding_of_the_repeated_rows():
    formula, data, _ = planted("curve")
    data = pl.DataFrame(data).with_columns(count=np.arange(200) % 3 + 1)
    repeated = fl.ols(formula, data[np.repeat(np.arange(200), data["count"])])
    counted = fl.ols(formula, data, weights="count", weight_type="frequency")
    assert counted.check().findings[0].size == pytest.approx(repeated.check().findings[0].size)


def test_clean_data_seldom_raise_an_alarm():
    outcomes, clean = calibration["outcomes"], calibration["clean"]
    runs = [
        run for design in calibration["DESIGNS"] for run in outcomes(50, 0, clean, 40, 3, design)
    ]
    assert np.mean([bool(run) for run in runs]) <= 0.05


@pytest.mark.parametrize(
    ("formula", "rows", "options"),
    [
        ("I(2 * x) ~ x", 50, {}),
        ("one ~ x", 50, {}),
        ("y ~ x", 2, {}),
        ("y ~ 1", 50, {}),
        ("y ~ 0", 50, {}),
        ("y ~ x", 50, {"cluster": "one", "se": "HC3"}),
        ("y ~ x", 50, {"time": "label"}),
        ("y ~ x", 50, {"time": "one"}),
    ],
)
def test_degenerate_fits_have_a_verdict(formula, rows, options):
    x, _, e = columns(rows)
    data = {"x": x, "y": e, "one": np.ones(rows), "label": [f"t{i}" for i in range(rows)]}
    assert "Check-up: Nothing found." in str(fl.ols(formula, data, **options))


def test_a_saved_model_keeps_its_verdict(tmp_path):
    fit = houses_with((80, 300))
    fit.save(tmp_path / "model.json")
    assert fl.load(tmp_path / "model.json").check() == fit.check()


def test_names_stay_text():
    x, _, e = columns()
    fit = fl.ols("y ~ .", {"<script>\x1b[31m": x, "y": x**2 + e})
    assert "\x1b" not in str(fit.check())
    assert "<script>" not in fit._repr_html_()

"""Whatever is written as a formula or a hypothesis gives an answer or a refusal."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import sample

import fitline as fl
from fitline.formula.hypotheses import LONGEST

PANEL = sample(96).with_columns(
    firm=pl.int_range(96) // 12,
    t=pl.int_range(96) % 12,
    day=pl.date(2020, pl.int_range(96) % 12 + 1, 1),
    z=pl.when(pl.int_range(96) % 9 > 0).then("z"),
)
FIT = fl.ols("y ~ x * g + I(x^2) + z", PANEL)
NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "1e300", "1e-300"]
CALLS = ["lag", "lead", "diff", "cut", "i", "ifelse", "missing", "month", "year", "season", "C"]
CALLS += ["log", "abs", "round", "poly", "bs", "scale", "offset", "I", "pmin", "sqrt", "exp"]
SETTINGS = [*NUMBERS, "[1, 2]", "[]", "ref=1", 'ref="a"', "ref=[0, 1]", "missing=1", "x", "x, z"]


def nested(leaves, operators, calls, endings):
    def grown(inner):
        joined = st.builds("{}{}{}".format, inner, st.sampled_from(operators), inner)
        called = st.builds("{}({}{})".format, st.sampled_from(calls), inner, endings)
        return joined | called

    return st.recursive(st.sampled_from(leaves), grown, max_leaves=4)


TERMS = nested(
    [*PANEL.columns, "x", "x", "trend()", "season()", "season(3)", "2"],
    [" + ", ":", " * ", " > "],
    CALLS,
    st.just("") | st.sampled_from(SETTINGS).map(", {}".format),
)
FORMULAS = st.builds(
    "{} ~ {}{}".format,
    st.sampled_from(["y", "y", "log(w)", "diff(y)"]),
    TERMS,
    st.sampled_from(["", "", " + x", " | firm", " | firm[t]", " | firm^g", " | z ~ lag(x)"]),
)
SIDES = nested(
    [*FIT.coef, "x", "z", *NUMBERS], [*"+-*/^"], ["exp", "log", "sqrt", "", "-"], st.just("")
)


@given(FORMULAS, st.sampled_from([{}, {"time": "day"}, {"impute": True, "min_level": 13}]))
def test_any_formula_is_answered_or_refused(tmp_path, formula, options):
    try:
        fit = fl.ols(formula, PANEL, unit="firm", **options)
    except fl.FitlineError:
        return
    assert np.isfinite(list(fit.coef.values())).all()
    for ask in (fit.summary, fit.slopes, fit.interpret, fit.importance, fit.cross_validate):
        with suppress(fl.FitlineError):
            ask()
    with suppress(fl.FitlineError):
        fit.forecast(2)
    fit.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    with suppress(fl.FitlineError):  # new rows have no place in a panel's trend without a time
        assert loaded.predict(PANEL).equals(fit.predict(PANEL))


@given(st.lists(st.builds("{} = {}".format, SIDES, SIDES) | SIDES, min_size=1, max_size=2))
def test_any_hypothesis_is_tested_or_refused(hypotheses):
    with suppress(fl.FitlineError):
        assert 0 <= FIT.test(*hypotheses).p <= 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exp(" * 20_000, "nested more than 40"),
        ("a" * 100_000, "not among"),
        ("a[" * 30_000, "not among|Expected|Unexpected"),
        ("x = 1" + " " * LONGEST, "200,005 characters; the limit is 200,000"),
        ("__import__('os').getcwd() = 0", "not among"),
    ],
    ids=lambda text: text[:12],
)
def test_a_long_or_strange_hypothesis_is_refused(text, message):
    with pytest.raises(fl.FormulaError, match=message):
        FIT.test(text)


def test_an_absurd_hypothesis_is_rejected_outright():
    assert FIT.test("x = 1e300").p == FIT.test("x = 1e300", "z = -1e300").p == 0

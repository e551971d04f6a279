"""Reads the cases that R computed, and translates between R's names and ours."""

import json
import re

import numpy as np
import pytest
from conftest import SHARED

import fitline as fl

FOLDER = SHARED / "reference"


def cases(*kinds):
    """The cases of these kinds as test parameters; one visible skip if they are absent."""
    found = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("expected/*.json"))]
    absent = pytest.param(
        None, marks=pytest.mark.skip("the reference answers are not in ../shared")
    )
    return [pytest.param(case, id=case["id"]) for case in found if case["kind"] in kinds] or [
        absent
    ]


def results(prefix, *kinds):
    """(case, result) parameters for every result whose name starts with `prefix`."""
    pairs = []
    for parameter in cases(*kinds):
        (case,) = parameter.values
        if case is None:
            return [pytest.param(None, None, marks=parameter.marks)]
        named = (
            (name, result) for name, result in case["results"].items() if name.startswith(prefix)
        )
        pairs += [pytest.param(case, result, id=f"{case['id']}-{name}") for name, result in named]
    return pairs


def formula_of(case):
    formula, options = case["formula"], case["options"]
    if case["kind"] == "iv":
        parts = (" + ".join(options[key]) for key in ("exogenous", "endogenous", "instruments"))
        return "{} ~ {} | {} ~ {}".format(options["response"], *parts)
    if options.get("contrasts") == "sum":
        return re.sub("gender|occupation", r"C(\g<0>, sum)", formula)
    return formula


def fit_case(case, **options):
    """The case fitted by fl.ols, with classical errors unless others are asked for."""
    given = case["options"]
    settings = {"se": "classical", "weights": given.get("weights"), "where": given.get("subset")}
    if given.get("singletons") == "keep":
        settings["keep_singletons"] = True
    return fl.ols(formula_of(case), FOLDER / case["data"], **settings | options)


def r_name(name, fit=None):
    """R's name for one of our coefficients or terms. Sum coding needs the fit, for its levels."""

    def numbered(match):
        return f"{match[1]}{fit.design.levels[f'C({match[1]}, sum)'].positions[match[2]] + 1}"

    name = re.sub(r"C\((\w+), sum\)\[S\.([^\]]*)\]", numbered, name)
    name = re.sub(r"C\((\w+), sum\)", r"\1", name)
    return "(Intercept)" if name == "Intercept" else re.sub(r"\[(?:T\.)?([^\]]*)\]", r"\1", name)


def by_r_name(values, fit=None):
    return {r_name(name, fit): value for name, value in values.items()}


def assert_matches(ours, theirs, rel=1e-8):
    """Two mappings agree on every entry that R defines."""
    theirs = {
        name.removeprefix("fit_"): value for name, value in theirs.items() if value is not None
    }
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=rel, abs=0)


def assert_vector_matches(ours, theirs, rel=1e-8):
    """Relative to the largest entry. Nulls must be in the same places."""
    theirs = np.array(theirs, float)
    np.testing.assert_allclose(
        np.array(ours, float), theirs, rtol=0, atol=rel * np.nanmax(np.abs(theirs))
    )

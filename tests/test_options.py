"""What follows from one declaration of an option, and from one entry in the list of methods."""

import inspect
import json
import shlex
import subprocess
import sys
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline import options
from fitline.cli import commands
from fitline.cli.fit import fit as fit_command
from fitline.cli.options import given
from fitline.estimators.least_squares import LeastSquares, estimate_from
from fitline.estimators.reduction import reduce_rows
from fitline.methods import METHODS
from fitline.options import MODELLING, OPTIONS, RUNNING, Options, declared
from fitline.request import Request

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
FORMULA = "price ~ size"


def test_refit_takes_every_option_that_is_declared():
    groups = [group for group in vars(options).values() if hasattr(group, "__optional_keys__")]
    assert declared(*groups) == OPTIONS


def test_every_option_belongs_to_a_method():
    assert {name for method in METHODS.values() for name in method.keywords} == set(OPTIONS)


@pytest.mark.parametrize("name", METHODS)
def test_a_function_shows_the_options_of_its_method(name):
    function = fl.ols_by if name == "ols" else getattr(fl, name)
    parameters = inspect.signature(function).parameters
    assert set(parameters) == {"formula", "data", *METHODS[name].keywords}
    assert parameters["weight_type"].default == "precision"
    assert OPTIONS["where"].help in function.__doc__


@pytest.mark.parametrize("name", OPTIONS)
def test_a_wrong_value_is_refused_by_the_name_of_its_option(name):
    method = next(method for method in METHODS.values() if name in method.keywords)
    wrong = "no such model" if name == "errors" else {"not": "valid"}
    with pytest.raises(fl.FitlineError, match=f"^{name} must be"):
        fl.fit(FORMULA, HOUSES, method=method.name, **{name: wrong})


@pytest.mark.parametrize("name", MODELLING)
def test_none_stands_for_the_default(name):
    method = next(method for method in METHODS.values() if name in method.keywords)
    assert Request(method.name, FORMULA).changed(**{name: None}).options == Options()


def test_an_option_that_is_misspelt_or_of_another_method_is_refused():
    with pytest.raises(fl.FitlineError, match="Did you mean `cluster`"):
        fl.ols(FORMULA, HOUSES, clustre="size")
    with pytest.raises(fl.FitlineError, match="`se` is not an option of ridge"):
        fl.ridge(FORMULA, HOUSES, se="HC1")


def test_options_are_frozen_and_equal_however_they_were_spelt():
    request = Request("ols", FORMULA)
    first = request.changed(se="cr1", cluster="firm").options
    second = request.changed(se="CR1", cluster=["firm", "firm"]).options
    assert len({first, second}) == 1
    with pytest.raises(FrozenInstanceError):
        first.se = "HC0"


# For each option, the first of these that it accepts is its example.
CANDIDATES = (True, False, 3, 0.25, "frequency", "HC1", "ar1", "1se", "csv", ",", "cp1252", "keep")
CANDIDATES += ("huber",)


def example_of(name):
    for value in CANDIDATES:
        try:
            stored = OPTIONS[name].checked(name, value)
        except fl.FitlineError:
            continue
        if stored != OPTIONS[name].default:
            return stored
    raise AssertionError(f"Add a value of {name} to the candidates.")


@pytest.mark.parametrize("name", [name for name in OPTIONS if name not in RUNNING])
def test_a_printed_command_parses_back_to_its_request(name):
    method = next(method for method in METHODS.values() if name in method.keywords)
    blank = Request(method.name, FORMULA, path="houses.csv")
    request = blank.changed(**{name: example_of(name)})
    flags = fit_command.make_context("fit", shlex.split(request.command())[2:]).params
    parsed = given({key: value for key, value in flags.items() if key in OPTIONS})
    assert request != blank
    assert blank.changed(**parsed) == request


def test_every_public_name_is_there_and_the_rare_ones_load_late():
    program = (
        "import sys, fitline\n"
        "rare = ['results.penalised', 'results.sparse', 'results.explanation', 'estimators.gls']\n"
        "assert not [name for name in rare if f'fitline.{name}' in sys.modules]\n"
        "assert set(fitline.__all__) <= set(dir(fitline))\n"
        "from fitline import *\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@dataclass(frozen=True, eq=False)
class Outside(LeastSquares):
    name = "outside"

    def title(self, estimate):
        return "An outside estimator"


def outside(stream, options):
    return estimate_from(reduce_rows(stream, stream.design.intercept), options, Outside())


@pytest.fixture
def registered():
    fl.register(fl.Method("outside", outside))
    yield
    del METHODS["outside"]


def test_a_registered_method_refits_prints_and_is_saved(registered, tmp_path):
    fit = fl.ols(FORMULA, HOUSES, se="classical").refit(method="outside")
    assert "An outside estimator" in str(fit)
    assert fit.coef == pytest.approx({"Intercept": 128, "size": 7.6})
    assert fit.se["size"] == pytest.approx(np.sqrt(160 / 3 / 250))
    again = eval(fit.request.call(), {"fl": fl, "data": HOUSES})
    assert again.request == fit.request
    fit.save(tmp_path / "model.json")
    assert str(fl.load(tmp_path / "model.json")) == str(fit)


def test_a_registered_method_is_a_choice_of_the_command(registered, tmp_path):
    pl.DataFrame(HOUSES).write_csv(tmp_path / "houses.csv")
    words = ["fit", str(tmp_path / "houses.csv"), FORMULA, "--method", "outside", "--json"]
    assert json.loads(CliRunner().invoke(commands, words).stdout)["title"] == "An outside estimator"


def test_a_registered_method_takes_only_its_own_options(registered):
    with pytest.raises(fl.FitlineError, match="`alpha` is not an option of outside"):
        fl.fit(FORMULA, HOUSES, method="outside", alpha=1)


def test_groups_are_never_fitted_by_another_method_than_the_one_asked_for(registered):
    fits = fl.fit(FORMULA, HOUSES | {"g": [1] * 5}, method="outside", by="g")
    assert fits.to_dict()["title"] == "An outside estimator in 1 group of g"


def test_a_model_of_an_unregistered_method_says_what_it_needs(registered, tmp_path):
    fl.fit(FORMULA, HOUSES, method="outside").save(tmp_path / "model.json")
    program = "import sys, fitline; fitline.load(sys.argv[1])"
    words = [sys.executable, "-c", program, tmp_path / "model.json"]
    assert (
        "register its method first" in subprocess.run(words, capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        (fl.Method("ols", outside), "fitline's own"),
        (fl.Method("Two words", outside), "one word"),
        (fl.Method("idle"), "needs a function"),
    ],
)
def test_a_method_that_could_not_work_is_not_registered(method, reason):
    with pytest.raises(fl.FitlineError, match=reason):
        fl.register(method)

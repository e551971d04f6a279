import runpy
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline import examples, simulate
from fitline.cli import commands

HOUSES, WAGES = str(examples.path("houses")), str(examples.path("wages"))
SIMULATIONS = ["gauss-markov", "coverage", "omitted-variable", "collinearity", "noise-columns"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return CliRunner().invoke(commands, words, catch_exceptions=False)


def test_explain_prints_each_format_and_writes_its_pictures():
    lesson, words = fl.ols("price ~ size", HOUSES).explain(), ("explain", HOUSES, "price ~ size")
    assert run(*words, "--plot", "houses.png").stdout == f"{lesson}\n"
    assert Path("houses.png").read_bytes().startswith(b"\x89PNG")
    assert run(*words, "--to", "markdown").stdout == f"{lesson.to_markdown()}\n"
    assert run(*words, "--to", "html").stdout.count("<img") == 3
    assert "Cholesky" in run(*words, "--solvers").stdout


@pytest.mark.parametrize("name", SIMULATIONS)
def test_each_simulation_matches_its_function(name):
    function, formula = getattr(simulate, name.replace("-", "_")), "wage ~ education + experience"
    assert run("simulate", name, "--reps", "20").stdout == f"{function(reps=20)}\n"
    own = function(fl.ols(formula, WAGES), reps=20, seed=4)
    assert run("simulate", name, WAGES, formula, "--reps", "20", "--seed", "4").stdout == f"{own}\n"
    assert f"fitline simulate {name}" in run("simulate", name, "--help").stdout.split("Example")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["explain", HOUSES, "price ~ size", "--plot", "a.docx"], ".png or .svg"),
        (["explain", HOUSES, "price ~ size", "--plot", "nowhere/a.png"], "does not exist"),
        (["simulate", "coverage", HOUSES], "both FILE and FORMULA"),
        (["example", "house"], "houses, six-houses or wages"),
    ],
)
def test_refusals_exit_2_and_write_nothing(words, message):
    result = run(*words)
    assert result.exit_code == 2 and not result.stdout and not list(Path().iterdir())
    assert message in result.stderr


def test_an_example_is_copied_but_never_over_other_data():
    assert "synthetic" in run("example").stdout
    assert run("example", "houses").exit_code == run("example", "houses.csv").exit_code == 0
    assert Path("houses.csv").read_bytes() == Path(HOUSES).read_bytes()
    Path("houses.csv").write_text("mine")
    assert "already exists" in run("example", "houses").stderr
    assert Path("houses.csv").read_text() == "mine"


def test_the_wage_workbook_is_what_its_script_makes():
    script = runpy.run_path(Path(__file__).parents[2] / "examples" / "make_wages.py")
    assert pl.read_excel(WAGES, sheet_name="synthetic wages").equals(
        pl.DataFrame(script["wages"]())
    )

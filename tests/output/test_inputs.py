"""No output replaces a file that was read, under any of its names."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fitline as fl
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.output.files import require_not_input

ROWS = "y,x,g\n1,1,a\n3,2,b\n2,3,c\n5,4,a\n4,5,b\n7,6,c\n"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/d.csv").write_text(ROWS)


def inputs_of(data):
    return Source(data, Engine()).inputs()


@pytest.mark.parametrize("given", ["in/d.csv", Path("in/d.csv"), "in", "in/*.csv", ["in/d.csv"]])
def test_an_input_is_known_under_every_name_from_another_folder(given):
    inputs = inputs_of(given)
    os.link("in/d.csv", "hard.csv")
    os.symlink("in/d.csv", "soft.csv")
    Path("copy.csv").write_text(ROWS)
    os.chdir("in")
    for name in ("d.csv", "../hard.csv", "../soft.csv"):
        with pytest.raises(fl.FitlineError, match="was read from it"):
            require_not_input(name, inputs)
    assert "../copy.csv" not in inputs
    assert "new.csv" not in inputs


def test_an_open_file_is_an_input_after_it_is_closed():
    with open("in/d.csv") as file:
        inputs = inputs_of(file)
    assert "in/d.csv" in inputs
    assert "in/d.csv" not in inputs_of(io.StringIO(ROWS))


def test_an_input_stays_one_when_it_is_moved_or_saved_again():
    inputs = inputs_of("in/d.csv")
    os.rename("in/d.csv", "moved.csv")
    Path("in/d.csv").write_text(ROWS)
    assert "moved.csv" in inputs
    assert "in/d.csv" in inputs


def test_a_fit_finds_its_file_from_another_folder():
    expected = fl.ols("y ~ x", "in/d.csv", cluster="g").table()
    fit = fl.ols("y ~ x", "in/d.csv")
    os.chdir("in")
    assert fit.refit(cluster="g").table().equals(expected)


@pytest.mark.parametrize(
    "words",
    [
        ["-", "y ~ x", "--influence", "in/d.csv"],
        ["in/d.csv", "y ~ x", "--errors", "omega.csv", "--save", "omega.csv"],
    ],
)
def test_the_command_guards_standard_input_and_the_covariance(words):
    Path("omega.csv").write_text("1")
    with open("in/d.csv") as file:
        command = [sys.executable, "-m", "fitline", "fit", *words]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, "already used" in done.stderr) == (2, True)
    assert Path("in/d.csv").read_text() == ROWS

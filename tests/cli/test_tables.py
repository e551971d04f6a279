"""A file's columns, tables for a paper, and outputs that are refused, at the command line."""

import shlex

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.cli import commands
from fitline.sources import preview
from fitline.sources.readers import text

X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 60))
DATA = pl.DataFrame({"x": X, "z": Z, "y": X + NOISE})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("data.csv")
    return tmp_path


def run(*arguments, status=0):
    result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_the_columns_are_listed_and_the_proposed_command_runs(folder):
    rows = (
        f"{i};{i * 3 % 7},5;{'ab'[i % 2]};{'?' if i == 4 else i % 5};{'-' if i % 3 else i};t{i}\n"
        for i in range(30)
    )
    (folder / "it's $HOME.csv").write_text("id;net price;o'k;mixed;gappy;text\n" + "".join(rows))
    listing = run("fit", "it's $HOME.csv", "--missing", "-")
    words = [line.split() for line in listing.splitlines()]
    assert ["`net", "price`", "number", "0.5", "to", "6.5", "0"] in words
    assert ["gappy", "number", "0", "to", "27", "20"] in words
    assert "`mixed` holds numbers, but row 5" in listing
    command = shlex.split(listing.splitlines()[-1])
    assert command[2:] == ["it's $HOME.csv", "`net price` ~ `o'k`", "--missing", "-"]
    assert "30 rows." in run(*command[1:], "--no-check")


def test_only_the_start_of_a_large_file_is_read(folder, monkeypatch):
    monkeypatch.setattr(preview, "MOST_CELLS", 100)
    monkeypatch.setattr(text, "CHUNK_BYTES", 2000)
    lines = (folder / "data.csv").read_text().splitlines(keepends=True)
    (folder / "data.csv").write_text("".join([lines[0], *lines[1:] * 50, "?,?,?\n", lines[1]]))
    listing = run("fit", "data.csv")
    assert "are of the first" in listing
    assert "unclear" not in listing


def test_a_fit_that_was_meant_still_needs_its_formula():
    assert "formula is missing" in run("fit", "data.csv", "--save", "model.json", status=2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("y = x", "y ~ x"),
        ("log(y)==ns(x, df=3)", "log(y) ~ ns(x, df=3)"),
        ("`a=b` = x | p ~ z", "`a=b` ~ x | p ~ z"),
    ],
)
def test_an_equals_sign_is_answered_with_the_formula(typed, meant):
    assert f"Write: {meant}\n" in run("fit", "data.csv", typed, status=2)


def test_a_refused_output_costs_no_other(folder):
    flags = "--method ridge --alpha 1 --vif --influence rows.csv --save model.json"
    output = run("fit", "data.csv", "y ~ x", *flags.split(), status=2)
    assert "Ridge: y ~ x" in output
    assert "--vif does not apply" in output
    assert "--influence does not apply" in output
    assert fl.load("model.json").alpha == 1


def test_compare_cross_validates_with_the_given_seed():
    formulas = "y ~ z", "y ~ x"
    expected = fl.compare(*(fl.ols(formula, "data.csv") for formula in formulas), cv=5, seed=3)
    assert run("compare", "data.csv", *formulas, "--cv", "5", "--seed", "3") == f"{expected}\n"


def test_the_full_summary():
    expected = fl.ols("y ~ x", "data.csv").summary(check=False, full=True)
    assert run("fit", "data.csv", "y ~ x", "--full", "--no-check") == f"{expected}\n"


def test_compare_has_the_options_of_the_library():
    formulas = "y ~ x", "y ~ x + I(z >= 0)"
    flags = "--name A --name B --drop Intercept --digits 2 --star-levels .05,.01 --stats n,r2"
    label = "--label", "I(z >= 0)=z = high"
    expected = fl.compare(
        *(fl.ols(formula, "data.csv") for formula in formulas),
        names=["A", "B"],
        drop="Intercept",
        labels={"I(z >= 0)": "z = high"},
        digits=2,
        stars=[0.05, 0.01],
        stats=["n", "r2"],
    ).to_latex()
    assert "z = high" in expected
    shown = run("compare", "data.csv", *formulas, *flags.split(), *label, "--to", "latex")
    assert shown == f"{expected}\n"

"""The further sections read as the summary does."""

from click.testing import CliRunner

import fitline as fl
from fitline import examples
from fitline.cli import commands

HOUSES = str(examples.path("houses"))


def run(*flags):
    return CliRunner().invoke(commands, ["fit", HOUSES, "price ~ size", *flags]).output


def test_held_out_errors_have_the_summarys_labels():
    words = [line.split() for line in run("--cross-validate").splitlines()]
    assert ["rows", "5"] in words
    assert ["RMSE", "9.604"] in words  # of the leave-one-out errors -10, 80/7, 0, -80/7 and 10


def test_a_report_gives_each_sentence_once(tmp_path):
    run("--interpret", "--report", str(tmp_path / "report.html"))
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("is 1 higher") == 1


def test_a_tests_estimate_has_four_digits():
    test = fl.ols("price ~ size", HOUSES, se="classical").test("size = 7")
    assert "Estimate 7.600, error 0.4619, 95% interval 6.130 to 9.070" in str(test)

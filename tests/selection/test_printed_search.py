"""The command that a report prints for a selected fit repeats the search, and gives no p-values."""

import json
import shlex

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.cli import commands


@pytest.mark.parametrize("search", [{"criterion": "bic"}, {"folds": "f"}, {"folds": 3, "seed": 2}])
def test_the_command_repeats_the_search(search, tmp_path):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    rows = pl.DataFrame({"a": a, "b": b, "y": a + noise, "f": np.arange(60) % 4})
    rows.write_csv(path := tmp_path / "rows.csv")
    fit = fl.select("y ~ a + b", path, se="HC1", **search)
    words = shlex.split(fit.request.command())[1:]
    found = json.loads(CliRunner().invoke(commands, [*words, "--json", "--no-check"]).stdout)
    assert found == fit.to_dict(check=False)
    assert [term["p"] for term in found["terms"]] == [None] * len(fit.coef)

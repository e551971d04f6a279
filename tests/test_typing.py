"""A user's program under mypy: documented calls pass, and each mistake is found on its own line."""

import re
from pathlib import Path

from mypy import api as mypy

ROOT = Path(__file__).resolve().parents[1]

PROGRAM = """
from typing import assert_type

import numpy as np

import fitline as fl

data = {"y": [1.0, 2.0, 4.0], "x": [1, 2, 3]}
X, y = np.ones((3, 2)), np.ones(3)

fit = fl.ols("y ~ x", data, se="HC1", cluster=["a", "b"], missing=[-999, "?"], threads=2)
assert_type(fit, fl.Fit)
assert_type(fl.ols_arrays(X, y, weights=y, cluster=y, se="CR1"), fl.Fit)
assert_type(fl.ols_by("y ~ x", data, by="g", where="x > 1"), fl.GroupedFit)
assert_type(fl.gls("y ~ x", data, errors=np.eye(3), rho=None), fl.Fit)
assert_type(fl.logistic("y ~ x", data, cluster="g"), fl.Fit)
assert_type(fl.logistic("y ~ x", data, by="g"), fl.GroupedFit)
assert_type(fl.poisson("y ~ x", data, by=["g", "h"]), fl.GroupedFit)
assert_type(fl.robust("y ~ x", data, loss="huber", by="g"), fl.GroupedFit)
assert_type(fl.quantile("y ~ x", data, q=0.9, by="g"), fl.GroupedFit)
assert_type(fl.lasso("y ~ x", data, rule="1se", folds=5), fl.PenalisedFit)
assert_type(fl.elastic_net("y ~ x", data, alpha=1, l1_ratio=0.2), fl.PenalisedFit)
assert_type(fl.fit("y ~ x", data, method="ridge", alpha=1), fl.Result)
assert_type(fl.compare(fit, fit.refit(method="gls", errors="ar1")), fl.Comparison)
assert_type(fit.with_se("HAC", lags=2), fl.Fit)
assert_type(fit.test_nested(fit.refit("y ~ 1")), fl.FTest)
assert_type(fit.check(), fl.Checkup)
assert_type(fit.explain(), fl.Explanation)
fl.plots.residuals(fit)

loaded = fl.load("model.json")
assert_type(loaded, fl.Result)
assert_type(loaded.stats, fl.Stats)
assert_type(loaded.score(data, sheet=2), fl.Score)
assert_type(loaded.test("x = 0"), fl.FTest)
assert_type(loaded.se["x"], float)
loaded.predict(data, level=0.9, separator=";")
loaded.with_se("classical").table()
loaded.report("report.html")

fl.ols("y ~ x", data, clustre="g")  # wrong
fl.ols("y ~ x", data, alpha=1.0)  # wrong
fl.ols("y ~ x", data, prewhiten="yes")  # wrong
fl.ridge("y ~ x", data, l1_ratio=0.5)  # wrong
fl.gls("y ~ x", data)  # wrong
fl.ols_arrays(X, y, wieghts=y)  # wrong
fl.olss("y ~ x", data)  # wrong
fit.refit(wehre="x > 1")  # wrong
fit.with_se(where="x > 1")  # wrong
fit.predict(data, shete=2)  # wrong
loaded.predcit(data)  # wrong
"""


def test_mypy_finds_the_wrong_calls_and_no_others(tmp_path, monkeypatch):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    monkeypatch.chdir(ROOT)  # for the project's settings, and its cache
    report, _, _ = mypy.run([str(program), "--follow-imports=silent"])
    found = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    lines = enumerate(PROGRAM.split("\n"), start=1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, report

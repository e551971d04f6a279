"""Correct digits on NIST's linear regression sets, which are read from ../shared."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from timing import header, row

import fitline as fl

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "reference" / "nist"


def digits(found, certified):
    """Of the worst value. NIST certifies 15."""
    errors = [abs(a - b) / (abs(b) or 1) for a, b in zip(found, certified, strict=True)]
    return f"{max(0, -np.log10(max(*errors, 1e-15))):.1f}"


def measure(case):
    formula, estimates = case["formula"], case["estimates"]
    data = pd.read_csv(FOLDER / case["data"], float_precision="round_trip").astype(float)
    ours = fl.ols(formula, data, se="classical")
    repeated = fl.ols(formula, data.iloc[np.tile(data.index, 10**6 // len(data) + 1)])
    theirs = smf.ols(formula.replace("^", "**"), data).fit()
    first = int("Intercept" in ours.coef)
    line = LinearRegression(fit_intercept=bool(first)).fit(
        theirs.model.exog[:, first:], theirs.model.endog
    )
    return (
        digits(ours.coef.values(), estimates),
        digits(ours.se.values(), case["standard_errors"]),
        digits(repeated.coef.values(), estimates),
        digits(theirs.params, estimates),
        digits([line.intercept_] * first + list(line.coef_), estimates),
    )


if __name__ == "__main__":
    if not FOLDER.is_dir():
        sys.exit("The NIST sets are not in ../shared.")
    warnings.simplefilter("ignore")
    header("Set", "Coefficients", "Errors", "A million rows", "statsmodels", "scikit-learn")
    for name, case in json.loads((FOLDER / "certified.json").read_text()).items():
        row(name, *measure(case))

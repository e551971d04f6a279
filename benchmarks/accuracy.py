"""Correct digits on NIST's linear regression sets, which are read from ../shared."""

import json
import sys
import warnings
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from timing import header, row

import fitline as fl
from fitline.numerics import tuning

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "reference" / "nist"
SIZES = [100, 1_000, 10_000, 30_000, 100_000, 300_000, 1_000_000]
BLOCK_ROWS = [None, 5_000, 2_000_000]


def digits(found, certified):
    """The correct digits of the worst value. NIST certifies 15."""
    errors = [abs(a - b) / (abs(b) or 1) for a, b in zip(found, certified, strict=True)]
    return max(0, -np.log10(max(*errors, 1e-15)))


def repeated_digits(case, data):
    """The digits at each size, in both row orders, with and without the compiled kernels."""
    for size, order in product(SIZES, [np.tile, np.repeat]):
        table = data.iloc[order(np.arange(len(data)), -(-size // len(data)))]
        for block_rows, shortest in product(BLOCK_ROWS, [tuning.SHORTEST_BLOCK, np.inf]):
            with patch.object(tuning, "SHORTEST_BLOCK", shortest):
                fit = fl.ols(case["formula"], table, se="classical", block_rows=block_rows)
            yield digits(fit.coef.values(), case["estimates"])


def measure(case):
    formula, estimates = case["formula"], case["estimates"]
    data = pd.read_csv(FOLDER / case["data"], float_precision="round_trip").astype(float)
    ours = fl.ols(formula, data, se="classical")
    theirs = smf.ols(formula.replace("^", "**"), data).fit()
    first = int("Intercept" in ours.coef)
    line = LinearRegression(fit_intercept=bool(first)).fit(
        theirs.model.exog[:, first:], theirs.model.endog
    )
    return (
        digits(ours.coef.values(), estimates),
        digits(ours.se.values(), case["standard_errors"]),
        min(repeated_digits(case, data)),
        digits(theirs.params, estimates),
        digits([line.intercept_] * first + list(line.coef_), estimates),
    )


if __name__ == "__main__":
    if not FOLDER.is_dir():
        sys.exit("The NIST sets are not in ../shared.")
    warnings.simplefilter("ignore")
    tuning.load()
    header("Set", "Coefficients", "Errors", "Repeated", "statsmodels", "scikit-learn")
    for name, case in json.loads((FOLDER / "certified.json").read_text()).items():
        row(name, *(f"{found:.1f}" for found in measure(case)))

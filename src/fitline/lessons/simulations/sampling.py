"""The sampling distribution of a linear estimator, in numbers and in words.

For an estimator a·y, theory gives the mean a·Xβ and the variance Σ a²σ².
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.lessons.explain.factor import zeroed
from fitline.lessons.explain.fit_sections import prediction
from fitline.lessons.page import Tabulation, shown
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo
from fitline.numerics.triangular import lengths
from fitline.text import number

LEAST_SQUARES = "least squares"
EQUAL, UNEQUAL = "equal variance", "unequal variance"
CHANCE = "± marks one standard error of the simulation itself."


@dataclass(frozen=True)
class Estimates:
    monte_carlo: MonteCarlo
    table: pl.DataFrame
    draws: np.ndarray  # by sample, then row of the table


def sample_linear(
    process: DataGeneratingProcess,
    monte_carlo: MonteCarlo,
    weights: np.ndarray,
    truth: np.ndarray | float,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Draws of a·y for each row a of `weights`, under normal errors of equal variance."""

    def draw(generator: np.random.Generator, size: int) -> np.ndarray:
        errors = process.sigma * generator.standard_normal((size, process.rows))
        return (process.signal + errors) @ weights.T

    draws = monte_carlo.replicate(draw)
    variances = (process.sigma * lengths(weights, 1)) ** 2
    return draws, moments(draws, truth, weights @ process.signal, variances)


def moments(
    draws: np.ndarray, truth: np.ndarray | float, means: np.ndarray, variances: np.ndarray
) -> dict[str, np.ndarray]:
    """Each column's bias and variance over the samples, with theory's and the Monte Carlo error."""
    mean, variance = draws.mean(axis=0), draws.var(axis=0, ddof=1)
    size = 100 * (np.abs(truth) + np.sqrt(variances))  # to tell a zero from its rounding error
    return {
        "truth": zeroed(truth, size),
        "mean": mean,
        "bias": mean - truth,
        "bias_theory": zeroed(means - truth, size),
        "bias_mc_error": np.sqrt(variance / len(draws)),
        "variance": variance,
        "variance_theory": variances,
        "variance_mc_error": lengths((draws - mean) ** 2 - variance) / len(draws),
    }


def setting(process: DataGeneratingProcess, monte_carlo: MonteCarlo) -> str:
    """The sentences that say what is taken as true, and what is drawn."""
    estimate = process.estimate
    coef = zeroed(process.coef, np.abs(process.coef[process.slopes.start :]).max())
    line = prediction(estimate.names, coef, estimate.design.intercept)
    return (
        f"Take as true: {estimate.design.formula.response.text} = {line}, plus an error with "
        f"standard deviation {shown(process.sigma)}. Keep the {process.rows:,} rows' predictors, "
        f"and draw new errors {monte_carlo.reps:,} times (seed {monte_carlo.seed})."
    )


def _give_or_take(value: float, error: float) -> str:
    """Both to the decimal of the error's second digit."""
    if not 1e-7 < error < 1e5:
        return f"{number(value, 3)} ± {number(error, 2)}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def moments_table(table: pl.DataFrame, labels: list[str], truth: bool = False) -> Tabulation:
    truths = ["truth"] if truth else []
    rows = [[*labels, *truths, "bias", "(theory)", "variance", "(theory)"]]
    for row in table.iter_rows(named=True):
        cells = [row[label] for label in labels]
        cells += [shown(row[name], 4) for name in truths]
        cells += [_give_or_take(row["bias"], row["bias_mc_error"]), shown(row["bias_theory"], 3)]
        cells += [shown(row["variance"], 4), shown(row["variance_theory"], 4)]
        rows.append(cells)
    return Tabulation(rows, left=len(labels))

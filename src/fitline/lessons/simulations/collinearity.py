"""Collinearity: weights that jump between samples, predictions that hold, and ridge."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.constraints import number
from fitline.estimators.penalised.penalty import Penalty
from fitline.estimators.penalised.solvers.quadratic import Explicit
from fitline.estimators.penalised.standardised import Standardised, from_factor
from fitline.exceptions import FitlineError
from fitline.frames import with_columns
from fitline.lessons.page import Block, Plot, shown
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo
from fitline.lessons.simulations.sampling import (
    CHANCE,
    LEAST_SQUARES,
    Estimates,
    moments_table,
    sample_linear,
    setting,
)
from fitline.numerics.triangular import lengths

RIDGE = "ridge"
ALPHA = number(lambda alpha: 0 < alpha < np.inf, "a number above 0")


@dataclass(frozen=True)
class CollinearityDraws(Estimates):
    terms: tuple[str, str]
    correlation: float
    alpha: float


def _standardised(process: DataGeneratingProcess) -> Standardised:
    """The problem that ridge solves. Below its first row, the factor is of centred columns."""
    solution, rows = process.estimate.solution, process.rows
    centred = solution.r[1:, [*solution.columns[1:], -1]].T / rows**0.5
    zeros = np.zeros(len(centred) + 1)
    return from_factor(centred, rows, zeros[1:], zeros, careful=True)


def ridge_weights(process: DataGeneratingProcess, alpha: float) -> np.ndarray:
    """The weights with which ridge, on standardised columns, makes each slope from y."""
    problem = _standardised(process)
    assert isinstance(problem.loss, Explicit)
    columns, deviations = problem.loss.columns, problem.sizes[:-1]
    root, _ = Penalty(None, standardize=True).smoother(problem, alpha, np.ones(len(columns)))
    return root.T @ (root @ columns) @ process.z[1:] / (deviations[:, None] * process.rows**0.5)


def simulate(
    process: DataGeneratingProcess, term: int | None, alpha: float | None, monte_carlo: MonteCarlo
) -> CollinearityDraws:
    """Follows one slope, by default the most inflated, and the slope most correlated with it."""
    if not process.estimate.design.intercept:
        raise FitlineError("The collinearity simulation needs a model with an intercept.")
    solution, slopes = process.estimate.solution, process.coef[1:]
    problem = _standardised(process)
    deviations = problem.sizes[:-1]
    inflation = np.round(lengths(solution.bread_factor[1:], 1) * deviations, 12)
    first = int(inflation.argmax()) if term is None else term - 1
    correlations = problem.loss.products(np.arange(len(slopes)))[first]
    second = int(np.where(np.arange(len(slopes)) == first, -1, np.abs(correlations)).argmax())
    if alpha is None:  # Hoerl, Kennard and Baldwin's rule, kept within reason if the slopes are 0
        signal = float(np.sum((slopes * deviations / process.sigma) ** 2))
        alpha = float(f"{len(slopes) / max(signal, len(slopes) / process.rows):.2g}")
    alpha = ALPHA.check("alpha", alpha)

    # Two new rows, about the means: the pair one deviation out, in step and then out of step.
    new = np.zeros((2, len(slopes)))
    new[:, first] = deviations[first]
    new[:, second] = np.copysign(deviations[second], correlations[second]) * np.array([1, -1])
    combinations = np.vstack([np.eye(len(slopes))[[first, second]], new])
    of_mean = np.array([0, 0, 1, 1])
    methods = {
        LEAST_SQUARES: solution.bread_factor[1:] @ process.z,
        RIDGE: ridge_weights(process, alpha),
    }
    weights = np.stack(
        [combinations @ each + of_mean[:, None] / process.rows for each in methods.values()], 1
    )
    truth = np.repeat(combinations @ slopes + of_mean * process.signal.mean(), 2)
    draws, found = sample_linear(process, monte_carlo, weights.reshape(-1, process.rows), truth)

    level = np.repeat(of_mean, 2) * solution.shift[-1]  # puts the predictions back in y's units
    found |= {name: found[name] + level for name in ("truth", "mean")}
    pair = process.estimate.names[first + 1], process.estimate.names[second + 1]
    quantities = [*pair, "prediction, in step", "prediction, out of step"]
    cases = [(quantity, method) for quantity in quantities for method in methods]
    labels = pl.DataFrame(cases, schema=["quantity", "estimator"], orient="row")
    table = with_columns(labels, **found)
    return CollinearityDraws(
        monte_carlo, table, draws + level, pair, float(correlations[second]), alpha
    )


def describe(process: DataGeneratingProcess, found: CollinearityDraws) -> list[Block]:
    first, second = found.terms
    slope, ridge, _, _, inside, _, outside, _ = found.table["variance"].sqrt()
    return [
        f"{setting(process, found.monte_carlo)} The correlation of {first} with {second} is "
        f"{shown(found.correlation, 4)}.",
        f"Fit each sample by least squares, and by ridge with alpha = {shown(found.alpha)} on "
        "standardised columns. Predict two new rows, each one standard deviation from the mean in "
        "both columns: one in step with their correlation, and one out of step.",
        moments_table(found.table, ["quantity", "estimator"], truth=True),
        Plot(found, "The two weights in each sample, and the predictions that they make."),
        "When columns move together, the data show their joint effect but hardly how to split it, "
        "so one weight rises as the other falls. Predictions for rows like the data stay sound: "
        f"the one in step varies with a standard deviation of {shown(inside, 3)}, against "
        f"{shown(outside, 3)} for the one out of step.",
        f"Ridge takes the standard deviation of the weight of {first} from {shown(slope, 3)} to "
        f"{shown(ridge, 3)}, at the price of some bias. It shares the credit between the columns, "
        f"and does not say which cause is real. {CHANCE}",
    ]

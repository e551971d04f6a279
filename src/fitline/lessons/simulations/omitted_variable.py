"""The bias that comes of leaving a predictor out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.exceptions import FitlineError
from fitline.lessons.page import Block, Equations, Plot, operand, shown
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo
from fitline.lessons.simulations.sampling import (
    CHANCE,
    Estimates,
    moments_table,
    sample_linear,
    setting,
)
from fitline.numerics.triangular import lengths


@dataclass(frozen=True)
class Omission(Estimates):
    term: str
    omitted: str
    effect: float  # the omitted variable's true coefficient
    link: float  # the term's coefficient, when the omitted variable is regressed on the rest


def simulate(
    process: DataGeneratingProcess, term: int, omitted: int | None, monte_carlo: MonteCarlo
) -> Omission:
    """Leaving out w moves the slope of x by w's coefficient times the link of w to x.

    By default w is the predictor whose absence would move it most.
    """
    if term == omitted:
        raise FitlineError("The term to follow and the term to omit must differ.")
    bread_factor = process.estimate.solution.bread_factor
    links = -(bread_factor @ bread_factor[term]) / lengths(bread_factor, 1) ** 2
    if omitted is None:
        others = [other for other in process.slopes if other != term]
        omitted = max(others, key=lambda other: abs(links[other] * process.coef[other]))
    full = process.estimator_weights(term)
    weights = np.array([full, full + links[omitted] * process.estimator_weights(omitted)])
    draws, found = sample_linear(process, monte_carlo, weights, process.coef[term])
    names = process.estimate.names
    table = pl.DataFrame({"model": [f"with {names[omitted]}", f"without {names[omitted]}"]} | found)
    effect, link = float(process.coef[omitted]), float(links[omitted])
    return Omission(monte_carlo, table, draws, names[term], names[omitted], effect, link)


def describe(process: DataGeneratingProcess, found: Omission) -> list[Block]:
    product = f"{shown(found.effect)} × {operand(found.link)}"
    return [
        f"{setting(process, found.monte_carlo)} Estimate the slope of {found.term} with and "
        f"without {found.omitted} in the model.",
        moments_table(found.table, ["model"], truth=True),
        Plot(found, f"The slope of {found.term} in each sample."),
        f"{CHANCE} Once {found.omitted} is left out, {found.term} takes the credit for the part "
        f"of it that moves with {found.term}. The bias is the omitted variable's effect times its "
        f"link: the slope of {found.term} when {found.omitted} is regressed on the other "
        "predictors.",
        Equations([["bias", "effect × link", product, shown(found.effect * found.link)]]),
        "More rows do not shrink this bias, and robust errors do not repair it. The residuals "
        "cannot reveal it either: least squares leaves them at right angles to every predictor in "
        "the model, whatever was left out.",
    ]

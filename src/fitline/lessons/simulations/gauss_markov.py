"""The Gauss-Markov theorem: least squares against other linear unbiased estimators."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.frames import with_columns
from fitline.lessons.page import Block, Plot, shown
from fitline.lessons.simulations.process import SPREAD_RATIO, DataGeneratingProcess, MonteCarlo
from fitline.lessons.simulations.sampling import (
    CHANCE,
    EQUAL,
    LEAST_SQUARES,
    UNEQUAL,
    Estimates,
    moments,
    moments_table,
    setting,
)
from fitline.numerics.triangular import lengths

WEIGHTED = "weighted least squares"


@dataclass(frozen=True)
class GaussMarkov(Estimates):
    term: str


def rivals(process: DataGeneratingProcess, term: int) -> dict[str, np.ndarray]:
    """The weights of three unbiased estimators of one slope.

    A contrast d, such as last row less first, is made unbiased by keeping only the part of it
    that the other columns do not explain. That is c + (d - Hd) (c·c)/(c·d), where c holds the
    weights of least squares.
    """
    weights = process.estimator_weights(term)
    order, half = np.argsort(weights, kind="stable"), process.rows // 2
    ends, halves = np.zeros((2, process.rows))
    ends[order[[0, -1]]] = -1, 1
    halves[order[:half]], halves[order[-half:]] = -1, 1
    contrasts = {"group means": halves, "end points": ends}
    return {LEAST_SQUARES: weights} | {
        name: weights + process.residuals_of(d) * (weights @ weights) / (weights @ d)
        for name, d in contrasts.items()
    }


def weights_if_variances_known(
    process: DataGeneratingProcess, term: int, deviations: np.ndarray
) -> np.ndarray:
    """The weights of weighted least squares, when the rows' standard deviations are known."""
    weighted = process.z * (process.sigma / deviations) ** 2
    direction = process.estimate.solution.bread_factor[term]
    return np.linalg.solve(weighted @ process.z.T, direction) @ weighted


def simulate(process: DataGeneratingProcess, term: int, monte_carlo: MonteCarlo) -> GaussMarkov:
    """The errors are uniform, to show that the theorem needs no normality."""
    deviations = {
        EQUAL: np.full(process.rows, process.sigma),
        UNEQUAL: process.deviations(process.place(term)),
    }
    plain = rivals(process, term)
    methods = {
        EQUAL: plain,
        UNEQUAL: {WEIGHTED: weights_if_variances_known(process, term, deviations[UNEQUAL])} | plain,
    }
    cases = [(errors, name) for errors in methods for name in methods[errors]]
    weights = np.array([methods[errors][name] for errors, name in cases])
    on_noise = weights * np.array([deviations[errors] for errors, _ in cases])
    means = weights @ process.signal

    def draw(generator: np.random.Generator, size: int) -> np.ndarray:
        return means + generator.uniform(-(3**0.5), 3**0.5, (size, process.rows)) @ on_noise.T

    draws = monte_carlo.replicate(draw)
    found = moments(draws, process.coef[term], means, lengths(on_noise, 1) ** 2)
    labels = pl.DataFrame(cases, schema=["errors", "estimator"], orient="row")
    return GaussMarkov(
        monte_carlo, with_columns(labels, **found), draws, process.estimate.names[term]
    )


def describe(process: DataGeneratingProcess, found: GaussMarkov) -> list[Block]:
    equal, groups, ends, weighted, unequal, *_ = found.table["variance"]
    others = " The other predictors are taken out first." if len(process.slopes) > 1 else ""
    return [
        f"{setting(process, found.monte_carlo)} The errors are uniform, not normal.",
        f"Estimate the slope of {found.term} in three ways: by least squares, through the means of "
        f"the lower and upper halves, and through the two end points.{others} Then repeat, with "
        f"errors that grow {SPREAD_RATIO} times as large along {found.term}.",
        moments_table(found.table, ["errors", "estimator"]),
        Plot(found, "Every curve is centred on the truth. The narrowest is the best."),
        f"All are unbiased; {CHANCE} Under equal variance, group means have "
        f"{shown(groups / equal, 3)} times the variance of {LEAST_SQUARES}, and end points "
        f"{shown(ends / equal, 3)} times. That is the Gauss-Markov theorem: with uncorrelated "
        "errors of mean zero and equal variance, no linear unbiased estimator varies less than "
        "least squares. It needs no normality.",
        "Under unequal variance least squares is still unbiased, but the theorem passes to "
        "weighted least squares, with weights of 1/variance. Here least squares has "
        f"{shown(unequal / weighted, 3)} times its variance. The weights were known; estimated "
        "ones gain less.",
    ]

"""Simulations of how estimates vary: Gauss-Markov, an omitted variable, and collinearity.

Every estimator here is linear, a·y, so theory gives its mean a·Xβ and its variance Σ a²σ².
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.exceptions import FitlineError
from fitline.lessons.explain.factor import zeroed
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo, between, moments
from fitline.numerics.triangular import lengths

LEAST_SQUARES, RIDGE, WEIGHTED = "least squares", "ridge", "weighted least squares"
EQUAL, UNEQUAL = "equal variance", "unequal variance"


@dataclass(frozen=True)
class Estimates:
    run: MonteCarlo
    table: pl.DataFrame
    draws: np.ndarray  # by sample, then row of the table


@dataclass(frozen=True)
class GaussMarkov(Estimates):
    term: str


@dataclass(frozen=True)
class Omission(Estimates):
    term: str
    omitted: str
    effect: float  # the omitted variable's true coefficient
    link: float  # the term's coefficient, when the omitted variable is regressed on the rest


@dataclass(frozen=True)
class Collinearity(Estimates):
    terms: tuple[str, str]
    correlation: float
    alpha: float


def _sampled(
    world: DataGeneratingProcess, run: MonteCarlo, weights: np.ndarray, truth: np.ndarray | float
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Draws of a·y for each row a of `weights`, under normal errors of equal variance."""

    def trial(generator: np.random.Generator, size: int) -> np.ndarray:
        return (
            world.signal + world.sigma * generator.standard_normal((size, world.rows))
        ) @ weights.T

    draws = run.replicate(trial)
    found = moments(draws, truth, weights @ world.signal, (world.sigma * lengths(weights, 1)) ** 2)
    return draws, _tidy(found)


def _tidy(found: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With a theoretical bias of zero where it is only rounding error."""
    size = 100 * (np.abs(found["truth"]) + np.sqrt(found["variance_theory"]))
    return found | {name: zeroed(found[name], size) for name in ("truth", "bias_theory")}


def rivals(world: DataGeneratingProcess, term: int) -> dict[str, np.ndarray]:
    """The weights of three unbiased estimators of one slope.

    A contrast d, such as last row less first, is made unbiased by keeping only the part of it
    that the other columns do not explain. That is the pull c, plus (d - Hd) (c·c)/(c·d).
    """
    pull = world.pull(term)
    order, half = np.argsort(pull, kind="stable"), world.rows // 2
    ends, halves = np.zeros((2, world.rows))
    ends[order[[0, -1]]] = -1, 1
    halves[order[:half]], halves[order[-half:]] = -1, 1
    contrasts = {"group means": halves, "end points": ends}
    return {LEAST_SQUARES: pull} | {
        name: pull + world.unexplained(d) * (pull @ pull) / (pull @ d)
        for name, d in contrasts.items()
    }


def weighted_pull(world: DataGeneratingProcess, term: int, deviations: np.ndarray) -> np.ndarray:
    """The weights of weighted least squares, when the rows' standard deviations are known."""
    weighted = world.z * (world.sigma / deviations) ** 2
    return (
        np.linalg.solve(weighted @ world.z.T, world.estimate.solution.bread_factor[term]) @ weighted
    )


def gauss_markov(world: DataGeneratingProcess, term: int, run: MonteCarlo) -> GaussMarkov:
    """The errors are uniform, to show that the theorem needs no normality."""
    deviations = {EQUAL: np.full(world.rows, world.sigma), UNEQUAL: world.spread(world.place(term))}
    plain = rivals(world, term)
    methods = {
        EQUAL: plain,
        UNEQUAL: {WEIGHTED: weighted_pull(world, term, deviations[UNEQUAL])} | plain,
    }
    cases = [(errors, name) for errors in methods for name in methods[errors]]
    weights = np.array([methods[errors][name] for errors, name in cases])
    on_noise = weights * np.array([deviations[errors] for errors, _ in cases])
    means = weights @ world.signal

    def trial(generator: np.random.Generator, size: int) -> np.ndarray:
        return means + generator.uniform(-(3**0.5), 3**0.5, (size, world.rows)) @ on_noise.T

    draws = run.replicate(trial)
    found = _tidy(moments(draws, world.coef[term], means, lengths(on_noise, 1) ** 2))
    labels = pl.DataFrame(cases, schema=["errors", "estimator"], orient="row")
    return GaussMarkov(run, labels.with_columns(**found), draws, world.estimate.names[term])


def omitted_variable(
    world: DataGeneratingProcess, term: int, omitted: int | None, run: MonteCarlo
) -> Omission:
    """Leaving out w moves the slope of x by w's coefficient times the link of w to x.

    By default w is the predictor whose absence would move it most.
    """
    if term == omitted:
        raise FitlineError("The term to follow and the term to omit must differ.")
    bread_factor = world.estimate.solution.bread_factor
    links = -(bread_factor @ bread_factor[term]) / lengths(bread_factor, 1) ** 2
    if omitted is None:
        others = [other for other in world.slopes if other != term]
        omitted = max(others, key=lambda other: abs(links[other] * world.coef[other]))
    full = world.pull(term)
    weights = np.array([full, full + links[omitted] * world.pull(omitted)])
    draws, found = _sampled(world, run, weights, world.coef[term])
    names = world.estimate.names
    table = pl.DataFrame({"model": [f"with {names[omitted]}", f"without {names[omitted]}"]} | found)
    effect, link = float(world.coef[omitted]), float(links[omitted])
    return Omission(run, table, draws, names[term], names[omitted], effect, link)


def _standardised(world: DataGeneratingProcess) -> tuple[np.ndarray, np.ndarray]:
    """The factor of the centred predictors, each scaled to variance 1, and their deviations."""
    solution = world.estimate.solution
    centred = solution.r[1:, solution.columns[1:]]
    deviations = lengths(centred) / world.rows**0.5
    return centred / deviations, deviations


def ridge_pulls(world: DataGeneratingProcess, alpha: float) -> np.ndarray:
    """The weights with which ridge, on standardised columns, makes each slope from y."""
    scaled, deviations = _standardised(world)
    u, singular, vt = np.linalg.svd(scaled)
    shrunk = vt.T * (singular / (singular**2 + alpha)) @ u.T
    return shrunk / deviations[:, None] @ world.z[1:]


def collinearity(
    world: DataGeneratingProcess, term: int | None, alpha: float | None, run: MonteCarlo
) -> Collinearity:
    """Follows one slope, by default the most inflated, and the slope most correlated with it."""
    if not world.estimate.design.intercept:
        raise FitlineError("The collinearity simulation needs a model with an intercept.")
    solution, slopes = world.estimate.solution, world.coef[1:]
    scaled, deviations = _standardised(world)
    inflation = np.round(lengths(solution.bread_factor[1:], 1) * deviations, 12)
    first = int(inflation.argmax()) if term is None else term - 1
    correlations = scaled.T @ scaled[:, first] / world.rows
    second = int(np.where(np.arange(len(slopes)) == first, -1, np.abs(correlations)).argmax())
    if alpha is None:  # Hoerl, Kennard and Baldwin's rule, kept within reason if the slopes are 0
        signal = float(np.sum((slopes * deviations / world.sigma) ** 2))
        alpha = float(f"{len(slopes) / max(signal, len(slopes) / world.rows):.2g}")
    alpha = between("alpha", alpha, 0, np.inf)

    # Two new rows, about the means: the pair one deviation out, in step and then out of step.
    new = np.zeros((2, len(slopes)))
    new[:, first] = deviations[first]
    new[:, second] = np.copysign(deviations[second], correlations[second]) * np.array([1, -1])
    combinations = np.vstack([np.eye(len(slopes))[[first, second]], new])
    of_mean = np.array([0, 0, 1, 1])
    pulls = {LEAST_SQUARES: solution.bread_factor[1:] @ world.z, RIDGE: ridge_pulls(world, alpha)}
    weights = np.stack(
        [combinations @ each + of_mean[:, None] / world.rows for each in pulls.values()], 1
    )
    truth = np.repeat(combinations @ slopes + of_mean * world.signal.mean(), 2)
    draws, found = _sampled(world, run, weights.reshape(-1, world.rows), truth)

    level = np.repeat(of_mean, 2) * solution.shift[-1]  # puts the predictions back in y's units
    found |= {name: found[name] + level for name in ("truth", "mean")}
    pair = world.estimate.names[first + 1], world.estimate.names[second + 1]
    quantities = [*pair, "prediction, in step", "prediction, out of step"]
    cases = [(quantity, method) for quantity in quantities for method in pulls]
    table = pl.DataFrame(cases, schema=["quantity", "estimator"], orient="row").with_columns(
        **found
    )
    return Collinearity(run, table, draws + level, pair, float(correlations[second]), alpha)

"""How often each kind of interval holds the true slope, under several kinds of error."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.estimators.estimate import FULL_LEVERAGE
from fitline.exceptions import FitlineError
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.cosine_basis import cosine_sums
from fitline.inference.covariances.covariance import Covariance, coefficient_directions
from fitline.inference.covariances.newey_west import (
    MOST_PERSISTENCE,
    PERIODS_PER_TERM,
    takes_cosines,
    usual_lags,
)
from fitline.lessons.simulations.estimators import EQUAL, UNEQUAL
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo, between
from fitline.numerics.tails import t_critical
from fitline.request import Options

KINDS = ("classical", "HC3", "Newey-West, plain", "Newey-West, default")


@dataclass(frozen=True)
class Coverage:
    run: MonteCarlo
    table: pl.DataFrame
    term: str
    level: float
    rho: float
    lags: int
    default: Covariance  # of se="HAC" on the design, for its description
    default_df: float


def coverage(
    world: DataGeneratingProcess, term: int, level: float, rho: float, run: MonteCarlo
) -> Coverage:
    """Every kind of error is made from the same normal draws."""
    rho, lags = between("rho", rho, -1, 1), usual_lags(world.rows)
    pull, place = world.pull(term), world.place(term)
    if world.rows < 3:
        raise FitlineError("The coverage simulation needs at least 3 rows.")
    if np.abs(pull[_leverage(world) > FULL_LEVERAGE]).max(initial=0) > 1e-5 * np.abs(pull).max():
        raise FitlineError(
            f"One row alone decides part of `{world.estimate.names[term]}` (leverage 1), so its "
            "HC3 error is undefined. Choose another term."
        )
    # An interval's width in standard errors depends only on the design, so one fit's serves all.
    asked = Options(se="classical"), Options(se="HC3"), Options(lags=lags)
    default = standard_errors(world.estimate, Options(se="HAC")).chosen
    bias, default_df = reference(world, term, default)
    dfs = [standard_errors(world.estimate, options).chosen.df for options in asked] + [default_df]
    critical = np.array([t_critical(level, df) for df in dfs])
    critical[-1] /= max(bias, 1) ** 0.5
    shocks = np.full(world.rows, world.sigma * (1 - rho**2) ** 0.5)
    shocks[0] = world.sigma  # so that the series is stationary from its start
    cases = {
        EQUAL: (np.full(world.rows, world.sigma), 0.0),
        UNEQUAL: (world.spread(place), 0.0),
        "noisy middle": (world.spread(1 - np.abs(2 * place - 1)), 0.0),
        "autocorrelation": (shocks, rho),
    }

    def trial(generator: np.random.Generator, size: int) -> np.ndarray:
        noise = generator.standard_normal((size, world.rows))
        samples = (persistent(noise * scale, memory) for scale, memory in cases.values())
        return np.stack(
            [np.column_stack([y @ pull, *std_errors(world, term, y, bias)]) for y in samples], 1
        )

    draws = run.replicate(trial)  # by sample, then case, then the miss and each standard error
    misses, errors = draws[..., :1], draws[..., 1:]
    covered = (np.abs(misses) <= critical * errors).mean(axis=0).ravel()
    true = [
        np.linalg.norm(scale * persistent(pull[::-1], memory)[::-1])
        for scale, memory in cases.values()
    ]
    labels = [(case, kind) for case in cases for kind in KINDS]
    table = pl.DataFrame(labels, schema=["errors", "se"], orient="row").with_columns(
        coverage=covered,
        coverage_mc_error=np.sqrt(covered * (1 - covered) / run.reps),
        mean_std_error=errors.mean(axis=0).ravel(),
        sd=np.repeat(misses.std(axis=0, ddof=1), len(KINDS)),
        sd_theory=np.repeat(true, len(KINDS)),
    )
    name = world.estimate.names[term]
    return Coverage(run, table, name, level, rho, lags, default, default_df)


def reference(world: DataGeneratingProcess, term: int, default: Covariance) -> tuple[float, float]:
    """The mean of the slope's variance over its true value, and its degrees of freedom."""
    if default.moments is None:
        return 1.0, default.df
    bias, df = default.moments.along(coefficient_directions(world.estimate), of_coefficients=True)
    return float(np.broadcast_to(bias, df.shape)[term]), float(df[term])


def persistent(shocks: np.ndarray, rho: float) -> np.ndarray:
    """e[t] = rho e[t-1] + shock[t] along the last axis. Each round doubles the memory."""
    series, gap = shocks.copy(), 1
    while gap < series.shape[-1] and abs(rho) ** gap > 1e-17:
        series[..., gap:] += rho**gap * series[..., :-gap]
        gap *= 2
    return series


def std_errors(
    world: DataGeneratingProcess, term: int, samples: np.ndarray, bias: float
) -> list[np.ndarray]:
    """Each of KINDS for one slope in many samples at once, equal to a fit's of each sample.

    `bias` is that of the default's variance on this design, which is made good if it is downward.
    """
    e, pull, df = world.unexplained(samples), world.pull(term), world.estimate.df_resid
    leverage, lags = _leverage(world), usual_lags(world.rows)
    left_out = e / np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage)
    scores = left_out * pull
    variances = [
        np.vecdot(e, e) / df * (pull @ pull),
        np.vecdot(scores, scores),
        _bartlett(e * pull, lags),
        _default_newey_west(world, term, left_out) / min(bias, 1),
    ]
    return [np.sqrt(variance) for variance in variances]


def _default_newey_west(
    world: DataGeneratingProcess, term: int, left_out: np.ndarray
) -> np.ndarray:
    scores, k = left_out * world.pull(term), len(world.coef)
    if takes_cosines(world.rows, k):
        return (cosine_sums(scores) ** 2).sum(axis=-1)
    if world.rows >= PERIODS_PER_TERM * k:
        scores = _prewhitened(world, term, left_out)
    return _bartlett(scores, usual_lags(world.rows))


def _leverage(world: DataGeneratingProcess) -> np.ndarray:
    return np.einsum("ij,ij->j", world.z, world.z)


def _bartlett(scores: np.ndarray, lags: int) -> np.ndarray:
    """Σ_j (1 - |j|/(L+1)) Σ_t s_t s_{t-j}, for each series."""
    total = np.vecdot(scores, scores)
    for lag in range(1, lags + 1):
        total += 2 * (1 - lag / (lags + 1)) * np.vecdot(scores[:, lag:], scores[:, :-lag])
    return total


def _prewhitened(world: DataGeneratingProcess, term: int, e: np.ndarray) -> np.ndarray:
    """The slope's part of (I - A)⁻¹ (s_t - A s_{t-1}), where A predicts the scores s = z e."""
    scores, identity = world.z * e[:, None] / world.sigma, np.eye(len(world.z))
    past, present = scores[..., :-1], scores[..., 1:]
    persistence = present @ past.mT @ np.linalg.pinv(past @ past.mT, rtol=1e-12, hermitian=True)
    radius = np.abs(np.linalg.eigvals(persistence)).max(axis=1)
    persistence *= (MOST_PERSISTENCE / np.maximum(radius, MOST_PERSISTENCE))[:, None, None]
    bread_factor = world.sigma * world.estimate.solution.bread_factor[term]
    recolour = bread_factor[None] @ np.linalg.inv(identity - persistence)
    return (recolour @ present - recolour @ persistence @ past)[:, 0]

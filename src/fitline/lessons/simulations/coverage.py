"""How often each kind of interval holds the true slope, under several kinds of error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.constraints import number
from fitline.estimators.residuals import FULL_LEVERAGE, one_minus
from fitline.exceptions import FitlineError
from fitline.frames import with_columns
from fitline.inference.covariances.bartlett import (
    moving_sums,
    persistence_of,
    prewhitened,
    recolouring,
)
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.cosine_basis import cosine_sums
from fitline.inference.covariances.covariance import coefficient_directions
from fitline.inference.covariances.newey_west import PERIODS_PER_TERM, takes_cosines, usual_lags
from fitline.lessons.page import Block, Plot, Tabulation, shown
from fitline.lessons.simulations.process import SPREAD_RATIO, DataGeneratingProcess, MonteCarlo
from fitline.lessons.simulations.sampling import CHANCE, EQUAL, UNEQUAL, setting
from fitline.numerics.tails import t_critical
from fitline.options import Options
from fitline.text import degrees

KINDS = ("classical", "HC3", "HC3, default", "Newey-West, plain", "Newey-West, default")
RHO = number(lambda rho: -1 < rho < 1, "a number between -1 and 1")


class Reference(NamedTuple):
    """What one kind of interval takes from the design, and so keeps in every sample."""

    bias: float  # the mean of the slope's estimated variance, over its true value
    df: float
    description: str

    def critical(self, level: float) -> float:
        """Half the interval's width, in standard errors as they are shown."""
        return t_critical(level, self.df) / max(self.bias, 1) ** 0.5


@dataclass(frozen=True)
class Coverage:
    monte_carlo: MonteCarlo
    table: pl.DataFrame
    term: str
    level: float
    rho: float
    lags: int
    references: list[Reference]  # of each of KINDS


def simulate(
    process: DataGeneratingProcess, term: int, level: float, rho: float, monte_carlo: MonteCarlo
) -> Coverage:
    """Every kind of error is made from the same normal draws."""
    rho, lags = RHO.check("rho", rho), usual_lags(process.rows)
    weights, place = process.estimator_weights(term), process.place(term)
    if process.rows < 3:
        raise FitlineError("The coverage simulation needs at least 3 rows.")
    at_unit_leverage = weights[process.leverage > FULL_LEVERAGE]
    if np.abs(at_unit_leverage).max(initial=0) > 1e-5 * np.abs(weights).max():
        raise FitlineError(
            f"One row alone decides part of `{process.estimate.names[term]}` (leverage 1), so its "
            "HC3 error is undefined. Choose another term."
        )
    references = references_of(process, term)
    critical = np.array([reference.critical(level) for reference in references])
    shocks = np.full(process.rows, process.sigma * (1 - rho**2) ** 0.5)
    shocks[0] = process.sigma  # so that the series is stationary from its start
    cases = {
        EQUAL: (np.full(process.rows, process.sigma), 0.0),
        UNEQUAL: (process.deviations(place), 0.0),
        "noisy middle": (process.deviations(1 - np.abs(2 * place - 1)), 0.0),
        "autocorrelation": (shocks, rho),
    }

    def draw(generator: np.random.Generator, size: int) -> np.ndarray:
        noise = generator.standard_normal((size, process.rows))
        samples = (persistent(noise * scale, correlation) for scale, correlation in cases.values())
        by_case = [[y @ weights, *std_errors(process, term, y, references)] for y in samples]
        return np.array(by_case).transpose(2, 0, 1)

    draws = monte_carlo.replicate(
        draw
    )  # by sample, then case, then the miss and each standard error
    misses, errors = draws[..., :1], draws[..., 1:]
    covered = (np.abs(misses) <= critical * errors).mean(axis=0).ravel()
    true = [
        np.linalg.norm(scale * persistent(weights[::-1], correlation)[::-1])
        for scale, correlation in cases.values()
    ]
    labels = [(case, kind) for case in cases for kind in KINDS]
    table = with_columns(
        pl.DataFrame(labels, schema=["errors", "se"], orient="row"),
        coverage=covered,
        coverage_mc_error=np.sqrt(covered * (1 - covered) / monte_carlo.reps),
        mean_std_error=errors.mean(axis=0).ravel(),
        sd=np.repeat(misses.std(axis=0, ddof=1), len(KINDS)),
        sd_theory=np.repeat(true, len(KINDS)),
    )
    name = process.estimate.names[term]
    return Coverage(monte_carlo, table, name, level, rho, lags, references)


def references_of(process: DataGeneratingProcess, term: int) -> list[Reference]:
    """Each of KINDS, read off the covariance that a fit to this design is given."""
    plain = Options(lags=usual_lags(process.rows))
    directions, references = coefficient_directions(process.estimate), []
    for options in Options(se="classical"), Options(se="HC3"), Options(), plain, Options(se="HAC"):
        covariance = standard_errors(process.estimate, options).chosen
        bias, df = 1.0, covariance.df
        if covariance.moments is not None:
            biases, dfs = covariance.moments.along(directions, of_coefficients=True)
            bias, df = float(np.broadcast_to(biases, dfs.shape)[term]), float(dfs[term])
        references.append(Reference(bias, df, covariance.description))
    return references


def persistent(shocks: np.ndarray, rho: float) -> np.ndarray:
    """e[t] = rho e[t-1] + shock[t] along the last axis. Each round doubles the lags covered."""
    series, gap = shocks.copy(), 1
    while gap < series.shape[-1] and abs(rho) ** gap > 1e-17:
        series[..., gap:] += rho**gap * series[..., :-gap]
        gap *= 2
    return series


def std_errors(
    process: DataGeneratingProcess, term: int, samples: np.ndarray, references: list[Reference]
) -> list[np.ndarray]:
    """Each of KINDS for one slope in many samples at once, equal to a fit's of each sample."""
    e, weights = process.residuals_of(samples), process.estimator_weights(term)
    left_out = e * np.nan_to_num(1 / one_minus(process.leverage))
    hc3 = _squares(left_out * weights)
    variances = [
        _squares(e) / process.estimate.df_resid * _squares(weights),
        hc3,
        hc3,
        _bartlett(e * weights, usual_lags(process.rows)),
        _default_newey_west(process, term, left_out),
    ]
    # A variance that is too small on average is shown without that bias.
    pairs = zip(variances, references, strict=True)
    return [np.sqrt(variance / min(reference.bias, 1)) for variance, reference in pairs]


def _squares(series: np.ndarray) -> np.ndarray:
    return np.vecdot(series, series)


def _bartlett(scores: np.ndarray, lags: int) -> np.ndarray:
    padded = np.pad(scores, ((0, 0), (lags, lags)))
    return _squares(moving_sums(lags, padded)) / (lags + 1)


def _default_newey_west(
    process: DataGeneratingProcess, term: int, left_out: np.ndarray
) -> np.ndarray:
    k, lags = len(process.coef), usual_lags(process.rows)
    own_scores = left_out * process.estimator_weights(term)
    if takes_cosines(process.rows, k):
        return _squares(cosine_sums(own_scores))
    if process.rows < PERIODS_PER_TERM * k:
        return _bartlett(own_scores, lags)
    scores = process.z * (left_out / process.sigma)[:, None]
    past, present = scores[..., :-1], scores[..., 1:]
    persistence = persistence_of(past @ past.mT, present @ past.mT, capped=True)
    direction = process.sigma * process.estimate.solution.bread_factor[term]
    recoloured = direction[None] @ recolouring(persistence) @ prewhitened(scores, persistence)
    return _bartlett(recoloured[:, 0], lags)


def describe(process: DataGeneratingProcess, found: Coverage) -> list[Block]:
    _, textbook, default, _, newey_west = found.references
    level = f"{100 * found.level:g}%"
    rows = [["errors", "standard error", "coverage", "mean error", "actual sd", "(theory)"]]
    for at, row in enumerate(found.table.iter_rows(named=True)):
        spreads = [shown(row[name], 3) for name in ("sd", "sd_theory")]
        first = at % len(KINDS) == 0
        rows.append(
            [
                row["errors"] if first else "",
                row["se"],
                f"{row['coverage']:.1%} ± {100 * row['coverage_mc_error']:.1f}",
                shown(row["mean_std_error"], 3),
                *(spreads if first else ["", ""]),
            ]
        )
    return [
        f"{setting(process, found.monte_carlo)} Count how often the {level} interval holds "
        f"the true slope of {found.term}.",
        f"The errors are normal. Under unequal variance they grow {SPREAD_RATIO} times as large "
        f"along {found.term}; with a noisy middle they grow that much from its ends to its centre; "
        f"under autocorrelation each has a correlation of {found.rho:g} with the row before.",
        Tabulation(rows, left=2),
        Plot(found, f"An honest {level} interval reaches the dashed line."),
        "An interval is honest when its standard error is near the slope's actual standard "
        "deviation (sd). The classical error assumes independent errors of equal variance; "
        "otherwise it can be too large as well as too small. HC3 allows for unequal variance, but "
        "not for autocorrelation. Newey-West allows for both, but needs many rows to do it well.",
        f'HC3 is the textbook interval that se="HC3" gives, from t with {degrees(textbook.df)} '
        "degrees of freedom. The default, with no se named, has the same standard error and "
        "Hansen's adjustment: it divides the error by the factor by which HC3 overstates on this "
        f"design, {shown(default.bias**0.5, 3)}, and takes t with {degrees(default.df)} degrees "
        "of freedom.",
        f'Plain Newey-West is the Bartlett form that se="HAC", lags={found.lags} gives. Its '
        f'default, se="HAC" alone, is {newey_west.description}, and t with '
        f"{degrees(newey_west.df)} degrees of freedom. {CHANCE}",
    ]

"""How wide a forecast's interval is.

Let Ψ[h, s] be the change in the forecast at step h for a unit change at step s. With AR(1) errors,
an innovation has the effect Φ = Ψ R, where R[s, j] = ρ^(s - j). Over σ², the error at step h has

    V = Σⱼ Φ[h, j]² vⱼ      from the innovations to come, whose variances are v
    gᵀ M g                  from the coefficients, where g = Σₛ Ψ[h, s] (zₛ - ρˢ z₀)

V itself rests on estimated coefficients. If u is the variance of log V̂, Satterthwaite's rule gives
it the degrees of freedom 2/(2/df + u). Least squares also understates persistence, by (2 + 4ρ)/n in
an AR(1) with a trend, which takes about 3u from log V̂. So V is multiplied by 1 + 3u.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.numerics.tails import t_critical, t_criticals
from fitline.prediction.intervals import Predictor

MOST_DOUBT = 0.5  # the greatest u, which leaves about 4 degrees of freedom


@dataclass(frozen=True)
class Sensitivity:
    """What the forecasts of some series depend on. The first two axes are the series and step."""

    responses: np.ndarray  # Ψ
    z: np.ndarray  # each step's row in the fit's basis, less ρˢ times the last observed row
    moved: np.ndarray  # the change in that row, times σ, for a unit change at the first step
    variances: np.ndarray  # of each step's error, over σ²
    effects: Any  # the variance of the absorbed effects in each row, over that of an error
    residuals: np.ndarray  # each series' last, over σ


def margins(found: Sensitivity, predictor: Predictor, rho_variance: float) -> np.ndarray:
    """Half the width of each interval, on the scale of the formula's response."""
    estimate, covariance, level = predictor.estimate, predictor.covariance, predictor.level
    psi, rho = found.responses, estimate.estimator.serial_correlation
    series, steps, _ = psi.shape
    phi, of_rho = psi, np.zeros((series, steps))
    slopes = psi @ found.moved  # of the first innovation's effect, in each coefficient's direction
    if rho:
        ahead = np.arange(1, steps + 1)
        apart = ahead[:, None] - ahead
        phi = psi @ np.tril(rho ** np.abs(apart))
        growth = ahead * rho ** (ahead - 1) * rho_variance**0.5  # of ρˢ, for one error of ρ
        of_rho = (psi @ growth * found.residuals[:, None]) ** 2
        slopes = np.dstack([slopes, psi @ np.append(0, growth[:-1])])
    innovations = np.einsum("uhs,uhs,us->uh", phi, phi, found.variances) * (1 - rho**2)

    first = phi[:, :, :1]
    of_log = 2 * np.cumsum(first * slopes, axis=1) / np.cumsum(first**2, axis=1)
    doubt = np.minimum((of_log**2).sum(axis=2), MOST_DOUBT)
    df = np.float64(estimate.df_resid if estimate.absorbed else covariance.df)
    of_effects = np.einsum("uhs,us->uh", psi, np.sqrt(found.variances * found.effects)) ** 2
    multiples = t_criticals(level, 2 / (2 / df + doubt.ravel())).reshape(series, steps)
    of_rows = multiples**2 * innovations * (1 + 3 * doubt)
    of_rows += t_critical(level, df) ** 2 * (of_rho + of_effects)
    directions = (psi @ found.z).reshape(series * steps, -1).T
    of_mean = covariance.margins(directions, level) ** 2
    squares = of_mean.reshape(series, steps) + of_rows
    if rho or np.tril(psi, -1).any():
        # Robust errors differ from season to season by chance, which must not narrow a later step.
        squares = np.maximum.accumulate(squares / found.variances, axis=1) * found.variances
    return estimate.sigma * np.sqrt(squares)

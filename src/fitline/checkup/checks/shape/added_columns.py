"""Tests and costs by which rival explanations of the residuals are compared."""

import numpy as np

from fitline.checkup.auxiliary_fit import LEAST_ONE_MINUS_H, AuxiliaryFit
from fitline.numerics.tails import f_p


def cost(fit: AuxiliaryFit) -> float:
    """BIC, except that with many rows each column must still explain 1% of what is left."""
    penalty = max(np.log(fit.size), fit.size / 100)
    return fit.size * np.log(max(fit.rss, 1e-18)) - penalty * fit.df


def added_p(fit: AuxiliaryFit, added: np.ndarray) -> float:
    """The larger of the classical and the HC2 p-value of orthonormal added columns.

    The second is widened for dependent rows. `wald_test` would need a whole fit and a pass over
    the rows for each candidate.
    """
    count, df, gains = len(added), fit.df - len(added), added @ fit.e
    if not count or df < 1:
        return 1.0
    variance = max(fit.rss - gains @ gains, 1e-15 * fit.rss) / df
    classical = gains @ gains / variance
    if fit.context.estimate.sample.weight_type == "sampling":
        # A heavy row is no more precise than the others, so its weighted error is larger.
        weights = fit.root[: fit.size] ** 2
        spread = (added * weights / weights.mean()) @ added.T
        classical = gains @ np.linalg.solve(spread, gains) / variance
    one_minus_h = np.maximum(1 - fit.leverage - (added**2).sum(axis=0), LEAST_ONE_MINUS_H)
    scores = added * (fit.e - gains @ added) / np.sqrt(one_minus_h)
    meat = scores @ scores.T + 1e-15 * fit.rss / fit.size * np.eye(count)
    robust = gains @ np.linalg.solve(meat, gains) / fit.dependence(gains @ scores)
    return float(f_p(min(classical, robust) / count, count, df))


def richer_p(fit: AuxiliaryFit, richer: AuxiliaryFit) -> float:
    """The same for a fit that was made by adding columns to this one."""
    return added_p(fit, richer.z[len(fit.z) :])

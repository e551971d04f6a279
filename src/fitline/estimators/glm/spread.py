"""How the variance of a response grows with its mean, which may be far faster than Poisson's."""

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.numerics.matrix import Matrix, times

BINS, BINS_PER_UNIT = 512, 8  # of the logarithm of a mean over the typical one


def learn_count_spread(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """Means, and the deviation over σ of a Pearson residual at each.

    The variance is taken as c μ (1 + ρ μ), which covers quasi-Poisson and negative binomial
    responses. c and ρ maximise the gamma likelihood of the squared Pearson residuals.
    """
    by_precision = estimate.sample.weight_type in (None, "precision")
    sampled = estimate.sample.weight_type == "sampling"
    mean_weight = estimate.sample.weight_total / estimate.sample.n

    def logs(block: Residuals) -> np.ndarray:
        return np.log(np.maximum(block.fitted, 1e-300))

    typical = estimate.fold(Reducer(lambda block: block.total(logs(block)))) / estimate.sample.n

    def step(block: Residuals) -> np.ndarray:
        squares = block.e**2 / np.maximum(1 - block.leverage, 0.1)
        if sampled:
            squares = times(mean_weight / np.asarray(block.rows.weights), squares)
        places = np.clip((logs(block) - typical) * BINS_PER_UNIT + BINS / 2, 0, BINS - 1)
        columns = Matrix([np.ones(block.size), block.fitted, squares])
        weights = None if by_precision else block.rows.weights
        return columns.group_sums(places.astype(int), BINS, root=weights)

    bins = estimate.fold(Reducer(step))
    rows, totals, squares = bins[bins[:, 1] > 0].T
    means = totals / rows
    slopes = np.append(0, np.geomspace(1e-3, 1e3, 61) / np.exp(typical))
    shapes = 1 + np.outer(slopes, means)
    scales = (squares / shapes).sum(axis=1) / rows.sum()
    best = np.argmin(rows.sum() * np.log(scales) + np.log(shapes) @ rows)
    knots = np.geomspace(means[0] / 4, means[-1] * 4, 64)
    return knots, np.sqrt(scales[best] * (1 + slopes[best] * knots))

"""A floor under the default intervals of a small Poisson fit.

Overdispersed counts are skewed, so a sample usually lacks the large residuals that carry much of
the variance, and the jackknife alone covers too seldom. A variance that is a smooth function of
the mean borrows from all the rows.
"""

from dataclasses import replace

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.glm.spread import learn_count_spread
from fitline.estimators.residuals import Residuals
from fitline.inference.covariances.covariance import Covariance

MOST_ROWS = 20_000  # beyond these, the floor is not worth its passes


def with_overdispersion_floor(chosen: Covariance, estimate: Estimate) -> Covariance:
    """No interval is narrower than under M = Σ v(μ) z zᵀ. The standard errors stay as they are."""
    sample = estimate.sample
    if sample.n > MOST_ROWS:
        return chosen
    means, deviations = learn_count_spread(estimate)

    def step(block: Residuals) -> np.ndarray:
        spread = np.interp(block.fitted, means, deviations)
        if sample.weight_type == "sampling":
            spread *= np.sqrt(np.asarray(block.rows.weights) * sample.n / sample.weight_total)
        return block.meat(spread)

    meat, description = estimate.fold(Reducer(step)), "a variance that grows smoothly with the mean"
    floor = Covariance(chosen.kind, meat, estimate.df_resid, description, only_widens=True)
    return replace(
        chosen,
        candidates=(chosen, floor),
        description=f"{chosen.description}, and no interval is narrower than under {description}",
    )

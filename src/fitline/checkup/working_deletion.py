"""Finds the rows that steer a fit with a link, from one Newton step without each of them."""

import numpy as np

from fitline.checkup.case_deletion import LARGE_COOK
from fitline.checkup.context import ALPHA
from fitline.checkup.sampling import SampledRows
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import one_minus
from fitline.inference.statistics import typical_weight
from fitline.numerics.tails import t_p


def steering_rows(estimate: Estimate, rows: SampledRows) -> tuple[np.ndarray, np.ndarray]:
    """The places of the rows that both depart from the others' fit and move it, and Cook's D.

    Pearson's residuals r have long tails even in a sound fit. So a row is tested by the deviance
    that deleting it would save, which is about d + r² h/(1 - h) for a row of deviance d.
    """
    df, h = estimate.df_resid, rows.leverage
    gains = (estimate.sigma * rows.e) ** 2 / one_minus(h)
    dispersion = np.maximum(df * estimate.sigma**2 - gains, 1e-12 * gains) / (df - 1)
    if (known := estimate.estimator.known_sigma) and (rows.response % 1 == 0).all():
        # Whole outcomes that vary less than the likelihood says mostly do so by chance.
        dispersion = np.maximum(dispersion, known**2 * typical_weight(estimate))
    p = t_p(np.sqrt((rows.deviance + gains * h) / dispersion), df - 1)
    cooks = gains * h / one_minus(h) / dispersion / max(len(rows.z), 1)
    members = np.flatnonzero((estimate.sample.n * p < 4 * ALPHA) & (cooks >= 2 * LARGE_COOK))
    return members, cooks[members]

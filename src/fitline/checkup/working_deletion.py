"""Finds the rows that steer a fit with a link, from one Newton step without each of them."""

from dataclasses import replace

import numpy as np

from fitline.checkup.case_deletion import LARGE_COOK
from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.sampling import CheckSample, SampledRows, sample_rows
from fitline.design.screen import UsableRows
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimate_model
from fitline.estimators.residuals import one_minus
from fitline.exceptions import DataError
from fitline.numerics.tails import t_p

MOST_REFITS = 5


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
        dispersion = np.maximum(dispersion, known**2 * estimate.sample.typical_weight)
    p = t_p(np.sqrt((rows.deviance + gains * h) / dispersion), df - 1)
    cooks = gains * h / one_minus(h) / dispersion / max(len(rows.z), 1)
    members = np.flatnonzero((estimate.sample.n * p < 4 * ALPHA) & (cooks >= 2 * LARGE_COOK))
    return members, cooks[members]


def one_by_one(
    context: CheckContext, first: int
) -> tuple[list[int], CheckContext | None, CheckSample | None]:
    """Deletes the worst row and fits again while one steers, since it makes sound rows seem to.

    Gives the rows' numbers, and the fit without them and its sample, if there is such a fit.
    """
    numbers = [first]
    while others := _fitted_without(context, numbers):
        sample = sample_rows(others)
        members, cooks = steering_rows(others.estimate, sample.extremes)
        if not len(members) or len(numbers) == MOST_REFITS:
            return sorted(numbers), others, sample
        numbers.append(int(sample.extremes.numbers[members[cooks.argmax()]]))
    return sorted(numbers), None, None


def _fitted_without(context: CheckContext, numbers: list[int]) -> CheckContext | None:
    """The model fitted again without these rows; None if the others cannot determine it."""

    def others(kept: UsableRows) -> UsableRows:
        return kept.without(np.isin(kept.numbers, numbers), "set aside")

    stream, request = context.estimate.stream, context.request
    stream = replace(stream, reader=stream.reader.filtered(others), steps=())
    try:
        estimate = estimate_model(request.method, stream, request.options)
    except DataError:
        return None
    return replace(context, estimate=estimate) if estimate.names == context.estimate.names else None

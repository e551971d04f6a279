"""Transforms of the response, tried on the sample before they are offered as a remedy."""

from collections.abc import Iterator

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.estimators.contract import Feature

LOGS = ("log", "log1p")
MOST_ZEROS = 0.02  # with a larger share, what log1p estimates depends on the units
CAUTION = "which then asks about ratios, not differences"


def transformed(
    fit: AuxiliaryFit, functions: tuple[str, ...]
) -> Iterator[tuple[str, AuxiliaryFit]]:
    """An auxiliary fit for each of log, log1p and sqrt that is asked for and defined in every row.

    Each is divided by the geometric mean of its slope, as Box and Cox do, so that a smaller
    residual sum of squares means a higher likelihood.
    """
    context, y = fit.context, fit.rows.response
    formula = context.formula
    comparable = context.estimate.supports(Feature.PLAIN) and (fit.whole or not context.effects)
    if not comparable or formula.offsets or formula.response.operator != "column":
        return
    if y.min() < 0 or not ((y > y.min()) & (y < y.max())).any():
        return
    least = y.min() if fit.whole else context.least(formula.response)
    seldom_zero = least == 0 and np.mean(y == 0) <= MOST_ZEROS
    allowed = {"log": least > 0, "log1p": seldom_zero, "sqrt": least >= 0}
    own = y[: fit.size]
    for function in filter(allowed.get, functions):
        slopes = {"log": 1 / own, "log1p": 1 / (1 + own), "sqrt": 0.5 / np.sqrt(own[own > 0])}
        unit = np.exp(np.log(slopes[function]).mean()) * context.estimate.sigma
        yield function, fit.explaining(getattr(np, function)(y) / unit)

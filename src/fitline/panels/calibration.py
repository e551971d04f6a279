"""How often the event happens among rows of like predicted probability, in one pass."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.panels.bins import bin_of

MOST_GROUPS, FEWEST_GROUPS = 10, 2
ROWS_PER_GROUP = 15
_LOG_ODDS, _STRIPS = Range(-20.0, 20.0), 8000  # even in the log odds, so rare events are resolved


class Calibration(NamedTuple):
    """One entry for each group, in rising order of probability."""

    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray  # Wilson's 95% interval of the observed share
    high: np.ndarray


def calibration(estimate: Estimate) -> Calibration:
    """Over groups of about equal weight. Rows of the same probability stay together."""

    def step(block: Residuals) -> np.ndarray:
        rows, fitted = block.rows, block.fitted.clip(0, 1)
        w = np.ones(block.size) if rows.weights is None else rows.weights
        squares = w if block.counts is not None else w * w
        strips = bin_of(logit(fitted), _LOG_ODDS, _STRIPS)
        parts = (w, w * fitted, w * rows.response, squares)
        return np.array([np.bincount(strips, part, _STRIPS) for part in parts])

    sums = estimate.fold(Reducer(step))
    sums = sums[:, sums[0] > 0]
    count = np.clip(estimate.sample.n // ROWS_PER_GROUP, FEWEST_GROUPS, MOST_GROUPS)
    groups = bin_of(sums[0].cumsum() - sums[0] / 2, Range(0, sums[0].sum()), count)
    firsts = np.unique(groups, return_index=True)[1]
    weight, predicted, observed, squares = np.add.reduceat(sums, firsts, axis=1)
    share = (observed / weight).clip(0, 1)
    ratio = ndtri(0.975) ** 2 * squares / weight**2  # z² over Kish's effective count of rows
    middle, margin = share + ratio / 2, np.sqrt(ratio * (share * (1 - share) + ratio / 4))
    low, high = (middle - margin) / (1 + ratio), (middle + margin) / (1 + ratio)
    return Calibration(predicted / weight, share, low, high)

"""The regression of log e² on the predictors, which models unequal variance (Harvey, 1976)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.residuals import Residuals
from fitline.numerics.matrix import times


class LogVariance(NamedTuple):
    """The regression of the centred logs on Z. Z is orthonormal, so there is nothing to solve."""

    mean: float
    slopes: np.ndarray
    r_squared: float

    @staticmethod
    def sums(log_squares: Callable[[Residuals], np.ndarray]) -> Reducer:
        """The weighted sums of z l and z, then of 1, l and l², where l is a row's log e²."""

        def step(block: Residuals) -> np.ndarray:
            z, logs = block.z, log_squares(block)
            root = np.ones(block.size) if block.root is None else block.root
            weighted = times(block.counts, root)
            weights = weighted * root
            powers = [weights.sum(), weights @ logs, weights @ logs**2]
            return np.concatenate([z @ (weighted * logs), z @ weighted, powers])

        return Reducer(step)

    @staticmethod
    def of(sums: np.ndarray) -> "LogVariance":
        """The regression, from its `sums`."""
        effects, constant = np.split(sums[:-3], 2)
        weight, logs, squares = sums[-3:]
        mean = logs / weight
        slopes = effects - mean * constant
        r_squared = slopes @ slopes / max(squares - mean * logs, 1e-300)
        return LogVariance(float(mean), slopes, float(r_squared))

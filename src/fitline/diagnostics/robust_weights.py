"""The weight that a fit gave each row for its residual. Least squares gives every row 1."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals


def robust_weight_blocks(estimate: Estimate) -> Iterator[pl.DataFrame]:
    estimate.require(Feature.ROBUST_WEIGHTS)
    return map(pl.DataFrame, estimate.map(_columns))


def _columns(block: Residuals) -> dict[str, np.ndarray]:
    weights = np.ones(block.size) if block.rows.working is None else block.rows.working
    return {"row": block.numbers, "residual": block.raw, "weight": weights}

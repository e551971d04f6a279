"""The table of coefficients."""

from typing import Any

import numpy as np
import polars as pl

from fitline.estimators.estimate import Estimate
from fitline.inference.covariance import Covariance
from fitline.numerics.tails import t_critical, t_p

NUMBERS = ("estimate", "std_error", "t", "p", "ci_low", "ci_high")


def coefficient_columns(
    estimate: Estimate, covariance: Covariance, level: float, units: Any = 1.0
) -> dict[str, Any]:
    """One entry for each term of the design; NaN for those left out. t = estimate / error."""
    coef, errors = units * estimate.solution.coef, units * covariance.std_errors(estimate)
    t = coef / np.where(errors > 0, errors, np.nan)
    margin = t_critical(level, covariance.df) * errors
    first, last = 0 if estimate.design.intercept else 1, estimate.design.model_width
    numbers = np.full((len(NUMBERS), last), np.nan)
    numbers[:, estimate.solution.columns] = (
        coef,
        errors,
        t,
        t_p(t, covariance.df),
        coef - margin,
        coef + margin,
    )
    return {
        "term": estimate.design.names[first:last],
        **dict(zip(NUMBERS, numbers[:, first:], strict=True)),
    }


def coefficient_frame(
    estimate: Estimate, covariance: Covariance, level: float, units: Any = 1.0
) -> pl.DataFrame:
    """Terms left out are null, and what is undefined for an estimated term is NaN."""
    columns = coefficient_columns(estimate, covariance, level, units)
    frame = pl.DataFrame(
        [
            pl.Series("term", columns["term"], pl.String),
            *(pl.Series(name, columns[name]) for name in NUMBERS),
        ]
    )
    if len(estimate.solution.coef) == frame.height:
        return frame
    return frame.with_columns(
        pl.when(pl.col("estimate").is_not_nan()).then(pl.col(name)).alias(name) for name in NUMBERS
    )

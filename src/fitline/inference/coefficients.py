"""The table of coefficients."""

from typing import Any

import numpy as np
import polars as pl

from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.covariance import Covariance, Uncertainty
from fitline.numerics.tails import t_p

NUMBERS = ("estimate", "std_error", "t", "p", "ci_low", "ci_high", "df")
_SCHEMA = {"term": pl.String(), **dict.fromkeys(NUMBERS, pl.Float64())}


def t_columns(coef: np.ndarray, uncertainty: Uncertainty, level: float) -> list[np.ndarray]:
    """The NUMBERS. t is estimate / error, while p and the interval use the adjusted error."""
    errors, adjusted, df = uncertainty
    defined = np.where(errors > 0, coef, np.nan)
    margin = uncertainty.margin(level)
    p = t_p(defined / adjusted, df)
    return [coef, errors, defined / errors, p, coef - margin, coef + margin, df]


def coefficient_columns(
    estimate: Estimate, covariance: Covariance, level: float, units: np.ndarray | None = None
) -> dict[str, list[Any]]:
    """One entry for each term of the design, with None for those left out."""
    coef, design = estimate.solution.coef, estimate.design
    uncertainty = covariance.uncertainty(estimate)
    if units is not None:
        coef, uncertainty = units * coef, uncertainty.times(units)
    numbers = t_columns(coef, uncertainty, level)
    terms = design.names[design.reported]
    columns = [column.tolist() for column in numbers]
    if len(coef) < len(terms):
        by_term = (dict(zip(estimate.names, column, strict=True)) for column in columns)
        columns = [[values.get(term) for term in terms] for values in by_term]
    return {"term": terms, **dict(zip(NUMBERS, columns, strict=True))}


def coefficient_frame(
    estimate: Estimate, covariance: Covariance, level: float, units: np.ndarray | None = None
) -> pl.DataFrame:
    """Terms left out are null, and what is undefined for an estimated term is NaN."""
    columns = coefficient_columns(estimate, covariance, level, units)
    rows = list(zip(*columns.values(), strict=True))
    # Polars infers types in half the time that it takes to check them, but cannot from nulls.
    complete = 0 < len(rows) == len(estimate.solution.coef)
    return pl.DataFrame(rows, list(_SCHEMA) if complete else _SCHEMA, orient="row")

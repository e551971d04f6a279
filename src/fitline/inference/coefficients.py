"""The table of coefficients."""

from typing import Any

import numpy as np
import polars as pl

from fitline.estimators.estimate import Estimate
from fitline.inference.covariance import Covariance
from fitline.numerics.tails import t_critical, t_p

NUMBERS = ("estimate", "std_error", "t", "p", "ci_low", "ci_high")
_SCHEMA = {"term": pl.String(), **dict.fromkeys(NUMBERS, pl.Float64())}


def t_columns(coef: np.ndarray, errors: np.ndarray, df: Any, critical: Any) -> list[np.ndarray]:
    """The NUMBERS, with t = estimate / error and limits `critical` errors to each side."""
    t, margin = coef / np.where(errors > 0, errors, np.nan), critical * errors
    return [coef, errors, t, t_p(t, df), coef - margin, coef + margin]


def coefficient_columns(
    estimate: Estimate, covariance: Covariance, level: float, units: np.ndarray | None = None
) -> dict[str, list[Any]]:
    """One entry for each term of the design, with None for those left out."""
    coef, errors, design = estimate.solution.coef, covariance.std_errors(estimate), estimate.design
    if units is not None:
        coef, errors = units * coef, units * errors
    numbers = t_columns(coef, errors, covariance.df, t_critical(level, covariance.df))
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
    return pl.DataFrame(list(zip(*columns.values(), strict=True)), _SCHEMA, orient="row")

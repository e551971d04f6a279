"""Coefficients as odds ratios and rate ratios."""

import polars as pl

from fitline.exceptions import FitlineError

# What exp(coefficient) is a ratio of, by the name of the link.
RATIO_OF = {"logit": "odds", "log": "rate"}


def exponentiated(table: pl.DataFrame, link: str) -> pl.DataFrame:
    """exp of each estimate and its limits. The error, t and p stay those of the coefficient."""
    if link not in RATIO_OF:
        raise FitlineError(
            "exponentiate gives the odds ratios of a logistic fit and the rate ratios of a Poisson "
            "fit. This fit's coefficients are differences. If its response is logged, interpret() "
            "or --interpret reads them as percentages."
        )
    return table.with_columns(pl.col("estimate", "ci_low", "ci_high").exp())

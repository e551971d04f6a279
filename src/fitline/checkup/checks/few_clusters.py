"""Looks for coefficients that too few clusters bear on for their errors to be known."""

from dataclasses import replace

import numpy as np

from fitline.checkup.context import Case
from fitline.checkup.findings import UNCERTAINTY, Finding
from fitline.inference.covariances.choice import standard_errors
from fitline.text import degrees
from fitline.wording import quoted

FEWEST_DF = 4
MOST_TERMS = 20  # named in a finding


def check_few_clusters(case: Case) -> Finding | None:
    """Errors of a named kind hide the fault, so the default's degrees of freedom judge them too."""
    estimate, covariance, options = case.estimate, case.covariance, case.request.options
    if options.se:
        covariance = standard_errors(estimate, replace(options, se=None)).chosen
    df = dict(zip(estimate.names, covariance.uncertainty(estimate).df.tolist(), strict=True))
    terms, by = _of_interest(case), quoted(case.covariance.cluster, "or")
    if alone := [term for term in terms if np.isnan(df[term])]:
        terms, least = alone, 0.0
        message = (
            f"The estimate of {quoted(terms)} rests on a single cluster of {by}. Whatever else "
            "happened in that cluster cannot be told from it, so no p-value or interval is valid."
        )
        advice = "Only data on more clusters can settle it."
    elif terms := [term for term in terms if round(df[term], 6) < FEWEST_DF]:
        least = min(df[term] for term in terms)
        message = (
            f"Very few clusters of {by} bear on {quoted(terms)} ({degrees(least)} effective "
            "degrees of freedom), so the uncertainty is itself only roughly known."
        )
        advice = "The intervals are wide for that reason, and only more clusters can narrow them."
    else:
        return None
    remedy = None
    if options.se:
        advice = f"The {options.se} intervals ignore this. Use the default errors:"
        remedy = case.with_errors()
    evidence = f"{degrees(least)} effective degrees of freedom"
    return Finding(
        "few_clusters",
        [],
        terms[:MOST_TERMS],
        message,
        remedy,
        advice,
        evidence,
        least,
        "effective degrees of freedom",
        [UNCERTAINTY],
    )


def _of_interest(case: Case) -> list[str]:
    """The slopes. Dummies for the clusters themselves rest on one cluster by design."""
    design, clusters = case.estimate.design, set(case.covariance.cluster)
    names = [
        name
        for coded in design.terms
        if not any(v.text in design.levels and clusters & set(v.columns()) for v in coded.term)
        for name in coded.column_names()
    ]
    estimable = set(case.estimate.names)
    return [name for name in names if name in estimable] if design.terms else case.estimate.names

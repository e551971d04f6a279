"""An estimate and its errors as plain data, from which summaries and reports are written."""

from collections.abc import Collection
from itertools import zip_longest
from typing import Any

import numpy as np

from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.inference.coefficients import coefficient_columns
from fitline.inference.covariances.choice import StandardErrors
from fitline.inference.covariances.covariance import Covariance
from fitline.numerics.triangular import lengths


def description(
    estimate: Estimate,
    errors: StandardErrors,
    se: dict[str, float],
    tests: list[dict[str, Any]],
    confounded: Collection[str],
) -> dict[str, Any]:
    """`tests` are those of the instruments. A `confounded` term keeps only its name."""
    chosen, conventional = errors.chosen, errors.conventional
    columns = coefficient_columns(estimate, chosen, 0.95)
    if conventional:
        beside = coefficient_columns(estimate, conventional, 0.95)
        columns["conventional_error"] = beside["std_error"]
    other = estimate.estimator.beside(estimate)
    if other:
        by_term = dict(zip(estimate.names, other[1].tolist(), strict=True))
        columns["beside"] = [by_term.get(term) for term in columns["term"]]
    rows = zip(*columns.values(), strict=True)
    terms = [dict(zip(columns, row, strict=True)) for row in rows]
    for term in terms:
        if term["term"] in confounded:
            term |= dict.fromkeys(term.keys() - {"term"})
    endogenous = estimate.design.terms[len(estimate.design.formula.terms) :]
    return {
        "title": estimate.title,
        "centre": estimate.estimator.centre,
        "se": se,
        "terms": terms,
        "errors": {
            "kind": chosen.kind,
            "df": chosen.df,
            "adjusted": chosen.is_adjusted,
            "description": chosen.description,
            "clusters": _clusters(chosen),
            "conventional": conventional and conventional.kind,
        },
        "absorbed": {effect.name: len(effect.grouping) for effect in estimate.effects},
        "endogenous": [name for term in endogenous for name in term.column_names()],
        "instrument_tests": tests,
        "figures": {f.label: f.value for f in estimate.estimator.figures(estimate) if f.label},
        "effect_sizes": _effect_sizes(estimate),
        "precision": estimate.solution.precision,
        **({"beside": other[0]} if other else {}),
    }


def clusters_of(summary: dict[str, Any]) -> dict[str, int | None]:
    """The count of clusters in each variable that the errors are clustered by."""
    return (summary["errors"] or {}).get("clusters", {})


def first_stage_statistics(summary: dict[str, Any]) -> dict[str, float | None]:
    """The F of each endogenous column, under the fit's own errors. Their tests come first."""
    tests = zip(summary.get("endogenous", []), summary.get("instrument_tests", []), strict=False)
    return {name: test["statistic"] for name, test in tests}


def _clusters(errors: Covariance) -> dict[str, int | None]:
    """How many clusters each variable has. Of several, a model saved by 0.1.0 does not say."""
    if len(errors.cluster) == 1 and not errors.cluster_counts:
        return {errors.cluster[0]: int(errors.df) + 1}
    return dict(zip_longest(errors.cluster, errors.cluster_counts))


def _effect_sizes(estimate: Estimate) -> dict[str, Any]:
    """Each slope times its column's spread, from the factor alone, so a saved model has it too.

    For plain least squares that is b sd(x) / sd(y). Other fits weigh or transform their rows, and
    their sizes serve only to put the terms in order.
    """
    solution, design = estimate.solution, estimate.design
    sizes = solution.coef * lengths(solution.centred_columns()) / (solution.total_length or np.nan)
    slopes = list(zip(estimate.names, sizes.tolist(), strict=True))[int(design.intercept) :]
    return {
        "sizes": dict(slopes),
        "standardised": design.intercept and estimate.supports(Feature.PLAIN),
        "single": [
            name for term in design.terms if term.width == 1 for name in term.column_names()
        ],
    }

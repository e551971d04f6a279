"""Looks for coefficients that too few clusters bear on for their errors to be known."""

from dataclasses import replace

import numpy as np

from fitline.checkup.context import CheckContext
from fitline.checkup.contract import (
    AssumptionCheck,
    CheckState,
    Outcome,
)
from fitline.checkup.findings import Finding
from fitline.checkup.status import UNCERTAINTY
from fitline.checkup.wording import MOST_TERMS, Remedy
from fitline.inference.covariances.choice import standard_errors
from fitline.text import degrees
from fitline.wording import quoted

FEWEST_DF = 4


class FewClustersCheck(AssumptionCheck):
    kind = "few_clusters"
    heading = "Too few clusters"
    assumption = "Enough clusters bear on each coefficient"
    protects = (UNCERTAINTY,)

    def concerns(self, context: CheckContext) -> bool:
        return bool(context.covariance.cluster)

    def test(self, state: CheckState) -> Outcome:
        context = state.context
        df, slopes = _effective_df(context), _of_interest(context)
        by = quoted(context.covariance.cluster, "or")
        if terms := [term for term in slopes if np.isnan(df[term])]:
            least = 0.0
            message = (
                f"The estimate of {quoted(terms)} rests on a single cluster of {by}. Whatever "
                "else happened in that cluster cannot be told from it, so no p-value or interval "
                "is valid."
            )
            remedy = Remedy("Only data on more clusters can settle it.")
        elif terms := [term for term in slopes if round(df[term], 6) < FEWEST_DF]:
            least = min(df[term] for term in terms)
            message = (
                f"Very few clusters of {by} bear on {quoted(terms)} ({degrees(least)} effective "
                "degrees of freedom), so the uncertainty is itself only roughly known."
            )
            remedy = Remedy(
                "The intervals are wide for that reason, and only more clusters can narrow them."
            )
        else:
            return Outcome()
        if named := context.request.options.se:
            advice = f"The {named} intervals ignore this. Use the default errors:"
            remedy = Remedy(advice, context.with_errors())
        finding = Finding(
            kind=self.kind,
            terms=terms[:MOST_TERMS],
            message=message,
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"{degrees(least)} effective degrees of freedom",
            size=least,
            measure="effective degrees of freedom",
            harms=[UNCERTAINTY],
        )
        return Outcome(finding)


def _effective_df(context: CheckContext) -> dict[str, float]:
    """Errors of a named kind hide the fault, so the default's degrees of freedom judge them too."""
    estimate, covariance, options = context.estimate, context.covariance, context.request.options
    if options.se:
        covariance = standard_errors(estimate, replace(options, se=None)).chosen
    return dict(zip(estimate.names, covariance.uncertainty(estimate).df.tolist(), strict=True))


def _of_interest(context: CheckContext) -> list[str]:
    """The slopes. Dummies for the clusters themselves rest on one cluster by design."""
    design, clusters = context.estimate.design, set(context.covariance.cluster)
    names = [
        name
        for coded in design.terms
        if not any(v.text in design.levels and clusters & set(v.columns()) for v in coded.term)
        for name in coded.column_names()
    ]
    estimable = set(context.estimate.names)
    return [name for name in names if name in estimable] if design.terms else context.estimate.names

"""Looks for residuals that are alike within the groups that the user declared."""

from typing import NamedTuple

import numpy as np

from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import (
    CheckState,
    Outcome,
    PatternCheck,
    Skipped,
)
from fitline.checkup.findings import Finding
from fitline.checkup.plots import GroupPlot
from fitline.checkup.sampling import sample_rows
from fitline.checkup.status import UNCERTAINTY
from fitline.checkup.wording import Remedy, keep_errors
from fitline.engine.states import GroupSums
from fitline.numerics.tails import f_p
from fitline.wording import chance, figure, quoted

LARGE_DESIGN_EFFECT = 1.44  # errors 20% too small
MOST_PLOTTED = 300  # groups


class DesignEffect(NamedTuple):
    """Kish's 1 + (m - 1) ρ, where m is the size of a typical row's group."""

    size: float
    correlation: float  # ρ, the intraclass correlation
    p: float


class ClusteringCheck(PatternCheck):
    kind = "clustering"
    heading = "Errors shared within groups"
    assumption = "Rows in a group are independent"
    protects = (UNCERTAINTY,)
    suits_working_model = True

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        clusters = {grouping.name for grouping in state.context.clusters}
        if not clusters:
            return Skipped("no groups were declared")
        if clusters <= {grouping.name for grouping in state.context.effects}:
            return Skipped("the groups' own effects are absorbed")
        return None

    def test(self, state: CheckState) -> Outcome:
        found = large_design_effects(state)
        if not found:
            return Outcome()
        context, worst = state.context, max(found.values())
        errors = context.covariance.kind
        message = (
            f"Rows with the same {quoted(found, 'or')} have similar residuals (correlation "
            f"{figure(worst.correlation)}). "
        )
        allowed = set(found) <= set(context.covariance.cluster)
        if allowed:
            message += f"The {errors} errors already allow for this."
            remedy = keep_errors(context)
        else:
            message += (
                f"The {errors} errors treat them as independent, and may be up to "
                f"{figure(worst.size**0.5)} times too small."
            )
            remedy = Remedy("Use clustered errors:", context.with_errors())
        finding = Finding(
            kind=self.kind,
            terms=list(found),
            message=message,
            advice=remedy.advice,
            remedy=remedy.call,
            keep_fit=remedy.keeps_fit,
            evidence=f"analysis of variance of the residuals: {chance(worst.p)}",
            size=worst.size,
            measure="design effect",
            harms=[UNCERTAINTY],
            allowed_for=allowed,
        )
        return Outcome(finding)

    def plot(self, finding: Finding, context: CheckContext) -> GroupPlot:
        return GroupPlot(finding.terms[0], group_scores(context, finding.terms[0]))


def large_design_effects(state: CheckState) -> dict[str, DesignEffect]:
    """Those that are clear after Bonferroni's correction, by the name of the grouping."""
    clusters, found = state.context.clusters, {}
    for grouping, sums in zip(clusters, state.sample.cluster_sums, strict=True):
        effect = _design_effect(state.context, sums)
        p = effect.p * len(clusters)
        if p < ALPHA and effect.size >= LARGE_DESIGN_EFFECT:
            found[grouping.name] = effect._replace(p=p)
    return found


def _design_effect(context: CheckContext, sums: GroupSums) -> DesignEffect:
    """From a one-way analysis of variance of the residuals."""
    sizes, totals = sums.dense().T
    n, groups, df = sizes.sum(), len(sizes), context.estimate.df_resid
    if df <= groups - 1:
        return DesignEffect(1.0, 0.0, 1.0)
    mean_part = totals.sum() ** 2 / n
    between = (totals**2 / sizes).sum() - mean_part
    # Σe² is df. Dividing by df - groups, not n - groups, allows for what the fit took out.
    within_df = df - groups + 1
    f = max(between, 0) / (groups - 1) / max((df - mean_part - between) / within_df, 1e-12)
    typical = sizes @ sizes / n
    correlation = (f - 1) / (f - 1 + (n - typical) / (groups - 1))
    p = f_p(f, groups - 1, within_df)
    return DesignEffect(float(1 + (typical - 1) * correlation), float(correlation), float(p))


def group_scores(context: CheckContext, cluster: str) -> np.ndarray:
    """Each group's Σe/√n, in rising order: standard normal if rows are independent.

    Of many groups, it gives evenly spaced ranks.
    """
    place = [grouping.name for grouping in context.clusters].index(cluster)
    sizes, sums = sample_rows(context).cluster_sums[place].dense().T
    scores = np.sort(sums[sizes > 0] / np.sqrt(sizes[sizes > 0]))
    ranks = np.linspace(0, len(scores) - 1, min(len(scores), MOST_PLOTTED))
    return scores[ranks.round().astype(int)]

"""Looks for residuals that are alike within the groups, whether declared or in an unused column."""

import numpy as np

from fitline.checkup.checks.data.repeated_units import (
    DesignEffect,
    design_effect,
    repeated_units,
    with_unit_means,
)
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
from fitline.wording import chance, figure, quoted

LARGE_DESIGN_EFFECT = 1.44  # errors 20% too small
MOST_PLOTTED = 300  # groups
UNIT_SYMPTOMS = ("row_order", "autocorrelation", "non_normal")


class ClusteringCheck(PatternCheck):
    kind = "clustering"
    heading = "Errors shared within groups"
    assumption = "Rows in a group are independent"
    protects = (UNCERTAINTY,)
    suits_working_model = True

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        if _seeks_units(state) or _has_groups_to_test(state.context):
            return None
        return _untested(state.context) or Skipped("no groups were declared")

    def test(self, state: CheckState) -> Outcome | Skipped:
        context, found = state.context, large_design_effects(state)
        allowed = set(found) <= set(context.covariance.cluster)
        if allowed and _seeks_units(state) and (outcome := self._undeclared(state)):
            return outcome
        if not found:
            return (None if _has_groups_to_test(context) else _untested(context)) or Outcome()
        if allowed:
            return Outcome(self._finding(context, found, keep_errors(context)))
        options = {} if context.request.options.cluster else {"cluster": next(iter(found))}
        remedy = Remedy("Use clustered errors:", context.with_errors(**options))
        return Outcome(self._finding(context, found, remedy))

    def _undeclared(self, state: CheckState) -> Outcome | None:
        """The unused column whose groups matter most, if the errors do not yet allow for them."""
        context, fit = state.context, state.cured
        ways = zip(context.groupings, fit.rows.groups, strict=True)
        present = {way.name: codes for way, codes in ways if way.name in context.covariance.cluster}
        unused = {column.name: column for column in state.sample.unused.at(fit.rows.numbers)}
        found = repeated_units(fit, list(unused.values()))
        for name in sorted(found, key=lambda name: (-found[name].correlation, name)):
            codes = unused[name].level_codes()
            if any(_is_nested(codes, within) for within in present.values()):
                continue
            ways_left = [way for way, own in present.items() if not _is_nested(own, codes)]
            if len(ways_left) > 1:
                continue
            call = context.with_errors(cluster=[*ways_left, name] if ways_left else name)
            remedy = Remedy(f"Cluster by `{name}`{' as well' if ways_left else ''}:", call)
            finding = self._finding(context, {name: found[name]}, remedy)
            return Outcome(finding, cured=with_unit_means(fit, codes), silences=UNIT_SYMPTOMS)
        return None

    def _finding(
        self, context: CheckContext, found: dict[str, DesignEffect], remedy: Remedy
    ) -> Finding:
        worst, errors = max(found.values()), context.covariance.kind
        message = (
            f"Rows with the same {quoted(found, 'or')} have similar residuals (correlation "
            f"{figure(worst.correlation)}). "
        )
        if remedy.keeps_fit:
            message += f"The {errors} errors already allow for this."
        else:
            message += (
                f"The {errors} errors do not allow for this, and may be up to "
                f"{figure(worst.size**0.5)} times too small."
            )
        return Finding(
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
            allowed_for=remedy.keeps_fit,
        )

    def plot(self, finding: Finding, context: CheckContext) -> GroupPlot | None:
        scores = group_scores(context, finding.terms[0])
        return GroupPlot(finding.terms[0], scores) if len(scores) else None


def _has_groups_to_test(context: CheckContext) -> bool:
    return bool({way.name for way in context.clusters} - {way.name for way in context.effects})


def _untested(context: CheckContext) -> Skipped | None:
    """Why the fit's own groups, if it has any, cannot be said to pass."""
    if context.clusters or (context.effects and context.request.options.unit):
        return Skipped("the groups' own effects are absorbed")
    if context.covariance.cluster:
        return Skipped(f"the errors are clustered by {quoted(context.covariance.cluster)}")
    return None


def _seeks_units(state: CheckState) -> bool:
    """In a single series, rows of the same year or month are alike for reasons of time.

    Copies of a row under frequency weights are alike too.
    """
    context = state.context
    if context.in_time and not context.tied and not context.request.options.unit:
        return False
    if context.estimate.sample.weight_type == "frequency" or context.request.options.errors:
        return False
    return not state.sample.unused.why_none


def _is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each inner group lies within one outer group."""
    return np.unique(np.array([inner, outer]), axis=1).shape[1] == len(np.unique(inner))


def large_design_effects(state: CheckState) -> dict[str, DesignEffect]:
    """Those that are clear after Bonferroni's correction, by the name of the grouping."""
    clusters, found = state.context.clusters, {}
    df = state.context.estimate.df_resid
    for grouping, sums in zip(clusters, state.sample.cluster_sums, strict=True):
        sizes, totals = sums.dense().T
        effect = design_effect(sizes, totals, df, df)  # Σe² is df
        p = effect.p * len(clusters)
        if p < ALPHA and effect.size >= LARGE_DESIGN_EFFECT:
            found[grouping.name] = effect._replace(p=p)
    return found


def group_scores(context: CheckContext, cluster: str) -> np.ndarray:
    """Each group's Σe/√n, in rising order: standard normal if rows are independent.

    Of many groups, it gives evenly spaced ranks.
    """
    sample, declared = sample_rows(context), [grouping.name for grouping in context.clusters]
    if cluster in declared:
        sizes, sums = sample.cluster_sums[declared.index(cluster)].dense().T
    else:
        unused = {column.name: column for column in sample.unused.at(sample.rows.numbers)}
        if cluster not in unused:  # the data have changed since the check-up
            return np.empty(0)
        codes = unused[cluster].level_codes()
        sizes, sums = np.bincount(codes), np.bincount(codes, sample.rows.e)
    scores = np.sort(sums[sizes > 0] / np.sqrt(sizes[sizes > 0]))
    ranks = np.linspace(0, len(scores) - 1, min(len(scores), MOST_PLOTTED))
    return scores[ranks.round().astype(int)]

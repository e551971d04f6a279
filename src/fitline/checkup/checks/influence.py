"""Looks for rows that steer the fit, and sets them aside for the later checks."""

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.case_deletion import LARGE_COOK, MOST_SHIFTS, CaseDeletion
from fitline.checkup.checks.curvature import CurvatureCheck
from fitline.checkup.checks.normality import NormalityCheck
from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import CheckState, Outcome, ResidualCheck, Skipped
from fitline.checkup.findings import Finding, Shift
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.responses import LOGS, transformed
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS, UNCERTAINTY
from fitline.checkup.wording import check_rows, named_rows
from fitline.checkup.working_deletion import one_by_one, steering_rows
from fitline.estimators.contract import Feature
from fitline.numerics.tails import t_p
from fitline.wording import chance, figure, figures_apart, percent


class InfluenceCheck(ResidualCheck):
    kind = "influence"
    heading = "Influential rows"
    assumption = "No row steers the fit"
    protects = (PREDICTIONS, COEFFICIENTS)
    survives_penalty = True
    suits_working_model = True

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        if state.context.is_working_model:
            return None
        # Several absorbed effects forbid the exact table of influence, but not this search.
        if Feature.INFLUENCE not in state.context.estimate.estimator.features:
            return Skipped("this method cannot leave out one row at a time")
        return None

    def test(self, state: CheckState) -> Outcome:
        extremes = CaseDeletion(state.context, state.sample.extremes)
        if state.context.is_working_model:
            return self._steering(state, extremes)
        members = sorted({*extremes.high_leverage(), *extremes.outliers()})
        return self._setting_aside(state, extremes, members)

    def reconsider(self, before: CheckState, final: CheckState) -> Outcome | None:
        """Clears the outliers if a pattern in the other rows explains them."""
        if before.context.is_working_model:  # a curve in the other rows makes the far ones steer
            return Outcome() if CurvatureCheck.kind in final.findings else None
        heavy_tails = NormalityCheck.kind in final.findings
        if final.cured is final.untreated and not heavy_tails:
            return None
        extremes = CaseDeletion(before.context, before.sample.extremes)
        high_leverage = extremes.high_leverage()
        if len(high_leverage) == len(final.findings[self.kind].rows):
            return None  # no pattern excuses a row that decides a slope alone
        if _still_outlying(final.cured, heavy_tails) and _outlying_in_logs(final.untreated):
            return None
        return self._setting_aside(before, extremes, high_leverage)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.DATA), ChartKey(View.LEVERAGE), ChartKey(View.RESIDUALS)]

    def _steering(self, state: CheckState, extremes: CaseDeletion) -> Outcome:
        """For a fit with a link. Its weights depend on the rows found, so it is fitted again."""
        context, rows, estimate = state.context, extremes.rows, state.context.estimate
        members, cooks = steering_rows(estimate, rows)
        if not len(members):
            return Outcome()
        worst = members[cooks.argmax()]
        numbers, others, sample = one_by_one(context, int(rows.numbers[worst]))
        moved = extremes.most_moved(rows.z[:, worst])[:MOST_SHIFTS]
        steer, them = ("steers", "it") if len(numbers) == 1 else ("steer", "them")
        message, shifts = f"{named_rows(numbers).capitalize()} {steer} the fit", []
        if others:
            within, without = (
                estimate.solution.coef.tolist(),
                others.estimate.solution.coef.tolist(),
            )
            shifts = [Shift(estimate.names[j], within[j], without[j]) for j in moved]
            message += _comparison(context, shifts[0], them)
        else:
            message += f": without {them} the model cannot be estimated."
        finding = Finding(
            kind=self.kind,
            rows=numbers,
            terms=[estimate.names[j] for j in moved],
            message=message,
            advice=check_rows(numbers) if others else f"Check {them} for mistakes.",
            remedy=context.without_rows(numbers) if others else None,
            evidence=f"Cook's distance {figure(cooks.max())}, leverage {rows.leverage[worst]:.3g}",
            size=float(cooks.max()),
            measure="Cook's distance",
            harms=[PREDICTIONS, COEFFICIENTS, UNCERTAINTY],
            shifts=shifts,
        )
        untreated = AuxiliaryFit.of(others, sample) if others and sample else None
        return Outcome(finding, untreated=untreated)

    def _setting_aside(
        self, state: CheckState, extremes: CaseDeletion, members: list[int]
    ) -> Outcome:
        if not members:
            return Outcome()
        without = AuxiliaryFit.of(state.context, state.sample, extremes.rows[np.array(members)])
        return Outcome(self._finding(extremes, members), untreated=without)

    def _finding(self, extremes: CaseDeletion, members: list[int]) -> Finding:
        context, estimate = extremes.context, extremes.context.estimate
        numbers = sorted(extremes.rows.numbers[members].tolist())
        subject, leverages = named_rows(numbers).capitalize(), extremes.rows.leverage[members]
        if len(numbers) == 1:
            steer, lie, they_set, them = "steers", "lies", "it sets", "it"
        else:
            steer, lie, they_set, them = "steer", "lie", "they set", "them"
        deletion, shifts = extremes.without(members), []
        if deletion is None or deletion.df < 1:
            furthest = members[leverages.argmax()]
            terms = [estimate.names[extremes.most_moved(extremes.rows.z[:, furthest])[0]]]
            message = (
                f"{subject} {steer} the fit: the `{terms[0]}` coefficient rests on {them} alone, "
                "and no other row can confirm it."
            )
            size, measure = float(leverages.max()), "leverage"
            evidence = f"leverage {size:.3g}"
        else:
            shifts, p = extremes.shifts(members, deletion), extremes.joint_p(deletion)
            terms = [shift.term for shift in shifts]
            size, measure = extremes.cook(members, deletion), "Cook's distance"
            share = percent(1 - deletion.rss / estimate.df_resid)
            if p >= ALPHA:
                message = f"{subject} {lie} so far out that {they_set} a slope"
            elif size >= LARGE_COOK:
                message = f"{subject} {steer} the fit"
            else:
                message = f"{subject} {lie} far from the fit, with {share} of its squared error"
            message += _comparison(context, shifts[0], them) if shifts else "."
            evidence = (
                f"Cook's distance {figure(size)}, leverage {leverages.max():.3g}, {share} of the "
                f"squared error; against the other rows' fit, {chance(p)}"
            )
        return Finding(
            kind=self.kind,
            rows=numbers,
            terms=terms,
            message=message,
            advice=check_rows(numbers),
            remedy=context.without_rows(numbers),
            evidence=evidence,
            size=size,
            measure=measure,
            harms=[PREDICTIONS, COEFFICIENTS, UNCERTAINTY],
            shifts=shifts,
        )


def _comparison(context: CheckContext, shift: Shift, them: str) -> str:
    without, within = figures_apart(shift.without_rows, shift.with_rows)
    if len(context.effects) > 1:  # deletion is then exact only in a balanced panel
        without = f"about {without}"
    return f": without {them} the `{shift.term}` coefficient is {without} instead of {within}."


def _still_outlying(fit: AuxiliaryFit, heavy_tails: bool = False) -> bool:
    """Bonferroni's test of the rows set aside. Heavy tails are taken to fall off exponentially."""
    worst = fit.prediction_t().max()
    p = np.exp(-worst) if heavy_tails else t_p(worst, fit.df)
    return bool(fit.context.estimate.sample.n * p < ALPHA / 5)


def _outlying_in_logs(untreated: AuxiliaryFit) -> bool:
    """Whether they stand out under each logged response that fits the other rows better."""
    return all(
        _still_outlying(logged)
        for _, logged in transformed(untreated, LOGS)
        if logged.rss < untreated.rss
    )

"""Looks for rows that steer the fit, and sets them aside for the later checks."""

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.case_deletion import (
    LARGE_SHARE,
    MOST_OUTLIERS,
    MOST_SHIFTS,
    CaseDeletion,
    slope_shifts,
)
from fitline.checkup.checks.curvature import CurvatureCheck
from fitline.checkup.checks.normality import NormalityCheck, has_left_rows_out
from fitline.checkup.checks.shape.bad_group import bad_group
from fitline.checkup.checks.shape.logs import logged_model
from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import (
    EXPLAINED,
    PATTERNS_FROM,
    CheckState,
    Outcome,
    ResidualCheck,
    Skipped,
)
from fitline.checkup.findings import Finding, Shift
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.responses import LOGS, transformed
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS, UNCERTAINTY
from fitline.checkup.wording import check_rows, named_rows
from fitline.checkup.working_deletion import one_by_one, steering_rows
from fitline.estimators.contract import Feature
from fitline.numerics.tails import t_p
from fitline.wording import chance, figure, figures_apart, listed, percent

UNLIKE_PRECISION = ("frequency", "sampling")  # weights under which a row stands for several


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

    def test(self, state: CheckState) -> Outcome | Skipped:
        extremes = CaseDeletion(state.context, state.sample.extremes)
        if state.context.is_working_model:
            return self._steering(state, extremes)
        if "response_type" in state.findings:  # its rare values are no mistakes
            return self._setting_aside(state, extremes, extremes.high_leverage())
        members = sorted({*extremes.high_leverage(), *extremes.outliers()})
        outcome = self._group(state, extremes.rows.numbers[members]) or self._setting_aside(
            state, extremes, members
        )
        if not (without := outcome.untreated):
            return Outcome()
        if _logs_explain_more(state.untreated, without):
            return Skipped("some rows stand out, but logs would explain them")
        # Each deletion makes the next rows look worse, so only a gross error is named after one.
        if has_left_rows_out(state.context) and without.rss > state.untreated.rss / 2:
            return Skipped("rows have been left out already, and more would only follow")
        return outcome

    def _group(self, state: CheckState, named: np.ndarray) -> Outcome | None:
        """A group of bad rows, unless the search among the extreme rows has `named` them all."""
        if not state.context.plain or state.context.estimate.sample.weight_type in UNLIKE_PRECISION:
            return None
        fit, sample = state.untreated, state.sample
        numbers = np.sort(state.cured.rows.numbers[bad_group(state.cured)])
        if np.isin(numbers, named).all():
            return None
        without = fit.setting_aside(numbers)
        if without.rss > (1 - LARGE_SHARE) * fit.rss:
            return None
        if sample.whole and len(numbers) <= MOST_OUTLIERS:
            places = np.flatnonzero(np.isin(sample.rows.numbers, numbers))
            group = CaseDeletion(state.context, sample.rows[places])
            return self._setting_aside(state, group, list(range(len(numbers))))
        finding = self._many_rows(fit, without, numbers.tolist())
        return Outcome(finding, _cured_without(state, numbers), without)

    def _many_rows(self, fit: AuxiliaryFit, without: AuxiliaryFit, numbers: list[int]) -> Finding:
        context, shifts = fit.context, slope_shifts(fit, without, least=0)
        share, count = 1 - without.rss / fit.rss, f"{len(numbers):,} rows"
        if not fit.whole:
            count = f"About {figure(100 * len(numbers) / fit.size)}% of the rows"
        message = f"{count}, such as {listed(numbers[:3])}, lie far from the fit of the others"
        if slope_shifts(fit, without):
            message += " and steer this one"
        else:
            message += f", with {percent(share)} of the squared error"
        message += _comparison(context, shifts[0], "them", fit.whole) if shifts else "."
        return Finding(
            kind=self.kind,
            rows=numbers,
            terms=[shift.term for shift in shifts],
            message=message,
            advice="Look for what they share, such as another unit. A robust fit follows the "
            "other rows:",
            remedy=context.request.remedy(method="robust"),
            evidence=f"forward search from an S estimate: each is "
            f"{figure(without.prediction_t().min())} or more standard errors from the others",
            size=share,
            measure="share of the squared error",
            harms=[PREDICTIONS, COEFFICIENTS, UNCERTAINTY],
            shifts=shifts,
        )

    def reconsider(self, before: CheckState, final: CheckState) -> Outcome | Skipped | None:
        """Clears the outliers if a pattern in the other rows explains them."""
        if before.context.is_working_model:  # a curve in the other rows makes the far ones steer
            return EXPLAINED if CurvatureCheck.kind in final.findings else None
        heavy_tails = NormalityCheck.kind in final.findings
        if final.cured is final.untreated and not heavy_tails:
            return None
        extremes = CaseDeletion(before.context, before.sample.extremes)
        high_leverage = extremes.high_leverage()
        if len(high_leverage) == len(final.findings[self.kind].rows):
            return None  # no pattern excuses a row that decides a slope alone
        if _still_outlying(final.cured, heavy_tails) and _outlying_in_logs(final.untreated):
            return None
        return self._setting_aside(before, extremes, high_leverage) if high_leverage else EXPLAINED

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
        cured = _cured_without(state, extremes.rows.numbers[members])
        return Outcome(self._finding(extremes, members), cured, without)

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
            elif extremes.steers(members, deletion):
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


def _cured_without(state: CheckState, numbers: np.ndarray) -> AuxiliaryFit | None:
    """Keeps the cures of the earlier findings, if there are any."""
    return None if state.cured is state.untreated else state.cured.setting_aside(numbers)


def _logs_explain_more(fit: AuxiliaryFit, without: AuxiliaryFit) -> bool:
    """Whether logs fit all the rows better than calling some bad does, and suit the others too.

    Bad rows get a variance of their own, and pay for being picked out of the rest.
    """
    logs = logged_model(fit) if fit.df >= PATTERNS_FROM else None
    if logs is None or not logs.is_clear:
        return False
    others = logged_model(without)
    if others is None or others.gain < -others.margin:
        return False
    n, good = len(without.rows), without.size
    bad, variance = n - good, max(without.rss / good, 1e-18)
    bad_variance = max(np.mean(without.prediction_errors**2), variance)
    mixture = good * np.log(variance * (n / good) ** 2) + bad * np.log(
        bad_variance * (n / bad) ** 2
    )
    return bool(
        n * np.log(logs.fit.rss / fit.size) < mixture
        or (others.gain > 0 and not _still_outlying(others.fit))
    )


def _comparison(context: CheckContext, shift: Shift, them: str, exact: bool = True) -> str:
    without, within = figures_apart(shift.without_rows, shift.with_rows)
    if (
        not exact or len(context.effects) > 1
    ):  # with several, deletion is exact only in a balanced panel
        without = f"about {without}"
    return f": without {them} the `{shift.term}` coefficient is {without} instead of {within}."


def _still_outlying(fit: AuxiliaryFit, heavy_tails: bool = False) -> bool:
    """Bonferroni's test of the rows set aside. Heavy tails are taken to fall off exponentially."""
    worst = fit.prediction_t().max() if len(fit.rows) > fit.size else np.inf
    p = np.exp(-worst) if heavy_tails else t_p(worst, fit.df)
    return bool(fit.context.estimate.sample.n * p < ALPHA / 5)


def _outlying_in_logs(untreated: AuxiliaryFit) -> bool:
    """Whether they stand out under each logged response that fits the other rows better."""
    return all(
        _still_outlying(logged)
        for _, logged in transformed(untreated, LOGS)
        if logged.rss < untreated.rss
    )

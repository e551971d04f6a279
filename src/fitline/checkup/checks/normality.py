"""Looks for residuals that are skewed or heavy-tailed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.case_deletion import slope_shifts
from fitline.checkup.checks.curvature import nonlinearities
from fitline.checkup.checks.shape.logs import awaiting_logs
from fitline.checkup.checks.variance import VarianceCheck, under_sampling_weights
from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import (
    CheckState,
    Outcome,
    PatternCheck,
    Skipped,
)
from fitline.checkup.findings import Finding, Shift
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.checkup.status import COEFFICIENTS, UNCERTAINTY
from fitline.checkup.wording import check_rows, named_rows
from fitline.diagnostics.shapiro import FEWEST_VALUES, MOST_VALUES, shapiro_wilk
from fitline.formula.rewriting import with_response
from fitline.numerics.tails import t_p
from fitline.wording import chance, figure

LARGE_SKEW, LARGE_KURTOSIS = 1.0, 2.0
MOST_OUTLIERS = 3
MANY_DF = 100  # from here a coefficient averages enough errors to be near normal itself


class Shape(NamedTuple):
    skew: float
    kurtosis: float  # in excess of the normal's 3
    evidence: str


class NormalityCheck(PatternCheck):
    kind = "non_normal"
    heading = "Errors that are not normal"
    assumption = "Roughly normal errors"
    protects = (UNCERTAINTY,)

    def concerns(self, context: CheckContext) -> bool:
        return context.estimate.estimator.fits_linear_mean

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state) or under_sampling_weights(state.context):
            return skipped
        if skipped := awaiting_logs(state):
            return skipped
        if VarianceCheck.kind in state.findings:
            return Skipped("unequal spread hides the shape of the errors")
        return None

    def test(self, state: CheckState) -> Outcome:
        shape = non_normal_shape(state.cured)
        if shape is None:
            return Outcome()
        if abs(shape.skew) >= LARGE_SKEW:
            size, measure = shape.skew, "skew"
            tails = "a long upper tail" if shape.skew > 0 else "a long lower tail"
        else:
            size, measure, tails = shape.kurtosis, "excess kurtosis", "heavy tails"
        message = f"The residuals have {tails} ({measure} {figure(size)}). "
        shifts = _moved_by_tails(state)
        allowed = state.context.estimate.df_resid >= MANY_DF and not shifts
        if shifts:
            message += (
                f"The farthest rows move the `{shifts[0].term}` coefficient by a standard error "
                "or more."
            )
        elif allowed:
            message += "With this many rows that touches only the prediction intervals."
        else:
            message += (
                "With so few rows, p-values and intervals are only rough, prediction intervals "
                "most."
            )
        advice, remedy, rows = _remedy(state)
        if shifts and remedy is None:
            advice = "Compare a robust fit, which asks about typical rows, not the mean:"
            remedy = state.context.request.remedy(method="robust")
        finding = Finding(
            kind=self.kind,
            rows=rows,
            message=message,
            advice=advice,
            remedy=remedy,
            evidence=shape.evidence,
            size=size,
            measure=measure,
            harms=[COEFFICIENTS, UNCERTAINTY] if shifts else [UNCERTAINTY],
            allowed_for=allowed,
        )
        return Outcome(finding)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.QUANTILES)]


def non_normal_shape(fit: AuxiliaryFit, ignored: Sequence[int] = ()) -> Shape | None:
    """A large skew or kurtosis, confirmed by the Shapiro-Wilk test where the rows are not many.

    `ignored` are places among the standardised residuals.
    """
    if fit.exact or len(fit.standardised) < FEWEST_VALUES + len(ignored):
        return None
    centred = np.delete(fit.standardised, ignored)
    centred -= centred.mean()
    squares = centred * centred
    skew = float((squares * centred).mean() / squares.mean() ** 1.5)
    kurtosis = float((squares * squares).mean() / squares.mean() ** 2 - 3)
    if not (abs(skew) >= LARGE_SKEW or kurtosis >= LARGE_KURTOSIS):
        return None
    evidence = f"skew {figure(skew)}, excess kurtosis {figure(kurtosis)}"
    if len(centred) > MOST_VALUES:
        return Shape(skew, kurtosis, evidence)
    _, p = shapiro_wilk(centred)
    return Shape(skew, kurtosis, f"{evidence}; Shapiro-Wilk {chance(p)}") if p < ALPHA else None


def has_left_rows_out(context: CheckContext) -> bool:
    """Whether the fit's filter leaves rows out by number, as a remedy does."""
    return "row() not in" in (context.request.options.where or "")


def _outliers(fit: AuxiliaryFit) -> list[int]:
    """The places among the standardised residuals that fail Bonferroni's test."""
    sizes = np.abs(fit.standardised)
    far = np.flatnonzero(sizes > 2)
    return far[len(sizes) * t_p(sizes[far], fit.df) < ALPHA].tolist()


def _moved_by_tails(state: CheckState) -> list[Shift]:
    fit = state.untreated
    if not state.context.plain or state.cured is not fit or not (far := _outliers(fit)):
        return []
    return slope_shifts(fit, fit.setting_aside(fit.rows.numbers[fit.informative[far]]))


def _remedy(state: CheckState) -> tuple[str, str | None, list[int]]:
    """The advice, what to run, and the rows that are to blame if they are few."""
    fit, untreated = state.cured, state.untreated
    context, response = fit.context, fit.context.formula.response.text
    for function, other in transformed(untreated, (*LOGS, "sqrt")):
        if other.rss < untreated.rss and not non_normal_shape(other) and not nonlinearities(other):
            advice = f"Try the log of `{response}`, {CAUTION}:"
            if function == "sqrt":
                advice = f"Try the square root of `{response}`, which changes what a slope means:"
            return advice, context.request.remedy(with_response(context.formula, function)), []
    outliers = _outliers(fit)
    may_name = fit.whole and "influence" not in state.findings and not has_left_rows_out(context)
    if may_name and 0 < len(outliers) <= MOST_OUTLIERS and not non_normal_shape(fit, outliers):
        rows = sorted(set(fit.rows.numbers[fit.informative[outliers]].tolist()))
        advice = f"It comes from {named_rows(rows)}. {check_rows(rows)}"
        return advice, context.without_rows(rows), rows
    advice = _eased_by_log(untreated) or "No simple transform of the response cures it"
    if context.covariance.kind != "classical" or context.estimate.df_resid >= MANY_DF:
        return f"{advice}.", None, []
    return f"{advice}, so rely on robust errors:", context.with_errors(), []


def _eased_by_log(fit: AuxiliaryFit) -> str:
    """Words for a log that takes away most of the skew, but not all."""
    for _, logged in transformed(fit, LOGS):
        before, after = non_normal_shape(fit), non_normal_shape(logged)
        if before and after and logged.rss < fit.rss and abs(after.skew) < before.skew / 2:
            response = fit.context.formula.response.text
            return f"The log of `{response}` cuts the skew to {figure(after.skew)}, but is no cure"
    return ""

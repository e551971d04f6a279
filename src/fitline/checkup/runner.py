"""Runs a list of checks in order, and sums them up."""

from collections.abc import Sequence

import numpy as np

from fitline.checkup.checklist import CHECKS
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import FEW_DF, PATTERNS_FROM, AssumptionCheck, CheckState
from fitline.checkup.findings import Check, Checkup, Finding
from fitline.checkup.status import FOUND, PASSED
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.covariance import Covariance
from fitline.request import Request
from fitline.wording import counted


def check_up(
    estimate: Estimate,
    covariance: Covariance,
    request: Request,
    checks: Sequence[AssumptionCheck] = CHECKS,
) -> Checkup:
    context = CheckContext.of(estimate, covariance, request)
    checks = [check for check in checks if check.concerns(context)]
    with np.errstate(all="ignore"):
        state = _run(checks, CheckState.of(context))
    findings = [state.findings[check.kind] for check in checks if check.kind in state.findings]
    return Checkup(
        findings=findings,
        checks=[_described(check, state) for check in checks],
        verdict=_verdict(findings, estimate)
        if estimate.supports(Feature.RESIDUAL_CHECKS)
        else _partial_verdict(findings, checks, state),
    )


def _run(checks: Sequence[AssumptionCheck], before: CheckState) -> CheckState:
    """Runs the first check and then the rest, after which the first may think again."""
    if not checks:
        return before
    check, *later = checks
    outcome = check.why_not(before) or check.test(before)
    final = _run(later, before.after(check.kind, outcome))
    if check.kind not in final.findings or not (revised := check.reconsider(before, final)):
        return final

    # The later findings are measured again under the revised outcome. They are what explained
    # the first one, so the new measurements are used only if the same kinds are found.
    final, again = final.after(check.kind, revised), before.after(check.kind, revised)
    for other in later:
        if not other.uses_residuals:
            again = again.after(other.kind, final.outcome_of(other.kind))
    again = _run([other for other in later if other.uses_residuals], again)
    return again if again.findings.keys() == final.findings.keys() else final


def _described(check: AssumptionCheck, state: CheckState) -> Check:
    if skipped := state.skipped.get(check.kind):
        status, detail = skipped.status, skipped.reason
    elif finding := state.findings.get(check.kind):
        status, detail = FOUND, "found, and allowed for" if finding.allowed_for else "found"
    elif check.is_weak(state.context):
        status, detail = PASSED, "only a large problem would show"
    else:
        status, detail = PASSED, "no sign of a problem that matters"
    return Check(check.kind, check.title(state.context), status, detail, list(check.protects))


def _partial_verdict(
    findings: list[Finding], checks: Sequence[AssumptionCheck], state: CheckState
) -> str:
    """For a fit that only some checks suit: says which ran, and which did not."""
    ran = [check.heading.lower() for check in checks if check.kind not in state.skipped]
    missed = [
        check.heading.lower()
        for check in checks
        if check.uses_residuals and check.kind in state.skipped
    ]
    summary = _count(findings)
    if not findings:
        summary = (
            f"Nothing found in the checks for: {'; '.join(ran)}."
            if ran
            else "None of the checks could run on this fit."
        )
        if any(check.is_weak(state.context) for check in checks if check.kind not in state.skipped):
            summary += " With so few rows, only a large problem would show."
    return f"{summary} Not checked: {'; '.join(missed)}." if missed else summary


def _count(findings: list[Finding]) -> str:
    allowed = sum(finding.allowed_for for finding in findings)
    if not findings:
        summary = "Nothing found."
    elif allowed == len(findings):
        summary = f"{counted(allowed, 'finding')}, which the standard errors already allow for."
    else:
        summary = f"{counted(len(findings) - allowed, 'finding')} to look into"
        summary += f", and {allowed} that the standard errors allow for." if allowed else "."
    return summary


def _verdict(findings: list[Finding], estimate: Estimate) -> str:
    df, summary = estimate.df_resid, _count(findings)
    if df > 0 and estimate.exact:
        return f"{summary} The fit leaves no residuals to check."
    if df < PATTERNS_FROM:
        return f"{summary} There are too few rows to tell whether the residuals hold a pattern."
    if df < FEW_DF and not findings:
        return f"{summary} With so few rows, only a large problem would show."
    return summary

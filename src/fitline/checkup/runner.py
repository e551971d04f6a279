"""Runs a list of checks in order, and sums them up."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline.checkup.checklist import CHECKS
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import FEW_DF, PATTERNS_FROM, AssumptionCheck, CheckState
from fitline.checkup.findings import Check, Checkup, Finding
from fitline.checkup.status import COEFFICIENTS, FOUND, PASSED
from fitline.checkup.verdict import led_by, urgent_first
from fitline.engine.threads import blas_for
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.covariance import Covariance
from fitline.request import Request

MOST_LISTED = 4  # checks that did not run
FEW_ROWS = "With so few rows, only a large problem would show."
NO_PATTERNS = "There are too few rows to tell whether the residuals hold a pattern."


def check_up(
    estimate: Estimate,
    covariance: Covariance,
    request: Request,
    checks: Sequence[AssumptionCheck] = CHECKS,
) -> Checkup:
    context = CheckContext.of(estimate, covariance, request)
    checks = [check for check in checks if check.concerns(context)]
    with np.errstate(all="ignore"), blas_for(estimate.sample.rows, estimate.design.width):
        state = _run(checks, CheckState.of(context))
    state = replace(state, findings={k: _settled(found) for k, found in state.findings.items()})
    findings = urgent_first([state.findings[c.kind] for c in checks if c.kind in state.findings])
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
    outcome = before.skipped.get(check.kind) or check.why_not(before) or check.test(before)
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


def _settled(finding: Finding) -> Finding:
    """Errors cannot allow for what moves the coefficients, and the same fit again is no remedy."""
    if finding.keep_fit:
        finding = replace(finding, remedy=None, advice="")
    return replace(finding, allowed_for=False) if COEFFICIENTS in finding.harms else finding


def _partial_verdict(
    findings: list[Finding], checks: Sequence[AssumptionCheck], state: CheckState
) -> str:
    """For a fit that only some checks suit: says which ran, and which did not."""
    ran = [check for check in checks if check.kind not in state.skipped]
    if not ran:
        return "None of the checks could run on this fit."
    missed = [
        check.heading.lower()
        for check in checks
        if check.uses_residuals and check.kind in state.skipped
    ]
    if len(missed) > MOST_LISTED and not any(check.uses_residuals for check in ran):
        missed = ["stray rows, curves, or any other pattern in the residuals"]
    unchecked = f"Not checked: {'; '.join(missed)}." if missed else ""
    if findings:
        return led_by(findings, unchecked)
    passed = f"Nothing found in the checks for: {'; '.join(c.heading.lower() for c in ran)}."
    weak = FEW_ROWS if any(check.is_weak(state.context) for check in ran) else ""
    return " ".join(filter(None, [passed, weak, unchecked]))


def _verdict(findings: list[Finding], estimate: Estimate) -> str:
    df = estimate.df_resid
    if df > 0 and estimate.exact:
        return led_by(findings, "The fit leaves no residuals to check.")
    if df < PATTERNS_FROM:
        return led_by(findings, NO_PATTERNS)
    return led_by(findings, FEW_ROWS if df < FEW_DF and not findings else "")

"""The check-up of a penalised fit.

A penalty cures neither an outlier nor a missed curve, so such checks are still reported. Shrinking
leaves a trend in the residuals by design, so they run on the same model without its penalty.
"""

from dataclasses import replace
from typing import Any

from fitline.checkup.checklist import CHECKS
from fitline.checkup.findings import Check, Checkup, Finding
from fitline.checkup.runner import NO_PATTERNS, check_up
from fitline.checkup.status import NOT_APPLICABLE, TOO_FEW_ROWS
from fitline.checkup.verdict import led_by, prefaced
from fitline.estimators.least_squares import least_squares
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.inference.covariances.choice import standard_errors
from fitline.request import READING, Change, Request

WIDEST_CHECKED = 500  # columns


class _OwnRemedies(Request):
    """Leaves out the remedies that change the errors or the method, which are not reported."""

    def remedy(self, formula: str | None = None, method: str | None = None, **new: Any) -> Change:
        if method or new.keys() - {"where", *READING}:
            return Change("")
        return super().remedy(formula, **new)


def check_penalised(estimate: PenalisedEstimate, request: Request) -> Checkup:
    width = estimate.design.model_width
    if estimate.sample.rows < 2 * width:
        return _unchecked(TOO_FEW_ROWS, "there are too few rows for so many terms")
    if width > WIDEST_CHECKED:
        return _unchecked(NOT_APPLICABLE, f"there are over {WIDEST_CHECKED} terms")
    options = replace(request.options, cluster=(), time=None)
    plain = least_squares(estimate.solved.stream, options)
    covariance = standard_errors(plain, options).chosen
    # The other checks of the residuals run too, since what they find can explain an outlier.
    needed = [check for check in CHECKS if check.survives_penalty or check.uses_residuals]
    whole = check_up(plain, covariance, _OwnRemedies(**vars(request)), needed)
    reported = {check.kind for check in CHECKS if check.survives_penalty}
    findings = [_relabelled(finding) for finding in whole.findings if finding.kind in reported]
    checks = [check for check in whole.checks if check.kind in reported]
    scope = "Stray rows and curves were sought in the same model without its penalty."
    few = any(check.status == TOO_FEW_ROWS for check in checks)
    return Checkup(findings, checks, led_by(findings, scope, NO_PATTERNS if few else ""))


def _relabelled(finding: Finding) -> Finding:
    """Its figures are those of least squares, and must not pass for the penalised fit's."""
    if finding.remedy == "":
        finding = replace(finding, remedy=None, advice="")
    if not any(check.uses_residuals for check in CHECKS if check.kind == finding.kind):
        return finding
    return prefaced("Without the penalty", replace(finding, shifts=[]))


def _unchecked(status: str, reason: str) -> Checkup:
    checks = [
        Check(check.kind, check.assumption, status, reason, list(check.protects))
        for check in CHECKS
        if check.survives_penalty and check.testable
    ]
    return Checkup([], checks, f"Stray rows and curves were not sought: {reason}.")

"""The check-up of a robust fit.

Resisting stray rows does not cure a missed shape. The tests for one need least squares, so they run
on the same model fitted that way, once its own check-up has set the stray rows aside.
"""

from dataclasses import replace

from fitline.checkup.checklist import CHECKS
from fitline.checkup.checks.curvature import CurvatureCheck
from fitline.checkup.checks.interaction import InteractionCheck
from fitline.checkup.findings import Checkup
from fitline.checkup.runner import check_up
from fitline.checkup.status import FOUND, PASSED
from fitline.checkup.verdict import led_by, prefaced, urgent_first
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.covariance import Covariance
from fitline.request import Request

SHAPES = (CurvatureCheck.kind, InteractionCheck.kind)
SCOPE = (
    "Curves and interactions were sought by least squares, with stray rows set aside. Not checked: "
    "the spread, tails and independence of the errors."
)


def check_robust(estimate: Estimate, covariance: Covariance, request: Request) -> Checkup:
    own = check_up(estimate, covariance, request)
    plain = least_squares(replace(estimate.stream, steps=()), request.options)
    errors = standard_errors(plain, request.options).chosen
    needed = [check for check in CHECKS if check.uses_residuals]
    borrowed = check_up(plain, errors, request, needed)
    ran = {c.kind: c for c in borrowed.checks if c.kind in SHAPES and c.status in (FOUND, PASSED)}
    if not ran:
        return own
    shapes = [prefaced("Under least squares", f) for f in borrowed.findings if f.kind in ran]
    checks = {check.kind: check for check in own.checks} | ran
    kinds = [check.kind for check in CHECKS]
    findings = urgent_first(sorted(own.findings + shapes, key=lambda f: kinds.index(f.kind)))
    return Checkup(findings, list(checks.values()), led_by(findings, SCOPE))

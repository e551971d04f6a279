"""The check-up of a penalised fit.

A penalty cures neither a stray row nor a missed curve, so those two are looked for. Shrinking
leaves a trend in the residuals by design, so the search is in the same model without its penalty.
"""

from dataclasses import replace
from typing import Any

from fitline.checkup.findings import NOT_APPLICABLE, TOO_FEW_ROWS, UNTESTABLE, Check, Checkup
from fitline.checkup.runner import ASSUMPTIONS, check_up
from fitline.estimators.least_squares import least_squares
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.inference.covariances.choice import standard_errors
from fitline.request import Request
from fitline.wording import counted

SOUGHT = ("influence", "curvature")
WIDEST_CHECKED = 500  # columns


class _OwnRemedies(Request):
    """Leaves out the remedies that change the errors or the method, which are not reported."""

    def remedy(self, formula: str | None = None, method: str | None = None, **new: Any) -> str:
        return "" if method or new.keys() - {"where"} else super().remedy(formula, **new)


def check_penalised(estimate: PenalisedEstimate, request: Request) -> Checkup:
    width = estimate.design.model_width
    if estimate.sample.rows < 2 * width:
        return _unchecked(TOO_FEW_ROWS, "there are too few rows for so many terms")
    if width > WIDEST_CHECKED:
        return _unchecked(NOT_APPLICABLE, f"there are over {WIDEST_CHECKED} terms")
    options = replace(request.options, cluster=(), time=None)
    plain = least_squares(estimate.solved.stream, options)
    whole = check_up(plain, standard_errors(plain, options).chosen, _OwnRemedies(**vars(request)))
    findings = [finding for finding in whole.findings if finding.kind in SOUGHT]
    checks = [c for c in whole.checks if c.kind in SOUGHT or c.status == UNTESTABLE]
    verdict = f"{counted(len(findings), 'finding')} to look into." if findings else "Nothing found."
    verdict += " Stray rows and curves were sought in the same model without its penalty."
    if any(check.status == TOO_FEW_ROWS for check in checks):
        verdict += " There are too few rows to tell whether the residuals hold a pattern."
    return Checkup(findings, checks, verdict)


def _unchecked(status: str, reason: str) -> Checkup:
    checks = [
        Check(kind, ASSUMPTIONS[kind][0], status, reason, ASSUMPTIONS[kind][1]) for kind in SOUGHT
    ]
    return Checkup([], checks, f"Stray rows and curves were not sought: {reason}.")

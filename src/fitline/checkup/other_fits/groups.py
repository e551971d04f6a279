"""One check-up from those of several groups, with one finding for each kind."""

from collections.abc import Mapping
from dataclasses import replace

from fitline.checkup.checklist import CHECKS
from fitline.checkup.context import excluding
from fitline.checkup.findings import Check, Checkup, Finding
from fitline.checkup.status import FOUND, PASSED, TOO_FEW_ROWS
from fitline.checkup.verdict import led_by, prefaced, urgent_first
from fitline.exceptions import FitlineError
from fitline.request import Change, Request
from fitline.wording import counted, quoted

MANY_GROUPS = 5  # from here on, a false alarm in one of them is no surprise


def combined(checkups: Mapping[str, Checkup], groups: int, request: Request) -> Checkup:
    """`checkups` are those of the largest groups, by label, and `request` is that of them all."""
    if not checkups:
        return Checkup(verdict="No group could be checked.")
    findings, checks = [], []
    for kind in (check.kind for check in CHECKS):
        found = {g: f for g, own in checkups.items() for f in own.findings if f.kind == kind}
        findings += [_merged(found, request)] if found else []
        if ran := [
            check for own in checkups.values() for check in own.checks if check.kind == kind
        ]:
            checks.append(_most_telling(ran))
    if len(checkups) == groups:
        scope = f"Checked {counted(groups, 'group')}, each on its own."
    else:
        scope = f"Checked the largest {len(checkups)} of {groups:,} groups, each on its own."
    if findings and len(checkups) >= MANY_GROUPS:
        scope += " About one sound group in 25 gets a finding by chance."
    if any(check.status == TOO_FEW_ROWS for check in checks):
        scope += " They have too few rows to tell whether the residuals hold a pattern."
    findings = urgent_first(findings)
    return Checkup(findings, checks, led_by(findings, scope))


def _most_telling(checks: list[Check]) -> Check:
    return min(checks, key=lambda check: (check.status != FOUND, check.status != PASSED))


def _merged(found: Mapping[str, Finding], request: Request) -> Finding:
    label = min(found, key=lambda group: found[group].allowed_for)
    first, others = found[label], [group for group in found if group != label]
    likewise = f" (and likewise in {quoted(others, most=3)})" if others else ""
    rows = sorted({row for finding in found.values() for row in finding.rows})
    first = prefaced(f"In group `{label}`{likewise}", replace(first, rows=rows))
    if not isinstance(change := first.remedy, Change):
        return first
    options = dict(change.options)
    if "where" in options:
        options["where"] = excluding(rows, request.options.where)
    try:
        if request.changed(change.formula, change.method, **options).options.by:
            return replace(first, remedy=request.remedy(change.formula, change.method, **options))
    except FitlineError:
        pass
    return replace(first, remedy=None, advice="")  # its method cannot fit by group

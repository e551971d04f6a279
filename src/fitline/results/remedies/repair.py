"""Follows the check-up's advice one remedy at a time, and keeps a log."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fitline.checkup.checklist import heading_of
from fitline.checkup.findings import Finding
from fitline.exceptions import FitlineError, from_rows
from fitline.request import Change
from fitline.request.repairs import RepairLog, RepairStep
from fitline.results.remedies.caution import doubt_about
from fitline.results.remedies.held_out import HeldOut
from fitline.results.remedies.trials import RemedyTrials, moves_estimates, robust_instead

if TYPE_CHECKING:
    from fitline.results.base import Result

MOST_STEPS = 5


class _Declined(Exception):
    """A remedy that is the user's to apply. Its message says why."""


def repair(start: "Result") -> "Result":
    """Each kind of finding is treated at most once, so the search ends."""
    from_rows(start.source)
    model, held_out = start, HeldOut(start)
    trials, steps = RemedyTrials(held_out), list[RepairStep]()
    while True:
        left = []
        for finding in model._untried_check().findings:
            if finding.allowed_for:
                continue
            try:
                model, step = _step(model, finding, trials, steps)
            except _Declined as reason:
                left.append(f"{heading_of(finding.kind)}: {reason}.")
            else:
                steps.append(step)
                break
        else:
            break
    measured = any(step.held_out_before is not None for step in steps)
    earlier = start.request.repairs.steps if start.request.repairs else ()
    folds = f"{held_out.folds.count} folds drawn {held_out.folds.manner}" if measured else ""
    log = RepairLog((*earlier, *steps), tuple(left), start.response, folds)
    return replace(model, request=replace(model.request, repairs=log))


def _step(
    model: "Result", finding: Finding, trials: RemedyTrials, taken: list[RepairStep]
) -> tuple["Result", RepairStep]:
    if len(taken) == MOST_STEPS:
        raise _Declined(f"repair stops after {MOST_STEPS} steps")
    if any(step.kind == finding.kind for step in taken):
        raise _Declined("it has been treated once already")
    change, after = _refitted(model, finding, trials)
    moved = trials.held_out.change(model, after) if moves_estimates(change) else None
    if moved and (doubt := doubt_about(model, after, finding, trials.held_out)):
        raise _Declined(doubt)
    step = RepairStep(
        kind=finding.kind,
        message=finding.message,
        remedy=str(change),
        coef_before=model.coef,
        coef_after=after.coef,
        held_out_before=moved.before if moved else None,
        held_out_after=moved.after if moved else None,
        rescaled=(after.response, after._link) != (model.response, model._link),
    )
    return after, step


def _refitted(model: "Result", finding: Finding, trials: RemedyTrials) -> tuple[Change, "Result"]:
    change = trials.tried(model, finding).remedy
    if not isinstance(change, Change):
        raise _Declined("it has no remedy that can be run")
    if "where" in change.options and not (change := robust_instead(model)):
        raise _Declined("its remedy leaves rows out, which is for you to decide")
    if change.options.get("impute"):
        raise _Declined("its remedy fills in values, which is for you to decide")
    try:
        after = trials.applied(model, change)
    except FitlineError as refusal:
        raise _Declined(f"its remedy was refused. {str(refusal).rstrip('.')}") from None
    if added := after.design.scope.kinds.keys() - model.design.scope.kinds.keys():
        raise _Declined(f"its remedy uses `{min(added)}`, which you did not name")
    # The first rows of a series have no lag, but they still serve as the history of the next.
    lags = change.formula and after.design.scope.calendar
    if after.sample.rows < model.sample.rows and not lags:
        raise _Declined("its remedy leaves rows out, which is for you to decide")
    if model.offers("se") and not after.offers("se"):
        raise _Declined("its remedy gives up standard errors and p-values")
    if model.design.formula.instruments and not after.design.formula.instruments:
        raise _Declined("its remedy gives up the instrumented coefficient")
    return change, after

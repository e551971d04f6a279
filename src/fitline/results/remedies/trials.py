"""Tries each remedy before it is offered: it must run, change the fit, cure, and do no harm."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fitline.checkup.findings import Checkup, Finding
from fitline.exceptions import FitlineError
from fitline.request import ERRORS, Change
from fitline.results.remedies.held_out import HeldOut, HeldOutChange
from fitline.wording import percent

if TYPE_CHECKING:
    from fitline.results.base import Result

# Past these sizes a refit would be felt, and the check's own trial on its sample has to serve.
MOST_ROWS = 10_000
MOST_COLUMNS = 100
TOLERATED = 0.05  # rise in the held-out RMSE, which is within its noise
# A few stray rows can set the RMSE, so it may rise further if most rows are clearly better served.
CLEARLY_BETTER = 0.6  # ratio of the median errors
TOLERATED_FOR_MOST = 0.5

EASED = 0.9  # ratio of the held-out RMSEs, at which a remedy that fails is still worth knowing

UNCHANGED = "changes nothing"
UNCURED = "does not cure this"
ROBUST_ADVICE = "Check the rows for mistakes, and compare a fit that resists stray rows:"


def with_tried_remedies(model: "Result", checkup: Checkup) -> Checkup:
    """The trials read each refit's untried check-up, so they do not recurse."""
    trials = RemedyTrials(HeldOut(model))
    return replace(checkup, findings=[trials.tried(model, each) for each in checkup.findings])


def robust_instead(model: "Result") -> Change | None:
    """What stands in for leaving rows out, for a least-squares fit."""
    return model.request.remedy(method="robust") if model.request.method == "ols" else None


def moves_estimates(change: Change) -> bool:
    return bool(change.formula or change.method or change.options.keys() - set(ERRORS))


def is_harmful(moved: HeldOutChange | None) -> bool:
    if moved is None or moved.serves_most_rows:
        return False
    return moved.rises_by(TOLERATED_FOR_MOST if moved.typical < CLEARLY_BETTER else TOLERATED)


def is_cured(finding: Finding, after: "Result") -> bool:
    """Whether it is gone, or newly allowed for. The same kind in other terms is another finding."""
    products = sum(len(term) > 1 for term in after.design.formula.terms)
    for left in after._untried_check().findings:
        elsewhere = finding.terms and left.terms and set(finding.terms).isdisjoint(left.terms)
        if finding.kind == "interaction" and products == 1:  # or the advice would add every pair
            elsewhere = set(finding.terms) != set(left.terms)
        newly_allowed = left.allowed_for and not finding.allowed_for
        if left.kind == finding.kind and not newly_allowed and (left.rows or not elsewhere):
            return False
    return True


@dataclass(frozen=True)
class RemedyTrials:
    """Keeps each refit and its held-out error, so that `repair` need not compute them again."""

    held_out: HeldOut
    _refits: dict[tuple["Result", str], "Result"] = field(default_factory=dict)

    def applied(self, model: "Result", change: Change) -> "Result":
        if (key := (model, change)) not in self._refits:
            self._refits[key] = model.refit(change.formula, method=change.method, **change.options)
        return self._refits[key]

    def tried(self, model: "Result", finding: Finding) -> Finding:
        """The finding with the first remedy that passes, or else with what was tried."""
        if not isinstance(finding.remedy, Change):
            return finding
        faults = []
        for change, advice in _candidates(model, finding, finding.remedy):
            if not (fault := self._fault(model, finding, change)):
                return replace(finding, remedy=change, advice=_with_slopes(model, finding, advice))
            faults.append(fault)
        if finding.allowed_for or faults[0] == UNCHANGED:
            return replace(finding, remedy=None, advice="")
        advice = f"{_named(finding.remedy)} was tried, but it {faults[0]}."
        return replace(finding, remedy=None, advice=advice)

    def _fault(self, model: "Result", finding: Finding, change: Change) -> str:
        """Why the change should not be offered; empty if it should."""
        request, sample = model.request, model.sample
        try:
            if request.changed(change.formula, change.method, **change.options) == request:
                return UNCHANGED
            if model._table_rows > MOST_ROWS or model.design.model_width > MOST_COLUMNS:
                return ""
            if model.source and not model.source.is_rereadable:
                return ""  # a stream has been used up, and a query or a download has its price
            after = self.applied(model, change)
            if after.sample == sample and after.table().equals(model.table()):
                return UNCHANGED
            if not is_cured(finding, after):
                return self._uncured(model, after) if moves_estimates(change) else UNCURED
        except FitlineError:
            return "does not run on these data"
        if moves_estimates(change) and is_harmful(self.held_out.change(model, after)):
            return "predicts held-out rows worse"
        return ""

    def _uncured(self, model: "Result", after: "Result") -> str:
        moved = self.held_out.change(model, after)
        if not (moved and moved.after < EASED * moved.before):
            return UNCURED
        return (
            f"{UNCURED}, though it cuts held-out error by {percent(1 - moved.after / moved.before)}"
        )


def _candidates(model: "Result", finding: Finding, own: Change) -> Iterator[tuple[Change, str]]:
    yield own, finding.advice
    if "where" in own.options and (robust := robust_instead(model)):
        yield robust, ROBUST_ADVICE


def _with_slopes(model: "Result", finding: Finding, advice: str) -> str:
    """A product leaves no one coefficient to read, so this says where to find the average."""
    if finding.kind != "interaction" or not model.offers("slopes"):
        return advice
    call = "--slopes" if model.request.from_command_line else "slopes()"
    return f"{advice.removesuffix(':')}, and `{call}` gives its average:"


def _named(change: Change) -> str:
    if "where" in change.options:
        return "Leaving the rows out"
    if change.method:
        return f"A {change.method} fit"
    if change.formula:
        is_plain = len(change.formula) <= 60 and "`" not in change.formula
        return f"`{change.formula}`" if is_plain else "The usual change of formula"
    return "The usual remedy" if moves_estimates(change) else "Another kind of standard error"

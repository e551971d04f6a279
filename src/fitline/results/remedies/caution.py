"""Whether `repair` may take a step unasked. No user is there to weigh a doubtful gain."""

from typing import TYPE_CHECKING

from fitline.checkup.findings import Finding
from fitline.results.remedies.held_out import HeldOut, HeldOutChange
from fitline.results.remedies.trials import TOLERATED_FOR_MOST

if TYPE_CHECKING:
    from fitline.results.base import Result

TOLERATED = 0.01  # rise in the held-out RMSE, over the last step's and over the start's
FAR_BETTER = 0.2  # ratio of the median errors, at which a few rows may no longer set the RMSE
# Gains in held-out error, in their standard errors.
CLEAR_GAIN = 1.5
CLEAR_ABSOLUTE_GAIN = 2
ROWS_PER_COEFFICIENT = 10  # with fewer, some added term is likely to fit by chance
CROWDED_GAIN = 0.75  # the ratio of the RMSEs that is then asked for
# Stray rows make a slope if they move it by this many standard errors, and this many times over.
DECISIVE = 3
SPOILT = 0.1  # ratio of the other rows' RMSE under the robust fit to that under least squares

WORSE = "its remedy predicts held-out rows worse"


def doubt_about(model: "Result", after: "Result", finding: Finding, held_out: HeldOut) -> str:
    """Why the step from `model` to `after` is left to the user; empty if it may be taken."""
    if not (moved := held_out.change(model, after)):
        return ""
    changes = [moved, held_out.change(held_out.start, after) or moved]
    is_worse = any(change.rises_by(TOLERATED) for change in changes)
    if after.request.method == "robust" != model.request.method:
        if _are_gross(model, finding, held_out.change(model, after, unscored=finding.rows)):
            return ""
        if not is_worse and moved.absolute_gain < CLEAR_GAIN:
            return "a robust fit does not clearly predict better"
    elif after.response != model.response and all(map(_serves_most_rows, changes)):
        return ""
    if is_worse:
        return WORSE
    # A season or a lag is worth its terms for the sake of the other coefficients and their errors.
    is_of_time = after.design.scope.calendar and finding.kind not in ("curvature", "interaction")
    widens = after.design.model_width > model.design.model_width
    if widens and not is_of_time and not _earns_its_terms(after, moved):
        return "its remedy adds terms without clearly predicting better"
    return ""


def _serves_most_rows(moved: HeldOutChange) -> bool:
    """A response that spans orders of magnitude has its RMSE set by its few largest values."""
    return moved.typical < FAR_BETTER and not moved.rises_by(TOLERATED_FOR_MOST)


def _earns_its_terms(after: "Result", moved: HeldOutChange) -> bool:
    """The terms were chosen on these same rows, which flatters their held-out error."""
    is_crowded = after.sample.rows < ROWS_PER_COEFFICIENT * after.design.model_width
    if is_crowded and moved.after > CROWDED_GAIN * moved.before:
        return False
    return moved.gain >= CLEAR_GAIN and moved.absolute_gain >= CLEAR_ABSOLUTE_GAIN


def _are_gross(model: "Result", finding: Finding, others: HeldOutChange | None) -> bool:
    """Whether the stray rows spoil the fit of the `others`, so that giving them up is worth it.

    Milder ones may be a long tail, which new rows will have too. If the others are fitted exactly,
    they obey a rule, and the strays are all that there is to predict.
    """
    if not (finding.rows and others and 1e-6 * others.before < others.after < others.before):
        return False
    if others.after < SPOILT * others.before:
        return True
    if not finding.shifts:
        return False
    shift = finding.shifts[0]
    smaller, larger = sorted([shift.with_rows, shift.without_rows], key=abs)
    error = model.with_se("classical").se[shift.term]
    return abs(larger - smaller) >= DECISIVE * error and smaller / larger < 1 / DECISIVE

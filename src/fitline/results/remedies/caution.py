"""Whether `repair` may take a step unasked. No user is there to weigh a doubtful gain."""

from typing import TYPE_CHECKING

from fitline.checkup.findings import Finding
from fitline.results.remedies.held_out import CLEAR_GAIN, HeldOut, HeldOutChange

if TYPE_CHECKING:
    from fitline.results.base import Result

TOLERATED = 0.01  # rise in the held-out RMSE, over the last step's and over the start's
# Gains in held-out error, in their standard errors.
SOME_GAIN = 1  # which is about all that a gain in one far row can reach
CLEAR_ABSOLUTE_GAIN = 2
ROWS_PER_COEFFICIENT = 10  # with fewer, some added term is likely to fit by chance
CROWDED_GAIN = 0.75  # the ratio of the RMSEs that is then asked for

GROUP = 5  # stray rows, for whose sake the RMSE may rise
MOST_STRAY = 0.3  # of the rows; more are a second population, which the mean should cover
# Ratios of the other rows' RMSE under the robust fit to that under least squares.
SPOILT, HARMED = 0.1, 0.75
DECISIVE = 3  # standard errors by which stray rows move a slope, and times over


def doubt_about(model: "Result", after: "Result", finding: Finding, held_out: HeldOut) -> str:
    """Why the step from `model` to `after` is left to the user; empty if it may be taken."""
    if not (moved := held_out.change(model, after)):
        return ""
    changes = [moved, held_out.change(held_out.start, after) or moved]
    is_worse = any(change.rises_by(TOLERATED) for change in changes)
    # A season, a trend or a difference is taken for the sake of the coefficients and their errors.
    is_of_time = after.design.scope.calendar and finding.kind not in ("curvature", "interaction")
    method = after.request.method if after.request.method != model.request.method else None
    if method in ("robust", "quantile"):  # both give up the mean
        others = held_out.change(model, after, unscored=finding.rows)
        if _are_gross(model, finding, others, is_worse):
            return ""
        if not is_worse and min(moved.gain, moved.absolute_gain) < CLEAR_GAIN:
            return f"a {method} fit does not clearly predict better"
    elif method and not is_worse and _is_crowded(after) and moved.gain < CLEAR_GAIN:
        return f"there are few rows for a {method} fit, and it does not clearly predict better"
    elif after.response != model.response and not is_of_time:
        if all(change.serves_most_rows for change in changes):
            return ""
        if not is_worse and moved.gain < (CLEAR_GAIN if _is_crowded(after) else SOME_GAIN):
            return "its remedy changes the response without predicting better"
    if is_worse:
        return "its remedy predicts held-out rows worse"
    widens = after.design.model_width > model.design.model_width
    if widens and not is_of_time and not _earns_its_terms(after, moved):
        return "its remedy adds terms without clearly predicting better"
    return ""


def _is_crowded(model: "Result") -> bool:
    return model.sample.rows < ROWS_PER_COEFFICIENT * model.design.model_width


def _earns_its_terms(after: "Result", moved: HeldOutChange) -> bool:
    """The terms were chosen on these same rows, which flatters their held-out error."""
    if _is_crowded(after) and moved.after > CROWDED_GAIN * moved.before:
        return False
    return moved.gain >= CLEAR_GAIN and moved.absolute_gain >= CLEAR_ABSOLUTE_GAIN


def _are_gross(
    model: "Result", finding: Finding, others: HeldOutChange | None, is_worse: bool
) -> bool:
    """Whether the stray rows spoil the fit of the `others`, so that giving them up is worth it.

    A few, or milder ones, may be a long tail, which new rows will have too. If the others are
    fitted exactly, they obey a rule, and the strays are all that there is to predict.
    """
    fewest = GROUP if is_worse else 1
    if not (others and fewest <= len(finding.rows) <= MOST_STRAY * model.sample.rows):
        return False
    if not 1e-6 * others.before < others.after < (HARMED if is_worse else 1) * others.before:
        return False
    if others.after < SPOILT * others.before:
        return True
    if not finding.shifts:
        return False
    shift = finding.shifts[0]
    smaller, larger = sorted([shift.with_rows, shift.without_rows], key=abs)
    if abs(larger - smaller) < DECISIVE * model.with_se("classical").se[shift.term]:
        return False
    return not is_worse or smaller / larger < 1 / DECISIVE

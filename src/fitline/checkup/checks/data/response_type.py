"""Looks for a response that is no free measurement: yes or no, a count, or piled up at one end."""

from typing import NamedTuple

import numpy as np

from fitline.checkup.checks.data.pictures import histogram
from fitline.checkup.checks.data.symptoms import DISTRIBUTION, SHAPE
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import PATTERNS_FROM, AssumptionCheck, CheckState, Outcome, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.sampling import sample_rows
from fitline.checkup.status import PREDICTIONS, UNCERTAINTY
from fitline.checkup.wording import Remedy
from fitline.estimators.contract import Feature
from fitline.formula.terms import spelled
from fitline.wording import figure, percent

LARGEST_MEDIAN = 10  # of counts; larger ones behave as measurements do
LEAST_SKEW = 0.5
LONGEST_SCALE = 7  # whole numbers from 1 to no more than this may be ratings
CLEAR_Z = 3.3
FEWEST_PILED, LEAST_PILE = 10, 0.02
PILE_RATIO = 4  # to the commonest of its neighbours
NEIGHBOURS = 5
LARGE_PILE = 0.1  # from this share, a pile bends the fit enough to mimic a curve or stray rows


class ResponseType(NamedTuple):
    message: str
    remedy: Remedy
    size: float
    measure: str
    symptoms: tuple[str, ...] = (*SHAPE, *DISTRIBUTION)


class ResponseTypeCheck(AssumptionCheck):
    kind = "response_type"
    heading = "The type of the response"
    assumption = "The response is a free measurement"
    protects = (PREDICTIONS,)
    survives_penalty = True

    def concerns(self, context: CheckContext) -> bool:
        return not context.is_working_model

    def why_not(self, state: CheckState) -> Skipped | None:
        context = state.context
        if any(part.is_call and not part.is_identity for part in context.formula.response.walk()):
            return Skipped("the response is already transformed")
        return None

    def test(self, state: CheckState) -> Outcome:
        context, estimate = state.context, state.context.estimate
        y = state.sample.with_extremes(lambda rows: rows.response)
        values, counts = np.unique(y, return_counts=True)
        is_mean = estimate.supports(Feature.RESIDUAL_CHECKS)
        has_rows = estimate.df_resid >= PATTERNS_FROM and not estimate.exact
        found = None
        if len(values) == 2 and (has_rows or (values.tolist() == [0, 1] and len(y) > 2)):
            found = _two_values(state, values)
        elif len(values) > 2 and is_mean and has_rows:
            found = _counts(state, y) or _pile(context, values, counts)
        if not found:
            return Outcome()
        message = found.message
        if is_mean:
            message += " Average slopes from least squares remain usable"
            is_classical = context.covariance.kind == "classical"
            message += ", given robust errors." if is_classical else "."
        finding = Finding(
            kind=self.kind,
            terms=[context.formula.response.text],
            message=message,
            advice=found.remedy.advice,
            remedy=found.remedy.call,
            evidence=f"{found.measure} {figure(found.size)}",
            size=found.size,
            measure=found.measure,
            harms=[PREDICTIONS, UNCERTAINTY],
        )
        return Outcome(finding, silences=found.symptoms)

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        y = sample_rows(context).with_extremes(lambda rows: rows.response)
        caption = "Least squares expects a response that is free to move either way."
        return histogram(finding.terms[0], y, caption)


def _takes_link(context: CheckContext) -> bool:
    """Whether a logistic or Poisson fit would keep all that this one allows for."""
    formula = context.formula
    return not (formula.instruments or formula.offsets or context.request.options.errors)


def _two_values(state: CheckState, values: np.ndarray) -> ResponseType:
    context, (low, high) = state.context, values
    fitted, slack = state.sample.rows.fitted, 1e-6 * (high - low)
    outside = float(np.mean((fitted < low - slack) | (fitted > high + slack)))
    message = f"`{context.formula.response.text}` is always {low:g} or {high:g}, so "
    message += "a straight line can predict values beyond both, and its spread cannot be equal."
    remedy = Remedy("")
    if _takes_link(context):
        # Two values within 0 to 1 would be taken for proportions.
        text, response = None, context.formula.response
        if low >= 0 and high <= 1 and high - low < 1:
            rest = context.formula.text.partition("~")[2]
            text = f"I({spelled(response)} > {(low + high) / 2:g}) ~{rest}"
        call = context.request.remedy(text, method="logistic")
        remedy = Remedy("For probabilities, fit a logistic model, whose slopes are log odds:", call)
    return ResponseType(message, remedy, outside, "share of fitted values out of range")


def _counts(state: CheckState, y: np.ndarray) -> ResponseType | None:
    """Rounded measurements are whole too, so counts must also crowd against their floor."""
    context, least = state.context, y.min()
    if least < 0 or least > 1 or (y != np.rint(y)).any() or np.median(y) > LARGEST_MEDIAN:
        return None
    if least == 1 and y.max() <= LONGEST_SCALE:
        return None
    capped = np.minimum(y, np.quantile(y, 0.99, method="lower") + LARGEST_MEDIAN)  # against typos
    skew = float(np.mean((capped - capped.mean()) ** 3) / capped.std() ** 3)
    if not skew > LEAST_SKEW:
        return None
    rows, zeros = state.sample.rows, np.mean(y == 0)
    ranks = np.argsort(np.argsort(np.round(np.abs(rows.e), 9), kind="stable"))
    spread_rises = np.corrcoef(ranks, rows.fitted)[0, 1] * len(rows) ** 0.5 > CLEAR_Z
    if not (spread_rises or (zeros >= 0.1 and skew * (len(y) / 6) ** 0.5 > CLEAR_Z)):
        return None
    message = (
        f"`{context.formula.response.text}` looks like a small count (median {np.median(y):g}), so "
        "a straight line can predict below zero, and its spread grows with its mean."
    )
    return ResponseType(message, _poisson(context), skew, "skew")


def _poisson(context: CheckContext) -> Remedy:
    if not _takes_link(context):
        return Remedy("")
    advice = "For predictions, fit a Poisson model, which asks about ratios, not differences:"
    return Remedy(advice, context.request.remedy(method="poisson"))


def _pile(context: CheckContext, values: np.ndarray, counts: np.ndarray) -> ResponseType | None:
    if len(values) <= 2 * NEIGHBOURS:
        return None
    inward = counts if counts[0] >= counts[-1] else counts[::-1]
    pile, at_floor = inward[0], inward is counts
    share = float(pile / counts.sum())
    if pile < FEWEST_PILED or share < LEAST_PILE:
        return None
    # Where people round to fives or tens, an end is just one heap among many.
    if pile < PILE_RATIO * inward[1 : 1 + NEIGHBOURS].max() or pile < inward[1:-1].max():
        return None
    end, side = (values[0], "least") if at_floor else (values[-1], "greatest")
    message = (
        f"`{context.formula.response.text}` is at its {side} value, {end:g}, in {percent(share)} "
        "of the rows, and a straight line runs on past such a limit."
    )
    remedy = Remedy("")
    if share >= 0.5 and at_floor and end == 0:
        remedy = _poisson(context)
    elif share < 0.8 and _takes_link(context) and not context.effects:
        remedy = _quantile(context, share, at_floor)
    symptoms = (*SHAPE, *DISTRIBUTION) if share >= LARGE_PILE else DISTRIBUTION
    return ResponseType(message, remedy, share, "share of rows", symptoms)


def _quantile(context: CheckContext, share: float, at_floor: bool) -> Remedy:
    """The median, or if the pile holds it, a quantile among the free values."""
    if share < 0.5:
        advice = "Compare the median, which a limit disturbs less than the mean:"
        return Remedy(advice, context.request.remedy(method="quantile"))
    q = round((1 + share) / 2 if at_floor else (1 - share) / 2, 2)
    advice = "Compare a quantile that is clear of the limit, in place of the mean:"
    return Remedy(advice, context.request.remedy(method="quantile", q=q))

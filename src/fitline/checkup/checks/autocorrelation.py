"""Looks for residuals that move together from one row to the next."""

import numpy as np
from scipy import special

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.clustering import large_design_effects
from fitline.checkup.context import ALPHA
from fitline.checkup.contract import (
    CheckState,
    Outcome,
    PatternCheck,
    Skipped,
)
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.status import COEFFICIENTS, UNCERTAINTY
from fitline.checkup.wording import Remedy, keep_errors
from fitline.diagnostics.quadratic_forms import ratio_moments
from fitline.estimators.contract import Feature
from fitline.formula.rewriting import with_terms
from fitline.formula.terms import spelled
from fitline.wording import chance

LARGE_CORRELATION = 0.2
FEWEST_PAIRS = 8


class AutocorrelationCheck(PatternCheck):
    kind = "autocorrelation"
    heading = "Errors that run on"
    assumption = "Neighbouring rows are independent"
    protects = (UNCERTAINTY,)

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        if state.context.clusters:
            clustered = large_design_effects(state)
            if clustered and any(name in clustered for name in state.cured.panels):
                return Skipped("neighbouring rows share a group")
        reason = _why_no_order(state.cured)
        return Skipped(reason) if reason else None

    def test(self, state: CheckState) -> Outcome:
        fit, context = state.cured, state.context
        if fit.exact:
            return Outcome()
        rho, p = lag_correlation(fit)
        if not (p < ALPHA and abs(rho) >= LARGE_CORRELATION):
            return Outcome()
        time, errors = context.request.options.time, context.covariance.kind
        order = f"`{time}`" if time else "row order"
        tendency, too = ("follow", "small") if rho > 0 else ("reverse", "large")
        message = (
            f"Each residual tends to {tendency} the one before it in {order} "
            f"(correlation {rho:.2f}). "
        )
        # Clustering on the units of a panel allows for any correlation within them.
        allowed = errors == "HAC" or any(name in context.covariance.cluster for name in fit.panels)
        own_lags = context.formula.own_lags
        if own_lags:  # the lag holds the earlier error, and so is correlated with this one
            allowed = False
            message += (
                f"Beside `{own_lags[0].text}` that biases the coefficients, which no standard "
                "errors can mend."
            )
        elif allowed:
            message += f"The {errors} errors already allow for this."
        else:
            message += f"The {errors} errors assume that it does not, and are probably too {too}."
        remedy = _another_lag(fit) if own_lags else _remedy(fit, allowed)
        finding = Finding(
            kind=self.kind,
            message=message,
            advice=remedy.advice,
            remedy=remedy.call,
            keep_fit=remedy.keeps_fit,
            evidence=f"lag-one correlation against its exact moments: {chance(p)}",
            size=rho,
            measure="lag-one correlation",
            harms=[COEFFICIENTS, UNCERTAINTY] if own_lags else [UNCERTAINTY],
            allowed_for=allowed,
        )
        return Outcome(finding)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.OPENING), ChartKey(View.ORDER)]


def _why_no_order(fit: AuxiliaryFit) -> str:
    """The reason that neighbouring rows cannot be compared; empty if they can."""
    context = fit.context
    if context.estimate.sample.weight_type == "frequency":
        return "the copies of a row have no order in time"
    if context.unclear_time:
        return f"`{context.request.options.time}` does not put the rows in order"
    if reason := context.estimate.why_not(Feature.SERIAL_CHECK):
        return reason
    if len(fit.neighbours[0]) < FEWEST_PAIRS:
        return "several rows share each time" if context.tied else "too few rows are neighbours"
    steps = np.diff(fit.rows.response[: fit.size])
    if not context.request.options.time and ((steps >= 0).all() or (steps <= 0).all()):
        return "the rows are sorted by the response; name a time column if there is one"
    return ""


def lag_correlation(fit: AuxiliaryFit) -> tuple[float, float]:
    """The correlation of neighbours, less what fitting alone gives, and its two-sided p-value.

    As for Durbin and Watson's d, the moments of eᵀAe / eᵀe are exact. A holds ½ for each pair.
    """
    (earlier, later), z, e = fit.neighbours, fit.z, fit.e
    az = np.zeros_like(z)
    az[:, earlier] = z[:, later] / 2
    az[:, later] += z[:, earlier] / 2
    zaz = z @ az.T
    trace = -zaz.trace()
    for codes, share in zip(fit.rows.groups, fit.rows.shares, strict=False):
        trace -= np.sqrt(share[earlier] * share[later]) @ (codes[earlier] == codes[later])
    square_trace = len(earlier) / 2 - 2 * (az**2).sum() + (zaz**2).sum()
    mean, spread = ratio_moments(trace, square_trace, fit.df)
    excess = e[earlier] @ e[later] / fit.rss - mean
    p = 2 * special.ndtr(-abs(excess) / spread) if spread > 1e-6 else 1.0
    return float(np.clip(excess * fit.size / len(earlier), -0.99, 0.99)), float(p)


def _another_lag(fit: AuxiliaryFit) -> Remedy:
    """The nearest lag of the response that reads a value which the terms do not."""
    formula = fit.context.formula
    read = {each for variable in formula.predictors for each in variable.readings()}
    own, k = formula.response.readings(), 1
    while {(name, back + k) for name, back in own} <= read:
        k += 1
    lag = f"lag({spelled(formula.response)}{'' if k == 1 else f', {k}'})"
    return Remedy("Try another lag:", fit.context.request.remedy(with_terms(formula, [lag])))


def _remedy(fit: AuxiliaryFit, allowed: bool) -> Remedy:
    context, panels = fit.context, fit.panels
    options = context.request.options
    if allowed:
        if context.suits_gls and not context.tied and not panels:
            call = context.request.remedy(method="gls", errors="ar1")
            return Remedy("Modelling the correlation may sharpen the estimates:", call)
        return keep_errors(context)
    if panels and panels[0] in [way.name for way in context.clusters or context.effects[:1]]:
        unit = panels[0]
        named = unit in options.cluster or ":" in unit
        call = context.with_errors() if named else context.with_errors(cluster=unit)
        return Remedy(f"Cluster the errors by `{unit}`:", call)
    if options.time:
        return Remedy("Use Newey-West errors:", context.with_errors("HAC"))
    advice = (
        "If the rows are grouped, cluster the errors; if merely sorted, ignore this. If they are "
        "in time order, use Newey-West errors:"
    )
    return Remedy(advice, context.with_errors("HAC"))

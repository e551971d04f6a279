"""Looks for residuals that move together from one period to the next."""

from typing import Any

import numpy as np
from scipy import special

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.clustering import large_design_effects
from fitline.checkup.checks.time.columns import date_in_order
from fitline.checkup.checks.time.series import Series, why_no_order, with_series
from fitline.checkup.checks.time.shared_trend import changes_off_trend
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
from fitline.formula.rewriting import with_terms
from fitline.formula.terms import spelled
from fitline.wording import chance, quoted

LARGE_CORRELATION = 0.2
NEAR_UNIT_ROOT = 0.85  # a correlation from which no standard errors make a trend trustworthy
CHOSEN_CURVE = 1e-4  # the level for a curve that was picked to suit these very residuals
MOST_OWN_LAGS = 3  # past these, one more is a search and no remedy


class AutocorrelationCheck(PatternCheck):
    kind = "autocorrelation"
    heading = "Errors that run on"
    assumption = "Successive errors are independent"
    protects = (UNCERTAINTY,)

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        if not (state.context.in_time or date_in_order(state)):
            return Skipped("the rows are not known to be in time order")
        if "shared_trend" in state.findings:
            return Skipped("the shared trend makes the errors run on")
        missed = state.findings.keys() & {"seasonality", "structural_break"}
        if missed and state.context.estimate.estimator.serial_correlation:
            return Skipped("the fit's own correlation reflects what its terms miss")
        if state.context.clusters:
            clustered = large_design_effects(state)
            if clustered and any(name in clustered for name in state.cured.panels):
                return Skipped("neighbouring rows share a group")
        reason = why_no_order(state.cured)
        return Skipped(reason) if reason else None

    def test(self, state: CheckState) -> Outcome:
        fit, context = state.cured, state.context
        if fit.exact:
            return Outcome()
        explains = ("curvature",) if _curve_is_a_swing(state) else ()
        fit = state.untreated if explains else fit
        rho, p = lag_correlation(fit)
        if not (p < ALPHA and abs(rho) >= LARGE_CORRELATION):
            return Outcome()
        time = context.request.options.time or date_in_order(state)
        errors = context.covariance.kind
        order = f"`{time}`" if time else "row order"
        tendency, too = ("follow", "small") if rho > 0 else ("reverse", "large")
        message = (
            f"Each residual tends to {tendency} the one before it in {order} "
            f"(correlation {rho:.2f}). "
        )
        # Clustering on the units of a panel allows for any correlation within them.
        allowed = errors == "HAC" or any(name in context.covariance.cluster for name in fit.panels)
        own_lags = context.formula.own_lags
        changes = changes_off_trend(fit) if rho >= NEAR_UNIT_ROOT else None
        if own_lags:  # the lag holds the earlier error, and so is correlated with this one
            allowed = False
            message += (
                f"Beside `{own_lags[0].text}` that biases the coefficients, which no standard "
                "errors can mend."
            )
        elif changes:
            allowed = False
            message += "The series may never return to its trend, which no errors allow for."
        elif allowed:
            message += f"The {errors} errors already allow for this."
        else:
            message += f"The {errors} errors assume that it does not, and are probably too {too}."
        if changes:
            advice = "Fit the changes, whose mean is the trend:"
            remedy = Remedy(advice, with_series(context, changes))
        else:
            remedy = _another_lag(fit) if own_lags else _remedy(fit, allowed, time)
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
        return Outcome(finding, cured=fit, explains=explains)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.OPENING), ChartKey(View.ORDER)]


def _curve_is_a_swing(state: CheckState) -> bool:
    """Whether a curve that was found is no more than the long swings of errors that run on."""
    if state.findings.keys() - {"unequal_variance"} != {"curvature"}:
        return False
    bent, straight = state.cured, state.untreated
    if bent.size != straight.size or not np.array_equal(bent.root, straight.root):
        return False
    curved, without = Series.of(bent), Series.of(straight).serial()
    with_curve = curved.serial(without.rho)  # its own ρ would credit it with the swings
    needed = special.chdtri(max(with_curve.rank - without.rank, 1), CHOSEN_CURVE)
    still_runs_on = curved.rho_of(curved.e) >= LARGE_CORRELATION
    return still_runs_on and with_curve.gain_over(without) < needed


def lag_correlation(fit: AuxiliaryFit) -> tuple[float, float]:
    """The correlation of neighbours, less what fitting alone gives, and its two-sided p-value.

    As for Durbin and Watson's d, the moments of eᵀAe / eᵀe are exact. A holds ½ for each pair.
    A correlation too small to matter is not tested, and has a p-value of 1.
    """
    (earlier, later), z, e = fit.neighbours, fit.z, fit.e
    trace = -np.einsum("ij,ij->", z.take(earlier, axis=1), z.take(later, axis=1))
    for codes, share in zip(fit.rows.groups, fit.rows.shares, strict=False):
        trace -= np.sqrt(share[earlier] * share[later]) @ (codes[earlier] == codes[later])
    excess = e[earlier] @ e[later] / fit.rss - trace / fit.df
    rho = float(np.clip(excess * fit.size / len(earlier), -0.99, 0.99))
    if abs(rho) < LARGE_CORRELATION:
        return rho, 1.0
    az = np.zeros_like(z)
    az[:, earlier] = z[:, later] / 2
    az[:, later] += z[:, earlier] / 2
    square_trace = len(earlier) / 2 - 2 * (az**2).sum() + ((z @ az.T) ** 2).sum()
    _, spread = ratio_moments(trace, square_trace, fit.df)
    p = 2 * special.ndtr(-abs(excess) / spread) if spread > 1e-6 else 1.0
    return rho, float(p)


def _another_lag(fit: AuxiliaryFit) -> Remedy:
    """The nearest lag of the response that reads a value which the terms do not."""
    formula = fit.context.formula
    read = {each for variable in formula.predictors for each in variable.readings()}
    own, k = formula.response.readings(), 1
    while {(name, back + k) for name, back in own} <= read:
        k += 1
    if len(formula.own_lags) >= MOST_OWN_LAGS:
        return Remedy("The lags so far have not cured it: look for a season or a missing cause.")
    lag = f"lag({spelled(formula.response)}{'' if k == 1 else f', {k}'})"
    return Remedy("Try another lag:", with_series(fit.context, with_terms(formula, [lag])))


def _remedy(fit: AuxiliaryFit, allowed: bool, time: str | None) -> Remedy:
    context, units = fit.context, fit.context.units
    options = context.request.options
    if allowed:
        is_one_series = options.time and not (context.tied or units or fit.panels)
        if context.suits_gls and is_one_series:
            call = context.request.remedy(method="gls", errors="ar1")
            return Remedy("Modelling the correlation may sharpen the estimates:", call)
        return keep_errors(context)
    if unit := units.name if units and len(units) > 1 else next(iter(fit.panels), None):
        # The user's own clusters stay, since they allow for something else.
        ways = list(dict.fromkeys([unit, *options.cluster]))[:2]
        clustered = context.with_errors(cluster=ways if len(ways) > 1 else unit)
        return Remedy(f"Cluster the errors by {quoted(ways)}:", clustered)
    changes: dict[str, Any] = {} if time == options.time else {"time": time}
    if options.cluster:
        changes["cluster"] = None
    return Remedy("Use Newey-West errors:", context.with_errors("HAC", **changes))

"""Looks for residuals that move together: from one row to the next, or within declared groups."""

import numpy as np
from scipy import special

from fitline.checkup.auxiliary_fit import Trial
from fitline.checkup.context import ALPHA, Case
from fitline.checkup.findings import KEEP_ERRORS, UNCERTAINTY, Finding
from fitline.diagnostics.quadratic_forms import ratio_moments
from fitline.engine.states import GroupSums
from fitline.estimators.contract import Feature
from fitline.numerics.tails import f_p
from fitline.wording import chance, figure, quoted

LARGE_CORRELATION = 0.2
LARGE_DESIGN_EFFECT = 1.44  # errors 20% too small
FEWEST_PAIRS = 8


def why_no_order(trial: Trial) -> str:
    """The reason that neighbouring rows cannot be compared; empty if they can."""
    case = trial.case
    if case.estimate.sample.weight_type == "frequency":
        return "the copies of a row have no order in time"
    if case.unclear_time:
        return f"`{case.request.options.time}` does not put the rows in order"
    if reason := case.estimate.why_not(Feature.SERIAL_CHECK):
        return reason
    if len(trial.neighbours[0]) < FEWEST_PAIRS:
        return "several rows share each time" if case.tied else "too few rows are neighbours"
    steps = np.diff(trial.rows.response[: trial.size])
    if not case.request.options.time and ((steps >= 0).all() or (steps <= 0).all()):
        return "the rows are sorted by the response; name a time column if there is one"
    return ""


def lag_correlation(trial: Trial) -> tuple[float, float]:
    """The correlation of neighbours, less what fitting alone gives, and its two-sided p-value.

    As for Durbin and Watson's d, the moments of eᵀAe / eᵀe are exact. A holds ½ for each pair.
    """
    (earlier, later), z, e = trial.neighbours, trial.z, trial.e
    az = np.zeros_like(z)
    az[:, earlier] = z[:, later] / 2
    az[:, later] += z[:, earlier] / 2
    zaz = z @ az.T
    trace = -zaz.trace()
    for codes, share in zip(trial.rows.groups, trial.rows.shares, strict=False):
        trace -= np.sqrt(share[earlier] * share[later]) @ (codes[earlier] == codes[later])
    square_trace = len(earlier) / 2 - 2 * (az**2).sum() + (zaz**2).sum()
    mean, spread = ratio_moments(trace, square_trace, trial.df)
    excess = e[earlier] @ e[later] / trial.rss - mean
    p = 2 * special.ndtr(-abs(excess) / spread) if spread > 1e-6 else 1.0
    return float(np.clip(excess * trial.size / len(earlier), -0.99, 0.99)), float(p)


def check_autocorrelation(trial: Trial) -> Finding | None:
    if trial.exact:
        return None
    rho, p = lag_correlation(trial)
    if not (p < ALPHA and abs(rho) >= LARGE_CORRELATION):
        return None
    case, time = trial.case, trial.case.request.options.time
    kind, panels = case.covariance.kind, trial.panels
    # Clustering on the units of a panel allows for any correlation within them.
    allowed = kind == "HAC" or any(name in case.covariance.cluster for name in panels)
    message = (
        f"Each residual tends to {'follow' if rho > 0 else 'reverse'} the one before it "
        f"{f'in `{time}`' if time else 'in row order'} (correlation {rho:.2f}). "
    )
    if allowed:
        message += f"The {kind} errors already allow for this."
    else:
        message += f"The {kind} errors assume that it does not, and are probably too "
        message += "small." if rho > 0 else "large."
    if panels and allowed:
        advice, remedy = KEEP_ERRORS, case.keeping_errors()
    elif panels and panels[0] in (case.request.options.cluster or [case.groupings[0].name]):
        advice = f"Cluster the errors by `{panels[0]}`:"
        named = panels[0] in case.request.options.cluster or ":" in panels[0]
        remedy = case.with_errors() if named else case.with_errors(cluster=panels[0])
    elif not allowed:
        advice, remedy = "Use Newey-West errors:", case.with_errors("HAC")
        if not time:
            advice = (
                "If the rows are grouped, cluster the errors; if merely sorted, ignore this. If "
                "they are in time order, use Newey-West errors:"
            )
    elif case.suits_gls and not case.tied:
        advice = "Modelling the correlation may sharpen the estimates:"
        remedy = case.request.remedy(method="gls", errors="ar1")
    else:
        advice, remedy = KEEP_ERRORS, case.keeping_errors()
    return Finding(
        "autocorrelation",
        [],
        [],
        message,
        remedy,
        advice,
        f"lag-one correlation against its exact moments: {chance(p)}",
        rho,
        "lag-one correlation",
        [UNCERTAINTY],
        allowed,
    )


def check_clustering(case: Case, cluster_sums: tuple[GroupSums, ...]) -> Finding | None:
    """One-way analysis of variance of the residuals, on each declared grouping."""
    tests = [_design_effect(case, sums) for sums in cluster_sums]
    found = [
        (effect, correlation, p * len(tests), grouping.name)
        for (effect, correlation, p), grouping in zip(tests, case.clusters, strict=True)
        if p * len(tests) < ALPHA and effect >= LARGE_DESIGN_EFFECT
    ]
    if not found:
        return None
    names, kind = [name for *_, name in found], case.covariance.kind
    effect, correlation, p, _ = max(found)
    allowed = set(names) <= set(case.covariance.cluster)
    message = (
        f"Rows with the same {quoted(names, 'or')} have similar residuals (correlation "
        f"{figure(correlation)}). "
    )
    message += (
        f"The {kind} errors already allow for this."
        if allowed
        else f"The {kind} errors treat them as independent, and may be up to "
        f"{figure(effect**0.5)} times too small."
    )
    return Finding(
        "clustering",
        [],
        names,
        message,
        case.keeping_errors() if allowed else case.with_errors(),
        KEEP_ERRORS if allowed else "Use clustered errors:",
        f"analysis of variance of the residuals: {chance(p)}",
        effect,
        "design effect",
        [UNCERTAINTY],
        allowed,
    )


def _design_effect(case: Case, sums: GroupSums) -> tuple[float, float, float]:
    """1 + (m - 1) ρ, with m the size of a typical row's group; the correlation ρ; and p."""
    sizes, totals = sums.dense().T
    n, groups, df = sizes.sum(), len(sizes), case.estimate.df_resid
    if df <= groups - 1:
        return 1.0, 0.0, 1.0
    mean_part = totals.sum() ** 2 / n
    between = (totals**2 / sizes).sum() - mean_part
    # Σe² is df. Dividing by df - groups, not n - groups, allows for what the fit took out.
    within_df = df - groups + 1
    f = max(between, 0) / (groups - 1) / max((df - mean_part - between) / within_df, 1e-12)
    typical = sizes @ sizes / n
    correlation = (f - 1) / (f - 1 + (n - typical) / (groups - 1))
    p = f_p(f, groups - 1, within_df)
    return float(1 + (typical - 1) * correlation), float(correlation), float(p)

"""Runs the checks in an order that reports a cause and not its symptoms, and sums them up.

A finding needs both a small p-value and an effect large enough to matter.
"""

from typing import NamedTuple

import numpy as np

from fitline.checkup import findings as status
from fitline.checkup.auxiliary_fit import Trial
from fitline.checkup.checks.curvature import bends, check_curvature
from fitline.checkup.checks.dependence import check_autocorrelation, check_clustering, why_no_order
from fitline.checkup.checks.few_clusters import check_few_clusters
from fitline.checkup.checks.identification import check_collinearity, check_instruments, inflations
from fitline.checkup.checks.influence import FEWEST_DF, Suspects, still_outlying
from fitline.checkup.checks.shape import check_shape
from fitline.checkup.checks.variance import check_variance
from fitline.checkup.context import Case
from fitline.checkup.findings import (
    COEFFICIENTS,
    KINDS,
    PREDICTIONS,
    UNCERTAINTY,
    Check,
    Checkup,
    Finding,
)
from fitline.checkup.responses import LOGS, transformed
from fitline.checkup.sampling import Scan, scan
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.covariance import Covariance
from fitline.request import Request
from fitline.wording import counted

PATTERNS_FROM = 8  # residual degrees of freedom
FEW_DF = 100  # below this a check can miss a problem of moderate size

# Each check's assumption, and what it protects.
ASSUMPTIONS = {
    "influence": ("No row steers the fit", [PREDICTIONS, COEFFICIENTS]),
    "curvature": ("The terms follow the shape of the data", [PREDICTIONS, COEFFICIENTS]),
    "unequal_variance": ("Equal spread", [UNCERTAINTY]),
    "autocorrelation": ("Neighbouring rows are independent", [UNCERTAINTY]),
    "clustering": ("Rows in a group are independent", [UNCERTAINTY]),
    "non_normal": ("Roughly normal errors", [UNCERTAINTY]),
    "collinearity": ("Predictors can be told apart", [COEFFICIENTS]),
    "few_clusters": ("Enough clusters bear on each coefficient", [UNCERTAINTY]),
    "weak_instruments": ("Strong instruments", [COEFFICIENTS, UNCERTAINTY]),
    "exogeneity": ("Nothing left out moves with the predictors", [COEFFICIENTS]),
}
PATTERNS = ("curvature", "unequal_variance", "autocorrelation", "clustering", "non_normal")


class Skipped(NamedTuple):
    reason: str
    status: str = status.NOT_APPLICABLE


Outcome = Finding | Skipped | None  # None: it passed
TOO_FEW = Skipped("too few rows to tell", status.TOO_FEW_ROWS)


def check_up(estimate: Estimate, covariance: Covariance, request: Request) -> Checkup:
    case = Case.of(estimate, covariance, request)
    with np.errstate(all="ignore"):
        outcomes = _residual_checks(case) | _design_checks(case)
    findings = [found for kind in KINDS if isinstance(found := outcomes.get(kind), Finding)]
    checks = [_described(kind, outcomes[kind], case) for kind in ASSUMPTIONS if kind in outcomes]
    return Checkup(findings, checks, _verdict(findings, case))


def _design_checks(case: Case) -> dict[str, Outcome]:
    vifs = inflations(case)
    outcomes: dict[str, Outcome] = {
        "collinearity": check_collinearity(case, vifs)
        if len(vifs) > 1
        else Skipped("there are no two predictors to compare"),
        "exogeneity": Skipped("residuals cannot test this", status.UNTESTABLE),
    }
    if case.covariance.cluster:
        outcomes["few_clusters"] = check_few_clusters(case)
    if case.formula.instruments:
        outcomes["weak_instruments"] = check_instruments(case)
    return outcomes


def _residual_checks(case: Case) -> dict[str, Outcome]:
    estimate = case.estimate
    if estimate.df_resid < FEWEST_DF:
        return dict.fromkeys(("influence", *PATTERNS), TOO_FEW)
    if reason := estimate.why_not(Feature.RESIDUAL_CHECKS):
        return dict.fromkeys(("influence", *PATTERNS), Skipped(reason))
    if estimate.exact:
        return dict.fromkeys(("influence", *PATTERNS), Skipped("the fit leaves no residuals"))
    found = scan(case)
    suspects = Suspects(case, found.extremes)
    deletable = Feature.INFLUENCE in estimate.estimator.features
    lone, outliers = (suspects.lone(), suspects.outliers()) if deletable else ([], [])
    strays = sorted({*lone, *outliers})

    def setting_aside(members: list[int]) -> Trial:
        return Trial.of(case, found, found.extremes[np.array(members, int)])

    outcomes: dict[str, Outcome] = dict.fromkeys(PATTERNS, TOO_FEW)
    trial = setting_aside(strays)
    if estimate.df_resid >= PATTERNS_FROM and trial.df >= PATTERNS_FROM / 2:
        outcomes, cured = _pattern_checks(trial, found)
        if strays != lone and _pattern_explains(trial, cured, "non_normal" in _kinds(outcomes)):
            strays = lone
            # The same patterns, measured with the cleared rows back in.
            restored, _ = _pattern_checks(setting_aside(lone), found)
            outcomes = restored if _kinds(restored) == _kinds(outcomes) else outcomes
    if not deletable:
        return outcomes | {"influence": Skipped("this method cannot leave out one row at a time")}
    return outcomes | {"influence": suspects.finding(strays) if strays else None}


def _kinds(outcomes: dict[str, Outcome]) -> set[str]:
    return {kind for kind, outcome in outcomes.items() if isinstance(outcome, Finding)}


def _pattern_explains(untreated: Trial, cured: Trial, heavy_tails: bool) -> bool:
    """Whether a pattern found in the other rows makes those set aside unremarkable."""
    if cured is untreated and not heavy_tails:
        return False
    logged = (trial for _, trial in transformed(untreated, LOGS) if trial.rss < untreated.rss)
    return not (still_outlying(cured, heavy_tails) and all(map(still_outlying, logged)))


def _pattern_checks(untreated: Trial, found: Scan) -> tuple[dict[str, Outcome], Trial]:
    """The outcomes, and the trial with its curve and spread allowed for."""
    case, trial = untreated.case, untreated
    outcomes: dict[str, Outcome] = {}
    if case.numeric or len(case.factors) > 1:
        outcomes["curvature"], trial = check_curvature(trial)
    else:
        outcomes["curvature"] = Skipped("there is no numeric predictor to bend")

    if case.estimate.sample.weight_type == "sampling":
        unneeded = Skipped("errors under sampling weights do not assume it")
        outcomes |= dict.fromkeys(("unequal_variance", "non_normal"), unneeded)
    else:
        outcomes["unequal_variance"], trial = check_variance(trial, untreated)
        if outcomes["unequal_variance"] and isinstance(outcomes["curvature"], Finding):
            # A few noisy rows can look like a bend, until they are given less weight.
            weighted = untreated.divided_by(untreated.root / trial.root)
            if not bends(weighted):
                outcomes["curvature"], trial = None, weighted
        outcomes["non_normal"] = (
            Skipped("unequal spread hides the shape of the errors")
            if outcomes["unequal_variance"]
            else check_shape(trial, untreated)
        )

    clustering = check_clustering(case, found.cluster_sums)
    absorbed = {grouping.name for grouping in case.effects}
    if not case.clusters:
        outcomes["clustering"] = Skipped("no groups were declared")
    elif all(grouping.name in absorbed for grouping in case.clusters):
        outcomes["clustering"] = Skipped("the groups' own effects are absorbed")
    else:
        outcomes["clustering"] = clustering

    if clustering and set(clustering.terms) & set(trial.panels):
        outcomes["autocorrelation"] = Skipped("neighbouring rows share a group")
    elif reason := why_no_order(trial):
        outcomes["autocorrelation"] = Skipped(reason)
    else:
        outcomes["autocorrelation"] = check_autocorrelation(trial)
    return outcomes, trial


def _described(kind: str, outcome: Outcome, case: Case) -> Check:
    title, protects = ASSUMPTIONS[kind]
    if kind == "exogeneity" and case.formula.instruments:
        title = "Nothing left out moves with the instruments"
    if isinstance(outcome, Skipped):
        return Check(kind, title, outcome.status, outcome.reason, protects)
    if outcome is not None:
        detail = "found, and allowed for" if outcome.allowed_for else "found"
        return Check(kind, title, status.FOUND, detail, protects)
    weak = case.estimate.df_resid < FEW_DF and kind in PATTERNS
    detail = "only a large problem would show" if weak else "no sign of a problem that matters"
    return Check(kind, title, status.PASSED, detail, protects)


def _verdict(findings: list[Finding], case: Case) -> str:
    df = case.estimate.df_resid
    allowed = sum(finding.allowed_for for finding in findings)
    if not findings:
        summary = "Nothing found."
    elif allowed == len(findings):
        summary = f"{counted(allowed, 'finding')}, which the standard errors already allow for."
    else:
        summary = f"{counted(len(findings) - allowed, 'finding')} to look into"
        summary += f", and {allowed} that the standard errors allow for." if allowed else "."
    if df > 0 and case.estimate.exact:
        return f"{summary} The fit leaves no residuals to check."
    if df < PATTERNS_FROM:
        return f"{summary} There are too few rows to tell whether the residuals hold a pattern."
    if df < FEW_DF and not findings:
        return f"{summary} With so few rows, only a large problem would show."
    return summary

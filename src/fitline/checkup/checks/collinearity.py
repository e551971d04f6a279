"""Looks for coefficients that overlapping predictors can barely pin down."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import (
    AssumptionCheck,
    CheckState,
    Outcome,
    Skipped,
)
from fitline.checkup.findings import Finding
from fitline.checkup.plots import TermPlot
from fitline.checkup.status import COEFFICIENTS
from fitline.checkup.wording import MOST_TERMS, Remedy
from fitline.diagnostics.collinearity import Collinearity
from fitline.engine import Reducer
from fitline.estimators.contract import Feature
from fitline.estimators.linear import linear_model
from fitline.formula.terms import Term, term_name
from fitline.inference.tests.wald import joint_test
from fitline.numerics.triangular import lengths
from fitline.wording import chance, figure, listed, quoted

LARGE_VIF = 10
POWER_ROWS = 500  # on which a column is recognised as a power of another


class CollinearityCheck(AssumptionCheck):
    kind = "collinearity"
    heading = "Overlapping predictors"
    assumption = "Predictors can be told apart"
    protects = (COEFFICIENTS,)

    def test(self, state: CheckState) -> Outcome | Skipped:
        vifs = inflations(state.context)
        if len(vifs) < 2:
            return Skipped("there are no two predictors to compare")
        large = _beyond_chance(state.context, vifs)
        if large and (powers := _held_powers(state)):
            vifs = inflations(state.context, powers)
            large = _beyond_chance(state.context, vifs)
        if large and state.context.is_working_model:
            large = _without_working_weights(state.context, large)
        if not large:
            return Outcome()
        # Of those that tie but for rounding error, the last in the formula is named.
        worst = max(reversed(large), key=lambda term: np.float32(vifs[term]))
        names, remedy = [term_name(term) for term in large], _remedy(state.context, large)
        sizes = listed(f"{figure(vifs[term])} for `{term_name(term)}`" for term in large)
        finding = Finding(
            kind=self.kind,
            terms=names[:MOST_TERMS],
            message=_message(names, vifs[worst]),
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"VIF {sizes}",
            size=vifs[worst],
            measure="VIF",
            harms=[COEFFICIENTS],
        )
        return Outcome(finding)

    def plot(self, finding: Finding, context: CheckContext) -> TermPlot:
        return TermPlot(
            title="Variance inflation",
            measure="variance inflation factor",
            ratios={term_name(term): vif for term, vif in inflations(context).items()},
            limit=LARGE_VIF,
            caption=f"Past the dashed line at {LARGE_VIF}, the other terms nearly reproduce "
            "this one.",
        )


def inflations(context: CheckContext, powers: Mapping[str, str] | None = None) -> dict[Term, float]:
    """Each predictor's VIF per column, on the terms that do not share its variables.

    So a variable's own powers and interactions never count against it, nor are they judged.
    `powers` names the columns that hold a power of another. Endogenous terms never count either,
    since their first stage is built from the other terms.
    """
    overlap, base = Collinearity(context.estimate), powers or {}
    endogenous = context.formula.endogenous
    instrumented = {j for coded, own in overlap.places if coded.term in endogenous for j in own}
    places = [
        (coded.term, own, {base.get(name, name) for v in coded.term for name in v.ingredients()})
        for coded, own in overlap.places
    ]
    holding: dict[str, list[int]] = {}
    for _, own, names in places:
        for name in names:
            holding.setdefault(name, []).extend(own)
    found, seen = {}, set[str]()
    for term, own, names in sorted(places, key=lambda p: (len(p[0]), p[0][0].operator != "column")):
        if not (names <= seen or (len(term) > 1 and names & seen)):
            relatives = sorted({j for name in names for j in holding[name]} | instrumented)
            log_vif, df = overlap.inflation(own, relatives)
            found[term] = float(np.exp(log_vif / df))
        seen |= names
    return {term: vif for term, vif in found.items() if term not in endogenous}


def _held_powers(state: CheckState) -> dict[str, str]:
    """Each column that is an exact square or cubic of another predictor, with that one's name."""
    context = state.context
    if not (context.estimate.supports(Feature.RESIDUAL_CHECKS) or context.is_working_model):
        return {}
    places = [j for j, variable in enumerate(context.numeric) if variable.operator == "column"]
    names = [min(context.numeric[j].ingredients()) for j in places]
    values = state.sample.rows.values[places]
    values = values[:, :: -(-values.shape[1] // POWER_ROWS)]
    values = values - values.mean(axis=1, keepdims=True)
    values /= np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-300)
    found: dict[str, str] = {}
    for name, x in zip(names, values, strict=True):
        if name in found or len(np.unique(x)) <= 5:  # a cubic passes through any few values
            continue
        basis = np.linalg.qr(np.vander(x, 4, increasing=True))[0]
        parts = values @ basis
        bent, left = (parts[:, 2:] ** 2).sum(axis=1), ((values - parts @ basis.T) ** 2).sum(axis=1)
        for j in np.flatnonzero((left < 1e-5 * bent) & (bent > 1e-18)):
            found[names[j]] = name
    return found


def _beyond_chance(context: CheckContext, vifs: dict[Term, float]) -> list[Term]:
    """The terms of large VIF, less those that chance explains with nearly as many columns as rows.

    Among unrelated normal predictors, 1/VIF is beta distributed.
    """
    large = [term for term, vif in vifs.items() if vif >= LARGE_VIF]
    if not large:
        return []
    estimate = context.estimate
    others = max(len(estimate.solution.coef) - 1 - estimate.design.intercept, 1)
    df = (estimate.df_resid + 1) * _evenness(context)
    by_chance = special.betaincinv(df / 2, others / 2, ALPHA / 10 / len(vifs))
    return [term for term in large if 1 / vifs[term] < by_chance]


def _without_working_weights(context: CheckContext, terms: list[Term]) -> list[Term]:
    """Those that overlap in the rows themselves. A steep fit's weights make any terms seem to."""
    rows = replace(context.estimate.stream, steps=())
    vifs = inflations(replace(context, estimate=linear_model(rows, context.request.options)))
    return [term for term in terms if vifs.get(term, np.inf) >= LARGE_VIF / 2]


def _message(names: list[str], vif: float) -> str:
    if len(names) > 1:
        subject = (
            f"{quoted(names)} carry nearly the same information as other terms, so their separate "
            "coefficients are unstable: errors are up to"
        )
    else:
        subject = (
            f"`{names[0]}` carries nearly the same information as other terms, so its "
            "coefficient is unstable: its error is"
        )
    return (
        f"{subject} {figure(vif**0.5)} times as large as without the overlap. Predictions within "
        "the data's range are unharmed."
    )


def _remedy(context: CheckContext, terms: list[Term]) -> Remedy:
    """A joint test comes first. Leaving a term out is never advised: it may be a needed control."""
    advice, options = "Judge them together", context.request.options
    if len(terms) == 1:
        advice = "Judge it together with the terms that it overlaps"
    elif np.isfinite(p := _joint_p(context, terms)):
        advice += f": the test that all are zero gives {chance(p)}"
    # The folds that choose a ridge penalty can follow only one grouping, or time.
    if context.plain and len(options.cluster) + bool(options.time) < 2:
        advice += ". If you need steady weights and no p-values, ridge gives them:"
        return Remedy(advice, context.request.remedy(method="ridge"))
    return Remedy(f"{advice}.")


def _joint_p(context: CheckContext, terms: list[Term]) -> float:
    """Wald's test under the fit's own errors."""
    estimate, solution = context.estimate, context.estimate.solution
    own = [j for coded, at in Collinearity(estimate).places if coded.term in terms for j in at]
    sizes = lengths(solution.bread_factor[own], axis=1)
    directions, r = np.linalg.qr(solution.bread_factor[own].T / sizes)
    distances = np.linalg.solve(r.T, solution.coef[own] / sizes) / estimate.sigma
    return joint_test(context.covariance, directions, distances).p


def _evenness(context: CheckContext) -> float:
    """Kish's (Σw)² / (n Σw²): uneven weights make the rows count for fewer."""
    sample, reader = context.estimate.sample, context.estimate.stream.reader
    if sample.weight_type in (None, "frequency"):
        return 1.0
    screen, total = reader.screen, sample.weight_total
    squares = reader.fold(
        Reducer(lambda kept: ((np.asarray(screen.weights_of(kept)) / total) ** 2).sum())
    )
    return float(1 / (sample.n * squares))

"""Looks for coefficients that the predictors or the instruments can barely pin down."""

import numpy as np
from scipy import special

from fitline.checkup.context import ALPHA, Case
from fitline.checkup.findings import COEFFICIENTS, UNCERTAINTY, Finding
from fitline.diagnostics.collinearity import Collinearity
from fitline.engine import Reducer
from fitline.formula.rewriting import reduced_form, spelled_term, with_terms
from fitline.formula.terms import Term, term_name
from fitline.inference.tests.instruments import instrument_strengths
from fitline.wording import figure, listed, quoted

LARGE_VIF = 10
WEAK_F = 10
MOST_TERMS = 20  # named in a finding


def inflations(case: Case) -> dict[Term, float]:
    """Each predictor's VIF per column, on the terms that do not share its variables.

    So a variable's own powers and interactions never count against it, nor are they judged.
    """
    overlap = Collinearity(case.estimate)
    places = [
        (coded.term, own, {name for variable in coded.term for name in variable.columns()})
        for coded, own in overlap.places
    ]
    holding: dict[str, list[int]] = {}
    for _, own, names in places:
        for name in names:
            holding.setdefault(name, []).extend(own)
    found, seen = {}, set[str]()
    for term, own, names in sorted(places, key=lambda p: (len(p[0]), p[0][0].operator != "column")):
        if not (names <= seen or (len(term) > 1 and names & seen)):
            relatives = sorted({j for name in names for j in holding[name]})
            log_vif, df = overlap.inflation(own, relatives)
            found[term] = float(np.exp(log_vif / df))
        seen |= names
    return {term: vif for term, vif in found.items() if term not in case.formula.endogenous}


def check_collinearity(case: Case, vifs: dict[Term, float]) -> Finding | None:
    """Overlap that chance would give, with nearly as many columns as rows, is passed over."""
    large = [term for term, vif in vifs.items() if vif >= LARGE_VIF]
    if large:
        # Among unrelated normal predictors, 1/VIF is beta distributed.
        estimate = case.estimate
        others = max(len(estimate.solution.coef) - 1 - estimate.design.intercept, 1)
        df = (estimate.df_resid + 1) * _evenness(case)
        by_chance = special.betaincinv(df / 2, others / 2, ALPHA / 10 / len(vifs))
        large = [term for term in large if 1 / vifs[term] < by_chance]
    if not large:
        return None
    worst = max(reversed(large), key=lambda term: np.float32(vifs[term]))
    names, vif = [term_name(term) for term in large], vifs[worst]
    subject = (
        f"{quoted(names)} carry nearly the same information as other terms, so their separate "
        "coefficients are unstable: errors are up to"
        if len(names) > 1
        else f"`{names[0]}` carries nearly the same information as other terms, so its "
        "coefficient is unstable: its error is"
    )
    message = (
        f"{subject} {figure(vif**0.5)} times as large as without the overlap. Predictions within "
        "the data's range are unharmed."
    )
    options = case.request.options
    if case.plain and len(options.cluster) + bool(options.time) < 2:  # folds can follow only one
        advice = (
            "Test them jointly or combine them. Ridge steadies them, but cannot say which matters:"
        )
        remedy = case.request.remedy(method="ridge")
    else:
        advice = f"Test them jointly, combine them, or leave out `{term_name(worst)}`:"
        remedy = case.request.remedy(with_terms(case.formula, [], [spelled_term(worst)]))
    evidence = "VIF " + listed(f"{figure(vifs[term])} for `{term_name(term)}`" for term in large)
    return Finding(
        "collinearity",
        [],
        names[:MOST_TERMS],
        message,
        remedy,
        advice,
        evidence,
        vif,
        "VIF",
        [COEFFICIENTS],
    )


def _evenness(case: Case) -> float:
    """Kish's (Σw)² / (n Σw²): uneven weights make the rows count for fewer."""
    sample, reader = case.estimate.sample, case.estimate.stream.reader
    if sample.weight_type in (None, "frequency"):
        return 1.0
    screen, total = reader.screen, sample.weight_total
    squares = reader.fold(
        Reducer(lambda kept: ((np.asarray(screen.weights_of(kept)) / total) ** 2).sum())
    )
    return float(1 / (sample.n * squares))


def check_instruments(case: Case) -> Finding | None:
    """Judged under the fit's own errors. An F that they cannot give is no sign of strength."""
    tests = instrument_strengths(case.estimate, case.request.options)
    measure = "first-stage F" if len(tests) == 1 else "conditional F"
    weak = {name: test.statistic for name, test in tests.items() if test.statistic < WEAK_F}
    untested = [name for name, test in tests.items() if np.isnan(test.statistic)]
    if not (weak or untested):
        return None
    least = min(weak.values(), default=np.nan)
    if weak:
        apart = "" if len(tests) == 1 else " apart from the other endogenous terms"
        message = (
            f"The instruments say little about {quoted(weak)}{apart} ({measure} {figure(least)}, "
            f"under {WEAK_F}). The estimate leans toward that of least squares, and its interval "
            "cannot be trusted."
        )
        evidence = listed(f"{figure(f)} for `{name}`" for name, f in weak.items())
    else:
        message = (
            f"The instruments' strength for {quoted(untested)} cannot be tested under these "
            "errors: there are too few clusters or periods for so many instruments, or an "
            "instrument rests on a single one. If they are weak, the interval cannot be trusted."
        )
        evidence = f"undefined for {quoted(untested)}"
    return Finding(
        "weak_instruments",
        [],
        (list(weak) or untested)[:MOST_TERMS],
        message,
        case.request.remedy(reduced_form(case.formula)),
        "A test of the instruments in the reduced form is a valid test of no effect, however weak "
        "they are:",
        f"{measure} {evidence}",
        least,
        measure,
        [COEFFICIENTS, UNCERTAINTY],
    )

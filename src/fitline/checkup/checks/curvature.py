"""Looks for a curve that the terms miss, and for the simplest change that takes it out."""

from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import LEAST_ONE_MINUS_H, AuxiliaryFit
from fitline.checkup.context import ALPHA
from fitline.checkup.contract import CheckState, Outcome, PatternCheck, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.respecification import (
    FITTED,
    LARGE_SHARE,
    Respecification,
    highest_power,
    respecifications,
)
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS
from fitline.checkup.wording import Remedy
from fitline.formula.rewriting import with_response, with_terms
from fitline.numerics.tails import f_p
from fitline.wording import chance, listed, percent

MOST_CHANGES = 4
BATCH = 16  # predictors whose powers are held at once


class Nonlinearity(NamedTuple):
    p: float
    place: int  # among the numeric predictors, or FITTED


class CurvatureCheck(PatternCheck):
    kind = "curvature"
    heading = "A missed curve"
    assumption = "The terms follow the shape of the data"
    protects = (PREDICTIONS, COEFFICIENTS)
    survives_penalty = True
    suits_working_model = True

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        if not state.context.numeric and len(state.context.factors) < 2:
            return Skipped("there is no numeric predictor to bend")
        return None

    def test(self, state: CheckState) -> Outcome:
        fit = state.cured
        found = nonlinearities(fit)
        changes = _forward_selection(fit, found)
        if not changes:
            return Outcome()
        cured = changes[-1].fit
        changes.sort(key=lambda change: (len(change.terms), change.terms))
        share, remedy = 1 - cured.rss / fit.rss, _remedy(fit, cured, changes)
        error = "squared Pearson residuals" if state.context.is_working_model else "squared error"
        finding = Finding(
            kind=self.kind,
            terms=list(dict.fromkeys(term for change in changes for term in change.terms)),
            message=f"The fit misses {listed(change.missed for change in changes)}, worth "
            f"{percent(share)} of its {error}, so it predicts too high in some places and "
            "too low in others.",
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"added powers, by classical and robust tests: {chance(found[0].p)}",
            size=share,
            measure="partial R²",
            harms=[PREDICTIONS, COEFFICIENTS],
        )
        return Outcome(finding, cured=cured)

    def charts(self, finding: Finding) -> list[ChartKey]:
        against = [ChartKey(View.RESIDUAL_AGAINST, term) for term in finding.terms]
        return [*against, ChartKey(View.RESIDUALS)]


def _forward_selection(fit: AuxiliaryFit, found: list[Nonlinearity]) -> list[Respecification]:
    """Makes the change of least BIC again and again, until no nonlinearity is left."""
    changes, treated = list[Respecification](), set[int]()
    while found and len(changes) < MOST_CHANGES:
        places = [nonlinearity.place for nonlinearity in found[:3]]
        options = [(place, change) for place in places for change in respecifications(fit, place)]
        if not options:
            break
        place, change = min(options, key=lambda option: _cost(option[1].fit))
        changes.append(change)
        if change.is_curve:
            treated.add(place)
        fit = change.fit
        found = [left for left in nonlinearities(fit) if left.place not in treated]
    return changes


def _remedy(fit: AuxiliaryFit, cured: AuxiliaryFit, changes: list[Respecification]) -> Remedy:
    """The changes to the terms, unless a logged response does better alone."""
    formula, request = fit.context.formula, fit.context.request
    for function, logged in transformed(fit, LOGS):
        if _cost(logged) < _cost(cured) and not nonlinearities(logged):
            advice = f"Try the log of `{formula.response.text}`, {CAUTION}:"
            return Remedy(advice, request.remedy(with_response(formula, function)))
    added = [term for change in changes for term in change.added]
    removed = [term for change in changes for term in change.removed]
    advice = f"Try {listed(change.words for change in changes)}:"
    return Remedy(advice, request.remedy(with_terms(formula, added, removed)))


def nonlinearities(fit: AuxiliaryFit) -> list[Nonlinearity]:
    """Where an added square and cube are clear and large enough to matter, clearest first.

    On the fitted values this is Ramsey's RESET. The classical and the HC2 test must both reject,
    after Bonferroni's correction.
    """
    if fit.exact:
        return []
    values = fit.rows.values
    places = list(range(len(values)))
    if fit.context.plain and len(fit.context.formula.predictors) > 1:
        values, places = np.vstack([values, fit.rows.fitted]), [*places, FITTED]
    found, tests = [], 0
    for start in range(0, len(values), BATCH):
        powers = _new_powers(fit, values[start : start + BATCH])
        counts, gains = powers.any(axis=2).sum(axis=0), ((powers @ fit.e) ** 2).sum(axis=0)
        tests += int(np.count_nonzero(counts))
        for j in np.flatnonzero(gains >= LARGE_SHARE * fit.rss):
            df = fit.df - counts[j]
            f = gains[j] / counts[j] / (max(fit.rss - gains[j], 1e-15 * fit.rss) / df)
            if (p := f_p(f, counts[j], df)) < ALPHA:
                own = powers[:, j][powers[:, j].any(axis=1)]
                found.append(Nonlinearity(max(p, _robust_p(fit, own)), places[start + j]))
    return sorted(Nonlinearity(p * tests, place) for p, place in found if p * tests < ALPHA)


def _new_powers(fit: AuxiliaryFit, values: np.ndarray) -> np.ndarray:
    """Each variable's square and cube, made orthonormal to the model; zero if it has them."""
    x = fit.scaled(values)
    raised, powers = x, list[np.ndarray]()
    for _ in range(2, highest_power(fit) + 1):
        raised = raised * x
        weighted = fit.weighted(raised)
        new = fit.unexplained(weighted)[:, : fit.size]
        for lower in powers:
            new -= lower * _dots(lower, new)
        raw = weighted[:, : fit.size]
        size, before = _dots(new, new), _dots(raw, raw)
        powers.append(new * np.where(size > 1e-12 * before, size**-0.5, 0))
    return np.array(powers)


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)[:, None]


def _robust_p(fit: AuxiliaryFit, added: np.ndarray) -> float:
    """The Wald test of orthonormal added columns under HC2, widened for dependent rows.

    `wald_test` would need a whole fit and a pass over the rows for each candidate.
    """
    gains = added @ fit.e
    one_minus_h = np.maximum(1 - fit.leverage - (added**2).sum(axis=0), LEAST_ONE_MINUS_H)
    scores = added * (fit.e - gains @ added) / np.sqrt(one_minus_h)
    meat = scores @ scores.T + 1e-15 * fit.rss / fit.size * np.eye(len(added))
    wald = gains @ np.linalg.solve(meat, gains) / fit.dependence(gains @ scores)
    return float(f_p(wald / len(added), len(added), fit.df - len(added)))


def _cost(fit: AuxiliaryFit) -> float:
    """BIC, except that with many rows each column must still explain 1% of what is left."""
    penalty = max(np.log(fit.size), fit.size / 100)
    return fit.size * np.log(max(fit.rss, 1e-18)) - penalty * fit.df

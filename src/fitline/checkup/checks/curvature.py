"""Looks for a curve that the terms miss, and for the simplest change that takes it out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.case_deletion import LARGE_COOK
from fitline.checkup.checks.interaction import strongest_interaction
from fitline.checkup.checks.shape.added_columns import added_p, cost, richer_p
from fitline.checkup.checks.shape.logs import LoggedModel, logged_model
from fitline.checkup.context import ALPHA
from fitline.checkup.contract import CheckState, Outcome, PatternCheck, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.respecification import (
    FITTED,
    LARGE_SHARE,
    Respecification,
    free_shapes,
    highest_power,
    respecifications,
)
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS
from fitline.checkup.wording import Remedy
from fitline.formula.rewriting import with_terms
from fitline.numerics.tails import f_p
from fitline.request import Change
from fitline.wording import chance, figure, listed, percent

MOST_CHANGES = 4
BINS = 12  # of equal width, in which a shape of any kind is first looked for
BATCH = 16  # predictors whose powers are held at once
MOST_TESTED = 64  # predictors, since each costs a projection on all the others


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
        found = nonlinearities(fit) or _other_shapes(fit)
        bent = bool(found) or _rests_on_a_row(fit)
        if not bent and not _has_long_upper_tail(fit):
            return Outcome()
        changes = _forward_selection(fit, found)
        cured = changes[-1].fit if changes else fit
        crossed = strongest_interaction(fit)
        rival = crossed[1].fit if crossed else fit
        logs = logged_model(fit)
        if (
            logs
            and (bent or logs.places)
            and cost(logs.fit) < min(cost(cured), cost(rival))
            and (logs.is_clear or (changes and not nonlinearities(logs.fit)))
        ):
            return Outcome(self._in_logs(fit, logs), cured=logs.fit)
        if not changes:
            return Outcome()
        # A product of related predictors mimics their squares.
        if cost(rival) < cost(cured) and all(one.place == FITTED for one in nonlinearities(rival)):
            return Outcome()
        changes.sort(key=lambda change: (len(change.terms), change.terms))
        share, remedy = 1 - cured.rss / fit.rss, _remedy(state, changes)
        error = "squared Pearson residuals" if state.context.is_working_model else "squared error"
        finding = Finding(
            kind=self.kind,
            terms=list(dict.fromkeys(term for change in changes for term in change.terms)),
            message=f"The fit misses {listed(change.missed for change in changes)}, worth "
            f"{percent(share)} of its {error}, so it predicts too high in some places and "
            "too low in others.",
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"added terms, by classical and robust tests: {chance(found[0].p)}",
            size=share,
            measure="partial R²",
            harms=[PREDICTIONS, COEFFICIENTS],
        )
        return Outcome(finding, cured=cured)

    def _in_logs(self, fit: AuxiliaryFit, logs: LoggedModel) -> Finding:
        remedy = _logs_remedy(fit, logs)
        response, share = (
            logs.fit.context.formula.response.text,
            -np.expm1(-logs.gain / logs.fit.size),
        )
        return Finding(
            kind=self.kind,
            terms=logs.terms,
            message=f"`{response}` changes by ratios, not by equal steps, so a straight fit leans "
            f"on its largest values. On a like scale, logs leave {percent(share)} less squared "
            "error.",
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"Box-Cox: twice the log-likelihood rises by {figure(logs.gain)}",
            size=float(share),
            measure="partial R²",
            harms=[PREDICTIONS, COEFFICIENTS],
        )

    def charts(self, finding: Finding) -> list[ChartKey]:
        against = [ChartKey(View.RESIDUAL_AGAINST, term) for term in finding.terms]
        return [*against, ChartKey(View.RESIDUALS)]


def _forward_selection(
    fit: AuxiliaryFit, found: list[Nonlinearity], logged: Sequence[int] = ()
) -> list[Respecification]:
    """Treats the predictor whose change has least BIC, until no nonlinearity is left."""
    changes, treated = list[Respecification](), {FITTED, *logged}
    while len(changes) < MOST_CHANGES:
        places = [one.place for one in found if one.place not in treated][:3]
        options = [(place, change) for place in places for change in respecifications(fit, place)]
        if not options:
            break
        options.sort(key=lambda option: np.float32(cost(option[1].fit)))
        place = options[0][0]
        own = [change for at, change in options if at == place]
        if fit.context.in_time:  # BIC takes rows for independent, and rewards following a wander
            own.sort(key=lambda change: not change.is_square)
        change, found = _first_cure(place, own)
        changes.append(change)
        if change.is_curve:
            treated.add(place)
        fit = change.fit
    return changes


def _first_cure(
    place: int, changes: list[Respecification]
) -> tuple[Respecification, list[Nonlinearity]]:
    """The first change that leaves this predictor no curve, or else the first; and what is left."""
    for change in changes[:MOST_CHANGES]:
        left = nonlinearities(change.fit)
        if all(one.place != place for one in left):
            return change, left
    return changes[0], nonlinearities(changes[0].fit)


def _logs_remedy(fit: AuxiliaryFit, logs: LoggedModel) -> Remedy:
    """The logs, and a cure for any curve that they leave. No predictor gets both."""
    found = nonlinearities(logs.fit)
    changes = _forward_selection(logs.fit, found, logs.places)
    bent = [fit.context.numeric[one.place].text for one in found if one.place in logs.places]
    if bent and (fewer := logged_model(fit, unlogged=bent)):
        curves = _forward_selection(fewer.fit, nonlinearities(fewer.fit), fewer.places)
        if curves and cost(curves[-1].fit) < cost(changes[-1].fit if changes else logs.fit):
            return fewer.remedy(curves)
    return logs.remedy(changes)


def _rests_on_a_row(fit: AuxiliaryFit) -> bool:
    """Whether some Cook's distance is large. A curve through such rows fails the robust test."""
    if fit.exact:
        return False
    h = fit.leverage[fit.informative]
    return bool((fit.standardised**2 * h / (1 - h) >= LARGE_COOK * max(len(fit.z), 1)).any())


def _has_long_upper_tail(fit: AuxiliaryFit) -> bool:
    """Such a tail can drown a curve that is plain in logs."""
    return not fit.exact and bool(np.mean(fit.standardised**2 * fit.standardised) >= 1)


def _other_shapes(fit: AuxiliaryFit) -> list[Nonlinearity]:
    """Shapes that no cubic follows, such as waves, or codes that act as levels.

    A spline or a factor is fitted only where the residuals' means differ between bins.
    """
    if fit.exact or not fit.context.has_constant or fit.df < 2 * BINS:
        return []
    found, tests, root = [], len(fit.rows.values), fit.root[: fit.size]
    for place, x in enumerate(fit.scaled(fit.rows.values)[:, : fit.size]):
        bins = ((x - x.min()) / (np.ptp(x) or 1) * (BINS - 1) + 0.501).astype(int)
        weights = np.bincount(bins, root**2)
        between = (np.bincount(bins, root * fit.e)[weights > 0] ** 2 / weights[weights > 0]).sum()
        if between < max(2 * LARGE_SHARE, BINS / fit.df) * fit.rss:
            continue
        for change in free_shapes(fit, place):
            p = 2 * tests * richer_p(fit, change.fit)
            if p < ALPHA / 5 and cost(change.fit) < cost(fit):
                found.append(Nonlinearity(p, place))
    return sorted(found)


def _remedy(state: CheckState, changes: list[Respecification]) -> Remedy:
    """A curve that was found once a season or a step was allowed for is added along with it."""
    formula, request = state.context.formula, state.context.request
    added = [term for change in changes for term in change.added]
    removed = [term for change in changes for term in change.removed]
    advice, options = f"Try {listed(change.words for change in changes)}", {}
    for kind, words in (("seasonality", "the season"), ("structural_break", "the step")):
        earlier = state.findings[kind].remedy if kind in state.findings else None
        if isinstance(earlier, Change) and (text := earlier.formula):
            main_end = formula.main_end + len(text) - len(formula.text)
            formula, options = replace(formula, text=text, main_end=main_end), {**earlier.options}
            advice += f", along with {words}"
            break
    return Remedy(f"{advice}:", request.remedy(with_terms(formula, added, removed), **options))


def nonlinearities(fit: AuxiliaryFit) -> list[Nonlinearity]:
    """Where an added square and cube are clear and large enough to matter, clearest first.

    On the fitted values this is Ramsey's RESET. The classical and the HC2 test must both reject,
    after Bonferroni's correction.
    """
    if fit.exact:
        return []
    places = _likeliest_bent(fit)
    values, tests = fit.rows.values[places], len(fit.rows.values) - len(places)
    if fit.context.plain and len(fit.context.formula.predictors) > 1:
        values, places = np.vstack([values, fit.rows.fitted]), [*places, FITTED]
    found = []
    for start in range(0, len(values), BATCH):
        powers = _new_powers(fit, values[start : start + BATCH])
        counts, gains = powers.any(axis=2).sum(axis=0), ((powers @ fit.e) ** 2).sum(axis=0)
        tests += int(np.count_nonzero(counts))
        for j in np.flatnonzero(gains >= LARGE_SHARE * fit.rss):
            df = fit.df - counts[j]
            f = gains[j] / counts[j] / (max(fit.rss - gains[j], 1e-15 * fit.rss) / df)
            if f_p(f, counts[j], df) < ALPHA:
                own = powers[:, j][powers[:, j].any(axis=1)]
                found.append(Nonlinearity(added_p(fit, own), places[start + j]))
    return sorted(Nonlinearity(p * tests, place) for p, place in found if p * tests < ALPHA)


def _likeliest_bent(fit: AuxiliaryFit) -> list[int]:
    """Every predictor; or of very many, those whose own powers match the residuals best."""
    if len(fit.rows.values) <= MOST_TESTED:
        return list(range(len(fit.rows.values)))
    root, matches = fit.root[: fit.size], []
    for values in fit.rows.values:
        x = fit.scaled(values)[: fit.size]
        powers = np.array([root, root * x, root * x * x, root * x * x * x])
        matches.append((powers @ fit.e) @ np.linalg.pinv(powers @ powers.T) @ (powers @ fit.e))
    order = np.argsort(-np.array(matches, np.float32), kind="stable")
    return sorted(order[:MOST_TESTED].tolist())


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

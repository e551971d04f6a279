"""Looks for a bend that the terms miss, and for the simplest change that takes it out."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import LEAST_ROOM, Trial
from fitline.checkup.context import ALPHA
from fitline.checkup.findings import COEFFICIENTS, PREDICTIONS, Finding
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.formula.expressions import Expression
from fitline.formula.rewriting import power, spelled, with_response, with_terms
from fitline.numerics.tails import f_p
from fitline.wording import chance, listed, percent, quoted

LARGE_SHARE = 0.02  # the partial R² of a bend that matters
CUBE_FROM = 30  # residual degrees of freedom
MOST_CURES = 4
BATCH = 16  # predictors whose powers are held at once
FITTED = -1  # stands for the fitted values among the places of the predictors


class Bend(NamedTuple):
    p: float
    place: int


class Cure(NamedTuple):
    trial: Trial
    terms: list[str]  # the predictors that it concerns
    words: str  # what it adds
    added: list[str]
    removed: list[str]

    @property
    def is_curve(self) -> bool:
        return len(self.terms) == 1 and self.added != ["1"]

    @property
    def missed(self) -> str:
        return f"a curve in `{self.terms[0]}`" if self.is_curve else self.words


def check_curvature(trial: Trial) -> tuple[Finding | None, Trial]:
    """The finding, and the trial with its cure."""
    cured, found = trial, bends(trial)
    if not found:
        return None, trial
    p, cures, treated = found[0].p, list[Cure](), set[int]()
    while found and len(cures) < MOST_CURES:
        options = [(bend, cure) for bend in found[:3] for cure in _cures(cured, bend.place)]
        if not options:
            break
        bend, cure = min(options, key=lambda option: _cost(option[1].trial))
        cures.append(cure)
        if cure.is_curve:
            treated.add(bend.place)
        cured = cure.trial
        found = [bend for bend in bends(cured) if bend.place not in treated]
    if not cures:
        return None, trial

    cures.sort(key=lambda cure: (len(cure.terms), cure.terms))
    case, share = trial.case, 1 - cured.rss / trial.rss
    terms = list(dict.fromkeys(term for cure in cures for term in cure.terms))
    formula = with_terms(
        case.formula,
        [term for cure in cures for term in cure.added],
        [term for cure in cures for term in cure.removed],
    )
    advice = f"Try {listed(cure.words for cure in cures)}:"
    for function, logged in transformed(trial, LOGS):
        if _cost(logged) < _cost(cured) and not bends(logged):
            formula = with_response(case.formula, function)
            advice = f"Try the log of `{case.formula.response.text}`, {CAUTION}:"
    message = (
        f"The fit misses {listed(cure.missed for cure in cures)}, worth {percent(share)} of its "
        "squared error, so it predicts too high in some places and too low in others."
    )
    finding = Finding(
        "curvature",
        [],
        terms,
        message,
        case.request.remedy(formula),
        advice,
        f"added powers, by classical and robust tests: {chance(p)}",
        share,
        "partial R²",
        [PREDICTIONS, COEFFICIENTS],
    )
    return finding, cured


def bends(trial: Trial) -> list[Bend]:
    """Where a square and cube are clear by both tests and large enough to matter, best first."""
    values = trial.rows.values
    places = list(range(len(values)))
    if trial.case.plain and len(trial.case.formula.predictors) > 1:
        values, places = np.vstack([values, trial.rows.fitted]), [*places, FITTED]
    found, tests = [], 0
    for start in range(0, 0 if trial.exact else len(values), BATCH):
        powers = _new_powers(trial, values[start : start + BATCH])
        counts, gains = powers.any(axis=2).sum(axis=0), ((powers @ trial.e) ** 2).sum(axis=0)
        tests += int(np.count_nonzero(counts))
        for j in np.flatnonzero(gains >= LARGE_SHARE * trial.rss):
            df = trial.df - counts[j]
            f = gains[j] / counts[j] / (max(trial.rss - gains[j], 1e-15 * trial.rss) / df)
            if (p := f_p(f, counts[j], df)) < ALPHA:
                own = powers[:, j][powers[:, j].any(axis=1)]
                found.append(Bend(max(p, _robust_p(trial, own)), places[start + j]))
    return sorted(Bend(p * tests, place) for p, place in found if p * tests < ALPHA)


def _new_powers(trial: Trial, values: np.ndarray) -> np.ndarray:
    """Each variable's square and cube, made orthonormal to the model; zero if it has them."""
    x = trial.scaled(values)
    raised, powers = x, list[np.ndarray]()
    for _ in range(1 + (trial.df >= CUBE_FROM)):
        raised = raised * x
        weighted = trial.weighted(raised)
        new = trial.unexplained(weighted)[:, : trial.size]
        for lower in powers:
            new -= lower * _dots(lower, new)
        size, before = _dots(new, new), _dots(*[weighted[:, : trial.size]] * 2)
        powers.append(new * np.where(size > 1e-12 * before, size**-0.5, 0))
    return np.array(powers)


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)[:, None]


def _robust_p(trial: Trial, added: np.ndarray) -> float:
    """The Wald test of orthonormal added columns under HC2, widened for dependent rows."""
    gains = added @ trial.e
    one_minus_h = np.maximum(1 - trial.leverage - (added**2).sum(axis=0), LEAST_ROOM)
    scores = added * (trial.e - gains @ added) / np.sqrt(one_minus_h)
    meat = scores @ scores.T + 1e-15 * trial.rss / trial.size * np.eye(len(added))
    wald = gains @ np.linalg.solve(meat, gains) / trial.dependence(gains @ scores)
    return float(f_p(wald / len(added), len(added), trial.df - len(added)))


def _cost(trial: Trial) -> float:
    """BIC, except that with many rows each column must still explain 1% of what is left."""
    penalty = max(np.log(trial.size), trial.size / 100)
    return trial.size * np.log(max(trial.rss, 1e-18)) - penalty * trial.df


def _cures(trial: Trial, place: int) -> Iterator[Cure]:
    if place == FITTED:
        return _interaction(trial)
    variable, values = trial.case.numeric[place], trial.rows.values[place]
    makers = [_powers, *([_logarithm, _splines] if trial.case.has_constant else [_intercept])]
    return chain(*(make(trial, variable, values) for make in makers))


def _intercept(trial: Trial, variable: Expression, values: np.ndarray) -> Iterator[Cure]:
    richer = trial.adding(np.ones((1, len(values))))
    if richer.df < trial.df - 0.5:
        yield Cure(richer, [variable.text], "an intercept", ["1"], [])


def _powers(trial: Trial, variable: Expression, values: np.ndarray) -> Iterator[Cure]:
    """A square and a cubic, with whichever lower powers the model lacks."""
    x, name, added = trial.scaled(values)[None], variable.text, list[str]()
    for exponent in range(1, 3 + (trial.df >= CUBE_FROM)):
        richer = trial.adding(x**exponent)
        if richer.df < trial.df - 0.5:
            trial, added = richer, [*added, power(variable, exponent)]
            if exponent > 1:
                words = f"a {'square' if exponent == 2 else 'cubic'} of `{name}`"
                yield Cure(trial, [name], words, added, [])


def _logarithm(trial: Trial, variable: Expression, values: np.ndarray) -> Iterator[Cure]:
    """The log in place of a column that stands alone in the formula."""
    case, name, own = trial.case, variable.text, spelled(variable)
    alone = _replaceable(trial, variable) == [own] and name in case.estimate.names
    if not (alone and case.plain and variable.operator == "column" and case.formula.intercept):
        return
    if values.min() > 0 and (trial.whole or case.least(variable) > 0):
        logs = trial.scaled(np.log(values))[None]
        swapped = trial.dropping(case.estimate.names.index(name)).adding(logs)
        yield Cure(swapped, [name], f"the log of `{name}`", [f"log({own})"], [own])


def _splines(trial: Trial, variable: Expression, values: np.ndarray) -> Iterator[Cure]:
    """The span of ns(x, df), as truncated cubes: ns itself takes too long to import."""
    x, name = trial.scaled(values), variable.text
    distinct, removed = len(np.unique(x[: trial.size])), _replaceable(trial, variable)
    for df in (4, 8):
        knots = np.quantile(x[: trial.size], np.linspace(0, 1, df + 1))[:, None]
        if trial.df >= 8 * df and distinct > 2 * df and (knots[1:] > knots[:-1]).all():
            cubes = np.maximum(x - knots, 0) ** 3
            pieces = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1])
            spline = trial.adding(np.vstack([x, pieces[:-1] - pieces[-1]]))
            call = f"ns({spelled(variable)}, df={df})"
            yield Cure(spline, [name], f"a spline of `{name}`", [call], removed)


def _replaceable(trial: Trial, variable: Expression) -> list[str]:
    """The terms made from this variable's columns, unless one of them is an interaction."""
    columns = set(variable.columns())
    family = [t for t in trial.case.formula.terms if any(set(v.columns()) == columns for v in t)]
    return [spelled(term[0]) for term in family] if all(len(t) == 1 for t in family) else []


def _interaction(trial: Trial) -> Iterator[Cure]:
    """The product of two predictors that best matches the residuals."""
    case, rows = trial.case, trial.rows
    variables = [*case.numeric, *case.factors]
    parts = [*rows.values[:, None], *(codes == np.unique(codes)[:, None] for codes in rows.levels)]
    if len(parts) < 2:
        return
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    features = trial.scaled(np.vstack(parts).astype(float))
    own, root = features[:, : trial.size], trial.root[: trial.size]
    sizes = (own * root) ** 2 @ (own**2).T
    match = (own * (root * trial.e) @ own.T) ** 2 / np.maximum(sizes, 1e-300)
    match[owners[:, None] >= owners] = -1
    first, second = owners[list(np.unravel_index(match.argmax(), match.shape))]
    products = features[owners == first, None] * features[owners == second]
    richer = trial.adding(products.reshape(-1, len(rows)))
    if richer.rss < (1 - LARGE_SHARE / 2) * trial.rss:
        pair = variables[first], variables[second]
        names = [variable.text for variable in pair]
        term = ":".join(power(variable, 1) for variable in pair)
        yield Cure(richer, names, f"an interaction of {quoted(names)}", [term], [])

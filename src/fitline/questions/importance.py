"""Each variable's Shapley share of R²: what it adds, averaged over every order of entry.

A term enters once all its variables have, so an interaction's gain is shared among them. All the
regressions are read off the fit's triangular factor, and need no rows.
"""

from collections.abc import Iterator
from math import comb
from numbers import Integral
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.numerics.factor import Factor
from fitline.numerics.triangular import lengths
from fitline.questions.answers import table

MOST_EXACT = 15  # variables
MOST_COLUMNS = 1_000
MOST_ENTRIES = 2_000_000  # of the factors held at once
DEPENDENT = 1e-9  # the share of a column's length below which what is left is rounding error
INDEPENDENT = 1e-4  # the share above which no singular values are needed to tell
ABSORBED = "(absorbed effects)"


class Players(NamedTuple):
    names: list[str]
    needs: np.ndarray  # variables × columns: which variables each column is made of


def importance(estimate: Estimate, seed: int) -> pl.DataFrame:
    """The largest share first. Absorbed effects enter before every variable."""
    estimate.require(Feature.R_SQUARED)
    if estimate.design.formula.instruments:
        raise FitlineError(
            "With instruments the sums of squares do not add up, so R² has no shares."
        )
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise FitlineError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if (columns := estimate.design.model_width - 1) > MOST_COLUMNS:
        raise FitlineError(
            f"The fit has {columns:,} columns, and importance takes {MOST_COLUMNS:,} at most. "
            "Absorb any factor of many levels, as in y ~ x | firm."
        )
    solution = estimate.solution
    total = estimate.absorbed.total_length if estimate.absorbed else solution.total_length
    if not total > 0:
        raise FitlineError("The response is constant, so there is no R² to share.")
    (names, needs), r = _players(estimate.design), _centred_factor(estimate, total)
    if len(names) <= MOST_EXACT:
        found = {"share": _exact_shares(r, needs)}
    else:
        found = _sampled_shares(r, needs, int(seed))
    if estimate.absorbed:
        names = [*names, ABSORBED]
        first = {"share": 1 - (solution.residual_length / total) ** 2 - r[:, -1] @ r[:, -1]}
        found = {name: np.append(own, first.get(name, 0.0)) for name, own in found.items()}
    order = np.argsort(-found["share"], kind="stable")
    variables = pl.Series("variable", [names[at] for at in order], pl.String)
    return table([variables], {name: own[order] for name, own in found.items()}, ())


def _players(design: Design) -> Players:
    """x, log(x) and poly(x, 2) are one variable. So is I(a / b), unless a and b are variables."""
    alone = {n for v in design.formula.predictors if len(own := _parts(v)) == 1 for n in own}
    composites: dict[frozenset[str], str] = {}
    spans: dict[str, list[int]] = {}
    for term in design.terms:
        for variable in (coding.variable for coding in term.codings):
            parts = _parts(variable)
            if not (parts and parts <= alone):
                parts = {composites.setdefault(frozenset(parts), variable.text)}
            for name in sorted(parts):
                spans.setdefault(name, []).extend(column - 1 for column in term.span)
    needs = np.zeros((len(spans), design.model_width - 1), bool)
    for row, span in zip(needs, spans.values(), strict=True):
        row[span] = True
    return Players(list(spans), needs)


def _parts(variable: Expression) -> set[str]:
    """Its columns, whatever their lags. A trend, a season or a part of a date is its own."""
    if variable.function.multipliers(variable):
        return _parts(variable.operands[0])
    if any(part.function.moves_in_time for part in variable.walk()):
        return set(variable.columns()) or variable.ingredients()
    filled = {f"missing({name})": name for name in variable.columns()}
    return {filled.get(name, name) for name in variable.ingredients()}


def _centred_factor(estimate: Estimate, total: float) -> np.ndarray:
    """The predictors with length 1, then the fitted values over the total, less any constant."""
    solution = estimate.solution
    r = solution.r[:, [*range(1, estimate.design.model_width), -1]]
    sizes = np.append(lengths(r[:, :-1]) if r.size else np.zeros(r.shape[1] - 1), total)
    if estimate.absorbed:  # a column that is wholly absorbed is left as the solver's error
        parts = sum(np.abs(effect.parts).max(axis=0) for effect in estimate.effects)
        noise = 1e-8 * np.asarray(parts)[: len(sizes) - 1] * estimate.sample.weight_total**0.5
        sizes[:-1][sizes[:-1] < noise] = 0
    if solution.constant is not None:
        r = r - np.outer(solution.constant, solution.constant @ r)
    return r / np.where(sizes > 0, sizes, np.inf)


def _exact_shares(r: np.ndarray, needs: np.ndarray) -> np.ndarray:
    """Σ over the subsets S without j of (R²(S + j) - R²(S)) / (p C(p - 1, |S|))."""
    count = len(needs)
    order = np.argsort(-needs.sum(axis=1), kind="stable")  # wide ones first, while subsets are few
    masks = (1 << np.arange(count)) @ needs[order]
    columns = np.argsort(masks, kind="stable")
    r2 = np.zeros(1 << count)
    square = np.pad(r[:, [*columns, -1]], [(0, max(r.shape[1] - len(r), 0)), (0, 0)])
    first = np.zeros(1, int), _triangular(square[None]), np.zeros(1)
    for subsets, explained in _subsets(masks[columns], count, 0, *first):
        r2[subsets] = explained
    subsets, shares = np.arange(1 << count), np.zeros(count)
    sizes = (subsets[:, None] >> np.arange(count) & 1).sum(axis=1)
    weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    for j, place in enumerate(order):
        without = subsets[subsets >> j & 1 == 0]
        shares[place] = (r2[without | 1 << j] - r2[without]) @ weights[sizes[without]]
    return shares


def _subsets(
    masks: np.ndarray, count: int, j: int, subsets: np.ndarray, r: np.ndarray, r2: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """R² of each way to complete these subsets of the first j variables.

    r holds a triangle for each subset: what it leaves unexplained of the later columns and of the
    response.
    """
    if j == count:
        yield subsets, r2
        return
    if r.size > MOST_ENTRIES and len(r) > 1:
        for half in np.array_split(np.arange(len(r)), 2):
            yield from _subsets(masks, count, j, subsets[half], r[half], r2[half])
        return
    own, joined = int((masks < 2 << j).sum()), subsets | 1 << j
    later, gain = _after_entering(r, joined[:, None] & masks[:own] == masks[:own])
    both = np.concatenate([_triangular(r[..., own:]), later])
    state = np.append(subsets, joined), both, np.append(r2, r2 + gain)
    yield from _subsets(masks[own:], count, j + 1, *state)


def _after_entering(r: np.ndarray, enters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors of the later columns, once the marked first ones enter, and the gains in R²."""
    own = enters.shape[1]
    if enters.all() and (np.abs(r.diagonal(axis1=1, axis2=2)[:, :own]) > INDEPENDENT).all():
        return r[:, own:, own:], (r[:, :own, -1] ** 2).sum(axis=1)
    # In a triangle, the first columns reach only the first rows.
    directions, sizes, _ = np.linalg.svd(r[:, :own, :own] * enters[:, None])
    directions = directions * (sizes > DEPENDENT)[:, None]
    later = r[..., own:].copy()
    explained = directions.mT @ later[:, :own]
    later[:, :own] -= directions @ explained
    return _triangular(later), (explained[..., -1] ** 2).sum(axis=1)


def _triangular(columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _sampled_shares(r: np.ndarray, needs: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The mean over random orders, each with its reverse, and the error of that mean."""
    count, width = needs.shape
    factor, random = Factor(r, np.full(width + 1, DEPENDENT)), np.random.default_rng(seed)

    def gains(ranks: np.ndarray) -> np.ndarray:
        entries = np.where(needs, ranks[:, None], -1).max(axis=0)
        fitted = factor.regress(on=np.argsort(entries, kind="stable"))
        return np.bincount(entries[fitted.columns], fitted.effects**2, count)[ranks]

    orders = (random.permutation(count) for _ in range(int(np.clip(5e8 / width**3, 20, 1000))))
    draws = np.array([gains(ranks) + gains(count - 1 - ranks) for ranks in orders]) / 2
    return {"share": draws.mean(axis=0), "std_error": draws.std(axis=0, ddof=1) / len(draws) ** 0.5}

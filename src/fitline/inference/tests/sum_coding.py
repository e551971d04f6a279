"""The coefficients that sum coding would give, as combinations of those that were fitted.

A factor's columns split into their mean over its levels and their deviations from that mean. A
term's columns then split into pure effects, one for each set of factors that deviate. Under sum
coding each effect belongs to one term, while under any other it leaks into the term's margins.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from fitline.design.coding import CodedTerm, Coding
from fitline.design.design import INTERCEPT, Design
from fitline.exceptions import FitlineError
from fitline.formula.terms import Term, term_name


def sum_coded(design: Design) -> dict[str, np.ndarray]:
    """For each term, H such that H b = 0 says that its sum-coded coefficients are all zero."""
    width = design.model_width
    effects: dict[Term, np.ndarray] = {(): np.eye(1, width)}
    owned: dict[str, list[Term]] = {INTERCEPT: [()]} if design.intercept else {}
    for term in design.terms:
        owned[term.name] = []
        for effect, weights, leaked in _pure_effects(term):
            effects.setdefault(effect, np.zeros((len(weights), width)))[:, term.span] = weights
            if not leaked:
                owned[term.name].append(effect)
    covered = {(), *(effect for own in owned.values() for effect in own)}
    for effect in effects:
        if effect not in covered and not _is_absorbed(effect, design):
            raise FitlineError(
                f"Without the term `{term_name(effect)}` the model itself depends on how its "
                "factors are coded, so it has no type 3 sums of squares. Add it, or use type 2."
            )
    return {
        name: np.vstack([np.empty((0, width)), *map(effects.__getitem__, own)])[:, design.reported]
        for name, own in owned.items()
    }


def _pure_effects(term: CodedTerm) -> Iterator[tuple[Term, np.ndarray, bool]]:
    """Each effect, its weights on the term's coefficients, and whether it is only a leak."""
    if not term.width:
        return
    for parts in product(*map(_parts, term.codings)):
        variables, weights, leaks = zip(*parts, strict=True)
        yield sum(variables, ()), reduce(np.kron, weights[::-1]), any(leaks)


def _parts(coding: Coding) -> list[tuple[Term, np.ndarray, bool]]:
    """Splits one variable: a number stays whole, and a factor becomes deviations and a mean."""
    if coding.columns_of is None:
        return [((coding.variable,), np.eye(coding.width), False)]
    levels = len(coding.columns_of)
    by_level = np.array(coding.columns(np.arange(levels)), float).T
    mean = by_level.mean(axis=0, keepdims=True)
    parts: list[tuple[Term, np.ndarray, bool]] = []
    if levels > 1:
        parts.append(((coding.variable,), by_level[:-1] - mean, False))
    if not coding.sums_to_zero:
        parts.append(((), mean, coding.width < levels))
    return parts


def _is_absorbed(effect: Term, design: Design) -> bool:
    columns = {name for variable in effect for name in variable.ingredients()}
    return all(variable.text in design.levels for variable in effect) and any(
        columns <= set(absorbed) for absorbed in design.formula.absorbed
    )

"""Keeps the baseline that a formula asks for, or says why it could not be kept.

By R's rules the factor in `treated:C(t, baseline=5)` keeps every level. If absorbed effects then
make one of those columns redundant, the last would be left out, and would become the baseline.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fitline.design.coding import CodedTerm
from fitline.design.design import Design
from fitline.design.stream import Stream
from fitline.design.terms.contract import function_of
from fitline.estimators.estimate import Estimate
from fitline.notes import Note, Topic
from fitline.numerics.triangular import lengths
from fitline.wording import quoted


def unused_baselines(design: Design) -> Iterator[tuple[CodedTerm, str]]:
    """Each term in which a factor names a baseline and yet keeps every level, and that factor."""
    for term in design.terms:
        for coding in term.codings:
            variable = coding.variable
            named = function_of(variable).names_baseline(variable)
            if named and coding.width == len(design.levels[variable.text]):
                yield term, variable.text


def keeping_baselines(stream: Stream, fit: Callable[[Stream], Estimate]) -> Estimate:
    """Where a term must lose a level, it loses its baseline. The fitted values do not change."""
    estimate = fit(stream)
    for name, factor in [(term.name, factor) for term, factor in unused_baselines(stream.design)]:
        design = estimate.design
        (term,) = (term for term in design.terms if term.name == name)
        if np.isin(term.span, estimate.solution.columns).all():
            continue
        rebased = replace(stream.design, rebased=(*design.rebased, (name, factor)))
        other = fit(replace(stream, design=rebased))
        if other.n_parameters == estimate.n_parameters:
            estimate = other
    return estimate


def moved_baselines(estimate: Estimate) -> dict[str, list[str]]:
    """By term, the columns whose loss shifts the term's other coefficients off their baseline."""
    design, solution = estimate.design, estimate.solution
    sizes, moved = lengths(solution.r), dict[str, list[str]]()
    for relation in solution.dependencies:
        column = int(np.flatnonzero(relation)[-1])
        term = next((term for term in design.terms if column in term.span), None)
        if term is None or not any(function_of(v).names_baseline(v) for v in term.term):
            continue
        shares = np.abs(relation * sizes / relation[column])[term.start : column]
        # A column that the effects absorb whole is rounding error, and so are its shares.
        if (shares > 1e-6 * sizes[term.span].max()).any():
            moved.setdefault(term.name, []).append(design.names[column])
    return moved


def unused_baseline_notes(design: Design) -> list[Note]:
    notes = [
        f"The baseline of `{factor}` is not used in `{term.name}`, where each level has a "
        "coefficient of its own. To hold one level at zero, write i(g, ref=...) or "
        "i(g, x, ref=...)."
        for term, factor in unused_baselines(design)
    ]
    return [Note(Topic.METHOD, text) for text in notes]


def moved_baseline_notes(estimate: Estimate) -> list[Note]:
    notes = [
        f"The coefficients of `{name}` are not differences from its baseline alone: the rows "
        f"cannot determine them all, so {quoted(columns)} had to be held at zero too. Choose a "
        "baseline that can be compared with the rest, or name every level to hold, as in "
        "i(g, ref=[a, b])."
        for name, columns in moved_baselines(estimate).items()
    ]
    return [Note(Topic.LEFT_OUT_TERMS, text) for text in notes]

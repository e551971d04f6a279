"""Chooses a formula's terms: the best model of each size, and then the best size."""

from collections.abc import Sequence
from dataclasses import replace
from math import pi

import numpy as np

from fitline.design.coding import CodedTerm
from fitline.design.design import Design
from fitline.design.folds import Dependence, Folds, validation_folds
from fitline.design.stream import Stream
from fitline.engine import Reducer
from fitline.engine.threads import single_blas
from fitline.estimators.estimate import Estimate
from fitline.estimators.linear import linear_model
from fitline.exceptions import DataError, FitlineError
from fitline.formula.rewriting import spelled_term
from fitline.formula.terms import spelled
from fitline.numerics.factor import Factor
from fitline.numerics.triangular import lengths
from fitline.options import Options
from fitline.request.selection import BestOfSize, Selection
from fitline.selection.fold_products import NOISE, FoldProducts, can_sum, whole_factor
from fitline.selection.stepwise import CandidateTerm
from fitline.selection.subsets import ROUNDING, Subset, best_subsets, columns_of

WIDEST = 1_000  # columns
MOST_FOLDS = 100  # each takes a search of its own


def choose_terms(
    stream: Stream, options: Options, criterion: str, folds: int | str, seed: int
) -> Selection:
    """The search takes one least-squares fit, and one more pass for the folds."""
    design = stream.design
    _require_searchable(design)
    try:
        estimate = linear_model(stream, options)
    except DataError as refusal:
        if stream.reader.table.n_rows >= design.model_width:
            raise
        raise DataError(f"{refusal} The lasso chooses among more terms than rows.") from None
    terms, candidates = _candidates(design)
    n, whole, manner = estimate.sample.n, whole_factor(estimate), ""
    with single_blas.held():
        subsets, exact = best_subsets(whole, candidates, design.intercept, n)
        # A model that passes through every row would win by default.
        fixed = estimate.n_parameters - len(estimate.solution.coef) + design.intercept
        subsets = [own for own in subsets if not own.size or fixed + own.size < n]
        total = whole.regress(on=range(design.intercept)).residual_length
        if criterion == "cv":
            rows = Dependence.of([options], bool(design.scope.calendar), design.formula.absorbed)
            dealt = validation_folds(estimate.stream.reader, folds, seed, rows)
            scores = _held_out_rmse(estimate, dealt, candidates, subsets)
            manner = f"{len(dealt.held_out):,} folds {dealt.manner}"
        else:
            scores = _information(estimate, criterion, subsets, fixed, total)
    slack = NOISE * scores[0] if criterion == "cv" else 0.0
    chosen = subsets[int(np.argmax(scores <= scores.min() + slack))]
    models = tuple(
        BestOfSize(own.size, tuple(terms[t] for t in own.terms), _r2(own, subsets[0]), float(score))
        for own, score in zip(subsets, scores, strict=True)
    )
    about = design.text, criterion, len(terms), estimate.sample.rows, exact
    return Selection(*about, models, chosen.size, manner, folds, seed)


def _r2(subset: Subset, empty: Subset) -> float:
    return 1 - subset.rss / empty.rss if empty.rss else np.nan


def _require_searchable(design: Design) -> None:
    formula = design.formula
    if formula.endogenous:
        raise FitlineError(
            "select cannot choose among the terms of a model with instruments: the best fit is not "
            "the least biased one."
        )
    if design.levels and not (formula.intercept or formula.absorbed):
        raise FitlineError(
            "select needs the intercept in a model with factors, since otherwise a factor's "
            "columns depend on which others are kept."
        )
    if design.model_width - 1 > WIDEST:
        raise DataError(
            f"The terms have {design.model_width - 1:,} columns, and select takes at most "
            f"{WIDEST:,}. The lasso chooses among more."
        )


def _candidates(design: Design) -> tuple[list[str], list[CandidateTerm]]:
    """Each typed term as it is spelled, and what it needs: every term that lies within it.

    The indicator of a filled column goes with the first term that uses the column.
    """
    typed = set(replace(design, preparation=None).formula.terms)
    terms = [term for term in design.terms if term.term in typed]
    columns = [list(term.span) for term in terms]
    variables = [set(term.term) for term in terms]
    needs = [{at for at, other in enumerate(variables) if other < own} for own in variables]
    for indicator in (term for term in design.terms if term.term not in typed):
        first, *others = (at for at, term in enumerate(terms) if _reads(term) & _reads(indicator))
        columns[first] += indicator.span
        for at in others:
            needs[at] |= {first, *needs[first]}
    candidates = [
        CandidateTerm(np.array(own, int), frozenset(needed))
        for own, needed in zip(columns, needs, strict=True)
    ]
    return [spelled_term(term.term) for term in terms], candidates


def _reads(term: CodedTerm) -> set[str]:
    return {name for variable in term.term for name in variable.columns()}


def _information(
    estimate: Estimate, criterion: str, subsets: Sequence[Subset], fixed: int, total: float
) -> np.ndarray:
    """n (log(2π RSS/n) + 1) - Σ log w, plus 2 or log n for each parameter, σ among them."""
    n, by_precision = estimate.sample.n, estimate.sample.weight_type == "precision"
    log_weights = estimate.fold(Reducer(estimate.estimator.block_likelihood)) if by_precision else 0
    shares = np.maximum([own.rss for own in subsets], ROUNDING) / estimate.sample.typical_weight
    deviances = n * (np.log(2 * pi * shares / n) + 2 * np.log(total or 1) + 1) - log_weights
    parameters = np.array([fixed + own.size + 1 for own in subsets])
    return deviances + parameters * (2 if criterion == "aic" else np.log(n))


def _held_out_rmse(
    estimate: Estimate, folds: Folds, candidates: Sequence[CandidateTerm], subsets: Sequence[Subset]
) -> np.ndarray:
    """The error at each size, where each fold's training rows find their own best of that size."""
    if len(folds.held_out) > MOST_FOLDS or not can_sum(estimate, folds):
        raise FitlineError(
            f"{len(folds.held_out):,} folds are too many for select, which searches again in each. "
            "Use fewer, or the criterion bic."
        )
    summed = FoldProducts.of(estimate, estimate.stream.having(folds.columns), folds)
    intercept, errors, weights = estimate.design.intercept, [], []
    for training, held_out, weight in summed.factors():
        found, _ = best_subsets(training, candidates, intercept, estimate.sample.n)
        own = [
            _error(training, held_out, intercept, columns_of(candidates, s.terms)) for s in found
        ]
        places = np.searchsorted([s.size for s in found], [s.size for s in subsets], "right") - 1
        errors.append(np.take(own, places))
        weights.append(weight)
    if not errors:
        raise DataError("Cross-validation needs rows in at least 2 folds, and these fall in 1.")
    return lengths(np.array(errors)) / np.sqrt(sum(weights))


def _error(training: Factor, held_out: Factor, intercept: bool, columns: list[int]) -> float:
    fit = training.regress(on=[*range(intercept), *columns])
    return float(lengths(held_out.r @ fit.residual_combination))


def chosen_formula(design: Design, selection: Selection) -> str:
    formula = design.formula
    kept = [*selection.terms, *map(spelled, formula.offsets)]
    right = " + ".join(kept if formula.intercept else ["0", *kept]) or "1"
    return f"{spelled(formula.response)} ~ {right}{formula.text[formula.main_end :]}"


def narrowed(stream: Stream, selection: Selection) -> Stream:
    """The same rows with the chosen terms alone."""
    whole = stream.design
    design = replace(whole, text=chosen_formula(whole, selection), dot=(), preparation=None)
    if preparation := whole.preparation:
        used = {name for term in design.terms for name in _reads(term)}
        indicated = tuple(name for name in preparation.indicated if name in used)
        design = replace(design, preparation=replace(preparation, indicated=indicated))
    return replace(stream, design=design)

"""How to put coefficients of different units on one axis.

A slope is drawn for a rise of two standard deviations of its column, and a level as it is. One
slope alone, or levels alone, keep their own units. The axis reaches at least half the response's
standard deviation, or 0.5 in log odds or log rate.

A fit other than plain least squares or a penalised one takes one more pass for the deviations. Once
saved, it uses its columns as the method weighed them, and the axis has no numbers. A wide sparse
fit keeps no deviations, and is drawn raw.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fitline.design.coding import CodedTerm
from fitline.design.design import Design
from fitline.design.terms.contract import function_of
from fitline.estimators.contract import IDENTITY
from fitline.estimators.estimate import Estimate
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.inference.statistics import column_spreads, factor_holds_spreads
from fitline.numerics.triangular import lengths

LINK_REACH = 0.5  # on the scale of a link: an odds ratio or rate ratio of 1.65


@dataclass(frozen=True)
class EffectScale:
    """A coefficient times its step is an effect that can be compared with the others.

    A level's step is 1. A number's is two standard deviations, which is the step from 0 to 1 of
    an indicator that splits the rows in half.
    """

    steps: Mapping[str, float]
    reach: float  # a moderate effect, which an axis must cover so that small ones look small
    pieces: frozenset[str]  # columns whose effects offset one another, as those of x and x² do
    step_name: str = "2 standard deviations"  # empty if the steps are known only in proportion


def scale_of(estimate: Estimate) -> EffectScale:
    """It takes a pass over the rows, unless the factor holds the columns' own spreads."""
    if not (estimate.source or factor_holds_spreads(estimate)):
        return _in_proportion(estimate)
    design = estimate.design
    deviations = column_spreads(estimate) / estimate.sample.weight_total**0.5
    reach = deviations[-1] / 2 if estimate.estimator.link is IDENTITY else LINK_REACH
    return EffectScale(_steps(design, deviations), reach, entangled_columns(design))


def penalised_scale(estimate: PenalisedEstimate) -> EffectScale:
    design, sizes = estimate.design, np.append(0.0, estimate.sizes)
    scale = EffectScale(_steps(design, sizes), sizes[-1] / 2, entangled_columns(design))
    # Without an intercept the sizes are taken about zero.
    return scale if design.intercept else replace(scale, step_name="2 root mean squares")


def _in_proportion(estimate: Estimate) -> EffectScale:
    """From the factor of a saved model, whose columns are as the method weighed them."""
    solution = estimate.solution
    steps = dict(
        zip(estimate.names, (2 * lengths(solution.centred_columns())).tolist(), strict=True)
    )
    return EffectScale(
        steps, solution.total_length / 2, entangled_columns(estimate.design), step_name=""
    )


def _steps(design: Design, deviations: np.ndarray) -> dict[str, float]:
    return {
        design.names[j]: 1.0 if _is_level(term) else 2 * float(deviations[j])
        for term in design.terms
        for j in term.span
    }


def is_curve(term: CodedTerm) -> bool:
    """Whether the term is a basis, such as a spline, whose columns mean nothing one by one."""
    return any(function_of(variable).is_basis and not variable.is_timed for variable in term.term)


def _is_level(term: CodedTerm) -> bool:
    return all(coding.columns_of is not None for coding in term.codings)


def entangled_columns(design: Design) -> frozenset[str]:
    """The columns of a basis, and the numeric terms that hold a variable with another term."""

    def ingredients(term: CodedTerm) -> set[str]:
        return {name for variable in term.term for name in variable.ingredients()}

    uses = Counter(name for term in design.terms for name in ingredients(term))
    in_slopes = {name for term in design.terms if not _is_level(term) for name in ingredients(term)}
    return frozenset(
        design.names[j]
        for term in design.terms
        if is_curve(term) or any(uses[name] > 1 for name in ingredients(term) & in_slopes)
        for j in term.span
    )

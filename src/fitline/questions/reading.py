"""Which coefficients can be read alone, and the average slope to read in place of the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitline.design.coding import CodedTerm
from fitline.design.design import Design
from fitline.design.terms.contract import function_of
from fitline.estimators.estimate import Estimate
from fitline.formula.expressions import Expression
from fitline.questions.answers import Respondent, answers
from fitline.questions.changes import Assignment, Nudge, with_constant
from fitline.questions.derivatives import Reading, is_condition, is_quantity, jumps_with
from fitline.questions.inputs import Input, ModelInputs, quantity_of
from fitline.questions.products import Model
from fitline.questions.scales import LINEAR
from fitline.questions.slopes import Contrast, compared


class SlopeGradient(NamedTuple):
    """An average slope before its error is known. It holds no rows, and a saved model keeps it."""

    coefficient: str  # the variable's own first one, under whose name it is read
    quantity: Expression
    value: float
    gradient: np.ndarray
    jumps: list[str]


class AverageSlope(NamedTuple):
    """On the scale of the coefficients."""

    quantity: Expression  # what it is the slope in
    values: np.ndarray  # the estimate, then the interval's ends
    jumps: list[str]  # the variables whose jumps it leaves out


def entangled_variables(design: Design) -> set[Expression]:
    """The variables that cannot move while the others stay as they are.

    One that alone holds some column can, as wage / prices can beside rent / prices. Once it is set
    aside, so may others. A product is an interaction, and is never set aside.
    """
    left = {v: v.ingredients() for term in design.terms for v in term.term}
    left = {v: own for v, own in left.items() if not _is_slope_by_level(v)}
    while True:
        uses = Counter(name for own in left.values() for name in own)
        free = {
            variable
            for variable, own in left.items()
            if (all if _is_product(variable) else any)(uses[name] == 1 for name in own) or not own
        }
        if not free:
            return set(left)
        left = {variable: own for variable, own in left.items() if variable not in free}


def _is_slope_by_level(variable: Expression) -> bool:
    return bool(variable.function.multipliers(variable))


def _is_product(variable: Expression) -> bool:
    def factors(chain: Expression) -> int:
        pairs = zip(("*", *chain.value), chain.operands, strict=True)
        return sum(symbol == "*" and operand.varies for symbol, operand in pairs)

    return any(part.operator == "chain" and factors(part) > 1 for part in variable.walk())


def average_slopes(
    fit: Respondent, averaged: Sequence[SlopeGradient], level: float
) -> dict[str, AverageSlope]:
    """By the name of a coefficient. What the rows cannot estimate is left out."""
    if not averaged:
        return {}
    values, gradients = zip(*((each.value, each.gradient) for each in averaged), strict=True)
    result = answers(fit, np.array(values), np.array(gradients))
    rows = np.column_stack([result.values, *result.limits(level)])
    return {
        each.coefficient: AverageSlope(each.quantity, row, each.jumps)
        for each, row in zip(averaged, rows, strict=True)
        if np.isfinite(row[0])
    }


def slope_gradients(estimate: Estimate) -> tuple[SlopeGradient, ...]:
    """One for each variable of a curve or an interaction, or for each level of such a factor."""
    design, estimated = estimate.design, set(estimate.names)
    entangled, inputs = entangled_variables(design), ModelInputs(design)
    interacting = {c.variable for t in design.terms if len(t.codings) > 1 for c in t.codings}
    found: dict[str, Contrast] = {}
    for term in (term for term in design.terms if len(term.codings) == 1):
        variable = term.term[0]
        if not (variable in entangled or variable in interacting or function_of(variable).is_basis):
            continue
        if variable.text in design.levels:
            found |= _of_levels(term, inputs, variable in entangled)
            continue
        taken = {name for each in found.values() for name in each.input.quantity.ingredients()}
        cores = _cores(variable, entangled if variable in entangled else set())
        names = (name for name in term.column_names() if name in estimated)
        for name, core in zip(names, (c for c in cores if c.ingredients() - taken), strict=False):
            found[name] = Contrast(Input(core, "number"), "", Nudge(frozenset([Reading(core)])))
    found = {name: each for name, each in found.items() if name in estimated}
    found = {name: each for name, each in found.items() if not inputs.is_absorbed(each.input.name)}
    if not found:
        return ()
    own = compared(estimate, Model(estimate), list(found.values()), LINEAR)
    return tuple(
        SlopeGradient(
            name,
            each.input.quantity,
            float(own.values[at, 0]),
            own.gradients[at, 0],
            _jumps(entangled, design, each.input),
        )
        for at, (name, each) in enumerate(found.items())
        if np.isfinite(own.values[at, 0])
    )


def _of_levels(term: CodedTerm, inputs: ModelInputs, is_entangled: bool) -> dict[str, Contrast]:
    """Each level against the baseline, if that is what the term's coefficients compare."""
    (coding,) = term.codings
    each, levels = inputs.one(coding.variable.text), inputs.design.levels[coding.variable.text]
    is_computed = quantity_of(coding.variable).operator != "column"
    if coding.sums_to_zero or coding.width == len(levels) or (is_entangled and is_computed):
        return {}
    labels = [levels.labels[at] for at in np.argsort(np.asarray(coding.columns_of), kind="stable")]
    baseline = Assignment({each: (labels[coding.width],)})
    return {
        name: Contrast(each, "", Assignment({each: (label,)}), baseline)
        for name, label in zip(term.column_names(), labels, strict=False)
    }


def _cores(part: Expression, others: set[Expression]) -> Iterator[Expression]:
    """The largest parts through which alone the others depend on their columns.

    That is log(x) for log(x) beside I(log(x)^2), and x for log(x) beside x.
    """
    if is_condition(part) or not part.varies:
        return
    rest = {name for other in others for name in with_constant(other, part, 0.0).ingredients()}
    is_whole = function_of(part).is_basis or part.is_identity
    if not is_whole and rest.isdisjoint(part.ingredients()):
        yield part
    elif not (is_quantity(part) or part.function.moves_in_time):
        for operand in part.operands:
            yield from _cores(operand, others)


def _jumps(entangled: set[Expression], design: Design, each: Input) -> list[str]:
    names = () if each.levels else each.quantity.ingredients()
    others = (v for v in design.formula.predictors if v in entangled and v != each.quantity)
    return [other.text for other in others if any(jumps_with(other, name) for name in names)]

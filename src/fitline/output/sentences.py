"""Each coefficient read out in words. The words compare rows, and never claim a cause."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from fitline.design.coding import CodedTerm, Coding
from fitline.design.design import INTERCEPT, Design
from fitline.design.terms.contract import built_on, function_of
from fitline.design.terms.indicators import EachLevel
from fitline.estimators.baselines import moved_baselines
from fitline.estimators.contract import Estimator
from fitline.estimators.estimate import Estimate
from fitline.formula.expressions import Expression
from fitline.formula.terms import term_name
from fitline.inference.covariances.covariance import Covariance
from fitline.output.phrases import (
    Contribution,
    IntervalEstimate,
    ResponseWords,
    contributions,
    numeric_contribution,
)
from fitline.questions.reading import AverageSlope, entangled_variables
from fitline.wording import listed, quoted


class Sentences(dict[str, str]):
    """Keyed by coefficient. The name of a variable looks up those of its own coefficients."""

    keys_of: Mapping[str, list[str]] = {}

    @staticmethod
    def of(
        found: dict[str, str], design: Design, slopes: Mapping[str, AverageSlope]
    ) -> "Sentences":
        own: dict[str, list[str]] = {}
        for term in (term for term in design.terms if len(term.term) == 1):
            names = [name for name in term.column_names() if name in found]
            read = [name for name in names if name in slopes]
            for name in read or names:
                variable = slopes[name].quantity if read else term.term[0]
                for column in set(variable.columns()):
                    keys = own.setdefault(column, [])
                    keys += [name] if read or not any(key in slopes for key in keys) else []
        result = Sentences(found)
        result.keys_of = own
        return result

    def __missing__(self, variable: str) -> str:
        return " ".join(self[key] for key in self.keys_of[variable])


def sentences(
    estimate: Estimate,
    covariance: Covariance,
    level: float | None,
    slopes: Mapping[str, AverageSlope],
) -> dict[str, str]:
    design = estimate.design
    margins = covariance.uncertainty(estimate).margin(level or 0.95)
    coefficients = {
        name: IntervalEstimate(coef + np.array([0, -margin, margin]), level)
        for name, coef, margin in zip(estimate.names, estimate.solution.coef, margins, strict=True)
    }
    writer, found = SentenceWriter(design, estimate.estimator, slopes), {}
    moved = moved_baselines(estimate) if design.strict else {}
    with np.errstate(all="ignore"):
        if INTERCEPT in coefficients and design.intercept:
            found[INTERCEPT] = writer.intercept(coefficients[INTERCEPT])
        for term in design.terms:
            choices = product(*(contributions(design, coding) for coding in term.codings[::-1]))
            for name, parts in zip(term.column_names(), choices, strict=True):
                if name in coefficients and term.name in moved:
                    found[name] = (
                        f"`{name}` is {coefficients[name].plain()}. That is no difference from the "
                        f"baseline alone, since {quoted(moved[term.name])} is held at zero too."
                    )
                elif name in coefficients:
                    found[name] = writer.column(name, term, parts[::-1], coefficients[name])
    # A model saved by release 0.1.0 keeps its words.
    return (
        _as_instrumented(found, design) if design.formula.instruments and design.strict else found
    )


def _as_instrumented(found: dict[str, str], design: Design) -> dict[str, str]:
    """Instruments' estimates are not what a comparison of the rows would show."""
    formula = design.formula
    endogenous, instruments = (
        quoted(map(term_name, terms)) for terms in (formula.endogenous, formula.instruments)
    )
    own = {name for term in design.terms[len(formula.terms) :] for name in term.column_names()}
    verb = "bear" if len(formula.instruments) > 1 else "bears"
    proviso = f"if {instruments} {verb} on `{formula.response.text}` only through {endogenous}"
    by_instruments = f"By the instruments' estimate, which holds {proviso}"
    return {
        name: f"{by_instruments if name in own else f'With {endogenous} instrumented'}: "
        f"{sentence[0].lower()}{sentence[1:]}"
        for name, sentence in found.items()
    }


def _is_margin(other: CodedTerm, term: CodedTerm) -> bool:
    """Whether `other` is g or x on its own, beside a term i(g, x)."""
    call = term.term[0]
    if len(term.term) > 1 or len(other.codings) > 1 or not call.function.multipliers(call):
        return False
    inner = built_on(other.term[0])[0]
    return any(inner == own or own.columns() == [inner.text] for own in call.operands)


def _rests_on(coding: Coding, columns: set[str]) -> bool:
    return not columns.isdisjoint(built_on(coding.variable)[0].columns())


class SentenceWriter:
    """Knows which terms share a variable."""

    def __init__(
        self, design: Design, estimator: Estimator, slopes: Mapping[str, AverageSlope]
    ) -> None:
        self.slopes, self.entangled = slopes, entangled_variables(design)
        self.design, self.words = design, ResponseWords(design, estimator)
        self.terms_using: dict[str, list[CodedTerm]] = {}
        for term in design.terms:
            for name in {name for variable in term.term for name in variable.ingredients()}:
                self.terms_using.setdefault(name, []).append(term)

    def intercept(self, coefficient: IntervalEstimate) -> str:
        terms, levels = self.design.terms, self.design.levels
        conditions = []
        if any(coding.columns_of is None for term in terms for coding in term.codings):
            conditions.append("every numeric term is 0")
        for term in terms:
            if len(term.codings) == 1 and term.term[0].text in levels:
                conditions.append(self._when_zero(term.codings[0]))
        where = listed(dict.fromkeys(conditions))
        return self.words.level(f"Where {where}" if where else "Over all rows", coefficient)

    def column(
        self,
        name: str,
        term: CodedTerm,
        parts: tuple[Contribution, ...],
        coefficient: IntervalEstimate,
    ) -> str:
        columns = {column for variable in term.term for column in variable.ingredients()}
        relatives = {id(t): t for column in columns for t in self.terms_using[column]}.values()
        entangled = [
            variable.text
            for other in relatives
            for variable in other.term
            if variable not in term.term
            and columns.intersection(variable.ingredients())
            and self._is_tied(term, variable)
            and not (_is_margin(other, term) or _is_margin(term, other))
        ]
        is_curve = any(function_of(variable).is_basis for variable in term.term)
        slope = self.slopes.get(name)
        if slope and (is_curve or entangled):
            own = parts[0] if term.term[0].text in self.design.levels else None
            return self._average(slope, own, coefficient, term)
        if is_curve or entangled:
            return self._piece(name, columns, [] if is_curve else entangled, coefficient)
        at_zero = dict.fromkeys(
            self._when_zero(coding)
            for other in relatives
            if set(term.term) < set(other.term) or _is_margin(term, other)
            for coding in other.codings
            if coding.variable not in term.term
            and not (_is_margin(term, other) and _rests_on(coding, columns))
        )
        among = [*(part.level for part in parts if part.level), *at_zero]
        contrasts = [part for part in parts if part.contrast]
        moving = [
            t
            for t in relatives
            if {*t.term} & {*term.term} or _is_margin(t, term) or _is_margin(term, t)
        ]
        others = len(self.design.terms) > len(moving)
        if not contrasts:
            if others:
                among.append("every other term is 0")
            return self.words.level(f"Where {listed(among)}", coefficient)
        setting = (f", when {listed(among)}" if among else "") + self._holding(term, others)
        step = np.prod([part.step for part in contrasts])
        contrasts.sort(key=lambda part: isinstance(part.variable.function, EachLevel))
        first, *further = (part.contrast for part in contrasts)
        size, interval = self.words.change(coefficient, step)
        if further:
            gap = "ratio" if self.words.logarithm or self.words.ratio_of else "difference"
            return (
                f"The {gap} in {self.words.subject or self.words.response} seen where {first} is "
                f"itself {size} where {listed(further)} {interval}{setting}."
            )
        if slope is None:
            return f"Where {first}, {self.words.outcome(size)} {interval}{setting}."
        mean_size, mean_interval = self.words.change(
            coefficient._replace(values=slope.values), step
        )
        return (
            f"Where {first}, {self.words.outcome(mean_size)} {mean_interval} over the fitted rows, "
            f"but this varies: {'they are' if self.words.ratio_of == 'odds' else 'it is'} {size} "
            f"{interval}{setting}."
        )

    def _is_tied(self, term: CodedTerm, other: Expression) -> bool:
        """Whether another variable made from the same columns must move when the term does."""
        both = (*term.term, other)
        if any(variable.function.multipliers(variable) for variable in both):
            return True
        return other in self.entangled and not self.entangled.isdisjoint(term.term)

    def _holding(self, term: CodedTerm, others: bool) -> str:
        """What is the same in the rows that are compared."""
        compared = {built_on(v)[0].text for v in term.term if isinstance(v.function, EachLevel)}
        absorbed = (":".join(effect) for effect in self.design.formula.absorbed)
        effects = [effect for effect in absorbed if effect not in compared]
        within = f", within the same {quoted(effects)}" if effects else ""
        return f", with the other terms equal{within}" if others else within

    def _average(
        self,
        slope: AverageSlope,
        part: Contribution | None,
        coefficient: IntervalEstimate,
        term: CodedTerm,
    ) -> str:
        noun = "difference made by" if part else "slope in"
        part = part or numeric_contribution(self.design, slope.quantity)
        size, interval = self.words.change(coefficient._replace(values=slope.values), part.step)
        jumps = f", apart from any jump in {quoted(slope.jumps)}" if slope.jumps else ""
        parts_of = ({part for v in each.term for part in v.walk()} for each in self.design.terms)
        holding = self._holding(term, any(slope.quantity not in own for own in parts_of))
        outcome = self.words.outcome(size).removesuffix(" on average")
        return (
            f"The {noun} `{slope.quantity.text}` varies; at its average over the "
            f"fitted rows, where {part.contrast}, {outcome} {interval}{jumps}{holding} "
            f"(the coefficient, {coefficient.figure(coefficient.values[0])}, means nothing alone)."
        )

    def _piece(
        self, name: str, columns: set[str], entangled: list[str], coefficient: IntervalEstimate
    ) -> str:
        is_read = any(columns & each.quantity.ingredients() for each in self.slopes.values())
        advice = "read the average slope" if is_read else "compare predictions"
        if entangled:
            meaning = "means nothing alone" if is_read else "is no slope on its own"
            return (
                f"`{name}` moves together with {quoted(dict.fromkeys(entangled))}, so its "
                f"coefficient, {coefficient.plain()}, {meaning}: {advice}."
            )
        return (
            f"`{name}` is one piece of a curve in {quoted(sorted(columns))}. Its coefficient, "
            f"{coefficient.plain()}, means nothing alone: {advice}."
        )

    def _when_zero(self, coding: Coding) -> str:
        """The condition under which a variable's columns are zero."""
        variable = coding.variable
        if coding.columns_of is None:
            if function_of(variable).is_centred:
                return f"`{variable.operands[0].text}` is at its mean"
            return f"`{variable.text}` is 0"
        name = built_on(variable)[0].text
        if coding.is_multiplier:
            return f"`{name}` is false"
        if coding.sums_to_zero:
            return f"`{name}` is averaged over its levels"
        labels, last = self.design.levels[variable.text].labels, coding.columns_of.max()
        references = [labels[at] for at in np.flatnonzero(coding.columns_of == last).tolist()]
        return f"`{name}` is {quoted(references, 'or')}"

"""How a term becomes columns: R's rules for factors, and products for interactions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Levels
from fitline.design.terms.contract import function_of
from fitline.formula.expressions import Expression
from fitline.formula.terms import Term, term_name
from fitline.numerics.extended import Extended
from fitline.numerics.matrix import Indicators, times

FEWEST_INDICATORS = 5  # narrower factors are quicker written out


class Averaged(NamedTuple):
    """A factor's level positions, where -1 stands for the average of its levels."""

    codes: np.ndarray
    shares: np.ndarray  # of each level in that average


@dataclass(frozen=True)
class Coding:
    """One variable's columns within a term."""

    variable: Expression
    suffixes: Sequence[str]
    columns_of: np.ndarray | None = None  # a factor's column for each level; `width` for none
    sums_to_zero: bool = False
    is_multiplier: bool = False  # another variable of the term brought it, and names it

    @property
    def width(self) -> int:
        return len(self.suffixes)

    def columns(self, values: Any) -> list[Any]:
        if self.columns_of is None:
            return values if isinstance(values, list) else [values]
        if isinstance(values, Averaged):
            of_levels = np.array(self.columns(np.arange(len(values.shares))), float)
            of_levels = of_levels.reshape(self.width, len(values.shares))
            return list(np.column_stack([of_levels, of_levels @ values.shares])[:, values.codes])
        codes = self.columns_of.take(values)
        columns = Indicators(codes, self.width).expanded()
        return list(columns - (codes == self.width) if self.sums_to_zero else columns)


@dataclass(frozen=True)
class CodedTerm:
    term: Term
    codings: tuple[Coding, ...]
    start: int  # its first column in the matrix
    width: int

    @property
    def name(self) -> str:
        return term_name(self.term)

    @property
    def span(self) -> range:
        return range(self.start, self.start + self.width)

    def column_names(self) -> list[str]:
        """The first variable's columns vary fastest, as in R."""
        own = [coding for coding in self.codings if not coding.is_multiplier]
        named = ([c.variable.text + suffix for suffix in c.suffixes] for c in own[::-1])
        return [":".join(parts[::-1]) for parts in product(*named)]

    def pieces(self, values: Mapping[str, Any]) -> list[Any]:
        """Its columns, from each variable's values (level positions for a factor) by its text."""
        if len(self.codings) == 1 and self.codings[0].columns_of is None:
            return self.codings[0].columns(values[self.codings[0].variable.text])
        if self.width >= FEWEST_INDICATORS and (indicators := self._indicators(values)):
            return [indicators]
        first, *others = (c.columns(values[c.variable.text]) for c in self.codings)
        for columns in others:
            first = [_as_float(a) * _as_float(b) for b in columns for a in first]
        return first

    def _indicators(self, values: Mapping[str, Any]) -> Indicators | None:
        """The term as codes, if each row fills at most one of its columns."""
        codes, stride, factors = 0, 1, None
        for coding in self.codings:
            own = values[coding.variable.text]
            if coding.sums_to_zero or isinstance(own, list | Extended | Averaged):
                return None
            if coding.columns_of is None:
                factors = times(factors, _as_float(own))
                continue
            steps = np.where(
                coding.columns_of < coding.width, stride * coding.columns_of, self.width
            )
            codes, stride = codes + steps.take(own), stride * coding.width
        return Indicators(np.minimum(codes, self.width), self.width, factors)


def _as_float(column: Any) -> Any:
    return column if isinstance(column, Extended) else np.asarray(column, float)


def code_terms(
    terms: Sequence[Term],
    levels: Mapping[str, Levels],
    intercept: bool,
    start: int = 1,
    rebased: Collection[tuple[str, str]] = (),
) -> Iterator[CodedTerm]:
    """A factor loses a level if the rest of its term lies within an earlier term.

    Without an intercept, the first factor met keeps every level in its place. `rebased` names
    the terms, each with a factor, that lose a level although these rules would keep it.
    """
    spans_constant = intercept
    earlier: dict[str, list[set[str]]] = {}  # the terms so far that hold each variable
    for term in terms:
        names, codings = {variable.text for variable in term}, []
        for variable in term:
            if variable.text not in levels:
                codings.append(_code_number(variable))
                continue
            own = levels[variable.text]
            if (references := function_of(variable).references(variable, own)) is not None:
                codings += _code_each_level(variable, levels, references)
                continue
            rest = names - {variable.text}
            covered = not rest or any(rest <= other for other in earlier.get(min(rest), ()))
            reduced = (covered and spans_constant) or (term_name(term), variable.text) in rebased
            codings.append(_code_factor(variable, own, reduced))
            spans_constant = True
        for name in names:
            earlier.setdefault(name, []).append(names)
        width = prod(coding.width for coding in codings)
        yield CodedTerm(term, tuple(codings), start, width)
        start += width


def _code_number(variable: Expression) -> Coding:
    function = function_of(variable)
    if function.is_basis:
        return Coding(variable, [f"[{label}]" for label in function.column_labels(variable)])
    return Coding(variable, [""])


def _code_each_level(
    variable: Expression, levels: Mapping[str, Levels], references: Sequence[int]
) -> Iterator[Coding]:
    """A column for each level but the references, and then whatever multiplies them."""
    labels = levels[variable.text].labels
    kept = np.setdiff1d(np.arange(len(labels)), references)
    columns_of = np.full(len(labels), len(kept))
    columns_of[kept] = np.arange(len(kept))
    yield Coding(variable, [f"[{labels[at]}]" for at in kept], columns_of)
    for multiplier in variable.function.multipliers(variable):
        truths = levels.get(multiplier.text)  # a condition counts as 1 where it is true
        column_of = None if truths is None else np.where(truths.numbers, 0, 1)
        yield Coding(multiplier, [""], column_of, is_multiplier=True)


def _code_factor(variable: Expression, levels: Levels, reduced: bool) -> Coding:
    positions = np.arange(len(levels))
    function = function_of(variable)
    sums_to_zero = function.sums_to_zero(variable)
    left_out = function.omitted_level(variable, levels)
    if not reduced:
        return Coding(variable, [f"[{label}]" for label in levels.labels], positions)
    columns_of = np.where(
        positions == left_out, len(levels) - 1, positions - (positions > left_out)
    )
    mark = "S" if sums_to_zero else "T"
    suffixes = [f"[{mark}.{label}]" for at, label in enumerate(levels.labels) if at != left_out]
    return Coding(variable, suffixes, columns_of, sums_to_zero)

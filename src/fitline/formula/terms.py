"""Formulas: `response ~ terms | absorbed effects | endogenous ~ instruments`."""

from collections.abc import Iterable
from dataclasses import dataclass

from fitline.formula.expressions import (
    Expression,
    column,
)
from fitline.formula.tokens import quote
from fitline.lazy import lazy

MAX_TERMS = 50_000

Term = tuple[Expression, ...]  # the variables that it multiplies


def term_name(term: Term) -> str:
    return ":".join(variable.text for variable in term)


def spelled(variable: Expression) -> str:
    """The variable as a formula must write it."""
    return quote(variable.value) if variable.operator == "column" else variable.text


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    intercept: bool
    terms: tuple[Term, ...]  # in R's order: by degree, then as written
    offsets: tuple[Expression, ...]
    absorbed: tuple[tuple[str, ...], ...]  # each effect's columns
    slopes: tuple[tuple[str, ...], ...]  # for each effect, the columns whose slope varies with it
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    has_dot: bool
    mentioned: tuple[str, ...]  # every column named, even if then subtracted
    main_end: int  # text[:main_end] is the formula without its | parts
    absent_removal: str  # a refusal that must wait for the columns, since one may be called `a-b`

    @lazy
    def predictors(self) -> list[Expression]:
        """The distinct variables that a prediction needs."""
        return list(dict.fromkeys(_variables_of(self.terms + self.endogenous)))

    @lazy
    def slope_variables(self) -> list[Expression]:
        return list(dict.fromkeys(column(name) for names in self.slopes for name in names))

    @lazy
    def absorbed_terms(self) -> set[tuple[tuple[str, ...], str | None]]:
        """Each effect with None for its intercepts, and with the column of each of its slopes."""
        pairs = zip(self.absorbed, self.slopes, strict=True)
        return {(effect, name) for effect, names in pairs for name in (None, *names)}

    @lazy
    def own_lags(self) -> list[Expression]:
        """The exogenous variables that read an earlier value of the response."""
        latest: dict[str, int] = {}
        for name, back in self.response.readings():
            latest[name] = min(back, latest.get(name, back))
        return [
            variable
            for variable in dict.fromkeys(each for term in self.terms for each in term)
            if any(back > latest.get(name, back) for name, back in variable.readings())
        ]

    @lazy
    def variables(self) -> list[Expression]:
        instruments = _variables_of(self.instruments)
        return list(dict.fromkeys([self.response, *self.predictors, *self.offsets, *instruments]))


def _variables_of(terms: Iterable[Term]) -> list[Expression]:
    return [each for term in terms for v in term for each in (v, *v.function.multipliers(v))]


def is_column(term: Term) -> bool:
    return len(term) == 1 and term[0].operator == "column"

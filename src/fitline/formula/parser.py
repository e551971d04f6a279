"""Reads a formula, and expands its operators into terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

from fitline.exceptions import FormulaError
from fitline.formula.brackets import holds_condition
from fitline.formula.endogeneity import require_exogenous
from fitline.formula.expressions import (
    SUM,
    Expression,
    column,
    read_atom,
    read_expression,
    read_variable,
)
from fitline.formula.terms import MAX_TERMS, Formula, Term, is_column, spelled, term_name
from fitline.formula.tokens import Tokens

MAX_SLOPES = 10


@dataclass
class _Sum:
    """Terms as an ordered set of sets of variable numbers, and what was said of the intercept."""

    terms: dict[frozenset[int], None] = field(default_factory=dict)
    intercept: bool | None = None


def read_formula(tokens: Tokens, dot: Sequence[str] = ()) -> Formula:
    """`dot` lists the columns that a `.` stands for."""
    return _Parser(tokens, dot).formula()


class _Parser:
    def __init__(self, tokens: Tokens, dot: Sequence[str]) -> None:
        self.tokens = tokens
        self.dot = dot
        self.has_dot = False
        self.absent_removal = ""
        self.numbers: dict[Expression, int] = {}  # each variable, by first appearance

    def require_tilde(self) -> None:
        """An = in its place is answered with the corrected formula."""
        tokens, needs = self.tokens, "A formula needs a ~ between the response and its terms"
        has_tilde = any(token[:2] == ("symbol", "~") for token in tokens.items)
        first, later = tokens.outermost("=", "==", "~", "|"), tokens.outermost("~", "|")
        if first and first is not later and not (later and later.value == "~"):
            response, terms = tokens.text[: first.start].strip(), tokens.text[first.end :].strip()
            if response and terms:
                tokens.fail(f"{needs}, not {first.value}. Write: {response} ~ {terms}", first)
        if not has_tilde:
            tokens.fail(f'{needs}, as in "y ~ x".')

    def formula(self) -> Formula:
        tokens = self.tokens
        self.require_tilde()
        response = read_variable(tokens, partial(read_expression, weakest=SUM))
        tokens.expect("~")
        main = self.sum()
        main_end = len(tokens.since(0))
        absorbed = self.absorbed() if tokens.at("|") and not self.instruments_follow() else {}
        endogenous, instruments = _Sum(), _Sum()
        if tokens.accept("|"):
            endogenous = self.sum()
            if not endogenous.terms:
                tokens.fail("Name the endogenous terms first, as in y ~ x | price ~ z.")
            tokens.expect("~")
            instruments = self.sum()
        tokens.expect_end()

        terms = self.ordered(main)
        roles: dict[str, Sequence[Term]] = {
            "the response": [(response,)],
            "endogenous": self.ordered(endogenous),
            "an exogenous term" if endogenous.terms else "a predictor": terms,
            "an instrument": [term for term in self.ordered(instruments) if term not in terms],
        }
        for one, other in combinations(roles, 2):
            for term in set(roles[one]) & set(roles[other]):
                raise FormulaError(f"`{term_name(term)}` cannot be both {one} and {other}.")
        if tokens.strict and endogenous.terms:
            self.check_first_stage(main, endogenous, instruments)
        named = [name for variable in (response, *self.numbers) for name in variable.columns()]
        named += [name for effect, slopes in absorbed.items() for name in effect + slopes]
        return Formula(
            text=tokens.text,
            response=response,
            intercept=main.intercept is not False,
            terms=tuple(term for term in terms if not _is_offset(term)),
            offsets=tuple(term[0] for term in terms if _is_offset(term)),
            absorbed=tuple(absorbed),
            slopes=tuple(absorbed.values()),
            endogenous=self.ordered(endogenous),
            instruments=self.ordered(instruments),
            has_dot=self.has_dot,
            mentioned=tuple(dict.fromkeys(named)),
            main_end=main_end,
            absent_removal=self.absent_removal,
        )

    def check_first_stage(self, main: _Sum, endogenous: _Sum, instruments: _Sum) -> None:
        if {endogenous.intercept, instruments.intercept} - {None, main.intercept is not False}:
            raise FormulaError(
                "Both stages have the intercept, or neither. Say which before the first |, as in "
                "y ~ 0 + x | p ~ z."
            )
        for term in self.ordered(instruments):
            if any(variable.function.is_offset for variable in term):
                raise FormulaError(f"`{term_name(term)}` cannot be an instrument.")
        exogenous = [term for term in self.ordered(main) if not _is_offset(term)]
        require_exogenous(exogenous, self.ordered(endogenous), self.ordered(instruments))

    def ordered(self, part: _Sum) -> tuple[Term, ...]:
        variables = list(self.numbers)
        by_degree = sorted(part.terms, key=len)
        return tuple(tuple(variables[number] for number in sorted(term)) for term in by_degree)

    def instruments_follow(self) -> bool:
        ahead = self.tokens.items[self.tokens.position + 1 :]
        marks = (token.value for token in ahead if token.kind == "symbol" and token.value in "|~")
        return next(marks, "") == "~"

    def absorbed(self) -> dict[tuple[str, ...], tuple[str, ...]]:
        """Columns joined by +; `a:b` or `a^b` is one effect for each pair of levels.

        Each comes with the columns of its slopes, as in `firm[year]`.
        """
        effects: list[list[str]] = []
        slopes: dict[tuple[str, ...], tuple[str, ...]] = {}
        joints = "|"
        while joint := self.tokens.accept(*joints):
            token = self.tokens.next
            variable = read_variable(self.tokens, read_atom)
            try:
                variable = variable.function.absorbed(variable, self.tokens.strict)
            except ValueError as problem:
                self.tokens.fail(str(problem), token)
            if variable.text == "0" and not effects:  # fixest's way to say there are none
                break
            if variable.operator != "column":
                self.tokens.fail("An absorbed effect must be a column's name.", token)
            if joint in "|+":
                effects.append([])
            effects[-1].append(variable.value)
            joints = "+:^"
            if self.tokens.accept("["):
                effect, joints = tuple(effects[-1]), "+"
                slopes[effect] = tuple(dict.fromkeys([*slopes.get(effect, ()), *self.slopes()]))
        return {effect: slopes.get(effect, ()) for effect in map(tuple, effects)}

    def slopes(self) -> list[str]:
        """The columns of `firm[t, t2]`, after its opening bracket."""
        if self.tokens.at("["):
            self.tokens.fail(
                "Slopes without intercepts, as in firm[[year]], cannot be absorbed. Write "
                "firm[year] for both, or the term C(firm):year."
            )
        names: list[str] = []
        while not names or self.tokens.accept(","):
            token = self.tokens.next
            variable = read_variable(self.tokens, read_atom)
            if variable.operator != "column":
                self.tokens.fail("An absorbed slope must be that of a column, by its name.", token)
            names.append(variable.value)
            if len(names) > MAX_SLOPES:
                self.tokens.fail(f"An effect can have at most {MAX_SLOPES} slopes.", token)
        self.tokens.expect("]")
        return names

    def sum(self) -> _Sum:
        total, before = _Sum(), _Sum()
        sign = self.tokens.accept("+", "-") or "+"
        while sign:
            part = self.product()
            if part.intercept is not None:
                total.intercept = part.intercept == (sign == "+")
            if sign == "+":
                total.terms |= part.terms
                self.limit(len(total.terms))
            else:
                for term in part.terms:
                    if term not in total.terms and not self.absent_removal:
                        self.note_absent(term, before)
                    total.terms.pop(term, None)
            before = part
            sign = self.tokens.accept("+", "-")
        return total

    def note_absent(self, numbers: frozenset[int], before: _Sum) -> None:
        """Removing an absent term was probably meant as arithmetic."""
        (term,) = self.ordered(_Sum({numbers: None}))
        if self.has_dot and is_column(term):
            return  # the dot already lacks a column that has another role
        earlier, spelling = self.ordered(before), "I(a - b)"
        if _is_offset(term):
            spelling = f"offset(-({spelled(term[0].operands[0])}))"
        elif len(term) == 1 and not earlier:
            spelling = f"I(-{spelled(term[0])})"
        elif len(term) == len(earlier) == len(earlier[0]) == 1:
            spelling = f"I({spelled(earlier[0][0])} - {spelled(term[0])})"
        self.absent_removal = (
            f"In a formula - removes a term, and `{term_name(term)}` is not among those before it. "
            f"To subtract, write {spelling}."
        )

    def product(self) -> _Sum:
        left = self.interaction()
        while operator := self.tokens.accept("*", "/"):
            right = self.interaction()
            if operator == "*":
                terms = left.terms | right.terms | self.cross(left, right).terms
            else:  # a / b is a + a:b
                whole = _Sum(dict.fromkeys([frozenset[int]().union(*left.terms)]), left.intercept)
                terms = left.terms | self.cross(whole, right).terms
            left = _Sum(terms)
        return left

    def interaction(self) -> _Sum:
        left = self.power()
        while self.tokens.accept(":"):
            left = self.cross(left, self.power())
        return left

    def power(self) -> _Sum:
        start = self.tokens.next
        base = self.atom()
        if not self.tokens.accept("^"):
            return base
        exponent = self.tokens.take()
        if len(base.terms) == 1 and self.tokens.text[start.start] != ".":
            typed = self.tokens.since(start.start)
            self.tokens.fail(f"In a formula ^ crosses terms. For a power, write I({typed}).", start)
        if exponent.kind != "number" or not exponent.value.isdigit() or float(exponent.value) < 1:
            self.tokens.fail("Expected a whole number of at least 1 after ^.", exponent)
        crossed = base
        for _ in range(int(min(float(exponent.value), len(base.terms))) - 1):
            crossed = self.cross(base, crossed)
        return crossed

    def atom(self) -> _Sum:
        tokens = self.tokens
        if tokens.at("(") and holds_condition(tokens):
            start = tokens.next.start
            condition = read_variable(tokens, read_atom)
            return self.main_effects([replace(condition, text=tokens.since(start))])
        if tokens.accept("("):
            with tokens.nested():
                inner = self.sum()
            tokens.expect(")")
            return inner
        if tokens.accept("."):
            self.has_dot = True
            return self.main_effects(column(name) for name in self.dot)
        token = tokens.next
        variable = read_variable(tokens, read_atom)
        if token.kind == "number" and tokens.next.kind in ("name", "number"):
            tokens.unexpected("an operator")
        if token.kind == "number" and variable.value in (0, 1):
            return _Sum(intercept=variable.value == 1)
        if variable.operator == "constant":
            hint = "Put arithmetic inside I(...), and a column's name in backticks."
            tokens.fail(f"{variable.text} is not a term. {hint}", token)
        return self.main_effects(variable.function.expanded(variable))

    def main_effects(self, variables: Iterable[Expression]) -> _Sum:
        numbers = (self.numbers.setdefault(variable, len(self.numbers)) for variable in variables)
        return _Sum(dict.fromkeys(frozenset([number]) for number in numbers))

    def cross(self, left: _Sum, right: _Sum) -> _Sum:
        if left.intercept is not None or right.intercept is not None:
            self.tokens.fail("0 and 1 cannot be crossed with terms. Put arithmetic inside I(...).")
        self.limit(len(left.terms) * len(right.terms) // 2)
        return _Sum(dict.fromkeys(a | b for a in left.terms for b in right.terms))

    def limit(self, count: int) -> None:
        if count > MAX_TERMS:
            self.tokens.fail(f"The formula expands to more than {MAX_TERMS:,} terms, the limit.")


def _is_offset(term: Term) -> bool:
    return len(term) == 1 and term[0].function.is_offset

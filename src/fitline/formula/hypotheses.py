"""Hypotheses written in the names of coefficients, such as "2 * x = g[T.b] + 1" or "a / b = 2"."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from fitline.exceptions import FormulaError
from fitline.formula.expressions import SUM, Expression, read_expression
from fitline.formula.functions import Signature
from fitline.formula.tokens import Tokens
from fitline.wording import did_you_mean, quoted

LONGEST = 200_000  # characters, which leaves room for the backticks round its names
MOST_REORDERED = 6  # variables of an interaction that may be named in any order


@dataclass
class _Smooth(Signature):
    """A function that a hypothesis may call, with its derivative."""

    name: str = ""
    apply: Callable[[Any], Any] = np.positive
    slope: Callable[[Any], Any] = np.ones_like


_FUNCTIONS = {
    function.name: function
    for function in (
        _Smooth("exp", np.exp, np.exp),
        _Smooth("log", np.log, np.reciprocal),
        _Smooth("sqrt", np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    )
}


class Tangent(NamedTuple):
    """An expression's value and gradient at the estimates."""

    value: Any
    gradient: np.ndarray
    constant: Any  # its value where every coefficient is 0, or None if it is not linear

    @property
    def is_number(self) -> bool:
        return self.constant is not None and not self.gradient.any()


class Equation(NamedTuple):
    """The claim that a quantity, given by its estimate and its gradient, equals a target."""

    estimate: float
    gradient: np.ndarray
    target: float
    is_linear: bool = True
    divisors: tuple[Tangent, ...] = ()


def parse_hypothesis(text: str, names: Sequence[str], coef: np.ndarray) -> list[Equation]:
    """Each equation at these estimates. Without an = sign, the right side is 0."""
    if not isinstance(text, str):
        raise FormulaError(
            'A hypothesis is text such as "a = b". Give several as separate arguments.'
        )
    if len(text) > LONGEST:
        raise FormulaError(
            f"The hypothesis has {len(text):,} characters; the limit is {LONGEST:,}. Give several "
            "as separate arguments."
        )
    tokens = Tokens(_with_names_quoted(text, names), functions=_FUNCTIONS)
    _refuse_calls(tokens, names)
    positions = {name: position for position, name in enumerate(names)}
    equations = _read_equations(tokens, _Evaluator(positions, coef))
    while tokens.accept(","):
        equations += _read_equations(tokens, _Evaluator(positions, coef))
    tokens.expect_end()
    for estimate, gradient, target, is_linear, _ in equations:
        is_finite = np.isfinite([estimate, target, *gradient]).all()
        if not (is_finite or is_linear):
            raise FormulaError(f"`{text}` is undefined or infinite at the estimated coefficients.")
        if not (is_finite and gradient.any()):
            raise FormulaError(f"`{text}` says nothing that can be tested about the coefficients.")
    return equations


def _refuse_calls(tokens: Tokens, names: Sequence[str]) -> None:
    """Every coefficient's name is in backticks by now, so a call that is left names none."""
    pairs = pairwise(tokens.items)
    for token, following in pairs:
        if token.kind == "name" and following[:2] == ("symbol", "("):
            depth, has_column = 0, False
            for last, _ in pairs:  # the calls within this one are read with it, and only once
                has_column |= last.kind == "name" and last.value not in _FUNCTIONS
                if last.kind == "symbol" and last.value in ("(", ")"):
                    depth += 1 if last.value == "(" else -1
                if depth == 0:
                    break
            if has_column or token.value not in _FUNCTIONS:
                raise _unknown(tokens.text[token.start : last.end].replace("`", ""), names)


def _read_equations(tokens: Tokens, evaluator: "_Evaluator") -> list[Equation]:
    sides = [read_expression(tokens, SUM)]
    while tokens.accept("=", "=="):
        sides.append(read_expression(tokens, SUM))
    with np.errstate(all="ignore"):
        first, *others = map(evaluator.tangent, sides)
        others = others or [evaluator.number(0.0)]
        return [_equation(first, other, evaluator) for other in others]


def _equation(left: Tangent, right: Tangent, evaluator: "_Evaluator") -> Equation:
    """The quantity is c·b if that is linear, and else the side that is not a mere number."""
    gradient, divisors = left.gradient - right.gradient, tuple(evaluator.divisors)
    if left.constant is not None and right.constant is not None:
        return Equation(gradient @ evaluator.coef, gradient, right.constant - left.constant)
    if left.is_number:
        left, right, gradient = right, left, -gradient
    if right.is_number:
        return Equation(left.value, gradient, right.value, False, divisors)
    return Equation(left.value - right.value, gradient, 0.0, False, divisors)


@dataclass
class _Evaluator:
    positions: dict[str, int]
    coef: np.ndarray
    divisors: list[Tangent] = field(default_factory=list)  # those met that hold coefficients

    def number(self, value: float) -> Tangent:
        return Tangent(np.float64(value), np.zeros(len(self.coef)), np.float64(value))

    def tangent(self, expression: Expression) -> Tangent:
        name, function = expression.operator, expression.function
        if name == "column" and expression.value in self.positions:
            at = self.positions[expression.value]
            return Tangent(self.coef[at], np.eye(1, len(self.coef), at)[0], np.float64(0))
        if name == "constant" and not isinstance(expression.value, str):
            return self.number(expression.value)
        if name not in ("chain", "negative", "positive") and not isinstance(function, _Smooth):
            raise _unknown(expression.text, list(self.positions))
        found, *others = map(self.tangent, expression.operands)
        if isinstance(function, _Smooth):
            value = function.apply(found.value)
            gradient = function.slope(found.value) * found.gradient
            return self.number(value) if found.is_number else Tangent(value, gradient, None)
        for symbol, other in zip(expression.value, others, strict=True):
            if symbol not in _OPERATORS:
                raise FormulaError(f"In `{expression.text}`, only + - * / and ^ can be used.")
            found = self._combined(symbol, found, other)
        return self._combined("-", self.number(0), found) if name == "negative" else found

    def _combined(self, symbol: str, left: Tangent, right: Tangent) -> Tangent:
        apply, in_left, in_right = _OPERATORS[symbol]
        a, b = left.value, right.value
        if left.is_number and right.is_number:
            return self.number(apply(a, b))
        gradient = np.zeros(len(self.coef))
        for side, slope in ((left, in_left), (right, in_right)):
            if not side.is_number:
                gradient = gradient + slope(a, b) * side.gradient
        if symbol == "/" and not right.is_number:
            self.divisors.append(right)
        scales = (symbol in "*/" and right.is_number) or (symbol == "*" and left.is_number)
        is_linear = None not in (left.constant, right.constant) and (symbol in "+-" or scales)
        constant = apply(left.constant, right.constant) if is_linear else None
        return Tangent(apply(a, b), gradient, constant)


# Each operator, and its derivatives in its left and right sides.
_OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    "+": (np.add, lambda a, b: 1, lambda a, b: 1),
    "-": (np.subtract, lambda a, b: 1, lambda a, b: -1),
    "*": (np.multiply, lambda a, b: b, lambda a, b: a),
    "/": (np.divide, lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "^": (np.power, lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a)),
}


def spellings_in(text: str, names: Collection[str]) -> dict[str, str]:
    """Each spelling that the text may hold, and its name. An interaction may be in any order."""
    squeezed = "".join(text.split())

    def occurs(spelling: str) -> bool:
        return "".join(spelling.split()) in squeezed

    found: dict[str, str] = {}
    for name in names:
        parts = _variables(name) if ":" in name else []
        if 1 < len(parts) <= MOST_REORDERED and all(map(occurs, parts)):
            found |= dict.fromkeys(filter(occurs, map(":".join, permutations(parts))), name)
    return found | {name: name for name in names if occurs(name)}


def name_spelled(text: str, names: Collection[str]) -> str:
    """The name that the whole text spells, whatever its spacing; empty if there is none."""
    spellings = spellings_in(text, names)
    squeezed = {"".join(spelling.split()): name for spelling, name in spellings.items()}
    return spellings.get(text.strip()) or squeezed.get("".join(text.split()), "")


def _variables(name: str) -> list[str]:
    """The name, split at the colons outside any brackets."""
    parts, depth = [""], 0
    for character in name:
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        if character == ":" and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _with_names_quoted(text: str, names: Sequence[str]) -> str:
    """Puts backticks round each coefficient's name, whatever its spacing, longest first."""
    spellings = spellings_in(text, names)
    if "Intercept" in spellings:
        spellings["(Intercept)"] = "Intercept"  # as R writes it
    ordered = sorted(spellings, key=lambda name: (-len(name), name not in text))
    patterns = (r"\s*".join(map(re.escape, "".join(name.split()))) for name in ordered)
    pattern = (
        "".join(rf"(?<![\w.])({spelling})(?![\w.\[(])|" for spelling in patterns) + "`(?:[^`]|``)*`"
    )

    def in_backticks(match: re.Match[str]) -> str:
        if match.lastindex is None:
            name = match[0][1:-1].replace("``", "`")
        else:
            name = match[0] if match[0] in spellings else ordered[match.lastindex - 1]
        return "`" + spellings.get(name, name).replace("`", "``") + "`"

    marked = re.sub(pattern, in_backticks, text)
    if unknown := re.search(r"(?<![\w.:])[\w.:]+\[[^\[\]]*\]", re.sub("`[^`]*`", " ", marked)):
        raise _unknown(unknown[0], names)
    return marked


def _unknown(name: str, names: Sequence[str]) -> FormulaError:
    hint = did_you_mean(name, names) or f" They are {quoted(names, most=20)}."
    return FormulaError(f"`{name}` is not among the estimated coefficients.{hint}")

"""Evaluates an expression on a block's columns."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fitline.design import conditions
from fitline.design.transforms import apply_transform
from fitline.exceptions import FormulaError
from fitline.formula.expressions import COMPARISONS, Expression
from fitline.formula.functions import BASES, ELEMENTWISE
from fitline.numerics.extended import extended, rounded
from fitline.sources.table import Coded, Column

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_WHOLE_VARIABLES = (*BASES, "C", "offset")  # they cannot stand inside another expression


class HasColumns(Protocol):
    @property
    def columns(self) -> Mapping[str, Column]: ...

    @property
    def numbers(self) -> np.ndarray: ...

    @property
    def size(self) -> int: ...


@dataclass(frozen=True)
class Scope:
    """The kind of each column, and what each transform has learned, by its text."""

    kinds: dict[str, str]
    learned: dict[str, np.ndarray]

    def kind_of(self, expression: Expression) -> str:
        """Number, boolean, date or text. Refuses an expression that mixes them wrongly."""
        name, value, operands = expression.operator, expression.value, expression.operands
        if name == "column":
            return self.kinds[value]
        if name == "constant":
            return {str: "text", bool: "boolean"}.get(type(value), "number")
        for operand in operands:
            if operand.operator in _WHOLE_VARIABLES:
                raise FormulaError(
                    f"`{operand.text}` must be a term's own part: it cannot stand inside "
                    f"`{expression.text}`."
                )
        kinds = [self.kind_of(operand) for operand in operands]
        if name in ("I", "C"):
            return kinds[0]
        if name in ("in", "not in"):
            members = {"text" if isinstance(member, str) else "number" for member in value}
            conditions.require_comparable(expression, "==", [*kinds, *members])
            return "boolean"
        if name == "chain" and value[0] in COMPARISONS:
            conditions.require_comparable(expression, value[0], kinds)
            return "boolean"
        if "text" in kinds:
            text = operands[kinds.index("text")].text
            raise FormulaError(f"`{text}` is text, but `{expression.text}` needs a number.")
        joins = name == "chain" and value[0] in "&|"
        for operand, kind in zip(operands, kinds, strict=True):
            if joins and kind == "number" and not list(operand.columns()):
                raise FormulaError(
                    f"In `{expression.text}`, `{operand.text}` is not a condition. For one of "
                    "several values, write x in [1, 2]."
                )
        return "boolean" if joins or name == "not" else "number"

    def values(self, expression: Expression, rows: HasColumns, exact: bool = False) -> Any:
        """One value per row, or a list of such columns for a basis. True is 1; missing is NaN.

        With `exact`, arithmetic and whole powers are taken in extended precision.
        """
        if expression.operator == "column":
            return rows.columns[expression.value]
        if expression.operator == "C":
            return self.values(expression.operands[0], rows)
        result = self._evaluate(expression, rows, exact)
        if isinstance(result, str):
            return Coded(np.zeros(rows.size, int), [result])
        if not isinstance(result, list | Coded) and np.ndim(rounded(result)) == 0:
            return np.full(rows.size, rounded(result))
        return result

    def _evaluate(self, expression: Expression, rows: HasColumns, exact: bool) -> Any:
        name, value = expression.operator, expression.value
        if name == "column":
            column = rows.columns[value]
            return column if isinstance(column, Coded) else np.asarray(column, float)
        if name == "constant":
            return value if isinstance(value, str) else np.float64(value)
        if name == "row":
            return rows.numbers.astype(float)
        if name in ("in", "not in"):
            (subject,) = expression.operands
            members = [self._beside(subject, member) for member in value]
            found = conditions.among(self.values(subject, rows), members)
            return found if name == "in" else 1 - found
        if name == "chain" and value[0] in COMPARISONS:
            left, right = expression.operands
            return conditions.compare(
                value[0], self._side(left, right, rows), self._side(right, left, rows)
            )
        first, *others = (self._evaluate(operand, rows, exact) for operand in expression.operands)
        if name in ("I", "offset"):
            return first
        if name == "negative":
            return -first
        if name == "not":
            return 1 - conditions.truth(first)
        if name in ELEMENTWISE:
            return getattr(np, name)(rounded(first))
        first = extended(first) if exact else first
        if name != "chain":
            arguments = [first, *(extended(other) if exact else other for other in others)]
            return apply_transform(expression, arguments, self.learned.get(expression.text))
        for symbol, other in zip(value, others, strict=True):
            first = _combine(symbol, first, other)
        return first

    def _side(self, side: Expression, other: Expression, rows: HasColumns) -> Any:
        """One side of a comparison, in its own type, so that long identifiers are not rounded."""
        return self._beside(
            other, side.value if side.operator == "constant" else self.values(side, rows)
        )

    def _beside(self, other: Expression, value: Any) -> Any:
        is_date = isinstance(value, str | Coded) and self.kind_of(other) == "date"
        return conditions.days(value) if is_date else value


def _combine(symbol: str, left: Any, right: Any) -> Any:
    if symbol in _ARITHMETIC:
        return _ARITHMETIC[symbol](left, right)
    return _power(left, rounded(right)) if symbol == "^" else conditions.join(symbol, left, right)


def _power(base: Any, exponent: Any) -> Any:
    """Whole powers multiply, which is faster than pow and also works in extended precision."""
    if np.ndim(exponent) or not (1 <= abs(exponent) <= 64 and exponent == int(exponent)):
        return np.power(rounded(base), exponent)
    result = base
    for bit in bin(abs(int(exponent)))[3:]:
        result = result * result * base if bit == "1" else result * result
    return result if exponent > 0 else 1.0 / result

"""Evaluates an expression on a block's columns."""

import operator
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from fitline.design import conditions
from fitline.design.comparisons import Side, in_same_terms, is_among, require_comparable
from fitline.design.levels import UnknownLevel
from fitline.design.series.calendar import Calendar
from fitline.design.terms.contract import HasColumns, function_of, require_numbers
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression
from fitline.numerics.extended import extended, rounded
from fitline.sources.table import Coded, Column, Field, Kind

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_PLAIN: dict[str, Field] = {kind: Field(kind) for kind in get_args(Kind)}


@dataclass(frozen=True)
class Scope:
    """The kind of each column, and what each call has learned, by its text."""

    kinds: dict[str, str]
    learned: dict[str, np.ndarray]
    fields: dict[str, Field] = field(default_factory=dict)  # of columns whose kind is not enough
    calendar: Calendar | None = None  # if there are lags, a trend or a season

    def kind_of(self, expression: Expression) -> str:
        """Number, boolean, date or text. Refuses an expression that mixes them wrongly."""
        name, value, operands = expression.operator, expression.value, expression.operands
        if name == "column":
            return self.kinds[value]
        if name == "constant":
            return {str: "text", bool: "boolean"}.get(type(value), "number")
        for operand in operands:
            if function_of(operand).stands_alone:
                raise FormulaError(
                    f"`{operand.text}` must be a term's own part: it cannot stand inside "
                    f"`{expression.text}`."
                )
        kinds = [self.kind_of(operand) for operand in operands]
        if expression.is_call:
            return function_of(expression).kind(expression, kinds)
        if name == "positive":
            return kinds[0]
        if name in ("in", "not in"):
            for member in {type(member): member for member in value}.values():
                require_comparable(
                    expression, "==", self._field(operands[0], kinds[0]), _of(member)
                )
            return "boolean"
        if expression.is_comparison:
            require_comparable(expression, value[0], *map(self._field, operands, kinds))
            return "boolean"
        require_numbers(expression, operands, kinds)
        for operand, kind in zip(operands, kinds, strict=True):
            if expression.is_logic and kind == "number" and not operand.columns():
                raise FormulaError(
                    f"In `{expression.text}`, `{operand.text}` is not a condition. For one of "
                    "several values, write x in [1, 2]."
                )
        return "boolean" if expression.is_logic or name == "not" else "number"

    def values(self, expression: Expression, rows: HasColumns, exact: bool = False) -> Any:
        """One value per row, or a list of such columns for a basis. True is 1; missing is NaN.

        With `exact`, arithmetic and whole powers are taken in extended precision.
        """
        if expression.operator == "column":
            return rows.columns[expression.value]
        result = self.evaluate(expression, rows, exact)
        if isinstance(result, str):
            return Coded(np.zeros(rows.size, int), [result])
        if not isinstance(result, list | Coded) and np.ndim(rounded(result)) == 0:
            return np.full(rows.size, rounded(result))
        return result

    def missing(self, expression: Expression, rows: HasColumns) -> np.ndarray:
        """Which rows have no value. One that is only undefined, such as log(-1), is not missing."""
        if expression.operator != "column":
            return function_of(expression).missing(expression, self, rows)
        gaps = missing_in(rows.columns[expression.value])
        return np.zeros(rows.size, bool) if gaps is None else gaps

    def evaluate(self, expression: Expression, rows: HasColumns, exact: bool) -> Any:
        """As `values`, but numbers are floats, and a constant is not repeated for every row."""
        name, value = expression.operator, expression.value
        if name == "column":
            column = rows.columns[value]
            return column if isinstance(column, Coded) else np.asarray(column, float)
        if name == "constant":
            return value if isinstance(value, str) else np.float64(value)
        if expression.is_call:
            return function_of(expression).evaluate(expression, self, rows, exact)
        if name in ("in", "not in") or expression.is_comparison:
            return self._compared(expression, rows)
        first, *others = (self.evaluate(operand, rows, exact) for operand in expression.operands)
        if name == "positive":
            return first
        if name == "negative":
            return -first
        if name == "not":
            return 1 - conditions.truth(first)
        first = extended(first) if exact else first
        for symbol, other in zip(value, others, strict=True):
            first = _combine(symbol, first, other)
        return first

    def _compared(self, comparison: Expression, rows: HasColumns) -> Any:
        is_list = not comparison.is_comparison
        sides = [self._side(operand, rows, repeated=is_list) for operand in comparison.operands]
        try:
            if is_list:
                found = is_among(comparison, *sides)
                return found if comparison.operator == "in" else 1 - found
            symbol = comparison.value[0]
            return conditions.compare(symbol, *in_same_terms(comparison, symbol, *sides))
        except UnknownLevel as refusal:
            refusal.rows = rows.numbers[list(refusal.rows)].tolist()
            raise

    def _side(self, side: Expression, rows: HasColumns, repeated: bool = False) -> Side:
        """One side of a comparison, in its own type, so that long identifiers are not rounded."""
        is_constant = side.operator == "constant" and not repeated
        values = side.value if is_constant else self.values(side, rows)
        values = values.compacted() if isinstance(values, Coded) else values
        return Side(self._field(side, self.kind_of(side)), values)

    def _field(self, expression: Expression, kind: str) -> Field:
        """What an expression's values mean. The later of two dates, say, keeps their zone."""
        if kind == "date":
            dates = (self.fields.get(name) for name in expression.columns())
            return next((each for each in dates if each and each.kind == kind), _PLAIN[kind])
        if expression.is_identity or (expression.function.moves_in_time and kind == "text"):
            return self._field(expression.operands[0], kind)
        is_column = expression.operator == "column"
        return self.fields.get(expression.value, _PLAIN[kind]) if is_column else _PLAIN[kind]


def _of(member: Any) -> Field:
    return _PLAIN["text" if isinstance(member, str) else "number"]


def missing_in(column: Column) -> np.ndarray | None:
    """Which values are missing; None if none is."""
    if isinstance(column, Coded):
        gaps = column.codes < 0
    elif column.dtype.kind == "f":
        gaps = np.isnan(column)
    else:
        return None
    return gaps if np.count_nonzero(gaps) else None


def _combine(symbol: str, left: Any, right: Any) -> Any:
    if symbol in _ARITHMETIC:
        return _ARITHMETIC[symbol](left, right)
    if symbol == "%":  # the remainder has the sign of the divisor, in R as in Python
        return np.mod(rounded(left), rounded(right))
    if symbol == "^":
        return _power(left, rounded(right))
    return conditions.join(symbol, left, right)


def _power(base: Any, exponent: Any) -> Any:
    """Whole powers multiply, which is faster than pow and also works in extended precision."""
    if np.ndim(exponent) or not (1 <= abs(exponent) <= 64 and exponent == int(exponent)):
        return np.power(rounded(base), exponent)
    result = base
    binary_digits = f"{abs(int(exponent)):b}"
    for digit in binary_digits[1:]:  # square and multiply
        result = result * result
        if digit == "1":
            result = result * base
    return result if exponent > 0 else 1.0 / result

"""Functions that choose, name or mark values, and compute nothing new."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.design.conditions import truth
from fitline.design.levels import Levels
from fitline.design.preparation.columns import was_missing
from fitline.design.scope import Scope
from fitline.design.terms.contract import Function, HasColumns, function_of, require_numbers
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression, column
from fitline.formula.functions import CallSetting
from fitline.numerics.extended import rounded
from fitline.sources.table import Coded


class Identity(Function):
    """I(a + b) shields arithmetic from the formula's own operators."""

    name = "I"
    is_identity = True

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        return kinds[0]

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        return scope.evaluate(call.operands[0], rows, exact)

    def arranged(self, call: Expression, levels: Levels, scope: Scope) -> Levels:
        (operand,) = call.operands
        return function_of(operand).arranged(operand, levels, scope)

    def of_constants(self, call: Expression, constants: Sequence[float]) -> float:
        return constants[0]


class Offset(Function):
    name = "offset"
    is_offset = True

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        return scope.evaluate(call.operands[0], rows, exact)


class RowNumber(Function):
    name = "row"
    operands = 0

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        return rows.numbers.astype(float)


class Missing(Function):
    """missing(x) is 1 where the column x has no value, even if `impute` filled it, and else 0."""

    name = "missing"

    def parsed(self, call: Expression, strict: bool) -> Expression:
        if call.operands[0].operator != "column":
            raise ValueError("`missing` takes the name of a column, as in missing(age).")
        return call

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        return "number"

    def numeric_operands(self, call: Expression) -> Sequence[Expression]:
        return ()

    def ingredient(self, call: Expression, name: str) -> str:
        return f"{self.name}({name})"

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        return was_missing(rows.columns, call.operands[0].value)

    def required_operands(self, call: Expression) -> Sequence[Expression]:
        return ()

    def missing(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        return np.zeros(rows.size, bool)


def _column_name(name: str, value: Any) -> str:
    if isinstance(value, str) and value:
        return value
    raise ValueError('`Q` takes the name of a column in quotes, as in Q("net sales").')


class QuotedName(Function):
    """Q("net sales") is patsy's way to write `net sales`."""

    name = "Q"
    operands = 0
    settings = (CallSetting("name", _column_name, required=True),)

    def parsed(self, call: Expression, strict: bool) -> Expression:
        return column(call.settings["name"])


class IfElse(Function):
    """ifelse(condition, yes, no). As in R, a gap in the value that is not chosen does no harm."""

    name = "ifelse"
    aliases = ("where", "if_else")
    operands = 3
    decides_missing = True

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        require_numbers(call, call.operands[:1], kinds[:1])
        _, yes, no = kinds
        if yes == no:
            return yes
        if "text" in (yes, no):
            raise FormulaError(f"In `{call.text}`, both values must be text, or neither.")
        return "number"

    def numeric_operands(self, call: Expression) -> Sequence[Expression]:
        """The condition, and both values if either is written as a number."""
        values = call.operands[1:]
        has_number = any(
            each.operator == "constant" and not isinstance(each.value, str) for each in values
        )
        return call.operands if has_number else call.operands[:1]

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        holds = self._holds(call, scope, rows)
        yes, no = (scope.values(operand, rows) for operand in call.operands[1:])
        if not isinstance(yes, Coded):
            chosen = np.where(holds == 1, np.asarray(yes, float), np.asarray(no, float))
            return np.where(np.isnan(holds), np.nan, chosen)
        yes, no = yes.compacted(), no.compacted()
        later_codes = np.where(no.codes < 0, -1, no.codes.astype(int) + len(yes.labels))
        codes = np.select([holds == 1, holds == 0], [yes.codes.astype(int), later_codes], -1)
        return Coded(codes, [*yes.labels, *no.labels])

    def required_operands(self, call: Expression) -> Sequence[Expression]:
        """The condition, unless it has & or |, which one side may settle without the other."""
        condition = call.operands[0]
        return () if any(part.is_logic for part in condition.walk()) else (condition,)

    def missing(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        holds = self._holds(call, scope, rows)
        yes, no = (scope.missing(operand, rows) for operand in call.operands[1:])
        return np.isnan(holds) | np.where(holds == 1, yes, no)

    def _holds(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        return truth(np.asarray(rounded(scope.values(call.operands[0], rows)), float))

"""The term contract: all that the rest of the package may ask of a formula's function.

A function is one subclass of `Function`. The defaults describe one that turns numbers into one
number for each row and learns nothing, so that such a function needs only `name` and `compute`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fitline.design.levels import Levels
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression
from fitline.formula.functions import Signature
from fitline.numerics.extended import extended, rounded
from fitline.sources.table import Column

if TYPE_CHECKING:
    from fitline.design.scope import Scope

# One pass over an operand's finite values: the sum of step(values, counts) over their blocks.
# The counts are the rows' frequency weights, or ones.
Total = Callable[[Callable[[np.ndarray, np.ndarray], Any]], Any]


class HasColumns(Protocol):
    """A block of rows, with their numbers in the user's table."""

    @property
    def columns(self) -> Mapping[str, Column]: ...

    @property
    def numbers(self) -> np.ndarray: ...

    @property
    def size(self) -> int: ...


class Function(Signature):
    """A function that a formula may call. Each method is given the call that it concerns."""

    is_basis = False  # it gives several columns, which mean something only together
    is_factor = False  # its values are levels, even if they are numbers
    recodes_levels = False  # it is a factor whose levels are its operand's own values
    is_centred = False  # it is linear in its operand, and zero at the operand's mean
    unit = ""  # what a rise of 1 is in a centred function's operand, if not a rise of 1
    reads_dates = False  # it takes a part of a date, and does not count its days
    is_cyclic = False  # its numbers come round again, as months do
    keeps_precision = False  # `compute` uses only + - * /, and so can take extended numbers
    decides_missing = False  # `missing` says which rows lack a value, and the columns' gaps do not

    # Values

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        """The kind of the result (number, boolean, date or text), given those of the operands."""
        require_numbers(call, call.operands, kinds)
        return "number"

    def numeric_operands(self, call: Expression) -> Sequence[Expression]:
        """The operands that must be numbers, so that a column's value labels give way."""
        return () if self.recodes_levels else call.operands

    def learns(self, call: Expression) -> bool:
        return False

    def learn(self, call: Expression, totals: Sequence[Total]) -> np.ndarray:
        """What to remember of the fitted rows, given a `Total` for each operand. It is saved."""
        raise NotImplementedError

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        """A value for each row, or a list of such columns for a basis.

        Each argument is an array with NaN for missing, or one number if it is a constant.
        """
        raise NotImplementedError

    def evaluate(self, call: Expression, scope: "Scope", rows: HasColumns, exact: bool) -> Any:
        """Override this in place of `compute` to see the rows themselves."""
        convert = extended if exact and self.keeps_precision else rounded
        arguments = [convert(scope.evaluate(operand, rows, exact)) for operand in call.operands]
        return self.compute(call, arguments, scope.learned.get(call.text))

    # Missing values

    def required_operands(self, call: Expression) -> Sequence[Expression]:
        """The operands without which a row never has a value."""
        return call.operands

    def missing(self, call: Expression, scope: "Scope", rows: HasColumns) -> np.ndarray:
        """Which rows have no value. They are dropped from a fit, and get no prediction."""
        gaps = np.zeros(rows.size, bool)
        for operand in call.operands:
            gaps |= scope.missing(operand, rows)
        return gaps

    # Columns

    def column_labels(self, call: Expression) -> list[str]:
        """The label of each column of a basis."""
        raise NotImplementedError

    def arranged(self, call: Expression, levels: Levels, scope: "Scope") -> Levels:
        """The levels found in the fitted rows, in the order that their columns take."""
        return levels

    def sums_to_zero(self, call: Expression) -> bool:
        """Whether levels are compared with their mean, and not with a baseline."""
        return False

    def omitted_level(self, call: Expression, levels: Levels) -> int:
        """The position of the level that gets no column of its own."""
        return 0

    def references(self, call: Expression, levels: Levels) -> list[int] | None:
        """The levels that get no column whatever the other terms are; None for R's rules."""
        return None

    def names_baseline(self, call: Expression) -> bool:
        """Whether the user chose the level that the others are compared with."""
        return False

    # Meaning

    @property
    def stands_alone(self) -> bool:
        """Whether a call cannot be an operand of another expression."""
        return self.is_basis or self.is_factor or self.is_offset

    def built_on(self, call: Expression) -> tuple[Expression, ...]:
        """The variables that a call only codes afresh, or else the call itself."""
        recodes = self.is_basis or self.is_centred or self.recodes_levels
        return call.operands if recodes and call.operands else (call,)


_NOT_A_CALL = Function()


def function_of(expression: Expression) -> Function:
    """The function that is called. A column or an operator answers with the defaults."""
    function = expression.function
    return function if isinstance(function, Function) else _NOT_A_CALL


def built_on(variable: Expression) -> tuple[Expression, ...]:
    """Such as x and z for poly(x, z), x for scale(x), and log(x) for log(x)."""
    return function_of(variable).built_on(variable)


def learning_calls(expression: Expression) -> list[Expression]:
    """The calls within an expression that learn from the fitted rows, innermost first."""
    return [part for part in expression.walk() if function_of(part).learns(part)]


def require_numbers(
    whole: Expression, operands: Sequence[Expression], kinds: Sequence[str]
) -> None:
    for operand, kind in zip(operands, kinds, strict=True):
        if kind == "text":
            raise FormulaError(f"`{operand.text}` is text, but `{whole.text}` needs a number.")

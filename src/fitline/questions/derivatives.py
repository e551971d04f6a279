"""The derivative of a formula's variable in one of its quantities, by the chain rule.

It is exact for arithmetic, logarithms, polynomials and the elementary functions. A spline, or a
function that a user registered, takes a central difference. None stands for zero, and a float for
a derivative that is the same in every row.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from math import log
from typing import Any, NamedTuple

import numpy as np

from fitline.design.scope import Scope
from fitline.design.series.shifting import Earlier
from fitline.design.terms.arithmetic import Elementwise, Extreme, Round
from fitline.design.terms.contract import function_of
from fitline.design.terms.cut import Cut
from fitline.design.terms.special import IfElse
from fitline.design.terms.splines import Spline
from fitline.engine import add
from fitline.formula.expressions import Expression

_STEPS = (np.sign, np.floor, np.ceil)
_DERIVATIVES: dict[Any, Callable[[Any], Any]] = {
    np.exp: np.exp,
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.abs: np.sign,
    np.sin: np.cos,
    np.cos: lambda x: -np.sin(x),
    np.tan: lambda x: np.cos(x) ** -2,
    np.arcsinh: lambda x: 1 / np.hypot(1, x),
}
_IMAGINARY_STEP = 2.0**-200  # f(x + ih)/h has the imaginary part f'(x), with nothing subtracted


class Reading(NamedTuple):
    """A quantity as it was `back` periods before."""

    quantity: Expression
    back: int = 0


def is_condition(part: Expression) -> bool:
    return part.is_comparison or part.is_logic or part.operator in ("in", "not in", "not")


def is_quantity(part: Expression) -> bool:
    """Whether slopes are taken in the part itself: a column, a trend, or a step like round(x)."""
    function = function_of(part)
    if not part.operands:
        return part.operator != "constant"
    stands_apart = function.ingredient(part, "") and not function.moves_in_time
    is_step = isinstance(function, Round | Cut) or (
        isinstance(function, Elementwise) and function.apply in _STEPS
    )
    return bool(stands_apart or is_step) and part.varies


def smooth_readings(
    part: Expression, back: int = 0, whole: Collection[Reading] = ()
) -> Iterator[Reading]:
    """The quantities with which the part changes smoothly. Any of `whole` counts as one."""
    if is_quantity(part) or Reading(part, back) in whole:
        yield Reading(part, back)
    elif not is_condition(part):
        for shift in part.function.shifts(part):
            for operand in part.operands[isinstance(part.function, IfElse) :]:
                yield from smooth_readings(operand, back + shift, whole)


def jumps_with(variable: Expression, name: str) -> bool:
    """Whether the variable holds a condition or a step in this column."""
    return any(
        part.operands and (is_condition(part) or is_quantity(part)) and name in part.ingredients()
        for part in variable.walk()
    )


@dataclass(frozen=True)
class Derivative:
    """Differentiates on some rows. It reads their columns only where the answer depends on them."""

    scope: Scope
    readings: frozenset[Reading]  # those that move, all together
    rows: Any
    back: int = 0

    def of(self, part: Expression) -> Any:
        if Reading(part, self.back) in self.readings:
            return 1.0
        if self.readings.isdisjoint(smooth_readings(part, self.back, self.readings)):
            return None
        if part.operator == "chain":
            return self._of_chain(part)
        if part.function.moves_in_time:
            now, *before = (
                replace(self, back=self.back + shift).of(part.operands[0])
                for shift in part.function.shifts(part)
            )
            return add(now, _times(before[0], -1.0)) if before else now
        if part.is_identity or part.function.is_offset:
            return self.of(part.operands[0])
        if part.operator == "negative":
            return -self.of(part.operands[0])
        return self._of_call(part)

    def _value(self, part: Expression) -> Any:
        return self.scope.evaluate(part, Earlier.of(self.rows, self.back), False)

    def _of_chain(self, chain: Expression) -> Any:
        slope = self.of(chain.operands[0])
        for at, symbol in enumerate(chain.value):
            left = replace(chain, value=chain.value[:at], operands=chain.operands[: at + 1])
            left, right = left if at else chain.operands[0], chain.operands[at + 1]
            of_left = None if slope is None else slope * self._partial(symbol, left, right, 0)
            inner = self.of(right)
            of_right = None if inner is None else inner * self._partial(symbol, left, right, 1)
            slope = add(of_left, of_right)
        return slope

    def _partial(self, symbol: str, left: Expression, right: Expression, side: int) -> Any:
        """The derivative of `left symbol right` in its left side (0) or its right (1)."""
        value = self._value
        match symbol, side:
            case ("+", _) | ("-" | "%", 0):
                return 1.0
            case "-", _:
                return -1.0
            case "*", _:
                return value(left if side else right)
            case "/", 0:
                return 1 / value(right)
            case "/", _:
                divisor = value(right)
                return -value(left) / divisor / divisor
            case "%", _:
                return -np.floor(value(left) / value(right))
            case _, 0:
                power = value(right)
                return power * value(left) ** (power - 1)
        base = value(left)
        return base ** value(right) * np.log(base)

    def _of_call(self, call: Expression) -> Any:
        function = function_of(call)
        if isinstance(function, IfElse):
            yes, no = (self.of(operand) for operand in call.operands[1:])
            holds = self._value(call.operands[0]) != 0
            return np.where(holds, 0.0 if yes is None else yes, 0.0 if no is None else no)
        total = None
        for at, operand in enumerate(call.operands):
            if (inner := self.of(operand)) is not None:
                total = add(total, self._in_operand(call, at) * inner)
        return list(total) if function.is_basis and total is not None else total

    def _in_operand(self, call: Expression, at: int) -> Any:
        """The call's derivative in one of its operands. A basis has one array row per column."""
        function, learned = function_of(call), self.scope.learned.get(call.text)
        arguments = [0.0] if function.is_centred else list(map(self._value, call.operands))
        x = arguments[at]

        def at_value(value: Any) -> Any:
            moved = [*arguments[:at], value, *arguments[at + 1 :]]
            return np.asarray(function.compute(call, moved, learned))

        if base := function.log_base(call):
            return 1 / ((x + function.added_before_log) * log(base))
        if isinstance(function, Elementwise) and function.apply in _DERIVATIVES:
            return _DERIVATIVES[function.apply](x)
        if isinstance(function, Extreme):  # operands that tie share the slope
            extreme = at_value(x)
            return (x == extreme) / sum(1.0 * (each == extreme) for each in arguments)
        if function.keeps_precision:
            return at_value(x + 1j * _IMAGINARY_STEP).imag / _IMAGINARY_STEP
        if isinstance(function, Spline) and learned is not None:
            step = np.maximum(1e-5 * np.diff(np.unique(learned)).min(), 4 * np.abs(np.spacing(x)))
        else:
            step = 6e-6 * np.where(x == 0, 1, np.abs(x))
        above, below = x + step, x - step
        return (at_value(above) - at_value(below)) / (above - below)


def _times(slope: Any, factor: float) -> Any:
    return None if slope is None else slope * factor

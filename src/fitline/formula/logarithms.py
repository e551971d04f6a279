"""Recognises a logged variable, however it is shifted or scaled, and undoes the logarithm."""

from dataclasses import dataclass
from math import isfinite, log
from typing import Any, NamedTuple

import numpy as np

from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_ARITHMETIC |= {"%": np.mod}


class Affine(NamedTuple):
    """An expression written as factor * core + shift."""

    core: Expression
    factor: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True)
class Logarithm:
    """A variable v for which rate * (v - shift) is the natural logarithm of a quantity."""

    call: Expression
    rate: float
    shift: float

    @property
    def quantity(self) -> str:
        """What is logged, as a sentence names it."""
        added = self.call.function.added_before_log
        prefix = f"{added:g} + " if added else ""
        return f"{prefix}`{self.call.operands[0].text}`"

    @property
    def inside(self) -> Affine:
        """The call's argument, whose core is a column if the logarithm can be undone."""
        return _affine(self.call.operands[0])

    @property
    def is_increasing(self) -> bool:
        return self.rate * self.inside.factor > 0

    def natural(self, values: Any) -> Any:
        """The natural logarithm of the quantity."""
        return self.rate * (values - self.shift)

    def undone(self, values: Any, lift: Any = 0.0) -> Any:
        """The values in the column's own units, with the quantity multiplied by exp(lift)."""
        _, factor, shift = self.inside
        exponent = self.natural(values) + lift
        added = self.call.function.added_before_log
        if 1 in (added, shift):  # expm1 keeps the digits of values near zero
            return (np.expm1(exponent) - (shift if added == 1 else added)) / factor
        return (np.exp(exponent) - added - shift) / factor


def logarithm_in(variable: Expression) -> Logarithm | None:
    """The variable's logarithm, if it is a single one times a constant plus a constant."""
    call, factor, shift = _affine(variable)
    base = call.function.log_base(call)
    return Logarithm(call, log(base) / factor, shift) if base else None


def holds_logarithm(variable: Expression) -> bool:
    """Whether a column is logged anywhere in the variable, so that its zero is arbitrary."""
    return any(part.function.log_base(part) and part.columns() for part in variable.walk())


def undoable_logarithm(response: Expression) -> Logarithm:
    """Refuses a response that cannot be taken all the way back to one column."""
    if not holds_logarithm(response):
        raise FitlineError(
            f"Original units apply to a logged response, and this one is `{response.text}`."
        )
    found = logarithm_in(response)
    if found is None or found.inside.core.operator != "column":
        raise FitlineError(
            f"`{response.text}` cannot be undone. Original units need the logarithm of one column, "
            "shifted or scaled only by constants, as in log(y + 1) or 100 * log(y). Make what is "
            "logged a column of its own, or for a rate write log(y) ~ x + offset(log(size))."
        )
    return found


def _affine(expression: Expression) -> Affine:
    """Peels off the constants that are added to, or multiply, the only part that varies."""
    whole, name = Affine(expression), expression.operator
    if expression.is_identity:
        return _affine(expression.operands[0])
    if name == "negative":
        core, factor, shift = _affine(expression.operands[0])
        return Affine(core, -factor, -shift)
    if name != "chain" or not set(expression.value) <= {"+", "-", "*", "/"}:
        return whole
    is_sum = expression.value[0] in ("+", "-")
    constant, varying = np.float64(0 if is_sum else 1), []
    symbols = ("+" if is_sum else "*", *expression.value)
    with np.errstate(all="ignore"):
        for symbol, operand in zip(symbols, expression.operands, strict=True):
            if isfinite(value := _constant(operand)):
                constant = _ARITHMETIC[symbol](constant, value)
            else:
                varying.append((symbol, operand))
    if len(varying) != 1 or not isfinite(constant):
        return whole
    symbol, operand = varying[0]
    core, factor, shift = _affine(operand)
    if is_sum:
        sign = 1 if symbol == "+" else -1
        return Affine(core, sign * factor, sign * shift + float(constant))
    if symbol == "/" or not factor * constant:
        return whole
    return Affine(core, factor * float(constant), shift * float(constant))


def _constant(expression: Expression) -> float:
    """The value of arithmetic on numbers alone, and NaN for anything else."""
    name = expression.operator
    if name == "constant" and not isinstance(expression.value, str):
        return float(expression.value)
    values = [_constant(operand) for operand in expression.operands]
    if not values or not all(map(isfinite, values)):
        return np.nan
    result = values[0]
    if name in ("positive", "negative"):
        return result if name == "positive" else -result
    if expression.is_call:
        return expression.function.of_constants(expression, values)
    if name != "chain" or expression.value[0] not in _ARITHMETIC:
        return np.nan
    for symbol, value in zip(expression.value, values[1:], strict=True):
        result = _ARITHMETIC[symbol](result, value)
    return result

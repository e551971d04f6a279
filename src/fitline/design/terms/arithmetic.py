"""Functions of numbers that work row by row, and learn nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import e
from typing import Any

import numpy as np

from fitline.design.terms.contract import Function
from fitline.design.terms.settings import whole_number
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting, summary_refusal


class RowByRow(Function):
    """A function whose value depends on nothing but its arguments."""

    def of_constants(self, call: Expression, constants: Sequence[float]) -> float:
        return float(self.compute(call, list(constants), None))


@dataclass
class Elementwise(RowByRow):
    """A NumPy function of one number."""

    name: str = ""
    apply: Callable[[Any], Any] = np.positive
    aliases: tuple[str, ...] = ()

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        return self.apply(arguments[0])


@dataclass
class FixedLog(Elementwise):
    """A logarithm whose name says its base."""

    base: float = e
    added_before_log: float = 0.0

    def log_base(self, call: Expression) -> float:
        return self.base


def _base(name: str, value: Any) -> float:
    if type(value) is float and value > 0 and value != 1:
        return value
    raise ValueError(f"`{name}` must be a positive number other than 1.")


class Log(RowByRow):
    name = "log"
    settings = (CallSetting("base", _base, default=e),)

    def log_base(self, call: Expression) -> float:
        return call.settings["base"]

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        (x,), base = arguments, self.log_base(call)
        # A quotient of logarithms would put log(1000, 10) just below 3.
        direct = {e: np.log, 2.0: np.log2, 10.0: np.log10}.get(base)
        return direct(x) if direct else np.log(x) / np.log(base)


class Round(RowByRow):
    """The nearer of the two candidates, and on a tie the even one, as in R.

    Distances are measured from the number as stored. So 0.15, which is stored as a little less,
    rounds to 0.1, although ten times it is exactly 1.5.
    """

    name = "round"
    settings = (CallSetting("digits", whole_number(-22, 22), default=0, synonyms=("decimals",)),)

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        (x,), digits = arguments, call.settings["digits"]
        if digits == 0:
            return np.rint(x)
        size, scale = np.abs(x), 10.0 ** abs(digits)  # an exact power of ten
        to_steps, from_steps = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
        steps = to_steps(size, scale)
        below, above = from_steps(np.floor(steps), scale), from_steps(np.ceil(steps), scale)
        down, up = size - below, above - size
        goes_down = (down < up) | ((down == up) & (np.floor(steps) % 2 == 0))
        nearest = np.copysign(np.where(goes_down, below, above), x)
        return np.where(steps < 2.0**53, nearest, x)  # a larger number has no such digit


@dataclass
class Extreme(RowByRow):
    """The least or greatest of several values in each row."""

    name: str = ""
    of_two: Callable[[Any, Any], Any] = np.minimum
    aliases: tuple[str, ...] = ()
    variadic = True

    def parsed(self, call: Expression, strict: bool) -> Expression:
        if len(call.operands) == 1:
            raise ValueError(summary_refusal(self.name))
        return call

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        return "date" if set(kinds) == {"date"} else super().kind(call, kinds)

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        return reduce(self.of_two, arguments)

"""Solves the formula's left side for its column: from diff(log(y)) = v, y = lag(y) exp(v)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.design.terms.time import Lag
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression

Evaluate = Callable[[Expression], Any]
Step = Callable[[Any, Evaluate], Any]  # from a part's value to that of the operand within it

_INVERSES: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda value: np.maximum(value, 0) ** 2,
    "exp": np.log,
    "expm1": np.log1p,
}


@dataclass(frozen=True)
class Undoing:
    """The steps that lead from the response to its own column, from the outside in."""

    steps: tuple[Step, ...]

    def __call__(self, values: Any, evaluate: Evaluate) -> Any:
        for step in self.steps:
            values = step(values, evaluate)
        return values


def response_column(response: Expression) -> str:
    """The first column of the response that is read in the row's own period."""
    names, readings = response.columns(), response.readings()
    if not names:
        raise FitlineError(f"`{response.text}` names no column to forecast.")
    return next((name for name in names if (name, 0) in readings), names[0])


def undoing(response: Expression) -> Undoing:
    """Refuses a response whose value does not settle that of its column."""
    name, part, steps = response_column(response), response, []
    while part.operator != "column":
        holders = [at for at, each in enumerate(part.operands) if (name, 0) in each.readings()]
        solvable = len(holders) == 1 and (name, 0) in part.readings()
        if not solvable or (step := _step(part, holders[0])) is None:
            raise FitlineError(
                f"A forecast is in the units of `{name}`, but `{part.text}` cannot be undone. "
                "Make the response a column of its own."
            )
        steps.append(step)
        part = part.operands[holders[0]]
    return Undoing(tuple(steps))


def _step(part: Expression, at: int) -> Step | None:
    if part.is_identity:
        return lambda value, _: value
    if part.operator == "negative":
        return lambda value, _: -value
    if base := part.function.log_base(part):
        if part.function.added_before_log:
            return lambda value, _: np.expm1(value)
        return lambda value, _: np.exp(value * np.log(base))
    if inverse := _INVERSES.get(part.operator):
        return lambda value, _: inverse(value)
    if part.operator == "chain":
        return _arithmetic(part, at)
    if part.function.moves_in_time and len(shifts := part.function.shifts(part)) == 2:
        earlier = replace(part, operator=Lag.name, function=Lag(), value=(("k", shifts[1]),))
        return lambda value, evaluate: value + evaluate(earlier)
    return None


def _arithmetic(chain: Expression, at: int) -> Step | None:
    """The chain with a neutral number in the operand's place gives all the rest of it."""
    symbols = set(chain.value)
    if symbols == {"^"}:
        power = chain.operands[1]
        if at or power.columns():
            return None
        return lambda value, evaluate: np.maximum(value, 0) ** (1 / evaluate(power))
    is_sum = symbols <= {"+", "-"}
    if not is_sum and not symbols <= {"*", "/"}:
        return None
    neutral = Expression("constant", 0.0 if is_sum else 1.0)
    rest = replace(chain, operands=(*chain.operands[:at], neutral, *chain.operands[at + 1 :]))
    solved: dict[str, Step] = {
        "+": lambda value, evaluate: value - evaluate(rest),
        "-": lambda value, evaluate: evaluate(rest) - value,
        "*": lambda value, evaluate: value / evaluate(rest),
        "/": lambda value, evaluate: evaluate(rest) / value,
    }
    return solved[("+" if is_sum else "*", *chain.value)[at]]

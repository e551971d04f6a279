"""center(x) and scale(x), which remember the mean and the standard deviation of the fitted rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.design.terms.contract import Function, Total
from fitline.engine.states import Range
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.numerics.extended import power_of_two


class Center(Function):
    name = "center"
    is_centred = True
    keeps_precision = True

    def learns(self, call: Expression) -> bool:
        return True

    def learn(self, call: Expression, totals: Sequence[Total]) -> np.ndarray:
        count, span = count_and_range(call, call.operands[0], totals[0], must_differ=False)
        return np.array([mean_of(totals[0], count, span)])

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        return arguments[0] - learned[0]


class Scale(Center):
    name = "scale"
    unit = "one standard deviation"

    def learn(self, call: Expression, totals: Sequence[Total]) -> np.ndarray:
        (total,) = totals
        count, span = count_and_range(call, call.operands[0], total)
        mean = mean_of(total, count, span)
        return np.array([mean, centred_length(total, mean, span) / np.sqrt(count - 1)])

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> Any:
        mean, deviation = learned
        return (arguments[0] - mean) / deviation


def count_and_range(
    call: Expression, variable: Expression, total: Total, must_differ: bool = True
) -> tuple[float, Range]:
    count, span = total(lambda x, counts: (counts.sum(), Range.of(x)))
    if not count or (must_differ and span.low == span.high):
        raise DataError(f"`{call.text}` needs values that differ, and `{variable.text}` has none.")
    return count, span


def mean_of(total: Total, count: float, span: Range) -> float:
    """Summing about the middle of the range keeps the digits of values that lie far from zero."""
    middle = span.low / 2 + span.high / 2
    return middle + total(lambda x, counts: (x - middle) @ counts) / count


def centred_length(total: Total, mean: float, span: Range) -> float:
    """The root of Σ (x - mean)², summed in units of the range so that no square overflows."""
    unit = power_of_two(span.high - span.low)
    return unit * np.sqrt(total(lambda x, counts: ((x - mean) / unit) ** 2 @ counts))

"""cut(x, breaks): the interval that each number lies in, with R's rules and labels."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, isinf
from typing import Any

import numpy as np

from fitline.design.levels import Levels, label_of
from fitline.design.scope import Scope
from fitline.design.terms.centring import count_and_range
from fitline.design.terms.contract import Function, HasColumns, Total, require_numbers
from fitline.design.terms.factors import in_order
from fitline.design.terms.settings import (
    MAX_BASIS,
    several_levels,
    true_or_false,
    whole_number,
)
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting
from fitline.sources.table import Coded

_INFINITE = {"Inf": inf, "inf": inf, "np.inf": inf}
_MOST_DIGITS = 17  # enough to tell any two numbers apart


def _breaks(name: str, value: Any) -> int | tuple[float, ...]:
    """A count of intervals, or their ends in rising order."""
    if type(value) is float:
        return whole_number(2, MAX_BASIS)(name, value)
    ends: list[Any] = [_INFINITE.get(end, end) for end in value] if isinstance(value, tuple) else []
    if not 2 <= len(ends) <= MAX_BASIS + 1 or any(type(end) is not float for end in ends):
        raise ValueError(
            f"`{name}` must be a count of intervals, or a list of 2 to {MAX_BASIS + 1} numbers "
            "such as [0, 18, 65, Inf]."
        )
    if len(set(ends)) < len(ends):
        raise ValueError(f"The `{name}` must all differ.")
    return tuple(sorted(ends))


def _labels(name: str, value: Any) -> tuple[str, ...] | bool:
    """A name for each interval, or False to number them from 1."""
    if value is False or value == "F":
        return False
    return tuple(map(label_of, several_levels(name, value)))


class Cut(Function):
    """A value outside the breaks is missing."""

    name = "cut"
    settings = (
        CallSetting("breaks", _breaks, required=True),
        CallSetting("labels", _labels),
        CallSetting("include_lowest", true_or_false, default=False, synonyms=("include.lowest",)),
        CallSetting("right", true_or_false, default=True),
        CallSetting("digits", whole_number(1, _MOST_DIGITS), default=3, synonyms=("dig.lab",)),
    )
    decides_missing = True

    def parsed(self, call: Expression, strict: bool) -> Expression:
        breaks, labels = call.settings["breaks"], call.settings["labels"]
        count = breaks if self.learns(call) else len(breaks) - 1
        if labels and len(labels) != count:
            raise ValueError(f"There are {count} intervals, so `labels` must name {count}.")
        return call

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        require_numbers(call, call.operands, kinds)
        if "date" in kinds:
            raise FormulaError(
                f"`{call.text}` needs numbers. Compare a date with one in quotes, as in "
                '(day > "2024-12-31").'
            )
        return "number" if call.settings["labels"] is False else "text"

    def learns(self, call: Expression) -> bool:
        return isinstance(call.settings["breaks"], int)

    def learn(self, call: Expression, totals: Sequence[Total]) -> np.ndarray:
        """Equal intervals, with the two ends moved out by a thousandth of the range."""
        _, span = count_and_range(call, call.operands[0], totals[0])
        breaks = np.linspace(span.low, span.high, call.settings["breaks"] + 1)
        margin = (span.high - span.low) / 1000
        breaks[[0, -1]] = span.low - margin, span.high + margin
        return breaks

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        codes = self._codes(call, scope, rows)
        if call.settings["labels"] is False:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return Coded(codes, self._interval_labels(call, scope))

    def missing(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        return self._codes(call, scope, rows) < 0

    def arranged(self, call: Expression, levels: Levels, scope: Scope) -> Levels:
        if call.settings["labels"] is False:
            return levels
        return in_order(levels, list(dict.fromkeys(self._interval_labels(call, scope))))

    def _ends(self, call: Expression, scope: Scope) -> np.ndarray:
        return scope.learned[call.text] if self.learns(call) else np.array(call.settings["breaks"])

    def _codes(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        """The position of each row's interval, or -1."""
        x = np.asarray(scope.values(call.operands[0], rows), float)
        ends, closed_right = self._ends(call, scope), call.settings["right"]
        last = len(ends) - 2
        codes = ends.searchsorted(x, side="left" if closed_right else "right") - 1
        if call.settings["include_lowest"]:
            codes[x == ends[0]] = 0
            codes[x == ends[-1]] = last
        return np.where(codes > last, -1, codes)  # NaN sorts beyond the last end

    def _interval_labels(self, call: Expression, scope: Scope) -> Sequence[str]:
        settings = call.settings
        if settings["labels"]:
            return settings["labels"]
        ends = _told_apart(self._ends(call, scope), settings["digits"])
        opening, closing = "(]" if settings["right"] else "[)"
        labels = [f"{opening}{low},{high}{closing}" for low, high in pairwise(ends)]
        if settings["include_lowest"]:
            labels[0] = "[" + labels[0][1:]
            labels[-1] = labels[-1][:-1] + "]"
        return labels


def _told_apart(ends: np.ndarray, fewest_digits: int) -> list[str]:
    """The ends, written with as many digits as make them all differ."""
    for digits in range(fewest_digits, _MOST_DIGITS + 1):
        written = [_written(end, digits) for end in ends.tolist()]
        if len(set(written)) == len(written):
            break
    return written


def _written(end: float, digits: int) -> str:
    if isinf(end):
        return "Inf" if end > 0 else "-Inf"
    return f"{end + 0.0:.{digits}g}"  # adding zero takes the sign off -0

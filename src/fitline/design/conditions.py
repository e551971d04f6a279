"""Comparisons and logic on columns. True is 1, false is 0, and what is unknown is NaN."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.exceptions import FormulaError
from fitline.formula.expressions import COMPARISONS, Expression
from fitline.numerics.extended import rounded
from fitline.sources.table import Coded, Field
from fitline.sources.values.spellings import respelled
from fitline.wording import did_you_mean

_ORDERINGS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_COMPARE = dict(zip(COMPARISONS, _ORDERINGS, strict=True))


def absent_levels(condition: Expression, fields: Mapping[str, Field]) -> Iterator[str]:
    """A note for each quoted value that its column lacks. One that may be a slip is refused."""
    asked: dict[str, set[str]] = {}
    for part in condition.walk():
        names = [each.value for each in part.operands if each.operator == "column"]
        if len(names) == 1 and not part.is_call and fields[names[0]].levels:
            constants = [each.value for each in part.operands if each.operator == "constant"]
            values = part.value if part.operator in ("in", "not in") else constants
            asked.setdefault(names[0], set()).update(
                each for each in values if isinstance(each, str)
            )
    for name, written in asked.items():
        levels = fields[name].levels or ()
        values = set(respelled(written, levels, fields[name].spellings))
        unasked = {level.casefold() for level in levels if level not in values}
        for value in sorted(values.difference(levels)):
            message = f"No row has `{value}` in `{name}`.{did_you_mean(value, levels)}"
            if value.strip().casefold() in unasked:
                raise FormulaError(message)
            yield message


def compare(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(right, Coded) and not isinstance(left, Coded):
        left, right = right, left  # only == and != apply to text, so the order does not matter
    left, right = (side.compacted() if isinstance(side, Coded) else side for side in (left, right))
    if not isinstance(left, Coded):
        holds = _COMPARE[symbol](left, right)
    elif isinstance(right, Coded):
        holds = _COMPARE[symbol](_texts(left)[left.codes], _texts(right)[right.codes])
    else:  # compare each label once, not each row
        holds = _COMPARE[symbol](_texts(left), right)[left.codes]
    return np.where(_unknown(left) | _unknown(right), np.nan, holds)


def among(values: Any, members: Sequence[Any]) -> Any:
    if isinstance(values, Coded):
        values, wanted = values.compacted(), set(members)
        found = np.array([label in wanted for label in _texts(values)])[values.codes]
    else:
        found = np.isin(values, members)
    return np.where(_unknown(values), np.nan, found)


def truth(values: Any) -> Any:
    return np.abs(np.sign(rounded(values)))


def join(symbol: str, left: Any, right: Any) -> Any:
    """& or |. An unknown side leaves the answer unknown, unless the other side settles it."""
    left, right, settling = truth(left), truth(right), float(symbol == "|")
    return np.where((left == settling) | (right == settling), settling, left * right)


def _texts(column: Coded) -> np.ndarray:
    """The labels, and one more for the code -1."""
    return np.array([*column.labels, ""], object)


def _unknown(values: Any) -> Any:
    return values.codes < 0 if isinstance(values, Coded) else values != values

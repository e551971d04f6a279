"""Comparisons and logic on columns. True is 1, false is 0, and what is unknown is NaN."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.errors import FormulaError
from fitline.formula.expressions import COMPARISONS, Expression
from fitline.numerics.extended import rounded
from fitline.sources.table import Coded

_ORDERINGS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_COMPARE = dict(zip(COMPARISONS, _ORDERINGS, strict=True))


def require_comparable(comparison: Expression, symbol: str, kinds: Sequence[str]) -> None:
    """Text goes with text, for equality only, or with a date that it spells."""
    if "text" not in kinds or "date" in kinds:
        return
    if set(kinds) != {"text"} or symbol not in ("==", "!="):
        raise FormulaError(
            f"In `{comparison.text}`, text can only be compared with other text, by == or !=."
        )


def days(text: Any) -> float:
    try:
        return float((np.datetime64(text) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    except (ValueError, TypeError):
        raise FormulaError(
            'A date can only be compared with one written as "2024-12-31".'
        ) from None


def compare(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(right, Coded) and not isinstance(left, Coded):
        left, right = right, left  # only == and != apply to text, so the order does not matter
    if not isinstance(left, Coded):
        holds = _COMPARE[symbol](left, right)
    elif isinstance(right, Coded):
        holds = _COMPARE[symbol](_texts(left)[left.codes], _texts(right)[right.codes])
    else:  # compare each label once, not each row
        holds = _COMPARE[symbol](_texts(left), right)[left.codes]
    return np.where(_unknown(left) | _unknown(right), np.nan, holds)


def among(values: Any, members: Sequence[Any]) -> Any:
    if isinstance(values, Coded):
        wanted = set(members)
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

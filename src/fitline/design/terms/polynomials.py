"""poly(x, degree): orthogonal polynomials as in R, in one variable or several."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import comb
from operator import mul
from typing import Any

import numpy as np

from fitline.design.terms.centring import centred_length, count_and_range, mean_of
from fitline.design.terms.contract import Function, Total
from fitline.design.terms.settings import MAX_BASIS, true_or_false, whole_number
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting


class Poly(Function):
    """The products of the variables' own polynomials, up to the total degree."""

    name = "poly"
    variadic = True
    settings = (
        CallSetting("degree", whole_number(1, MAX_BASIS), default=1),
        CallSetting("raw", true_or_false, default=False),
    )
    is_basis = True
    keeps_precision = True

    def is_operand(self, argument: Expression) -> bool:
        return bool(argument.columns())

    def parsed(self, call: Expression, strict: bool) -> Expression:
        degree = call.settings["degree"]
        if (width := comb(degree + len(call.operands), degree) - 1) > MAX_BASIS:
            raise ValueError(f"This makes {width:,} columns, and the limit is {MAX_BASIS}.")
        for position, variable in enumerate(call.operands):
            if variable in call.operands[:position]:
                raise ValueError(f"`poly` is given `{variable.text}` twice.")
        return call

    def column_labels(self, call: Expression) -> list[str]:
        return [".".join(map(str, degrees)) for degrees in _degrees(call)]

    def learns(self, call: Expression) -> bool:
        return not call.settings["raw"]

    def learn(self, call: Expression, totals: Sequence[Total]) -> np.ndarray:
        """The recurrence of each variable, end to end."""
        pairs = zip(call.operands, totals, strict=True)
        return np.concatenate([_recurrence(call, variable, total) for variable, total in pairs])

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> list[Any]:
        if call.settings["raw"]:
            bases = [list(accumulate([x] * call.settings["degree"], mul)) for x in arguments]
        else:
            pairs = zip(arguments, learned.reshape(len(arguments), -1), strict=True)
            bases = [_polynomials(x, recurrence)[1:] for x, recurrence in pairs]
        columns = []
        for degrees in _degrees(call):
            parts = [
                basis[degree - 1] for basis, degree in zip(bases, degrees, strict=True) if degree
            ]
            columns.append(reduce(mul, parts))
        return columns


def _degrees(call: Expression) -> list[tuple[int, ...]]:
    """Each column's degree in each variable. The first variable's varies fastest."""
    most = call.settings["degree"]
    found: list[tuple[int, ...]] = [()]
    for _ in call.operands:
        found = [(own, *later) for later in found for own in range(most - sum(later) + 1)]
    return found[1:]  # without the constant


def _polynomials(x: Any, learned: np.ndarray) -> list[Any]:
    """Orthonormal polynomials by their recurrence, with u = x - mean:

        b[j + 1] p[j + 1] = (u - a[j]) p[j] - b[j] p[j - 1]

    `learned` is the mean, the constant p[0], then a[0], b[1], a[1], b[2] and so on.
    """
    u, columns, before = x - learned[0], [0.0, learned[1]], 0.0
    for a, b in learned[2:].reshape(-1, 2):
        columns.append(((u - a) * columns[-1] - before * columns[-2]) / b)
        before = b
    return columns[1:]


def _recurrence(call: Expression, variable: Expression, total: Total) -> np.ndarray:
    """Stieltjes's procedure: each degree's a and b come from the polynomials before it."""
    count, span = count_and_range(call, variable, total)
    mean = mean_of(total, count, span)
    learned = np.array([mean, count**-0.5, 0.0, centred_length(total, mean, span) / count**0.5])

    def next_centre(known: np.ndarray) -> float:
        return total(lambda x, counts: ((x - known[0]) * _polynomials(x, known)[-1] ** 2) @ counts)

    def last_length(known: np.ndarray) -> float:
        return np.sqrt(total(lambda x, counts: _polynomials(x, known)[-1] ** 2 @ counts))

    for degree in range(2, call.settings["degree"] + 1):
        learned = np.append(learned, [next_centre(learned), learned[3]])
        length = last_length(learned)
        if length < 1e-9:
            raise DataError(
                f"`{call.text}` needs more distinct values than its degree, "
                f"and `{variable.text}` has only {degree}."
            )
        learned[-1] *= length
    return learned

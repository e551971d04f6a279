"""Transforms that learn from the fitted rows, and apply what they learned to any rows."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from fitline.engine.states import Range
from fitline.exceptions import DataError, FormulaError
from fitline.formula.expressions import Expression
from fitline.numerics.extended import power_of_two, rounded

# Sums step(values, counts) over the blocks of a transform's argument.
Sum = Callable[[Callable[[np.ndarray, np.ndarray], Any]], Any]


def learns(call: Expression) -> bool:
    if call.operator == "poly":
        return not call.settings["raw"]
    return call.operator in ("center", "scale", "ns", "bs")


def basis_labels(call: Expression) -> list[str]:
    """The label of each column of poly, ns or bs. As in R, those of poly are its degrees."""
    if call.operator == "poly":
        return [".".join(map(str, degrees)) for degrees in _degrees(call)]
    return [str(j + 1) for j in range(_spline_width(call))]


def _degrees(call: Expression) -> list[tuple[int, ...]]:
    """Each column's degree in each variable of poly. The first variable's varies fastest."""
    most, found = call.settings["degree"], list[tuple[int, ...]]([()])
    for _ in call.operands:
        found = [(own, *later) for later in found for own in range(most - sum(later) + 1)]
    return found[1:]


def _spline_width(call: Expression) -> int:
    settings = call.settings
    fewest = settings.get("degree", 1)
    if settings.get("knots"):
        return fewest + len(settings["knots"])
    if (width := settings.get("df") or fewest) < fewest:
        raise FormulaError(f"In `{call.text}`, df must be at least the degree, {fewest}.")
    return int(width)


def learn_transform(call: Expression, totals: Sequence[Sum]) -> np.ndarray:
    """What the call learns from each of its variables, end to end."""
    pairs = zip(call.operands, totals, strict=True)
    return np.concatenate([_learn(call, variable, total) for variable, total in pairs])


def _learn(call: Expression, variable: Expression, total: Sum) -> np.ndarray:
    count, span = total(lambda x, counts: (counts.sum(), Range.of(x)))
    if not count or (span.low == span.high and call.operator != "center"):
        raise DataError(f"`{call.text}` needs values that differ, and `{variable.text}` has none.")
    if call.operator in ("ns", "bs"):
        return _learn_knots(call, total, count, span)
    middle, unit = span.low / 2 + span.high / 2, power_of_two(span.high - span.low)
    mean = middle + total(lambda x, counts: (x - middle) @ counts) / count
    if call.operator == "center":
        return np.array([mean])
    spread = unit * np.sqrt(total(lambda x, counts: ((x - mean) / unit) ** 2 @ counts))
    if call.operator == "scale":
        return np.array([mean, spread / np.sqrt(count - 1)])
    linear = np.array([mean, count**-0.5, 0.0, spread / count**0.5])
    return _learn_polynomials(call, variable, total, linear)


def apply_transform(call: Expression, arguments: list[Any], learned: Any) -> Any:
    if call.operator == "poly":
        return _polynomial_products(call, arguments, learned)
    (x,) = arguments
    if call.operator == "center":
        return x - learned[0]
    if call.operator == "scale":
        return (x - learned[0]) / learned[1]
    return _splines(call, np.asarray(rounded(x)), learned)


def _polynomial_products(call: Expression, arguments: list[Any], learned: Any) -> list[Any]:
    """The products of the variables' own polynomials, up to the total degree."""
    if call.settings["raw"]:
        bases = [list(accumulate([x] * call.settings["degree"], mul)) for x in arguments]
    else:
        pairs = zip(arguments, learned.reshape(len(arguments), -1), strict=True)
        bases = [_polynomials(x, own)[1:] for x, own in pairs]
    return [
        reduce(mul, (basis[d - 1] for basis, d in zip(bases, degrees, strict=True) if d))
        for degrees in _degrees(call)
    ]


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


def _learn_polynomials(
    call: Expression, variable: Expression, total: Sum, learned: np.ndarray
) -> np.ndarray:
    """Stieltjes's procedure: each degree's a and b come from the polynomials before it."""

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


def _learn_knots(call: Expression, total: Sum, count: float, span: Range) -> np.ndarray:
    """The two ends, with the inner knots between them: as given, or at even quantiles."""
    inner = np.array(call.settings["knots"] or [])
    if (wanted := _spline_width(call) - call.settings.get("degree", 1)) > len(inner):
        inner = _quantiles(total, count, np.arange(1, wanted + 1) / (wanted + 1))
        inner = _moved_inside(inner, span)
    if len(inner) and not (span.low < inner[0] and inner[-1] < span.high):
        raise DataError(
            f"The knots of `{call.text}` ({', '.join(f'{knot:g}' for knot in inner)}) must lie "
            f"strictly between {span.low:g} and {span.high:g}. Give such knots=[...]."
        )
    return np.concatenate([[span.low], inner, [span.high]])


def _moved_inside(knots: np.ndarray, span: Range) -> np.ndarray:
    """As in R, knots that ties put on an end move an eighth of the way to the next knot."""
    for end in (span.low, span.high):
        if len(others := knots[knots != end]):
            nearest = others[np.abs(others - end).argmin()]
            knots = np.where(knots == end, end + (nearest - end) / 8, knots)
    return knots


def _quantiles(total: Sum, count: float, probabilities: np.ndarray) -> np.ndarray:
    """Exact quantiles (R's type 7) in fixed memory: each pass settles the next bits of each."""
    positions = probabilities * (count - 1)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)])
    prefixes, unsettled = np.zeros(len(ranks), np.uint64), 64
    for bits in (13, 13, 13, 13, 12):
        unsettled -= bits
        known, which = np.unique(prefixes, return_inverse=True)
        at_most = total(partial(_next_bits, known, bits, unsettled)).cumsum(axis=1)[which]
        digits = (at_most <= ranks[:, None]).sum(axis=1)
        ranks -= np.where(digits > 0, at_most[np.arange(len(ranks)), digits - 1], 0)
        prefixes = prefixes << bits | digits.astype(np.uint64)
    below, above = np.split(_flipped((prefixes ^ 2**63).view(np.int64)).view(float), 2)
    return below + (positions % 1) * (above - below)


def _next_bits(
    prefixes: np.ndarray, bits: int, unsettled: int, x: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """For each prefix, a histogram of the next bits of the values that begin with it."""
    leading = (_flipped(x.view(np.int64)).view(np.uint64) ^ 2**63) >> unsettled
    which = prefixes.searchsorted(leading >> bits).clip(max=len(prefixes) - 1)
    cells = (which << bits) + (leading & (2**bits - 1)).astype(int)
    matching = counts * (prefixes[which] == leading >> bits)
    return np.bincount(cells, matching, len(prefixes) << bits).reshape(len(prefixes), -1)


def _flipped(bits: np.ndarray) -> np.ndarray:
    """The bits of floats as integers in the same order. It is its own inverse."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


def _splines(call: Expression, x: np.ndarray, knots: np.ndarray) -> list[np.ndarray]:
    """B-splines without the first, as in R. Natural ones are straight beyond the end knots."""
    from scipy.interpolate import BSpline

    degree = call.settings.get("degree", 3)
    padded = np.pad(knots, degree, mode="edge")
    mixture = np.eye(len(padded) - degree - 1)[:, 1:]
    if call.operator == "bs":
        return list(BSpline(padded, mixture, degree)(x).T)
    end_curvature = BSpline(padded, mixture, degree)(knots[[0, -1]], 2)
    straight_at_ends = np.linalg.qr(end_curvature.T, mode="complete")[0][:, 2:]
    spline = BSpline(padded, mixture @ straight_at_ends, degree)
    inside = np.clip(x, knots[0], knots[-1])
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return list(values.T)

"""bs(x) and ns(x): B-splines and natural cubic splines, with R's knots and columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.design.terms.centring import count_and_range
from fitline.design.terms.contract import Function, Total
from fitline.design.terms.quantiles import quantiles
from fitline.design.terms.settings import MAX_BASIS, as_tuple, whole_number
from fitline.engine.states import Range
from fitline.exceptions import DataError, FormulaError
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting


def _knots(name: str, value: Any) -> tuple[float, ...]:
    knots = as_tuple(value)
    if len(knots) <= MAX_BASIS and all(type(knot) is float and np.isfinite(knot) for knot in knots):
        return tuple(sorted(knots))
    raise ValueError(f"`{name}` must be a list of at most {MAX_BASIS} numbers.")


class Spline(Function):
    """A basis that has `fewest_columns`, and one more for each inner knot."""

    settings: tuple[CallSetting, ...] = (
        CallSetting("df", whole_number(1, MAX_BASIS)),
        CallSetting("knots", _knots),
    )
    is_basis = True

    def fewest_columns(self, call: Expression) -> int:
        raise NotImplementedError

    def width(self, call: Expression) -> int:
        fewest, settings = self.fewest_columns(call), call.settings
        if settings["knots"]:
            return fewest + len(settings["knots"])
        if (width := settings["df"] or fewest) < fewest:
            raise FormulaError(f"In `{call.text}`, df must be at least the degree, {fewest}.")
        return width

    def parsed(self, call: Expression, strict: bool) -> Expression:
        df = call.settings["df"]
        if strict and df and call.settings["knots"] and self.width(call) != df:
            raise ValueError(
                f"These knots make df {self.width(call)}, not {df}. Give df or knots, not both."
            )
        return call

    def column_labels(self, call: Expression) -> list[str]:
        return [str(j + 1) for j in range(self.width(call))]

    def learns(self, call: Expression) -> bool:
        return True

    def learn(self, call: Expression, totals: Sequence[Total]) -> np.ndarray:
        """The two ends, with the inner knots between them: as given, or at even quantiles."""
        (total,) = totals
        count, span = count_and_range(call, call.operands[0], total)
        inner = np.array(call.settings["knots"] or [])
        if (wanted := self.width(call) - self.fewest_columns(call)) > len(inner):
            inner = quantiles(total, count, np.arange(1, wanted + 1) / (wanted + 1))
            inner = _moved_inside(inner, span)
        if len(inner) and not (span.low < inner[0] and inner[-1] < span.high):
            raise DataError(
                f"The knots of `{call.text}` ({', '.join(f'{knot:g}' for knot in inner)}) must lie "
                f"strictly between {span.low:g} and {span.high:g}. Give such knots=[...]."
            )
        return np.concatenate([[span.low], inner, [span.high]])


class BasisSpline(Spline):
    name = "bs"
    settings = (*Spline.settings, CallSetting("degree", whole_number(1, MAX_BASIS), default=3))

    def fewest_columns(self, call: Expression) -> int:
        return call.settings["degree"]

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> list[np.ndarray]:
        return list(_b_splines(learned, call.settings["degree"])(arguments[0]).T)


class NaturalSpline(Spline):
    """The mixtures of cubic B-splines that do not bend at the end knots, and go straight on."""

    name = "ns"

    def fewest_columns(self, call: Expression) -> int:
        return 1

    def compute(self, call: Expression, arguments: list[Any], learned: Any) -> list[np.ndarray]:
        x, ends = np.asarray(arguments[0]), learned[[0, -1]]
        end_curvature = _b_splines(learned, 3)(ends, 2)
        straight_at_ends = np.linalg.qr(end_curvature.T, mode="complete")[0][:, 2:]
        spline = _b_splines(learned, 3, straight_at_ends)
        inside = np.clip(x, ends[0], ends[1])
        values, beyond = spline(inside), np.flatnonzero(x != inside)
        values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
        return list(values.T)


def _b_splines(knots: np.ndarray, degree: int, mixtures: np.ndarray | None = None) -> Any:
    """The B-splines without the first, as in R, or these mixtures of them."""
    from scipy.interpolate import BSpline  # slow to import

    padded = np.pad(knots, degree, mode="edge")
    chosen = np.eye(len(padded) - degree - 1)[:, 1:]
    return BSpline(padded, chosen if mixtures is None else chosen @ mixtures, degree)


def _moved_inside(knots: np.ndarray, span: Range) -> np.ndarray:
    """As in R, knots that ties put on an end move an eighth of the way to the next knot."""
    for end in (span.low, span.high):
        if len(others := knots[knots != end]):
            nearest = others[np.abs(others - end).argmin()]
            knots = np.where(knots == end, end + (nearest - end) / 8, knots)
    return knots

"""Calibration: the values of a predictor whose prediction interval holds an observed response."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fitline.constraints import whole_number
from fitline.design.screen import UsableRows
from fitline.engine.states import Range
from fitline.estimators.contract import LOGIT, Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.formula.logarithms import undoable_logarithm
from fitline.prediction.intervals import Predictor
from fitline.questions.answers import table
from fitline.questions.changes import one_row
from fitline.questions.inputs import Input, ModelInputs
from fitline.questions.means import Grid, given_values
from fitline.questions.profiles import profiles
from fitline.sources.table import Block
from fitline.wording import quoted

_FAR = np.logspace(-12, 15, 1351)  # distances at which to look, in steps of 5%
_INSIDE = 501  # points across the fitted range


@dataclass(frozen=True)
class _Curve:
    """The prediction and its limits along one input, with the others fixed."""

    predictor: Predictor
    along: Input
    fixed: Grid
    weight: float
    band: str  # "pi" or "ci"

    def __call__(self, x: np.ndarray) -> dict[str, np.ndarray]:
        columns = {each.name: each.repeated(own[0], len(x)) for each, own in self.fixed.items()}
        rows = UsableRows.all_of(Block(columns | {self.along.name: x}, 0, len(x)))
        with np.errstate(all="ignore"):
            return self.predictor(rows, np.full(len(x), self.weight))

    def holds(self, value: float, x: np.ndarray) -> np.ndarray:
        found = self(x)
        return (found[f"{self.band}_low"] <= value) & (value <= found[f"{self.band}_high"])


def invert(
    estimate: Estimate,
    predictor: Predictor,
    value: Any,
    replicates: Any,
    at: Any,
    original_units: bool,
) -> pl.DataFrame:
    """One row for each solution within the fitted range, or else for the nearest beyond it."""
    value = _on_response_scale(estimate, value, original_units)
    replicates = whole_number(1).check("replicates", replicates)
    is_chance = estimate.estimator.link is LOGIT  # its value is a probability, and no observation
    if not is_chance:
        estimate.require(Feature.ROW_INTERVALS)
    along, fixed = _unknown(estimate, at)
    weight = float(replicates) * estimate.sample.typical_weight
    curve = _Curve(predictor, along, fixed, weight, "ci" if is_chance else "pi")
    span = _fitted_range(estimate, predictor, along)
    x = _search_points(span)
    roots = _solutions(curve, value, x)
    if not len(roots):
        note = f"No value of `{along.name}` gives this prediction."
        return table([], {name: [np.nan] for name in ("estimate", "low", "high")}, [note])
    if span is None:
        beyond, distances = curve(roots)["extrapolated"], np.abs(roots)
    else:
        distances = np.maximum(span.low - roots, roots - span.high)
        beyond = distances > 0
    note = "The estimate lies outside the fitted rows." if beyond.all() else ""
    roots = roots[[distances.argmin()]] if beyond.all() else roots[~beyond]
    low, high, notes = zip(*(_interval(curve, value, x, root) for root in roots), strict=True)
    columns = {"estimate": roots, "low": low, "high": high}
    return table([], columns, [f"{note} {own}".strip() for own in notes])


def _on_response_scale(estimate: Estimate, value: Any, original_units: bool) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not isfinite(value):
        raise FitlineError(f"The value to invert must be one finite number, not {value!r}.")
    if not original_units:
        return float(value)
    design = estimate.design
    response = design.formula.response
    name = undoable_logarithm(response).inside.core.value
    with np.errstate(all="ignore"):
        (logged,) = design.scope.values(response, one_row({name: np.array([float(value)])}))
    if not isfinite(logged):
        raise FitlineError(f"`{response.text}` is undefined where `{name}` is {value}.")
    return float(logged)


def _unknown(estimate: Estimate, at: Any) -> tuple[Input, Grid]:
    """The input to solve for, and the values of the others."""
    formula, inputs = estimate.design.formula, ModelInputs(estimate.design)
    variables = [*formula.predictors, *formula.offsets]
    if formula.absorbed or any(variable.is_timed for variable in variables):
        raise FitlineError("invert does not take absorbed effects, lags, a trend or a season.")
    fixed = given_values(inputs, at)
    if any(len(own) > 1 or each.quantity.operator != "column" for each, own in fixed.items()):
        raise FitlineError("For invert, `at` gives one value to each of the other columns.")
    read = dict.fromkeys(name for variable in variables for name in variable.columns())
    free = [name for name in read if name not in {each.name for each in fixed}]
    if len(free) != 1:
        raise FitlineError(
            f"invert solves for one predictor, and this leaves {quoted(free) or 'none'}. Give each "
            'of the others a value, as in at={"g": "a"} (--at g=a).'
        )
    along = inputs.by_name.get(free[0])
    if along is None or along.levels is not None or along.kind != "number":
        raise FitlineError(f"invert solves for a number with a slope, which `{free[0]}` is not.")
    return along, fixed


def _fitted_range(estimate: Estimate, predictor: Predictor, along: Input) -> Range | None:
    """A saved model knows the range of its first column, which may be the input itself."""
    ranges, first = predictor.training_range.columns, estimate.design.terms[:1]
    if first and first[0].term == (along.quantity,):
        return Range(ranges.low[1], ranges.high[1])
    return profiles(estimate, [along])[along].span if estimate.source else None


def _search_points(span: Range | None) -> np.ndarray:
    """Fine steps across the fitted range, and growing ones outwards from it and from 0."""
    points = [-_FAR, np.zeros(1), _FAR]
    if span is not None:
        steps = (span.high - span.low) * _FAR[(_FAR > 1e-3) & (_FAR < 1e9)]
        points += [np.linspace(span.low, span.high, _INSIDE), span.low - steps, span.high + steps]
    return np.unique(np.concatenate(points))


def _solutions(curve: _Curve, value: float, x: np.ndarray) -> np.ndarray:
    """Where the prediction crosses the value. A pole or a jump across it is no solution."""
    gaps = curve(x)["prediction"] - value
    known = ~np.isnan(gaps) & (gaps != 0)
    x, gaps = x[known], gaps[known]
    at = np.flatnonzero(np.diff(gaps > 0))
    if not len(at):
        return x[at]
    was_above = gaps[at] > 0
    roots = _boundary(lambda t: (curve(t)["prediction"] > value) == was_above, x[at], x[at + 1])
    rise = np.minimum(np.abs(gaps[at] - gaps[at + 1]), 1e300)
    return roots[np.abs(curve(roots)["prediction"] - value) <= 1e-6 * rise + 1e-9 * abs(value)]


def _boundary(
    test: Callable[[np.ndarray], np.ndarray], inside: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Bisects between points that pass a test and points that fail it."""
    for _ in range(60):
        middle = inside / 2 + outside / 2
        passes = test(middle)
        inside, outside = np.where(passes, middle, inside), np.where(passes, outside, middle)
    return inside


def _interval(curve: _Curve, value: float, x: np.ndarray, root: float) -> tuple[float, float, str]:
    """The stretch around a solution in which the band holds the value."""
    if np.isnan(curve(np.array([root]))[f"{curve.band}_low"]).all():
        return np.nan, np.nan, "The fit has no interval to invert."
    holds = curve.holds(value, x)
    ends = []
    for side, limit in (
        (np.flatnonzero(x < root)[::-1], -np.inf),
        (np.flatnonzero(x > root), np.inf),
    ):
        if holds[side].all():
            ends.append(limit)
            continue
        first = int(holds[side].argmin())
        inside = np.array([x[side[first - 1]] if first else root])
        ends.append(_boundary(lambda t: curve.holds(value, t), inside, x[side[[first]]])[0])
    if np.isfinite(ends).all():
        return ends[0], ends[1], ""
    if holds[0] and holds[-1]:  # Fieller's two rays, or the whole line
        ends = [-np.inf, np.inf]
    return ends[0], ends[1], "The interval is unbounded: the band holds the value however far out."

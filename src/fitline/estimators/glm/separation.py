"""Finds separation, under which the likelihood rises for ever and no estimate exists.

A direction separates if it moves some rows towards the bound at which their response lies, and
moves no row any other way (Albert and Anderson, 1984). Newton's steps settle into such a direction
if there is one. Conversely, a step that changes no η by as much as 1 proves that there is none: it
yields positive multipliers under which the rows' pulls cancel.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.design.design import Design
from fitline.design.screen import name_rows
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.states import RowSet
from fitline.estimators.reweighting import Linear, Position, Step
from fitline.exceptions import DataError
from fitline.wording import counted, quoted

SURELY_FINITE = 0.5  # the greatest change in η that is taken as that proof
ORDINARY_STEPS = 8  # most fits end within these, and so never pay for a search
WRONG_WAY = 1e-10  # the share of the greatest move that may be rounding error
NEGLIGIBLE = 1e-7  # the share of it below which a row or a term takes no part


class Separation(DataError):
    """The terms predict some responses perfectly."""


@dataclass
class SeparationWatch:
    """Lets the loop stop only where the estimate is proved finite, and refuses if it cannot be."""

    stream: Stream
    greatest: float  # response; the least is 0
    steps: int = 0

    def __call__(self, start: Position, step: Step, is_short: bool) -> bool:
        self.steps += 1
        # No row's share of the step's length can exceed the whole.
        if step.length < SURELY_FINITE * min(step.totals.lightest) ** 0.5:
            return is_short
        if not is_short and self.steps <= ORDINARY_STEPS:
            return False
        extremes = partial(_extreme_moves, start, step.predictor, self.greatest)
        largest, wrong = self.stream.fold(Reducer(extremes, np.maximum))
        if largest < SURELY_FINITE:
            return is_short
        if wrong <= WRONG_WAY * largest:
            raise _named(self.stream, start, step.predictor, NEGLIGIBLE * largest)
        return False


def _extreme_moves(start: Position, end: Position, greatest: float, rows: Rows) -> np.ndarray:
    """The largest change in η, and the largest that is not towards the row's own bound."""
    moves = end(rows) - start(rows)
    is_right = np.where(moves > 0, rows.response == greatest, rows.response == 0)
    sizes = np.abs(moves)
    return np.array([sizes.max(), sizes.max(where=~is_right, initial=0)])


class _Separated(NamedTuple):
    """A reducer's state: the rows that a separating step moves."""

    rows: RowSet | None
    size: int  # of all the rows
    by_level: dict[str, np.ndarray]  # for each factor: its rows, those moved down and those up
    ranges: list[
        np.ndarray
    ]  # in each block, each column's least and greatest where y is 0, and not


def _separated(
    design: Design, start: Position, end: Position, least: float, rows: Rows
) -> _Separated:
    moves, by_level = end(rows) - start(rows), {}
    for variable in design.formula.predictors:
        if levels := design.levels.get(variable.text):
            codes = levels.encode(design.scope.values(variable, rows.kept))
            chosen = codes, codes[moves < -least], codes[moves > least]
            by_level[variable.text] = np.array([np.bincount(c, None, len(levels)) for c in chosen])
    columns, is_zero = rows.designed.stack(), rows.response == 0
    ranges = [
        [columns.min(1, where=side, initial=np.inf), columns.max(1, where=side, initial=-np.inf)]
        for side in (is_zero, ~is_zero)
    ]
    moved = rows.kept.numbers[np.abs(moves) > least]
    found = RowSet.of(moved) if len(moved) else None
    return _Separated(found, len(moves), by_level, [np.array(ranges)])


def _named(stream: Stream, start: Position, end: Position, least: float) -> Separation:
    design = stream.design
    found = stream.fold(Reducer(partial(_separated, design, start, end, least)))
    is_complete, response = found.rows.count == found.size, design.formula.response.text
    cause = _level_at_bound(design, found)
    remedy = "Merge such a level with another, or leave its rows out with where= (--where)."
    if not cause:
        terms = _terms(design, found, start, end, least)
        where = f"{counted(found.rows.count, 'row')} ({name_rows(found.rows)})"
        cause = (
            f"`{response}` is predicted perfectly by {quoted(terms) or 'the absorbed effects'} in "
            f"{'every row' if is_complete else where}"
        )
        remedy = "Leave out or coarsen a term, and check that none is a result of the response."
    return Separation(
        f"There is {'complete' if is_complete else 'quasi-complete'} separation: {cause}. The fit "
        f"improves without end as a coefficient grows, so no estimate exists. {remedy}"
    )


def _level_at_bound(design: Design, found: _Separated) -> str:
    response = design.formula.response.text
    values = design.levels[response].labels if response in design.levels else ("0", "1")
    for factor, (rows, *moved) in found.by_level.items():
        for value, own in zip(values, moved, strict=True):
            if len(whole := np.flatnonzero((own == rows) & (rows > 0))):
                labels = quoted([design.levels[factor].labels[at] for at in whole.tolist()], "or")
                return f"`{response}` is {value} in every row where `{factor}` is {labels}"
    return ""


def _terms(design: Design, found: _Separated, start: Any, end: Any, least: float) -> list[str]:
    """A term that separates on its own, or else all that take part in the step."""
    if not isinstance(end, Linear):  # it has absorbed effects beside its slopes
        start, end = start.slopes, end.slopes
    ranges = np.array(found.ranges)
    lows, highs = ranges[:, :, 0].min(axis=0), ranges[:, :, 1].max(axis=0)
    reach = np.abs(end.minus(start).combination) * (highs.max(axis=0) - lows.min(axis=0))
    involved = reach > least
    alone = involved & ((highs[0] < lows[1]) | (highs[1] < lows[0]))
    chosen = alone if alone.any() and found.rows and found.rows.count == found.size else involved
    return [term.name for term in design.terms if chosen[term.span].any()]

"""Absorbs fixed effects: each column is replaced by its residual on the effects' dummies.

By the Frisch-Waugh-Lovell theorem, least squares on those residuals gives the slopes and the
residuals of the model with the dummies written out.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.screen import Kept
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.states import GroupSums
from fitline.errors import DataError, quoted
from fitline.estimators.cells import Cells, read_cells
from fitline.estimators.effects import Effect, Effects
from fitline.estimators.moments import cross_products
from fitline.numerics.absorbing import solve_effects
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import EPSILON

SOLVER_NOISE = 1e-10  # what an iterative solve may leave of a column that is wholly absorbed


class Absorbed(NamedTuple):
    stream: Stream  # of the residual columns
    effects: Effects
    noise: np.ndarray  # the length of the error in each of them


def absorb(stream: Stream, keep_singletons: bool) -> Absorbed:
    groupings = _learn_groupings(stream)
    cells = read_cells(stream.reader, groupings)
    if not keep_singletons:
        stream, groupings, cells = _drop_singletons(stream, groupings, cells)

    moments = cross_products(stream)
    stream, shift, scale = moments.stream, moments.shift, moments.units
    sizes = np.sqrt(moments.products.diagonal()) / scale

    def step(rows: Rows) -> tuple[GroupSums, ...]:
        columns = Matrix(rows.matrix.columns()[1:])
        return tuple(
            GroupSums.of(columns, group_codes(g, rows.kept), len(g), rows.weights, shift[1:])
            for g in groupings
        )

    sums = [state.dense() * scale[1:] for state in stream.fold(Reducer(step))]
    solved = solve_effects(
        cells.codes, cells.weights, sums, (sizes * scale)[1:], stream.reader.engine.spread
    )
    parts = [np.ascontiguousarray((part / scale[1:]).T) for part in solved]
    parts[0] += shift[1:, None]
    totals = [np.bincount(codes, cells.weights) for codes in cells.codes]
    effects = Effects(tuple(map(Effect, groupings, totals, parts)), float(moments.spreads()[-1]))
    noise = 4 * EPSILON * np.hypot(sizes, shift * np.sqrt(moments.weight_total))
    noise += SOLVER_NOISE * sizes * (len(groupings) > 1)
    return Absorbed(
        stream.then(partial(_within, effects, stream.reader.screen.whole_weights)), effects, noise
    )


def _learn_groupings(stream: Stream) -> list[Grouping]:
    reader, absorbed = stream.reader, stream.design.formula.absorbed
    names = list(dict.fromkeys(name for effect in absorbed for name in effect))
    levels = dict(zip(names, reader.levels(names), strict=True))
    return [reader.grouping(effect, [levels[name] for name in effect]) for effect in absorbed]


def _drop_singletons(
    stream: Stream, groupings: list[Grouping], cells: Cells
) -> tuple[Stream, list[Grouping], Cells]:
    """A level's only row is fitted exactly and says nothing, yet would count in n and in G."""
    left = cells.without_singletons([len(grouping) for grouping in groupings])
    if left is cells:
        return stream, groupings, cells
    if not len(left.counts):
        names = quoted((grouping.name for grouping in groupings), "or")
        raise DataError(
            f"Every row is the only one of its level of {names}, so nothing is left to fit."
        )
    present = [
        np.bincount(codes, minlength=len(g)) > 0
        for codes, g in zip(left.codes, groupings, strict=True)
    ]
    codes = np.array(
        [(levels.cumsum() - 1).take(old) for levels, old in zip(present, left.codes, strict=True)],
        np.int32,
    )
    remaining = [
        grouping.take(np.flatnonzero(levels))
        for grouping, levels in zip(groupings, present, strict=True)
    ]
    # A row goes only if one of its levels goes with it.
    shrunk = [new for new, old in zip(remaining, groupings, strict=True) if len(new) < len(old)]
    reader = stream.reader.filtered(partial(_in_every, shrunk))
    return replace(stream, reader=reader), remaining, replace(left, codes=codes)


def _in_every(groupings: list[Grouping], kept: Kept) -> Kept:
    return kept.without(
        np.any([grouping.encode(kept.columns) < 0 for grouping in groupings], axis=0), "singleton"
    )


def _within(effects: Effects, counted: bool, rows: Rows) -> Rows:
    codes = [group_codes(effect.grouping, rows.kept) for effect in effects.effects]
    leverage = None
    if len(codes) == 1:
        leverage = effects.variance(codes) * (
            1 if counted or rows.weights is None else rows.weights
        )
    return replace(
        rows, matrix=effects.removed_from(rows.matrix, codes), absorbed_leverage=leverage
    )

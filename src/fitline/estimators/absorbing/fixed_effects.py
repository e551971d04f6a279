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
from fitline.design.screen import UsableRows
from fitline.design.stream import Rows, Stream
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.cells import Cells, read_cells
from fitline.estimators.absorbing.effects import Effect, Effects
from fitline.estimators.moments import cross_products
from fitline.exceptions import DataError
from fitline.numerics.absorbing import solve_effects
from fitline.numerics.triangular import EPSILON
from fitline.wording import quoted

SOLVER_NOISE = 1e-10  # what an iterative solve may leave of a column that is wholly absorbed


class Absorbed(NamedTuple):
    stream: Stream  # of the residual columns
    effects: Effects
    noise: np.ndarray  # the length of the error in each of them


def absorb(stream: Stream, keep_singletons: bool) -> Absorbed:
    groupings = _learn_groupings(stream)
    cells = read_cells(stream.reader, groupings)
    if not keep_singletons:
        stream, groupings = _drop_singletons(stream, groupings, cells)

    def level_sums(rows: Rows, shift: np.ndarray) -> tuple[GroupSums, ...]:
        codes = (group_codes(grouping, rows.kept) for grouping in groupings)
        pairs = zip(codes, map(len, groupings), strict=True)
        return tuple(GroupSums.of(rows.matrix, *pair, rows.weights, shift) for pair in pairs)

    moments = cross_products(stream, beside=level_sums)
    stream, shift, scale = moments.stream, moments.shift, moments.units
    by_level = [state.dense() for state in moments.beside]
    totals = [own[:, 0].copy() for own in by_level]
    sums = [own[:, 1:] * scale[1:] for own in by_level]
    sizes = np.sqrt(moments.products.diagonal())
    solved = solve_effects(
        cells.codes, cells.weights, totals, sums, sizes[1:], stream.reader.engine.spread
    )
    parts = [part / scale[1:] for part in solved]
    parts[0] += shift[1:]
    effects = Effects(tuple(map(Effect, groupings, totals, parts)), float(moments.spreads()[-1]))

    noise = 4 * EPSILON * np.hypot(sizes / scale, shift * np.sqrt(moments.weight_total))
    noise += SOLVER_NOISE * sizes / scale * (len(groupings) > 1)
    within = partial(_within, effects, stream.reader.screen.whole_weights)
    return Absorbed(stream.then(within), effects, noise)


def _learn_groupings(stream: Stream) -> list[Grouping]:
    reader, absorbed = stream.reader, stream.design.formula.absorbed
    names = list(dict.fromkeys(name for effect in absorbed for name in effect))
    levels = dict(zip(names, reader.levels(names), strict=True))
    return [reader.grouping(effect, [levels[name] for name in effect]) for effect in absorbed]


def _drop_singletons(
    stream: Stream, groupings: list[Grouping], cells: Cells
) -> tuple[Stream, list[Grouping]]:
    """A level's only row is fitted exactly and says nothing, yet would count in n and in G.

    `cells` is renumbered in place.
    """
    present, dropped = cells.repeated_levels([len(grouping) for grouping in groupings])
    if not dropped.any():
        return stream, groupings
    if dropped.all():
        names = quoted((grouping.name for grouping in groupings), "or")
        raise DataError(
            f"Every row is the only one of its level of {names}, so nothing is left to fit."
        )
    # A dropped cell stays in place, under a neighbouring level and with no weight.
    for levels, codes in zip(present, cells.codes, strict=True):
        if not levels.all():
            codes[:] = np.maximum(levels.cumsum(dtype=np.int32) - 1, 0).take(codes)
    cells.weights[dropped] = 0
    remaining = [
        g.take(np.flatnonzero(levels)) for g, levels in zip(groupings, present, strict=True)
    ]
    # A row goes only if one of its levels goes with it.
    shrunk = [new for new, old in zip(remaining, groupings, strict=True) if len(new) < len(old)]
    reader = stream.reader.filtered(partial(_in_every, shrunk))
    return replace(stream, reader=reader), remaining


def _in_every(groupings: list[Grouping], kept: UsableRows) -> UsableRows:
    codes = {grouping: grouping.encode(kept.columns) for grouping in groupings}
    unknown = np.any([own < 0 for own in codes.values()], axis=0)
    kept = kept.without(unknown, "singleton")
    kept.codes.update({grouping: own[~unknown] for grouping, own in codes.items()})
    return kept


def _within(effects: Effects, counted: bool, rows: Rows) -> Rows:
    codes = [group_codes(effect.grouping, rows.kept) for effect in effects.effects]
    leverage = None
    if len(codes) == 1:
        weights = 1 if counted or rows.weights is None else rows.weights
        leverage = effects.variance(codes) * weights
    return replace(
        rows, matrix=effects.removed_from(rows.matrix, codes), absorbed_leverage=leverage
    )

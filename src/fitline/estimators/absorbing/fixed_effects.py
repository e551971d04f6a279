"""Absorbs fixed effects: each column is replaced by its residual on the effects' dummies.

By the Frisch-Waugh-Lovell theorem, least squares on those residuals gives the slopes and the
residuals of the model with the dummies written out.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.design.reader import group_codes
from fitline.design.stream import Rows, Stream
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.effects import Effect, Effects
from fitline.estimators.absorbing.layout import lay_out
from fitline.estimators.moments import cross_products
from fitline.numerics.absorbing import TOLERANCE, EffectSolver
from fitline.numerics.triangular import EPSILON

SOLVER_NOISE = 1e-10  # what an iterative solve may leave of a column that is wholly absorbed


class Absorbed(NamedTuple):
    stream: Stream  # of the residual columns
    effects: Effects
    noise: np.ndarray  # the length of the error in each of them


def absorb(stream: Stream, keep_singletons: bool) -> Absorbed:
    stream, groupings, cells, _ = lay_out(stream, keep_singletons)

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
    solver = EffectSolver(cells.codes, list(map(len, groupings)), stream.reader.engine.spread)
    solved = solver.solve(cells.weights, totals, sums, TOLERANCE * sizes[1:])
    parts = [part / scale[1:] for part in solved]
    parts[0] += shift[1:]
    effects = Effects(tuple(map(Effect, groupings, totals, parts)), float(moments.spreads()[-1]))

    noise = 4 * EPSILON * np.hypot(sizes / scale, shift * np.sqrt(moments.weight_total))
    noise += SOLVER_NOISE * sizes / scale * (len(groupings) > 1)
    within = partial(_within, effects, stream.reader.screen.whole_weights)
    return Absorbed(stream.then(within), effects, noise)


def _within(effects: Effects, counted: bool, rows: Rows) -> Rows:
    codes = [group_codes(effect.grouping, rows.kept) for effect in effects.effects]
    leverage = None
    if len(codes) == 1:
        weights = 1 if counted or rows.weights is None else rows.weights
        leverage = effects.variance(codes) * weights
    return replace(
        rows, matrix=effects.removed_from(rows.matrix, codes), absorbed_leverage=leverage
    )

"""Absorbs fixed effects: each column is replaced by its residual on the effects' dummies.

By the Frisch-Waugh-Lovell theorem, least squares on those residuals gives the slopes and the
residuals of the model with the dummies written out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.stream import Rows, Stream
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.effects import Effect, Effects
from fitline.estimators.absorbing.layout import lay_out
from fitline.estimators.moments import Moments, cross_products
from fitline.numerics.absorbing import TOLERANCE, EffectSolver
from fitline.numerics.matrix import times
from fitline.numerics.triangular import EPSILON

SOLVER_NOISE = 1e-10  # what an iterative solve may leave of a column that is wholly absorbed


class Absorbed(NamedTuple):
    stream: Stream  # of the residual columns
    effects: Effects
    noise: np.ndarray  # the length of the error in each of them


def absorb(stream: Stream, keep_singletons: bool) -> Absorbed:
    stream, groupings, cells, _ = lay_out(stream, keep_singletons)
    moments = cross_products(stream, beside=partial(level_sums, groupings))
    solver = EffectSolver(cells.codes, list(map(len, groupings)), stream.reader.engine.spread)
    weights = None if (cells.weights == 1).all() else cells.weights
    return absorbed_from(moments, groupings, partial(solver.solve, weights))


def level_sums(
    groupings: Sequence[Grouping], rows: Rows, shift: np.ndarray
) -> tuple[GroupSums, ...]:
    """DᵀWA, for each effect's dummies D."""
    return tuple(
        GroupSums.of(rows.matrix, group_codes(own, rows.kept), len(own), rows.all_weights, shift)
        for own in groupings
    )


def absorbed_from(
    moments: Moments, groupings: Sequence[Grouping], solve: Callable[..., list[np.ndarray]]
) -> Absorbed:
    """`level_sums` were taken beside the moments. `solve` is a solver given the cells' weights."""
    stream, shift, scale = moments.stream, moments.shift, moments.units
    by_level = [state.dense() for state in moments.beside]
    totals = [own[:, 0].copy() for own in by_level]
    sums = [own[:, 1:] * scale[1:] for own in by_level]
    sizes = np.sqrt(moments.products.diagonal())
    parts = [part / scale[1:] for part in solve(totals, sums, TOLERANCE * sizes[1:])]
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
        leverage = times(effects.variance(codes), rows.working if counted else rows.all_weights)
    return replace(
        rows, matrix=effects.removed_from(rows.matrix, codes), absorbed_leverage=leverage
    )

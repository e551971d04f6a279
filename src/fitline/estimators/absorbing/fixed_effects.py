"""Absorbs fixed effects: each column is replaced by its residual on the effects' dummies.

By the Frisch-Waugh-Lovell theorem, least squares on those residuals gives the slopes and the
residuals of the model with the dummies written out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.stream import Rows, Stream
from fitline.engine.states import GroupSums
from fitline.engine.threads import single_blas
from fitline.estimators.absorbing.effects import Effect, Effects, without_parts
from fitline.estimators.absorbing.layout import lay_out
from fitline.estimators.absorbing.slopes import learn_slopes
from fitline.estimators.absorbing.tables import Dummies, cross_table
from fitline.estimators.moments import Moments, cross_products
from fitline.numerics.absorbing import TOLERANCE, EffectSolver, solve_tabulated
from fitline.numerics.matrix import times
from fitline.numerics.triangular import EPSILON

SOLVER_NOISE = 1e-10  # what an iterative solve may leave of a column that is wholly absorbed


class Absorbed(NamedTuple):
    stream: Stream  # of the residual columns
    effects: Effects
    noise: np.ndarray  # the length of the error in each of them


def absorb(stream: Stream, keep_singletons: bool) -> Absorbed:
    stream, groupings, cells, _ = lay_out(stream, keep_singletons)
    if any(stream.design.formula.slopes):
        return _absorb_slopes(stream, groupings)
    moments = cross_products(stream, beside=partial(level_sums, groupings))
    solver = EffectSolver(cells.codes, list(map(len, groupings)), stream.reader.engine.spread)
    weights = None if (cells.weights == 1).all() else cells.weights
    return absorbed_from(moments, groupings, partial(solver.solve, weights))


def _absorb_slopes(stream: Stream, groupings: Sequence[Grouping]) -> Absorbed:
    named = zip(groupings, stream.design.formula.slopes, strict=True)
    slopes = [learn_slopes(stream.reader, own, names) if names else None for own, names in named]
    pairs = list(combinations(range(len(groupings)), 2))
    n_rows = stream.reader.table.n_rows

    def beside(rows: Rows, shift: np.ndarray) -> Any:
        each = [Dummies.of(*own, rows.kept) for own in zip(groupings, slopes, strict=True)]
        weights = rows.all_weights
        sums = tuple(
            tuple(
                GroupSums.of(rows.matrix, codes, levels, times(weights, q), shift) for q in values
            )
            for codes, levels, values in each
        )
        return sums, tuple(cross_table(each[a], each[b], weights, n_rows) for a, b in pairs)

    moments = cross_products(stream, beside=beside)
    states, tables = moments.beside
    scale, limits = moments.units[1:], TOLERANCE * np.sqrt(moments.products.diagonal()[1:])
    totals = [own[0].dense()[:, 0].copy() for own in states]
    with single_blas.held():  # on products this narrow, its threads mostly wait for each other
        solved = solve_tabulated(
            [np.tile(weights, len(own)) for weights, own in zip(totals, states, strict=True)],
            {pair: table.whole() for pair, table in zip(pairs, tables, strict=True)},
            [np.vstack([state.dense()[:, 1:] for state in own]) * scale for own in states],
            limits,
            stream.reader.engine.spread,
        )
    effects = map(Effect, groupings, totals, (parts / scale for parts in solved), slopes)
    return _with_effects(moments, [effect.with_parts(effect.parts) for effect in effects])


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
    scale = moments.units
    by_level = [state.dense() for state in moments.beside]
    totals = [own[:, 0].copy() for own in by_level]
    sums = [own[:, 1:] * scale[1:] for own in by_level]
    sizes = np.sqrt(moments.products.diagonal())
    parts = [part / scale[1:] for part in solve(totals, sums, TOLERANCE * sizes[1:])]
    return _with_effects(moments, list(map(Effect, groupings, totals, parts)))


def _with_effects(moments: Moments, found: Sequence[Effect]) -> Absorbed:
    """`found` are the effects in the shifted columns. The first takes on the shift."""
    stream, shift, scale = moments.stream, moments.shift, moments.units
    found[0].parts[:] += shift[1:]
    effects = Effects(tuple(found), float(moments.spreads()[-1]))
    sizes = np.sqrt(moments.products.diagonal())
    noise = 4 * EPSILON * np.hypot(sizes / scale, shift * np.sqrt(moments.weight_total))
    noise += SOLVER_NOISE * sizes / scale * (len(found) > 1 or found[0].slopes is not None)
    within = partial(_within, effects, stream.reader.screen.whole_weights)
    return Absorbed(stream.then(within), effects, noise)


def _within(effects: Effects, counted: bool, rows: Rows) -> Rows:
    codes = [group_codes(effect.grouping, rows.kept) for effect in effects.effects]
    placed, leverage = effects.place(rows.kept, codes), None
    if len(codes) == 1:
        leverage = times(effects.variance(placed), rows.working if counted else rows.all_weights)
    matrix = without_parts(rows.matrix, effects.parts_at(placed))
    return replace(rows, matrix=matrix, absorbed_leverage=leverage)

"""The step of a Poisson fit that absorbs effects, which are solved again under each weighting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import hypot
from typing import Any

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import changed_error, group_codes
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.cells import CellIndex, read_cells
from fitline.estimators.absorbing.effects import Effects
from fitline.estimators.absorbing.fixed_effects import absorbed_from, level_sums
from fitline.estimators.absorbing.layout import Layout
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.estimators.moments import cross_products
from fitline.estimators.reweighting import Linear, Step, Totals
from fitline.exceptions import DataError
from fitline.numerics.absorbing import TOLERANCE, EffectSolver
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import lengths
from fitline.options import Options

ROWS_PER_CELL = 3  # with fewer, holding each row is quicker than finding its cell in every pass
LOOSEST = 1e-5  # the share of a column that an early step may leave unabsorbed


@dataclass(frozen=True)
class WithEffects:
    """η is that of the slopes, plus one value for the row's level of each effect."""

    slopes: Linear
    groupings: Sequence[Grouping]
    values: Sequence[np.ndarray]

    @staticmethod
    def of(estimate: Estimate, shift: np.ndarray) -> "WithEffects":
        assert estimate.absorbed
        combination, shift = estimate.solution.residual_combination, np.append(shift[:-1], 0)
        first, *others = (effect.parts for effect in estimate.absorbed.effects)
        values = [parts @ combination[1:] for parts in (first - shift[1:], *others)]
        slopes = Linear(np.append(-combination[:-1], 0), shift)
        return WithEffects(slopes, estimate.effect_groupings, values)

    def __call__(self, rows: Rows) -> np.ndarray:
        linear = self.slopes(rows)
        for grouping, values in zip(self.groupings, self.values, strict=True):
            linear += values.take(group_codes(grouping, rows.kept))
        return linear

    def minus(self, other: "WithEffects") -> "WithEffects":
        values = [a - b for a, b in zip(self.values, other.values, strict=True)]
        return WithEffects(self.slopes.minus(other.slopes), self.groupings, values)

    def towards(self, other: "WithEffects", share: float) -> "WithEffects":
        values = [a + share * (b - a) for a, b in zip(self.values, other.values, strict=True)]
        return WithEffects(self.slopes.towards(other.slopes, share), self.groupings, values)


class AbsorbingStep:
    """The loop's `solve`. Each solve starts from the last, and is only as tight as it need be."""

    def __init__(self, layout: Layout) -> None:
        reader, self.groupings = layout.stream.reader, layout.groupings
        self.index: CellIndex | None = None
        cells = layout.cells
        if len(self.groupings) == 1:
            self.codes = np.arange(len(self.groupings[0]))[None]
        elif not cells.merged:
            self.codes = cells.codes.compress(~layout.dropped, axis=1)
        elif ROWS_PER_CELL * len(cells) > min(cells.counts.sum(), reader.table.n_rows):
            self.codes = read_cells(reader, self.groupings, merge=False).codes
        else:
            cells, self.index = cells.distinct()
            self.codes = cells.codes
        self.solver = EffectSolver(self.codes, list(map(len, self.groupings)), reader.engine.spread)
        self.responses = _level_totals(layout.stream, self.groupings[self.solver.largest])
        self.solved: list[np.ndarray] = []
        self.tolerance = TOLERANCE  # the first solve must show which columns are wholly absorbed

    def __call__(self, working: Stream, options: Options, start: WithEffects | None) -> Step:
        moments = cross_products(working, beside=partial(_sums, self.groupings, self.index))
        by_level, by_cell, totals = moments.beside
        if not np.isfinite(totals.loss) or not all((s.dense()[:, 0] > 0).all() for s in by_level):
            raise DataError("The means of some absorbed levels are too extreme to compute.")
        weights = self._cell_weights(working, by_level, by_cell)
        solve = partial(self._solve, weights, moments.units[1:])
        within, effects, noise = absorbed_from(
            moments._replace(beside=by_level), self.groupings, solve
        )
        estimate = replace(least_squares(within, options, noise), absorbed=effects)
        reached, length = WithEffects.of(estimate, moments.shift), np.inf
        if start is not None:
            self._rescale(reached, effects)
            length = self._length(estimate, reached.minus(start), weights)
        root_weight, was_loose = totals.working_weight**0.5, self.tolerance > TOLERANCE
        self._set_tolerance(estimate, noise, length / root_weight)
        if was_loose:  # it cannot be the last step, however short
            length = max(length, LOOSEST * root_weight)
        own_error = float(noise @ np.abs(estimate.solution.residual_combination))
        return Step(estimate, reached, length, totals, 0.0 if was_loose else own_error)

    def _cell_weights(self, working: Stream, by_level: Any, by_cell: Any) -> np.ndarray:
        if len(self.groupings) == 1:
            return by_level[0].dense()[:, 0]
        weights = np.concatenate(by_cell) if self.index is None else by_cell.dense()[:, 0]
        if len(weights) != self.codes.shape[1]:
            raise changed_error(working.reader.table)
        return weights

    def _solve(
        self, weights: np.ndarray, units: np.ndarray, totals: Any, sums: Any, limits: np.ndarray
    ) -> list[np.ndarray]:
        start = [part * units for part in self.solved]
        solved = self.solver.solve(
            weights, totals, sums, limits * self.tolerance / TOLERANCE, start
        )
        self.solved = [part / units for part in solved]
        return solved

    def _rescale(self, reached: WithEffects, effects: Effects) -> None:
        """Newton moves a level by r - 1, where r = Σy / Σμ, though on its own it needs log r.

        Doing that for the largest effect saves steps. The step still leads downhill.
        """
        largest = self.solver.largest
        ratios = self.responses / effects.effects[largest].weights
        reached.values[largest][:] += np.log(ratios) - (ratios - 1)

    def _length(self, estimate: Estimate, change: WithEffects, weights: np.ndarray) -> float:
        """√Σ w (change in η)², from its orthogonal parts within the levels and between them."""
        assert estimate.absorbed
        slopes, shift = change.slopes.combination, change.slopes.shift
        between = np.full(len(weights), slopes[0] - slopes @ shift)
        for effect, values, codes in zip(
            estimate.absorbed.effects, change.values, self.codes, strict=True
        ):
            between += (values + effect.parts @ slopes[1:]).take(codes)
        within = float(lengths(estimate.solution.r[:, 1:] @ slopes[1:]))
        return hypot(within, float(np.einsum("i,i,i->", weights, between, between)) ** 0.5)

    def _set_tolerance(self, estimate: Estimate, noise: np.ndarray, change: float) -> None:
        """Newton's next step is about the square of this one, and its own error the square of that.

        Loose solves would blur columns that the effects and the other columns nearly account for.
        """
        solution = estimate.solution
        blur = np.abs(solution.basis) @ noise
        is_distinct = not len(solution.dependencies) and blur.max(initial=0) < 1e-8
        self.tolerance = max(LOOSEST * min(change, 1) ** 4 * is_distinct, TOLERANCE)


def _level_totals(stream: Stream, grouping: Grouping) -> np.ndarray:
    """Σ w y in each level."""

    def step(rows: Rows) -> GroupSums:
        codes = group_codes(grouping, rows.kept)
        return GroupSums.of(Matrix([rows.response]), codes, len(grouping), rows.weights)

    return stream.fold(Reducer(step)).dense()[:, 0]


def _sums(
    groupings: Sequence[Grouping], index: CellIndex | None, rows: Rows, shift: np.ndarray
) -> tuple[Any, Any, Totals]:
    """The sums by level, the weights by cell (which one effect does not need), and the totals."""
    weights, by_cell = rows.all_weights, None
    assert weights is not None
    if index is not None:
        cells = index.of([group_codes(grouping, rows.kept) for grouping in groupings])
        by_cell = GroupSums.of(Matrix([weights]), cells, len(index))
    held = [weights] if len(groupings) > 1 else None
    return level_sums(groupings, rows, shift), by_cell or held, Totals.of(rows)

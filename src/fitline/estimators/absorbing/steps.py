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
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.cells import CellIndex, read_cells
from fitline.estimators.absorbing.effects import Effects
from fitline.estimators.absorbing.fixed_effects import Absorbed, absorbed_from, level_sums
from fitline.estimators.absorbing.layout import EffectLayout
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import LeastSquares, estimate_from
from fitline.estimators.moments import Moments, cross_products
from fitline.estimators.reduction import reduce_moments
from fitline.estimators.reweighting import Linear, Step, StepTotals
from fitline.exceptions import DataError
from fitline.numerics.absorbing import TOLERANCE, EffectSolver
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.numerics.triangular import lengths
from fitline.options import Options

ROWS_PER_CELL = 3  # with fewer, holding each row is quicker than finding its cell in every pass
LOOSEST = 1e-6  # the share of a column that an early step may leave unabsorbed
NEARLY_THERE = 1e-5  # the change in η after which a step is taken in full precision
LEAST_SHARE = 1e-4  # of a sum of squares that must lie within the levels, for steps to be rough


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

    def __init__(self, layout: EffectLayout) -> None:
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
        self.responses: OptionalArray = None  # Σ w y in each level of the largest effect
        self.solved: list[np.ndarray] = []
        self.change = np.inf  # the last step's root mean square change in η
        self.first: tuple[int, float] | None = None  # the first step's rank and blur
        self.is_distinct = True  # whether the columns have stayed far from dependent

    def __call__(self, working: Stream, options: Options, start: WithEffects | None) -> Step:
        largest = self.groupings[self.solver.largest] if self.responses is None else None
        moments = cross_products(
            working, beside=partial(_sums, self.groupings, self.index, largest)
        )
        by_level, by_cell, responses, totals = moments.beside
        if not np.isfinite(totals.loss) or not all((s.dense()[:, 0] > 0).all() for s in by_level):
            raise DataError("The means of some absorbed levels are too extreme to compute.")
        if responses:
            self.responses = responses.dense()[:, 0]
        moments, root_weight = moments._replace(beside=by_level), totals.working_weight**0.5
        weights = self._cell_weights(working, by_level, by_cell)
        is_early = self.change > NEARLY_THERE
        effects, within, noise = self._absorb(moments, weights, is_early)
        reduction = reduce_moments(within, False, noise)
        estimate = replace(estimate_from(reduction, options, LeastSquares()), absorbed=effects)
        self._require_determined(estimate, noise)
        reached, length = WithEffects.of(estimate, moments.shift), np.inf
        if start is not None:
            self._rescale(reached, effects)
            length = self._length(estimate, reached.minus(start), weights)
        self.change = length / root_weight
        if is_early:  # it cannot be the last step, however short
            return Step(estimate, reached, max(length, NEARLY_THERE * root_weight), totals)
        own_error = float(noise @ np.abs(estimate.solution.residual_combination))
        return Step(estimate, reached, length, totals, own_error)

    def _cell_weights(self, working: Stream, by_level: Any, by_cell: Any) -> np.ndarray:
        if len(self.groupings) == 1:
            return by_level[0].dense()[:, 0]
        weights = np.concatenate(by_cell) if self.index is None else by_cell.dense()[:, 0]
        if len(weights) != self.codes.shape[1]:
            raise changed_error(working.reader.table)
        return weights

    def _absorb(
        self, moments: Moments, weights: np.ndarray, is_early: bool
    ) -> tuple[Effects, Moments, np.ndarray]:
        """The effects, and the moments and noise of the columns within them."""

        def absorbed(looseness: float) -> Absorbed:
            solve = partial(self._solve, weights, moments.units[1:], looseness)
            return absorbed_from(moments, self.groupings, solve)

        if is_early and self.is_distinct:
            within, effects, noise = absorbed(LOOSEST * min(self.change, 1) / TOLERANCE)
            if rough := _within_moments(moments, effects, within):
                return effects, rough, noise
            self.is_distinct = False
        within, effects, noise = absorbed(1)
        return effects, cross_products(within, shifted=False), noise

    def _solve(
        self, weights: Any, units: Any, looseness: float, totals: Any, sums: Any, limits: Any
    ) -> list[np.ndarray]:
        start = [part * units for part in self.solved]
        with np.errstate(all="ignore"):  # a step that overflowed is refused, and then halved
            solved = self.solver.solve(weights, totals, sums, limits * looseness, start)
        self.solved = [part / units for part in solved]
        return solved

    def _require_determined(self, estimate: Estimate, noise: np.ndarray) -> None:
        """Refuses a step in which a slope has come to rest on rows too light for the solver.

        Separation leads there, and a step that is mostly error could pass for convergence.
        """
        basis = estimate.solution.basis
        blur = float((np.abs(basis) @ noise).max(initial=0))  # the relative error of Z
        rank, first_blur = self.first = self.first or (len(basis), blur)
        if len(basis) < rank or blur > max(1e-5, 1000 * first_blur):
            raise DataError("A slope rests only on rows whose means have vanished.")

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


def _within_moments(moments: Moments, effects: Effects, within: Stream) -> Moments | None:
    """AᵀWA - (DᵀWA)ᵀα, which saves a pass but loses digits; None if it would lose many."""
    if moments.scale is not None:
        return None
    products, shift = moments.products.copy(), moments.shift
    for effect, state in zip(effects.effects, moments.beside, strict=True):
        products[1:, 1:] -= state.dense()[:, 1:].T @ (effect.parts - shift[1:])
        shift = np.zeros_like(shift)  # only the first effect carries it
    products[0, 1:] = products[1:, 0] = 0
    products, sizes = (products + products.T) / 2, np.sqrt(moments.products.diagonal())
    if not sizes.all() or np.linalg.eigvalsh(products / np.outer(sizes, sizes))[0] < LEAST_SHARE:
        return None
    return moments._replace(stream=within, shift=shift, products=products)


def _sums(
    groupings: Sequence[Grouping],
    index: CellIndex | None,
    largest: Grouping | None,
    rows: Rows,
    shift: np.ndarray,
) -> tuple[Any, Any, Any, StepTotals]:
    """The sums by level, the weights by cell, the responses by level of `largest`, and totals."""
    weights, by_cell, responses = rows.all_weights, None, None
    assert weights is not None
    if index is not None:
        cells = index.of([group_codes(grouping, rows.kept) for grouping in groupings])
        by_cell = GroupSums.of(Matrix([weights]), cells, len(index))
    if largest is not None:
        codes = group_codes(largest, rows.kept)
        responses = GroupSums.of(Matrix([rows.response]), codes, len(largest), rows.weights)
    held = [weights] if len(groupings) > 1 else None  # one effect's cells are its levels
    return level_sums(groupings, rows, shift), by_cell or held, responses, StepTotals.of(rows)

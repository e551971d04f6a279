"""An orthonormal basis for the dummies of absorbed effects, which completes the fit's own.

With W this basis, the hat matrix of the model with its dummies written out is ZZᵀ + WWᵀ, apart
from the level means of one effect that may be eliminated first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from fitline.design.reader import group_codes
from fitline.design.stream import Rows
from fitline.engine import Reducer
from fitline.estimators.absorbing.effects import Effect
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals


@dataclass(frozen=True)
class DummyBasis:
    """A row of W is the sum of the effects' parts in it, chosen by the row's levels."""

    effects: tuple[Effect, ...]

    @property
    def width(self) -> int:
        return self.effects[0].parts.shape[1]

    def at(self, block: Residuals, rows: slice | np.ndarray) -> np.ndarray:
        """W at these rows of a block, one column per array row."""

        def parts(effect: Effect) -> np.ndarray:
            codes = group_codes(effect.grouping, block.rows.kept)
            slopes = effect.basis(block.rows.kept, codes)
            return effect.parts_at(codes[rows], [q[rows] for q in slopes])

        first, *others = map(parts, self.effects)
        basis = sum(others, first).T
        return basis if block.root is None else basis * block.root[rows]


def dummy_basis(
    estimate: Estimate, effects: Sequence[Effect], eliminated: Effect | None = None
) -> DummyBasis:
    """W = D G^(-1/2), where D holds the dummies and slopes, less the eliminated effect's fit."""
    every = (*effects, eliminated) if eliminated else tuple(effects)
    tables = _cross_tables(estimate, every)
    totals = [np.resize(effect.weights, effect.width) for effect in every]

    def between(a: int, b: int) -> np.ndarray:
        return np.diag(totals[a]) if a == b else tables[a, b] if a < b else tables[b, a].T

    own = range(len(effects))
    gram = np.block([[between(a, b) for b in own] for a in own])
    scale = gram.diagonal() ** -0.5
    if eliminated:
        shared = np.hstack([between(len(effects), b) for b in own])
        means = shared / totals[-1][:, None]
        gram = gram - shared.T @ means
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    independent = values > 1e-11
    root = scale[:, None] * vectors[:, independent] / np.sqrt(values[independent])
    stacked = np.split(root, np.cumsum([effect.width for effect in effects])[:-1])
    if eliminated:
        stacked.append(-means @ root)
    return DummyBasis(tuple(map(Effect.with_parts, every, stacked)))


def _cross_tables(estimate: Estimate, effects: Sequence[Effect]) -> dict[tuple[int, int], Any]:
    """DᵀWD for each two effects, dense."""
    from fitline.estimators.absorbing.tables import Dummies, cross_table  # SciPy is slow to load

    if not (pairs := list(combinations(range(len(effects)), 2))):
        return {}

    def step(rows: Rows) -> Any:
        each = [Dummies.of(effect.grouping, effect.slopes, rows.kept) for effect in effects]
        return tuple(cross_table(each[a], each[b], rows.all_weights) for a, b in pairs)

    states = estimate.stream.fold(Reducer(step))
    return {pair: state.whole() for pair, state in zip(pairs, states, strict=True)}

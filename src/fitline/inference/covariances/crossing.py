"""Absorbed effects that cross the clusters, and so change when a cluster is left out.

Where it is affordable, their dummies join the basis, and the jackknife is that of the model with
the dummies written out. Otherwise each effect is re-estimated as though it were the only one.
"""

from collections.abc import Sequence

import numpy as np

from fitline.design.levels import Grouping, Seen
from fitline.design.reader import group_codes
from fitline.design.screen import UsableRows
from fitline.engine import Reducer
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.effects import Effect
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.inference.covariances.dummies import dummy_basis
from fitline.inference.covariances.leave_out import ClusterRows, ClusterSolver
from fitline.numerics.matrix import Matrix, times

MOST_LEVELS = 2000  # whose dummies are written out
MOST_MEANS = 20_000_000  # those levels times the levels of the largest nested effect
# Rows times the square of the levels. A kind that was asked for by name may take seconds.
DEFAULT_WORK, NAMED_WORK = 2e8, 1e11
NEARLY_FULL = 0.95  # an approximate leverage beyond this may really be 1


def cluster_solver(
    estimate: Estimate, way: Grouping, nested: Sequence[Grouping], rows: float, most_work: float
) -> ClusterSolver:
    """`nested` are the effects that lie within the clusters, and `rows` are those to be solved."""
    effects = estimate.effects
    if not (crossing := [effect for effect in effects if effect.grouping not in nested]):
        return ClusterSolver(estimate, way)
    within = (effect for effect in effects if effect.grouping in nested)
    eliminated = max(within, key=lambda effect: effect.width, default=None)
    written = [effect for effect in effects if effect is not eliminated]
    levels = sum(effect.width for effect in written)
    means = levels * (eliminated.width if eliminated else 0)
    if levels <= MOST_LEVELS and means <= MOST_MEANS and rows * levels**2 <= most_work:
        return ClusterSolver(estimate, way, dummy_basis(estimate, written, eliminated))
    added = [_cell_rows(estimate, way, effect) for effect in crossing]
    joined = ClusterRows(*map(np.hstack, zip(*added, strict=True)))
    return ClusterSolver(estimate, way, added=joined, full_leverage=NEARLY_FULL)


def _cell_rows(estimate: Estimate, way: Grouping, effect: Effect) -> ClusterRows:
    """One row for each level within each cluster: its sum of [z e], over √(W_level - W_cell).

    By Woodbury's identity, adding these rows to a cluster allows for the shift in each level's
    mean when the cluster is left out.
    """
    grouping = effect.grouping

    def cell_of(kept: UsableRows) -> np.ndarray:
        return group_codes(way, kept) * len(grouping) + group_codes(grouping, kept)

    cells = estimate.stream.reader.fold(Reducer(lambda kept: Seen(cell_of(kept)))).levels("number")

    clusters, levels = np.divmod(cells.numbers, len(grouping))

    def step(block: Residuals) -> tuple[GroupSums, ...]:
        root = np.ones(block.size) if block.root is None else block.root
        kept, weights = block.rows.kept, times(block.counts, block.root)
        codes, basis = cells.encode(cell_of(kept)), effect.basis(kept, group_codes(grouping, kept))
        columns = Matrix([root, *(root * q for q in basis), *block.z, block.e])
        return tuple(
            GroupSums.of(columns, codes, len(cells), times(weights, q)) for q in (None, *basis)
        )

    states = estimate.fold(Reducer(step))
    if effect.slopes:
        by_cell = np.stack([state.dense() for state in states], axis=1)
        return _slope_rows(clusters, by_cell, effect.weights[levels])
    sums = states[0].dense().T
    elsewhere = effect.weights[levels] - sums[0]
    shared = elsewhere > 1e-9 * sums[0]
    return ClusterRows(clusters[shared], sums[1:, shared] / np.sqrt(elsewhere[shared]))


def _slope_rows(clusters: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> ClusterRows:
    """The same with slopes, where W_level - W_cell is a matrix: a row for each of its axes.

    For each cell, `sums` holds the products of b = (1, q) with [b z e].
    """
    count = sums.shape[1]
    inside, axes = np.linalg.eigh(sums[:, :, :count])
    elsewhere = weights[:, None] - inside
    shared = (elsewhere > 1e-9 * inside) & (inside > 1e-12 * weights[:, None])
    turned = (axes.transpose(0, 2, 1) @ sums[:, :, count:])[shared]
    return ClusterRows(clusters[shared.nonzero()[0]], turned.T / np.sqrt(elsewhere[shared]))

"""Corrects each cluster's score for its own leverage: u_g = Z_gᵀ(I - H_gg)^-power e_g.

With power 1, u_g is how far the coefficients move when cluster g is left out. Each cluster is
solved in the smaller of its rows and the columns, since Z_g Z_gᵀ and Z_gᵀZ_g share eigenvalues.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.engine import Reducer, add
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE, Residuals
from fitline.inference.covariances.dummies import DummyBasis
from fitline.inference.covariances.reference import Units
from fitline.numerics.groups import group_cross_products
from fitline.numerics.matrix import Matrix

BATCH_VALUES = 6_000_000  # of the clusters' rows or matrices held at once
TRIFLING_WORK = 2e6  # multiplications, below which it is not worth counting each cluster's rows


class ClusterRows(NamedTuple):
    """The cluster of each row, and the rows of [Z e] with one column per array row."""

    clusters: np.ndarray
    columns: np.ndarray


class LeftOut(NamedTuple):
    """The results for a batch of clusters, in the fit's own k columns."""

    clusters: np.ndarray
    plain: np.ndarray  # Z_gᵀe_g
    corrected: np.ndarray
    units: Units | None = None
    unidentified: np.ndarray | None = None  # the directions that rest on one cluster, as rows


@dataclass(frozen=True)
class ClusterSolver:
    """`dummies` or `added` stand for the absorbed effects that cross the clusters."""

    estimate: Estimate
    grouping: Grouping
    dummies: DummyBasis | None = None
    added: ClusterRows | None = None
    full_leverage: float = FULL_LEVERAGE

    @property
    def _k(self) -> int:
        return len(self.estimate.solution.coef)

    @property
    def width(self) -> int:
        return self._k + (self.dummies.width if self.dummies else 0)

    def left_out(self, clusters: np.ndarray, power: float, slight: float) -> Iterator[LeftOut]:
        """A cluster whose leverage is under `slight` may be solved without giving its `units`."""
        if len(clusters) * self.width**3 > TRIFLING_WORK:
            sizes = self._sizes()[clusters]
            short = sizes < self.width
            yield from self._by_rows(clusters[short], sizes[short], power)
            clusters = clusters[~short]
        for batch, leverages, scores in self.moments(clusters):
            easy = np.einsum("gij,gij->g", leverages, leverages) < slight**2
            if easy.any():
                moves = np.linalg.solve(np.eye(self.width) - leverages[easy], scores[easy, :, None])
                yield LeftOut(batch[easy], scores[easy, : self._k], moves[:, : self._k, 0])
            if not easy.all():
                values, vectors = np.linalg.eigh(leverages[~easy])
                roots, axes = np.sqrt(np.maximum(values, 1e-100)), vectors.transpose(0, 2, 1)
                e = (axes @ scores[~easy, :, None])[..., 0] / roots
                yield self._corrected(batch[~easy], axes * roots[..., None], e, values, power)

    def moments(self, clusters: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Batches of clusters with their Z_gᵀZ_g and Z_gᵀe_g. Each batch takes a pass."""
        most = max(BATCH_VALUES // (self.width + 1) ** 2, 1)
        for first in range(0, len(clusters), most):
            batch = clusters[first : first + most]

            def step(places: np.ndarray, columns: Matrix, count: int = len(batch)) -> np.ndarray:
                return group_cross_products(columns, places, count)

            products = self._fold(batch, step)
            yield batch, products[:, :-1, :-1], products[:, :-1, -1]

    def _by_rows(self, clusters: np.ndarray, sizes: np.ndarray, power: float) -> Iterator[LeftOut]:
        """Clusters of like size are padded with zeros and solved together."""
        order = np.argsort(sizes, kind="stable")
        batches = sizes[order].cumsum() * (self.width + 1) // BATCH_VALUES
        for own in np.split(order, np.flatnonzero(np.diff(batches)) + 1) if len(order) else ():
            blocks = self._fold(clusters[own], lambda places, rows: [(places, rows.stack())])
            places, columns = map(np.hstack, zip(*blocks, strict=True))
            rows = np.vstack([columns.T[np.argsort(places, kind="stable")], 0 * columns[:, 0]])
            starts, classes = sizes[own].cumsum() - sizes[own], (3 * np.log(sizes[own])).astype(int)
            for alike in (classes == each for each in np.unique(classes)):
                steps = np.arange(sizes[own][alike].max())
                present = steps < sizes[own][alike, None]
                padded = rows[np.where(present, starts[alike, None] + steps, -1)]
                z = padded[..., :-1]
                values, vectors = np.linalg.eigh(z @ z.transpose(0, 2, 1))
                turned = vectors.transpose(0, 2, 1) @ padded
                yield self._corrected(
                    clusters[own][alike], turned[..., :-1], turned[..., -1], values, power
                )

    def _corrected(
        self, clusters: np.ndarray, z: np.ndarray, e: np.ndarray, leverage: np.ndarray, power: float
    ) -> LeftOut:
        """Corrects the scores of rotated rows, whose hat matrix is the diagonal `leverage`."""
        own, full = z[..., : self._k], leverage > self.full_leverage
        plain, unidentified = np.einsum("grk,gr->gk", own, e), own[full]
        z[full] = 0
        leverage = np.where(full, 0, np.maximum(leverage, 0))
        corrected = np.einsum("grk,gr->gk", own, e * (1 - leverage) ** -power)
        return LeftOut(clusters, plain, corrected, Units(z, leverage), unidentified)

    def _sizes(self) -> np.ndarray:
        grouping = self.grouping
        step = Reducer(lambda kept: np.bincount(group_codes(grouping, kept), None, len(grouping)))
        sizes = self.estimate.stream.reader.fold(step)
        return sizes + np.bincount(self.added.clusters, None, len(sizes)) if self.added else sizes

    def _fold(self, batch: np.ndarray, step: Any) -> Any:
        """Sums `step` over the rows of these clusters, given with their places in the batch."""
        grouping, dummies = self.grouping, self.dummies
        place_of = np.full(len(grouping), -1)
        place_of[batch] = np.arange(len(batch))
        every = len(batch) == len(grouping)

        def on_block(block: Residuals) -> Any:
            places = place_of.take(group_codes(grouping, block.rows.kept))
            rows: Any = slice(None) if every else np.flatnonzero(places >= 0)
            if not len(places := places[rows]):
                return None
            z = block.z if every else block.z_at(rows)
            columns = Matrix([*z, *(dummies.at(block, rows) if dummies else ()), block.e[rows]])
            if block.counts is not None:
                columns = Matrix(columns.stack(root=np.sqrt(block.counts[rows])))
            return step(places, columns)

        total = self.estimate.fold(Reducer(on_block))
        if self.added is None:
            return total
        places = place_of.take(self.added.clusters)
        return add(total, step(places[places >= 0], Matrix(self.added.columns[:, places >= 0])))

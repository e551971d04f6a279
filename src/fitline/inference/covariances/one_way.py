"""The meat of errors clustered on one grouping, and its reference distribution."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.stream import Rows
from fitline.engine import Reducer
from fitline.engine.states import GroupSums
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.inference.covariances.covariance import coefficient_directions
from fitline.inference.covariances.crossing import DEFAULT_WORK, NAMED_WORK, cluster_solver
from fitline.inference.covariances.leave_out import ClusterSolver
from fitline.inference.covariances.reference import SLIGHT_LEVERAGE, JackknifeMoments, Units
from fitline.numerics.matrix import Matrix, OptionalArray, times

FEW_CLUSTERS = 1000  # from this many, the default leaves out only the clusters of some leverage
MOST_SLOPES = 0.1  # nested slopes per row; CR1 counts them, so with more it is much too wide
EVERY_CLUSTER_UP_TO = 50_000  # rows; beyond, only clusters of some leverage enter the adjustment
POWERS = {"CR2": 0.5, "CR3": 1.0}  # of (I - H)⁻¹, by which a cluster's residuals are corrected
MOST_HELD = 4_000_000  # values of the clusters' units, up to which tr B² is exact and not a bound


class OneWay(NamedTuple):
    clusters: int
    plain: np.ndarray  # CR0
    factor: float  # by which CR1 scales it
    meat: np.ndarray  # of the kind that was asked for
    left_out: int = 0  # how many clusters were corrected for their leverage
    unidentified: OptionalArray = None
    moments: JackknifeMoments | None = None
    approximate: bool = False


ScoreSums = tuple[GroupSums, GroupSums | None]


def one_way(
    estimate: Estimate,
    way: Grouping,
    nested: Sequence[Grouping],
    kind: str | None,
    factor: float,
    sums: ScoreSums | None = None,
) -> OneWay:
    """With no `kind` it is CR3, but among many clusters the slight ones count as in CR1.

    `sums` is the state of `score_sums`, if that has shared another pass.
    """
    count, k = len(way), len(estimate.solution.coef)
    scores, chosen = np.zeros((count, k)), np.arange(count)
    slopes = sum(e.width - len(e.grouping) for e in estimate.effects if e.grouping in nested)
    many = count >= FEW_CLUSTERS and slopes <= MOST_SLOPES * estimate.sample.n
    if kind in ("CR0", "CR1") or (kind is None and many):
        score_state, leverages = sums or estimate.fold(score_sums(way, with_leverage=kind is None))
        scores = score_state.dense()
        chosen = np.flatnonzero(leverages.dense() > SLIGHT_LEVERAGE) if leverages else chosen[:0]
    if not len(chosen):
        plain = scores.T @ scores
        return OneWay(count, plain, factor, plain * factor)

    n = estimate.sample.n
    work = NAMED_WORK if kind else DEFAULT_WORK
    solver = cluster_solver(estimate, way, nested, n * len(chosen) / count, work)
    slight = {"CR2": 0.0, "CR3": 0.9, None: 0.0 if n <= EVERY_CLUSTER_UP_TO else SLIGHT_LEVERAGE}[
        kind
    ]
    corrected, unidentified = scores * np.sqrt(factor), np.zeros((k, k))
    tally = None if kind else _Tally(estimate)
    for batch in solver.left_out(chosen, POWERS[kind or "CR3"], slight):
        scores[batch.clusters], corrected[batch.clusters] = batch.plain, batch.corrected
        if batch.unidentified is not None:
            unidentified += batch.unidentified.T @ batch.unidentified
        if tally and batch.units:
            tally.add(batch.units)
    added_scores, added_products = _added_sums(solver, chosen)
    scores -= added_scores
    moments = tally.moments(added_products - unidentified, count) if tally else None
    return OneWay(
        count,
        scores.T @ scores,
        factor,
        corrected.T @ corrected,
        len(chosen),
        unidentified if unidentified.trace() > 1e-10 else None,
        moments,
        solver.added is not None,
    )


def score_sums(way: Grouping, with_leverage: bool = True) -> Reducer:
    """Z_gᵀe_g for each cluster, and the sum of its rows' leverages."""

    def step(block: Residuals) -> ScoreSums:
        codes = group_codes(way, block.rows.kept)
        scores = GroupSums.of(Matrix(block.z), codes, len(way), times(block.counts, block.e))
        if not with_leverage:
            return scores, None
        return scores, GroupSums.of(Matrix([block.own_leverage]), codes, len(way), block.counts)

    return Reducer(step)


def _added_sums(solver: ClusterSolver, chosen: np.ndarray) -> tuple[Any, Any]:
    """What the rows that stand for crossing effects add to each score, and to Σ Z_gᵀZ_g."""
    if solver.added is None:
        return 0.0, 0.0
    used = np.isin(solver.added.clusters, chosen)
    clusters, columns = solver.added.clusters[used], solver.added.columns[:, used]
    z = Matrix(columns[:-1])
    return z.group_sums(clusters, len(solver.grouping), root=columns[-1]), z.cross_products()


class _Tally:
    """Gathers the jackknife's moments. It holds the units while they are few, for exact ones."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.directions = estimate, coefficient_directions(estimate)
        self.k = k = len(self.directions)
        self.excess, self.square_bounds = np.zeros((k, k)), np.zeros(k)
        self.held: list[Units] = []
        self.values = 0

    def add(self, units: Units) -> None:
        self.excess += units.excess(self.k)
        count, r, width = units.z.shape
        self.values += count * width * max(r, self.k)
        self.held.append(units)
        while self.held and self.values > MOST_HELD:
            self.square_bounds += self.held.pop().square_bounds(self.directions)

    def moments(self, shortfall: np.ndarray, clusters: int) -> JackknifeMoments | None:
        """The moments, or None if no cluster has leverage enough to matter."""
        if not self.values:
            return None
        return JackknifeMoments(
            expected=np.eye(self.k) + self.excess + shortfall,
            pooled=None,
            residual_df=self.estimate.df_resid,
            most_df=clusters if self.held and self._whole(clusters) else clusters - 1,
            of_rows=False,
            coefficients=self.directions,
            squares=self.square_bounds,
            units=tuple(self.held),
        )

    def _whole(self, clusters: int) -> bool:
        return sum(len(units.z) for units in self.held) == clusters


def crossed(estimate: Estimate, ways: Sequence[Grouping]) -> Grouping:
    if len(ways) == 1:
        return ways[0]
    names = [name for way in ways for name in way.names]
    return estimate.stream.reader.grouping(names, [levels for way in ways for levels in way.levels])


def is_nested(estimate: Estimate, effect: Grouping, way: Grouping) -> bool:
    """Whether each level of the effect lies within one cluster. The first rows often tell."""
    if len(effect) < len(way):
        return False
    if set(way.names) <= set(effect.names):
        return True

    def straddles(rows: Rows) -> bool:
        levels = group_codes(effect, rows.kept)
        pairs = levels * len(way) + group_codes(way, rows.kept)
        return len(np.unique(pairs)) > len(np.unique(levels))

    if estimate.stream.preview(straddles)[0]:
        return False
    return len(crossed(estimate, [effect, way])) == len(effect)

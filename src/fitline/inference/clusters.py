"""Errors robust to correlation within clusters: M = Σ u uᵀ, one score u for each cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.engine import Reducer
from fitline.engine.states import GroupSums
from fitline.errors import DataError, FitlineError, counted, listed, quoted
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.inference.covariance import Covariance, undefined_terms
from fitline.numerics.groups import group_cross_products
from fitline.numerics.matrix import Matrix, Vector, times

FEW_CLUSTERS = 1000  # below this the default leaves out one cluster at a time
MOST_WAYS = 5
BATCH_VALUES = 6_000_000  # of the clusters' k x k matrices held at once


CORRECTIONS = {
    "CR0": "with no small-sample correction",
    "CR1": "scaled by G/(G-1) (n-1)/(n-k)",
    "CR2": "each cluster's residuals corrected for its leverage",
    "CR3": "leaving out one cluster at a time",
}
POWERS = {"CR2": 0.5, "CR3": 1.0}  # of (I - H)⁻¹, by which a cluster's residuals are corrected


class _Part(NamedTuple):
    """One-way meats on one combination of the cluster variables."""

    sign: int
    clusters: int
    plain: np.ndarray
    corrected: Vector  # CR2 or CR3, if it was asked for
    blind: Vector


def clustered(
    estimate: Estimate, names: Sequence[str], kind: str | None, smallest_g: bool | None
) -> tuple[Covariance, Covariance | None]:
    """The errors of the given or default kind, and the CR1 errors if those differ."""
    if len(names) > MOST_WAYS:
        raise FitlineError(f"At most {MOST_WAYS} cluster variables can be given, not {len(names)}.")
    estimate, ways = cluster_groupings(estimate, names)
    counts, parts = [len(way) for way in ways], list(_parts(estimate, ways, kind))
    smallest_g = bool(estimate.absorbed) if smallest_g is None else smallest_g
    n, k = estimate.sample.n, _counted_parameters(estimate, ways)
    by = listed(f"{way.name} ({counted(len(way), 'cluster')})" for way in ways)

    def meat_of(part: _Part, kind: str) -> np.ndarray:
        if kind in POWERS and part.corrected is not None:
            return part.corrected
        g = min(counts) if smallest_g else part.clusters
        return part.plain if kind == "CR0" else part.plain * g / (g - 1) * (n - 1) / (n - k)

    def assemble(kind: str) -> Covariance:
        meat = np.sum([part.sign * meat_of(part, kind) for part in parts], axis=0)
        blinds = [part.blind for part in parts if part.blind is not None and kind in POWERS]
        blind = np.sum(blinds, axis=0) if blinds else None
        description = f"clustered by {by}, {CORRECTIONS[kind]}"
        if kind == "CR1" and len(ways) > 1:
            description += ", G the smallest count" if smallest_g else " in each part"
        found = Covariance(kind, meat, min(counts) - 1, description, blind, cluster=tuple(names))
        return _with_notes(found, estimate, counts)

    chosen = kind or _default_kind(min(counts))
    return assemble(chosen), None if chosen == "CR1" else assemble("CR1")


def _default_kind(clusters: int) -> str:
    return "CR3" if clusters < FEW_CLUSTERS else "CR1"


def _parts(estimate: Estimate, ways: Sequence[Grouping], kind: str | None) -> Iterator[_Part]:
    """Several variables combine by inclusion and exclusion: M₁ + M₂ - M₁₂."""
    for size in range(1, len(ways) + 1):
        for subset in combinations(ways, size):
            grouping = _crossed(estimate, subset)
            power = POWERS.get(kind or _default_kind(len(grouping)), 0.0)
            yield _Part((-1) ** (size + 1), len(grouping), *_one_way(estimate, grouping, power))


def cluster_groupings(estimate: Estimate, names: Sequence[str]) -> tuple[Estimate, list[Grouping]]:
    """The estimate with the cluster columns at hand, and the clusters of each."""
    known = {grouping.name: grouping for grouping in estimate.effect_groupings}
    if new := [name for name in names if name not in known]:
        estimate = estimate.over(estimate.stream.having(new))
        learned = estimate.stream.reader.levels(new)
        known |= {
            name: Grouping((name,), (levels,)) for name, levels in zip(new, learned, strict=True)
        }
    for name in names:
        if len(known[name]) < 2:
            raise DataError(
                f"`{name}` has only one value, and clustered errors need at least two clusters."
            )
    return estimate, [known[name] for name in names]


def _crossed(estimate: Estimate, ways: Sequence[Grouping]) -> Grouping:
    if len(ways) == 1:
        return ways[0]
    names = [name for way in ways for name in way.names]
    return estimate.stream.reader.grouping(names, [levels for way in ways for levels in way.levels])


def _counted_parameters(estimate: Estimate, ways: Sequence[Grouping]) -> int:
    """k for CR1. As in fixest, an absorbed effect nested within a cluster variable is free."""

    def nested(effect: Grouping, way: Grouping) -> bool:
        if len(effect) < len(way):
            return False
        return effect is way or len(_crossed(estimate, [effect, way])) == len(effect)

    free = [e for e in estimate.effect_groupings if any(nested(e, way) for way in ways)]
    return estimate.n_parameters - sum(len(effect) - 1 for effect in free)


def _one_way(
    estimate: Estimate, grouping: Grouping, power: float
) -> tuple[np.ndarray, Vector, Vector]:
    """The meats from u = Z_gᵀe_g and from u = (I - Z_gᵀZ_g)^-power Z_gᵀe_g, and what is blind.

    The second equals Z_gᵀ(I - H_gg)^-power e_g, but needs only k x k matrices.
    """
    if not power:

        def step(block: Residuals) -> GroupSums:
            codes = group_codes(grouping, block.rows.kept)
            return GroupSums.of(Matrix(block.z), codes, len(grouping), times(block.counts, block.e))

        scores = estimate.fold(Reducer(step)).dense()
        return scores.T @ scores, None, None

    k = len(estimate.solution.coef)
    plain, corrected, blind = np.zeros((3, k, k))
    for leverages, scores in cluster_moments(estimate, grouping):
        plain += scores.T @ scores
        # The trace bounds the eigenvalues, so most clusters need only a linear solve.
        easy = (np.trace(leverages, axis1=1, axis2=2) < 0.99) & (power == 1)
        scores[easy] = np.linalg.solve(np.eye(k) - leverages[easy], scores[easy, :, None])[..., 0]
        values, vectors = np.linalg.eigh(leverages[~easy])
        full = values > FULL_LEVERAGE
        stretch = np.where(full, np.inf, 1 - values) ** -power
        along = np.einsum("gij,gi->gj", vectors, scores[~easy])
        scores[~easy] = np.einsum("gij,gj->gi", vectors, stretch * along)
        corrected += scores.T @ scores
        unseen = vectors.transpose(0, 2, 1)[full]
        blind += unseen.T @ unseen
    return plain, corrected, blind if blind.any() else None


def cluster_moments(
    estimate: Estimate, grouping: Grouping
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Z_gᵀZ_g and Z_gᵀe_g of each cluster, one pass for each batch of clusters."""
    batch = max(BATCH_VALUES // (len(estimate.solution.coef) + 1) ** 2, 1)
    for first in range(0, len(grouping), batch):
        count = min(batch, len(grouping) - first)

        def step(block: Residuals, first: int = first, count: int = count) -> Any:
            codes = group_codes(grouping, block.rows.kept) - first
            in_batch = (codes >= 0) & (codes < count)
            rows = slice(None) if in_batch.all() else np.flatnonzero(in_batch)
            columns = Matrix([*block.z, block.e])[rows]
            root = None if block.counts is None else np.sqrt(block.counts[rows])
            return group_cross_products(columns, codes[rows], count, root=root)

        products = estimate.fold(Reducer(step))
        yield products[:, :-1, :-1], products[:, :-1, -1]


def _with_notes(covariance: Covariance, estimate: Estimate, counts: list[int]) -> Covariance:
    notes, meat = [], covariance.meat
    if len(counts) > 1 and np.linalg.eigvalsh(meat)[0] < -1e-10 * np.abs(meat).max():
        covariance = replace(covariance, meat=_repaired(meat, estimate.solution.loadings))
        notes.append(
            f"The clustered covariance had a negative variance, as it can with few clusters "
            f"({listed(counts)}). It was repaired by setting its negative eigenvalues to zero."
        )
    if covariance.blind is not None and (terms := undefined_terms(covariance, estimate)):
        notes.append(
            f"Estimating {quoted(terms)} takes one particular cluster, so the {covariance.kind} "
            "error, which leaves each cluster out, is undefined there."
        )
    return replace(covariance, notes=tuple(notes))


def _repaired(meat: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Zeroes the covariance's negative eigenvalues (Cameron, Gelbach and Miller)."""

    def negative_root(matrix: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.sqrt(np.maximum(-values, 0))

    loadings = loadings / np.abs(loadings).max()
    if np.linalg.cond(loadings) < 1e7:  # beyond that, the small eigenvalues are rounding error
        lift = np.linalg.solve(loadings, negative_root(loadings @ meat @ loadings.T))
    else:
        lift = negative_root(meat)
    return meat + lift @ lift.T

"""Errors robust to correlation within clusters: M = Σ u uᵀ, one score u for each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import cluster_columns
from fitline.estimators.estimate import Estimate
from fitline.exceptions import DataError, FitlineError
from fitline.inference.covariances.covariance import APPROXIMATE, Covariance, undefined_terms
from fitline.inference.covariances.one_way import OneWay, ScoreSums, crossed, is_nested, one_way
from fitline.wording import counted, listed, quoted

MOST_WAYS = 5
CORRECTIONS = {
    "CR0": "with no small-sample correction",
    "CR1": "scaled by G/(G-1) (n-1)/(n-k)",
    "CR2": "each cluster's residuals corrected for its leverage",
    "CR3": "leaving out one cluster at a time",
}


def clustered(
    estimate: Estimate,
    names: Sequence[str],
    kind: str | None,
    smallest_g: bool | None,
    sums: ScoreSums | None = None,
) -> tuple[Covariance, Covariance | None]:
    """The errors of the given or default kind, and the CR1 errors if those differ.

    `sums` are the scores of a single variable's clusters, if they are already known.
    """
    if len(names) > MOST_WAYS:
        raise FitlineError(f"At most {MOST_WAYS} cluster variables can be given, not {len(names)}.")
    estimate, ways = cluster_groupings(estimate, names)
    smallest_g = bool(estimate.absorbed) if smallest_g is None else smallest_g
    nested = [[e for e in estimate.effect_groupings if is_nested(estimate, e, w)] for w in ways]
    # As in fixest, k does not count an absorbed effect that is nested within a cluster variable.
    free = sum(len(effect) - 1 for effect in {effect for own in nested for effect in own})
    n, k = estimate.sample.n, estimate.n_parameters - free
    parts = []
    for size in range(1, len(ways) + 1):
        for subset in combinations(range(len(ways)), size):
            grouping = crossed(estimate, [ways[j] for j in subset])
            within = [e for e in nested[subset[0]] if all(e in nested[j] for j in subset)]
            g = min(map(len, ways)) if smallest_g else len(grouping)
            factor = g / (g - 1) * (n - 1) / (n - k)
            parts.append(
                ((-1) ** (size + 1), one_way(estimate, grouping, within, kind, factor, sums))
            )
    clustering = _Clustering(estimate, tuple(way.name for way in ways), ways, parts, smallest_g)
    chosen = clustering.named(kind) if kind else clustering.default()
    conventional = None if chosen.kind == "CR1" else clustering.named("CR1")
    return _with_notes(chosen, estimate), conventional


@dataclass(frozen=True)
class _Clustering:
    """Several variables combine by inclusion and exclusion, M₁ + M₂ - M₁₂."""

    estimate: Estimate
    names: tuple[str, ...]
    ways: list[Grouping]
    parts: list[tuple[int, OneWay]]  # with their signs; each variable alone comes first
    smallest_g: bool

    def _combined(self, kind: str, corrected: bool) -> Covariance:
        def meat_of(part: OneWay) -> np.ndarray:
            return part.meat if corrected else part.plain * (1 if kind == "CR0" else part.factor)

        meat = np.sum([sign * meat_of(part) for sign, part in self.parts], axis=0)
        by = listed(f"{way.name} ({counted(len(way), 'cluster')})" for way in self.ways)
        description = f"clustered by {by}, {CORRECTIONS[kind]}"
        if kind == "CR1" and len(self.ways) > 1:
            description += ", G the smallest count" if self.smallest_g else " in each part"
        found = Covariance(
            kind,
            meat,
            min(map(len, self.ways)) - 1,
            description,
            cluster=self.names,
            cluster_counts=tuple(map(len, self.ways)),
        )
        if not corrected:
            return found
        lost = [part.unidentified for _, part in self.parts if part.unidentified is not None]
        if lost:
            found = replace(found, unidentified=np.sum(lost, axis=0))
        if any(part.approximate for _, part in self.parts):
            description += ", with each absorbed effect re-estimated as if it were alone"
            found = replace(
                found, kind=kind + APPROXIMATE, description=description, negligible=0.01
            )
        return found

    def named(self, kind: str) -> Covariance:
        """The textbook's errors. A negative variance is repaired as in R, if that leaves any."""
        found = self._combined(kind, corrected=kind in ("CR2", "CR3"))
        if len(self.ways) == 1 or _is_positive(found.meat):
            return found
        note = (
            "The clustered covariance had a negative variance, as it can with few clusters "
            f"({listed(map(len, self.ways))}). It was repaired by "
        )
        repaired = replace(found, meat=_repaired(found.meat, self.estimate.solution.bread_factor))
        if not undefined_terms(replace(repaired, unidentified=None), self.estimate):
            return repaired.noting(f"{note}setting its negative eigenvalues to zero.")
        alone = [
            replace(found, meat=replace(self, parts=[part])._combined(kind, kind > "CR1").meat)
            for part in self.parts[: len(self.ways)]
        ]
        floored = replace(alone[0], candidates=(*alone, found))
        return floored.noting(f"{note}taking the largest one-way error.")

    def default(self) -> Covariance:
        """The jackknife with its reference distribution, and never less than a one-way error."""
        ones = [part for _, part in self.parts[: len(self.ways)]]
        jackknifed = any(part.left_out for part in ones)
        found = self._combined("CR3" if jackknifed else "CR1", corrected=True)
        if jackknifed and all(part.left_out < part.clusters for part in ones):
            count = counted(sum(part.left_out for part in ones), "cluster")
            found = replace(
                found, description=f"{found.description} (the {count} of some leverage)"
            )
        if len(ones) == 1:
            return replace(found, moments=ones[0].moments)
        alone = [
            replace(
                found,
                meat=p.meat,
                unidentified=p.unidentified,
                df=p.clusters - 1,
                moments=p.moments,
            )
            for p in ones
        ]
        description = f"{found.description}, and no less than either way alone"
        return at_least(replace(found, description=description), alone)


def at_least(combined: Covariance, alone: Sequence[Covariance]) -> Covariance:
    """A meat of several ways, under each way's reference distribution and never below its error."""
    together = [replace(one, meat=combined.meat) for one in alone]
    summed = np.sum([one.meat for one in alone], axis=0)
    meat = combined.meat if _is_positive(combined.meat) else summed
    return replace(combined, meat=meat, candidates=(*together, *alone))


def cluster_groupings(estimate: Estimate, names: Sequence[str]) -> tuple[Estimate, list[Grouping]]:
    """The estimate with the cluster columns at hand, and the clusters of each."""
    known = {grouping.name: grouping for grouping in estimate.effect_groupings}
    if new := [name for name in names if name not in known]:
        header = estimate.stream.reader.table.header
        columns = cluster_columns(new, header)
        estimate = estimate.over(estimate.stream.having(columns))
        reader = estimate.stream.reader
        learned = dict(zip(columns, reader.levels(columns), strict=True))
        for name in new:
            own = cluster_columns([name], header)
            known[name] = reader.grouping(own, [learned[column] for column in own])
    for name in names:
        if len(known[name]) < 2:
            raise DataError(
                f"`{name}` has only one value, and clustered errors need at least two clusters."
            )
    return estimate, [known[name] for name in names]


def _with_notes(covariance: Covariance, estimate: Estimate) -> Covariance:
    if not (terms := undefined_terms(covariance, estimate)):
        return covariance
    note = (
        f"Estimating {quoted(terms)} takes one particular cluster, so the {covariance.kind} error "
        "is undefined there: no other cluster shows how much it would vary."
    )
    return covariance.noting(note)


def _is_positive(meat: np.ndarray) -> bool:
    return bool(np.linalg.eigvalsh(meat)[0] >= -1e-10 * np.abs(meat).max())


def _repaired(meat: np.ndarray, bread_factor: np.ndarray) -> np.ndarray:
    """Zeroes the covariance's negative eigenvalues (Cameron, Gelbach and Miller)."""

    def negative_root(matrix: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.sqrt(np.maximum(-values, 0))

    bread_factor = bread_factor / np.abs(bread_factor).max()
    if np.linalg.cond(bread_factor) < 1e7:  # beyond that, the small eigenvalues are rounding error
        lift = np.linalg.solve(bread_factor, negative_root(bread_factor @ meat @ bread_factor.T))
    else:
        lift = negative_root(meat)
    return meat + lift @ lift.T

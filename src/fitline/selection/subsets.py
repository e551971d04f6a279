"""The best subset of the terms at each size, from the triangular factor of [X y].

The search is by branch and bound, after Furnival and Wilson (1974). A node has kept some terms and
dropped others, and holds the factor of the rest once the kept ones are taken out. That factor's
last entry is the least residual that any model below the node can reach. The nodes of one depth
are worked on together, and a stepwise search gives them the first models to beat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.numerics.factor import Factor
from fitline.selection.fold_products import NOISE
from fitline.selection.stepwise import BETTER, CandidateTerm, stepwise

MOST_EXACT = 20  # terms
MOST_HELD = 1_000_000  # values in the factors of one batch of nodes
MOST_WORK = 2e10  # Σ width³ over the nodes, which only factors of many levels can reach
ROUNDING = 1e-24  # the share of the response's sum of squares that an exact fit may leave


class Subset(NamedTuple):
    size: int  # the slopes that it can estimate
    terms: tuple[int, ...]
    rss: float  # as a share of the empty model's


class _Nodes(NamedTuple):
    factors: np.ndarray
    sizes: np.ndarray
    kept: np.ndarray  # one bit for each term

    def take(self, chosen: np.ndarray | slice) -> "_Nodes":
        return _Nodes(*(part[chosen] for part in self))


def best_subsets(
    factor: Factor, candidates: Sequence[CandidateTerm], intercept: bool, n: float
) -> tuple[list[Subset], bool]:
    """Each model that fits better than all smaller ones, and whether the search was exact."""
    columns = _standardised(factor, intercept)
    models = stepwise(columns.T @ columns, candidates, n)
    search = _Search(candidates, np.full(factor.width + 1, np.inf), {})
    whole = Factor(columns, np.full(factor.width, NOISE))
    for terms in models:
        fit = whole.regress(on=columns_of(candidates, terms))
        search.record(Subset(len(fit.columns), tuple(sorted(terms)), fit.residual_length**2))
    if exact := 0 < len(candidates) <= MOST_EXACT:
        # The strongest terms come first, since dropping one then ends a branch at once.
        order = list(dict.fromkeys([*(t for own in models for t in own), *range(len(candidates))]))
        root = whole.subset([*columns_of(candidates, order), -1]).r
        search.descend(_Nodes(root[None], np.zeros(1, int), np.zeros(1, int)), order)
        exact = search.work <= MOST_WORK
    return search.frontier(), exact or not candidates


def columns_of(candidates: Sequence[CandidateTerm], terms: Sequence[int]) -> list[int]:
    return [int(column) for term in terms for column in candidates[term].columns]


def _standardised(factor: Factor, intercept: bool) -> np.ndarray:
    """The columns less any constant, on the scale of their noise, and the response of length 1."""
    columns = factor.r * (NOISE / np.where(factor.noise > 0, factor.noise, np.inf))
    if intercept:
        constant = columns[:, 0] / np.linalg.norm(columns[:, 0])
        columns = columns - np.outer(constant, constant @ columns)
    length = np.linalg.norm(columns[:, -1])
    columns[:, -1] /= length if length > ROUNDING**0.5 else np.inf
    return columns


def _triangular(stack: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(stack, mode="r"))


@dataclass
class _Search:
    candidates: Sequence[CandidateTerm]
    to_beat: np.ndarray  # for each size, the sum of squares that a model must get below
    best: dict[int, Subset]
    work: float = 0.0

    def record(self, subset: Subset) -> None:
        if subset.rss < self.to_beat[subset.size]:
            self.best[subset.size] = subset
            larger = self.to_beat[subset.size :]
            np.minimum(larger, BETTER * subset.rss - ROUNDING, out=larger)

    def frontier(self) -> list[Subset]:
        found = (self.best[size] for size in sorted(self.best))
        return [own for own in found if not own.size or own.rss < self.to_beat[own.size - 1]]

    def descend(self, nodes: _Nodes, undecided: Sequence[int]) -> None:
        nodes = nodes.take(nodes.factors[:, -1, -1] ** 2 < self.to_beat[nodes.sizes + 1])
        count, width = nodes.factors.shape[:2]
        if not (count and undecided) or self.work > MOST_WORK:
            return
        if count > 1 and nodes.factors.size > MOST_HELD:
            for half in (slice(count // 2), slice(count // 2, None)):
                self.descend(nodes.take(half), undecided)
            return
        self.work += count * width**3
        term, *rest = undecided
        columns = len(self.candidates[term].columns)
        dropped = nodes._replace(factors=_triangular(nodes.factors[:, :, columns:]))
        branches = zip(self._keeping(nodes, term), dropped, strict=True)
        self.descend(_Nodes(*map(np.concatenate, branches)), rest)

    def _keeping(self, nodes: _Nodes, term: int) -> _Nodes:
        """The nodes that have all that the term needs, with it. Each is a model too."""
        needed = sum(1 << other for other in self.candidates[term].needs)
        factors, sizes, kept = nodes.take(nodes.kept & needed == needed)
        for _ in self.candidates[term].columns:
            repeats = np.abs(factors[:, 0, 0]) <= NOISE
            rest, sizes = factors[:, 1:, 1:], sizes + ~repeats
            if repeats.any():
                rest[repeats] = _triangular(factors[repeats, :, 1:])
            factors = rest
        kept, rss = kept | 1 << term, (factors[:, :, -1] ** 2).sum(axis=1)
        better = np.flatnonzero(rss < self.to_beat[sizes])
        for at in better[rss[better].argsort(kind="stable")].tolist():
            terms = tuple(t for t in range(len(self.candidates)) if kept[at] >> t & 1)
            self.record(Subset(int(sizes[at]), terms, float(rss[at])))
        return _Nodes(factors, sizes, kept)

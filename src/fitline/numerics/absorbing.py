"""Solves DᵀWD α = b, where D holds the dummies of several factors, without forming D.

The factor with the most levels is eliminated exactly. What is left is its Schur complement,

    S = K - Cᵀ diag(w)⁻¹ C,

with w the weights of its levels, C its cross-tabulation with the other factors and K theirs with
one another. Conjugate gradients solve that in a few steps when the levels are well linked. When
they are not, S is nearly banded, and a sparse factor of it serves as the preconditioner.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitline.exceptions import DataError
from fitline.lazy import lazy
from fitline.numerics.descent import Operator, descend

TOLERANCE = 1e-13  # of the residual, relative to the length of the column being absorbed
QUICK_STEPS, FIRST_FACTORED_STEPS, FACTORED_STEPS, MOST_STEPS = 25, 3, 500, 50_000
LARGEST_COMPLEMENT = LARGEST_FACTOR = 50_000_000  # entries
WIDEST_DENSE = 300  # columns of C
SHARED_FROM = 100_000  # cells; with fewer, one thread is quicker than two

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Any]  # like map, perhaps on threads


class EffectSolver:
    """Finds once where the cells lie in C and K, and can then solve under any weights.

    Cell i has the level codes[f, i] of factor f, which has counts[f] levels.
    """

    def __init__(self, codes: np.ndarray, counts: Sequence[int], mapper: Mapper = map) -> None:
        self.largest, self.mapper = int(np.argmax(counts)), mapper
        self.others = [f for f in range(len(counts)) if f != self.largest]
        self.starts = np.cumsum([0] + [counts[f] for f in self.others]).tolist()
        if not self.others:
            return
        placed = [codes[f] + start for f, start in zip(self.others, self.starts, strict=False)]
        rows, height, width = codes[self.largest], counts[self.largest], self.starts[-1]

        def band(span: slice) -> tuple[slice, _Pattern]:
            own = np.flatnonzero((rows >= span.start) & (rows < span.stop))
            pairs = [(rows.take(own) - span.start, columns.take(own)) for columns in placed]
            return span, _Pattern(own, pairs, (span.stop - span.start, width))

        cuts = [0, height // 2, height] if len(rows) * len(placed) > SHARED_FROM else [0, height]
        self.bands = list(mapper(band, [slice(*cut) for cut in pairwise(cuts)]))
        pairs = list(combinations(placed, 2))
        self.above = _Pattern(np.arange(len(rows)), pairs, (width, width)) if pairs else None

    def solve(
        self,
        weights: np.ndarray | None,
        totals: Sequence[np.ndarray],
        sums: Sequence[np.ndarray],
        limits: np.ndarray,
        start: Sequence[np.ndarray] = (),
    ) -> list[np.ndarray]:
        """α for each factor, shaped like its `sums`: a row per level, a column per right side.

        `weights` are the cells' (None for ones) and `totals` the levels'. `limits` say how much of
        each column may be left unabsorbed, and `start` is a solution under similar weights.
        """
        means = sums[self.largest] / totals[self.largest][:, None]
        if not self.others:
            return [means]
        among = sparse.diags_array(np.concatenate([totals[f] for f in self.others]), format="csr")
        if self.above:
            above = self.above.filled(weights)
            among = among + above + above.T
        bands = self.mapper(lambda band: (band[0], band[1].filled(weights)), self.bands)
        links = _Links(list(bands), totals[self.largest], self.mapper)

        right = np.vstack([sums[f] for f in self.others]) - links.gathered(means)
        guess = np.vstack([start[f] for f in self.others]) if start else None
        rest = _solve_complement(among, links, right, limits, guess)
        solved = np.split(rest, self.starts[1:-1])
        solved.insert(self.largest, means - links.averaged(rest))
        return solved


def solve_tabulated(
    totals: Sequence[np.ndarray],
    tables: Mapping[tuple[int, int], Any],
    sums: Sequence[np.ndarray],
    limits: np.ndarray,
    mapper: Mapper = map,
) -> list[np.ndarray]:
    """As `EffectSolver.solve`, given DᵀWD: its diagonal `totals`, and its blocks above that.

    The tables are dense or sparse. Each factor's own columns must be orthogonal.
    """
    largest = int(np.argmax(list(map(len, totals))))
    means = sums[largest] / totals[largest][:, None]
    if not (others := [f for f in range(len(totals)) if f != largest]):
        return [means]

    def block(a: int, b: int) -> Any:
        return (
            sparse.diags_array(totals[a]) if a == b else tables[a, b] if a < b else tables[b, a].T
        )

    among = sparse.block_array([[sparse.coo_array(block(a, b)) for b in others] for a in others])
    crossed, links = [block(largest, f) for f in others], _Links
    if among.shape[0] <= WIDEST_DENSE and not any(map(sparse.issparse, crossed)):
        table, links = np.hstack(crossed) if len(crossed) > 1 else crossed[0], _DenseLinks
    else:
        table = sparse.hstack(list(map(sparse.csr_array, crossed)), "csr")
    height = len(means)
    cuts = [0, height // 2, height] if table.size > SHARED_FROM else [0, height]
    spans = [slice(*cut) for cut in pairwise(cuts)]
    linked = links([(span, table[span]) for span in spans], totals[largest], mapper)
    right = np.vstack([sums[f] for f in others]) - linked.gathered(means)
    rest = _solve_complement(among.tocsr(), linked, right, limits, None)
    solved = np.split(rest, np.cumsum([len(totals[f]) for f in others])[:-1])
    solved.insert(largest, means - linked.averaged(rest))
    return solved


class _Pattern:
    """Where the weights of some cells go in a sparse table: once for each (rows, columns) pair."""

    def __init__(self, cells: np.ndarray, pairs: Sequence[Any], shape: tuple[int, int]) -> None:
        places = pairs[0]
        if len(pairs) > 1:
            cells, places = np.tile(cells, len(pairs)), tuple(np.hstack(pairs))
        listed = sparse.coo_array((cells, places), shape)
        listed.has_canonical_format = True  # so that converting leaves the repeats as they are
        table = listed.tocsr()
        self.shape, self.runs = shape, None
        if repeats := _has_many_repeats(table):
            table.sort_indices()
        self.cells, self.columns, self.row_starts = table.data, table.indices, table.indptr
        if repeats:
            first = np.append(np.diff(self.columns, prepend=-1) != 0, True)
            first[self.row_starts] = True
            self.runs = np.flatnonzero(first[:-1])
            self.columns = self.columns.take(self.runs)
            self.row_starts = self.runs.searchsorted(self.row_starts).astype(self.columns.dtype)

    def filled(self, weights: np.ndarray | None) -> Any:
        entries = np.ones(len(self.cells)) if weights is None else weights.take(self.cells)
        if self.runs is not None:
            entries = np.add.reduceat(entries, self.runs)
        return sparse.csr_array((entries, self.columns, self.row_starts), self.shape)


def _has_many_repeats(table: Any) -> bool:
    """Summing repeated cells takes a sort, which pays only if a sample of rows has many."""
    sample = table[:: table.shape[0] // 500 + 1].copy()
    before = sample.nnz
    sample.sum_duplicates()
    return bool(sample.nnz < 0.8 * before)


class _Links:
    """C, held as bands of rows that threads can multiply side by side."""

    def __init__(self, bands: list[tuple[slice, Any]], totals: np.ndarray, mapper: Mapper) -> None:
        self.bands, self.totals, self.mapper = bands, totals[:, None], mapper

    def _each(self, function: Callable[[slice, Any], np.ndarray]) -> list[np.ndarray]:
        return list(self.mapper(lambda band: function(*band), self.bands))

    def gathered(self, u: np.ndarray) -> Any:
        """Cᵀu"""
        return sum(self._each(lambda span, band: band.T @ u[span]))

    def averaged(self, v: np.ndarray) -> np.ndarray:
        """diag(w)⁻¹ C v"""
        return np.vstack(self._each(lambda span, band: band @ v / self.totals[span]))

    def round_trip(self, v: np.ndarray) -> Any:
        """Cᵀ diag(w)⁻¹ C v"""
        return sum(self._each(lambda span, band: band.T @ (band @ v / self.totals[span])))

    def round_trip_matrix(self) -> Any:
        """Cᵀ diag(w)⁻¹ C, or None if it may have too many entries."""
        whole = sparse.vstack([band for _, band in self.bands], "csr")
        if (np.diff(whole.indptr).astype(float) ** 2).sum() > LARGEST_COMPLEMENT:
            return None
        return whole.T @ (whole * (1 / self.totals)).tocsr()


class _DenseLinks(_Links):
    """A C so narrow and full that Cᵀ diag(w)⁻¹ C is best formed at once."""

    @lazy
    def _product(self) -> Any:
        def product(span: slice, band: np.ndarray) -> np.ndarray:
            scaled = band * self.totals[span] ** -0.5
            return scaled.T @ scaled

        return sum(self._each(product))

    def round_trip(self, v: np.ndarray) -> Any:
        return self._product @ v

    def round_trip_matrix(self) -> Any:
        return sparse.csr_array(self._product)


def _solve_complement(
    among: Any, links: _Links, right: np.ndarray, limits: np.ndarray, guess: np.ndarray | None
) -> np.ndarray:
    diagonal = among.diagonal()[:, None]

    def implicit(v: np.ndarray) -> np.ndarray:
        return among @ v - links.round_trip(v)

    def jacobi(residual: np.ndarray) -> np.ndarray:
        return residual / diagonal

    def unmet(residual: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", residual, jacobi(residual)) > limits**2

    def resume(apply: Operator, precondition: Operator, steps: int) -> tuple[np.ndarray, bool]:
        return descend(apply, precondition, solution, right - apply(solution), unmet, steps)

    if guess is None:
        solution, done = descend(implicit, jacobi, np.zeros_like(right), right, unmet, QUICK_STEPS)
    else:
        solution = guess
        solution, done = resume(implicit, jacobi, QUICK_STEPS)
    if not done and (round_trip := links.round_trip_matrix()) is None:
        solution, done = resume(implicit, jacobi, MOST_STEPS)
    elif not done:
        complement = sparse.csr_array(among - round_trip)
        order, widths = _narrow_order(complement)
        # Iterate for as long as factoring would take, and only then factor.
        affordable = widths.sum() <= LARGEST_FACTOR
        steps = widths @ widths / (complement.nnz * right.shape[1] + 1) if affordable else np.inf
        solution, done = resume(complement.dot, jacobi, int(min(steps, MOST_STEPS)))
        if affordable and not done:
            inverse = _factored(complement, diagonal, order)
            solution, done = resume(complement.dot, inverse, FIRST_FACTORED_STEPS)
            # That inverse, F, magnifies the rounding errors in S's null space, which can then hide
            # the residual. F S F costs twice as much, but does not.
            if not done:
                solution, done = resume(
                    complement.dot, lambda v: inverse(complement @ inverse(v)), FACTORED_STEPS
                )
    if not done:
        raise DataError(
            "The absorbed effects did not converge: their levels are too weakly linked to one "
            "another. Absorb fewer of them."
        )
    return solution


def _narrow_order(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """An order that keeps entries near the diagonal, and how far back each row then reaches."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    position, entries = np.argsort(order), matrix.tocoo()
    widths = np.ones(len(order))
    np.maximum.at(
        widths, entries.row, (position[entries.row] - position[entries.col]).astype(float)
    )
    return order, widths


def _factored(complement: Any, diagonal: np.ndarray, order: np.ndarray) -> Operator:
    """S is singular, since effects can trade a constant, so its diagonal is raised a little."""
    from scipy.sparse.linalg import splu

    raised = complement + sparse.diags_array(1e-10 * diagonal[:, 0])
    factor = splu(raised[order][:, order].tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
    position = np.argsort(order)
    return lambda residual: factor.solve(residual[order])[position]


def components(codes: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """For each factor, numbers that are equal for levels linked by some chain of cells."""
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *counts])
    nodes = codes + starts[:-1, None]
    edges = np.tile(nodes[0], len(nodes) - 1), nodes[1:].ravel()
    graph = sparse.csr_array((np.ones(len(edges[0]), bool), edges), (starts[-1], starts[-1]))
    return np.split(connected_components(graph, directed=False)[1], starts[1:-1])


def one_way_links(
    codes: Sequence[np.ndarray], counts: Sequence[int], positive: np.ndarray, used: np.ndarray
) -> list[np.ndarray]:
    """For two factors, numbers that differ between the levels of a separated cell; [] if none is.

    A cell's mean exp(α + γ) can fall to zero at no cost if some change has α + γ < 0 there,
    α + γ ≤ 0 in the other cells of zeros, and α + γ = 0 in the `positive` ones. With an arrow for
    each ≤, those are the cells that lie on no cycle. Every level in use has a positive cell.
    """
    from scipy.sparse.csgraph import connected_components

    def strong(cells: np.ndarray) -> list[np.ndarray]:
        first, second = codes[0].take(cells), codes[1].take(cells) + counts[0]
        back = positive.take(cells)
        arrows = np.append(first, second[back]), np.append(second, first[back])
        graph = sparse.csr_array((np.ones(len(arrows[0]), bool), arrows), (sum(counts),) * 2)
        return np.split(connected_components(graph, connection="strong")[1], counts[:1])

    if positive.all():
        return []
    # A few levels of the larger factor usually tie all those of the smaller together.
    smaller, larger = np.argsort(counts).tolist()
    few = np.flatnonzero((codes[larger] <= counts[larger] // 32) & used)
    if not np.ptp(strong(few)[smaller]):
        return []
    return strong(np.flatnonzero(used))

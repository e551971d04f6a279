"""Solves DᵀWD α = b, where D holds the dummies of several factors, without forming D.

The factor with the most levels is eliminated exactly. What is left is its Schur complement,

    S = K - Cᵀ diag(w)⁻¹ C,

with w the weights of its levels, C its cross-tabulation with the other factors and K theirs with
one another. Conjugate gradients solve that in a few steps when the levels are well linked. When
they are not, S is nearly banded, and a sparse factor of it serves as the preconditioner.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitline.exceptions import DataError
from fitline.numerics.descent import Operator, descend

TOLERANCE = 1e-13  # of the residual, relative to the length of the column being absorbed
QUICK_STEPS, FACTORED_STEPS, MOST_STEPS = 25, 500, 50_000
LARGEST_COMPLEMENT = LARGEST_FACTOR = 50_000_000  # entries
SHARED_FROM = 100_000  # cells; with fewer, one thread is quicker than two

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Any]  # like map, perhaps on threads


def solve_effects(
    codes: np.ndarray,
    weights: np.ndarray,
    totals: Sequence[np.ndarray],
    sums: Sequence[np.ndarray],
    sizes: np.ndarray,
    mapper: Mapper = map,
) -> list[np.ndarray]:
    """α for each factor, shaped like its `sums`: one row per level, one column per right side.

    Cell i has the level codes[f, i] of factor f, and `totals` are the levels' weights. `sizes`
    are the lengths of the columns.
    """
    largest = int(np.argmax([len(levels) for levels in totals]))
    others = [f for f in range(len(sums)) if f != largest]
    means = sums[largest] / totals[largest][:, None]
    if not others:
        return [means]

    starts = np.cumsum([0] + [len(totals[f]) for f in others]).tolist()
    columns = np.concatenate([codes[f] + start for f, start in zip(others, starts, strict=False)])
    entries, count = np.tile(weights, len(others)), len(others)
    if count == 1:
        among = sparse.diags_array(totals[others[0]], format="csr")
    else:
        places = (
            (np.tile(codes[f] + at, count), columns) for f, at in zip(others, starts, strict=False)
        )
        among = sum(sparse.csr_array((entries, place), (starts[-1],) * 2) for place in places)
    links = _Links(
        np.tile(codes[largest], count), columns, entries, totals[largest], starts[-1], mapper
    )

    right = np.vstack([sums[f] for f in others]) - links.gathered(means)
    rest = _solve_complement(among, links, right, TOLERANCE * sizes)
    solved = np.split(rest, starts[1:-1])
    solved.insert(largest, means - links.averaged(rest))
    return solved


class _Links:
    """C, held as bands of rows that threads can build and multiply side by side."""

    def __init__(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        entries: np.ndarray,
        totals: np.ndarray,
        width: int,
        mapper: Mapper,
    ) -> None:
        def band(span: slice) -> tuple[slice, Any]:
            own = np.flatnonzero((rows >= span.start) & (rows < span.stop))
            places = rows.take(own) - span.start, columns.take(own)
            return span, _tabulated(entries.take(own), places, (span.stop - span.start, width))

        cuts = [0, len(totals) // 2, len(totals)] if len(rows) > SHARED_FROM else [0, len(totals)]
        self.totals, self.mapper = totals[:, None], mapper
        self.bands = list(mapper(band, [slice(*cut) for cut in pairwise(cuts)]))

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


def _tabulated(entries: np.ndarray, places: Any, shape: tuple[int, int]) -> Any:
    """Summing repeated cells takes a sort, which pays only if a sample of rows has many."""
    cells = sparse.coo_array((entries, places), shape)
    cells.has_canonical_format = True  # so that converting leaves the repeats as they are
    table = cells.tocsr()
    sample = table[:: shape[0] // 500 + 1].copy()
    before = sample.nnz
    sample.sum_duplicates()
    if sample.nnz < 0.8 * before:
        table.sum_duplicates()
    return table


def _solve_complement(
    among: Any, links: _Links, right: np.ndarray, limits: np.ndarray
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

    solution, done = descend(implicit, jacobi, np.zeros_like(right), right, unmet, QUICK_STEPS)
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
            solution, done = resume(
                complement.dot, _factored(complement, diagonal, order), FACTORED_STEPS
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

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

from fitline.errors import DataError

TOLERANCE = 1e-13  # of the residual, relative to the length of the column being absorbed
QUICK_STEPS, MOST_STEPS = 25, 50_000
LARGEST_COMPLEMENT = LARGEST_FACTOR = 50_000_000  # entries

Operator = Callable[[np.ndarray], np.ndarray]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Any]  # like map, perhaps on threads


def solve_effects(
    codes: np.ndarray,
    weights: np.ndarray,
    sums: Sequence[np.ndarray],
    sizes: np.ndarray,
    mapper: Mapper = map,
) -> list[np.ndarray]:
    """α for each factor, shaped like its `sums`: one row per level, one column per right side.

    Cell i has the level codes[f, i] of factor f. `sizes` are the lengths of the columns.
    """
    counts = [len(part) for part in sums]
    largest = int(np.argmax(counts))
    others = [f for f in range(len(sums)) if f != largest]
    totals = np.bincount(codes[largest], weights, counts[largest])[:, None]
    if not others:
        return [sums[0] / totals]

    starts = np.cumsum([0] + [counts[f] for f in others])
    stacked = [codes[f] + np.int32(start) for f, start in zip(others, starts, strict=False)]

    def tabulate(rows: np.ndarray, height: int) -> Any:
        cells = np.tile(rows, len(stacked)), np.concatenate(stacked)
        return sparse.csr_array((np.tile(weights, len(stacked)), cells), (height, starts[-1]))

    links = tabulate(codes[largest], counts[largest])
    if len(others) == 1:
        among = sparse.diags_array(np.bincount(stacked[0], weights, starts[-1]), format="csr")
    else:
        among = sum(tabulate(rows, starts[-1]) for rows in stacked)
    means = sums[largest] / totals
    right = np.vstack([sums[f] for f in others]) - links.T @ means
    rest = _solve_complement(among, links, totals, right, TOLERANCE * sizes, mapper)
    solved = np.split(rest, starts[1:-1])
    solved.insert(largest, means - (links @ rest) / totals)
    return solved


def _solve_complement(
    among: Any,
    links: Any,
    totals: np.ndarray,
    right: np.ndarray,
    limits: np.ndarray,
    mapper: Mapper,
) -> np.ndarray:
    diagonal = among.diagonal()[:, None]
    cuts = np.linspace(0, len(totals), 1 + (2 if links.nnz > 100_000 else 1)).astype(int)
    bands = [(links[a:b], totals[a:b]) for a, b in pairwise(cuts)]

    def implicit(v: np.ndarray) -> np.ndarray:
        return among @ v - sum(mapper(lambda band: band[0].T @ (band[0] @ v / band[1]), bands))

    def jacobi(residual: np.ndarray) -> np.ndarray:
        return residual / diagonal

    def improve(
        solution: np.ndarray | None, apply: Operator, precondition: Operator, steps: int
    ) -> tuple[np.ndarray, bool]:
        residual = right if solution is None else right - apply(solution)
        step, done = _conjugate_gradients(apply, precondition, residual, diagonal, limits, steps)
        return step if solution is None else solution + step, done

    solution, done = improve(None, implicit, jacobi, QUICK_STEPS)
    if not done and (np.diff(links.indptr).astype(float) ** 2).sum() > LARGEST_COMPLEMENT:
        solution, done = improve(solution, implicit, jacobi, MOST_STEPS)
    elif not done:
        complement = sparse.csr_array(among - links.T @ (links * (1 / totals)).tocsr())
        order, widths = _narrow_order(complement)
        # Iterate for as long as factoring would take, and only then factor.
        affordable = widths.sum() <= LARGEST_FACTOR
        steps = (
            int(widths @ widths / (complement.nnz * right.shape[1] + 1))
            if affordable
            else MOST_STEPS
        )
        solution, done = improve(solution, complement.dot, jacobi, min(steps, MOST_STEPS))
        if affordable and not done:
            solution, done = improve(
                solution, complement.dot, _factored(complement, diagonal, order), 500
            )
    if not done:
        raise DataError(
            "The absorbed effects did not converge: their levels are too weakly linked to one "
            "another. Absorb fewer of them."
        )
    return solution


def _conjugate_gradients(
    apply: Operator,
    precondition: Operator,
    residual: np.ndarray,
    diagonal: np.ndarray,
    limits: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, bool]:
    """Every column at once. Returns the solution, and whether each residual met its limit."""
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    previous = np.ones(residual.shape[1])
    for _ in range(steps + 1):
        unmet = np.einsum("ij,ij->j", residual, residual / diagonal) > limits**2
        if not unmet.any():
            return solution, bool(np.isfinite(solution).all())
        preconditioned = precondition(residual) * unmet
        current = np.einsum("ij,ij->j", residual, preconditioned)
        direction = preconditioned + direction * (current / previous)
        image = apply(direction)
        length = current / np.where(unmet, np.einsum("ij,ij->j", direction, image), 1)
        solution += direction * length
        residual, previous = residual - image * length, np.where(unmet, current, 1)
    return solution, False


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


def islands(codes: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """For each factor, numbers that are equal for levels linked by some chain of cells."""
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *counts])
    nodes = codes + starts[:-1, None]
    edges = np.tile(nodes[0], len(nodes) - 1), nodes[1:].ravel()
    graph = sparse.csr_array((np.ones(len(edges[0]), bool), edges), (starts[-1], starts[-1]))
    return np.split(connected_components(graph, directed=False)[1], starts[1:-1])

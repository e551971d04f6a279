"""Primitives on rows that belong to numbered groups."""

import numpy as np

from fitline.numerics.matrix import Matrix, Vector
from fitline.numerics.tuning import kernels_for

CACHED_VALUES = 1 << 17  # in a scratch array that should stay in the processor's cache


def look_up(table: np.ndarray, keys: np.ndarray, first: int) -> np.ndarray:
    """table[keys - first] as int64, with the table's last entry for keys outside it."""
    if kernels := kernels_for(len(keys)):
        return kernels.look_up(table, keys, first)
    places = np.minimum((keys - first).view(np.uint64), len(table) - 1)  # negatives wrap round
    return table.take(places.view(np.int64)).astype(np.int64)


def group_cross_products(
    matrix: Matrix, codes: np.ndarray, groups: int, shift: Vector = None, root: Vector = None
) -> np.ndarray:
    """A_gᵀA_g for each group g, as an array of `groups` square matrices."""
    columns = matrix.stack(shift, root)
    width = len(columns)
    products = np.zeros((groups, width, width))
    # Scattering costs a step for each row and pair of columns; sorting, a call for each group.
    if matrix.size * (width**2 - 4 * width) < 4000 * min(groups, matrix.size):
        for j in range(width):
            sums = Matrix(columns[j:]).group_sums(codes, groups, root=columns[j])
            products[:, j, j:] = products[:, j:, j] = sums
        return products
    order = np.argsort(codes.astype(np.min_scalar_type(groups)), kind="stable")
    rows, sizes = columns.T[order], np.bincount(codes, minlength=groups)
    ends = sizes.cumsum().tolist()
    for group in np.flatnonzero(sizes).tolist():
        own = rows[ends[group - 1] if group else 0 : ends[group]]
        np.dot(own.T, own, out=products[group])
    return products


def group_combine(recipes: np.ndarray, columns: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """recipes[g] @ a for each row a and its group g. Both `columns` and the result hold columns."""
    out = np.empty((recipes.shape[1], len(codes)))
    if kernels := kernels_for(len(codes), "group_kernels"):
        kernels.group_combine(_plain(recipes), _plain(columns), _plain(codes, np.int64), out)
        return out
    step = max(1, CACHED_VALUES // recipes[0].size)
    for start in range(0, len(codes), step):
        rows = slice(start, start + step)
        own = recipes.take(codes[rows], axis=0)
        out[:, rows] = np.einsum("nij,nj->ni", own, columns[:, rows].T.copy()).T
    return out


def pairs_of(columns: np.ndarray) -> np.ndarray:
    """The product of each two columns, scaled so that the pairs of a and b multiply to (a·b)²."""
    first, second = np.triu_indices(len(columns))
    return columns[first] * columns[second] * _pair_scales(len(columns))[:, None]


def group_pair_sums(
    weights: np.ndarray, columns: np.ndarray, codes: np.ndarray, groups: int
) -> np.ndarray:
    """Σ weight × `pairs_of` the columns over each group's rows: groups × weights × pairs."""
    scales = _pair_scales(len(columns))
    sums = np.zeros((groups, len(weights), len(scales)))
    if kernels := kernels_for(len(codes), "group_kernels"):
        inputs = _plain(weights), _plain(columns), _plain(codes, np.int64)
        kernels.group_pair_sums(*inputs, np.empty(len(scales)), sums)
    else:
        first, second = np.triu_indices(len(columns))
        # Groups with equally many rows make one batch of matrix products.
        order = np.argsort(codes.astype(np.min_scalar_type(groups)), kind="stable")
        sizes = np.bincount(codes, minlength=groups)
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes[sizes > 0]).tolist():
            alike = np.flatnonzero(sizes == size)
            step = max(1, CACHED_VALUES // (size * len(scales)))
            for batch in np.split(alike, range(step, len(alike), step)):
                rows = order[starts[batch, None] + np.arange(size)]
                own = columns.take(rows, axis=1)
                pairs = (own[first] * own[second]).transpose(1, 2, 0)
                sums[batch] = weights.take(rows, axis=1).transpose(1, 0, 2) @ pairs
    sums *= scales
    return sums


def _pair_scales(width: int) -> np.ndarray:
    return np.where(np.equal(*np.triu_indices(width)), 1, np.sqrt(2))


def _plain(values: np.ndarray, kind: type = float) -> np.ndarray:
    return np.require(values, kind, ["C", "W"])

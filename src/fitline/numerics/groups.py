"""Primitives on rows that belong to numbered groups."""

import numpy as np

from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.numerics.tuning import kernels_for

MOST_SCATTERED = 80  # sums for each row, beyond which it pays to sort the rows
BATCH_VALUES = 1 << 19


def look_up(table: np.ndarray, keys: np.ndarray, first: int) -> np.ndarray:
    """table[keys - first] as int64, with the table's last entry for keys outside it."""
    if kernels := kernels_for(len(keys)):
        return kernels.look_up(table, keys, first)
    places = np.minimum((keys - first).view(np.uint64), len(table) - 1)  # negatives wrap round
    return table.take(places.view(np.int64)).astype(np.int64)


def group_cross_products(
    matrix: Matrix,
    codes: np.ndarray,
    groups: int,
    shift: OptionalArray = None,
    root: OptionalArray = None,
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


def group_combine(combinations: np.ndarray, columns: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """combinations[g] @ a for each row a and its group g. Input and result hold columns."""
    out, scratch = np.zeros((combinations.shape[1], len(codes))), np.empty(len(codes))
    if len(codes) < len(combinations):
        return np.einsum("nij,jn->in", combinations[codes], columns, out=out)
    by_entry = np.ascontiguousarray(combinations.transpose(1, 2, 0))
    for i, j in np.argwhere(by_entry.any(axis=2)).tolist():  # half of a triangle is zero
        out[i] += np.multiply(by_entry[i, j].take(codes), columns[j], out=scratch)
    return out


def pairs_of(columns: np.ndarray) -> np.ndarray:
    """The product of each two columns, scaled so that the pairs of a and b multiply to (a·b)²."""
    scaled, width = np.sqrt(2) * columns, len(columns)
    pairs = np.empty((width * (width + 1) // 2, *columns.shape[1:]))
    for pair, s, t in zip(pairs, *np.triu_indices(width), strict=True):
        np.multiply(columns[s], columns[t] if s == t else scaled[t], out=pair)
    return pairs


def group_pair_sums(
    weights: np.ndarray, columns: np.ndarray, codes: np.ndarray, groups: int
) -> np.ndarray:
    """Σ weight × `pairs_of` the columns over each group's rows: groups × weights × pairs."""
    count = len(columns) * (len(columns) + 1) // 2
    if len(weights) * count <= MOST_SCATTERED:
        pairs = Matrix(pairs_of(columns))
        return np.stack([pairs.group_sums(codes, groups, root=own) for own in weights], axis=1)
    # Groups with equally many rows make one batch of matrix products.
    order = np.argsort(codes.astype(np.min_scalar_type(groups)), kind="stable")
    sizes, sums = np.bincount(codes, minlength=groups), np.zeros((groups, len(weights), count))
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike, step = np.flatnonzero(sizes == size), max(1, BATCH_VALUES // (size * count))
        for batch in np.split(alike, range(step, len(alike), step)):
            rows = order[starts[batch, None] + np.arange(size)]
            own = pairs_of(columns.take(rows, axis=1)).transpose(1, 2, 0)
            sums[batch] = weights.take(rows, axis=1).transpose(1, 0, 2) @ own
    return sums

"""Primitives on rows that belong to numbered groups."""

import numpy as np

from fitline.numerics.matrix import Matrix, Vector
from fitline.numerics.tuning import kernels_for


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

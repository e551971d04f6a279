"""Cross-products within groups of rows."""

import numpy as np

from fitline.numerics.matrix import Matrix, Vector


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

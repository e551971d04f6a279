"""One least-squares fit for each group, all solved at once.

Arrays here hold the groups along their last axis. A group that is degenerate or ill-conditioned
is marked unsound, and is left to the full estimator. The test is a bound on the condition number,
taken for all groups at once, since a `PrecisionCheck` of each would outlast the fit.
"""

from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.estimators.moments import SMALLEST_SQUARE, RowCounts, counted_pass
from fitline.numerics.groups import group_cross_products
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import EPSILON

TOLERANCE = 1e-11  # the relative error that a sound group may have


@dataclass(frozen=True)
class GroupFactors:
    """For each group, A less its `shift` and times its `inverse` has orthonormal columns."""

    grouping: Grouping
    first: int  # 1 if the constant column is not among the predictors
    rows: np.ndarray
    shift: np.ndarray
    inverse: np.ndarray
    totals: np.ndarray  # the sum of squares of the shifted response
    sound: np.ndarray

    def whitened(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, and its [z, e] with e scaled so that Σ e² = 1 in every group."""
        codes = group_codes(self.grouping, rows.kept)
        columns = _shifted(rows, codes, self.shift)[self.first :]
        for j in reversed(range(len(columns))):
            columns[j] *= self.inverse[j, j].take(codes)
            for i in range(j):
                columns[j] += columns[i] * self.inverse[i, j].take(codes)
        return codes, columns if rows.root is None else columns * rows.root


def group_factors(
    stream: Stream, grouping: Grouping, rows: np.ndarray, means: np.ndarray
) -> GroupFactors:
    first, groups = int(not stream.design.intercept), len(grouping)
    shift = np.zeros_like(means) if first else means

    def step(rows: Rows) -> np.ndarray:
        codes = group_codes(grouping, rows.kept)
        return group_cross_products(
            Matrix(_shifted(rows, codes, shift)), codes, groups, root=rows.root
        )

    whole = np.ascontiguousarray(stream.fold(Reducer(step)).transpose(1, 2, 0))
    products = whole[first:, first:]
    with np.errstate(all="ignore"):
        inverse, squares = _inverse_factors(products), products.diagonal().T
        inflation = np.einsum("ijg,ijg,ig->g", inverse, inverse, squares)
        # Variation that is only rounding, as in a constant column, must not pass for data.
        rounding = np.maximum(1e-20 * whole[0, 0] * shift[first:] ** 2, SMALLEST_SQUARE)
        varied = (squares > rounding).all(axis=0)
        sound = varied & (EPSILON * inflation < TOLERANCE) & (rows >= len(products))
        if first:  # predictors that span a constant change the meaning of R²
            along = np.einsum("ig,ijg->jg", whole[0, 1:-1], inverse[:-1, :-1])
            sound &= (along**2).sum(axis=0) < whole[0, 0] * (1 - 1e-9)
    return GroupFactors(
        grouping, first, rows, shift, np.where(sound, inverse, 0), squares[-1], sound
    )


def group_means(
    stream: Stream, grouping: Grouping
) -> tuple[np.ndarray, np.ndarray, np.ndarray, RowCounts]:
    """The first pass: each group's rows, weight and column means, and the count of all the rows."""

    def step(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        codes = group_codes(grouping, rows.kept)
        sums = rows.matrix.group_sums(codes, len(grouping), root=rows.weights)
        return np.bincount(codes, minlength=len(grouping)), sums

    (rows, sums), counts = counted_pass(stream, step)
    means = np.ascontiguousarray(sums.T / np.where(rows > 0, sums[:, 0], 1))
    means[0] = 0
    return rows, sums[:, 0], means, counts


def _shifted(rows: Rows, codes: np.ndarray, shift: np.ndarray) -> np.ndarray:
    columns = rows.matrix.stack()
    for column, centres in zip(columns[1:], shift[1:], strict=True):
        column -= centres.take(codes)
    return columns


def _inverse_factors(products: np.ndarray) -> np.ndarray:
    """R⁻¹ of every group, by eliminating [AᵀA | I] to [R | R⁻ᵀ]; NaN where that breaks down."""
    width = len(products)
    work = np.concatenate(
        [products, np.broadcast_to(np.eye(width)[:, :, None], products.shape)], axis=1
    )
    for j in range(width):
        work[j] /= np.sqrt(work[j, j])
        work[j + 1 :] -= work[j, j + 1 : width, None] * work[j]
    return work[:, width:].transpose(1, 0, 2)

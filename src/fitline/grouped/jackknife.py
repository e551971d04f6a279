"""The reference distribution of the default errors, for all the sound groups at once.

It is Hansen's adjustment of the jackknife, which `covariances.reference` sets out, with each row as
a unit. Along a unit direction d of a group's basis, with a = z·d:

    tr B = 1 + Σ a² h/(1 - h)        tr B² = Σ a⁴ (1 - 2h)/(1 - h)⁴ + |Σ a² z zᵀ/(1 - h)²|²
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.estimators.residuals import FULL_LEVERAGE
from fitline.grouped.factors import GroupFactors
from fitline.inference.covariances.reference import EVERY_ROW_UP_TO, LINKED_BELOW, SLIGHT_LEVERAGE
from fitline.inference.covariances.row_jackknife import EXACT_WORK
from fitline.numerics.groups import group_combine, group_cross_products, group_pair_sums, pairs_of
from fitline.numerics.matrix import Matrix, OptionalArray

MOST_SUMS = 10_000_000  # that one pass gathers, or that are kept for predictions


class LeveragedRows(NamedTuple):
    """The rows of a block that enter the adjustment."""

    codes: np.ndarray
    z: np.ndarray
    leverage: np.ndarray

    @staticmethod
    def of(
        factors: GroupFactors, codes: np.ndarray, z: np.ndarray, h: np.ndarray
    ) -> "LeveragedRows":
        if factors.rows.max() <= EVERY_ROW_UP_TO and h.max() <= FULL_LEVERAGE:
            return LeveragedRows(codes, z, h)
        small = (factors.rows <= EVERY_ROW_UP_TO).take(codes)
        rows = np.flatnonzero((small | (h > SLIGHT_LEVERAGE)) & (h <= FULL_LEVERAGE))
        return LeveragedRows(codes[rows], z.take(rows, axis=1), h[rows])

    @staticmethod
    def read(factors: GroupFactors, rows: Rows) -> "LeveragedRows":
        codes, columns = factors.whitened(rows)
        z = columns[:-1]
        return LeveragedRows.of(factors, codes, z, np.einsum("ij,ij->j", z, z))

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of a² in tr B, and of a⁴ and a² z zᵀ in tr B²."""
        stretch = 1 / (1 - self.leverage)
        squared = stretch * stretch
        links = np.where(self.leverage < LINKED_BELOW, squared, 0)
        return self.leverage * stretch, squared - (links * self.leverage) ** 2, links

    def traces(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The three sums, for each group along each of its directions."""
        groups, count, k = directions.shape
        if not len(self.codes):
            nothing = np.zeros((groups, count))
            return nothing, nothing.copy(), np.zeros((groups, count, k * (k + 1) // 2))
        squares = group_combine(directions, self.z, self.codes) ** 2
        excess, own, links = self.weights()
        return (
            Matrix(squares).group_sums(self.codes, groups, root=excess),
            Matrix(squares * squares).group_sums(self.codes, groups, root=own),
            group_pair_sums(squares * links, self.z, self.codes, groups),
        )


def is_exact(rows: np.ndarray, k: int) -> np.ndarray:
    """Which groups would have tr B² itself, and not a bound, if they were fitted alone."""
    counted = np.where(rows <= EVERY_ROW_UP_TO, rows, np.minimum(rows, k / SLIGHT_LEVERAGE))
    return counted * k**3 <= EXACT_WORK


def batches_of(directions: np.ndarray) -> list[np.ndarray]:
    """Each group's directions, split so that the sums of a batch fit in one pass."""
    groups, count, k = directions.shape
    step = max(1, 2 * MOST_SUMS // (groups * k * (k + 1)))
    return [np.ascontiguousarray(directions[:, at : at + step]) for at in range(0, count, step)]


def traces_in_a_pass(
    stream: Stream, factors: GroupFactors, directions: np.ndarray
) -> tuple[np.ndarray, ...]:
    return stream.fold(Reducer(lambda rows: LeveragedRows.read(factors, rows).traces(directions)))


def bias_and_df(
    excess: np.ndarray, own: np.ndarray, links: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """a² and the degrees of freedom, not yet capped, from the sums that `traces` gives."""
    squares = own + np.einsum("gdp,gdp->gd", links, links)
    return 1 + excess, (1 + excess) ** 2 / np.maximum(squares, 1e-100)


def in_long_blocks(stream: Stream, rows: int) -> Stream:
    """Each block reports on every group, so its rows should outweigh that report."""
    if stream.reader.engine.block_rows is not None or rows <= 60_000:
        return stream
    engine = replace(stream.reader.engine, block_rows=rows)
    return replace(stream, reader=replace(stream.reader, engine=engine))


@dataclass(frozen=True)
class GroupMoments:
    """The mean and variance of each group's jackknife in any direction, for predictions.

    A shifted row a has the direction d = basis a, and tr B = |u|² for u = root d. Then tr B² is the
    quadratic form `squares` in the pairs of u. Where that would be too large to keep, every
    direction takes the `fewest_df` of the group's coefficients.
    """

    basis: np.ndarray
    root: np.ndarray
    squares: OptionalArray
    fewest_df: np.ndarray

    @staticmethod
    def learn(stream: Stream, factors: GroupFactors, fewest_df: np.ndarray) -> "GroupMoments":
        groups, k = len(factors.rows), len(factors.inverse) - 1
        pairs = k * (k + 1) // 2
        basis = factors.inverse[:-1, :-1].transpose(2, 1, 0)
        excess = stream.fold(Reducer(partial(_excess, factors)))
        lower, squares = np.linalg.cholesky(np.eye(k) + excess), None
        if groups * pairs**2 <= MOST_SUMS:
            # Whitening keeps a row of great leverage from swamping the other directions.
            step = partial(_fourth_moments, factors, np.linalg.inv(lower))
            own, links = in_long_blocks(stream, groups * pairs).fold(Reducer(step))
            squares = own + links @ links.transpose(0, 2, 1)
        basis = np.pad(basis, ((0, 0), (0, 0), (factors.first, 0)))
        return GroupMoments(basis, lower.transpose(0, 2, 1).copy(), squares, fewest_df)

    def along(self, codes: np.ndarray, shifted: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each shifted row's leverage |d|², a² and degrees of freedom, not yet capped."""
        d = group_combine(self.basis, shifted, codes)
        u = group_combine(self.root, d, codes)
        length, mean = np.einsum("ij,ij->j", d, d), np.maximum(np.einsum("ij,ij->j", u, u), 1e-300)
        bias = mean / np.maximum(length, 1e-300)
        if self.squares is None:
            return length, bias, self.fewest_df[codes]
        pairs = pairs_of(u / np.sqrt(mean))
        noise = np.einsum("ij,ij->j", pairs, group_combine(self.squares, pairs, codes))
        return length, bias, 1 / np.maximum(noise, 1e-100)


def _excess(factors: GroupFactors, rows: Rows) -> np.ndarray:
    leveraged, groups = LeveragedRows.read(factors, rows), len(factors.rows)
    if not len(leveraged.codes):
        return np.zeros((groups, len(leveraged.z), len(leveraged.z)))
    root = np.sqrt(leveraged.weights()[0])
    return group_cross_products(Matrix(leveraged.z), leveraged.codes, groups, root=root)


def _fourth_moments(
    factors: GroupFactors, whitener: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    leveraged, groups = LeveragedRows.read(factors, rows), len(factors.rows)
    whitened = group_combine(whitener, leveraged.z, leveraged.codes)
    pairs, (_, own, links) = pairs_of(whitened), leveraged.weights()
    return (
        group_pair_sums(pairs * own, whitened, leveraged.codes, groups),
        group_pair_sums(pairs * links, leveraged.z, leveraged.codes, groups),
    )

"""States that several reducers share. Each merges with +."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.engine.reducers import add
from fitline.numerics.matrix import Matrix, Vector

FIRST_ROWS = 10


@dataclass(frozen=True)
class Range:
    """The least and greatest values seen, entry by entry."""

    low: Any
    high: Any

    @staticmethod
    def of(values: np.ndarray) -> "Range":
        """Along the last axis."""
        return Range(values.min(axis=-1, initial=np.inf), values.max(axis=-1, initial=-np.inf))

    def __add__(self, other: "Range") -> "Range":
        return Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@dataclass(frozen=True)
class RowSet:
    """How many rows are of some kind, and the numbers of the first few."""

    count: int = 0
    first: tuple[int, ...] = ()

    @staticmethod
    def of(numbers: np.ndarray) -> "RowSet":
        return RowSet(len(numbers), tuple(numbers[:FIRST_ROWS].tolist()))

    def __add__(self, other: "RowSet") -> "RowSet":
        return RowSet(self.count + other.count, (self.first + other.first)[:FIRST_ROWS])


@dataclass(frozen=True)
class GroupSums:
    """Column sums by group, where the groups are numbered within range(groups).

    When there are far more groups than a block has rows, a block reports only those it holds,
    and such pieces are summed whenever they have doubled, so the work stays linear in the rows.
    """

    groups: int
    pieces: tuple[tuple[Vector, np.ndarray], ...]  # group numbers (None: all, in order) and sums

    @staticmethod
    def of(
        matrix: Matrix, codes: np.ndarray, groups: int, root: Vector = None, shift: Vector = None
    ) -> "GroupSums":
        if groups <= max(4 * len(codes), 1024):
            return GroupSums(groups, ((None, matrix.group_sums(codes, groups, shift, root)),))
        present, codes = np.unique(codes, return_inverse=True)
        return GroupSums(groups, ((present, matrix.group_sums(codes, len(present), shift, root)),))

    def __add__(self, other: "GroupSums") -> "GroupSums":
        merged = GroupSums(self.groups, self.pieces + other.pieces)
        sizes = [len(sums) for _, sums in merged.pieces]
        return merged._summed() if sum(sizes) >= 2 * sizes[0] else merged

    def _summed(self) -> "GroupSums":
        if all(present is None for present, _ in self.pieces):
            first, *rest = (sums for _, sums in self.pieces)
            return GroupSums(self.groups, ((None, sum(rest, first)),))
        codes = [np.arange(self.groups) if at is None else at for at, _ in self.pieces]
        rows = np.concatenate([sums for _, sums in self.pieces])
        return GroupSums.of(Matrix(rows.T), np.concatenate(codes), self.groups)

    def present(self) -> np.ndarray:
        """One row of sums per group, in order. Groups without rows may be left out."""
        return (self._summed() if len(self.pieces) > 1 else self).pieces[0][1]

    def dense(self) -> np.ndarray:
        """One row of sums for every group."""
        total = np.zeros((self.groups, self.pieces[0][1].shape[1]))
        for present, sums in self.pieces:
            total[slice(None) if present is None else present] += sums
        return total


@dataclass(frozen=True)
class Windows:
    """A sum over every run of `lags + 1` consecutive rows, across the edges of blocks.

    `total_of` takes a series, one variable per array row, and sums over the runs that lie wholly
    inside it. The state keeps the first and last `lags` rows, to complete the runs at its edges.
    """

    total_of: Callable[[np.ndarray], Any]
    lags: int
    total: Any
    head: np.ndarray
    tail: np.ndarray

    @staticmethod
    def of(series: np.ndarray, lags: int, total_of: Callable[[np.ndarray], Any]) -> "Windows":
        size = series.shape[1]
        total = total_of(series) if size > lags else None
        head, tail = series[:, :lags].copy(), series[:, max(size - lags, 0) :].copy()
        return Windows(total_of, lags, total, head, tail)

    def __add__(self, other: "Windows") -> "Windows":
        seam = Windows.of(np.hstack([self.tail, other.head]), self.lags, self.total_of)
        head = self.head if self.head.shape[1] == self.lags else seam.head
        tail = other.tail if other.tail.shape[1] == self.lags else seam.tail
        total = add(add(self.total, seam.total), other.total)
        return Windows(self.total_of, self.lags, total, head, tail)

    def padded(self) -> Any:
        """The total when the series is taken as zero before its start and after its end."""
        zeros = Windows.of(np.zeros((len(self.head), self.lags)), self.lags, self.total_of)
        return (zeros + self + zeros).total

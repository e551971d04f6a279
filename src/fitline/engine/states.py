"""States that several reducers share. Each merges with +."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.engine.reducers import add
from fitline.numerics.matrix import Matrix, OptionalArray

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


@dataclass
class GroupSums:
    """Column sums by group, where the groups are numbered within range(groups).

    With more groups than rows, the rows themselves are the smaller state. So they wait until
    there are as many as groups, and the work stays linear. Adding reuses the left state.
    """

    groups: int
    sums: OptionalArray
    waiting: list[tuple[np.ndarray, np.ndarray]]  # codes, and their rows' columns
    waiting_rows: int = 0

    @staticmethod
    def of(
        matrix: Matrix,
        codes: np.ndarray,
        groups: int,
        root: OptionalArray = None,
        shift: OptionalArray = None,
    ) -> "GroupSums":
        if groups <= len(codes):
            return GroupSums(groups, matrix.group_sums(codes, groups, shift, root), [])
        return GroupSums(groups, None, [(codes, matrix.stack(shift, root))], len(codes))

    def __add__(self, other: "GroupSums") -> "GroupSums":
        self.sums = add(self.sums, other.sums)
        self.waiting += other.waiting
        self.waiting_rows += other.waiting_rows
        if self.sums is not None or self.waiting_rows >= self.groups:
            self.dense()
        return self

    def dense(self) -> np.ndarray:
        """One row of sums for every group."""
        for codes, columns in self.waiting:
            self.sums = Matrix(columns).group_sums(codes, self.groups, into=self.sums)
        self.waiting, self.waiting_rows = [], 0
        assert self.sums is not None
        return self.sums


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

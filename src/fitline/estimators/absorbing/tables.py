"""DᵀWD between two absorbed effects, where D holds an effect's dummies and then its slopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fitline.design.design import ones
from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.screen import UsableRows
from fitline.engine.states import GroupSums
from fitline.estimators.absorbing.cells import MERGE_FROM
from fitline.estimators.absorbing.slopes import LevelSlopes
from fitline.numerics.matrix import Matrix, OptionalArray, times

MOST_DENSE, CELLS_PER_ROW = 20_000_000, 3  # beyond either, a table is held as a sparse one


class Dummies(NamedTuple):
    """One effect's D in a block. Row i has values[j][i] in column j × levels + codes[i]."""

    codes: np.ndarray
    levels: int
    values: Sequence[OptionalArray]  # None stands for ones

    @staticmethod
    def of(grouping: Grouping, slopes: LevelSlopes | None, kept: UsableRows) -> "Dummies":
        codes = group_codes(grouping, kept)
        return Dummies(codes, len(grouping), [None, *(slopes.at(kept, codes) if slopes else ())])


def cross_table(a: Dummies, b: Dummies, weights: OptionalArray, rows: int | None = None) -> Any:
    """A block's part of the table, as a state that adds.

    Given the count of `rows` in all the blocks, the table is sparse if it is large or mostly empty.
    """
    products = [times(one, other) for one in a.values for other in b.values]
    matrix = Matrix([ones(len(a.codes)), *products[1:]])
    cells = a.levels * b.levels
    if rows is None or cells <= min(CELLS_PER_ROW * rows, MOST_DENSE / len(products)):
        sums = GroupSums.of(matrix, a.codes * b.levels + b.codes, cells, weights)
        return _DenseTable(sums, (a.levels, b.levels, len(a.values), len(b.values)))
    i, j = np.divmod(np.arange(len(products))[:, None], len(b.values))
    places = (i * a.levels + a.codes).ravel(), (j * b.levels + b.codes).ravel()
    shape = len(a.values) * a.levels, len(b.values) * b.levels
    return _SparseTable([sparse.coo_array((matrix.stack(root=weights).ravel(), places), shape)])


@dataclass(frozen=True)
class _DenseTable:
    sums: GroupSums
    shape: tuple[int, int, int, int]  # the levels of each effect, then the columns of a level

    def __add__(self, other: "_DenseTable") -> "_DenseTable":
        return _DenseTable(self.sums + other.sums, self.shape)

    def whole(self) -> np.ndarray:
        table = self.sums.dense().reshape(self.shape).transpose(2, 0, 3, 1)
        return table.reshape(self.shape[0] * self.shape[2], -1)


@dataclass(frozen=True)
class _SparseTable:
    """Sums repeated cells whenever the pieces have doubled, so that memory follows the cells."""

    pieces: list[Any]

    def __add__(self, other: "_SparseTable") -> "_SparseTable":
        both = _SparseTable(self.pieces + other.pieces)
        if sum(piece.nnz for piece in both.pieces) < max(MERGE_FROM, 2 * self.pieces[0].nnz):
            return both
        return _SparseTable([both.whole().tocoo()])

    def whole(self) -> Any:
        parts = ((piece.data, piece.row, piece.col) for piece in self.pieces)
        entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((entries, (rows, columns)), self.pieces[0].shape)

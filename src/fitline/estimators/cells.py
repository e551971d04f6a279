"""The combinations of absorbed levels that occur: all that the solver needs to know of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import Kept
from fitline.engine import Reducer

MERGE_FROM = 2_000_000  # fewer cells than this are not worth sorting to find repeats


@dataclass(frozen=True)
class Cells:
    codes: np.ndarray  # one row for each effect
    weights: np.ndarray
    counts: np.ndarray  # of observations

    def __getitem__(self, cells: np.ndarray) -> "Cells":
        return Cells(
            self.codes.take(cells, axis=1), self.weights.take(cells), self.counts.take(cells)
        )

    def without_singletons(self, sizes: Sequence[int]) -> "Cells":
        """Dropping a level's only row can leave another level with one, so this repeats."""
        cells = self
        while len(cells.counts):
            alone = [
                np.bincount(codes, cells.counts, size) == 1
                for codes, size in zip(cells.codes, sizes, strict=True)
            ]
            marks = [
                levels.take(codes)
                for levels, codes in zip(alone, cells.codes, strict=True)
                if levels.any()
            ]
            if not marks:
                break
            cells = cells[np.flatnonzero(~np.any(marks, axis=0))]
        return cells


def read_cells(reader: Reader, groupings: Sequence[Grouping]) -> Cells:
    screen = reader.screen

    def step(kept: Kept) -> list[Cells]:
        codes = np.array([group_codes(grouping, kept) for grouping in groupings], np.int32)
        ones, weights = np.ones(kept.size), screen.weights_of(kept)
        weights = ones if weights is None else weights
        return [Cells(codes, weights, weights if screen.whole_weights else ones)]

    return _joined(reader.fold(Reducer(step, _merge)))


def _merge(left: list[Cells], right: list[Cells]) -> list[Cells]:
    """Sums repeated cells whenever the list has doubled, so that memory follows the cells."""
    pieces = left + right
    if sum(len(piece.counts) for piece in pieces) < max(MERGE_FROM, 2 * len(pieces[0].counts)):
        return pieces
    cells = _joined(pieces)
    key = first = np.zeros(len(cells.counts), np.int64)
    for codes in cells.codes:
        _, first, key = np.unique(
            key * (int(codes.max()) + 1) + codes, return_index=True, return_inverse=True
        )
    return [
        Cells(
            cells.codes[:, first], np.bincount(key, cells.weights), np.bincount(key, cells.counts)
        )
    ]


def _joined(pieces: list[Cells]) -> Cells:
    parts = ((piece.codes, piece.weights, piece.counts) for piece in pieces)
    return Cells(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

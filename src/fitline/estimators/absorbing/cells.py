"""The combinations of absorbed levels that occur: all that the solver needs to know of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.design.design import ones
from fitline.design.levels import Grouping
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import UsableRows
from fitline.engine import Reducer

MERGE_FROM = 2_000_000  # fewer cells than this are not worth sorting to find repeats


@dataclass(frozen=True)
class Cells:
    codes: np.ndarray  # one row for each effect
    weights: np.ndarray
    counts: np.ndarray  # of observations

    def repeated_levels(self, sizes: Sequence[int]) -> tuple[list[np.ndarray], np.ndarray]:
        """Which levels outlast the dropping of singletons, and which cells are dropped.

        Dropping a level's only row can leave another level with one, so this repeats.
        """
        rows = [
            np.bincount(codes, self.counts, size)
            for codes, size in zip(self.codes, sizes, strict=True)
        ]
        dropped = np.zeros(len(self.counts), bool)
        while marks := [
            (own == 1).take(codes)
            for own, codes in zip(rows, self.codes, strict=True)
            if (own == 1).any()
        ]:
            cells = np.flatnonzero(np.any(marks, axis=0) & ~dropped)
            dropped[cells] = True
            for own, codes in zip(rows, self.codes, strict=True):
                np.subtract.at(own, codes[cells], 1)
        return [own > 0 for own in rows], dropped


def read_cells(reader: Reader, groupings: Sequence[Grouping]) -> Cells:
    screen = reader.screen

    def step(kept: UsableRows) -> list[Cells]:
        codes = np.array([group_codes(grouping, kept) for grouping in groupings], np.int32)
        weights = screen.weights_of(kept)
        weights = ones(kept.size) if weights is None else weights
        return [Cells(codes, weights, weights if screen.whole_weights else ones(kept.size))]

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

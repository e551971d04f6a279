"""The combinations of absorbed levels that occur: all that the solver needs to know of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.design.design import ones
from fitline.design.levels import Grouping, Levels
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import UsableRows
from fitline.engine import Reducer
from fitline.numerics.matrix import OptionalArray

MERGE_FROM = 2_000_000  # fewer cells than this are not worth sorting to find repeats


@dataclass(frozen=True)
class Cells:
    codes: np.ndarray  # one row for each effect
    weights: np.ndarray
    counts: np.ndarray  # of observations
    marked: OptionalArray = None  # whether any of the cell's rows is of a kind that was asked about
    merged: bool = False  # otherwise each cell is one row, in the rows' order

    def __len__(self) -> int:
        return len(self.weights)

    def distinct(self) -> tuple["Cells", "CellIndex"]:
        """These cells with their repeats summed."""
        key, keys, spans = np.zeros(len(self), np.int64), [], self.codes.max(axis=1) + 1
        for codes, span in zip(self.codes, spans.tolist(), strict=True):
            found, first, key = np.unique(
                key * span + codes, return_index=True, return_inverse=True
            )
            keys.append(Levels("number", numbers=found))
        weights, counts = np.bincount(key, self.weights), np.bincount(key, self.counts)
        marked = None if self.marked is None else np.bincount(key, self.marked) > 0
        cells = Cells(self.codes[:, first], weights, counts, marked, merged=True)
        return cells, CellIndex(tuple(keys), tuple(spans.tolist()))


@dataclass(frozen=True)
class CellIndex:
    """Finds a row's cell among the distinct ones, taking in one effect at a time."""

    keys: tuple[Levels, ...]
    spans: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.keys[-1])

    def of(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        cells: Any = 0
        for keys, span, own in zip(self.keys, self.spans, codes, strict=True):
            cells = keys.encode(cells * span + own)
        return cells


def read_cells(
    reader: Reader,
    groupings: Sequence[Grouping],
    mark: Callable[[UsableRows], np.ndarray] | None = None,
    merge: bool = True,
) -> Cells:
    """The cells under the user's own weights."""
    screen = reader.screen

    def step(kept: UsableRows) -> list[Cells]:
        weights = screen.weights_of(kept)
        counts = weights if screen.whole_weights else None
        return [_one_each(groupings, kept, weights, counts, mark(kept) if mark else None)]

    return _joined(reader.fold(Reducer(step, _merge) if merge else Reducer(step)))


def _one_each(
    groupings: Sequence[Grouping],
    kept: UsableRows,
    weights: OptionalArray,
    counts: OptionalArray = None,
    marked: OptionalArray = None,
) -> Cells:
    codes = np.array([group_codes(grouping, kept) for grouping in groupings], np.int32)
    weights, counts = (ones(kept.size) if given is None else given for given in (weights, counts))
    return Cells(codes, weights, counts, marked)


def _merge(left: list[Cells], right: list[Cells]) -> list[Cells]:
    """Sums repeated cells whenever the list has doubled, so that memory follows the cells."""
    pieces = left + right
    if sum(map(len, pieces)) < max(MERGE_FROM, 2 * len(pieces[0])):
        return pieces
    return [_joined(pieces).distinct()[0]]


def _joined(pieces: list[Cells]) -> Cells:
    parts = ((piece.codes, piece.weights, piece.counts) for piece in pieces)
    codes, weights, counts = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    marks = [piece.marked for piece in pieces if piece.marked is not None]
    merged = any(piece.merged for piece in pieces)
    return Cells(codes, weights, counts, np.concatenate(marks) if marks else None, merged)

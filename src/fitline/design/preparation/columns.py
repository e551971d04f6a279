"""The filling and pooling that a model has learned, applied alike to fitted rows and new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fitline.design.levels import MISSING, OTHER, STAND_INS, Levels
from fitline.design.scope import missing_in
from fitline.sources.table import Coded, Column


class Tally(NamedTuple):
    """A column's levels once it is prepared, and how many fitted rows each has."""

    levels: Levels
    rows: np.ndarray


@dataclass(frozen=True)
class Preparation:
    """Preparing rows that are already prepared changes nothing."""

    medians: dict[str, float] = field(default_factory=dict)  # which fill the gaps of numbers
    indicated: tuple[str, ...] = ()  # those of them that had gaps, and so get missing(x)
    labelled: tuple[str, ...] = ()  # the columns whose gaps become a level
    pooled: tuple[str, ...] = ()  # the columns in which any level beyond their tally is pooled
    tallies: dict[str, Tally] = field(default_factory=dict)

    @property
    def filled(self) -> set[str]:
        return {*self.medians, *self.labelled}

    def applied(self, raw: Mapping[str, Column]) -> dict[str, Column]:
        columns = dict(raw)
        for name in self.indicated:
            if name in raw:
                columns[indicator_name(name)] = was_missing(raw, name)
        for name, median in self.medians.items():
            if name in raw and (gaps := missing_in(raw[name])) is not None:
                columns[name] = np.where(gaps, np.float64(median), np.asarray(raw[name]))
        for name in self.labelled:
            if name in raw and (gaps := missing_in(raw[name])) is not None:
                columns[name] = _relabelled(raw[name], gaps, MISSING)
        for name in self.pooled:
            if name in raw:
                columns[name] = _pooled(columns[name], self.tallies[name].levels)
        return columns

    def undone(
        self, prepared: Mapping[str, Column], raw: Mapping[str, Column], index: np.ndarray | None
    ) -> dict[str, Column]:
        """The prepared columns as they were read. `index` is the rows' places in `raw`."""
        changed = {*self.filled, *self.pooled} & raw.keys()
        added = set(map(indicator_name, self.indicated))
        columns = {name: column for name, column in prepared.items() if name not in added}
        return columns | {
            name: raw[name] if index is None else raw[name][index] for name in changed
        }

    def unplaced(self, name: str, column: Column) -> np.ndarray:
        """Which rows were filled or pooled into a level that no fitted row has."""
        known = self.tallies[name].levels.positions
        absent = [label for label in self._labels_given(name) if label not in known]
        if isinstance(column, Coded):
            is_absent = [label in absent for label in column.labels]
            return np.array([*is_absent, False]).take(column.codes)
        return np.isin(column, [STAND_INS[label] for label in absent])

    def _labels_given(self, name: str) -> list[str]:
        return [MISSING] * (name in self.labelled) + [OTHER] * (name in self.pooled)

    def shares(self, name: str, levels: Levels) -> np.ndarray:
        """The share of the fitted rows in each of a factor's levels, given its column."""
        tally = self.tallies[name]
        rows = tally.rows[[tally.levels.positions[label] for label in levels.labels]]
        return rows / rows.sum()


def indicator_name(name: str) -> str:
    """The hidden column that remembers where a column was filled."""
    return f"\0missing {name}"


def was_missing(columns: Mapping[str, Column], name: str) -> np.ndarray:
    """1 where the column has a gap, or had one before it was filled, and 0 elsewhere."""
    found = np.asarray(columns.get(indicator_name(name), np.zeros(len(columns[name]))), float)
    gaps = missing_in(columns[name])
    return found if gaps is None else np.maximum(found, gaps)


def _pooled(column: Column, kept: Levels) -> Column:
    is_rare = kept.encode(column) < 0
    if (gaps := missing_in(column)) is not None:
        is_rare &= ~gaps
    return _relabelled(column, is_rare, OTHER) if is_rare.any() else column


def _relabelled(column: Column, rows: np.ndarray, label: str) -> Column:
    if not isinstance(column, Coded):
        return np.where(rows, np.float64(STAND_INS[label]), column)
    column = column.compacted()
    labels = column.labels if label in column.labels else (*column.labels, label)
    return Coded(np.where(rows, np.int32(labels.index(label)), column.codes), labels)

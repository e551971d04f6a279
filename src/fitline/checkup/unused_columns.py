"""The columns that the model left out, in the check-up's rows.

They are a courtesy, so nothing in them may refuse a fit, and reading them has a fixed budget. The
budget is the same for every source, so that a frame, a file and Dask give one verdict.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.design.reader import Reader
from fitline.lazy import lazy
from fitline.sources.table import Coded, Column, Kind

MOST_COLUMNS = 200
MOST_CELLS = 5_000_000  # in the whole table, since a text file is parsed again in full
MOST_READS = 16  # in search of the columns that can be read


class UnusedColumn(NamedTuple):
    name: str
    kind: Kind
    values: np.ndarray  # NaN where missing; text is coded by the alphabetical rank of its label

    @property
    def is_whole(self) -> bool:
        return not (np.abs(self.values - np.rint(self.values)) > 0).any()

    def level_codes(self) -> np.ndarray:
        """From 0 upward. The missing values share the last."""
        return np.unique(self.values, return_inverse=True)[1]


@dataclass(frozen=True)
class UnusedColumns:
    reader: Reader
    numbers: np.ndarray  # of the rows
    known: dict[str, np.ndarray]  # a column of the model, to confirm that the rows have not moved

    @lazy
    def _names(self) -> list[str]:
        table = self.reader.table
        names = (name for name in dict.fromkeys(table.header) if name.strip())
        return [name for name in names if name not in table.fields][:MOST_COLUMNS]

    @property
    def why_none(self) -> str:
        """The reason that there are no columns to look at; empty if there are some."""
        table = self.reader.table
        if not self._names:
            return "the table has no other columns"
        if table.n_rows * (len(table.fields) + len(self._names)) > MOST_CELLS:
            return f"other columns are not read in a table of over {MOST_CELLS:,} cells"
        return "" if self._columns else "the other columns could not be read again"

    def at(self, numbers: np.ndarray) -> list[UnusedColumn]:
        """The columns in these rows, which must be among the sample's or its extremes."""
        if self.why_none:
            return []
        order = np.argsort(self.numbers)
        places = order[self.numbers.searchsorted(numbers, sorter=order)]
        return [column._replace(values=column.values[places]) for column in self._columns]

    @lazy
    def _columns(self) -> list[UnusedColumn]:
        """Halves a batch that fails, so that one column of lists does not hide the others."""
        found: dict[str, UnusedColumn] = {}
        batches = [self._names]
        for _ in range(MOST_READS):
            if not batches:
                break
            names = batches.pop(0)
            try:
                found |= {column.name: column for column in self._read(names)}
            except Exception:  # the columns are of any type, from any library
                if half := len(names) // 2:
                    batches += [names[:half], names[half:]]
        return [found[name] for name in self._names if name in found]

    def _read(self, names: list[str]) -> list[UnusedColumn]:
        wanted, places = np.unique(self.numbers - 1, return_inverse=True)
        table = self.reader.read_others([*self.known, *names], wanted)
        if table is None:
            return []
        columns = table.parts[0].load().columns
        values = {name: _as_numbers(column)[places] for name, column in columns.items()}
        for name, before in self.known.items():
            if not np.array_equal(values.pop(name), before, equal_nan=True):
                return []
        return [UnusedColumn(name, table.fields[name].kind, each) for name, each in values.items()]


def _as_numbers(column: Column) -> np.ndarray:
    if not isinstance(column, Coded):
        values = np.asarray(column, float)
        return np.where(np.isfinite(values), values, np.nan)
    column = column.compacted()
    rank = {label: place for place, label in enumerate(sorted(column.labels))}
    return np.array([*map(rank.get, column.labels), np.nan], float).take(column.codes)

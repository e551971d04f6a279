"""Categories of any type as levels, named alike whichever library held them."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.table import Coded
from fitline.sources.values.cells import spell
from fitline.sources.values.survey import Raw, categorical


@dataclass(frozen=True)
class Categories:
    """The levels of a column in a file, so that each of its slices has them all."""

    levels: pl.Series
    ordered: bool
    declared: bool = True

    def read(self, rows: pl.Series, name: str) -> Raw:
        if self.levels.dtype == pl.String:
            codes = rows.cast(pl.Enum(self.levels)).to_physical()
        else:
            codes = rows.replace_strict(self.levels, range(len(self.levels)), default=None)
        positions = codes.cast(pl.Int32).fill_null(-1).to_numpy()
        return categories(positions, self.levels.to_list(), name, self.ordered, self.declared)


def categories(
    codes: np.ndarray, levels: Sequence[Any], name: str, ordered: bool, declared: bool = True
) -> Raw:
    """`codes` are positions in `levels`, and -1 is missing."""
    labels = [spell(level) if is_number(level) else str(level) for level in levels]
    if len(set(labels)) < len(labels):
        raise DataError(f"`{name}` has different categories that are written alike.")
    return categorical(Coded(codes.astype(np.int32), labels), ordered, declared)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)

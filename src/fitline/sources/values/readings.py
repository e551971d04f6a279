"""How a column's rows become the numbers or levels that a model sees, once its type is decided."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isnan

import numpy as np

from fitline.sources.options import ReadOptions
from fitline.sources.table import Coded, Column, Field
from fitline.sources.values.calendars import in_utc
from fitline.sources.values.cells import missing_spellings, read_cell, spell, tidy
from fitline.sources.values.dates import USUAL_FIRST_YEAR


@dataclass(frozen=True)
class ColumnReading:
    field: Field
    options: ReadOptions
    categorical: bool = False  # the labels are levels exactly as they stand
    renamed: Mapping[str, str | None] | None = None  # the level of a code or a rarer spelling
    is_local: bool = False  # the dates name no zone, and are taken in the field's

    def apply(self, column: Column) -> Column:
        if self.field.kind == "text":
            return self._levels(column if isinstance(column, Coded) else as_labels(column))
        values = self._values(column) if isinstance(column, Coded) else column
        if self.field.kind == "number" and (codes := self._missing_numbers()):
            if values.dtype.kind == "f":  # a float32 -99.9 is not the float64 -99.9
                codes = list(np.array(codes).astype(values.dtype))
            absent = np.isin(values, codes)
            return np.where(absent, np.nan, values) if absent.any() else values
        return in_utc(values, self.field) if self.is_local else values

    @property
    def changes_numbers(self) -> bool:
        return self.field.kind == "text" or self.is_local or bool(self.options.missing)

    def level_names(self, labels: Iterable[str]) -> list[str | None]:
        """The level that each label stands for; None where it means missing."""
        if self.categorical:
            names = [None if label in self.options.missing else label for label in labels]
        else:
            missing = missing_spellings(self.options)
            names = [None if name in missing else name for name in map(tidy, labels)]
        if renamed := self.renamed:
            return [None if name is None else renamed.get(name, name) for name in names]
        return names

    def _levels(self, column: Coded) -> Coded:
        names = self.level_names(column.labels)
        levels = self.field.levels
        if not levels or len(levels) > max(len(column), len(names)):  # too many for a short piece
            levels = tuple(dict.fromkeys(name for name in names if name is not None))
        if tuple(names) == levels:
            return Coded(column.codes, levels)
        position: dict[str | None, int] = {name: code for code, name in enumerate(levels)}
        recode = np.array([*(position.get(name, -1) for name in names), -1], np.int32)
        return Coded(recode.take(column.codes), levels)

    def _values(self, column: Coded) -> np.ndarray:
        missing = missing_spellings(self.options)
        values = [self._value(label, missing) for label in column.labels]
        return np.array([*values, np.nan], np.float64).take(column.codes)

    def _value(self, text: str, missing: set[str]) -> float:
        cell = read_cell(text, missing, self.field.first_year or USUAL_FIRST_YEAR)
        return cell.other_value if self.field.convention else cell.value

    def _missing_numbers(self) -> list[float]:
        numbers = (self._value(spelling, set()) for spelling in self.options.missing)
        return [number for number in numbers if not isnan(number)]


def as_labels(numbers: np.ndarray) -> Coded:
    distinct, codes = np.unique(numbers, return_inverse=True)
    present = distinct[distinct == distinct]  # NaN sorts last
    codes[codes >= len(present)] = -1
    return Coded(codes.astype(np.int32), tuple(map(spell, present.tolist())))

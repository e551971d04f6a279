"""The variables that a question can be asked about, as the user thinks of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fitline.design.comparisons import days
from fitline.design.design import Design
from fitline.design.levels import STAND_INS, Levels
from fitline.design.terms.contract import function_of
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression, column
from fitline.questions.derivatives import Reading, smooth_readings
from fitline.sources.table import Coded, Column
from fitline.wording import did_you_mean, quoted

Value = float | str  # a number, or the label of a level


@dataclass(frozen=True, eq=False)
class Input:
    """A data column, or what a formula makes of one that has no slope, such as cut(age, 4)."""

    quantity: Expression
    kind: str
    levels: Levels | None = None
    baseline: int = 0
    backs: tuple[int, ...] = (0,)  # how many periods back the formula reads it

    @property
    def name(self) -> str:
        return self.quantity.text

    def checked(self, value: Any) -> Value:
        """A value that the user gave, as a setting holds it."""
        value = value.item() if isinstance(value, np.generic) else value
        value = value.isoformat() if isinstance(value, date) else value
        if not isinstance(value, str | Real):
            raise FitlineError(f"`{self.name}` cannot be set to {value!r}.")
        if self.levels is not None:
            return self._label(self.levels, value)
        if self.kind == "text":
            return str(value)
        try:
            number = days(value) if isinstance(value, str) and self.kind == "date" else float(value)
        except (ValueError, OverflowError):
            number = np.nan
        if not isfinite(number):
            noun = "a date" if self.kind == "date" else "a finite number"
            raise FitlineError(f"`{self.name}` must be set to {noun}, not {value!r}.")
        return number

    def _label(self, levels: Levels, value: Any) -> str:
        if levels.kind == "boolean":
            value = {"true": True, "false": False, 1: True, 0: False}.get(value, value)
        if (label := levels.named(value)) not in levels.positions:
            hint = did_you_mean(label, levels.labels)
            raise FitlineError(
                f"`{self.name}` has no level `{label}`. It has {quoted(levels.labels)}.{hint}"
            )
        return label

    def stored(self, value: Value) -> Value:
        """The value as a column holds it: a level that is a number is that number."""
        if self.levels is None or self.levels.kind == "text":
            return value
        return self.levels.numbers[self.levels.positions[str(value)]]

    def repeated(self, value: Value, size: int) -> Column:
        own = self.stored(value)
        return Coded(np.zeros(size, int), [own]) if isinstance(own, str) else np.full(size, own)

    def series(self, values: Sequence[Value]) -> pl.Series:
        """The values in the column's own type."""
        if self.levels is not None:
            own = self.levels.take([self.levels.positions[str(label)] for label in values])
            return level_series(self.name, own)
        if self.kind == "text":
            return pl.Series(self.name, values, pl.String)
        return _number_series(self.name, self.kind, np.array(values, float))


def level_series(name: str, levels: Levels) -> pl.Series:
    if levels.kind == "text" or not STAND_INS.keys().isdisjoint(levels.labels):
        return pl.Series(name, levels.labels, pl.String)
    return _number_series(name, levels.kind, levels.numbers)


def _number_series(name: str, kind: str, numbers: np.ndarray) -> pl.Series:
    if kind == "date" and (numbers % 1 == 0).all():
        return pl.Series(name, numbers.astype(np.int64).astype("datetime64[D]"))
    if kind == "date":
        return pl.Series(name, np.rint(numbers * 86_400e3).astype("datetime64[ms]"))
    return pl.Series(name, numbers.astype(bool) if kind == "boolean" else numbers)


def quantity_of(factor: Expression) -> Expression:
    """What a factor's levels are the values of: g for C(g), and lag(g) for C(lag(g))."""
    return factor.operands[0] if function_of(factor).recodes_levels else factor


class ModelInputs:
    """A model's inputs by name, in the order of its terms."""

    def __init__(self, design: Design) -> None:
        self.design, self.by_name = design, dict[str, Input]()
        for variable in design.formula.predictors:
            self._add(variable)
        self.of_terms = list(self.by_name.values())
        for offset in design.formula.offsets:
            self._add(offset)

    def _add(self, variable: Expression) -> None:
        scope = self.design.scope
        if (levels := self.design.levels.get(variable.text)) is not None:
            quantity, function = quantity_of(variable), function_of(variable)
            known = self.by_name.get(quantity.text)
            if known is None or known.levels is None:
                baseline = 0
                if function.names_baseline(variable):
                    references = function.references(variable, levels)
                    baseline = (references or [function.omitted_level(variable, levels)])[0]
                self.by_name[quantity.text] = Input(quantity, levels.kind, levels, baseline)
            return
        for quantity, back in list(smooth_readings(variable)) or [Reading(variable)]:
            new = Input(quantity, scope.kind_of(quantity), backs=(back,))
            known = self.by_name.setdefault(quantity.text, new)
            if back not in known.backs:
                self.by_name[quantity.text] = replace(known, backs=(*known.backs, back))

    def named(self, name: Any) -> list[Input]:
        """The input of this name, or else those made from the column of this name."""
        if not isinstance(name, str):
            raise FitlineError(f"Name each variable as text, in its own argument, not {name!r}.")
        if name in self.by_name:
            return [self.by_name[name]]
        for variable in self.design.formula.predictors:  # C(g) may stand for g
            if variable.text == name and variable.text in self.design.levels:
                return [self.by_name[quantity_of(variable).text]]
        if made := [each for each in self.by_name.values() if name in each.quantity.columns()]:
            return made
        raise self._unknown(name)

    def one(self, name: Any) -> Input:
        found = self.named(name)
        if len(found) > 1:
            names = quoted((each.name for each in found), "or")
            raise FitlineError(f"`{name}` enters the model in several ways. Name {names}.")
        return found[0]

    def settable(self, name: Any) -> Input:
        """An input, or any other column that the terms read."""
        formula = self.design.formula
        read = {each for v in (*formula.predictors, *formula.offsets) for each in v.columns()}
        if name in read and name not in self.by_name:
            return Input(column(name), self.design.scope.kinds[name])
        return self.one(name)

    def is_absorbed(self, name: str) -> bool:
        formula = self.design.formula
        return any(name in names for names in (*formula.absorbed, *formula.slopes))

    def _unknown(self, name: str) -> FitlineError:
        if self.is_absorbed(name):
            return FitlineError(
                f"`{name}` is absorbed, so its effects have no standard errors. See fit.effects(), "
                "or write it as an ordinary term."
            )
        for variable in self.design.formula.predictors:
            if name in variable.columns():
                return FitlineError(
                    f"`{name}` enters the model only through a condition in `{variable.text}`. "
                    f"Compare its values with means(at={{{name!r}: [...]}})."
                )
        names = list(self.by_name)
        hint = did_you_mean(name, names) or f" They are {quoted(names, most=20) or 'none'}."
        return FitlineError(f"`{name}` is not among the model's variables.{hint}")

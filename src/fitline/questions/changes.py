"""What a question does to the rows: it sets some inputs, or it moves one by a little."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from fitline.design.coding import Coding
from fitline.design.design import Design, encode_known
from fitline.design.preparation.columns import indicator_name
from fitline.design.screen import UsableRows
from fitline.design.series.shifting import shifted_name
from fitline.design.terms.contract import function_of
from fitline.formula.expressions import Expression
from fitline.questions.derivatives import Derivative, Reading
from fitline.questions.inputs import Input, Value, quantity_of
from fitline.sources.table import Block, Column


class NeedsRows(Exception):
    """A value differs from row to row."""


class _NoColumns(dict[str, Column]):
    def __missing__(self, name: str) -> Column:
        raise NeedsRows


def one_row(columns: Mapping[str, Column]) -> UsableRows:
    return UsableRows.all_of(Block(columns, 0, 1))


def values_of(design: Design, variable: Expression, rows: UsableRows) -> Any:
    """A variable's values, which for a factor are the positions of its levels."""
    values, levels = design.scope.values(variable, rows), design.levels.get(variable.text)
    return values if levels is None else encode_known(levels, values, variable.text, rows)


@dataclass(frozen=True, eq=False)
class Assignment:
    """Gives every row the same values. An input with several is averaged over them equally."""

    inputs: Mapping[Input, tuple[Value, ...]]

    def touches(self, variable: Expression) -> bool:
        return bool(self._within(variable))

    def _within(self, variable: Expression) -> list[Input]:
        own = quantity_of(variable)
        parts = set(own.walk())
        found = [each for each in self.inputs if each.quantity in parts]
        return [each for each in found if each.quantity == own] or found

    def _choices(self, variable: Expression) -> Iterator[dict[Input, Value]]:
        inputs = self._within(variable)
        for values in product(*(self.inputs[each] for each in inputs)):
            yield dict(zip(inputs, values, strict=True))

    def constant(self, design: Design, coding: Coding) -> np.ndarray:
        """The coding's columns, if the setting leaves them the same in every row."""
        variable, chosen = coding.variable, {each.quantity for each in self.inputs}
        if not _is_settled(quantity_of(variable), chosen):
            raise NeedsRows
        # A lag of a constant asks only whether there is an earlier row.
        rows = one_row(defaultdict(lambda: np.ones(1)))
        found = [_set(design, variable, choice, rows) for choice in self._choices(variable)]
        columns = [np.array(coding.columns(values), float).ravel() for values in found]
        return np.mean(columns, axis=0)

    def values(self, design: Design, variable: Expression, rows: UsableRows) -> Any:
        first, *others = (_set(design, variable, each, rows) for each in self._choices(variable))
        if not others or variable.text in design.levels:
            return first
        mean = np.mean([first, *others], axis=0)
        return list(mean) if isinstance(first, list) else mean


def _is_settled(part: Expression, chosen: set[Expression]) -> bool:
    if part in chosen or part.operator == "constant":
        return True
    return bool(part.operands) and all(_is_settled(each, chosen) for each in part.operands)


def _set(design: Design, variable: Expression, choice: dict[Input, Value], rows: UsableRows) -> Any:
    """The variable's values once the rows' inputs have these values."""
    levels, columns = design.levels.get(variable.text), rows.columns
    columns = columns.copy() if isinstance(columns, defaultdict) else dict(columns)
    for each, value in choice.items():
        is_level = levels is not None and each.quantity == quantity_of(variable)
        if levels is not None and is_level and value in levels.positions:
            return np.full(rows.size, levels.positions[str(value)])
        if each.quantity.operator != "column":
            variable = with_constant(variable, each.quantity, each.stored(value))
            continue
        columns.pop(indicator_name(each.name), None)  # a value that is set is not missing
        for back in {back for name, back in variable.readings() if name == each.name}:
            columns[shifted_name(each.name, back)] = each.repeated(value, rows.size)
    return values_of(design, variable, replace(rows, columns=columns))


def with_constant(part: Expression, quantity: Expression, value: Value) -> Expression:
    if part == quantity:
        return Expression("constant", value, text=part.text)
    operands = tuple(with_constant(each, quantity, value) for each in part.operands)
    return replace(part, operands=operands)


@dataclass(frozen=True, eq=False)
class Nudge:
    """Takes the derivative in some readings of one quantity."""

    readings: frozenset[Reading]

    def touches(self, variable: Expression) -> bool:
        return not self.readings.isdisjoint(variable.dated_parts())

    def constant(self, design: Design, coding: Coding) -> np.ndarray:
        """The coding's derivative, if that is the same in every row."""
        slope = self._derivative(design, coding.variable, one_row(_NoColumns()))
        return np.zeros(coding.width) if slope is None else np.array(slope, float).ravel()

    def values(self, design: Design, variable: Expression, rows: UsableRows) -> Any:
        slope = self._derivative(design, variable, rows)
        if function_of(variable).is_basis:
            return [np.broadcast_to(column, rows.size) for column in slope]
        return np.broadcast_to(slope, rows.size)

    def _derivative(self, design: Design, variable: Expression, rows: UsableRows) -> Any:
        if variable.text in design.levels:
            return None
        return Derivative(design.scope, self.readings, rows).of(variable)


Change = Assignment | Nudge

"""fixest's i(): a dummy, or a slope, for each level but the references."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.design.comparisons import days
from fitline.design.levels import Levels, label_of
from fitline.design.scope import Scope
from fitline.design.terms.contract import HasColumns, function_of
from fitline.design.terms.factors import OfLevels, position_of
from fitline.design.terms.settings import one_level, several_levels
from fitline.exceptions import DataError, FormulaError
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting
from fitline.sources.table import Coded


class EachLevel(OfLevels):
    """i(g, ref=r) is 1[g = l] for each level l outside r, and i(g, x, ref=r) is x 1[g = l].

    Unlike a factor's baseline, a reference gets no column whatever the other terms are.
    """

    name = "i"
    variadic = True
    decides_missing = True
    settings = (
        CallSetting("ref", several_levels, default=(), synonyms=("baseline", "reference")),
        CallSetting("missing", one_level),  # the level that a missing value counts as
    )

    def is_operand(self, argument: Expression) -> bool:
        return argument.varies

    def parsed(self, call: Expression, strict: bool) -> Expression:
        if len(call.operands) > 2:
            raise ValueError('Write i(g, ref=...) or i(g, x, ref=...), with text as ref="b".')
        return call

    def multipliers(self, call: Expression) -> tuple[Expression, ...]:
        return call.operands[1:]

    def numeric_operands(self, call: Expression) -> Sequence[Expression]:
        return call.operands[1:]

    def built_on(self, call: Expression) -> tuple[Expression, ...]:
        return call.operands[:1]

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        if "text" in kinds[1:]:
            name = call.operands[1].text
            raise FormulaError(
                f"`{name}` is text, but `{call.text}` needs a number there. For one of its levels, "
                f'write {name} == "level".'
            )
        if isinstance(call.settings["missing"], str) and kinds[0] in ("number", "boolean"):
            raise FormulaError(f"In `{call.text}`, `missing` must be a number, as the levels are.")
        return kinds[0]

    def required_operands(self, call: Expression) -> Sequence[Expression]:
        return call.operands if call.settings["missing"] is None else call.operands[1:]

    def missing(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        gaps = np.zeros(rows.size, bool)
        for operand in self.required_operands(call):
            gaps |= scope.missing(operand, rows)
        return gaps

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        values, level = scope.values(call.operands[0], rows), call.settings["missing"]
        if level is None or not (gaps := scope.missing(call.operands[0], rows)).any():
            return values
        if isinstance(values, Coded):
            labels = list(dict.fromkeys([*values.labels, label_of(level)]))
            return Coded(np.where(gaps, labels.index(label_of(level)), values.codes), labels)
        return np.where(gaps, days(level) if isinstance(level, str) else level, values)

    def arranged(self, call: Expression, levels: Levels, scope: Scope) -> Levels:
        levels = function_of(call.operands[0]).arranged(call.operands[0], levels, scope)
        if len(self.references(call, levels) or ()) == len(levels):
            raise DataError(f"Every level of `{call.text}` is a reference, so none is left.")
        return levels

    def references(self, call: Expression, levels: Levels) -> list[int] | None:
        """With no `ref`, every level has a slope, and dummies follow the rules of any factor."""
        if not call.settings["ref"] and not self.multipliers(call):
            return None
        return sorted({position_of(level, call, levels) for level in call.settings["ref"]})

    def names_baseline(self, call: Expression) -> bool:
        return bool(call.settings["ref"])

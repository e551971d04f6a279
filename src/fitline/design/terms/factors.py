"""Functions that make a factor, or choose its coding and the order of its levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fitline.design.levels import STAND_INS, Levels, label_of
from fitline.design.scope import Scope
from fitline.design.terms.contract import Function, HasColumns, function_of
from fitline.design.terms.settings import one_level, several_levels
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting
from fitline.wording import quoted


class OfLevels(Function):
    """A function whose levels are the values of its operand."""

    is_factor = True
    recodes_levels = True

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        return kinds[0]

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        return scope.values(call.operands[0], rows)  # a column keeps its type, and so its digits

    def arranged(self, call: Expression, levels: Levels, scope: Scope) -> Levels:
        (operand,) = call.operands
        levels = function_of(operand).arranged(operand, levels, scope)
        if not (listed := call.settings["levels"]):
            return levels
        order = dict.fromkeys([*map(levels.named, listed), *STAND_INS])
        if unlisted := [label for label in levels.labels if label not in order]:
            raise DataError(f"`{call.text}` does not list {quoted(unlisted)}, found in the data.")
        return in_order(levels, list(order))


def _coding(name: str, value: Any) -> str:
    coding = str(value).lower().removeprefix("contr.")
    if coding not in ("treatment", "sum"):
        raise ValueError('The coding must be "treatment" or "sum". Choose a level with baseline=.')
    return coding


class Categorical(OfLevels):
    name = "C"
    aliases = ("factor", "as.factor")
    settings = (
        CallSetting("coding", _coding, default="treatment", synonyms=("contrast",)),
        CallSetting("baseline", one_level, synonyms=("ref", "reference", "base")),
        CallSetting("levels", several_levels),
    )

    def assigned(self, name: str, value: Any) -> dict[str, Any]:
        """Treatment("b") sets both the coding and the baseline."""
        return value if name == "coding" and isinstance(value, dict) else {name: value}

    def absorbed(self, call: Expression, strict: bool) -> Expression:
        if strict and any(call.settings[each.name] != each.default for each in self.settings):
            raise ValueError("An absorbed effect has no coding, baseline or levels.")
        return call.operands[0]

    def sums_to_zero(self, call: Expression) -> bool:
        return call.settings["coding"] == "sum"

    def names_baseline(self, call: Expression) -> bool:
        return call.settings["baseline"] is not None

    def omitted_level(self, call: Expression, levels: Levels) -> int:
        if (baseline := call.settings["baseline"]) is not None:
            return position_of(baseline, call, levels)
        return len(levels) - 1 if self.sums_to_zero(call) else 0


class Relevel(OfLevels):
    """R's relevel(factor(g), ref="b") moves one level to the front."""

    name = "relevel"
    settings = (CallSetting("ref", one_level, synonyms=("baseline", "reference"), required=True),)

    def parsed(self, call: Expression, strict: bool) -> Expression:
        """Takes over the operand and the levels of a factor(...) within."""
        (operand,) = call.operands
        if not isinstance(operand.function, Categorical):
            return replace(call, value=(*call.value, ("levels", None)))
        inner = operand.settings
        if inner["coding"] != "treatment" or inner["baseline"] is not None:
            raise ValueError("Give the coding and the baseline together, as in C(g, sum, ref=...).")
        settings = (*call.value, ("levels", inner["levels"]))
        return replace(call, value=settings, operands=operand.operands)

    def arranged(self, call: Expression, levels: Levels, scope: Scope) -> Levels:
        levels = super().arranged(call, levels, scope)
        first = self._reference(call, levels)
        return levels.take([first, *(at for at in range(len(levels)) if at != first)])

    def names_baseline(self, call: Expression) -> bool:
        return True

    def _reference(self, call: Expression, levels: Levels) -> int:
        """To R a number is a position, though its writer often means the level of that name."""
        ref = call.settings["ref"]
        if type(ref) is not float or not ref.is_integer() or not 1 <= ref <= len(levels):
            return position_of(ref, call, levels)
        position, label = int(ref) - 1, label_of(ref)
        if levels.positions.get(label, position) != position:
            raise DataError(
                f"In `{call.text}`, {label} could be the level `{label}` or, as in R, the level in "
                f'that position, `{levels.labels[position]}`. Put it in quotes, as ref="{label}".'
            )
        return position


def in_order(levels: Levels, labels: Sequence[str]) -> Levels:
    """The levels in the order of these labels, some of which may have no rows."""
    return levels.take([levels.positions[label] for label in labels if label in levels.positions])


def position_of(level: Any, call: Expression, levels: Levels) -> int:
    label = levels.named(level)
    if label not in levels.positions:
        raise DataError(
            f"`{call.text}` has no level `{label}`. Its levels are "
            f"{quoted(levels.labels, most=12)}."
        )
    return levels.positions[label]

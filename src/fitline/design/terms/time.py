"""Lags, leads and differences, trend and season, and the parts of a date."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.scope import Scope
from fitline.design.series.dates import on_the_clock, year
from fitline.design.series.shifting import MAX_LAG, PERIOD, Earlier
from fitline.design.terms.contract import Function, HasColumns, require_numbers
from fitline.design.terms.settings import as_tuple, whole_number
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression
from fitline.formula.functions import CallSetting
from fitline.formula.terms import spelled
from fitline.numerics.extended import extended
from fitline.sources.table import Coded

MAX_READINGS = 1_000  # of a column by one call; each nested difference doubles them
MAX_CYCLE = 5_000


def _distances(least: int) -> CallSetting:
    def check(name: str, value: Any) -> int | tuple[int, ...]:
        found = tuple(whole_number(least, MAX_LAG)(name, each) for each in as_tuple(value))
        return found if isinstance(value, tuple) else found[0]

    return CallSetting("k", check, default=1, synonyms=("n", "periods", "lag"))


class Lag(Function):
    """lag(x, k) is x as it was k periods before, in the same series."""

    name = "lag"
    settings = (_distances(0),)
    moves_in_time = True
    decides_missing = True

    def shifts(self, call: Expression) -> tuple[int, ...]:
        return as_tuple(call.settings["k"])

    def ingredient(self, call: Expression, name: str) -> str:
        k = call.settings["k"]
        return name if k == 0 else f"{self.name}({name}{'' if k == 1 else f', {k}'})"

    def parsed(self, call: Expression, strict: bool) -> Expression:
        for each in self.expanded(call):
            for count, (_, back) in enumerate(each.dated_parts()):
                if abs(back) > MAX_LAG:
                    raise ValueError(
                        f"This reaches {abs(back):,} periods. The limit is {MAX_LAG:,}."
                    )
                if count > MAX_READINGS:
                    raise ValueError(f"This has more than {MAX_READINGS:,} parts, the limit.")
        return call

    def expanded(self, call: Expression) -> Sequence[Expression]:
        if not isinstance(distances := call.settings["k"], tuple):
            return (call,)
        operand = spelled(call.operands[0])
        return [
            replace(call, value=(("k", k),), text=f"{self.name}({operand}, {k})") for k in distances
        ]

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        if isinstance(call.settings["k"], tuple):
            raise FormulaError(
                f"`{call.text}` gives several terms, so it cannot be a response or stand inside "
                "another expression. Put the list outermost, as in lag(log(x), [1, 2])."
            )
        return kinds[0]

    def numeric_operands(self, call: Expression) -> Sequence[Expression]:
        return ()

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        (back,) = self.shifts(call)
        return _as_it_was(call.operands[0], scope, Earlier.of(rows, back), exact)

    def required_operands(self, call: Expression) -> Sequence[Expression]:
        return call.operands if 0 in self.shifts(call) else ()

    def missing(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        (operand,) = call.operands
        gaps = np.zeros(rows.size, bool)
        for back in self.shifts(call):
            earlier = Earlier.of(rows, back)
            gaps |= scope.missing(operand, earlier)
            if isinstance(earlier, Earlier) and not operand.columns():
                gaps |= earlier.numbers == 0
        return gaps


def _as_it_was(operand: Expression, scope: Scope, earlier: HasColumns, exact: bool) -> Any:
    values = scope.evaluate(operand, earlier, exact)
    if operand.columns() or not isinstance(earlier, Earlier) or isinstance(values, str | Coded):
        return values
    return values + np.where(earlier.numbers == 0, np.nan, 0.0)  # no column carries the gap


class Lead(Lag):
    name = "lead"

    def shifts(self, call: Expression) -> tuple[int, ...]:
        return tuple(-k for k in super().shifts(call))


class Difference(Lag):
    """diff(x, k) = x - lag(x, k)."""

    name = "diff"
    settings = (_distances(1),)

    def shifts(self, call: Expression) -> tuple[int, ...]:
        return (0, *super().shifts(call))

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        super().kind(call, kinds)
        require_numbers(call, call.operands, kinds)
        return "number"

    def numeric_operands(self, call: Expression) -> Sequence[Expression]:
        return call.operands

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        now, then = (
            _as_it_was(call.operands[0], scope, Earlier.of(rows, back), exact)
            for back in self.shifts(call)
        )
        return (extended(now) if exact else now) - then


class Trend(Function):
    """The periods since the table's first."""

    name = "trend"
    operands = 0
    counts_periods = True

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        return rows.columns[PERIOD]


class Season(Function):
    """A factor for the place in the calendar's own cycle, or in one of a given length, from 1."""

    name = "season"
    operands = 0
    settings = (CallSetting("length", whole_number(2, MAX_CYCLE), synonyms=("period",)),)
    counts_periods = True
    is_factor = True
    decides_missing = True

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        calendar, length = scope.calendar, call.settings["length"]
        if calendar and calendar.time and calendar.cycle and length in (None, calendar.cycle):
            return calendar.seasons_of(rows.columns[calendar.time])
        if length is None:
            cause = "needs a column of dates as time= (--time)"
            if calendar and calendar.time:
                cause = f"finds no year, week or day in the steps of `{calendar.time}`"
            raise FormulaError(f"`season()` {cause}. Or give its length, as in season(12).")
        return 1 + np.asarray(rows.columns[PERIOD]) % length

    def missing(self, call: Expression, scope: Scope, rows: HasColumns) -> np.ndarray:
        """A new time that falls between two periods has no season."""
        return np.asarray(self.evaluate(call, scope, rows, False) % 1 != 0)


class DatePart(Function):
    """A number that is read from a date, on the clock of its own zone."""

    reads_dates = True

    def __init__(self, name: str, part: Callable[[np.ndarray], np.ndarray]) -> None:
        self.name, self.part, self.is_cyclic = name, part, part is not year

    def ingredient(self, call: Expression, name: str) -> str:
        return f"{self.name}({name})"

    def kind(self, call: Expression, kinds: Sequence[str]) -> str:
        if kinds[0] != "date":
            raise FormulaError(
                f"`{call.operands[0].text}` is not a date, which `{call.text}` needs."
            )
        return "number"

    def evaluate(self, call: Expression, scope: Scope, rows: HasColumns, exact: bool) -> Any:
        (operand,) = call.operands
        fields = (scope.fields.get(name) for name in operand.columns())
        field = next((each for each in fields if each and each.kind == "date"), None)
        return self.part(on_the_clock(scope.values(operand, rows), field))

"""Opens the data for a request, and learns the levels and transforms that its formula needs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fitline.design.coding import position_of
from fitline.design.design import INTERCEPT, Design
from fitline.design.levels import Levels, Seen, label_of
from fitline.design.reader import Reader, require_columns
from fitline.design.scope import Scope
from fitline.design.screen import Kept, Screen
from fitline.design.stream import Stream
from fitline.design.transforms import learn_transform, learns
from fitline.engine import Engine, Reducer
from fitline.errors import DataError, FormulaError, counted, quoted
from fitline.formula.expressions import Expression, column, parse_expression
from fitline.formula.terms import Formula, parse_formula
from fitline.numerics import tuning
from fitline.request import Options, Request
from fitline.sources import ReadOptions, Table, open_table

MAX_COLUMNS = 5_000  # the cross-products of this many take 200 MB, and several are held at once


@dataclass(frozen=True)
class Source:
    """The user's data, and how to run over it."""

    data: Any = field(repr=False)
    engine: Engine
    covariance: Any = field(default=None, repr=False)  # of the errors, for GLS

    def open(
        self,
        wanted: Sequence[str],
        labels: Sequence[str],
        reading: dict[str, Any],
        everything: bool = False,
    ) -> Table:
        options = ReadOptions(**reading) if reading else _DEFAULT_READING
        table = open_table(
            self.data,
            wanted,
            everything=everything,
            labels=labels,
            options=options,
            client=self.engine.client,
        )
        tuning.expect(table.n_rows * len(table.fields))
        return table


_DEFAULT_READING = ReadOptions()


def prepare(
    request: Request, source: Source, max_columns: int = MAX_COLUMNS
) -> tuple[Stream, list[str]]:
    """The model's rows, and notes on how they were read."""
    options, formula = request.options, parse_formula(request.formula)
    where = parse_expression(options.where) if options.where else None
    keys = [
        *options.cluster,
        *options.by,
        *(name for effect in formula.absorbed for name in effect),
    ]
    times = [options.time] if options.time else []
    filtered_on = where.columns() if where else []
    weighted_by = weight_columns(options.weights)

    # A column that only names groups may mix numbers and text.
    computed = [name for v in formula.variables if not _is_bare_factor(v) for name in v.columns()]
    wanted = [*formula.mentioned, *keys, *times, *filtered_on, *weighted_by]
    labels = set(wanted) - {*computed, *times, *filtered_on, *weighted_by}
    if formula.has_dot:
        labels -= {name for v in formula.variables for name in v.columns()}
    table = source.open(wanted, list(labels), request.reading, everything=formula.has_dot)
    weights = weights_expression(options.weights, table)
    weighted_by = weights.columns() if weights else []
    require_columns(table, formula.mentioned, formula.text)
    require_columns(table, filtered_on, options.where or "")
    require_columns(table, [*keys, *times, *weighted_by])
    if not table.n_rows:
        raise DataError(f"There are no rows in {table.name}.")

    dot: tuple[str, ...] = ()
    if formula.has_dot:
        roles = {*formula.response.columns(), *keys, *times, *weighted_by}
        roles |= {
            name
            for term in formula.endogenous + formula.instruments
            for v in term
            for name in v.columns()
        }
        dot = tuple(name for name in table.fields if name not in roles)
        formula = parse_formula(request.formula, dot)

    scope = Scope({name: field.kind for name, field in table.fields.items()}, {})
    _check_kinds(formula, where, weights, options, scope)
    screen = Screen(scope, tuple(weighted_by), where, weights, options.weight_type == "frequency")

    def reopen(names: Sequence[str]) -> Table:
        return source.open(
            names, [n for n in names if n in labels or n not in table.fields], request.reading
        )

    reader = Reader(table, source.engine, screen, reopen)
    for call in (part for variable in formula.variables for part in variable.walk()):
        if learns(call) and call.text not in scope.learned:
            scope.learned[call.text] = learn_transform(call, _summer(reader, call.operands[0]))

    factors = [
        v
        for v in formula.variables[1:]
        if v.operator == "C" or scope.kind_of(v) in ("text", "boolean")
    ]
    used = [name for variable in formula.variables for name in variable.columns()]
    required = tuple(dict.fromkeys([*used, *keys, *times, *weighted_by]))
    finite = (
        tuple(v for v in formula.variables if v not in factors) if options.drop_infinite else ()
    )
    reader = replace(reader, screen=replace(screen, required=required, finite=finite))
    design = Design(formula.text, dot, scope, _learn_levels(reader, factors))
    _check_width(design, max_columns)
    return Stream(reader, design), [*table.notes, *_design_notes(design, used)]


def _is_bare_factor(variable: Expression) -> bool:
    return variable.operator == "C" and variable.operands[0].operator == "column"


def weight_columns(text: str | None) -> list[str]:
    """The columns to look for, since weights are a column's name or else an expression."""
    names = [text] if text else []
    with suppress(FormulaError):
        names += parse_expression(text).columns() if text else []
    return names


def weights_expression(text: str | None, table: Table) -> Expression | None:
    if text is None:
        return None
    return (
        column(text)
        if text in table.fields or len(weight_columns(text)) == 1
        else parse_expression(text)
    )


def _check_kinds(
    formula: Formula,
    where: Expression | None,
    weights: Expression | None,
    options: Options,
    scope: Scope,
) -> None:
    numeric = [("The response", formula.response), *(("The offset", v) for v in formula.offsets)]
    numeric += [("The weight", weights)] if weights else []
    for variable in formula.variables:
        scope.kind_of(variable)
    for role, variable in numeric:
        if scope.kind_of(variable) == "text":
            raise DataError(f"{role} `{variable.text}` is text, and it must be a number.")
        if variable.operator in ("poly", "ns", "bs", "C"):
            raise FormulaError(f"{role} `{variable.text}` must be a single number for each row.")
    if where and scope.kind_of(where) != "boolean":
        raise FormulaError(f"The filter `{where.text}` must be true or false, as in x > 0.")
    for expression in filter(None, (where, weights)):
        if call := next((part for part in expression.walk() if learns(part)), None):
            raise FormulaError(f"`{call.text}` can be used only in the formula.")
    if misplaced := next((v for v in formula.predictors if v.operator == "offset"), None):
        raise FormulaError(f"`{misplaced.text}` must be a term of its own.")
    if options.weight_type != "precision" and not weights:
        raise DataError(f"weight_type is {options.weight_type!r}, but no weights are given.")


def _summer(reader: Reader, argument: Expression) -> Callable[[Any], Any]:
    """Sums a step over the argument's finite values. As in R, other columns' gaps do not matter."""
    screen = reader.screen

    def total(step: Callable[[np.ndarray, np.ndarray], Any]) -> Any:
        def on_block(kept: Kept) -> Any:
            values = np.asarray(screen.scope.values(argument, kept), float)
            counts = screen.weights_of(kept) if screen.whole_weights else None
            finite = np.isfinite(values)
            return step(values[finite], np.ones(finite.sum()) if counts is None else counts[finite])

        return reader.some(*reader.census(Reducer(on_block)))

    return total


def _learn_levels(reader: Reader, factors: list[Expression]) -> dict[str, Levels]:
    if not factors:
        return {}
    scope = reader.screen.scope
    step = Reducer(lambda kept: tuple(Seen(scope.values(factor, kept)) for factor in factors))
    found = {}
    for factor, seen in zip(factors, reader.some(*reader.census(step)), strict=True):
        bare = factor.operands[0] if factor.operator == "C" else factor
        order = reader.table.fields[bare.value].order if bare.operator == "column" else None
        levels = seen.levels(scope.kind_of(factor), order)
        if not np.isfinite(levels.numbers).all():
            raise DataError(f"`{factor.text}` is infinite or undefined in some rows.")
        if factor.operator == "C" and (listed := factor.settings["levels"]):
            present = dict.fromkeys(
                label_of(level) for level in listed if label_of(level) in levels.positions
            )
            if unlisted := [label for label in levels.labels if label not in present]:
                raise DataError(
                    f"`{factor.text}` does not list {quoted(unlisted)}, found in the data."
                )
            levels = levels.take([position_of(label, factor, levels) for label in present])
        found[factor.text] = levels
    return found


def _check_width(design: Design, limit: int) -> None:
    if design.width - 2 > limit:
        raise DataError(
            f"The model has {design.width - 2:,} columns, and the limit is "
            f"{limit:,}.{widest_factor(design)}"
        )
    names = design.names[0 if design.intercept else 1 : design.model_width]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        hint = " Rename that column." if twice == INTERCEPT else ""
        raise FormulaError(f"Two terms would both be called `{twice}`.{hint}")


def widest_factor(design: Design) -> str:
    """A sentence that names the factor behind most of the columns, if there is one."""
    widest = max(design.terms + design.instruments, key=lambda term: term.width, default=None)
    factors = [v.text for v in widest.term if v.text in design.levels] if widest else []
    if not widest or not factors or 2 * widest.width < design.width:
        return ""
    name = max(factors, key=lambda factor: len(design.levels[factor]))
    return (
        f" `{name}` has {counted(len(design.levels[name]), 'level')}. Leave it out, or absorb it "
        "by moving it after a bar, as in y ~ x | group."
    )


def _design_notes(design: Design, used: list[str]) -> list[str]:
    dates = [
        name
        for name in dict.fromkeys(used)
        if design.scope.kinds[name] == "date" and f"C({name})" not in design.levels
    ]
    return [
        *(
            f"`{name}` is a date, counted in days since 1970-01-01: its slope is per day."
            for name in dates
        ),
        *(
            f"`{name}` has only one level, `{levels.labels[0]}`, so it has nothing to compare."
            for name, levels in design.levels.items()
            if len(levels) == 1
        ),
    ]

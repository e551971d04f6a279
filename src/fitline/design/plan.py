"""What a formula and its options ask of a table, worked out before any row is read.

The results depend only on text and the columns' kinds, so they are cached: a loop of small fits
would otherwise spend a fifth of its time here.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from fitline.design.design import Design
from fitline.design.scope import Scope
from fitline.design.screen import Screen
from fitline.design.series.shifting import Needs
from fitline.design.terms.catalogue import constants_beside, parse_expression, parse_formula
from fitline.design.terms.contract import function_of, learning_calls
from fitline.exceptions import DataError, FormulaError
from fitline.formula.expressions import Expression, column
from fitline.formula.terms import Formula
from fitline.request import Options
from fitline.sources import Field


@dataclass(frozen=True)
class Wanted:
    """The columns to read."""

    formula: Formula
    where: Expression | None
    keys: tuple[str, ...]  # of clusters, groups, effects and time
    names: tuple[str, ...]
    labels: tuple[str, ...]  # those that only name groups, and so may mix numbers and text
    ids: tuple[str, ...]  # of clusters and effects, whose spellings are never merged
    numbers: tuple[str, ...]  # those whose value labels give way to their codes
    compared: frozenset[str]


@dataclass(frozen=True)
class Plan:
    design: Design  # before it has learned anything
    screen: Screen
    transforms: tuple[Expression, ...]  # the calls that learn, innermost first
    factors: tuple[Expression, ...]
    notes: tuple[str, ...]
    needs: Needs | None  # of other periods


def columns_of(expressions: Iterable[Expression | None]) -> list[str]:
    return list(dict.fromkeys(name for each in expressions if each for name in each.columns()))


@lru_cache(maxsize=128)
def wanted_columns(text: str, options: Options, constants: tuple[str, ...] = ()) -> Wanted:
    """Until the table is open and `constants` are known, a name such as `pi` may be a column."""
    formula = parse_formula(text, constants=constants)
    where = parse_expression(options.where, constants) if options.where else None
    effects = [name for effect in formula.absorbed for name in effect]
    units = [options.unit] if options.unit else []
    groups = [*units, *options.cluster, *options.by, *effects]
    times = [options.time] if options.time else []
    slopes = columns_of(formula.slope_variables)
    measured = [*times, *slopes, *columns_of([where]), *weight_columns(options.weights)]
    # A dot brings in the bare column of any C(...) too.
    as_values = [v for v in formula.variables if formula.has_dot or not _is_bare_factor(v)]
    names = (*formula.mentioned, *groups, *measured)
    labels = set(names) - {*columns_of(as_values), *measured}
    expressions = [*formula.variables, *filter(None, [where])]
    with suppress(FormulaError):
        expressions += [parse_expression(options.weights)] if options.weights else []
    parts = [part for expression in expressions for part in expression.walk()]
    as_numbers = [
        formula.response,
        where,
        *(each for part in parts for each in _numeric_operands(part)),
    ]
    numbers = [name for each in as_numbers if each and (name := _bare_column(each))]
    return Wanted(
        formula,
        where,
        keys=(*groups, *slopes, *times),
        names=names,
        labels=tuple(labels),
        ids=(*units, *options.cluster, *effects),
        numbers=(*numbers, *slopes, *filter(None, [options.weights])),
        compared=frozenset(columns_of(part for part in parts if _compares(part))),
    )


def _compares(expression: Expression) -> bool:
    return expression.is_comparison or expression.operator in ("in", "not in")


def _numeric_operands(expression: Expression) -> Sequence[Expression]:
    if _compares(expression) or expression.is_identity:
        return ()
    return function_of(expression).numeric_operands(expression)


def _bare_column(expression: Expression) -> str | None:
    if expression.is_identity:
        return _bare_column(expression.operands[0])
    return expression.value if expression.operator == "column" else None


def _is_bare_factor(variable: Expression) -> bool:
    return function_of(variable).recodes_levels and variable.operands[0].operator == "column"


def weight_columns(text: str | None) -> list[str]:
    """The columns to look for, since weights are a column's name or else an expression."""
    names = [text] if text else []
    with suppress(FormulaError):
        names += parse_expression(text).columns() if text else []
    return names


def weights_expression(text: str | None, columns: Collection[str]) -> Expression | None:
    if text is None:
        return None
    is_name = text in columns or len(weight_columns(text)) == 1
    return column(text) if is_name else parse_expression(text, constants_beside(columns))


@lru_cache(maxsize=128)
def make_plan(
    text: str,
    options: Options,
    kinds: tuple[tuple[str, str], ...],
    fields: tuple[tuple[str, Field], ...] = (),
    takes_classes: bool = False,
    left_out: tuple[str, ...] = (),
) -> Plan:
    """`left_out` are columns that a `.` does not stand for."""
    scope = Scope(dict(kinds), {}, dict(fields))
    constants = constants_beside(scope.kinds)
    wanted = wanted_columns(text, options, constants)
    formula, weights = wanted.formula, weights_expression(options.weights, scope.kinds)
    dot: tuple[str, ...] = ()
    if formula.has_dot:
        instrumental = (v for term in formula.endogenous + formula.instruments for v in term)
        taken = {*wanted.keys, *left_out, *columns_of([formula.response, weights, *instrumental])}
        dot = tuple(name for name in scope.kinds if name not in taken)
        formula = parse_formula(text, dot, constants=constants)
    if formula.absent_removal:
        raise FormulaError(formula.absent_removal)
    _check_kinds(formula, wanted.where, weights, scope, takes_classes)
    if options.weight_type != "precision" and not weights:
        raise DataError(f"weight_type is {options.weight_type!r}, but no weights are given.")

    variables = formula.variables
    factors = [variable for variable in variables[1:] if _is_factor(variable, scope)]
    classes = [formula.response] if takes_classes and _is_factor(formula.response, scope) else []
    numeric = tuple(variable for variable in variables if variable not in factors + classes)
    screen = Screen.requiring(
        scope,
        [*variables, weights] if weights else variables,
        wanted.keys,
        where=wanted.where,
        weights=weights,
        whole_weights=options.weight_type == "frequency",
        finite=(*numeric, *formula.slope_variables) if options.drop_infinite else (),
    )
    calls = {call.text: call for variable in variables for call in learning_calls(variable)}
    measured = [*numeric, *formula.slope_variables]
    notes = tuple(
        f"`{name}` is a date, counted in days since 1970-01-01: its slope is per day."
        for name in dict.fromkeys(n for each in measured for n in _counted_in_days(each))
        if scope.kinds[name] == "date"
    )
    notes += tuple(
        f"`{each.text}` is a number, and gets one slope. For a level each, write C({each.text})."
        for each in formula.predictors
        if function_of(each).is_cyclic
    )
    needs = Needs.of([*variables, wanted.where, weights])
    design = Design(text, dot, scope, {}, strict=True)
    return Plan(design, screen, tuple(calls.values()), tuple(factors), notes, needs)


def _counted_in_days(variable: Expression) -> list[str]:
    """Its columns, but for those of which it only takes the year or some other part."""
    if variable.operator == "column":
        return [variable.value]
    if function_of(variable).reads_dates:
        return []
    return [name for operand in variable.operands for name in _counted_in_days(operand)]


def _is_factor(variable: Expression, scope: Scope) -> bool:
    return function_of(variable).is_factor or scope.kind_of(variable) in ("text", "boolean")


def _check_kinds(
    formula: Formula,
    where: Expression | None,
    weights: Expression | None,
    scope: Scope,
    takes_classes: bool,
) -> None:
    for variable in formula.variables:
        scope.kind_of(variable)
    numeric = [("The response", formula.response), *(("The offset", v) for v in formula.offsets)]
    if takes_classes and _is_factor(formula.response, scope):
        del numeric[0]
    numeric += [("The absorbed slope's variable", v) for v in formula.slope_variables]
    for role, variable in numeric + ([("The weight", weights)] if weights else []):
        if scope.kind_of(variable) == "text":
            raise DataError(f"{role} `{variable.text}` is text, and it must be a number.")
        if function_of(variable).is_basis or function_of(variable).is_factor:
            raise FormulaError(f"{role} `{variable.text}` must be a single number for each row.")
    if where and scope.kind_of(where) != "boolean":
        raise FormulaError(f"The filter `{where.text}` must be true or false, as in x > 0.")
    for expression in filter(None, (where, weights)):
        if calls := learning_calls(expression):
            raise FormulaError(f"`{calls[0].text}` can be used only in the formula.")
    if misplaced := next((v for v in formula.predictors if v.function.is_offset), None):
        raise FormulaError(f"`{misplaced.text}` must be a term of its own.")

"""Opens new rows so that each column means what it meant in the fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fitline.design.design import Design
from fitline.design.plan import columns_of, weight_columns, weights_expression
from fitline.design.reader import Reader, require_columns
from fitline.design.screen import Screen
from fitline.design.series.calendar import Calendar
from fitline.design.series.history import History
from fitline.design.series.learning import for_new_rows
from fitline.design.series.shifting import Needs
from fitline.design.source import Source
from fitline.design.terms.contract import function_of
from fitline.engine import Reducer
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.prediction.stray_words import StrayWords
from fitline.request import Request
from fitline.sources import Field, Table
from fitline.sources.values.dates import USUAL_FIRST_YEAR


class NewRows(NamedTuple):
    reader: Reader
    weights: Expression | None  # if the data has them
    words: StrayWords | None


def open_rows(
    design: Design,
    request: Request,
    source: Source,
    reading: dict[str, Any],
    also: list[Expression],
    weighted_by: str | None,
    required: bool,
    carried: Sequence[str] = (),
    strict: bool = False,
) -> NewRows:
    """Reads the columns that the model needs, and those `carried` through."""
    formula, kinds = design.formula, design.scope.kinds
    variables = [*also, *formula.predictors, *formula.offsets, *formula.slope_variables]
    groups = [*(name for effect in formula.absorbed for name in effect), *request.options.by]
    calendar = design.scope.calendar
    if calendar and (needs := Needs.of(variables)):
        groups += calendar.columns if needs.columns or not calendar.time else [calendar.time]
    needed = list(dict.fromkeys(columns_of(variables) + groups))
    texts = [name for name in needed if kinds[name] == "text"]
    wanted = [*needed, *weight_columns(weighted_by)]
    others = [name for name in carried if name not in wanted]
    open_table = partial(
        source.open,
        [*wanted, *others],
        reading,
        ids=others,
        texts=texts,
        everything=not needed,
        numbers=[name for name in wanted if name not in texts],
        earlier=fitted_fields(design),
    )
    words = None
    try:
        table = open_table(labels=[*texts, *others])
    except DataError as refusal:
        if strict or not source.is_rereadable or Needs.of(variables):
            raise
        exempt = {*groups, *weight_columns(weighted_by)}
        numbers = [name for name in needed if kinds[name] == "number" and name not in exempt]
        table = open_table(labels=[*texts, *others, *numbers])
        require_columns(table, needed)
        if not (words := StrayWords.of(design, table, source.engine, numbers)):
            raise refusal from None
    require_columns(table, needed)
    for name in needed:
        require_sign(table, name, design.signs.get(name, ""))

    weights = weights_expression(weighted_by, {*table.fields, *kinds})
    usable = {name for name, field in table.fields.items() if field.kind != "text"}
    if weights and not usable.issuperset(weights.columns()):
        if required:
            require_columns(table, weights.columns())
            raise DataError(f"The weight `{weights.text}` is text, and it must be a number.")
        weights = None

    numeric = tuple(variable for variable in variables if variable.text not in design.levels)
    reader = Reader(
        table,
        source.engine,
        Screen.requiring(
            design.scope, variables, groups, finite=numeric, preparation=design.preparation
        ),
        lambda names: table,
    )
    computed = (
        v for v in variables if v in numeric or (v.operands and not function_of(v).recodes_levels)
    )
    for name in columns_of(computed):
        if not (words and name in words.signs):
            require_kind(reader, name, kinds[name])
    if calendar and (needs := Needs.of([*variables, weights])):
        reader = _in_time(reader, needs, calendar)
    return NewRows(reader, weights, words)


def _in_time(reader: Reader, needs: Needs, calendar: Calendar) -> Reader:
    """New rows take their lags from one another, and their periods from the fitted calendar."""
    table, engine = reader.table, reader.engine
    if calendar.time and not needs.columns:
        calendar = replace(calendar, series=())
    require_columns(table, calendar.columns)
    if calendar.time:
        require_kind(reader, calendar.time, reader.screen.scope.kinds[calendar.time])
    elif calendar.series and needs.periods:
        raise DataError(
            "New rows of several series have no place in the trend or season without a time "
            "column. Fit again with time= (--time)."
        )
    if not table.n_rows:
        return reader
    history = History(needs, calendar, for_new_rows(calendar, table, engine), calendar.count)
    return history.given_to(reader)


def fitted_fields(design: Design) -> dict[str, Field]:
    """The fitted columns that settle how new rows are read, where those leave it in doubt."""
    fields = dict(design.scope.fields)
    for name, kind in design.scope.kinds.items():
        if kind == "date" and name not in fields:
            # Release 0.1.0 knew only one century.
            fields[name] = Field("date", first_year=None if design.strict else USUAL_FIRST_YEAR)
    for name, convention in design.conventions.items():
        fields[name] = replace(fields.get(name, Field("number")), convention=convention)
    return fields


def require_sign(table: Table, name: str, fitted: str) -> None:
    """A currency sign may be left off. After 12%, a bare 12 could mean 12 or 0.12."""
    found = table.fields[name].sign
    if found is not None and found != fitted and ("%" in (found, fitted) or (found and fitted)):
        now, then = (f"the sign {sign}" if sign else "no sign" for sign in (found, fitted))
        raise DataError(
            f"`{name}` has {now} in {table.name}, but had {then} when the model was fitted. "
            "Write it in the same way."
        )


_NOUNS = {"number": "numbers", "boolean": "true and false", "date": "dates", "text": "text"}


def require_kind(reader: Reader, name: str, fitted: str) -> None:
    table, found = reader.table, reader.table.fields[name].kind
    if found == fitted or {found, fitted} == {"number", "boolean"} or not table.n_rows:
        return
    # A column with no values at all has no kind of its own.
    present = replace(reader, screen=Screen(reader.screen.scope, (name,)))
    if present.fold(Reducer(lambda kept: kept.size)):
        raise DataError(
            f"`{name}` holds {_NOUNS[found]} in {table.name}, but the model was fitted on "
            f"{_NOUNS[fitted]}."
        )

"""Runs a model over new rows: one row out for each row in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.plan import columns_of, weight_columns, weights_expression
from fitline.design.reader import Reader, require_columns
from fitline.design.scope import missing_in
from fitline.design.screen import Screen, UsableRows
from fitline.design.series.calendar import Calendar
from fitline.design.series.history import History
from fitline.design.series.learning import for_new_rows
from fitline.design.series.shifting import Needs
from fitline.design.source import Source
from fitline.design.terms.contract import function_of
from fitline.engine import Reducer
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import holds_logarithm
from fitline.inference.statistics import total_log_loss
from fitline.methods import METHODS
from fitline.numerics.matrix import OptionalArray, times
from fitline.prediction.scores import PredictionSums, ProbabilityScore, QuantileScore, Score
from fitline.request import Request
from fitline.sources import Block, Field, Table
from fitline.sources.values.dates import USUAL_FIRST_YEAR

COLUMNS = ("prediction", "ci_low", "ci_high", "pi_low", "pi_high", "extrapolated")
Predict = Callable[
    [UsableRows, OptionalArray], dict[str, np.ndarray]
]  # from rows and their weights


def predictions(
    design: Design,
    request: Request,
    source: Source,
    reading: dict[str, Any],
    predict: Predict,
    weight: Any = None,
) -> Iterator[pl.DataFrame]:
    """A row with a missing or infinite predictor is all nulls.

    `weight` is a column or a number. By default it is the fit's precision weights, if present.
    """
    named, is_given = weight, isinstance(weight, str)
    if weight is None and request.options.weight_type == "precision":
        named = request.options.weights
    elif not (weight is None or is_given):
        if not (isinstance(weight, Real) and 0 < float(weight) < np.inf):
            raise DataError(
                f"weights must be a positive number or a column's name, not {weight!r}."
            )
        named = None
    reader, weights = _open(design, request, source, reading, [], named, required=is_given)
    screen = reader.screen

    def step(block: Block) -> dict[str, np.ndarray]:
        kept = screen.apply(block)
        row_weights = None if isinstance(weight, str | None) else np.full(kept.size, weight)
        if weights:
            row_weights = np.asarray(design.scope.values(weights, kept), float)
            row_weights = np.where(row_weights > 0, row_weights, np.nan)
        found = predict(kept, row_weights) if kept.size else {}
        if kept.index is None and len(found) == len(COLUMNS):
            return found
        whole = np.full((len(COLUMNS), block.size), np.nan)
        for name, values in found.items():
            whole[COLUMNS.index(name), slice(None) if kept.index is None else kept.index] = values
        return dict(zip(COLUMNS, whole, strict=True))

    if not reader.table.n_rows:
        yield prediction_frame(dict.fromkeys(COLUMNS, np.empty(0)))
        return
    yield from map(
        prediction_frame, reader.engine.map(step, reader.table, design.model_width + len(COLUMNS))
    )


def prediction_frame(columns: dict[str, np.ndarray]) -> pl.DataFrame:
    """The table that `predict` gives, with nulls for NaN."""
    *numbers, extrapolated = (
        pl.Series(name, columns[name], nan_to_null=missing_in(columns[name]) is not None)
        for name in COLUMNS
    )
    return pl.DataFrame([*numbers, extrapolated.cast(pl.Boolean)])


def score(
    design: Design,
    request: Request,
    source: Source,
    reading: dict[str, Any],
    response: Expression,
    mean_of: Callable[[UsableRows, OptionalArray], np.ndarray],
) -> Score:
    """Passes over rows that lack a value or a prediction. Weights count if the rows have them."""
    is_precision = request.options.weight_type == "precision"
    reader, weights = _open(
        design, request, source, reading, [response], request.options.weights, required=False
    )
    required = (*reader.screen.required, *columns_of([weights]))
    screen = replace(reader.screen, required=required, weights=weights)

    of_chances = METHODS[request.method].takes_classes
    q = request.options.q if "q" in METHODS[request.method].keywords else None

    from fitline.estimators.quantile.simplex import check_loss

    def step(kept: UsableRows) -> tuple[PredictionSums, float]:
        if of_chances:
            observed = _shares(design, kept)
        else:
            observed = np.asarray(design.scope.values(response, kept), float)
        row_weights = screen.weights_of(kept)
        predicted = mean_of(kept, row_weights if is_precision else None)
        sums = PredictionSums.of(observed, predicted, row_weights)
        if q is not None:
            return sums, np.nansum(times(row_weights, check_loss(observed - predicted, q)))
        if not of_chances:
            return sums, 0.0
        known = ~np.isnan(predicted)
        own_weights = None if row_weights is None else row_weights[known]
        return sums, total_log_loss(observed[known], predicted[known], own_weights)

    reader = replace(reader, screen=screen)
    if not reader.table.n_rows or (state := reader.fold(Reducer(step), design.width)) is None:
        raise DataError(f"No row of {reader.table.name} is complete, so there is nothing to score.")
    sums, loss = state
    found: Score = sums.score()
    if q is not None:
        found = QuantileScore(**vars(found), check_loss=float(loss / sums.errors.weight))
    if of_chances:
        log_loss = float(loss / sums.errors.weight)
        return ProbabilityScore(**vars(found), log_loss=log_loss, brier=found.mse)
    return replace(found, mape=np.nan) if holds_logarithm(response) else found


def _shares(design: Design, kept: UsableRows) -> np.ndarray:
    values = design.response(kept)
    if (outside := (values < 0) | (values > 1)).any():
        at = outside.argmax()
        raise DataError(
            f"The response `{design.formula.response.text}` is {values[at]:.15g} in row "
            f"{kept.numbers[at]}, but the model was fitted on values from 0 to 1."
        )
    return values


def _open(
    design: Design,
    request: Request,
    source: Source,
    reading: dict[str, Any],
    also: list[Expression],
    weighted_by: str | None,
    required: bool,
) -> tuple[Reader, Expression | None]:
    """A reader of the columns that the model needs, and the weights if the data has them."""
    formula, kinds = design.formula, design.scope.kinds
    variables = [*also, *formula.predictors, *formula.offsets, *formula.slope_variables]
    groups = [*(name for effect in formula.absorbed for name in effect), *request.options.by]
    calendar = design.scope.calendar
    if calendar and (needs := Needs.of(variables)):
        groups += calendar.columns if needs.columns or not calendar.time else [calendar.time]
    needed = list(dict.fromkeys(columns_of(variables) + groups))
    texts = [name for name in needed if kinds[name] == "text"]
    wanted = [*needed, *weight_columns(weighted_by)]
    table = source.open(
        wanted,
        reading,
        labels=texts,
        texts=texts,
        everything=not needed,
        numbers=[name for name in wanted if name not in texts],
        earlier=fitted_fields(design),
    )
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
        require_kind(reader, name, kinds[name])
    if calendar and (needs := Needs.of([*variables, weights])):
        reader = _in_time(reader, needs, calendar)
    return reader, weights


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

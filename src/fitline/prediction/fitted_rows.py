"""The model's values in its own table: one for each row, in the table's order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.plan import weight_columns, weights_expression
from fitline.design.reader import changed_error, require_columns
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.frames import stacked
from fitline.prediction.carried import columns_as_read, columns_in_memory
from fitline.prediction.new_rows import (
    COLUMNS,
    Predict,
    Predictions,
    of_whole_block,
    prediction_frame,
    weight_column,
    with_weights,
)
from fitline.prediction.odd_rows import Columns, Predicted, Reasons, reasons_for
from fitline.request import Request
from fitline.sources import Block

DROPPED = "the fit dropped it, as its notes say"


def fitted_and_residuals(
    stream: Stream, design: Design, mean: Callable[[UsableRows], np.ndarray]
) -> tuple[pl.Series, pl.Series]:
    def compute(kept: UsableRows) -> Columns:
        fitted = mean(kept)
        return {"fitted": fitted, "residual": design.response(kept) - fitted}

    whole = _in_table_order(stream, compute, ("fitted", "residual"))
    fitted, residuals = (pl.Series(name, own, nan_to_null=True) for name, own in whole.items())
    return fitted, residuals


def _in_table_order(
    stream: Stream, compute: Callable[[UsableRows], Columns], names: Sequence[str]
) -> Columns:
    """Rows are placed by their numbers, since a fit may hold them in order of time."""
    reader = stream.reader
    whole = {name: np.full(reader.table.n_rows, np.nan) for name in names}
    width = stream.design.width + len(names)
    for numbers, found in reader.map(lambda kept: (kept.numbers, compute(kept)), width):
        for name, values in found.items():
            whole[name][numbers - 1] = values
    return whole


def fitted_predictions(
    stream: Stream,
    design: Design,
    request: Request,
    source: Source,
    predict: Predict,
    weight: Any,
    keep: Sequence[str],
) -> Predictions:
    """The table of `predict` for the fitted table. A row that the fit dropped is null."""
    if named := weight_column(request, weight):
        header = stream.reader.table.header
        stream = stream.having([name for name in weight_columns(named) if name in header])
        weight = weights_expression(named, stream.reader.table.fields)
        require_columns(stream.reader.table, weight.columns() if weight else [])
    compute = partial(with_weights, design, predict, weight)
    reader, screen, kept_of = stream.reader, stream.reader.screen, stream.reader.keep

    def step(block: Block) -> tuple[Columns, Reasons]:
        kept = kept_of(block)
        found = Predicted(kept, compute(kept) if kept.size else {}, {})
        return of_whole_block(found), reasons_for(screen, found)

    def results() -> Iterator[tuple[Columns, Reasons]]:
        if reader.dropped_before is None:
            yield from reader.engine.map(step, reader.table, design.width + len(COLUMNS))
        else:  # the fit holds only its own rows, and perhaps in another order
            yield _in_table_order(stream, compute, COLUMNS), Reasons.none(reader.table.n_rows)

    carried = _carried(stream, request, source, keep) if keep else []

    def frames() -> Iterator[pl.DataFrame]:
        start = 0
        for columns, reasons in results():
            reasons.give(np.flatnonzero(np.isnan(columns["prediction"])), DROPPED)
            size = len(reasons.codes)
            yield prediction_frame(columns, reasons, [each.slice(start, size) for each in carried])
            start += size

    return Predictions(frames(), reader.table.name)


def _carried(
    stream: Stream, request: Request, source: Source, names: Sequence[str]
) -> list[pl.Series]:
    reader = stream.reader
    if (found := columns_in_memory(source, names)) is None:
        table = source.open(names, request.reading, labels=names, ids=names)
        as_series = columns_as_read(replace(reader, table=table, engine=source.engine), names)
        blocks = source.engine.map(lambda block: block.columns, table, len(names))
        found = stacked(pl.DataFrame(as_series(columns)) for columns in blocks).get_columns()
    if len(found[0]) != reader.table.n_rows:
        raise changed_error(reader.table)
    return found

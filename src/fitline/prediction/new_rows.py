"""Runs a model over new rows: one row out for each row in."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.scope import missing_in
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.frames import with_keys
from fitline.numerics.matrix import OptionalArray
from fitline.prediction import odd_rows
from fitline.prediction.carried import columns_as_read, columns_in_memory
from fitline.prediction.odd_rows import (
    NOT_DETERMINED,
    Columns,
    Predicted,
    Reasons,
    no_notes,
    reasons_for,
)
from fitline.prediction.opening import open_rows
from fitline.request import Request
from fitline.sources import Block, Column

COLUMNS = ("prediction", "ci_low", "ci_high", "pi_low", "pi_high", "extrapolated")
Predict = Callable[[UsableRows, OptionalArray], Columns]  # from rows and their weights
MOST_HELD = 16  # blocks with no prediction that wait for one, so that a refusal prints no rows


class Predictions(Iterator[pl.DataFrame]):
    """The table of `predict`, a block at a time. The counts are of the blocks given so far."""

    def __init__(self, frames: Iterator[pl.DataFrame], name: str, notes: Sequence[str] = ()):
        self.notes = list(notes)  # on how the rows were read
        self.rows = self.unpredicted = 0
        self.first_reason = ""  # a sentence on the first row that has no prediction
        self._frames = self._counted(frames, name)

    def __next__(self) -> pl.DataFrame:
        return next(self._frames)

    def _counted(self, frames: Iterator[pl.DataFrame], name: str) -> Iterator[pl.DataFrame]:
        held, any_sound = [], False
        for frame in frames:
            unpredicted = frame.get_column("prediction").null_count()
            if unpredicted and not self.unpredicted:
                at = int(np.isnan(frame["prediction"].to_numpy()).argmax())
                self.first_reason = f"Row {self.rows + at + 1}: {frame['note'][at]}."
            self.rows += frame.height
            self.unpredicted += unpredicted
            held.append(frame)
            # Nothing is wrong with a row that the fit cannot estimate: null is its answer.
            any_sound = any_sound or unpredicted < frame.height or NOT_DETERMINED in frame["note"]
            if any_sound or len(held) > MOST_HELD:
                yield from held
                held.clear()
        if self.rows and not any_sound:
            raise DataError(f"No row of {name} can be predicted. {self.first_reason}")
        yield from held


def predictions(
    design: Design,
    request: Request,
    source: Source,
    reading: dict[str, Any],
    predict: Predict,
    weight: Any = None,
    keep: Sequence[str] = (),
    strict: bool = False,
) -> Predictions:
    """A row that cannot be predicted is null, with its reason in `note`.

    `weight` is a column or a number. By default it is the fit's precision weights, if present.
    """
    named = weight_column(request, weight)
    in_memory = columns_in_memory(source, keep) if keep else []
    as_read = keep if in_memory is None else ()
    reader, weights, words = open_rows(
        design, request, source, reading, [], named, isinstance(weight, str), as_read, strict
    )
    screen, table = reader.screen, reader.table
    carried = columns_as_read(reader, as_read)
    compute = partial(with_weights, design, predict, weights if named else weight)

    def step(block: Block) -> tuple[int, Columns, Reasons | None, dict[str, Column]]:
        found = odd_rows.predicted(design, screen, compute, block, strict, words)
        reasons = reasons_for(screen, found) if is_incomplete(found) else None
        if strict and reasons:
            require_only_gaps(reasons, block.start)
        own = {name: block.columns[name] for name in as_read}
        return block.start, of_whole_block(found), reasons, own

    def frames() -> Iterator[pl.DataFrame]:
        width = design.model_width + len(COLUMNS)
        if table.n_rows:
            results = reader.engine.map(step, table, width)
        else:
            empty: Any = dict.fromkeys([*COLUMNS, *as_read], np.empty(0))
            results = iter([(0, empty, None, empty)])
        for start, columns, reasons, own in results:
            size = len(columns["prediction"])
            first = [each.slice(start, size) for each in in_memory or ()] or carried(own)
            yield prediction_frame(columns, reasons, first)

    return Predictions(frames(), table.name, table.notes)


def weight_column(request: Request, weight: Any) -> str | None:
    """The column or expression that weighs each predicted row, if there is one."""
    if weight is None:
        return request.options.weights if request.options.weight_type == "precision" else None
    if not (isinstance(weight, str) or (isinstance(weight, Real) and 0 < float(weight) < np.inf)):
        raise DataError(f"weights must be a positive number or a column's name, not {weight!r}.")
    return weight if isinstance(weight, str) else None


def with_weights(design: Design, predict: Predict, weight: Any, kept: UsableRows) -> Columns:
    """`weight` is an expression, one number for all the rows, or None."""
    if not isinstance(weight, Expression):
        return predict(kept, None if weight is None else np.full(kept.size, weight))
    weights = np.asarray(design.scope.values(weight, kept), float)
    return predict(kept, np.where(weights > 0, weights, np.nan))


def is_incomplete(found: Predicted) -> bool:
    if found.kept.index is not None:
        return True
    return bool(found.columns) and missing_in(found.columns["prediction"]) is not None


def require_only_gaps(reasons: Reasons, start: int) -> None:
    if reasons.fault:
        place, text = reasons.fault
        raise DataError(f"Row {start + place + 1} cannot be predicted: {text}.")


def of_whole_block(found: Predicted) -> Columns:
    """Every column of `predict`, with NaN in the rows that were not kept."""
    kept = found.kept
    if kept.index is None and len(found.columns) == len(COLUMNS):
        return found.columns
    whole = np.full((len(COLUMNS), kept.block.size), np.nan)
    for name, values in found.columns.items():
        whole[COLUMNS.index(name), slice(None) if kept.index is None else kept.index] = values
    return dict(zip(COLUMNS, whole, strict=True))


def prediction_frame(
    columns: Columns, reasons: Reasons | None = None, carried: Sequence[pl.Series] = ()
) -> pl.DataFrame:
    """The table that `predict` gives, with nulls for NaN."""
    *numbers, extrapolated = (
        pl.Series(name, columns[name], nan_to_null=missing_in(columns[name]) is not None)
        for name in COLUMNS
    )
    notes = reasons.series() if reasons else no_notes(len(extrapolated))
    return with_keys(carried, [*numbers, extrapolated.cast(pl.Boolean), notes])

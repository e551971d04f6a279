"""Scores a model on new rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.plan import columns_of
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.engine import Reducer
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import holds_logarithm
from fitline.numerics.matrix import OptionalArray
from fitline.prediction import odd_rows
from fitline.prediction.new_rows import is_incomplete, require_only_gaps
from fitline.prediction.odd_rows import Columns, reasons_for
from fitline.prediction.opening import open_rows
from fitline.prediction.scores import (
    OwnLoss,
    PredictionSums,
    ProbabilityScore,
    QuantileScore,
    Score,
)
from fitline.request import Request
from fitline.sources import Block


def score_rows(
    design: Design,
    request: Request,
    source: Source,
    reading: dict[str, Any],
    response: Expression,
    mean_of: Callable[[UsableRows, OptionalArray], np.ndarray],
    strict: bool = False,
) -> tuple[Score, Sequence[str]]:
    """The score, and notes on how the rows were read. Weights count if the rows have them.

    Rows that lack a value or a prediction are passed over, and counted.
    """
    is_precision = request.options.weight_type == "precision"
    reader, weights, words = open_rows(
        design, request, source, reading, [response], request.options.weights, False, strict=strict
    )
    required = (*reader.screen.required, *columns_of([weights]))
    screen = replace(reader.screen, required=required, weights=weights)

    own_loss = OwnLoss.of(request)

    def compute(kept: UsableRows) -> Columns:
        if own_loss.of_chances:
            observed = _shares(design, kept)
        else:
            observed = np.asarray(design.scope.values(response, kept), float)
        means = mean_of(kept, screen.weights_of(kept) if is_precision else None)
        return {"observed": observed, "prediction": means}

    def step(block: Block) -> tuple[PredictionSums, dict[str, float]] | None:
        found = odd_rows.predicted(design, screen, compute, block, strict, words)
        if strict and is_incomplete(found):
            require_only_gaps(reasons_for(screen, found), block.start)
        if not found.kept.size:
            return None
        observed, predicted = found.columns["observed"], found.columns["prediction"]
        known = ~np.isnan(predicted)
        weights = screen.weights_of(found.kept)
        if not known.all():
            observed, predicted = observed[known], predicted[known]
            weights = None if weights is None else weights[known]
        scored = observed, predicted, weights
        return PredictionSums.of(*scored), own_loss.totals(*scored)

    def first_reason(block: Block) -> str:
        reasons = reasons_for(
            screen, odd_rows.predicted(design, screen, compute, block, strict, words)
        )
        return reasons.first(block.start)

    table, engine = reader.table, reader.engine
    if not table.n_rows or (state := engine.fold(Reducer(step), table, design.width)) is None:
        why = next(filter(None, engine.map(first_reason, table, design.width)), "")
        raise DataError(
            f"No row of {table.name} is complete, so there is nothing to score. {why}".rstrip()
        )
    sums, totals = state
    found: Score = replace(sums.score(), n_dropped=table.n_rows - sums.n)
    losses: dict[str, Any] = {
        name: float(total / sums.errors.weight) for name, total in totals.items()
    }
    if own_loss.of_chances:
        return ProbabilityScore(**vars(found), **losses, brier=found.mse), table.notes
    if own_loss.q is not None:
        found = QuantileScore(**vars(found), **losses)
    return replace(found, mape=np.nan) if holds_logarithm(response) else found, table.notes


def _shares(design: Design, kept: UsableRows) -> np.ndarray:
    values = design.response(kept)
    if (outside := (values < 0) | (values > 1)).any():
        at = outside.argmax()
        raise DataError(
            f"The response `{design.formula.response.text}` is {values[at]:.15g} in row "
            f"{kept.numbers[at]}, but the model was fitted on values from 0 to 1."
        )
    return values

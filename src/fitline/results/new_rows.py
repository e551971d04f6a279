"""Predictions and scores, at new rows or at the fitted ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from fitline.constraints import BOOLEAN, COLUMNS
from fitline.design.arrays import named_columns
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.exceptions import FitlineError, from_rows
from fitline.formula.logarithms import undoable_logarithm
from fitline.frames import stacked
from fitline.lazy import lazy
from fitline.options import READING, RUNNING, Names, NewRowOptions
from fitline.prediction.new_rows import Predictions, predictions
from fitline.prediction.scores import Score
from fitline.prediction.scoring import score_rows
from fitline.request.validation import require_known, running_options
from fitline.results.contract import ResultContract
from fitline.results.fitting import CARRIED_OVER
from fitline.results.refusals import Unavailable
from fitline.signatures import shows_options
from fitline.wording import quoted


class NewRowMethods(ResultContract):
    @property
    def fitted(self) -> pl.Series:
        """The prediction for each row of the fitted table; null where the row was dropped."""
        return self._fitted_and_residuals[0].clone()

    @property
    def residuals(self) -> pl.Series:
        """The response less `fitted`, unweighted; null where the row was dropped."""
        return self._fitted_and_residuals[1].clone()

    @lazy
    def _fitted_and_residuals(self) -> tuple[pl.Series, pl.Series]:
        from fitline.prediction.fitted_rows import fitted_and_residuals

        try:
            return fitted_and_residuals(self._stream, self.design, self._mean())
        except FitlineError as refusal:  # so that `hasattr` and a debugger can ask any result
            raise Unavailable(str(refusal)) from None

    @shows_options
    def predict(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        original_units: bool = False,
        keep: Names = (),
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> pl.DataFrame:
        """One row for each of `new`: the prediction, two intervals, and whether it extrapolates.

        `ci` is the interval of the mean and `pi` that of a single new row, whose precision weight
        is `weights`. `original_units` undoes a logged response. `keep` names columns to carry
        through. `options` say how to read `new`, which by default is the fitted table.

        A row that cannot be predicted is null, with its reason in `note`. With `strict` it is
        refused instead, unless it only lacks a value.
        """
        given: dict[str, Any] = {"keep": keep, "strict": strict, **options}
        return stacked(
            self.predict_blocks(new, level, weights=weights, original_units=original_units, **given)
        )

    def predict_blocks(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        original_units: bool = False,
        keep: Names = (),
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> Predictions:
        """`predict` a block at a time, for data larger than memory.

        The iterator's `notes` say how the rows were read, and `unpredicted` counts the null ones.
        """
        if original_units:
            undoable_logarithm(self.design.formula.response)
        carried = COLUMNS.check("keep", () if keep is None else keep)
        strict = BOOLEAN.check("strict", strict)
        predictor = self._predictor(level, original_units)
        if new is not None:
            source, reading = self._new(new, options)
            return predictions(
                self.design, self.request, source, reading, predictor, weights, carried, strict
            )
        if options:
            raise FitlineError(f"{quoted(options)} applies to new rows, and none are given.")
        from fitline.prediction.fitted_rows import fitted_predictions

        source = from_rows(self.source, "`predict` without new rows")
        return fitted_predictions(
            self._stream, self.design, self.request, source, predictor, weights, carried
        )

    @shows_options
    def score(
        self,
        new: Any,
        y: Any = None,
        *,
        original_units: bool = False,
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> Score:
        """MAE, RMSE, MAPE and R² on new rows, on the scale of the formula's response.

        `original_units` undoes a logged response, as in `predict`. Only then has it a MAPE.
        `n_dropped` counts the rows with no prediction or no response. For `strict`, see `predict`.
        """
        return self._scored(new, y, original_units, strict, options)[0]

    def _scored(
        self, new: Any, y: Any, original_units: bool, strict: bool, options: Mapping[str, Any]
    ) -> tuple[Score, Sequence[str]]:
        """The score, and the notes on how the rows were read."""
        response, (source, reading) = self.design.formula.response, self._new(new, options, y)
        strict = BOOLEAN.check("strict", strict)
        scored = partial(score_rows, self.design, self.request, source, reading)
        if not original_units:
            mean = self._mean()
            return scored(response, lambda kept, _: mean(kept), strict)
        column = undoable_logarithm(response).inside.core
        predict = self._predictor(0.95, original_units=True)
        return scored(column, lambda kept, weights: predict(kept, weights)["prediction"], strict)

    def _new(
        self, new: Any, options: Mapping[str, Any], y: Any = None
    ) -> tuple[Source, dict[str, Any]]:
        """The source of new rows, and how to read it."""
        require_known(options, (*READING, *RUNNING), "predict or score")
        engine = Engine(**running_options(options))
        carried = {name: self.request.reading.get(name) for name in CARRIED_OVER}
        reading = {
            name: value
            for name, value in {**carried, **options}.items()
            if name in READING and value is not None
        }
        if hasattr(new, "tocsr"):
            from fitline.design.sparse_source import beside

            names = named_columns(np.broadcast_to(0.0, new.shape), self.design, y)
            return beside(new, names, engine), reading
        return Source(named_columns(new, self.design, y), engine), reading

"""The small saved parts that several kinds of model share."""

from collections.abc import Iterable
from typing import Literal

import msgspec
import numpy as np

from fitline.design.coding import FEWEST_INDICATORS
from fitline.design.design import Design
from fitline.engine.states import Range
from fitline.estimators.estimate import Sample
from fitline.notes import Note, Topic
from fitline.saving.record import ANY_LENGTH, Count, Number, Positive, Record, require, shaped


class SavedSample(Record):
    n: Positive
    rows: Count
    n_dropped: Count
    row_checksum: int
    weight_type: Literal["precision", "frequency", "sampling"] | None
    weight_total: Number

    @classmethod
    def of(cls, sample: Sample) -> "SavedSample":
        return cls(
            n=sample.n,
            rows=sample.rows,
            n_dropped=sample.n_dropped,
            row_checksum=sample.row_checksum,
            weight_type=sample.weight_type,  # type: ignore[arg-type]
            weight_total=sample.weight_total,
        )

    def restored(self) -> Sample:
        require(self.weight_total > 0, "its rows have no weight")
        return Sample(
            n=self.n,
            rows=self.rows,
            n_dropped=self.n_dropped,
            row_checksum=self.row_checksum,
            weight_type=self.weight_type,
            weight_total=self.weight_total,
        )


class SavedNote(Record):
    topic: str
    text: str


def saved_notes(notes: Iterable[Note]) -> tuple[SavedNote, ...]:
    return tuple(SavedNote(note.topic.value, note.text) for note in notes)


def restored_notes(notes: Iterable[SavedNote]) -> tuple[Note, ...]:
    return tuple(Note(Topic(note.topic), note.text) for note in notes)


class SavedRange(Record):
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, found: Range) -> "SavedRange":
        return cls(found.low, found.high)

    def restored(self, *shape: int) -> Range:
        low = self.array("low", *shape)
        return Range(low, shaped("high", self.high, *low.shape))

    def of_predictors(self, design: Design) -> Range:
        """One entry for each column, but for a wide factor's, which are kept as indicators."""
        found = self.restored(ANY_LENGTH)
        absent = design.model_width - len(found.low)
        agree = absent == 0 or (design.levels and absent >= FEWEST_INDICATORS)
        require(agree, "its ranges are not those of its columns")
        return found


class SavedMeasures(Record):
    """The measures of fit that take a pass over the rows. None marks one that the fit lacks."""

    mae: float | None = None
    mse: float | None = None
    rmse: float | None = None
    mape: float | None = None
    loglik: float | None = None
    aic: float | None = None
    bic: float | None = None
    log_loss: float | None = None

    def restored(self) -> dict[str, float]:
        measures = msgspec.structs.asdict(self)
        return {name: value for name, value in measures.items() if value is not None}

    def errors(self) -> dict[str, float]:
        """The four measures of the errors, for a fit that has those and no likelihood."""
        measures = self.restored()
        require(measures.keys() == {"mae", "mse", "rmse", "mape"}, "its measures are wrong")
        return measures

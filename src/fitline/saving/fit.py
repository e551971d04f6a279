"""The saved form of a fit with standard errors."""

from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.choice import StandardErrors
from fitline.inference.tests.instruments import InstrumentTest
from fitline.prediction.intervals import TrainingRange
from fitline.prediction.shape import ErrorShape
from fitline.prediction.variance_function import Index, VarianceFunction
from fitline.request.selection import BestOfSize, Selection
from fitline.saving.checkup import SavedCheckup
from fitline.saving.common import SavedMeasures, SavedRange
from fitline.saving.covariance import SavedCovariance
from fitline.saving.estimate import SavedEstimate
from fitline.saving.recent import SavedRecent
from fitline.saving.record import ANY_LENGTH, Count, Number, Record, require, shaped
from fitline.saving.request import SavedRequest
from fitline.saving.slopes import SavedSlope


class SavedErrors(Record):
    chosen: SavedCovariance
    conventional: SavedCovariance | None = None

    @classmethod
    def of(cls, errors: StandardErrors) -> "SavedErrors":
        conventional = SavedCovariance.of(errors.conventional) if errors.conventional else None
        return cls(SavedCovariance.of(errors.chosen), conventional)

    def restored(self, estimate: Estimate) -> StandardErrors:
        k = len(estimate.solution.coef)
        conventional = self.conventional.restored(k) if self.conventional else None
        return StandardErrors(chosen=self.chosen.restored(k), conventional=conventional)


class SavedTrainingRange(Record):
    columns: SavedRange
    leverage: float
    loo_rmse: float
    components: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, found: TrainingRange) -> "SavedTrainingRange":
        return cls(SavedRange.of(found.columns), found.leverage, found.loo_rmse, found.components)

    def restored(self, estimate: Estimate) -> TrainingRange:
        groupings = estimate.effect_groupings if self.components else []
        components = tuple(
            shaped("components", numbers, len(grouping), kinds="i")
            for numbers, grouping in zip(self.components, groupings, strict=True)
        )
        return TrainingRange(
            columns=self.columns.of_predictors(estimate.design),
            leverage=self.leverage,
            loo_rmse=self.loo_rmse,
            components=components,
        )


class SavedVarianceFunction(Record):
    direction: np.ndarray
    slope: float
    centre: float
    length: float
    knots: np.ndarray
    deviations: np.ndarray
    smearing: float
    smeared_rows: float = 0.0

    @classmethod
    def of(cls, found: VarianceFunction) -> "SavedVarianceFunction":
        return cls(
            direction=found.index.direction,
            slope=found.index.slope,
            centre=found.index.centre,
            length=found.index.length,
            knots=found.knots,
            deviations=found.deviations,
            smearing=found.smearing,
            smeared_rows=found.smeared_rows,
        )

    def restored(self, width: int) -> VarianceFunction:
        knots = self.array("knots", ANY_LENGTH)
        require(len(knots), "its variance function has no knots")
        require(self.smeared_rows >= 0, "its smearing factor has a negative count of rows")
        direction = self.array("direction", width)
        return VarianceFunction(
            index=Index(direction, slope=self.slope, centre=self.centre, length=self.length),
            knots=knots,
            deviations=self.array("deviations", len(knots)),
            smearing=self.smearing,
            smeared_rows=self.smeared_rows,
        )


class SavedShape(Record):
    knots: np.ndarray
    farthest: float
    quantiles: np.ndarray

    @classmethod
    def of(cls, shape: ErrorShape | None) -> "SavedShape | None":
        return cls(shape.knots, shape.farthest, shape.quantiles) if shape else None

    def restored(self) -> ErrorShape:
        knots = self.array("knots", ANY_LENGTH)
        quantiles = self.array("quantiles", len(knots), ANY_LENGTH)
        require(quantiles.size, "the shape of its errors has no quantiles")
        return ErrorShape(knots, self.farthest, quantiles)


class SavedInstrumentTest(Record):
    test: str
    statistic: float
    df: Count
    df_resid: Number | None
    p: float

    @classmethod
    def of(cls, found: InstrumentTest) -> "SavedInstrumentTest":
        return cls(found.test, found.statistic, found.df, found.df_resid, found.p)

    def restored(self) -> InstrumentTest:
        return InstrumentTest(
            test=self.test, statistic=self.statistic, df=self.df, df_resid=self.df_resid, p=self.p
        )


class SavedBestOfSize(Record):
    size: Count
    terms: tuple[str, ...]
    r2: float
    score: float


class SavedSelection(Record):
    formula: str
    criterion: Literal["cv", "bic", "aic"]
    candidates: Count
    rows: Count
    exact: bool
    models: tuple[SavedBestOfSize, ...]
    chosen: Count
    manner: str
    folds: Count | str
    seed: Count

    @classmethod
    def of(cls, found: Selection) -> "SavedSelection":
        models = tuple(SavedBestOfSize(m.size, m.terms, m.r2, m.score) for m in found.models)
        kept: dict[str, Any] = {name: getattr(found, name) for name in cls.__struct_fields__}
        kept["models"] = models
        return cls(**kept)

    def restored(self) -> Selection:
        require(self.chosen in [model.size for model in self.models], "its search chose no model")
        models = tuple(BestOfSize(m.size, m.terms, m.r2, m.score) for m in self.models)
        return replace(Selection(**msgspec.structs.asdict(self)), models=models)


class SavedFit(Record):
    request: SavedRequest
    estimate: SavedEstimate
    errors: SavedErrors
    measures: SavedMeasures
    training_range: SavedTrainingRange
    variance_function: SavedVarianceFunction
    checkup: SavedCheckup
    instrument_tests: tuple[SavedInstrumentTest, ...] | None = None
    # Only for a group whose own rows do not determine every coefficient.
    confounded: tuple[str, ...] | None = None
    # Only for a model of time: the end of each series, or else why it cannot forecast.
    recent: SavedRecent | None = None
    no_forecast: str | None = None
    shape: SavedShape | None = None  # only for errors that are not taken as normal
    selection: SavedSelection | None = None  # only if a search chose the terms
    average_slopes: tuple[SavedSlope, ...] = ()  # only for curves and interactions

"""The saved forms of a penalised fit, and of a fit to a sparse matrix."""

import numpy as np

from fitline.design.design import Design
from fitline.estimators.penalised.cross_validation import Validation
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.estimators.penalised.penalty import Penalty
from fitline.prediction.penalised import Measures
from fitline.prediction.penalised_intervals import NewErrors
from fitline.saving.checkup import SavedCheckup
from fitline.saving.common import (
    SavedMeasures,
    SavedNote,
    SavedRange,
    SavedSample,
    restored_notes,
    saved_notes,
)
from fitline.saving.design import SavedDesign
from fitline.saving.fit import SavedShape, SavedVarianceFunction
from fitline.saving.record import ANY_LENGTH, Count, Number, Record, require
from fitline.saving.request import SavedRequest


class SavedValidation(Record):
    alphas: np.ndarray
    errors: np.ndarray
    std_errors: np.ndarray
    unit: float
    folds: Count

    @classmethod
    def of(cls, found: Validation) -> "SavedValidation":
        return cls(found.alphas, found.errors, found.std_errors, found.unit, found.folds)

    def restored(self, alpha: float) -> Validation:
        alphas = self.array("alphas", ANY_LENGTH)
        require(alpha in alphas, "its alpha is not one that was cross-validated")
        errors = self.array("errors", len(alphas))
        require(not (errors < 0).any(), "a squared error is negative")
        return Validation(
            alphas=alphas,
            errors=errors,
            std_errors=self.array("std_errors", len(alphas)),
            unit=self.unit,
            folds=self.folds,
        )


class SavedPenalisedEstimate(Record):
    design: SavedDesign
    sample: SavedSample
    l1_ratio: float | None  # None for ridge
    standardize: bool
    positive: bool
    alpha: float
    alpha_max: float
    shift: np.ndarray
    residual_combination: np.ndarray
    deviations: np.ndarray  # of the terms and the response
    validation: SavedValidation | None = None
    notes: tuple[SavedNote, ...] = ()

    @classmethod
    def of(cls, estimate: PenalisedEstimate) -> "SavedPenalisedEstimate":
        return cls(
            design=SavedDesign.of(estimate.design),
            sample=SavedSample.of(estimate.sample),
            l1_ratio=estimate.penalty.l1_ratio,
            standardize=estimate.penalty.standardize,
            positive=estimate.penalty.positive,
            alpha=estimate.alpha,
            alpha_max=estimate.alpha_max,
            shift=estimate.shift,
            residual_combination=estimate.residual_combination,
            deviations=estimate.sizes,
            validation=SavedValidation.of(estimate.validation) if estimate.validation else None,
            notes=saved_notes(estimate.notes),
        )

    def restored(self) -> PenalisedEstimate:
        design = self.design.restored()
        return PenalisedEstimate(
            design=design,
            sample=self.sample.restored(),
            penalty=Penalty(self.l1_ratio, standardize=self.standardize, positive=self.positive),
            alpha=self.alpha,
            alpha_max=self.alpha_max,
            shift=self.array("shift", design.width),
            residual_combination=self.array("residual_combination", design.width),
            sizes=self.array("deviations", design.width - 1),
            validation=self.validation.restored(self.alpha) if self.validation else None,
            notes=restored_notes(self.notes),
        )


class SavedNewErrors(Record):
    sigma: float
    variance_function: SavedVarianceFunction
    shape: SavedShape | None = None

    @classmethod
    def of(cls, found: NewErrors) -> "SavedNewErrors":
        return cls(found.sigma, SavedVarianceFunction.of(found.spread), SavedShape.of(found.shape))

    def restored(self) -> NewErrors:
        shape = self.shape.restored() if self.shape else None
        return NewErrors(self.sigma, self.variance_function.restored(0), shape)


class SavedPenalisedFit(Record):
    request: SavedRequest
    estimate: SavedPenalisedEstimate
    measures: SavedMeasures
    ranges: SavedRange
    effective_df: Number
    loo_rmse: float
    checkup: SavedCheckup
    path: np.ndarray | None = None  # each row holds an alpha and its coefficients
    new_errors: SavedNewErrors | None = None  # without them it has no intervals

    def restored_measures(self, design: Design) -> Measures:
        return Measures(
            errors=self.measures.errors(),
            columns=self.ranges.of_predictors(design),
            effective_df=self.effective_df,
            loo_rmse=self.loo_rmse,
        )

    def restored_path(self, design: Design) -> np.ndarray | None:
        return self.optional_array("path", ANY_LENGTH, design.model_width + design.intercept)


class SavedSparseFit(Record):
    coef: np.ndarray  # the intercept, which is 0 if there is none, and then the slopes
    intercept: bool
    alpha: float
    n: Count
    r2: float
    measures: SavedMeasures

    def restored_coef(self) -> np.ndarray:
        coef = self.array("coef", ANY_LENGTH)
        require(len(coef) > 1, "it has no slopes")
        return coef

"""The saved estimate of any estimator."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.estimators.absorbing.effects import Effect, Effects
from fitline.estimators.absorbing.slopes import LevelSlopes
from fitline.estimators.contract import Estimator
from fitline.estimators.estimate import Estimate, Solution
from fitline.estimators.methods import estimator_named
from fitline.exceptions import FitlineError
from fitline.saving.common import SavedNote, SavedSample, restored_notes, saved_notes
from fitline.saving.design import SavedDesign, SavedGrouping
from fitline.saving.files import UnknownEstimator
from fitline.saving.record import ANY_LENGTH, Number, Record, require, shaped


class SavedEstimator(Record):
    """An estimator's name and its `saved_fields`, sorted by their type."""

    name: str
    numbers: dict[str, bool | Number | None] = {}
    texts: dict[str, str] = {}
    arrays: dict[str, np.ndarray] = {}

    @classmethod
    def of(cls, estimator: Estimator) -> "SavedEstimator":
        values = {key: getattr(estimator, name) for key, name in estimator.saved_fields.items()}
        texts = {key: value for key, value in values.items() if isinstance(value, str)}
        arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
        numbers = {key: value for key, value in values.items() if key not in texts | arrays}
        return cls(estimator.name, numbers, texts, arrays)

    def restored(self, design: Design) -> Estimator:
        try:
            estimator = estimator_named(self.name)
        except FitlineError as problem:
            raise UnknownEstimator(str(problem)) from None
        values: dict[str, Any] = {**self.numbers, **self.texts, **self.arrays}
        for key in values:
            require(key in estimator.saved_fields, f"its estimator has the unknown field `{key}`")
        found = estimator(**{estimator.saved_fields[key]: value for key, value in values.items()})
        for key, shape in found.saved_shapes(design.width).items():
            shaped(key, self.arrays[key], *shape)
        return found


class SavedSolution(Record):
    columns: np.ndarray
    coef: np.ndarray
    bread_factor: np.ndarray
    shift: np.ndarray
    basis: np.ndarray
    r: np.ndarray
    residual_combination: np.ndarray
    dependencies: np.ndarray
    constant: np.ndarray | None
    residual_length: float
    total_length: float
    precision: str

    @classmethod
    def of(cls, solution: Solution) -> "SavedSolution":
        return cls(
            columns=solution.columns,
            coef=solution.coef,
            bread_factor=solution.bread_factor,
            shift=solution.shift,
            basis=solution.basis,
            r=solution.r,
            residual_combination=solution.residual_combination,
            dependencies=solution.dependencies,
            constant=solution.constant,
            residual_length=solution.residual_length,
            total_length=solution.total_length,
            precision=solution.precision,
        )

    def restored(self, design: Design) -> Solution:
        columns, width = self.array("columns", ANY_LENGTH, kinds="i"), design.width
        k, known = len(columns), (columns >= 0) & (columns < design.model_width)
        require(known.all(), "`columns` names a column that the formula lacks")
        return Solution(
            columns=columns,
            coef=self.array("coef", k),
            bread_factor=self.array("bread_factor", k, k),
            shift=self.finite_array("shift", width),
            basis=self.finite_array("basis", k, width),
            r=self.finite_array("r", k, width),
            residual_combination=self.array("residual_combination", width),
            dependencies=self.array("dependencies", ANY_LENGTH, width),
            constant=None if self.constant is None else self.finite_array("constant", k),
            residual_length=self.residual_length,
            total_length=self.total_length,
            precision=self.precision,
        )


class SavedLevelSlopes(Record):
    names: tuple[str, ...]
    centres: np.ndarray
    transform: np.ndarray
    limits: np.ndarray
    parts: np.ndarray

    @classmethod
    def of(cls, slopes: LevelSlopes, parts: tuple[np.ndarray, ...]) -> "SavedLevelSlopes":
        return cls(slopes.names, slopes.centres, slopes.transform, slopes.limits, np.array(parts))

    def added_to(self, effect: Effect) -> Effect:
        count, (levels, width) = len(self.names), effect.parts.shape
        slopes = LevelSlopes(
            names=self.names,
            centres=self.array("centres", count, levels),
            transform=self.array("transform", count, count + 1, levels),
            limits=self.array("limits", 2, count),
        )
        parts = tuple(self.array("parts", count, levels, width))
        return replace(effect, slopes=slopes, slope_parts=parts)


class SavedEffect(Record):
    grouping: SavedGrouping
    weights: np.ndarray
    parts: np.ndarray
    slopes: SavedLevelSlopes | None = None

    @classmethod
    def of(cls, effect: Effect) -> "SavedEffect":
        slopes = SavedLevelSlopes.of(effect.slopes, effect.slope_parts) if effect.slopes else None
        return cls(SavedGrouping.of(effect.grouping), effect.weights, effect.parts, slopes)

    def restored(self, design: Design) -> Effect:
        grouping = self.grouping.restored(design)
        effect = Effect(
            grouping=grouping,
            weights=self.array("weights", len(grouping), kinds="fi"),
            parts=self.array("parts", len(grouping), design.width - 1),
        )
        return self.slopes.added_to(effect) if self.slopes else effect


class SavedEffects(Record):
    effects: tuple[SavedEffect, ...]
    total_length: float

    @classmethod
    def of(cls, absorbed: Effects) -> "SavedEffects":
        return cls(tuple(map(SavedEffect.of, absorbed.effects)), absorbed.total_length)

    def restored(self, design: Design) -> Effects:
        effects = tuple(effect.restored(design) for effect in self.effects)
        return Effects(effects=effects, total_length=self.total_length)


class SavedEstimate(Record):
    estimator: SavedEstimator
    design: SavedDesign
    solution: SavedSolution
    sample: SavedSample
    notes: tuple[SavedNote, ...] = ()
    absorbed: SavedEffects | None = None

    @classmethod
    def of(cls, estimate: Estimate) -> "SavedEstimate":
        return cls(
            estimator=SavedEstimator.of(estimate.estimator),
            design=SavedDesign.of(estimate.design),
            solution=SavedSolution.of(estimate.solution),
            sample=SavedSample.of(estimate.sample),
            notes=saved_notes(estimate.notes),
            absorbed=SavedEffects.of(estimate.absorbed) if estimate.absorbed else None,
        )

    def restored(self) -> Estimate:
        design = self.design.restored()
        estimate = Estimate(
            estimator=self.estimator.restored(design),
            design=design,
            solution=self.solution.restored(design),
            sample=self.sample.restored(),
            notes=restored_notes(self.notes),
            absorbed=self.absorbed.restored(design) if self.absorbed else None,
        )
        slopes = tuple(effect.slopes.names if effect.slopes else () for effect in estimate.effects)
        agree = slopes == design.formula.slopes
        require(agree, "its absorbed effects are not those of its formula")
        for figure in estimate.estimator.figures(estimate):
            require(isinstance(figure.value, Real), f"`{figure.key}` is not a number")
        return estimate

"""Absorbed fixed effects, as kept with a fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.estimators.contract import Feature
from fitline.numerics.matrix import Matrix


@dataclass(frozen=True)
class Effect:
    grouping: Grouping
    weights: np.ndarray  # the total weight of each level
    parts: np.ndarray  # one row per level: its part in each column of the matrix but the first


@dataclass(frozen=True)
class Effects:
    """The regression of every column on the effects' dummies."""

    effects: tuple[Effect, ...]
    total_length: float  # the square root of the response's sum of squares about its mean

    @property
    def n_parameters(self) -> int:
        """As in fixest: one constant, and each effect's levels but one."""
        return 1 + sum(len(effect.grouping) - 1 for effect in self.effects)

    def why_not(self, feature: Feature) -> str:
        """The reason that absorbing these effects rules a feature out; empty if it does not."""
        if feature in (Feature.INFLUENCE, Feature.LEAVE_ONE_OUT) and len(self.effects) > 1:
            return "several absorbed effects hide each row's leverage"
        if feature is Feature.RESIDUAL_TESTS:
            return "they need every column, and absorbed effects have none"
        if feature is Feature.ARITHMETIC:
            return "it has absorbed effects. Write them as ordinary terms, as in y ~ x + C(firm)"
        return ""

    def values(self, residual_combination: np.ndarray) -> list[np.ndarray]:
        """Each level's effect on the response. The first effect carries the constant."""
        first, *others = (effect.parts @ residual_combination[1:] for effect in self.effects)
        return [first + sum(other[0] for other in others), *(other - other[0] for other in others)]

    def removed_from(self, matrix: Matrix, codes: Sequence[np.ndarray]) -> Matrix:
        """Each column less its effects, given every row's level of each effect."""
        constant, *columns = matrix.columns()
        total, *others = (
            effect.parts.take(own, axis=0) for effect, own in zip(self.effects, codes, strict=True)
        )
        for other in others:
            total += other
        return Matrix(
            [constant, *(column - part for column, part in zip(columns, total.T, strict=False))]
        )

    def variance(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        """The variance of a row's summed effects over σ²: Σ 1/W_level - (effects - 1)/W.

        Exact for one effect and for balanced panels, and an approximation otherwise.
        """
        own = sum(
            1 / effect.weights.take(levels)
            for effect, levels in zip(self.effects, codes, strict=True)
        )
        return own - (len(self.effects) - 1) / self.effects[0].weights.sum()

"""Absorbed fixed effects, as kept with a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.screen import UsableRows
from fitline.estimators.absorbing.slopes import LevelSlopes
from fitline.estimators.contract import Feature
from fitline.numerics.matrix import Matrix


@dataclass(frozen=True)
class Effect:
    grouping: Grouping
    weights: np.ndarray  # the total weight of each level
    parts: np.ndarray  # one row per level: its part in each column of the matrix but the first
    slopes: LevelSlopes | None = None
    slope_parts: tuple[np.ndarray, ...] = ()  # like `parts`, for each q of the slopes

    @property
    def width(self) -> int:
        """How many columns it stands for."""
        return len(self.grouping) * (1 + len(self.slope_parts))

    @property
    def name(self) -> str:
        return self.grouping.name + (f"[{', '.join(self.slopes.names)}]" if self.slopes else "")

    def with_parts(self, stacked: np.ndarray) -> "Effect":
        """`stacked` has a row for each level, and then again for each slope."""
        parts, *slope_parts = np.split(stacked, len(stacked) // len(self.grouping))
        return replace(self, parts=parts, slope_parts=tuple(slope_parts))

    def basis(self, kept: UsableRows, codes: np.ndarray) -> list[np.ndarray]:
        """Each q of the slopes in these rows, given their levels."""
        return self.slopes.at(kept, codes) if self.slopes else []

    def parts_at(self, codes: np.ndarray, basis: Sequence[np.ndarray]) -> np.ndarray:
        """For each row, this effect's part in each column."""
        total = self.parts.take(codes, axis=0)
        for parts, q in zip(self.slope_parts, basis, strict=True):
            own = parts.take(codes, axis=0)
            own *= q[:, None]
            total += own
        return total


class Placed(NamedTuple):
    """Where some rows lie in each effect: their levels, and each q of its slopes."""

    codes: Sequence[np.ndarray]
    bases: Sequence[Sequence[np.ndarray]]


class LevelValues(NamedTuple):
    name: str
    grouping: Grouping
    values: np.ndarray


@dataclass(frozen=True)
class Effects:
    """The regression of every column on the effects' dummies."""

    effects: tuple[Effect, ...]
    total_length: float  # the square root of the response's sum of squares about its mean

    @property
    def n_parameters(self) -> int:
        """As in fixest: one constant, each effect's levels but one, and all their slopes."""
        return 1 + sum(effect.width - 1 for effect in self.effects)

    def why_not(self, feature: Feature) -> str:
        """The reason that absorbing these effects rules a feature out; empty if it does not."""
        if feature in (Feature.INFLUENCE, Feature.LEAVE_ONE_OUT) and len(self.effects) > 1:
            return "several absorbed effects hide each row's leverage"
        if feature is Feature.RESIDUAL_TESTS:
            return "they need every column, and absorbed effects have none"
        if feature is Feature.ARITHMETIC:
            return "it has absorbed effects. Write them as ordinary terms, as in y ~ x + C(firm)"
        return ""

    def values(self, residual_combination: np.ndarray) -> list[LevelValues]:
        """Each level's effect on the response, and then its slopes, NaN where it has none.

        The first effect carries the constant. An intercept is where its slopes' variables are 0.
        """
        combination, intercepts, slopes = residual_combination[1:], [], []
        for effect in self.effects:
            intercepts.append(effect.parts @ combination)
            if effect.slopes:
                at_zero, own = effect.slopes.in_own_units(
                    np.array(effect.slope_parts) @ combination
                )
                intercepts[-1] += at_zero
                own[effect.slopes.undetermined] = np.nan
                slopes += [
                    LevelValues(f"{effect.grouping.name}[{name}]", effect.grouping, values)
                    for name, values in zip(effect.slopes.names, own, strict=True)
                ]
        first, *others = intercepts
        moved = [first + sum(other[0] for other in others), *(other - other[0] for other in others)]
        pairs = zip(self.effects, moved, strict=True)
        return [LevelValues(e.grouping.name, e.grouping, own) for e, own in pairs] + slopes

    def place(self, kept: UsableRows, codes: Sequence[np.ndarray]) -> Placed:
        """`codes` are every row's level of each effect."""
        pairs = zip(self.effects, codes, strict=True)
        return Placed(codes, [effect.basis(kept, own) for effect, own in pairs])

    def parts_at(self, placed: Placed) -> np.ndarray:
        """For each row, the effects' part in each column of the matrix but the first."""
        total, *others = map(Effect.parts_at, self.effects, *placed)
        for other in others:
            total += other
        return total

    def variance(self, placed: Placed) -> np.ndarray:
        """The variance of a row's summed effects over σ²: Σ (1 + |q|²)/W_level - (effects - 1)/W.

        Exact for one effect and for balanced panels with no slopes, and otherwise approximate.
        """
        own = sum(
            sum((q * q for q in basis), 1.0) / effect.weights.take(levels)
            for effect, levels, basis in zip(self.effects, *placed, strict=True)
        )
        return own - (len(self.effects) - 1) / self.effects[0].weights.sum()

    def beyond(self, kept: UsableRows, codes: Sequence[np.ndarray]) -> np.ndarray:
        """Which rows take a slope where the fitted rows did not."""
        found = np.zeros(kept.size, bool)
        for effect, own in zip(self.effects, codes, strict=True):
            if effect.slopes:
                found |= effect.slopes.beyond(kept, own)
        return found


def without_parts(matrix: Matrix, parts: np.ndarray) -> Matrix:
    """Each column but the constant, less the effects' part in it."""
    constant, *columns = matrix.columns()
    pairs = zip(columns, parts.T, strict=False)
    return Matrix([constant, *(column - part for column, part in pairs)])

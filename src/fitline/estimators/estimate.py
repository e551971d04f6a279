"""What every estimator returns, and the later passes over its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.levels import Grouping
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer, together
from fitline.estimators.absorbing.effects import Effect, Effects
from fitline.estimators.contract import Estimator, Feature
from fitline.estimators.residuals import Residuals
from fitline.estimators.unchanged import Fingerprint, require_unchanged
from fitline.exceptions import FitlineError, from_rows
from fitline.frozen import FrozenList
from fitline.lazy import lazy
from fitline.notes import Note
from fitline.numerics.extended import Extended, rounded
from fitline.numerics.matrix import WIDEST_KERNEL, OptionalArray, times
from fitline.numerics.triangular import EPSILON
from fitline.numerics.tuning import kernels_for


@dataclass(frozen=True)
class Solution:
    """Least squares in an orthonormal basis Z of the weighted predictors.

    Everything acts on A, the design's matrix less `shift`. With k estimable columns:

        Z = A basisᵀ       r = ZᵀA       coef = L Zᵀy, once the shift is undone

    so that the covariance of the coefficients is σ² L M Lᵀ, where L is `bread_factor` and M = I
    classically. The last column of r, Zᵀy, is called the effects.
    """

    columns: np.ndarray  # the k estimable columns of the matrix
    coef: np.ndarray
    bread_factor: np.ndarray
    shift: np.ndarray
    basis: np.ndarray
    r: np.ndarray
    residual_combination: np.ndarray  # A times this is the residual; its last entry is 1
    dependencies: np.ndarray  # each row's combination of A vanishes on the fitted rows
    constant: OptionalArray  # the direction of the constant in Z, if Z spans it
    residual_length: float  # the square root of the residual sum of squares
    total_length: float  # the same for the total, about the mean if there is a constant
    precision: str

    @property
    def effects(self) -> np.ndarray:
        return self.r[:, -1]

    def centred_columns(self) -> np.ndarray:
        """The estimable columns in the basis Z, less their means if Z spans a constant."""
        columns, constant = self.r[:, self.columns], self.constant
        return columns if constant is None else columns - np.outer(constant, constant @ columns)


@dataclass(frozen=True)
class Sample:
    n: int  # observations: a row of frequency weight 3 is three
    rows: int
    n_dropped: int
    row_checksum: int
    weight_type: str | None
    weight_total: float

    @property
    def typical_weight(self) -> float:
        """Sampling weights have no scale of their own, so a row counts as having their mean."""
        return self.weight_total / self.n if self.weight_type == "sampling" else 1.0


@dataclass(frozen=True)
class FittedRows:
    stream: Stream
    combinations: np.ndarray | Extended  # give Z and the residual from the stream's matrix
    shift: np.ndarray
    row_error: float  # the relative rounding error to expect in them


@dataclass(frozen=True)
class Estimate:
    """What every estimator returns. The covariance of `solution.coef` is σ² L M Lᵀ.

    L is the bread's factor, and the meat M is built from the scores z e of each block's Residuals.
    """

    estimator: Estimator
    design: Design
    solution: Solution
    sample: Sample
    notes: tuple[Note, ...]
    absorbed: Effects | None = None
    source: FittedRows | None = None

    @property
    def title(self) -> str:
        title = self.estimator.title(self)
        return f"{title} with absorbed effects" if self.absorbed else title

    def why_not(self, feature: Feature) -> str:
        """The reason that a feature is not valid for this fit; empty if it is."""
        if feature not in self.estimator.features:
            return self.estimator.why_not(feature)
        return self.absorbed.why_not(feature) if self.absorbed else ""

    def supports(self, feature: Feature) -> bool:
        return not self.why_not(feature)

    def require(self, feature: Feature) -> None:
        if reason := self.why_not(feature):
            raise FitlineError(f"{feature.value}: {reason}.")

    @lazy
    def names(self) -> list[str]:
        """The estimable terms."""
        return FrozenList(self.design.names[column] for column in self.solution.columns.tolist())

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.absorbed.effects if self.absorbed else ()

    @property
    def effect_groupings(self) -> list[Grouping]:
        return [effect.grouping for effect in self.effects]

    @property
    def n_parameters(self) -> int:
        return len(self.solution.coef) + (self.absorbed.n_parameters if self.absorbed else 0)

    @lazy
    def df_resid(self) -> int:
        return max(self.sample.n - self.n_parameters, 0)

    @lazy
    def sigma(self) -> float:
        """The standard deviation of the error in a row of weight 1."""
        if not self.has_residuals and self.estimator.known_sigma:
            return self.estimator.known_sigma
        return self.solution.residual_length / self.df_resid**0.5 if self.df_resid > 0 else np.nan

    @property
    def has_residuals(self) -> bool:
        return self.df_resid > 0 and self.solution.residual_length > 0

    @property
    def exact(self) -> bool:
        """Whether no residual is left."""
        return self.solution.residual_length == 0

    @property
    def stream(self) -> Stream:
        return self._rows.stream

    @property
    def _rows(self) -> FittedRows:
        return from_rows(self.source)

    def over(self, stream: Stream) -> "Estimate":
        """This estimate with its rows read another way: more columns, or another order."""
        if stream is self.stream:
            return self
        return replace(self, source=replace(self._rows, stream=stream))

    def fold(self, *reducers: Reducer) -> Any:
        """Each reducer's state over the Residuals, in one pass. One reducer gives one state."""
        joint = together(*reducers, Reducer(_fingerprint))
        if (only := self._only_block) is not None:
            states = self.stream.fold(Reducer(lambda _: joint.step(only)))
        else:
            residuals = self._residuals
            states = self.stream.fold(
                Reducer(lambda rows: joint.step(residuals(rows)), joint.merge)
            )
        self._confirm(*(states[-1] if states else (0, 0.0)))
        return states[0] if len(reducers) == 1 else states[:-1]

    @lazy
    def kept_states(self) -> dict[object, Any]:
        """States that one pass has found ahead of need, to spare another."""
        return {}

    def map(self, step: Callable[[Residuals], Any]) -> Iterator[Any]:
        """`step` on each block of Residuals, in order. It ends by refusing if the rows changed."""
        residuals, rows, squares = self._residuals, 0, 0.0

        def on_block(block: Rows) -> tuple[Any, tuple[int, float]]:
            found = residuals(block)
            return step(found), _fingerprint(found)

        for result, (size, square) in self.stream.map(on_block):
            rows, squares = rows + size, squares + square
            yield result
        self._confirm(rows, squares)

    @lazy
    def _residuals(self) -> Callable[[Rows], Residuals]:
        source, unit = self._rows, self.sigma if self.sigma > 0 else 1.0
        scale = np.ones(len(self.solution.coef) + 1)
        scale[-1] = 0 if self.exact else 1 / unit
        basis, form = rounded(source.combinations)[:-1], None
        # Working on A saves writing Z out, but squares the condition number.
        if len(basis) and source.row_error**2 < 1e-11 * EPSILON and _squarable(basis):
            form = basis.T @ basis
        counted = self.sample.weight_type == "frequency"
        return partial(
            _residuals_of, source.combinations * scale[:, None], source.shift, unit, counted, form
        )

    @lazy
    def _only_block(self) -> Residuals | None:
        return None if (rows := self.stream.only_block) is None else self._residuals(rows)

    def _confirm(self, rows: int, squares: float) -> None:
        """The rows are still those fitted if they give the same residual sum of squares."""
        expected = self.df_resid if self.has_residuals else squares
        fitted, found = Fingerprint(self.sample.rows, expected), Fingerprint(rows, squares)
        require_unchanged(self.stream, fitted, found, 100 * self._rows.row_error * expected)


def _residuals_of(
    combinations: Any,
    shift: np.ndarray,
    unit: float,
    counted: bool,
    form: OptionalArray,
    rows: Rows,
) -> Residuals:
    counts = rows.weights if counted else None
    # Z is dense even where A is mostly indicators. Otherwise only the kernels gain by avoiding it.
    pays = rows.matrix.sparse or (len(shift) <= WIDEST_KERNEL and kernels_for(rows.matrix.size))
    return Residuals(rows, combinations, shift, unit, counts, form if pays else None)


def _squarable(values: np.ndarray) -> bool:
    sizes = np.abs(values).max(axis=0, initial=0)
    return bool(((sizes == 0) | ((sizes > 1e-100) & (sizes < 1e100))).all())


def _fingerprint(block: Residuals) -> tuple[int, float]:
    return block.size, float(block.e @ times(block.counts, block.e))

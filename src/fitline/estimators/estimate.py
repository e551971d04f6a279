"""What every estimator returns, and the later passes over its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.levels import Grouping
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer, together
from fitline.estimators.absorbing.effects import Effects
from fitline.estimators.contract import Estimator, Feature
from fitline.estimators.unchanged import Fingerprint, require_unchanged
from fitline.exceptions import FitlineError, from_rows
from fitline.lazy import lazy
from fitline.notes import Note
from fitline.numerics.extended import Extended, rounded
from fitline.numerics.matrix import Matrix, OptionalArray, times
from fitline.numerics.triangular import EPSILON

FULL_LEVERAGE = 1 - 1e-9  # beyond this, 1 - h is rounding error


@dataclass(frozen=True)
class Solution:
    """Least squares in an orthonormal basis Z of the weighted predictors.

    Everything acts on A, the design's matrix less `shift`. With k estimable columns:

        Z = A basisᵀ       r = ZᵀA       coef = loadings Zᵀy, once the shift is undone

    so that the covariance of the coefficients is σ² loadings M loadingsᵀ, where M = I
    classically. The last column of r, Zᵀy, is called the effects.
    """

    columns: np.ndarray  # the k estimable columns of the matrix
    coef: np.ndarray
    bread_factor: np.ndarray
    shift: np.ndarray
    basis: np.ndarray
    r: np.ndarray
    residual_combination: (
        np.ndarray
    )  # A @ misfit is the residual; its last entry, the response's, is 1
    dependencies: np.ndarray  # each row's combination of A vanishes on the fitted rows
    constant: OptionalArray  # the direction of the constant in Z, if Z spans it
    residual_length: float  # the square root of the residual sum of squares
    total_length: float  # the same for the total, about the mean if there is a constant
    precision: str

    @property
    def effects(self) -> np.ndarray:
        return self.r[:, -1]


@dataclass(frozen=True)
class Sample:
    n: int  # observations: a row of frequency weight 3 is three
    rows: int
    n_dropped: int
    row_checksum: int
    weight_type: str | None
    weight_total: float


@dataclass(frozen=True)
class Residuals:
    """One block of fitted rows, weighted so that Σ z zᵀ = I and Σ e² = the residual df.

    `z` holds one basis column per array row, and `e` is in units of σ. Under frequency weights
    both describe a single copy of each row, so take sums with `total` and `products`.
    """

    rows: Rows
    combinations: np.ndarray | Extended  # the basis, then the misfit over σ
    shift: np.ndarray
    unit: float  # σ, or 1 where that is zero or undefined
    counts: OptionalArray  # the frequency weights
    form: OptionalArray  # basisᵀbasis, if A has indicators and is conditioned well enough to use it

    @lazy
    def root(self) -> OptionalArray:
        """The square roots of the weights that z and e carry."""
        return self.rows.root if self.counts is None else None

    @lazy
    def _z_and_e(self) -> np.ndarray:
        return self._combine(self.combinations)

    def _combine(self, combinations: np.ndarray | Extended) -> np.ndarray:
        return self.rows.matrix.combine(combinations, self.shift, self.root)

    @property
    def z(self) -> np.ndarray:
        return self._z_and_e[:-1]

    @lazy
    def e(self) -> np.ndarray:
        """Cheap on its own, and free after `z`."""
        return (self._z_and_e if self._has_z else self._combine(self.combinations[-1:]))[-1]

    @lazy
    def own_leverage(self) -> np.ndarray:
        """|z|², which leaves out any absorbed effect."""
        if self.form is not None and not self._has_z:
            return self.rows.matrix.quadratic(self.form, self.shift, self.root)
        return np.einsum("ij,ij->j", self.z, self.z)

    @lazy
    def leverage(self) -> np.ndarray:
        own = self.own_leverage
        return own if self.rows.absorbed_leverage is None else own + self.rows.absorbed_leverage

    def z_at(self, rows: np.ndarray) -> np.ndarray:
        if self._has_z:
            return self.z[:, rows]
        root = None if self.root is None else self.root[rows]
        return self.rows.matrix[rows].combine(self.combinations[:-1], self.shift, root)

    def meat(self, root: np.ndarray) -> np.ndarray:
        """Σ root² z zᵀ over observations."""
        if self.form is None or self._has_z:
            return self.products(self.z, root)
        basis = rounded(self.combinations)[:-1]
        return (
            basis
            @ self.rows.matrix.cross_products(self.shift, times(root, self.rows.root))
            @ basis.T
        )

    @property
    def _has_z(self) -> bool:
        return "_z_and_e" in self.__dict__

    @lazy
    def raw(self) -> np.ndarray:
        """Observed less fitted, in the response's units."""
        if self.rows.fitted is not None:
            return self.rows.response - self.rows.fitted
        if self.rows.mixed:
            return (
                self.unit
                * self.rows.designed.combine(rounded(self.combinations[-1:]), self.shift)[0]
            )
        return self.e * (self.unit if self.root is None else self.unit / self.root)

    @property
    def fitted(self) -> np.ndarray:
        return self.rows.response - self.raw

    @property
    def numbers(self) -> np.ndarray:
        return self.rows.kept.numbers

    @property
    def size(self) -> int:
        return self.rows.matrix.size

    def total(self, values: np.ndarray) -> Any:
        """The sum over observations, along the last axis."""
        return values.sum(axis=-1) if self.counts is None else values @ self.counts

    def products(
        self, columns: Sequence[np.ndarray] | np.ndarray, root: OptionalArray = None
    ) -> np.ndarray:
        """Σ root² c cᵀ over observations."""
        copies = None if self.counts is None else self.rows.root
        return Matrix(columns).cross_products(root=times(root, copies))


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
    source: FittedRows | None = field(default=None, metadata={"saved": False})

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
        return [self.design.names[column] for column in self.solution.columns.tolist()]

    @property
    def effect_groupings(self) -> list[Grouping]:
        return [effect.grouping for effect in self.absorbed.effects] if self.absorbed else []

    @property
    def n_parameters(self) -> int:
        return len(self.solution.coef) + (self.absorbed.n_parameters if self.absorbed else 0)

    @lazy
    def df_resid(self) -> int:
        return max(self.sample.n - self.n_parameters, 0)

    @lazy
    def sigma(self) -> float:
        """The standard deviation of the error in a row of weight 1."""
        return self.solution.residual_length / self.df_resid**0.5 if self.df_resid > 0 else np.nan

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
        return (
            self
            if stream is self.stream
            else replace(self, source=replace(self._rows, stream=stream))
        )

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
        scale = np.array([1.0] * len(self.solution.coef) + [(not self.exact) / unit])
        basis, form = rounded(source.combinations)[:-1], None
        # Z is dense even where A is mostly indicators. Working on A squares the condition number.
        if self.design.levels and source.row_error**2 < 1e-11 * EPSILON and _squarable(basis):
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
        expected = self.df_resid if self.sigma > 0 else squares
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
    return Residuals(rows, combinations, shift, unit, counts, form if rows.matrix.sparse else None)


def _squarable(values: np.ndarray) -> bool:
    sizes = np.abs(values).max(axis=0, initial=0)
    return bool(((sizes == 0) | ((sizes > 1e-100) & (sizes < 1e100))).all())


def _fingerprint(block: Residuals) -> tuple[int, float]:
    return block.size, float(block.e @ times(block.counts, block.e))

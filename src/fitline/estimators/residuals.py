"""The residuals, basis and leverage of one block of fitted rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.design.stream import Rows
from fitline.lazy import lazy
from fitline.numerics.extended import Extended, rounded
from fitline.numerics.matrix import Matrix, OptionalArray, times

FULL_LEVERAGE = 1 - 1e-9  # beyond this, 1 - h is rounding error


def one_minus(leverage: np.ndarray, at_one: float = np.nan) -> np.ndarray:
    """1 - h, but `at_one` for a row of leverage 1, whose residual says nothing of its error."""
    difference = 1 - leverage
    difference[leverage > FULL_LEVERAGE] = at_one
    return difference


@dataclass(frozen=True)
class Residuals:
    """One block of fitted rows, weighted so that Σ z zᵀ = I and Σ e² = the residual df.

    `z` holds one basis column per array row, and `e` is in units of σ. Under frequency weights
    both describe a single copy of each row, so take sums with `total` and `products`.
    """

    rows: Rows
    combinations: np.ndarray | Extended  # the basis, then the residual over σ
    shift: np.ndarray
    unit: float  # σ, or 1 where that is zero or undefined
    counts: OptionalArray  # the frequency weights
    form: OptionalArray  # basisᵀbasis, if A is conditioned well enough to be used in Z's place

    @lazy
    def root(self) -> OptionalArray:
        """The square roots of the weights that z and e carry."""
        if self.counts is None:
            return self.rows.root
        return None if self.rows.working is None else np.sqrt(self.rows.working)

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
        """The residuals, which are cheap on their own and free once `z` is known."""
        if self._has_z:
            return self._z_and_e[-1]
        if "_leverage_and_e" in self.__dict__:
            return self._leverage_and_e[-1]
        return self._combine(self.combinations[-1:])[0]

    @lazy
    def _leverage_and_e(self) -> np.ndarray:
        pooled = len(self.combinations) - 1
        return self.rows.matrix.combine(self.combinations, self.shift, self.root, pooled)

    @lazy
    def own_leverage(self) -> np.ndarray:
        """|z|², which leaves out any absorbed effect."""
        if self.form is None or self._has_z:
            return np.einsum("ij,ij->j", self.z, self.z)
        if self.rows.matrix.sparse:
            return self.rows.matrix.quadratic(self.form, self.shift, self.root)
        return self._leverage_and_e[0]

    @lazy
    def leverage(self) -> np.ndarray:
        own = self.own_leverage
        return own if self.rows.absorbed_leverage is None else own + self.rows.absorbed_leverage

    @property
    def one_minus_h(self) -> np.ndarray:
        """1 - h in a new array, with NaN where the leverage is 1."""
        return one_minus(self.leverage)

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
        products = self.rows.matrix.cross_products(self.shift, times(root, self.rows.root))
        return basis @ products @ basis.T

    @property
    def _has_z(self) -> bool:
        return "_z_and_e" in self.__dict__

    @lazy
    def raw(self) -> np.ndarray:
        """Observed less fitted, in the response's units."""
        if self.rows.fitted is not None:
            return self.rows.response - self.rows.fitted
        if self.rows.mixed:
            residual = rounded(self.combinations[-1:])
            return self.unit * self.rows.designed.combine(residual, self.shift)[0]
        return self.e * (self.unit if self.root is None else self.unit / self.root)

    @property
    def fitted(self) -> np.ndarray:
        return self.rows.response - self.raw if self.rows.fitted is None else self.rows.fitted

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
        copies = None if self.counts is None else np.sqrt(self.counts)
        return Matrix(columns).cross_products(root=times(root, copies))

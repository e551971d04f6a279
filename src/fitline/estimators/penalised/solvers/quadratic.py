"""The loss ½|t - F beta|², where t and each column of F have length 1 or 0.

A penalised solver asks only two things of it: the gradient, and the minimum of

    loss + Σ linear_j beta_j + ½ Σ ridge_j g_j²

over a few columns, the support. So one solver serves F held in any form.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fitline.exceptions import DataError
from fitline.numerics.triangular import EPSILON

LARGEST_L1_NORM = 1e12  # of Σ|beta|; beyond it the fitted values are lost as their terms cancel


class NotConverged(DataError):
    """A solver could not meet its optimality conditions."""


def unmet_conditions() -> NotConverged:
    return NotConverged(
        "The fit did not meet its optimality conditions, as can happen when columns are almost "
        "copies of each other or differ vastly in size. Leave some out, standardise them, or use "
        "a larger alpha."
    )


@cache
def lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


def solve_triangle(r: np.ndarray, values: np.ndarray, transposed: bool = False) -> np.ndarray:
    return lapack().dtrtrs(r, values, trans=int(transposed))[0] if len(r) else values


@dataclass(frozen=True)
class Face:
    """The loss on a support S: rᵀr = F_SᵀF_S + diag(ridge) and rᵀ effects = F_Sᵀt.

    `r` stops short at the first column that depends on those before it.
    """

    r: np.ndarray
    effects: np.ndarray
    relation: np.ndarray | None = None  # the dependent column, in terms of the earlier ones

    def minimum(self, linear: Any) -> np.ndarray:
        return solve_triangle(self.r, self.effects - solve_triangle(self.r, linear, True))

    def condition(self) -> float:
        """About that of rᵀr, once scaled to a unit diagonal."""
        if self.relation is not None:
            return np.inf
        if not len(self.r):
            return 1.0
        scaled = self.r / np.sqrt(np.einsum("ij,ij->j", self.r, self.r))
        return 1 / max(lapack().dpocon(scaled, 1.0)[0], 1e-300)


@dataclass(frozen=True)
class WideFace:
    """The same for more columns than rows, through the rows' own products.

    With B = F_S / √ridge and q = linear / √ridge, √ridge beta = Bᵀ(BBᵀ + I)⁻¹(t + Bq) - q.
    """

    r: np.ndarray  # rᵀr = BBᵀ + I
    columns: np.ndarray  # Bᵀ
    roots: np.ndarray
    target: np.ndarray
    relation = None

    def minimum(self, linear: Any) -> np.ndarray:
        q = linear / self.roots
        dual = lapack().dpotrs(self.r, self.target + q @ self.columns)[0]
        return (self.columns @ dual - q) / self.roots

    def condition(self) -> float:
        return Face(self.r, self.target).condition()


class Quadratic(ABC):
    correlations: np.ndarray  # Fᵀt
    noise = 1e-13  # the rounding error of a gradient, per unit of 1 + Σ|beta|

    @abstractmethod
    def times(self, beta: np.ndarray) -> np.ndarray:
        """FᵀF beta"""

    @abstractmethod
    def products(self, support: np.ndarray) -> np.ndarray:
        """F_SᵀF_S as a new array."""

    def descent(self, beta: np.ndarray) -> np.ndarray:
        """Fᵀ(t - F beta), which is minus the gradient."""
        return self.correlations - self.times(beta)

    def confirm(self, beta: np.ndarray, imbalance: np.ndarray) -> None:
        """Refuses beta unless what is left of its gradient is small enough to be rounding error."""
        l1_norm = 1 + np.abs(beta).sum()
        if (
            not np.abs(imbalance).max(initial=0.0) <= 1e4 * self.noise * l1_norm
            or l1_norm > LARGEST_L1_NORM
        ):
            raise unmet_conditions()

    def face(self, support: np.ndarray, ridge: np.ndarray) -> Face | WideFace:
        products = self.products(support)
        products.flat[:: len(support) + 1] += ridge
        r, failed = lapack().dpotrf(products.T) if len(support) else (products, 0)
        pivots = r.diagonal()[: failed - 1 if failed else None]
        rank = _leading(pivots * pivots > self.noise)
        relation = None
        if rank < len(support):
            r = r[:rank, :rank]
            relation = solve_triangle(r, solve_triangle(r, products[:rank, rank], True))
        return Face(r, solve_triangle(r, self.correlations[support[:rank]], True), relation)

    def spectrum(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues above rounding of D FᵀF D for D = diag(factors), and their vectors."""
        products = self.products(np.arange(len(factors))) * factors * factors[:, None]
        return _above_rounding(*np.linalg.eigh(products))


@dataclass
class Gram(Quadratic):
    """F known by its cross-products."""

    gram: np.ndarray
    correlations: np.ndarray

    def times(self, beta: np.ndarray) -> np.ndarray:
        return beta @ self.gram

    def products(self, support: np.ndarray) -> np.ndarray:
        return self.gram.take(support, 0).take(support, 1)


class Explicit(Quadratic):
    """F itself, or any matrix with the same cross-products, one column per array row.

    `careful` factors by QR, which loses half as many digits as cross-products do.
    """

    def __init__(self, columns: np.ndarray, target: np.ndarray, careful: bool = False) -> None:
        self.columns, self.target, self.careful = columns, target, careful
        self.correlations = columns @ target
        self.noise = 1e-14 if careful else Quadratic.noise

    def _fitted(self, beta: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(beta)
        return beta @ self.columns if 4 * len(used) > len(beta) else beta[used] @ self.columns[used]

    def times(self, beta: np.ndarray) -> np.ndarray:
        return self.columns @ self._fitted(beta)

    def descent(self, beta: np.ndarray) -> np.ndarray:
        return self.columns @ (self.target - self._fitted(beta))

    def products(self, support: np.ndarray) -> np.ndarray:
        columns = self.columns[support]
        return columns @ columns.T

    def face(self, support: np.ndarray, ridge: np.ndarray) -> Face | WideFace:
        size, height, roots = len(support), len(self.target), np.sqrt(ridge)
        if size > height and roots.all():
            is_all = np.array_equal(support, np.arange(len(self.columns)))
            columns = (self.columns if is_all else self.columns[support]) / roots[:, None]
            if not self.careful:
                r, failed = lapack().dpotrf(columns.T @ columns + np.eye(height))
                if not failed:
                    return WideFace(r, columns, roots, self.target)
            return _orthogonal_face(columns, roots, self.target)
        if not self.careful:
            return super().face(support, ridge)
        rows = np.column_stack([self.columns[support].T, self.target])
        whole: Any = np.linalg.qr(
            np.vstack([rows, np.eye(size, size + 1) * roots[:, None]]), mode="r"
        )
        rank = _leading(np.abs(whole.diagonal()[:size]) > 100 * self.noise)
        r = whole[:rank, :rank]
        relation = solve_triangle(r, whole[:rank, rank]) if rank < size else None
        return Face(r, whole[:rank, -1], relation)

    def spectrum(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = self.columns * factors[:, None]
        if self.careful:
            vectors, singular, _ = np.linalg.svd(columns, full_matrices=False)
            singular, vectors = _above_rounding(singular, vectors)
            return singular**2, vectors
        values, vectors = _above_rounding(*np.linalg.eigh(columns.T @ columns))
        return values, columns @ (vectors / np.sqrt(values))


def _orthogonal_face(columns: np.ndarray, roots: np.ndarray, target: np.ndarray) -> WideFace:
    """With [Bᵀ; I] = QR, the top of Q takes the place of Bᵀ, and R⁻ᵀt that of t.

    Sorting and pivoting keep the small rows accurate beside rows that are far larger.
    """
    from scipy.linalg import qr

    identity = np.eye(len(target))
    stacked = np.vstack([columns, identity])
    order = np.argsort(-np.abs(stacked).max(axis=1))
    q, r, pivots = qr(stacked[order], mode="economic", pivoting=True)
    top = q[np.argsort(order)[: len(columns)]]
    return WideFace(identity, top, roots, solve_triangle(r, target[pivots], True))


def _leading(holds: np.ndarray) -> int:
    """How many entries are true before the first that is false."""
    return len(holds) if holds.all() else int(holds.argmin())


def _above_rounding(values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = values > 8 * EPSILON * len(values) ** 0.5 * values.max(initial=0.0)
    return values[kept], vectors[:, kept]

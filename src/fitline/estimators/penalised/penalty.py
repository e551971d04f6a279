"""Ridge, lasso and elastic net on a standardised problem. With s_j a column's size or 1:

ridge         Σ w e²          + alpha Σ (s_j b_j)²
elastic net   Σ w e² / (2 Σw) + alpha Σ (l1_ratio |s_j b_j| + (1 - l1_ratio) (s_j b_j)² / 2)
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.estimators.penalised.solvers.active_set import ActiveSet
from fitline.estimators.penalised.solvers.conjugate import TOLERANCE, Implicit, conjugate_gradients
from fitline.estimators.penalised.solvers.quadratic import (
    Explicit,
    Face,
    Gram,
    NotConverged,
    solve_triangle,
)
from fitline.estimators.penalised.standardised import Standardised
from fitline.exceptions import DataError
from fitline.numerics.triangular import EPSILON

PATH_LENGTH = 100
ITERATIVE_PATH_LENGTH = 25
GREATEST_DISPARITY = 1e3  # beyond it, eigenvalues lose the small columns among the large
PATH_TOLERANCE = 1e-8  # of the iterative solver, where it only scores an alpha


class Minimum(NamedTuple):
    beta: np.ndarray  # the standardised coefficients
    error: float  # the relative rounding error to expect in them


class WarmStart(NamedTuple):
    """Where an iterative solver may begin, and how soon it may stop. Direct solvers ignore it."""

    slopes: np.ndarray
    tolerance: float


@dataclass(frozen=True)
class Penalty:
    l1_ratio: float | None  # None for ridge, whose loss is a sum and not a mean
    standardize: bool
    positive: bool = False  # whether negative slopes are forbidden; not for paths

    def costs(self, problem: Standardised) -> np.ndarray:
        """The factors c for which s_j b_j = c_j beta_j, in units of the size of y."""
        sizes = problem.sizes[:-1]
        if self.standardize:
            return np.ones(len(sizes))
        if ((sizes > 1e120) | ((sizes < 1e-120) & (sizes > 0))).any():
            raise DataError("A column is too large or small to penalise as it is. Standardise it.")
        return 1 / np.where(sizes > 0, sizes, sizes.max(initial=0.0) or 1.0)

    def _disparity(self, problem: Standardised) -> float:
        """The largest column's size over the smallest's, as the penalty sees them."""
        costs = self.costs(problem)
        return float(costs.max() / costs.min()) if len(costs) else 1.0

    def rates(self, problem: Standardised) -> tuple[np.ndarray, np.ndarray]:
        """The weights of |beta| and of g²/2 beside the standardised loss, per unit of alpha."""
        costs = self.costs(problem)
        return costs * ((self.l1_ratio or 0) / problem.unit), costs**2 * self._l2(problem)

    def _l2(self, problem: Standardised) -> float:
        return 1 / problem.weight if self.l1_ratio is None else 1 - self.l1_ratio

    def alpha_max(self, problem: Standardised) -> float:
        """The least alpha at which every slope is zero. Ridge has none."""
        if not self.l1_ratio:
            return np.inf
        return float((np.abs(problem.loss.correlations) / self.rates(problem)[0]).max(initial=0.0))

    def grid(self, problem: Standardised, wide: bool) -> np.ndarray:
        """Falling alphas, from one that leaves no slopes to speak of to one that hardly acts."""
        iterative = isinstance(problem.loss, Implicit)
        # At these alphas the squared penalty alone would halve a lone column's coefficient.
        rates = self.rates(problem)[1][problem.sizes[:-1] > 0]
        halving = 1 / rates if len(rates) and rates.all() else np.ones(1)
        if self.l1_ratio:
            top = self.alpha_max(problem) or 1.0
            bottom = top * (1e-2 if wide or iterative else 1e-4 / self._disparity(problem))
            if self.l1_ratio < 1 and not (wide or iterative):
                bottom = min(bottom, 1e-4 * halving.min())
        else:
            top, bottom = 1e3 * halving.max(), (1e-3 if iterative else 1e-6) * halving.min()
            if wide:
                top *= max(1, len(rates) ** 0.5)
        length = ITERATIVE_PATH_LENGTH if iterative else PATH_LENGTH
        return np.geomspace(top, bottom, length)

    def minimise(
        self, problem: Standardised, alpha: float, start: WarmStart | None = None
    ) -> Minimum:
        """With alpha = 0 and dependent columns, the solution with the least Σ (s_j b_j)²."""
        loss, (l1, l2) = problem.loss, self.rates(problem)
        rounding = EPSILON * problem.cancellation
        if (self.l1_ratio and alpha) or self.positive:
            solver = ActiveSet(loss, self.positive)
            # Where columns may outnumber rows, a short path keeps the support small on the way.
            if not isinstance(loss, Gram) and 0 < alpha < (top := self.alpha_max(problem)) < np.inf:
                halvings = min(int(np.log2(top / alpha)), 20)
                for larger in np.geomspace(top, alpha, halvings + 2)[1:-1]:
                    solver.minimise(larger * l1, larger * l2)
            beta = solver.minimise(alpha * l1, alpha * l2)
            return Minimum(beta, rounding * solver.face.condition())
        if isinstance(loss, Implicit):
            first = start.slopes * problem.sizes[:-1] / problem.unit if start else None
            tolerance = start.tolerance if start else TOLERANCE
            beta = conjugate_gradients(loss, alpha * l2, self.costs(problem), first, tolerance)
            return Minimum(beta, 0.0)
        beta, condition = self._ridge(problem, alpha * l2, alpha)
        loss.confirm(beta, loss.descent(beta) - alpha * l2 * beta)
        return Minimum(beta, rounding * condition)

    def _ridge(
        self, problem: Standardised, l2: np.ndarray, alpha: float
    ) -> tuple[np.ndarray, float]:
        """The solution of one linear system, and its condition number."""
        loss, beta, support = problem.loss, np.zeros(len(l2)), np.flatnonzero(problem.sizes[:-1])
        rows = len(loss.target) if isinstance(loss, Explicit) else np.inf
        if alpha or len(support) < rows:
            face = loss.face(support, l2[support])
            if face.relation is None:
                beta[support] = face.minimum(np.zeros(len(support)))
                return beta, face.condition()
        (beta,), values = self._spectral(problem, np.array([alpha]))
        # Unless the rows are all independent, a component may have been lost in the rounding.
        whole = len(values) and len(values) + problem.means.any() == rows
        return beta, values.max() / values.min() if whole else np.inf

    def attempt(self, problem: Standardised, alpha: float) -> np.ndarray | None:
        """The minimum, unless it needs more digits than cross-products keep."""
        iterative = isinstance(problem.loss, Implicit)
        try:
            beta, error = self.minimise(problem, alpha)
        except NotConverged:
            if iterative:
                raise
            return None
        # Small problems get every digit, since it costs them next to nothing.
        return beta if iterative or error <= (1e-12 if len(beta) <= 50 else 1e-10) else None

    def path(self, problem: Standardised, alphas: np.ndarray) -> np.ndarray:
        """One row of standardised coefficients for each of the falling alphas."""
        loss, (l1, l2) = problem.loss, self.rates(problem)
        if self.l1_ratio:
            return ActiveSet(loss).path(alphas, l1, l2)
        if not isinstance(loss, Implicit):
            if self._disparity(problem) < GREATEST_DISPARITY:
                return self._spectral(problem, alphas)[0]
            ridges = np.maximum(alphas[:, None] * l2, 10 * loss.noise)
            return np.array(
                [self._ridge(problem, *pair)[0] for pair in zip(ridges, alphas, strict=True)]
            )
        path, beta = [], None
        for alpha in alphas:
            beta = conjugate_gradients(loss, alpha * l2, self.costs(problem), beta, PATH_TOLERANCE)
            path.append(beta)
        return np.array(path)

    def _spectral(self, problem: Standardised, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ridge divides each principal component's correlation by its eigenvalue plus alpha.

        Gives the coefficients at each alpha, and the eigenvalues.
        """
        values, vectors = self._components(problem, problem.sizes[:-1] > 0)
        raised = values + alphas[:, None] * self._l2(problem)
        shrunk = problem.loss.correlations @ vectors / raised
        return shrunk @ vectors.T, values

    def _components(self, problem: Standardised, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the `used` columns in the units that the penalty sees, as directions of beta."""
        factors = used / self.costs(problem)
        values, vectors = problem.loss.spectrum(factors)
        return values, vectors * factors[:, None]

    def smoother(
        self, problem: Standardised, alpha: float, beta: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """B, for which the slopes' hat matrix is F BᵀB Fᵀ, and its trace, the effective df."""
        used = (beta if self.l1_ratio and alpha else problem.sizes[:-1]) != 0
        support = np.flatnonzero(used)
        loss, l2 = problem.loss, alpha * self.rates(problem)[1]
        if not isinstance(loss, Explicit) or len(support) < len(loss.target):
            face = loss.face(support, l2[support])
            if isinstance(face, Face) and face.relation is None:
                basis = np.zeros((len(support), len(beta)))
                basis[:, support] = solve_triangle(face.r, np.eye(len(support)), True)
                return basis, float(len(support) - (basis * basis).sum(axis=0) @ l2)
        values, vectors = self._components(problem, used)
        raised = values + alpha * self._l2(problem)
        return (vectors / np.sqrt(raised)).T, float((values / raised).sum())

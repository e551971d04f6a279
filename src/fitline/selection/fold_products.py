"""The cross-products of each fold's rows, in the basis of a least-squares fit to all of them.

With Z orthonormal and e the residual, the rows that train a fold move the coefficients of Z by
(ZᵀZ)⁻¹Zᵀe, taken over those rows. That ZᵀZ is near the identity however collinear the terms are.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.design.folds import Folds
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.moments import in_safe_range
from fitline.estimators.penalised.gathering import MOST_SUMMED, products_by_code
from fitline.estimators.reduction import PLAIN
from fitline.numerics.factor import Factor
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import lengths

LEAST_SHARE = 1e-5  # of any direction's squared length that the training rows must hold
VANISHING = 1e-9  # the share of it that is only the rounding of the sums
NOISE = 1e-7  # the share of a column's length that may be rounding error


def can_sum(estimate: Estimate, folds: Folds) -> bool:
    return folds.count * estimate.design.width**2 <= 4 * MOST_SUMMED


def whole_factor(estimate: Estimate) -> Factor:
    """The factor of the shifted columns: ZᵀA, and a last row for the residual."""
    solution = estimate.solution
    r = np.vstack([solution.r, np.zeros(len(solution.shift))])
    r[-1, -1] = solution.residual_length
    return Factor(r, NOISE * lengths(r))


@dataclass(frozen=True)
class FoldProducts:
    folds: Folds
    combinations: np.ndarray  # of the shifted columns: Z, and then e scaled to length 1
    unit: float  # the length of e
    r: np.ndarray  # the shifted columns are [Z e] r
    products: np.ndarray  # of [Z e], for each fold
    weights: np.ndarray  # of each fold

    @staticmethod
    def of(estimate: Estimate, stream: Stream, folds: Folds) -> "FoldProducts":
        """One pass over the stream, which may hold fewer rows than were fitted."""
        solution, shift = estimate.solution, estimate.solution.shift
        unit = solution.residual_length or float(lengths(solution.effects)) or 1.0
        combinations = np.vstack([solution.basis, solution.residual_combination / unit])
        r = whole_factor(estimate).r
        r[-1, -1] = unit
        # Where the fit trusted its own cross-products, the basis is changed after summing.
        with np.errstate(all="ignore"):
            afterwards = solution.precision == PLAIN and in_safe_range(lengths(r) ** 2).all()

        def step(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
            codes = folds.of(rows.kept)
            return products_of(rows, codes), np.bincount(codes, rows.weights, folds.count)

        def products_of(rows: Rows, codes: np.ndarray) -> np.ndarray:
            if afterwards:
                return products_by_code(rows.matrix, codes, folds.count, shift, rows.root)
            whitened = Matrix(rows.matrix.combine(combinations, shift, rows.root))
            return products_by_code(whitened, codes, folds.count, np.zeros(len(r)), None)

        products, weights = stream.fold_some(Reducer(step))
        if afterwards:
            products = combinations @ products @ combinations.T
        return FoldProducts(folds, combinations, unit, r, products, weights)

    def residual_combinations(self) -> np.ndarray:
        """For each fold, what gives the errors of a fit to its training rows.

        It is NaN if those rows barely determine some coefficient, or if there are none.
        """
        training = self.folds.training_sums(self.products)
        gram, moments = training[:, :-1, :-1], training[:, :-1, -1:]
        sound = np.linalg.eigvalsh(gram).min(axis=1, initial=1) > LEAST_SHARE
        moves = np.linalg.solve(gram[sound], moments[sound])[..., 0]
        found = np.full((self.folds.count, self.combinations.shape[1]), np.nan)
        found[np.array(self.folds.held_out)[sound]] = self.unit * (
            self.combinations[-1] - moves @ self.combinations[:-1]
        )
        return found

    def factors(self) -> Iterator[tuple[Factor, Factor, float]]:
        """The factors of each fold's training rows and own rows, and the weight of its own."""
        trainings = self.folds.training_sums(self.products)
        for fold, training in zip(self.folds.held_out, trainings, strict=True):
            if training.any() and self.weights[fold]:
                yield self._factor(training), self._factor(self.products[fold]), self.weights[fold]

    def _factor(self, products: np.ndarray) -> Factor:
        values, vectors = np.linalg.eigh(products)
        roots = np.sqrt(np.where(values > VANISHING * values.max(), values, 0))
        return Factor((vectors * roots).T @ self.r, NOISE * lengths(self.r))

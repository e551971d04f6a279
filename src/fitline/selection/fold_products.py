"""The cross-products of each fold's rows, in the basis of a least-squares fit to all of them.

With Z orthonormal and e the residual, the rows that train a fold move the coefficients of Z by
(ZᵀZ)⁻¹Zᵀe, taken over those rows. That ZᵀZ is near the identity however collinear the terms are.
"""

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
NOISE = 1e-7  # the share of a column's length that may be rounding error


def can_sum(estimate: Estimate, folds: Folds) -> bool:
    return folds.count * estimate.design.width**2 <= 4 * MOST_SUMMED


@dataclass(frozen=True)
class FoldProducts:
    folds: Folds
    combinations: np.ndarray  # of the shifted columns: Z, and then e scaled to length 1
    unit: float  # the length of e
    r: np.ndarray  # the shifted columns are [Z e] r
    products: np.ndarray  # of [Z e], for each fold

    @staticmethod
    def of(estimate: Estimate, stream: Stream, folds: Folds) -> "FoldProducts":
        """One pass over the stream, which may hold fewer rows than were fitted."""
        solution, shift = estimate.solution, estimate.solution.shift
        unit = solution.residual_length or float(lengths(solution.effects)) or 1.0
        combinations = np.vstack([solution.basis, solution.residual_combination / unit])
        r = np.vstack([solution.r, unit * np.eye(1, len(shift), len(shift) - 1)])
        # Where the fit trusted its own cross-products, the basis is changed after summing.
        with np.errstate(all="ignore"):
            afterwards = solution.precision == PLAIN and in_safe_range(lengths(r) ** 2).all()

        def step(rows: Rows) -> np.ndarray:
            codes = folds.of(rows.kept)
            if afterwards:
                return products_by_code(rows.matrix, codes, folds.count, shift, rows.root)
            whitened = Matrix(rows.matrix.combine(combinations, shift, rows.root))
            return products_by_code(whitened, codes, folds.count, np.zeros(len(r)), None)

        products = stream.reader.require_rows(*stream.fold_with_dropped(Reducer(step)))
        if afterwards:
            products = combinations @ products @ combinations.T
        return FoldProducts(folds, combinations, unit, r, products)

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

    def factors(self) -> list[tuple[Factor, Factor]]:
        """The factors of the training and held-out rows, for each fold that has both."""
        training, own = self.folds.training_sums(self.products), self.products
        pairs = zip(training, own[self.folds.held_out.start :], strict=True)
        return [(self._factor(a), self._factor(b)) for a, b in pairs if a.any() and b.any()]

    def _factor(self, products: np.ndarray) -> Factor:
        values, vectors = np.linalg.eigh(products)
        roots = np.sqrt(np.where(values > NOISE**2 * 1e3 * values.max(), values, 0))
        return Factor((vectors * roots).T @ self.r, NOISE * lengths(self.r))

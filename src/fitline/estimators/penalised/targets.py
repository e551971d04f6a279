"""The sums that fit each of several responses on the same predictors, straight from arrays.

The first pass of `moments` is redone here on the arrays, since a stream would slow a small fit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.design.design import ones
from fitline.design.stream import PREVIEW_ROWS
from fitline.engine import Engine, Reducer
from fitline.estimators.moments import LARGEST_SQUARE, SMALLEST_SQUARE
from fitline.estimators.penalised.estimate import coefficients
from fitline.estimators.penalised.penalty import Penalty
from fitline.estimators.penalised.solvers.quadratic import solve_triangle
from fitline.estimators.penalised.standardised import Products, Standardised, reciprocals, spreads
from fitline.numerics import tuning
from fitline.numerics.matrix import Matrix, OptionalArray, products_with_rows
from fitline.sources import Block, Table

SMALL = 100_000  # values; fewer are summed in one piece
FEW_TARGETS = 8  # with more, their products with each other are not worth finding


@dataclass(frozen=True)
class TargetSums:
    """Weighted sums over A = [1 X Y] less `shift`."""

    products: np.ndarray  # of [1 X] with all of A
    squares: np.ndarray  # of each column of A
    shift: np.ndarray
    intercept: bool

    def problem(self, target: int) -> tuple[Standardised, np.ndarray]:
        """One target's standardised problem, and the shift of its columns."""
        k = len(self.products)
        own = np.append(np.arange(k), k + target)
        square = np.empty((k + 1, k + 1))
        square[:k] = self.products.take(own, axis=1)
        square[k, :k], square[k, k] = square[:k, k], self.squares[k + target]
        return Products(square).standardised(self.shift[own], self.intercept), self.shift[own]

    def fit(self, target: int, penalty: Penalty, alpha: float) -> OptionalArray:
        """The intercept and slopes, unless they need more digits than these sums keep."""
        problem, shift = self.problem(target)
        beta = penalty.attempt(problem, alpha)
        return None if beta is None else coefficients(problem.residual_combinations(beta), shift)

    def fit_all(self, penalty: Penalty, alpha: float) -> OptionalArray:
        """The same for every target from one factorisation, where the fit is linear in y."""
        k, moments = len(self.products), self.products / self.products[0, 0]
        means = moments[0, k:] * self.intercept
        sizes, lost = spreads(self.squares[k:] / self.products[0, 0], means, self.shift[k:])
        problem, _ = self.problem(0)
        is_linear = not (penalty.positive or (penalty.l1_ratio and alpha))
        if not (is_linear and k > 1 and lost < 4 and sizes.all() and problem.sizes.all()):
            return None
        face = problem.loss.face(np.arange(k - 1), alpha * penalty.rates(problem)[1])
        if face.condition() == np.inf or penalty.attempt(problem, alpha) is None:
            return None
        factors = reciprocals(problem.sizes[:-1, None])
        covariances = factors * (moments[1:, k:] - problem.means[:-1, None] * means)
        slopes = factors * solve_triangle(face.r, solve_triangle(face.r, covariances, True))
        centre = problem.means[:-1] + self.shift[1:k]
        return np.column_stack([means + self.shift[k:] - centre @ slopes, slopes.T])


def target_sums(
    X: np.ndarray, Y: np.ndarray, weights: OptionalArray, intercept: bool
) -> TargetSums | None:
    """None if the sums left the safe range, as they do if any value is missing."""
    k = 1 + X.shape[1]
    shift = np.zeros(k + Y.shape[1])
    if intercept:
        shift[1:] = _leading_means(X, Y, weights)
    is_large = X.size + Y.size > SMALL

    def step(block: Block) -> tuple[np.ndarray, np.ndarray]:
        part: Any = block.columns
        return _block_sums(part["X"], part["Y"], shift, part.get("root"), is_large)

    arrays = {"X": X, "Y": Y} | ({} if weights is None else {"root": np.sqrt(weights)})
    whole = Block(arrays, 0, len(X))
    if is_large:
        tuning.expect(X.size + Y.size)
        table = Table("X", {}, (), [whole], len(X))
        products, squares = Engine().fold(Reducer(step), table, len(shift))
    else:
        products, squares = step(whole)
    if not (squares.max() < LARGEST_SQUARE and squares[0] > SMALLEST_SQUARE):
        return None
    for j in np.flatnonzero(squares < SMALLEST_SQUARE).tolist():  # constant, or underflowing
        column = X[:, j - 1] if j < k else Y[:, j - k]
        if np.ptp(column) or 0 < abs(column[0]) < SMALLEST_SQUARE**0.5:
            return None
    return TargetSums(products, squares, shift, intercept)


def _leading_means(X: np.ndarray, Y: np.ndarray, weights: OptionalArray) -> np.ndarray:
    head = np.s_[:PREVIEW_ROWS] if weights is None else np.flatnonzero(weights)[:PREVIEW_ROWS]
    shares = ones(len(X[head])) if weights is None else weights[head]
    return np.append(shares @ X[head], shares @ Y[head]) / shares.sum()


def _block_sums(
    X: np.ndarray, Y: np.ndarray, shift: np.ndarray, root: OptionalArray, is_large: bool
) -> tuple[np.ndarray, np.ndarray]:
    k, few = 1 + X.shape[1], Y.shape[1] <= FEW_TARGETS
    if few and is_large and tuning.kernels_for(len(X)) and X.dtype == float:
        products = Matrix([ones(len(X)), *X.T, *Y.T]).cross_products(shift, root)
        return products[:k], products.diagonal()
    rows = np.column_stack([ones(len(X)), X, Y] if few else [ones(len(X)), X])
    rows -= shift[: rows.shape[1]]
    if root is not None:
        rows *= root[:, None]
    products = rows.T @ rows
    if few:
        return products[:k], products.diagonal()
    with_y = products_with_rows(rows, Y, shift[k:], root)
    return np.hstack([products, with_y[:-1]]), np.append(products.diagonal(), with_y[-1])

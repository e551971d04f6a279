"""The same problem solved in the textbook's ways, each in plain float64 on the raw columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate, Residuals
from fitline.exceptions import FitlineError
from fitline.lessons.explain.factor import Factor
from fitline.numerics.triangular import lengths

MOST_COEFFICIENTS = 200
MOST_STEPS = 10_000
SETTLED = 1e-12  # descent stops when its gradient has shrunk to this share of the first
ALL_DIGITS = 15.0


@dataclass(frozen=True)
class Attempt:
    method: str
    coef: np.ndarray | None  # None if the method broke down
    digits: float  # that its worst coefficient shares with the fit's


@dataclass(frozen=True)
class Descent:
    attempt: Attempt
    rate: float
    settled: bool
    path: np.ndarray  # the coefficients, in their own units, from step 0
    excess: np.ndarray  # the mean squared error at each step, less the least possible

    @property
    def steps(self) -> int:
        return len(self.path) - 1


@dataclass(frozen=True)
class Solvers:
    condition: float  # of X
    scaled_condition: float  # of X with its columns standardised
    direct: list[Attempt]
    descents: list[Descent]  # on the raw columns, then on the standardised


def compare_solvers(estimate: Estimate, factor: Factor) -> Solvers:
    if (count := len(factor.coef)) > MOST_COEFFICIENTS:
        raise FitlineError(
            f"The solvers are compared on at most {MOST_COEFFICIENTS} coefficients, and this model "
            f"has {count:,}."
        )
    products, triangle = estimate.fold(*_reducers(np.append(estimate.solution.columns, -1)))
    xtx, xty = products[:-1, :-1], products[:-1, -1]
    r, c = triangle[:count, :count], triangle[:count, -1]
    methods: dict[str, Callable[[], np.ndarray]] = {
        "inverse of XᵀX": lambda: np.linalg.inv(xtx) @ xty,
        "Cholesky of XᵀX": lambda: _by_cholesky(xtx, xty),
        "QR of X": lambda: np.linalg.solve(r, c),
        "SVD of X": lambda: _by_svd(r, c),
    }
    standardise = _standardiser(factor)
    with np.errstate(all="ignore"):
        return Solvers(
            # |R| |R⁻¹|, since the least singular value of R may be lost in the greatest.
            float(np.linalg.norm(factor.r, 2) * np.linalg.norm(estimate.solution.bread_factor, 2)),
            float(np.linalg.cond(factor.r @ standardise)),
            [_attempt(name, solve, factor) for name, solve in methods.items()],
            [
                _descend("descent, raw columns", factor, np.eye(count)),
                _descend("descent, scaled columns", factor, standardise),
            ],
        )


def _reducers(columns: np.ndarray) -> tuple[Reducer, Reducer]:
    """The cross-products of [X y], and its Householder factor, which merges by stacking."""

    def matrix(block: Residuals) -> np.ndarray:
        return block.rows.designed.stack(root=block.rows.root)[columns]

    def products(block: Residuals) -> np.ndarray:
        stacked = matrix(block)
        return stacked @ stacked.T

    return Reducer(products), Reducer(
        lambda block: np.linalg.qr(matrix(block).T, mode="r"),
        lambda left, right: np.linalg.qr(np.vstack([left, right]), mode="r"),
    )


def _by_cholesky(xtx: np.ndarray, xty: np.ndarray) -> np.ndarray:
    from scipy.linalg import cho_factor, cho_solve

    return cho_solve(cho_factor(xtx), xty)


def _by_svd(r: np.ndarray, c: np.ndarray) -> np.ndarray:
    """X = QR and R = USVᵀ make the SVD of X. No singular value is cut off."""
    u, singular, vt = np.linalg.svd(r)
    return vt.T @ (u.T @ c / singular)


def _attempt(method: str, solve: Callable[[], np.ndarray], factor: Factor) -> Attempt:
    try:
        coef = solve()
    except np.linalg.LinAlgError:
        return Attempt(method, None, 0.0)
    if not np.isfinite(coef).all():
        return Attempt(method, None, 0.0)
    # A coefficient of zero has no digits, so it is judged by the size it could have had.
    natural, size = (factor.response_size or 1) / factor.sizes, np.abs(factor.coef)
    errors = np.abs(coef - factor.coef) / np.where(size > 1e-14 * natural, size, natural)
    return Attempt(method, coef, float(np.clip(-np.log10(errors.max()), 0, ALL_DIGITS)) + 0.0)


def _standardiser(factor: Factor) -> np.ndarray:
    """T, for which the columns of XT have mean square 1, and mean 0 if there is an intercept."""
    centre = np.eye(len(factor.coef))
    centre[0] -= factor.centres
    return centre / (lengths(factor.r @ centre) / factor.weight**0.5)


def _descend(method: str, factor: Factor, transform: np.ndarray) -> Descent:
    """b ← b - rate × gradient from b = 0, where the MSE has the gradient 2 Xᵀ(Xb - y)/n."""
    r = factor.r @ transform
    curvature, downhill = (2 / factor.weight * r.T @ other for other in (r, factor.c))
    # Each step halves the error along the steepest direction. Four times this rate diverges.
    rate = 0.5 / np.linalg.eigvalsh(curvature)[-1]
    path, enough = [np.zeros(len(r))], SETTLED * np.abs(downhill).max()
    gradient = -downhill
    while np.abs(gradient).max() > enough and len(path) <= MOST_STEPS:
        path.append(path[-1] - rate * gradient)
        gradient = curvature @ path[-1] - downhill
    own_units = np.array(path) @ transform.T
    excess = (((own_units - factor.coef) @ factor.r.T) ** 2).sum(axis=1) / factor.weight
    attempt = _attempt(method, lambda: own_units[-1], factor)
    return Descent(attempt, float(rate), len(path) <= MOST_STEPS, own_units, excess)

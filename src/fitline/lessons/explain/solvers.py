"""The same problem solved in the textbook's ways, each in plain float64 on the raw columns.

Descent starts at zero, with a rate of 1/(2L), where L is the greatest curvature of the mean squared
error. It runs once on raw columns and once on standardised ones.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.lessons.explain.arithmetic import Working
from fitline.lessons.explain.factor import TextbookSums
from fitline.lessons.page import Plot, Section, Tabulation, shown
from fitline.numerics.triangular import lengths
from fitline.text import number

MOST_COEFFICIENTS = 200
MOST_STEPS = 10_000
SETTLED = 1e-12  # descent stops when its gradient has shrunk to this share of the first
ALL_DIGITS = 15.0
STEPS_SHOWN = (0, 1, 2, 3, 10, 100, 1000)
MOST_TERMS = 3  # beside each step of a descent


@dataclass(frozen=True)
class SolverResult:
    method: str
    coef: np.ndarray | None  # None if the method broke down
    digits: float  # that its worst coefficient shares with the fit's


@dataclass(frozen=True)
class Descent:
    result: SolverResult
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
    direct: list[SolverResult]
    descents: list[Descent]  # on the raw columns, then on the standardised


def compare_solvers(estimate: Estimate, factor: TextbookSums) -> Solvers:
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
            [_result(name, solve, factor) for name, solve in methods.items()],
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


def _result(method: str, solve: Callable[[], np.ndarray], factor: TextbookSums) -> SolverResult:
    try:
        coef = solve()
    except np.linalg.LinAlgError:
        return SolverResult(method, None, 0.0)
    if not np.isfinite(coef).all():
        return SolverResult(method, None, 0.0)
    # A coefficient of zero has no digits, so it is judged by the size it could have had.
    natural, size = (factor.response_size or 1) / factor.sizes, np.abs(factor.coef)
    errors = np.abs(coef - factor.coef) / np.where(size > 1e-14 * natural, size, natural)
    return SolverResult(method, coef, float(np.clip(-np.log10(errors.max()), 0, ALL_DIGITS)) + 0.0)


def _standardiser(factor: TextbookSums) -> np.ndarray:
    """T, for which the columns of XT have mean square 1, and mean 0 if there is an intercept."""
    centre = np.eye(len(factor.coef))
    centre[0] -= factor.centres
    return centre / (lengths(factor.r @ centre) / factor.weight**0.5)


def _descend(method: str, factor: TextbookSums, transform: np.ndarray) -> Descent:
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
    result = _result(method, lambda: own_units[-1], factor)
    return Descent(result, float(rate), len(path) <= MOST_STEPS, own_units, excess)


def solver_sections(work: Working, solvers: Solvers) -> list[Section]:
    def row(result: SolverResult) -> list[str]:
        if result.coef is None:
            return [result.method, "breaks down", "none"]
        return [result.method, f"{result.coef[work.followed]:.15g}", f"{result.digits:.1f}"]

    results = [*solvers.direct, *(descent.result for descent in solvers.descents)]
    own = ["fitline", f"{work.factor.coef[work.followed]:.15g}", ""]
    lost = np.log10(solvers.condition)
    direct = Section(
        "Other ways to solve it",
        [
            f"The condition number of X is {number(solvers.condition, 4)}: that is how much it can "
            "magnify a rounding error. Of the 16 digits that a computer carries, methods that work "
            f"on X can lose about {min(lost, 16):.0f}, or more if the residuals are large. Forming "
            f"XᵀX squares the condition number, and can lose about {min(2 * lost, 16):.0f}. The "
            "last column counts the digits that each method's worst coefficient shares with "
            "fitline's, up to 15.",
            Tabulation([["method", work.term, "correct digits"], own, *map(row, results)]),
        ],
    )
    raw, scaled = solvers.descents
    scaling = "mean 0 and standard deviation 1" if work.factor.intercept else "a mean square of 1"
    descent = Section(
        "Gradient descent",
        [
            "Descent starts from zero and keeps stepping down the bowl: b ← b - rate × gradient, "
            "where the gradient of the MSE is 2Xᵀ(Xb - y) / n. The steepest direction limits the "
            "rate, so progress along a long, flat valley is slow.",
            f"On the raw columns, {_progress(raw)}",
            _steps(work, raw),
            f"Scaling each column to {scaling} takes the condition number from "
            f"{number(solvers.condition, 4)} to {number(solvers.scaled_condition, 4)}. Then, "
            f"{_progress(scaled)} The coefficients are shown in their own units.",
            _steps(work, scaled),
            Plot(solvers, "How far the mean squared error is above its least value, at each step."),
        ],
    )
    return [direct, descent]


def _progress(descent: Descent) -> str:
    ending = (
        f"it stops after {descent.steps:,} steps, as its gradient has all but vanished"
        if descent.settled
        else f"it has not settled after {MOST_STEPS:,} steps"
    )
    return f"at a rate of {number(descent.rate, 3)}, {ending}."


def _steps(work: Working, descent: Descent) -> Tabulation:
    steps = [*(step for step in STEPS_SHOWN if step < descent.steps), descent.steps]
    rows = [
        [
            f"{step:,}",
            *map(shown, descent.path[step, :MOST_TERMS]),
            shown(work.stats.mse + descent.excess[step]),
        ]
        for step in steps
    ]
    return Tabulation([["step", *work.estimate.names[:MOST_TERMS], "MSE"], *rows])

"""Least squares as a projection, as the bottom of a bowl, and as a maximum of the likelihood."""

from dataclasses import dataclass

import numpy as np

from fitline.estimators.estimate import Estimate, Residuals
from fitline.exceptions import FitlineError
from fitline.lessons.explain.arithmetic import Working
from fitline.lessons.explain.factor import require_plain

MOST_HAT_ROWS = 5000  # H then takes 200 MB
RINGS = np.array([0.25, 1.0, 2.25, 4.0])  # the bowl's contours, in multiples of its least height


def hat_matrix(estimate: Estimate) -> np.ndarray:
    """H = X (XᵀWX)⁻¹ XᵀW over the fitted rows. With offsets, it acts on y less the offsets."""
    require_plain(estimate, "The hat matrix")
    if (rows := estimate.sample.rows) > MOST_HAT_ROWS:
        raise FitlineError(
            f"The hat matrix of {rows:,} rows would have {rows**2:,} entries, and the limit is "
            f"{MOST_HAT_ROWS:,} rows. Its diagonal is the leverage column of influence()."
        )

    def step(block: Residuals) -> np.ndarray:
        weights = np.ones(block.size) if block.rows.weights is None else block.rows.weights
        return np.vstack([block.z if block.root is None else block.z / block.root, weights])

    gathered = np.hstack(list(estimate.map(step)))
    return hat_of(gathered[:-1], gathered[-1])


def hat_of(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return basis.T @ (basis * weights)


@dataclass(frozen=True)
class Identities:
    """What must hold for any least-squares fit, each side computed on its own."""

    largest_product: float  # of Xᵀe
    largest_cosine: float  # between the residuals and a column
    fitted: np.ndarray  # Xb, for the rows shown
    projected: np.ndarray  # Hy, for the same rows
    logliks: np.ndarray | None  # at each nudge of the followed coefficient


def identities(work: Working) -> Identities:
    factor, totals, n = work.factor, work.totals, work.estimate.sample.n
    products = np.abs(totals.with_residuals[work.estimate.solution.columns])
    logliks = None
    if not np.isnan(work.stats.loglik):
        variance = work.rss / n
        constant = n * np.log(2 * np.pi * variance) - totals.log_weights
        logliks = -(constant + totals.nudged / variance) / 2
    return Identities(
        float(products.max()),
        float((products / factor.sizes).max() / (factor.residual_length or 1)),
        work.head.y - work.head.residuals,
        totals.with_basis @ work.head.basis,
        logliks,
    )


@dataclass(frozen=True)
class Projection:
    """The sides of the right triangle that y, ŷ and the baseline make."""

    explained: float
    residual: float
    total: float
    centred: bool


def projection(work: Working) -> Projection:
    solution = work.estimate.solution
    explained = work.totals.explained**0.5
    return Projection(explained, solution.residual_length, solution.total_length, work.centred)


@dataclass(frozen=True)
class Bowl:
    """The mean squared error over one or two coefficients, with the rest held at the fit."""

    names: list[str]
    best: np.ndarray
    least: float
    heights: np.ndarray
    rings: np.ndarray  # by height, then coefficient, then point


def bowl(work: Working) -> Bowl:
    """MSE(b + d) = MSE(b) + |R d|²/n, so each contour is a circle mapped through R⁻¹."""
    factor, count = work.factor, len(work.factor.coef)
    moved = slice(work.followed, work.followed + 2) if count > 2 else slice(count)
    r = np.linalg.qr(factor.r[:, moved], mode="r")
    rises = RINGS * (work.rss or work.tss or 1.0)
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = np.linalg.solve(r, np.array([np.cos(angles), np.sin(angles)])[: len(r)])
    best = factor.coef[moved]
    return Bowl(
        work.estimate.names[moved],
        best,
        work.stats.mse,
        work.stats.mse + rises / factor.weight,
        best[:, None] + np.sqrt(rises)[:, None, None] * circle,
    )

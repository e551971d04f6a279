"""Minimises Σ ρ(r/s) at a fixed scale s by the reweighting loop, and finds the fit's own bread.

Each step is least squares with the weights ψ(u)/u, whose scores are ψ x. In that step's basis Z,
the curvature H = Σ ψ' z zᵀ turns it into Newton's step, and its bread into the robust one.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.states import RowSet
from fitline.estimators.estimate import Estimate, Solution
from fitline.estimators.residuals import Residuals
from fitline.estimators.reweighting import (
    Step,
    WeighRows,
    least_squares_step,
    reweighted,
    with_users_sample,
)
from fitline.estimators.robust.losses import Huber, Loss
from fitline.estimators.robust.subsample import Weighting
from fitline.numerics.extended import rounded
from fitline.numerics.matrix import Matrix, times
from fitline.numerics.triangular import lengths
from fitline.options import Options

OUTLYING = 4.0  # scales from the fit; a row beyond is listed
FAR = 1e6  # scales; Huber's loss pulls no harder from farther, and the size would cost digits


@dataclass(frozen=True)
class Point:
    """Where the loop stands. It holds the residual itself, so that an offset costs no digits."""

    residual: np.ndarray  # combines the columns of A less `shift`
    shift: np.ndarray

    def residuals(self, rows: Rows) -> np.ndarray:
        return rows.designed.combine(self.residual[None], self.shift)[0]

    def __call__(self, rows: Rows) -> np.ndarray:
        predictors = Matrix(rows.designed.pieces[:-1])
        return self.shift[-1] - predictors.combine(self.residual[None, :-1], self.shift[:-1])[0]

    def about(self, shift: np.ndarray) -> "Point":
        moved = self.residual.copy()
        moved[0] += self.residual @ (shift - self.shift)
        return Point(moved, shift)

    def towards(self, other: "Point", share: float) -> "Point":
        gap = other.about(self.shift).residual - self.residual
        return Point(self.residual + share * gap, self.shift)


class Curvature(NamedTuple):
    """Sums over the rows of the last step."""

    matrix: np.ndarray  # H
    weight: float  # Σ ψ(u)/u
    squares: float  # Σ ψ², in units of the step's σ²
    outliers: RowSet


@dataclass(frozen=True)
class Objective:
    loss: Loss
    scale: float  # in the response's units, for a row of typical weight
    weighting: Weighting
    exact: bool  # whether the scale is only rounding error, so that a row is kept or rejected

    def working_rows(self, point: Point, rows: Rows) -> Rows:
        residuals, root = point.residuals(rows), self.weighting.root(rows)
        u = times(residuals / self.scale, root)
        losses, matrix = self.loss.rho(u), rows.matrix
        if self.exact:
            weights = (np.abs(u) <= 100).astype(float)
        elif isinstance(self.loss, Huber) and (far := np.abs(u) > FAR).any():
            nearer = point(rows) + residuals * (FAR / np.abs(u))
            response = np.where(far, nearer, rounded(matrix.pieces[-1]))
            matrix, weights = (
                Matrix([*matrix.pieces[:-1], response]),
                self.loss.weight(u.clip(-FAR, FAR)),
            )
        else:
            weights = self.loss.weight(u)
        if root is not None:  # the loop multiplies by the user's weights
            losses = losses / root**2
        fitted = rows.response - residuals
        return replace(rows, matrix=matrix, working=weights, losses=losses, fitted=fitted)

    def curvature(self, estimate: Estimate) -> Curvature:
        least = 0.5 if self.exact else self.loss.weight(np.array([OUTLYING]))[0]

        def step(block: Residuals) -> Curvature:
            weights = block.rows.working
            assert weights is not None
            lost = block.meat(np.sqrt(self.loss.curvature_lost(weights)))
            outliers = RowSet.of(block.numbers[weights < least])
            return Curvature(
                -lost, block.total(weights), block.total(block.e**2 * weights), outliers
            )

        found = estimate.fold(Reducer(step))
        return found._replace(matrix=found.matrix + np.eye(len(found.matrix)))


def minimum(
    stream: Stream, options: Options, objective: Objective, start: Point, tolerance: float
) -> tuple[Estimate, Curvature]:
    """The last step's regression, and the curvature there. `tolerance` is in scales."""
    if objective.exact:
        working = stream.then(partial(objective.working_rows, start))
        estimate = with_users_sample(least_squares_step(working, options, None)).estimate
        return estimate, objective.curvature(estimate)
    curvatures, moves, losses = [], [np.inf], []

    def newton_step(working: Stream, options: Options, point: Point) -> Step:
        step = with_users_sample(least_squares_step(working, options, None))
        solution = step.estimate.solution
        curvatures.append(objective.curvature(step.estimate))
        here = point.about(solution.shift).residual
        move = solution.r @ (here - solution.residual_combination)
        sizes, axes = np.linalg.eigh(curvatures[-1].matrix)
        longer = axes / np.where(sizes > 1e-3, sizes, 1) @ axes.T @ move
        reached = Point(here - longer @ solution.basis, solution.shift)
        moves.append(float(lengths(move)))
        totals = step.totals
        losses.append(totals.loss)
        if moves[-1] < 1e-3 * objective.scale * totals.working_weight**0.5:
            # So near the minimum, a rise is only the rounding of a very close fit's residuals.
            totals = totals._replace(loss=min(losses))
        return step._replace(predictor=reached, length=moves[-1], totals=totals)

    def confirm(point: Point, step: Step, is_short: bool) -> bool:
        """The loop allows for an offset's rounding, which is no excuse while steps still shrink."""
        within = step.length <= tolerance * step.totals.working_weight**0.5
        return is_short and (within or step.length > moves[-2] / 2)

    weigh, tolerance = WeighRows(objective.working_rows), tolerance * objective.scale
    last = reweighted(
        stream, options, weigh, start, solve=newton_step, confirm=confirm, tolerance=tolerance
    )
    return last.estimate, curvatures[-1]


def curvature_power(curvature: np.ndarray, power: float) -> np.ndarray:
    """H to a power.

    Huber's loss can be flat in a direction, as between the only two rows of a level. The weights
    then stand in for ψ', which gives an error about as large as the flat stretch.
    """
    sizes, axes = np.linalg.eigh(curvature)
    return axes * np.where(sizes > 1e-6, sizes, 1) ** power @ axes.T


def with_own_bread(solution: Solution, curvature: np.ndarray) -> Solution:
    """Puts H⁻¹ on each side of the meat, for coefficients and for predictions."""
    forward, inverse = curvature_power(curvature, 1), curvature_power(curvature, -1)
    constant = None if solution.constant is None else forward @ solution.constant
    return replace(
        solution,
        bread_factor=solution.bread_factor @ inverse,
        basis=inverse @ solution.basis,
        r=forward @ solution.r,
        constant=None if constant is None else constant / lengths(constant),
    )

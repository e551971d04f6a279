"""Iteratively reweighted least squares: the one loop behind logistic, Poisson and robust fits.

At the linear predictor η, each row has a working weight w and a working residual r. A step is the
regression of η + r on the predictors with weights w, which is Newton's step for a likelihood. At
the end Σ w r x = 0, so the last regression holds the fit's own bread and scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fitline.design.design import Design
from fitline.design.stream import Rows, Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import LeastSquares, estimate_from
from fitline.estimators.reduction import reduce_rows
from fitline.exceptions import DataError
from fitline.numerics.matrix import Matrix, OptionalArray, times
from fitline.numerics.triangular import EPSILON, lengths
from fitline.options import Options

MOST_STEPS = 200  # halved ones included
TOLERANCE = 1e-9  # of the last step's root mean square change in η
LOSS_ROUNDING = 1e-9  # a smaller share of the loss is no evidence that it rose


class NoConvergence(DataError):
    """The loop found no minimum."""


class WorkingValues(NamedTuple):
    """Each row's part in a step, before the user's weights."""

    weights: np.ndarray
    residuals: np.ndarray
    losses: np.ndarray
    fitted: np.ndarray  # on the response's scale


# From the response and η, offsets included.
Weigh = Callable[[np.ndarray, np.ndarray], WorkingValues]


class WeighRows(NamedTuple):
    """Stands for a `Weigh` that needs more of a row than η, such as its precision weight."""

    working_rows: Callable[[Any, Rows], Rows]  # from the Position and the rows


class Position(Protocol):
    """Where the loop stands. It is sent to workers, so it must not hold the data."""

    def __call__(self, rows: Rows) -> np.ndarray:
        """η without the offsets."""

    def towards(self, other: Self, share: float) -> Self:
        """The point this share of the way to another."""


@dataclass(frozen=True)
class Linear:
    """η = (A - shift) · combination, which is zero for the last column of A, the response."""

    combination: np.ndarray
    shift: np.ndarray

    @staticmethod
    def of(estimate: Estimate) -> "Linear":
        solution = estimate.solution
        combination = -solution.residual_combination
        combination[0] += solution.shift[-1]
        combination[-1] = 0
        return Linear(combination, solution.shift)

    def __call__(self, rows: Rows) -> np.ndarray:
        predictors = Matrix(rows.designed.pieces[:-1])
        return predictors.combine(self.combination[None, :-1], self.shift[:-1])[0]

    def about(self, shift: np.ndarray) -> np.ndarray:
        """The combination that gives the same η from columns with another shift."""
        moved = self.combination.copy()
        moved[0] += self.combination @ (shift - self.shift)
        return moved

    def minus(self, other: "Linear") -> "Linear":
        return Linear(self.combination - other.about(self.shift), self.shift)

    def towards(self, other: "Linear", share: float) -> "Linear":
        return Linear(self.combination - share * self.minus(other).combination, self.shift)


class StepTotals(NamedTuple):
    """Sums over the rows, at the point from which a step was taken."""

    loss: float
    weight: float  # of the user's weights
    working_weight: float  # of the user's times the working ones
    lightest: list[float]  # the least of those products in each block

    @staticmethod
    def of(rows: Rows) -> "StepTotals":
        weights, losses, both = rows.weights, rows.losses, rows.all_weights
        assert losses is not None and both is not None
        weight = len(losses) if weights is None else weights.sum()
        return StepTotals(float(times(weights, losses).sum()), weight, both.sum(), [both.min()])


class Step(NamedTuple):
    estimate: Estimate  # least squares on the working rows
    predictor: Any  # the Position that it leads to
    length: float  # √Σ w (change in η)²; infinite in a first step without a start
    totals: StepTotals
    noise: float = 0.0  # the part of the length that may be the error of the step's own solver


# From the working rows, the options and the Position that they were weighed at (or None).
Solve = Callable[[Stream, Options, Any], Step]
# Given where a step began, the step and whether it was short, says whether the loop may stop.
Confirm = Callable[[Any, Step, bool], bool]


def least_squares_step(working: Stream, options: Options, start: Linear | None) -> Step:
    """The regression on the formula's own columns, usually in one pass."""
    reduction = reduce_rows(working, working.design.intercept, beside=_totals)
    estimate = estimate_from(reduction, options, LeastSquares())
    reached, length = Linear.of(estimate), np.inf
    if start is not None:
        length = float(lengths(estimate.solution.r @ reached.minus(start).combination))
    return Step(estimate, reached, length, reduction.moments.beside)


def _totals(rows: Rows, shift: np.ndarray) -> StepTotals:
    return StepTotals.of(rows)


def reweighted(
    stream: Stream,
    options: Options,
    weigh: Weigh | WeighRows,
    start: Position | None = None,
    *,
    guess: Callable[[np.ndarray], np.ndarray] = np.asarray,
    solve: Solve = least_squares_step,
    confirm: Confirm = lambda start, step, is_short: is_short,
    tolerance: float = TOLERANCE,
    most_steps: int = MOST_STEPS,
) -> Step:
    """The last step to the minimum of the loss. Its estimate awaits the caller's own estimator.

    Without a `start`, η is first `guess(response)`. A step that raises the loss is halved. The
    loop ends when a whole step changes η by no more than `tolerance`, in root mean square.
    """
    if not isinstance(weigh, WeighRows):
        weigh = WeighRows(partial(_working_rows, stream.design, weigh, guess))
    point, accepted, lowest = start, None, np.inf
    for _ in range(most_steps):
        working = stream.then(partial(weigh.working_rows, point))
        try:
            step = solve(working, options, point)
        except DataError:
            if accepted is None:
                raise
            step = None  # the rows were sound a step ago, so this one overflowed
        if step is None or not step.totals.loss <= lowest + LOSS_ROUNDING * _size(step, lowest):
            if accepted is None or point is None:
                break
            point = accepted.towards(point, 0.5)
            continue
        if point is not None:
            if confirm(point, step, _is_short(step, tolerance)):
                return with_users_sample(step)
            accepted, lowest = point, step.totals.loss
        point = step.predictor
    raise NoConvergence(
        f"The fit of `{stream.design.formula.response.text}` did not converge, so there is no "
        "result. Look for extreme values, and for terms that nearly repeat each other."
    )


def _size(step: Step, loss: float) -> float:
    """A loss near zero is a difference of terms about as large as the working weights."""
    return abs(loss) + 1e-4 * min(step.totals.working_weight, abs(loss) * 1e20)


def _is_short(step: Step, tolerance: float) -> bool:
    """Whether the step is within the tolerance, or within the rounding error of η."""
    solution, source = step.estimate.solution, step.estimate.source
    root_weight = step.totals.working_weight**0.5
    rounding = 8 * EPSILON * abs(solution.shift[-1]) * root_weight
    rounding += 8 * (source.row_error if source else 0) * float(lengths(solution.effects))
    return step.length <= tolerance * root_weight + rounding + step.noise


def with_users_sample(step: Step) -> Step:
    """The regression counted the working weights in its sample."""
    sample, weight = step.estimate.sample, float(step.totals.weight)
    n = round(weight) if sample.weight_type == "frequency" else sample.rows
    sample = replace(sample, n=n, weight_total=weight if sample.weight_type else n)
    return step._replace(estimate=replace(step.estimate, sample=sample))


def offsets_of(design: Design, rows: Rows) -> OptionalArray:
    return np.asarray(design.offset(rows.kept), float) if design.formula.offsets else None


def _working_rows(
    design: Design,
    weigh: Weigh,
    guess: Callable[[np.ndarray], np.ndarray],
    point: Position | None,
    rows: Rows,
) -> Rows:
    response, offsets = np.asarray(rows.response, float), offsets_of(design, rows)
    if point is None:
        whole = guess(response)
        linear = whole if offsets is None else whole - offsets
    else:
        linear = point(rows)
        whole = linear if offsets is None else linear + offsets
    found = weigh(response, whole)
    return replace(
        rows,
        matrix=Matrix([*rows.matrix.pieces[:-1], linear + found.residuals]),
        working=found.weights,
        losses=found.losses,
        fitted=found.fitted,
    )

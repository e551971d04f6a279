"""A penalised fit to a stream of rows, at the cheapest precision that keeps its digits."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from fitline.design.design import Design
from fitline.design.folds import Folds, choose_folds
from fitline.design.stream import Stream
from fitline.engine.threads import single_blas
from fitline.estimators.estimate import Sample, Solution
from fitline.estimators.least_squares import sample_of, solve
from fitline.estimators.moments import Moments, constant_terms
from fitline.estimators.penalised.cross_validation import Validation, cross_validate
from fitline.estimators.penalised.gathering import Gathered, gather, hold
from fitline.estimators.penalised.penalty import Penalty
from fitline.estimators.penalised.solvers.quadratic import Explicit
from fitline.estimators.penalised.standardised import Standardised, from_factor
from fitline.estimators.reduction import reduce_rows
from fitline.exceptions import from_rows
from fitline.notes import Note, Topic
from fitline.options import Options
from fitline.wording import quoted


@dataclass(frozen=True)
class Solved:
    """The standardised problem and its solution, from which later results are computed."""

    stream: Stream
    problem: Standardised
    beta: np.ndarray


@dataclass(frozen=True)
class PenalisedEstimate:
    design: Design
    sample: Sample
    penalty: Penalty
    alpha: float
    alpha_max: float
    shift: np.ndarray
    residual_combination: np.ndarray  # its product with A - shift is the residual
    sizes: np.ndarray  # the standard deviations of the terms and the response
    validation: Validation | None
    notes: tuple[Note, ...]
    source: Solved | None = None

    @property
    def solved(self) -> Solved:
        return from_rows(self.source)

    @property
    def cv_rmse(self) -> float:
        """The held-out error at the chosen alpha; NaN if alpha was given."""
        if (found := self.validation) is None:
            return np.nan
        return found.unit * float(found.errors[found.alphas == self.alpha][0]) ** 0.5


def coefficients(combinations: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The intercept and slopes in the user's units, from each residual combination (-b, 1)."""
    coef = 0.0 - combinations[..., :-1]
    coef[..., 0] = 0.0 - constant_terms(combinations, shift)
    return coef


def small_steps(problem: Standardised) -> AbstractContextManager[None]:
    """Holds BLAS to one thread where its many small calls would only wait for the others."""
    return single_blas.held() if 20 < len(problem.sizes) < 500 else nullcontext()


def penalised(stream: Stream, penalty: Penalty, options: Options) -> PenalisedEstimate:
    design, alpha, validation = stream.design, options.alpha, None
    folds = choose_folds(stream.reader, options) if alpha is None else None
    gathered = gather(stream, folds)
    moments = gathered.moments
    problem = gathered.total.standardised(moments.shift, design.intercept)
    notes = moments.dropped.notes(options.where)
    if alpha is None:
        alphas = penalty.grid(problem, moments.rows < design.width)
        with small_steps(problem):
            validation = cross_validate(
                gathered.splits(), penalty, alphas, moments.shift, design.intercept, problem.unit
            )
        alpha = float(alphas[validation.choice(options.rule)])
        notes.append(_validation_note(validation, folds, options.rule))
    if (beta := penalty.attempt(problem, alpha)) is None:
        problem, beta = _carefully(gathered, problem, penalty, alpha)
    if constant := [design.names[j + 1] for j in np.flatnonzero(problem.sizes[:-1] == 0)]:
        text = f"Constant in the fitted rows, and so set to 0: {quoted(constant, most=30)}."
        notes.append(Note(Topic.LEFT_OUT_TERMS, text))
    return PenalisedEstimate(
        design,
        sample_of(moments, options),
        penalty,
        alpha,
        penalty.alpha_max(problem),
        moments.shift,
        problem.residual_combinations(beta),
        problem.sizes,
        validation,
        tuple(notes),
        Solved(moments.stream, problem, beta),
    )


def _validation_note(validation: Validation, folds: Folds | None, rule: str) -> Note:
    aim = "the least error" if rule == "min" else "an error within one standard error of the least"
    return Note(
        Topic.METHOD,
        f"alpha was chosen for {aim} in {validation.folds}-fold cross-validation, with folds "
        f"{folds and folds.manner}.",
    )


def _carefully(
    gathered: Gathered, problem: Standardised, penalty: Penalty, alpha: float
) -> tuple[Standardised, np.ndarray]:
    """Solves again from the rows or their triangular factor, in place of cross-products."""
    moments = gathered.moments
    stream, intercept = moments.stream, moments.stream.design.intercept
    if moments.rows >= stream.design.model_width:
        problem, solution = _factored(moments, intercept)
        if not (alpha or penalty.positive):
            return problem, _shortest(solution, problem, penalty)
        return problem, penalty.minimise(problem, alpha).beta
    if not isinstance(problem.loss, Explicit):
        problem = hold(stream).total.standardised(moments.shift, intercept)
    problem = carefully(problem)
    return problem, penalty.minimise(problem, alpha).beta


def carefully(problem: Standardised) -> Standardised:
    """A problem that holds its rows, set to be solved by QR."""
    assert isinstance(problem.loss, Explicit)
    return replace(problem, loss=Explicit(problem.loss.columns, problem.loss.target, careful=True))


def _factored(moments: Moments, intercept: bool) -> tuple[Standardised, Solution]:
    """Below its first row, the triangular factor of [1 X y] is that of the centred columns."""
    reduction = reduce_rows(moments.stream, intercept)
    r, weight = reduction.triangle.r, moments.weight_total
    means = r[0, 1:] / r[0, 0] if intercept else np.zeros(len(r) - 1)
    means += (reduction.moments.shift - moments.shift)[1:]
    problem = from_factor(r[1:, 1:].T / weight**0.5, weight, means, moments.shift, careful=True)
    return problem, solve(reduction.triangle, moments.shift, None, reduction.precision)[0]


def _shortest(solution: Solution, problem: Standardised, penalty: Penalty) -> np.ndarray:
    """Of the least-squares solutions, the one that ridge tends to as alpha falls to 0."""
    sizes, costs = problem.sizes[:-1], penalty.costs(problem)
    beta = -solution.residual_combination[1:-1] * sizes / problem.unit
    dependent = np.setdiff1d(np.arange(len(beta)), solution.columns - 1)
    free = solution.dependencies[sizes[dependent] > 0, 1:-1] * sizes
    if not len(free):
        return beta
    free /= np.abs(free * costs).max(axis=1, keepdims=True)
    move = np.linalg.lstsq((free * costs).T, beta * costs)[0] @ free
    # A dependency that holds only to rounding cannot be followed far without spoiling the fit.
    return beta - move if abs(move @ problem.loss.times(move)) < 1e-12 else beta

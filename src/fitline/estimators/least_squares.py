"""Ordinary and weighted least squares, read off the triangular factor of [X y]."""

from dataclasses import dataclass, replace
from math import hypot, log, pi
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.stream import Stream
from fitline.estimators.contract import Estimator, Feature, Likelihood
from fitline.estimators.estimate import Estimate, FittedRows, Sample, Solution
from fitline.estimators.moments import Moments, constant_terms
from fitline.estimators.reduction import Reduction, reduce_rows
from fitline.estimators.residuals import Residuals
from fitline.exceptions import DataError
from fitline.notes import Note, Topic
from fitline.numerics.extended import Extended, rounded
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.triangular import Triangle, lengths
from fitline.options import Options
from fitline.wording import quoted

ROW_TOLERANCE = 1e-11  # rows whose float64 residuals would be worse are taken in extended precision


@dataclass(frozen=True, eq=False)
class LeastSquares(Estimator):
    """Minimises Σ w (y - Xb)²."""

    name = "least_squares"
    features = frozenset(Feature)

    def title(self, estimate: Estimate) -> str:
        return "Weighted least squares" if estimate.sample.weight_type else "Ordinary least squares"

    def covariance_terms(self) -> tuple[float, int]:
        """log|Ω| for a model of the errors beyond their weights, and its estimated parameters."""
        return 0.0, 0

    def block_likelihood(self, block: Residuals) -> float:
        """Σ log w over precision weights."""
        weights = block.rows.weights
        return 0.0 if weights is None or block.counts is not None else float(np.log(weights).sum())

    def likelihood(self, estimate: Estimate, total: float) -> Likelihood | None:
        """log L = -(n log(2π RSS/n) + n + log|Ω|)/2. As in R, σ counts as a parameter."""
        if estimate.sample.weight_type == "sampling" or not estimate.sigma > 0:
            return None
        n, (log_determinant, parameters) = estimate.sample.n, self.covariance_terms()
        log_variance = 2 * log(estimate.solution.residual_length) - log(n)
        value = -(n * (log(2 * pi) + log_variance + 1) + log_determinant - total) / 2
        return Likelihood(value, estimate.n_parameters + 1 + parameters)


def least_squares(stream: Stream, options: Options, noise: OptionalArray = None) -> Estimate:
    reduction = reduce_rows(stream, stream.design.intercept, noise=noise)
    return estimate_from(reduction, options, LeastSquares())


def estimate_from(reduction: Reduction, options: Options, estimator: Estimator) -> Estimate:
    moments, triangle = reduction.moments, reduction.triangle
    stream, design = moments.stream, moments.stream.design
    with np.errstate(all="ignore"):  # a coefficient that overflows is refused below
        solution, combinations = solve(
            triangle, moments.shift, _constant(reduction), reduction.precision
        )
    if isinstance(combinations, Extended) and reduction.row_error > ROW_TOLERANCE:
        stream = replace(stream, exact=True)
    source = FittedRows(
        stream,
        combinations if stream.exact else rounded(combinations),
        moments.shift,
        reduction.row_error,
    )
    return finish(estimator, design, solution, reduction.moments, reduction.noise, options, source)


def solve(
    triangle: Triangle, shift: np.ndarray, constant: OptionalArray, precision: str
) -> tuple[Solution, Any]:
    """b = R⁻¹Qᵀy, and the combinations that give Z and the residual at the triangle's precision.

    The last column of R⁻¹ is proportional to (-b, 1). Shifting columns by s changes only the
    intercept, so a combination c of the shifted columns has the constant term c₀ - s·c.
    """
    independent, inverse = triangle.independent[:-1], triangle.inverse.T
    columns, dependent = independent.nonzero()[0], (~independent[1:]).nonzero()[0] + 1
    combinations = inverse[[*columns.tolist(), -1]]
    combinations[-1] = combinations[-1] / combinations[-1, -1]
    plain = rounded(combinations)
    unshifted = plain.take(columns, axis=1)
    if independent[0]:
        unshifted[:, 0] = rounded(constant_terms(combinations, shift))

    r = triangle.r.take(columns, axis=0)
    residual_length, effects = float(triangle.r[-1, -1]), r[:, -1]
    explained = effects if constant is None else effects - constant * (constant @ effects)
    total_length = hypot(*explained.tolist(), residual_length)
    mean_length = shift[-1] * triangle.r[0, 0]  # of the part of y that the shift took out
    if not residual_length and total_length <= 1e-14 * hypot(*effects, mean_length):
        total_length = 0.0  # the response is constant, but for rounding
    solution = Solution(
        columns=columns,
        coef=0.0 - unshifted[-1],
        bread_factor=unshifted[:-1].T,
        shift=shift,
        basis=plain[:-1],
        r=r,
        residual_combination=plain[-1],
        dependencies=rounded(inverse).take(dependent, axis=0),
        constant=constant,
        residual_length=residual_length,
        total_length=total_length,
        precision=precision,
    )
    return solution, combinations


def _constant(reduction: Reduction) -> OptionalArray:
    """The unit vector Zᵀ1 / |1|, if the predictors span a constant, by an intercept or not."""
    moments, kept = reduction.moments, reduction.triangle.independent[:-1]
    if kept[0]:
        return (kept.nonzero()[0] == 0).astype(float)
    sums = moments.products[0] / np.sqrt(moments.products[0, 0]) / moments.units
    direction = (sums @ rounded(reduction.triangle.inverse))[:-1][kept]
    return direction / lengths(direction) if direction @ direction > 1 - 1e-12 else None


def finish(
    estimator: Estimator,
    design: Design,
    solution: Solution,
    moments: Moments,
    noise: np.ndarray,
    options: Options,
    source: FittedRows | None,
) -> Estimate:
    """Counts the rows, and notes what was dropped or left out."""
    if not np.isfinite(solution.coef).all():
        raise DataError("A coefficient is too large to represent. Rescale the columns.")
    sample = sample_of(moments, options)
    notes = [*moments.dropped.notes(options.where), *_dependency_notes(design, solution, noise)]
    solution = _without_noise(solution, noise)
    return Estimate(estimator, design, solution, sample, tuple(notes), source=source)


def _without_noise(solution: Solution, noise: np.ndarray) -> Solution:
    """Zeros a column that is only rounding error, as one that effects absorb is.

    A regression on some of the columns would otherwise take it for a variable.
    """
    if not len(solution.dependencies):
        return solution
    is_real = lengths(solution.r) > noise
    is_real[[*solution.columns, -1]] = True
    return replace(solution, r=solution.r * is_real)


def sample_of(moments: Moments, options: Options) -> Sample:
    weight_type = options.weight_type if options.weights else None
    n = round(moments.weight_total) if weight_type == "frequency" else moments.rows
    return Sample(
        n,
        moments.rows,
        moments.dropped.unusable,
        moments.row_checksum,
        weight_type,
        moments.weight_total if weight_type else n,
    )


def _dependency_notes(design: Design, solution: Solution, noise: np.ndarray) -> list[Note]:
    if not len(solution.dependencies):
        return []
    sizes, notes, constant_names = lengths(solution.r), [], []
    for relation in solution.dependencies:
        column = int(np.flatnonzero(relation)[-1])
        shares = np.abs(relation * sizes / relation[column])[1:column]
        sources = [
            design.names[j + 1]
            for j in np.flatnonzero(shares > 1e-7 * sizes[column] + noise[column])
        ]
        if design.formula.absorbed and not sources:
            notes.append(
                f"`{design.names[column]}` is left out: the absorbed effects account for all of it."
            )
        elif sources:
            also = ["the absorbed effects"] if design.formula.absorbed else []
            notes.append(
                f"`{design.names[column]}` is left out: it is a linear combination of "
                f"{' with '.join([quoted(sources), *also])}, so its effect cannot be told from "
                "theirs."
            )
        else:
            constant_names.append(design.names[column])
    if constant_names:
        notes.append(
            f"Left out, as constant in the fitted rows: {quoted(constant_names, most=30)}."
        )
    return [Note(Topic.LEFT_OUT_TERMS, text) for text in notes]


def degenerate_notes(estimate: Estimate) -> list[Note]:
    """What the reader must know when nothing is left to explain, or R² is not the usual one."""
    solution, response = estimate.solution, estimate.design.formula.response.text
    notes = []
    if estimate.estimator.known_sigma:
        return []
    if any(note.topic == Topic.DEGENERATE_FIT for note in estimate.notes):
        return []  # the estimator has said it in its own terms
    if estimate.df_resid <= 0 and not estimate.exact:
        notes.append(
            "Counting every absorbed level leaves 0 residual degrees of freedom, so errors are "
            "undefined. Leave out any effect that repeats another."
        )
    elif estimate.df_resid <= 0:
        notes.append(
            "There are 0 residual degrees of freedom: the fit passes through every row, and its "
            "errors and p-values are undefined."
        )
    elif solution.total_length == 0:
        notes.append(
            f"`{response}` is constant, so there is nothing to explain: R², F and p-values are "
            "undefined."
        )
    elif estimate.exact:
        notes.append(
            f"The fit is exact: the terms reproduce `{response}` to rounding error, so errors are "
            "zero and p-values are undefined."
        )
    found = [Note(Topic.DEGENERATE_FIT, text) for text in notes]
    if solution.constant is None and not estimate.absorbed and estimate.supports(Feature.R_SQUARED):
        uncentred = (
            "There is no intercept, so R² is uncentred: it compares the fit with zero, not with "
            "the mean."
        )
        found.append(Note(Topic.METHOD, uncentred))
    return found

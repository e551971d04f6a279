"""Quantile regression as an `Estimate`.

The covariance is H⁻¹ (Σ s sᵀ) H⁻¹, with scores s = w (q - 1[e < 0]) x and the bread H of `density`.
Later passes see rows whose last column is the score's factor, so every kind of meat is the usual
one. H enters through the solution's basis and bread alone.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.estimators.contract import Estimator, Feature, Figure
from fitline.estimators.estimate import Estimate, FittedRows, Solution
from fitline.estimators.least_squares import least_squares
from fitline.estimators.moments import constant_terms
from fitline.estimators.quantile.density import Kernel, Misses, ResidualSums, Scales, histogram
from fitline.estimators.quantile.pooling import Minimiser, Problem, minimise
from fitline.estimators.quantile.simplex import check_loss
from fitline.exceptions import DataError, FitlineError
from fitline.notes import Note, Topic
from fitline.numerics.extended import extended, rounded
from fitline.numerics.matrix import Matrix, times
from fitline.numerics.triangular import cholesky, lengths
from fitline.options import Options
from fitline.wording import counted

FEWEST_BEYOND = 5  # rows expected beyond the quantile, for each coefficient
NOTHING = 1e-26  # a term this small beside the others is what extended precision leaves of zero
_REASONS = {
    Feature.R_SQUARED: "it minimises the check loss, not squares. See `stats.pseudo_r2`",
    Feature.ANOVA: "it minimises the check loss, so sums of squares do not add up. Use `test`",
    Feature.NESTED_TEST: "it minimises the check loss, not squares. Use `test` on the larger fit",
    Feature.ROW_INTERVALS: "it describes one quantile. Fit a low and a high one instead",
}


@dataclass(frozen=True, eq=False)
class Quantile(Estimator):
    """Minimises Σ w ρ(y - Xb), where ρ(e) = e (q - 1[e < 0]) is the check loss."""

    name = "quantile"
    saved_fields = {"q": "q", "loss": "loss", "null_loss": "null_loss", "unique": "unique"}
    classical_is_floor = True

    q: float
    loss: float  # the mean check loss
    null_loss: float  # the same for the best constant, or for zero if the terms span no constant
    unique: bool

    def title(self, estimate: Estimate) -> str:
        return "Median regression" if self.q == 0.5 else f"Quantile regression at q = {self.q:.10g}"

    @property
    def centre(self) -> str:
        return "median" if self.q == 0.5 else f"{self.q:.10g} quantile"

    def why_not(self, feature: Feature) -> str:
        return _REASONS.get(feature, "a quantile fit minimises the check loss, not squares")

    @property
    def pseudo_r2(self) -> float:
        """Koenker and Machado's (1999) share of the loss that the terms remove."""
        return max(1 - self.loss / self.null_loss, 0.0)

    def figures(self, estimate: Estimate) -> list[Figure]:
        return [
            Figure("q", self.q),
            Figure("pseudo_r2", self.pseudo_r2, "pseudo-R²"),
            Figure("check_loss", self.loss, "check loss"),
        ]


def quantile_regression(stream: Stream, options: Options) -> Estimate:
    _require_plain_terms(stream)
    start = least_squares(stream, options)  # finds the dependent columns and a well-scaled basis
    if not start.solution.total_length:
        raise DataError(
            f"`{stream.design.formula.response.text}` is constant, so all its quantiles are the "
            "same and there is nothing to fit."
        )
    if not len(start.solution.coef):
        raise FitlineError("A quantile fit needs an intercept or a term that is not all zeros.")
    assert start.source
    stream, sample, q = start.stream, start.sample, options.q
    basis = start.source.combinations[:-1] * sample.weight_total**0.5
    problem = Problem(q, basis, start.solution.shift, sample.rows, sample.weight_total)
    minimum = minimise(stream, problem, stream.design.intercept)
    misses, null_misses = _misses(start, minimum), _null_misses(start, problem)
    is_counted, plain_basis = sample.weight_type == "frequency", start.solution.basis

    def step(rows: Rows) -> tuple[ResidualSums, float]:
        null_loss = times(rows.weights, check_loss(null_misses(rows), q)).sum()
        z = rows.matrix.combine(plain_basis, minimum.shift)
        return ResidualSums.of(misses(rows), z, rows.weights, is_counted, q), null_loss

    totals, null_loss = stream.fold(Reducer(step))
    losses = totals.loss / sample.weight_total, float(null_loss / sample.weight_total)
    estimator = Quantile(q, *losses, minimum.unique)
    solution, source = _sandwich(
        start, _located(start.solution, minimum, _sizes(start)), misses, totals, q
    )
    notes = (*start.notes, *_notes(start, estimator, totals))
    return replace(start, estimator=estimator, solution=solution, source=source, notes=notes)


def _require_plain_terms(stream: Stream) -> None:
    formula = stream.design.formula
    if formula.absorbed:
        raise FitlineError(
            "Quantile regression cannot absorb effects: subtracting a level's mean does not remove "
            "it from a quantile. Write the effect as a term, as in `y ~ x + C(firm)`."
        )
    if formula.endogenous:
        raise FitlineError(
            "Quantile regression cannot take instruments: two stages hold only for means. Use ols."
        )


def _sizes(start: Estimate) -> np.ndarray:
    """The root mean square of each shifted column."""
    return lengths(start.solution.r) / start.sample.weight_total**0.5


def _misses(start: Estimate, minimum: Minimiser) -> Misses:
    combination = rounded(minimum.residual_combination)
    if not start.stream.exact:
        typical = float(np.abs(combination[:-1]) @ _sizes(start)[:-1])
        return Misses(combination, minimum.shift, typical)
    # In extended precision, terms that cancel leave no rounding behind.
    fitted = float(lengths(start.solution.r[:, :-1] @ combination[:-1]))
    typical = fitted / start.sample.weight_total**0.5
    return Misses(minimum.residual_combination, minimum.shift, typical)


def _null_misses(start: Estimate, problem: Problem) -> Misses:
    """The residuals from the response's own quantile, or from zero if no constant is spanned."""
    columns = np.eye(len(problem.shift))
    if start.solution.constant is None:
        return Misses(columns[-1], 0 * problem.shift, 0.0)
    alone = replace(problem, basis=np.eye(1, 2), shift=np.array([0, problem.shift[-1]]))
    minimum = minimise(start.stream.then(_response_alone), alone, centred=True)
    combination = rounded(minimum.residual_combination) @ columns[[0, -1]]
    return Misses(combination, minimum.shift[-1] * columns[-1], 0.0)


def _response_alone(rows: Rows) -> Rows:
    return replace(rows, matrix=Matrix([rows.matrix.pieces[0], rows.matrix.pieces[-1]]))


def _located(start: Solution, minimum: Minimiser, sizes: np.ndarray) -> Solution:
    """The least-squares solution, moved to the minimum."""
    combination = rounded(minimum.residual_combination)
    coef = 0.0 - combination[start.columns]
    if start.columns[0] == 0:
        coef[0] = (
            0.0 - rounded(constant_terms(minimum.residual_combination[None], minimum.shift))[0]
        )
    terms = np.abs(coef) * (sizes + np.abs(minimum.shift))[start.columns]
    coef[terms < NOTHING * terms.max()] = 0
    r = np.column_stack([start.r[:, :-1], start.r[:, :-1] @ -combination[:-1]])
    return replace(start, coef=coef, shift=minimum.shift, residual_combination=combination, r=r)


def _sandwich(
    start: Estimate, solution: Solution, misses: Misses, totals: ResidualSums, q: float
) -> tuple[Solution, FittedRows]:
    """The solution with its bread, and the rows that give its scores.

    With G = Σ w² x xᵀ = CᵀC, the scores are taken in the orthonormal basis w x C⁻¹. So the meat is
    the identity when the rows' signs are independent, whatever the weights.
    """
    assert start.source
    sample, shift, fitted = start.sample, solution.shift, start.source
    basis, k = fitted.combinations[:-1], len(solution.coef)
    typical_weight = None
    if sample.weight_type in ("precision", "sampling"):
        typical_weight = sample.weight_total / sample.rows
    below, on, above = totals.sides
    scales, kernel = Scales.of(totals, solution.basis, shift), Kernel(1.0)

    def standardised(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        own = scales(rows)
        return misses(rows) / scales.typical / own, own

    if totals.loss:
        bins = start.stream.fold(
            Reducer(lambda rows: histogram(standardised(rows)[0], rows.weights))
        )
        kernel = Kernel.of(bins, _effective_rows(start, totals), k, q, _is_tied(start, totals))

    def step(rows: Rows) -> tuple[np.ndarray, Any]:
        weighted, (residuals, own) = (
            rows.matrix.combine(basis, shift, rows.root),
            standardised(rows),
        )
        z, leverage = Matrix(weighted), np.einsum("ij,ij->j", weighted, weighted)
        if typical_weight is None and rows.weights is not None:
            leverage /= rows.weights  # of one copy
        bread = z.cross_products(root=np.sqrt(kernel.heights(residuals, leverage) / own))
        if typical_weight is None or rows.weights is None:
            return bread, None
        return bread, z.cross_products(root=np.sqrt(rows.weights / typical_weight))

    bread, squares = start.stream.fold(Reducer(step))
    height = np.trace(bread) / k
    root = np.eye(k) if squares is None else cholesky(squares)
    from_scores = np.linalg.solve(bread / height, root.T)
    to_scores, sparsity = np.linalg.inv(from_scores), 0.0
    if totals.loss:
        sparsity = scales.typical * kernel.sparsity / height
    scores = below * (1 - q) ** 2 + on * _score_on_fit(q) ** 2 + above * q**2
    constant = None if solution.constant is None else to_scores @ solution.constant
    solution = replace(
        solution,
        bread_factor=solution.bread_factor @ from_scores,
        basis=from_scores.T @ solution.basis,
        r=to_scores @ solution.r,
        constant=None if constant is None else constant / lengths(constant),
        residual_length=float(sparsity * (scores * (typical_weight or 1)) ** 0.5),
    )
    combinations = fitted.combinations * 1.0
    if squares is not None:
        orthonormal = np.linalg.inv(root).T @ extended(basis)
        combinations[:-1] = orthonormal if start.stream.exact else rounded(orthonormal)
    combinations[-1] = np.eye(len(shift))[-1]
    stream = start.stream.then(partial(_scored, misses, q, sparsity, typical_weight))
    return solution, FittedRows(stream, combinations, np.append(shift[:-1], 0), 1e-14)


def _score_on_fit(q: float) -> float:
    """A row on the fit counts as on its thinner side, so that q and 1 - q are mirror images."""
    return q if q >= 0.5 else q - 1


def _scored(
    misses: Misses, q: float, sparsity: float, typical_weight: float | None, rows: Rows
) -> Rows:
    residuals = misses(rows)
    scores = sparsity * (q - (residuals < 0 if _score_on_fit(q) > 0 else residuals <= 0))
    working = None
    if typical_weight is not None and rows.weights is not None:
        working = rows.weights / typical_weight
        scores /= working
    matrix = Matrix([*rows.matrix.pieces[:-1], scores])
    return replace(rows, matrix=matrix, working=working, fitted=rows.response - residuals)


def _effective_rows(start: Estimate, totals: ResidualSums) -> float:
    """(Σw)²/Σw², unless the weights count rows."""
    if start.sample.weight_type == "frequency":
        return start.sample.n
    return start.sample.weight_total**2 / totals.squared_weights


def _is_tied(start: Estimate, totals: ResidualSums) -> bool:
    """Whether the fit passes through far more rows than it has coefficients to reach."""
    return bool(totals.sides[1] > max(3 * len(start.solution.coef), start.sample.n / 50))


def _notes(start: Estimate, estimator: Quantile, totals: ResidualSums) -> list[Note]:
    notes, q, k = [], estimator.q, len(start.solution.coef)
    if not estimator.unique:
        text = (
            "The minimiser is not unique: other coefficients give the same check loss. These lie "
            "midway between two extreme ones, as a median does between the two middle values."
        )
        notes.append(Note(Topic.METHOD, text))
    if not totals.loss:
        return notes
    if _is_tied(start, totals):
        text = (
            f"The fit passes through {totals.sides[1]:,.0f} of {counted(start.sample.n, 'row')}, "
            "because the response has ties. Its quantile moves in steps, so the errors, which "
            "smooth over them, are only a guide."
        )
        notes.append(Note(Topic.STANDARD_ERRORS, text))
    beyond = min(q, 1 - q) * _effective_rows(start, totals)
    if beyond < FEWEST_BEYOND * max(k, 2):
        text = (
            f"Too few rows lie beyond the {estimator.centre} to trust its errors: about "
            f"{beyond:.3g} are expected, and {FEWEST_BEYOND * max(k, 2)} are needed for "
            f"{counted(k, 'coefficient')}."
        )
        notes.append(Note(Topic.STANDARD_ERRORS, text))
    return notes

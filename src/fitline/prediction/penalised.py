"""How well a penalised model fits."""

from dataclasses import dataclass

import numpy as np

from fitline.design.stream import Rows
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.estimators.penalised.solvers.conjugate import Implicit
from fitline.estimators.penalised.standardised import reciprocals
from fitline.estimators.residuals import one_minus
from fitline.estimators.unchanged import Fingerprint, require_unchanged
from fitline.inference.statistics import NAN, ErrorSums, Stats, without_mape_of_logs
from fitline.numerics.matrix import Matrix, times
from fitline.prediction.intervals import column_ranges


@dataclass(frozen=True)
class Measures:
    """What one more pass over the fitted rows gives."""

    errors: dict[str, float]  # MAE, MSE, RMSE and MAPE
    columns: Range
    effective_df: float  # of the slopes
    loo_rmse: float


@dataclass(frozen=True)
class Smoother:
    """What gives a row's residual, in the response's deviations, and its leverage."""

    combinations: np.ndarray  # the residual, and then any z for which h = w |z|² / Σw
    shift: np.ndarray
    weight_total: float
    copies: bool  # whether the weights count rows, of which only one is left out
    has_leverage: bool

    def residuals(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """e and h."""
        combined = rows.matrix.combine(self.combinations, self.shift)
        e, z, weights = combined[0], combined[1:], None if self.copies else rows.weights
        return e, times(np.einsum("ij,ij->j", z, z), weights) / self.weight_total


def smoother_of(estimate: PenalisedEstimate, with_leverage: bool) -> tuple[Smoother, float]:
    """It comes with the effective df. A lasso's leverage is that of the terms it leaves in."""
    problem, beta, shift = estimate.solved.problem, estimate.solved.beta, estimate.shift
    combinations, effective_df = estimate.residual_combination[None] / problem.unit, NAN
    iterative = isinstance(problem.loss, Implicit)
    if estimate.penalty.l1_ratio or not iterative:
        basis, effective_df = estimate.penalty.smoother(problem, estimate.alpha, beta)
    if has_leverage := with_leverage and not iterative:
        slopes = basis * reciprocals(problem.sizes[:-1])
        whitening = np.column_stack([-slopes @ problem.means[:-1], slopes, np.zeros(len(slopes))])
        constant = np.eye(1, len(shift))[: int(estimate.design.intercept)]
        combinations = np.vstack([combinations, constant, whitening])
    copies = estimate.sample.weight_type == "frequency"
    return Smoother(combinations, shift, problem.weight, copies, has_leverage), effective_df


def measure(estimate: PenalisedEstimate) -> Measures:
    """Ridge's leave-one-out error in a row is e / (1 - h), with h from its own hat matrix."""
    solved, sample = estimate.solved, estimate.sample
    problem, beta, unit = solved.problem, solved.beta, solved.problem.unit
    smoother, effective_df = smoother_of(estimate, with_leverage=not estimate.penalty.l1_ratio)
    total = problem.weight

    def step(rows: Rows) -> tuple[ErrorSums, Range, float, int]:
        (e, leverage), weights = smoother.residuals(rows), rows.weights
        press = e / one_minus(leverage)
        left_out = press @ times(press, weights) if smoother.has_leverage else NAN
        ranges = column_ranges(Matrix(rows.matrix.pieces[:-1]))
        return ErrorSums.of(e, rows.response, weights), ranges, left_out, rows.kept.checksum()

    state = solved.stream.fold_some(Reducer(step))
    errors, ranges, left_out, checksum = state
    expected = (problem.sizes[-1] > 0) - beta @ (
        problem.loss.correlations + problem.loss.descent(beta)
    )
    slack = 1e-9 * problem.cancellation * (1 + np.abs(beta).sum()) ** 2
    squares = errors.squared / total if problem.sizes[-1] else expected
    fitted, found = Fingerprint(sample.row_checksum, expected), Fingerprint(checksum, squares)
    require_unchanged(solved.stream, fitted, found, slack)
    return Measures(errors.means(unit), ranges, effective_df, unit * float(left_out / total) ** 0.5)


def penalised_statistics(estimate: PenalisedEstimate, measures: Measures) -> Stats:
    figures = {
        "alpha": estimate.alpha,
        "l1_ratio": estimate.penalty.l1_ratio or 0.0,
        "effective_df": measures.effective_df,
        "n_nonzero": int(np.count_nonzero(estimate.residual_combination[1:-1])),
        "cv_rmse": estimate.cv_rmse,
        "loo_rmse": measures.loo_rmse,
    }
    sample, spread = estimate.sample, float(estimate.sizes[-1])
    return Stats(
        n=sample.n,
        n_dropped=sample.n_dropped,
        df_resid=sample.n - estimate.design.intercept - measures.effective_df,
        r2=1 - (measures.errors["rmse"] / spread) ** 2 if spread else NAN,
        figures=figures,
        **without_mape_of_logs(measures.errors, estimate.design.formula.response),
    )

"""Predictions at new rows, with their intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.design.design import Design, encode_known
from fitline.design.levels import Grouping
from fitline.design.screen import Kept
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.errors import FitlineError
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.inference.covariance import Covariance
from fitline.inference.spread import LOG_OF_BASE, Spread
from fitline.inference.statistics import typical_weight
from fitline.numerics.matrix import Matrix, Vector
from fitline.numerics.tails import t_critical
from fitline.numerics.triangular import lengths


@dataclass(frozen=True)
class Reach:
    """Where the fitted rows lie."""

    columns: Range  # of each predictor column that is not an indicator
    leverage: float  # the greatest, had its row weight 1
    loo_rmse: float


def column_ranges(matrix: Matrix) -> Range:
    """The range of each column that is not an indicator."""
    ranges = [Range.of(np.asarray(column, float)) for column in matrix.dense().pieces]
    return Range(np.array([r.low for r in ranges]), np.array([r.high for r in ranges]))


def outside(ranges: Range, matrix: Matrix) -> np.ndarray:
    """Which rows have a column beyond its range."""
    found = np.zeros(matrix.size, bool)
    margins = 1e-12 * (ranges.high - ranges.low)
    for column, low, high in zip(
        matrix.dense().pieces[1:],
        (ranges.low - margins)[1:],
        (ranges.high + margins)[1:],
        strict=False,
    ):
        found |= (column < low) | (column > high)
    return found


def learn_reach(estimate: Estimate) -> Reach:
    design = estimate.design

    def step(block: Residuals) -> tuple[Range, Range, float]:
        own, predictors = (
            np.einsum("ij,ij->j", block.z, block.z),
            design.predictors(block.rows.kept),
        )
        left_out = np.where(block.leverage < FULL_LEVERAGE, block.e / (1 - block.leverage), np.nan)
        if block.counts is not None:
            left_out = left_out * np.sqrt(block.counts)
        leverages = Range.of(own if block.root is None else own / block.root**2)
        return column_ranges(predictors), leverages, float(left_out @ left_out)

    columns, leverages, squares = estimate.fold(Reducer(step))
    # e/(1 - h) is the exact leave-one-out error only where the full leverage is known.
    known = (
        not design.formula.instruments
        and len(design.formula.absorbed) < 2
        and estimate.log_variance is None
    )
    loo_rmse = estimate.sigma * np.sqrt(squares / estimate.sample.weight_total) if known else np.nan
    return Reach(
        columns, np.inf if design.formula.instruments else float(leverages.high), float(loo_rmse)
    )


@dataclass(frozen=True)
class Predictor:
    """mean ± t √(zᵀMz σ²) for the mean, and ± t √((zᵀMz + v/w) σ²) for a new row of weight w."""

    estimate: Estimate
    covariance: Covariance
    reach: Reach
    spread: Spread
    level: float
    original_units: bool

    def __call__(self, kept: Kept, weights: Vector) -> dict[str, np.ndarray]:
        estimate, solution, width = (
            self.estimate,
            self.estimate.solution,
            self.estimate.design.model_width,
        )
        matrix = estimate.design.predictors(kept)
        extrapolated = outside(self.reach.columns, matrix)
        mean, matrix, codes = expected(estimate, kept, matrix)
        recipes = np.vstack([solution.basis, solution.dependencies])[:, :width]
        z, broken = np.split(matrix.combine(recipes, solution.shift[:width]), [len(solution.coef)])
        leverage = np.einsum("ij,ij->j", z, z)
        extrapolated |= leverage > self.reach.leverage * (1 + 1e-7)
        if len(broken):  # a row that breaks a relation among the fitted columns has no estimate
            usual = (
                np.abs(solution.dependencies)
                @ lengths(solution.r)
                / np.sqrt(estimate.sample.weight_total)
            )
            extrapolated |= (np.abs(broken) > 1e-6 * usual[:, None]).any(axis=0)

        of_mean = leverage if self.covariance.kind == "classical" else self.covariance.variances(z)
        of_row = self.spread.variances(z) / (
            typical_weight(estimate) if weights is None else weights
        )
        if estimate.log_variance is not None:
            of_row = of_row * np.exp(
                matrix.combine(estimate.log_variance[None, :width], solution.shift[:width])[0]
            )
        if estimate.absorbed:
            of_mean = of_mean + self.spread.variances(z) * estimate.absorbed.variance(codes)
            islands = [
                effect.islands.take(own)
                for effect, own in zip(estimate.absorbed.effects, codes, strict=True)
            ]
            extrapolated |= np.ptp(islands, axis=0) > 0
        margin = t_critical(self.level, self.covariance.df) * estimate.sigma
        near, far = margin * np.sqrt(of_mean), margin * np.sqrt(of_mean + of_row)
        columns = {
            "prediction": mean,
            "ci_low": mean - near,
            "ci_high": mean + near,
            "pi_low": mean - far,
            "pi_high": mean + far,
        }
        if self.original_units:
            # The limits of one row carry over as they are. A mean needs the smearing factor.
            lift = self.spread.smearing * of_row * typical_weight(estimate)
            columns = {
                name: unlogged(estimate.design, values, 0 if name.startswith("pi") else lift)
                for name, values in columns.items()
            }
        return columns | {"extrapolated": extrapolated}


def expected(
    estimate: Estimate, kept: Kept, matrix: Matrix
) -> tuple[np.ndarray, Matrix, list[np.ndarray]]:
    """The predictions, the predictors less any absorbed effects, and the rows' levels of those."""
    solution, width, codes = estimate.solution, estimate.design.model_width, []
    base = solution.shift[-1] + estimate.design.offset(kept)
    if estimate.absorbed:
        for effect in estimate.absorbed.effects:
            codes.append(_levels_of(effect.grouping, kept))
            base = base + effect.parts[-1].take(codes[-1])
        matrix = estimate.absorbed.removed_from(matrix, codes)
    return (
        base - matrix.combine(solution.misfit[None, :width], solution.shift[:width])[0],
        matrix,
        codes,
    )


def _levels_of(grouping: Grouping, kept: Kept) -> np.ndarray:
    for name, levels in zip(grouping.names, grouping.levels, strict=True):
        codes = encode_known(levels, kept.columns[name], name, kept)
    if grouping.pairs and (codes := grouping.encode(kept.columns)).min() < 0:
        raise FitlineError(
            f"Row {kept.numbers[codes.argmin()]} has a combination of `{grouping.name}` that the "
            "model was not fitted on."
        )
    return codes


def unlogged(design: Design, values: np.ndarray, lift: Any) -> np.ndarray:
    """Values of a logged response in its original units, multiplied by exp(lift)."""
    response = design.formula.response
    if response.operator not in LOG_OF_BASE:
        raise FitlineError(
            f"Original units apply to a logged response, and this one is `{response.text}`."
        )
    return (np.expm1 if response.operator == "log1p" else np.exp)(
        LOG_OF_BASE[response.operator] * values + lift
    )

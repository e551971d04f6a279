"""Predictions at new rows, with their intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.design.design import encode_known, unknown_combinations
from fitline.design.levels import Grouping
from fitline.design.screen import UsableRows
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.absorbing.cells import read_cells
from fitline.estimators.absorbing.effects import without_parts
from fitline.estimators.contract import LOG, MEAN, Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.formula.logarithms import Logarithm, undoable_logarithm
from fitline.inference.covariances.covariance import Covariance
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.numerics.tails import t_critical
from fitline.numerics.triangular import lengths
from fitline.prediction.shape import ErrorShape
from fitline.prediction.variance_function import VarianceFunction


@dataclass(frozen=True)
class TrainingRange:
    """Where the fitted rows lie."""

    columns: Range  # of each predictor column that is not an indicator
    leverage: float  # the greatest leverage that a fitted row would have with a weight of 1
    loo_rmse: float
    # Absorbed levels that no rows link lie in connected components with different numbers.
    components: tuple[np.ndarray, ...] = ()


def column_ranges(matrix: Matrix) -> Range:
    """The range of each column that is not an indicator."""
    ranges = [Range.of(np.asarray(column, float)) for column in matrix.dense().pieces]
    return Range(np.array([r.low for r in ranges]), np.array([r.high for r in ranges]))


def outside(ranges: Range, matrix: Matrix) -> np.ndarray:
    """Which rows have a column beyond its range."""
    found = np.zeros(matrix.size, bool)
    margins = 1e-12 * (ranges.high - ranges.low)
    lows, highs = ranges.low - margins, ranges.high + margins
    for column, low, high in zip(matrix.dense().pieces[1:], lows[1:], highs[1:], strict=False):
        found |= (column < low) | (column > high)
    return found


def learn_training_range(estimate: Estimate) -> TrainingRange:
    design, solution, plain = estimate.design, estimate.solution, estimate.supports(Feature.PLAIN)
    basis, shift = solution.basis, solution.shift

    def step(block: Residuals) -> tuple[Range, Range, float]:
        rows = block.rows
        predictors = design.predictors(rows.kept)
        if plain:
            own = block.own_leverage
            leverages = Range.of(own if block.root is None else own / block.root**2)
        else:  # as a new row would have it
            z = (rows.designed if rows.mixed else rows.matrix).combine(basis, shift)
            leverages = Range.of(np.einsum("ij,ij->j", z, z))
        left_out = block.e / block.one_minus_h
        squares = float(block.total(left_out**2))
        return column_ranges(predictors), leverages, squares

    columns, leverages, squares = estimate.fold(Reducer(step))
    loo_rmse = float(estimate.sigma * np.sqrt(squares / estimate.sample.weight_total))
    if not estimate.supports(Feature.LEAVE_ONE_OUT):
        loo_rmse = np.nan
    return TrainingRange(columns, float(leverages.high), loo_rmse, _components(estimate))


def _components(estimate: Estimate) -> tuple[np.ndarray, ...]:
    groupings = estimate.effect_groupings
    if len(groupings) < 2:
        return ()
    from fitline.numerics.absorbing import components

    cells = read_cells(estimate.stream.reader, groupings)
    return tuple(components(cells.codes, [len(grouping) for grouping in groupings]))


@dataclass(frozen=True)
class Predictor:
    """The columns of `predict`. The variance of the mean is σ² zᵀMz; a new row adds σ² v/w."""

    estimate: Estimate
    covariance: Covariance
    training_range: TrainingRange
    spread: VarianceFunction
    shape: ErrorShape | None  # None for normal errors
    level: float
    original_units: bool

    def __call__(self, kept: UsableRows, weights: OptionalArray) -> dict[str, np.ndarray]:
        estimate, typical = self.estimate, self.estimate.sample.typical_weight
        designed = estimate.design.predictors(kept)
        mean, matrix, codes = expected(estimate, kept, designed)
        z = in_basis(estimate, matrix)
        leverage = np.einsum("ij,ij->j", z, z)

        variances = self.error_variances(z, mean, matrix)
        # Each part is a squared margin, since the mean and the rows' spread have their own df.
        covariance, of_mean = self.covariance, self.covariance.margins(z, self.level) ** 2
        textbook = t_critical(self.level, covariance.df) ** 2
        of_rows = t_critical(self.level, estimate.df_resid) ** 2 if estimate.absorbed else textbook
        if estimate.absorbed:
            multiple = of_rows if covariance.is_adjusted else textbook
            placed = estimate.absorbed.place(kept, codes)
            of_mean = of_mean + multiple * variances * estimate.absorbed.variance(placed)
        own_variances = variances / (typical if weights is None else weights)
        of_row = of_rows * own_variances
        if not estimate.supports(Feature.ROW_INTERVALS):
            of_row = np.nan
        limits = with_limits(mean, estimate.sigma, of_mean, of_row)
        if self.shape:
            limits |= self._shaped_limits(self.shape, z, mean, of_mean, own_variances)
        columns = {name: estimate.estimator.link.mean(values) for name, values in limits.items()}
        if estimate.estimator.link is LOG and estimate.supports(Feature.ROW_INTERVALS):
            columns |= self._count_limits(columns["prediction"], of_mean, variances, weights)
        if self.original_units:
            columns = self._unlogged(columns, _lift(estimate, self.spread, variances, weights))
        beyond = outside(self.training_range.columns, designed) | (
            leverage > self.training_range.leverage * (1 + 1e-7)
        )
        if estimate.absorbed:
            beyond |= estimate.absorbed.beyond(kept, codes)
        return columns | {"extrapolated": beyond | self.undetermined(matrix, codes)}

    def error_variances(self, z: np.ndarray, linear: np.ndarray, matrix: Matrix) -> Any:
        return _error_variances(self.estimate, self.spread, z, linear, matrix)

    def _shaped_limits(
        self,
        shape: ErrorShape,
        z: np.ndarray,
        mean: np.ndarray,
        of_mean: np.ndarray,
        variances: Any,
    ) -> dict[str, np.ndarray]:
        """The residuals' shape holds a typical row's doubt about its mean. Any more is normal."""
        estimate = self.estimate
        square = t_critical(self.level, estimate.df_resid) ** 2
        held = np.minimum(of_mean / square, variances * estimate.n_parameters / estimate.df_resid)
        spread = estimate.sigma * np.sqrt(variances + held)
        margin = estimate.sigma * np.sqrt(np.maximum(of_mean - square * held, 0))
        return shape.limits(mean, self.spread.position(z, mean), spread, margin, self.level)

    def _count_limits(
        self, means: np.ndarray, of_mean: np.ndarray, variances: Any, weights: OptionalArray
    ) -> dict[str, np.ndarray]:
        """A row's variance is σ² v μ/w, and the doubt about η adds μ² times its own."""
        estimate, normal = self.estimate, t_critical(self.level, np.inf)
        weight = estimate.sample.typical_weight if weights is None else weights
        # A spread that was learned from few rows is itself in doubt.
        widening = t_critical(self.level, estimate.df_resid or np.inf) / normal
        of_row = widening**2 * variances / (weight * np.maximum(means, 1e-300))
        relative = estimate.sigma**2 * (of_row + of_mean / normal**2)
        from fitline.prediction.counts import count_limits

        low, high = count_limits(means, relative, (1 - self.level) / 2, estimate.estimator.counts)
        return {"pi_low": low, "pi_high": high}

    def _unlogged(self, columns: dict[str, np.ndarray], lift: Any) -> dict[str, np.ndarray]:
        logarithm = undoable_logarithm(self.estimate.design.formula.response)
        of_mean = self.estimate.estimator.centre == MEAN
        if of_mean and self.estimate.sigma > 0 and not self.spread.smearing:
            raise FitlineError(
                "This model was saved without the smearing factor that original units need. "
                "Fit it again."
            )
        return unlogged(logarithm, columns | self._smeared_limits(columns, lift, logarithm), lift)

    def _smeared_limits(
        self, columns: dict[str, np.ndarray], lift: Any, logarithm: Logarithm
    ) -> dict[str, np.ndarray]:
        """The limits of the mean, widened because its smearing factor is an estimate too."""
        estimate, mean = self.estimate, columns["prediction"]
        modelled = estimate.estimator.models_variance
        parameters = estimate.design.model_width if modelled else len(self.spread.knots)
        if not np.any(variance := self.spread.lift_variance(lift, parameters)):
            return {}
        added = t_critical(self.level, estimate.df_resid) * np.sqrt(variance) / logarithm.rate
        margin = np.hypot(columns["ci_high"] - mean, added)
        return {"ci_low": mean - margin, "ci_high": mean + margin}

    def undetermined(self, matrix: Matrix, codes: list[np.ndarray]) -> Any:
        """Rows that break a relation among the fitted columns, or join effects never linked."""
        estimate, dependencies, found = self.estimate, self.estimate.solution.dependencies, False
        if len(dependencies):
            sizes = lengths(estimate.solution.r) / estimate.sample.weight_total**0.5
            rounding = 1e-6 * np.abs(dependencies) @ sizes
            gaps = np.abs(_combined(estimate, matrix, dependencies))
            found = (gaps > rounding[:, None]).any(axis=0)
        if self.training_range.components:
            components = [
                numbers.take(own)
                for numbers, own in zip(self.training_range.components, codes, strict=True)
            ]
            found = found | (np.ptp(components, axis=0) > 0)
        return found


def _error_variances(
    estimate: Estimate, spread: VarianceFunction, z: np.ndarray, linear: np.ndarray, matrix: Matrix
) -> Any:
    """The variance v of each new row's error: the estimator's own, or else as learned."""
    shift = estimate.solution.shift[: estimate.design.model_width]
    if (modelled := estimate.estimator.error_variances(matrix, shift)) is not None:
        return modelled
    return spread.variances(z, estimate.estimator.link.mean(linear))


def _lift(
    estimate: Estimate, spread: VarianceFunction, variances: Any, weights: OptionalArray
) -> Any:
    """The log of each row's smearing factor. A log's median is the median's log, and needs none."""
    if estimate.estimator.centre != MEAN:
        return 0.0
    return (
        spread.smearing
        * variances
        * (1 if weights is None else estimate.sample.typical_weight / weights)
    )


def log_smearing(
    estimate: Estimate, spread: VarianceFunction, kept: UsableRows, weights: OptionalArray
) -> Any:
    """What `Predictor` adds to a predicted log before it is undone, without the intervals."""
    linear, matrix, _ = expected(estimate, kept, estimate.design.predictors(kept))
    variances = _error_variances(estimate, spread, in_basis(estimate, matrix), linear, matrix)
    return _lift(estimate, spread, variances, weights)


def unlogged(
    logarithm: Logarithm, columns: dict[str, np.ndarray], lift: Any
) -> dict[str, np.ndarray]:
    """The limits of one row carry over as they are. A mean is multiplied by exp(lift)."""
    swapped = {"ci_low": "ci_high", "ci_high": "ci_low", "pi_low": "pi_high", "pi_high": "pi_low"}
    names = {} if logarithm.is_increasing else swapped
    return {
        name: logarithm.undone(columns[names.get(name, name)], 0 if "pi_" in name else lift)
        for name in columns
    }


def with_limits(
    mean: np.ndarray, multiple: Any, of_mean: Any, of_row: Any
) -> dict[str, np.ndarray]:
    """mean ± multiple √of_mean for the mean, and ± multiple √(of_mean + of_row) for a new row."""
    near, far = multiple * np.sqrt(of_mean), multiple * np.sqrt(of_mean + of_row)
    limits = {
        "ci_low": mean - near,
        "ci_high": mean + near,
        "pi_low": mean - far,
        "pi_high": mean + far,
    }
    return {"prediction": mean, **limits}


def expected(
    estimate: Estimate, kept: UsableRows, matrix: Matrix
) -> tuple[np.ndarray, Matrix, list[np.ndarray]]:
    """The linear predictor, the predictors less any absorbed effects, and the rows' levels."""
    base, codes = estimate.solution.shift[-1] + estimate.design.offset(kept), []
    if estimate.absorbed:
        codes = [known_groups(grouping, kept) for grouping in estimate.effect_groupings]
        parts = estimate.absorbed.parts_at(estimate.absorbed.place(kept, codes))
        base, matrix = base + parts[:, -1], without_parts(matrix, parts)
    residual = estimate.solution.residual_combination
    return base - _combined(estimate, matrix, residual[None])[0], matrix, codes


def in_basis(estimate: Estimate, predictors: Matrix) -> np.ndarray:
    """Each row as a column z, in the basis in which the fitted rows are orthonormal."""
    return _combined(estimate, predictors, estimate.solution.basis)


def _combined(estimate: Estimate, predictors: Matrix, combinations: np.ndarray) -> np.ndarray:
    width = estimate.design.model_width
    return predictors.combine(combinations[:, :width], estimate.solution.shift[:width])


def known_groups(grouping: Grouping, kept: UsableRows) -> np.ndarray:
    """The group of each new row, refusing one that the fit never saw."""
    for name, levels in zip(grouping.names, grouping.levels, strict=True):
        codes = encode_known(levels, kept.columns[name], name, kept)
    if grouping.pairs and (codes := grouping.encode(kept.columns)).min() < 0:
        raise unknown_combinations(grouping.name, codes < 0, kept)
    return codes

"""Steps a model forward, feeding each forecast back into the lags of the response.

Beside the forecast run paths that each take one typical error at one step. How far they stray is
the forecast's sensitivity to that error: exactly so where the lags enter linearly.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.design.screen import UsableRows
from fitline.estimators.contract import IDENTITY, Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import DataError
from fitline.prediction.forecasting.grid import Grid
from fitline.prediction.forecasting.margins import Sensitivity, margins
from fitline.prediction.forecasting.undoing import Undoing
from fitline.prediction.intervals import Predictor, expected, in_basis


class Forecasts(NamedTuple):
    """Each has a row for each series and a column for each step."""

    prediction: np.ndarray
    pi_low: np.ndarray
    pi_high: np.ndarray


def forecasts(grid: Grid, predictor: Predictor, undo: Undoing, rho_variance: float) -> Forecasts:
    estimate = predictor.estimate
    with np.errstate(all="ignore"):
        if estimate.estimator.link is IDENTITY and estimate.supports(Feature.ROW_INTERVALS):
            return _with_intervals(grid, predictor, undo, rho_variance)
        return _row_by_row(grid, predictor, undo)


def _row_by_row(grid: Grid, predictor: Predictor, undo: Undoing) -> Forecasts:
    """For an estimator that has its own intervals, or none: each step is a plain prediction."""
    path, found = grid.paths(1), np.empty((3, grid.series, grid.steps))
    for step in range(grid.steps):
        rows = grid.rows(step, path)
        _require_determined(predictor, grid, step, path)
        columns = predictor(rows, grid.weights)
        for position, name in enumerate(Forecasts._fields):
            found[position, :, step] = _undone(predictor.estimate, undo, columns[name], rows)
        path[0, :, grid.start + step] = found[0, :, step]
    return Forecasts(*found)


def _with_intervals(
    grid: Grid, predictor: Predictor, undo: Undoing, rho_variance: float
) -> Forecasts:
    estimate, series, steps = predictor.estimate, grid.series, grid.steps
    design, sample, rho = estimate.design, estimate.sample, estimate.estimator.serial_correlation
    sigma = estimate.sigma if estimate.sigma > 0 else 1.0
    error = sigma * (sample.n / sample.weight_total) ** 0.5
    paths = grid.paths(1 + steps)  # the forecast, and then one for an error at each step
    residuals, last_z = _last_row(estimate, grid, paths[:1]) if rho else (np.zeros(series), 0.0)

    responses = np.tile(np.eye(steps), (series, 1, 1))
    z, moved = np.zeros((2, series, steps, len(estimate.solution.coef)))
    means, variances, effects = np.zeros((3, series, steps))
    for step in range(steps):
        now, erring = grid.start + step, step if grid.feeds_back else 0
        rows = grid.rows(step, paths[: 1 + erring])
        _require_determined(predictor, grid, step, paths[:1])
        linear, matrix, codes = expected(estimate, rows, design.predictors(rows))
        linear = (linear.reshape(-1, series) + rho ** (step + 1) * residuals).ravel()
        means[:, step] = linear[:series]
        values = _undone(estimate, undo, linear, rows).reshape(-1, series)
        paths[:, :, now] = values[0]
        paths[: len(values), :, now] = values
        paths[1 + step, :, now] = _undone(estimate, undo, linear + error, rows)[:series]
        if erring:
            responses[:, step, :step] = _strayed(estimate, grid, step, paths) / error

        own = in_basis(estimate, matrix[: 2 * series]).T
        z[:, step] = own[:series] - rho ** (step + 1) * last_z
        moved[:, step] = (own[-series:] - own[:series]) * sigma / error
        variances[:, step] = predictor.error_variances(
            own[:series].T, linear[:series], matrix[:series]
        )
        if estimate.absorbed:
            placed = estimate.absorbed.place(rows, codes)
            effects[:, step] = estimate.absorbed.variance(placed)[:series]

    weights = grid.weights[:, None]
    found = Sensitivity(
        responses, z, moved, variances / weights, effects * weights, residuals / sigma
    )
    return _limits(estimate, grid, undo, paths[:1], means, margins(found, predictor, rho_variance))


def _strayed(estimate: Estimate, grid: Grid, step: int, paths: np.ndarray) -> np.ndarray:
    """The change in the formula's response that would, alone, take the forecast to each path."""
    rows = grid.rows(step, paths[:1], present=paths[: 1 + step])
    design = estimate.design
    values = design.scope.values(design.formula.response, rows).reshape(-1, grid.series)
    return (values[1:] - values[0]).T


def _last_row(estimate: Estimate, grid: Grid, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each series' last residual, and that row in the fit's basis."""
    design, rows = estimate.design, grid.rows(-1, path)
    linear, matrix, _ = expected(estimate, rows, design.predictors(rows))
    observed = design.scope.values(design.formula.response, rows)
    return observed - linear, in_basis(estimate, matrix).T


def _limits(
    estimate: Estimate,
    grid: Grid,
    undo: Undoing,
    path: np.ndarray,
    means: np.ndarray,
    margin: np.ndarray,
) -> Forecasts:
    """The interval is even on the scale of the formula's response, and its limits are undone."""
    found = np.empty((3, *means.shape))
    for step in range(grid.steps):
        rows, mean, half = grid.rows(step, path), means[:, step], margin[:, step]
        found[:, :, step] = [
            _undone(estimate, undo, values, rows) for values in (mean, mean - half, mean + half)
        ]
    prediction, low, high = found[0], found[1:].min(axis=0), found[1:].max(axis=0)
    # Limits on one side have crossed a pole, as that of 1 / y.
    holds = (low <= prediction) & (prediction <= high)
    return Forecasts(prediction, np.where(holds, low, np.nan), np.where(holds, high, np.nan))


def _undone(estimate: Estimate, undo: Undoing, values: np.ndarray, rows: UsableRows) -> np.ndarray:
    return undo(values, partial(estimate.design.scope.evaluate, rows=rows, exact=False))


def _require_determined(predictor: Predictor, grid: Grid, step: int, path: np.ndarray) -> None:
    estimate = predictor.estimate
    if len(estimate.solution.dependencies):
        rows = grid.rows(step, path)
        _, matrix, codes = expected(estimate, rows, estimate.design.predictors(rows))
        if np.any(predictor.undetermined(matrix, codes)):
            raise DataError(
                "The future rows break a relation that held among the fitted terms, so the fit "
                "does not determine the forecast. Its notes name the terms that were left out."
            )

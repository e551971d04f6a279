"""From a model and the end of its series to the forecasts of each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.design.levels import Levels
from fitline.estimators.contract import LOGIT
from fitline.exceptions import DataError
from fitline.options import Options
from fitline.prediction.forecasting.demands import Demands, demands_of, require_valid
from fitline.prediction.forecasting.grid import Grid, grid_of
from fitline.prediction.forecasting.recent import Entries, Recent
from fitline.prediction.forecasting.recursion import Forecasts, forecasts
from fitline.prediction.forecasting.undoing import Undoing, undoing
from fitline.prediction.intervals import Predictor
from fitline.wording import listed

MOST_FORECASTS = 20_000_000  # series times steps, all of which are held
BATCH_VALUES = 2_000_000  # series are taken in batches whose largest array has about this many


@dataclass(frozen=True)
class Forecaster:
    predictor: Predictor
    steps: int
    demands: Demands
    undo: Undoing
    rho_variance: float

    @staticmethod
    def of(predictor: Predictor, options: Options, steps: int) -> "Forecaster":
        """Refuses a model that cannot forecast so far."""
        estimate = predictor.estimate
        demands, rho = demands_of(estimate, options), estimate.estimator.serial_correlation
        require_valid(estimate, options, demands, steps)
        # A probability stays a probability, whatever defines its event.
        is_chance = estimate.estimator.link is LOGIT
        undo = Undoing(()) if is_chance else undoing(estimate.design.formula.response)
        rho_variance = (1 - rho**2) / estimate.sample.n if options.rho is None else 0.0
        return Forecaster(predictor, steps, demands, undo, rho_variance)

    def grid(self, recent: Recent, new: Mapping[str, Entries]) -> Grid:
        if (series := len(recent.ends)) * self.steps > MOST_FORECASTS:
            raise DataError(
                f"{self.steps:,} steps of {series:,} series are too many: their product may be "
                f"{MOST_FORECASTS:,} at most. Ask for fewer steps."
            )
        return grid_of(self.predictor.estimate.design, recent, self.demands, self.steps, new)

    def __call__(self, grid: Grid, wanted: np.ndarray) -> Forecasts:
        """NaN for a series that is not wanted, or that lacks a value that it needs."""
        usable = np.flatnonzero(wanted & ~np.any([gaps.any(axis=1) for _, gaps in grid.gaps()], 0))
        width = grid.start + self.steps + self.predictor.estimate.design.width
        batch = max(BATCH_VALUES // ((1 + self.steps) * width), 1)
        found = np.full((3, grid.series, self.steps), np.nan)
        for first in range(0, len(usable), batch):
            chosen = usable[first : first + batch]
            own = grid.only(chosen)
            found[:, chosen] = forecasts(own, self.predictor, self.undo, self.rho_variance)
        return Forecasts(*found)


def require_inputs(grid: Grid, units: Levels | None) -> None:
    """Refuses absent future predictors, and gaps in the past that leave no series to forecast.

    A unit that ended before the others, or that has a gap, does not stop them.
    """
    gaps, is_current = dict(grid.gaps()), grid.ends == grid.ends.max()

    def first_of(name: str, absent: np.ndarray) -> str:
        series, place = np.argwhere(absent)[0]
        unit = f" in `{grid.clock.unit}` {units.labels[series]}" if units else ""
        more = f" (and {absent.sum() - 1:,} more)" if absent.sum() > 1 else ""
        period = grid.ends[series] + 1 + place - grid.start
        return f"`{name}` at {grid.clock.label(period)}{unit}{more}"

    is_ahead = np.arange(next(iter(gaps.values())).shape[1]) >= grid.start
    ahead = {name: absent & is_ahead & is_current[:, None] for name, absent in gaps.items()}
    if lacking := [first_of(name, absent) for name, absent in ahead.items() if absent.any()]:
        raise DataError(
            f"The forecast needs {listed(lacking)}. Give the future values in new= (--new), or "
            "lag each such predictor by the number of steps."
        )
    if np.any([absent.any(axis=1) for absent in gaps.values()], axis=0).all():
        lacking = [first_of(name, absent) for name, absent in gaps.items() if absent.any()]
        raise DataError(
            f"The forecast needs {listed(lacking)}, which the data lacks. Fill the gap, or end the "
            "series before it with where= (--where)."
        )


def forecast_frame(recent: Recent, found: Forecasts) -> pl.DataFrame:
    """A row for each step of each series, with nulls for what is undefined."""
    series, steps = found.prediction.shape
    periods = (recent.ends[:, None] + 1 + np.arange(steps)).ravel()
    columns = [recent.clock.column("time", periods)]
    for name, values in found._asdict().items():
        columns.append(pl.Series(name, values.ravel(), nan_to_null=True))
    if recent.units and (unit := recent.clock.unit):
        name = "unit" if unit in ("time", *Forecasts._fields) else unit
        columns.insert(0, recent.units.take(np.repeat(range(series), steps)).series(name))
    return pl.DataFrame(columns)

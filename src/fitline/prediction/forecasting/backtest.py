"""Scores forecasts that were made from earlier origins, beside the seasonal naive forecast."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.series.calendar import Calendar
from fitline.exceptions import DataError
from fitline.prediction.forecasting.grid import laid_out
from fitline.prediction.forecasting.recent import Entries


class Trials(NamedTuple):
    """Each has a row for each origin and series, and a column for each step."""

    prediction: np.ndarray
    pi_low: np.ndarray
    pi_high: np.ndarray
    observed: np.ndarray
    naive: np.ndarray

    def frame(self) -> pl.DataFrame:
        """The errors at each step, over the trials that have a value and both forecasts."""
        scored = np.isfinite([self.prediction, self.observed, self.naive]).all(axis=0)
        if not scored.any():
            raise DataError("No past forecast has an observed value to be compared with.")
        n = scored.sum(axis=0)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.where(scored, values, 0).sum(axis=0) / np.where(n, n, np.nan)

        errors, naive = self.observed - self.prediction, self.observed - self.naive
        inside = (self.pi_low <= self.observed) & (self.observed <= self.pi_high)
        measures = {
            "mae": mean(abs(errors)),
            "rmse": mean(errors**2) ** 0.5,
            "coverage": mean(np.where(np.isnan(self.pi_low), np.nan, inside)),
            "naive_mae": mean(abs(naive)),
            "naive_rmse": mean(naive**2) ** 0.5,
        }
        columns = {name: pl.Series(own, nan_to_null=True) for name, own in measures.items()}
        return pl.DataFrame({"step": 1 + np.arange(len(n)), "n": n, **columns})


def season_length(design: Design, calendar: Calendar) -> int:
    """That of the formula's longest season, or else of the calendar's, or else 1."""
    parts = (part for variable in design.formula.predictors for part in variable.walk())
    lengths = [part.settings.get("length") for part in parts if part.function.counts_periods]
    return max(filter(None, lengths), default=calendar.cycle or 1)


def observed_after(values: Entries, origins: np.ndarray, steps: int) -> np.ndarray:
    return np.asarray(laid_out(origins + 1, steps, values))


def seasonal_naive(values: Entries, origins: np.ndarray, steps: int, season: int) -> np.ndarray:
    """The last season before each series' origin, repeated."""
    return np.asarray(laid_out(origins + 1 - season, season, values))[:, np.arange(steps) % season]

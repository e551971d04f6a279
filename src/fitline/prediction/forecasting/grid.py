"""Each column laid out by series and period, around the end of each series."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.design.design import Design
from fitline.design.levels import Levels
from fitline.design.screen import UsableRows
from fitline.prediction.forecasting.demands import Demands
from fitline.prediction.forecasting.recent import Entries, Recent
from fitline.prediction.forecasting.timing import Clock, rows_of
from fitline.sources.table import Coded, Column


@dataclass(frozen=True)
class Grid:
    """Each column has a row for each series. Its place `start` is the first step's."""

    design: Design
    clock: Clock
    demands: Demands
    steps: int
    start: int
    ends: np.ndarray
    units: Column | None
    weights: np.ndarray
    columns: Mapping[str, Column]

    @property
    def series(self) -> int:
        return len(self.ends)

    @property
    def feeds_back(self) -> bool:
        return bool(self.demands.fed_back)

    def only(self, chosen: np.ndarray) -> "Grid":
        units = None if self.units is None else self.units[chosen]
        columns = {name: column[chosen] for name, column in self.columns.items()}
        common = self.design, self.clock, self.demands, self.steps, self.start
        return Grid(*common, self.ends[chosen], units, self.weights[chosen], columns)

    def paths(self, count: int) -> np.ndarray:
        """Copies of the response, for forecasts to be written in."""
        column = self.columns[self.demands.response]
        values = column.codes if isinstance(column, Coded) else column
        return np.tile(values.astype(float), (count, 1, 1))

    def rows(self, step: int, paths: np.ndarray, present: np.ndarray | None = None) -> UsableRows:
        """The row at one step, for each series of each path in turn.

        With `present`, each row has that path's own response, and the first path's past.
        """
        copies = len(paths if present is None else present)
        series = np.arange(copies * self.series) % self.series
        periods = self.ends[series] + 1 + step

        def read(name: str, back: int) -> Column:
            place = self.start + step - back
            if name == self.demands.response and not isinstance(self.columns[name], Coded):
                own = paths if back or present is None else present
                return own[:, :, place].repeat(copies // len(own), axis=0).ravel()
            if name == self.clock.time:
                return self.clock.calendar.times_of(periods - back)
            if self.units is not None and name == self.clock.unit:
                return self.units[series]
            return self.columns[name][series, place]

        return rows_of(self.design, read, periods, max(step, 0) + 1)

    def gaps(self) -> Iterator[tuple[str, np.ndarray]]:
        """For each column, the places that will be read and that have no value."""
        for name, backs in self.demands.backs.items():
            column = self.columns[name]
            absent = column.codes < 0 if isinstance(column, Coded) else ~np.isfinite(column)
            is_read = np.zeros(absent.shape[1], bool)
            for back in backs:
                first = self.start - back - self.demands.has_residual
                is_read[max(first, 0) : self.start - back + self.steps] = True
            if name == self.demands.response:
                is_read[self.start :] = False
            yield name, absent & is_read


def grid_of(
    design: Design, recent: Recent, demands: Demands, steps: int, new: Mapping[str, Entries]
) -> Grid:
    """New values take the place of any that the fitted table had."""
    start = max(demands.depths().values())
    lay_out = partial(laid_out, recent.ends + 1 - start, start + steps + demands.reach)
    columns = {
        name: lay_out(Entries.of([own, new[name]]) if name in new else own)
        for name, own in recent.columns.items()
    }
    units = unit_column(recent.units) if recent.units else None
    return Grid(
        design, recent.clock, demands, steps, start, recent.ends, units, recent.weights, columns
    )


def unit_column(units: Levels) -> Column:
    return Coded(np.arange(len(units)), units.texts) if units.kind == "text" else units.numbers


def laid_out(firsts: np.ndarray, width: int, entries: Entries) -> Column:
    """A row for each series, which runs for `width` periods from its own first."""
    places = entries.periods - firsts[entries.series]
    inside = (places >= 0) & (places < width)
    at, values = (entries.series[inside], places[inside]), entries.values
    if isinstance(values, Coded):
        codes = np.full((len(firsts), width), -1)
        codes[at] = values.codes[inside]
        return Coded(codes, values.labels)
    numbers = np.full((len(firsts), width), np.nan)
    numbers[at] = values[inside]
    return numbers

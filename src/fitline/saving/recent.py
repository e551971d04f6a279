"""The saved end of each series, from which a model forecasts."""

import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.options import Options
from fitline.prediction.forecasting.demands import demands_of
from fitline.prediction.forecasting.recent import Entries, Recent
from fitline.prediction.forecasting.timing import Clock
from fitline.saving.design import SavedCalendar, SavedLevels
from fitline.saving.record import ANY_LENGTH, Record, require
from fitline.sources.table import Coded


class SavedEntries(Record):
    series: np.ndarray
    periods: np.ndarray
    values: np.ndarray  # for text, positions in `labels`
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, entries: Entries) -> "SavedEntries":
        series, periods, values = entries
        if isinstance(values, Coded):
            return cls(series, periods, values.codes, tuple(values.labels))
        return cls(series, periods, values.astype(float))

    def restored(self, count: int, is_text: bool) -> Entries:
        series = self.array("series", ANY_LENGTH, kinds="i")
        periods = self.array("periods", len(series), kinds="i")
        values = self.array("values", len(series), kinds="i" if is_text else "f")
        require(((series >= 0) & (series < count)).all(), "a last value has no series")
        if not is_text:
            return Entries(series, periods, values)
        require(((values >= 0) & (values < len(self.labels))).all(), "a last value has no label")
        return Entries(series, periods, Coded(values, self.labels))


class SavedRecent(Record):
    ends: np.ndarray
    weights: np.ndarray
    columns: dict[str, SavedEntries]
    units: SavedLevels | None = None
    calendar: SavedCalendar | None = None  # if the design has none

    @classmethod
    def of(cls, recent: Recent, estimate: Estimate) -> "SavedRecent":
        is_own = estimate.design.scope.calendar is None
        return cls(
            ends=recent.ends,
            weights=recent.weights,
            columns={name: SavedEntries.of(own) for name, own in recent.columns.items()},
            units=SavedLevels.of(recent.units) if recent.units else None,
            calendar=SavedCalendar.of(recent.clock.calendar) if is_own else None,
        )

    def restored(self, estimate: Estimate, options: Options) -> Recent:
        scope = estimate.design.scope
        calendar = self.calendar.restored(scope) if self.calendar else scope.calendar
        if calendar is None:
            raise ValueError("its last values have no calendar")
        units = self.units.restored() if self.units else None
        count, needed = len(units) if units else 1, demands_of(estimate, options).backs
        require(self.columns.keys() == needed.keys(), "its last values are not its formula's")
        require(bool(units) == bool(options.unit), "its last values and its unit disagree")
        columns = {
            name: own.restored(count, scope.kinds[name] == "text")
            for name, own in self.columns.items()
        }
        ends, weights = self.array("ends", count, kinds="i"), self.array("weights", count)
        return Recent(Clock(calendar, options.unit), units, ends, columns, weights)

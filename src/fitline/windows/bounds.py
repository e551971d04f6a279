"""Which rows each window holds."""

import numpy as np

from fitline.exceptions import DataError
from fitline.windows.series import SeriesKeys, SeriesRows
from fitline.windows.spans import TimeSpan

STEP_SLACK = 1.125  # months, quarters and years differ in length by less than this


class WindowBounds:
    """Takes batches in turn, each sorted by group and time, with the earlier rows that it needs."""

    def __init__(self, window: int | TimeSpan | None, keys: SeriesKeys, zone: str | None) -> None:
        self.window, self.keys, self.zone = window, keys, zone
        self.first_time, self.least_step = np.full((2, keys.count), np.inf)

    def of(self, rows: SeriesRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each row's window starts and ends among the rows, and whether it has filled."""
        index, begins = np.arange(rows.size), rows.begins_moment()
        firsts = np.zeros_like(index)
        if self.keys.grouping:
            firsts = np.maximum.accumulate(index * (np.diff(rows.groups, prepend=0) != 0))
        if isinstance(self.window, int):
            if not begins.all():
                raise self._tie_error(rows, int(begins.argmin()))
            starts = index + (1 - self.window)
            return np.maximum(starts, firsts), index + 1, starts >= firsts
        ends = np.append(np.flatnonzero(begins), rows.size)[begins.cumsum()]
        if self.window is None:
            return firsts, ends, np.ones(rows.size, bool)
        edges = self.window.before(rows.times, self.zone)
        distinct, ranks = np.unique(rows.times, return_inverse=True)
        base = rows.groups * (len(distinct) + 1)
        starts = (base + ranks).searchsorted(base + distinct.searchsorted(edges, "right"))
        is_full = self._has_filled(rows, edges, begins & (index > firsts))
        return np.maximum.accumulate(starts), ends, is_full

    def _has_filled(self, rows: SeriesRows, edges: np.ndarray, is_later: np.ndarray) -> np.ndarray:
        """A series' first row stands for one step, the least so far: 12 monthly rows fill 12mo."""
        groups, times = rows.groups, rows.times.astype(float)
        steps = np.where(is_later, np.diff(times, prepend=0), np.inf)
        distinct, ranks = np.unique(np.minimum(steps, self.least_step[groups]), return_inverse=True)
        base = groups * len(distinct)  # so that each group's running minimum starts afresh
        least = distinct[np.minimum.accumulate(ranks - base) + base]
        np.minimum.at(self.least_step, groups, least)
        np.minimum.at(self.first_time, groups, times)
        return (least < np.inf) & (self.first_time[groups] - edges <= STEP_SLACK * least)

    def _tie_error(self, rows: SeriesRows, at: int) -> DataError:
        return DataError(
            f"Rows {rows.places[at - 1] + 1} and {rows.places[at] + 1} have the same "
            f"`{self.keys.time}`{' and group' if self.keys.grouping else ''}, so the last "
            f"{self.window} rows are unclear. Name each series with by= (--by), give the window "
            "as a span such as 90d, or leave out the time to go by the order of the rows."
        )

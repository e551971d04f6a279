"""Fits every window of some rows, in time that does not depend on the windows' length.

The rows are cut into runs so that each window is the tail of one run and the head of the next.
One scan backwards gives the state of every tail, and one forwards that of every head.
"""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fitline.windows import states

WORTH_COMPILING = 6_000_000  # rows times the size of a state: NumPy takes as long as loading does
WORTH_LOOPING = 40_000  # pieces times columns cubed: so do Python's loops, however few the rows


@cache
def _compiled() -> Any:
    try:
        return import_module("fitline.windows.compiled")
    except Exception:  # as with the other kernels, NumPy can do all that they do
        return states


@dataclass(frozen=True)
class WindowSolver:
    """Rows come as columns of an array: the weight, the predictors and the response.

    Fits come as columns too: R², the coefficients and their errors.
    """

    q: int  # the predictors and the response
    intercept: bool
    compiled: bool

    @property
    def code(self) -> Any:
        return _compiled() if self.compiled else states

    def rolling(
        self, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray, counts: np.ndarray, out: Any
    ) -> None:
        """Fits rows[:, start:end] for each window. Neither the starts nor the ends may fall."""
        rows, starts, ends = rows[:, starts[0] : ends[-1]], starts - starts[0], ends - starts[0]
        size = rows.shape[1]
        cuts, places = np.zeros(size + 2, bool), np.empty((2, len(starts)), np.int64)
        cuts[size:] = True
        self.code.split(starts, ends, cuts, places)
        steps = self._steps(size)
        dealt = _dealt(rows, steps)
        tails = self._scan(dealt, _dealt(cuts[None, 1:-1], steps, True), backwards=True)
        heads = self._scan(dealt, _dealt(cuts[None, :-2], steps, True), backwards=False)
        self._fit(tails, heads, places, counts, out)

    def expanding(
        self, rows: Any, groups: Any, ends: Any, counts: Any, earlier: np.ndarray, out: Any
    ) -> None:
        """Fits each group up to each end, after its `earlier` state, which then gains the rows."""
        is_first = np.append(True, groups[1:] != groups[:-1])
        steps = self._steps(len(groups))
        heads = self._scan(_dealt(rows, steps), _dealt(is_first[None], steps, True), False)
        before = earlier.take(groups[is_first], axis=1)
        self._fit(before[None], heads, np.array([is_first.cumsum() - 1, ends - 1]), counts, out)
        lanes, step = np.divmod(np.flatnonzero(np.roll(is_first, -1)), steps)
        earlier[:, groups[is_first]] = self._merged(before, heads[step, :, lanes].T)

    def _steps(self, size: int) -> int:
        """Loops do best on lanes that fit in the cache, and NumPy on many lanes."""
        # Odd, since rows a power of two apart would compete for the same cache sets.
        return size // (256 if self.compiled else 2048) | 1

    def _merged(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        state = left.copy()
        self.code.merge(state, right.copy(), self.q, np.empty((self.q + 3, state.shape[1])))
        return state

    def _scan(self, dealt: np.ndarray, fresh: Any, backwards: bool) -> np.ndarray:
        """The state of each row with those before it, as far back as a fresh one."""
        fresh, (steps, _, lanes) = fresh[:, 0], dealt.shape
        table = np.empty((steps, states.state_size(self.q), lanes))
        totals, state = np.zeros(table.shape[1:]), np.zeros(table.shape[1:])
        self.code.sweep(dealt, fresh, backwards, totals, table[:0])
        # A lane inherits from those before it, whose reach doubles in each round.
        order = slice(None, None, -1 if backwards else 1)
        totals, is_open, reach = totals[:, order], ~fresh[:, order].any(axis=0), 1
        while len(heirs := reach + np.flatnonzero(is_open[reach:])):
            totals[:, heirs] = self._merged(totals[:, heirs - reach], totals[:, heirs])
            is_open[heirs] = is_open[heirs - reach]
            reach *= 2
        state[:, order][:, 1:] = totals[:, :-1]
        self.code.sweep(dealt, fresh, backwards, state, table)
        return table

    def _fit(self, tails: Any, heads: Any, places: Any, counts: Any, out: Any) -> None:
        steps, size = len(heads), len(counts)
        places = _dealt(places, steps).transpose(1, 0, 2).copy()
        fits = np.empty((steps, len(out), places.shape[2]))
        counts = _dealt(counts[None], steps)[:, 0]
        self.code.fit_pairs(tails, heads, places, counts, self.q, self.intercept, fits)
        for j, column in enumerate(out):
            column[:] = fits[:, j].T.ravel()[:size]


def _dealt(columns: np.ndarray, steps: int, padding: Any = 0) -> np.ndarray:
    """Consecutive rows in each lane, as [step, column, lane], with at least one row of padding."""
    width, size = columns.shape
    full, rest = divmod(size, steps)
    dealt = np.empty((steps, width, full + 1), columns.dtype)
    dealt[..., :full] = columns[:, : size - rest].reshape(width, full, steps).transpose(2, 0, 1)
    dealt[:rest, :, full] = columns[:, size - rest :].T
    dealt[rest:, :, full] = padding
    return dealt

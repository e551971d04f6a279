"""One fit for each row, of the window that ends there."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.exceptions import DataError, FitlineError, FormulaError
from fitline.request import Request
from fitline.windows.bounds import WindowBounds
from fitline.windows.series import (
    MOST_HELD,
    SeriesKeys,
    SeriesRows,
    blocks_of,
    is_in_memory,
    last_places,
)
from fitline.windows.solving import WORTH_COMPILING, WORTH_LOOPING, WindowSolver
from fitline.windows.spans import TimeSpan, read_window
from fitline.windows.states import state_size
from fitline.wording import counted

MOST_TERMS = 100  # each window costs the cube of this
MOST_STATE_VALUES = 60_000_000  # the rows of a window, or the groups, times the size of a state
PIECE_VALUES = 400_000  # of the states that one thread works on
BATCH_VALUES = 1_500_000
STREAMED_VALUES = 400_000  # a batch of rows from files, where memory matters more
ERROR_PREFIX = "classical_se_"


class FittedBlock(NamedTuple):
    """Consecutive rows of the result."""

    frame: pl.DataFrame
    start: int
    rows: SeriesRows  # those among them that belong to a series


class RollingFits:
    """Checks the request at once. `blocks` then reads the rows, and can be called once."""

    def __init__(self, request: Request, source: Source, window: Any) -> None:
        self.window, self.options = read_window(window), request.options
        self.stream, self.notes = prepare(request, source)
        design, table = self.stream.design, self.stream.reader.table
        self.terms = list(design.names[design.reported])
        self._refuse_invalid()
        self.keys = SeriesKeys.learn(self.stream, self.options)
        if isinstance(self.window, TimeSpan) and not self.keys.is_dated:
            raise DataError(
                f"A window of {window} needs time= (--time) to name a column of dates. Otherwise "
                "give the window as a number of rows."
            )
        q, groups = design.width - 1, self.keys.count
        self.size = state_size(q)
        if isinstance(self.window, int):
            self._require_short(min(self.window, table.n_rows))
        values = table.n_rows * self.size
        compiled = values >= WORTH_COMPILING or (1 + values // PIECE_VALUES) * q**3 >= WORTH_LOOPING
        self.solver = WindowSolver(q, design.intercept, compiled)
        if self.window is None and groups * self.size > MOST_HELD:
            raise DataError(f"{groups:,} groups are too many for a model of {q} columns.")
        # What each group hands on from one batch to the next.
        self.earlier = np.zeros((self.size, groups if self.window is None else 0))
        self.counted = np.zeros(groups)
        zone = table.fields[self.keys.time].zone if self.keys.time else None
        self.bounds = WindowBounds(self.window, self.keys, zone)

    def _refuse_invalid(self) -> None:
        formula, count = self.stream.design.formula, len(self.terms)
        if formula.absorbed:
            raise FormulaError(
                "A rolling fit cannot absorb effects, since each window would need its own. Fit "
                "each group with by= (--by), or write a factor of few levels as a term."
            )
        if formula.instruments:
            raise FormulaError(
                "A rolling fit takes no instruments: it is least squares, and nothing would say "
                "in which windows they are weak. Fit chosen periods with ols and where=."
            )
        if self.options.weight_type == "sampling":
            raise FitlineError("A rolling fit has classical errors, which sampling weights break.")
        if not 0 < count <= MOST_TERMS:
            raise FormulaError(f"A rolling fit takes 1 to {MOST_TERMS} terms, not {count:,}.")
        if isinstance(self.window, int) and self.window < count:
            raise FitlineError(
                f"A window of {counted(self.window, 'row')} cannot fit {count} coefficients."
            )

    def blocks(self) -> Iterator[FittedBlock]:
        """The result in the table's order: a batch at a time if that is the order of time."""
        total, done = self.stream.reader.table.n_rows, 0
        last = last_places(self.stream, self.keys)
        if last is None:
            self._require_room(total, "The rows are not in order of time, so all must be held")
        values = BATCH_VALUES if is_in_memory(self.stream) else STREAMED_VALUES
        batch = self.stream.reader.engine.block_rows or values // self.stream.design.width
        held: list[SeriesRows] = []  # rows that later windows reach back to
        waiting: list[SeriesRows] = []
        count = 0
        for block in blocks_of(self.stream, self.keys, self.notes):
            # A batch is at least as long as what it inherits, so no row is worked on often.
            if last is not None and count >= max(batch, sum(each.size for each in held)):
                # Rows that share a time share a window, so they stay in one batch.
                begins = SeriesRows.joined([waiting[-1].take([-1]), block]).begins_moment()[1:]
                if begins.any():
                    cut = int(begins.argmax())
                    stop, ready = int(block.places[cut]), [*waiting, block.take(slice(cut))]
                    rows, starts, fitted = self._fit_batch(held, ready, done, stop)
                    yield fitted
                    held = self._still_needed(rows, starts, last >= stop)
                    waiting, count, done, block = [], 0, stop, block.take(slice(cut, None))
            waiting.append(block)
            count += block.size
        yield self._fit_batch(held, waiting, done, total)[2]

    def _require_short(self, longest: int) -> None:
        if longest > (most := MOST_STATE_VALUES // self.size):
            raise DataError(
                f"A window holds {longest:,} rows, and the limit for this model is {most:,}. "
                "An expanding window has no limit."
            )

    def _require_room(self, rows: int, cause: str) -> None:
        most = MOST_HELD // (4 * self.stream.design.width + 10)
        if rows > most:
            raise DataError(
                f"{cause}: {rows:,} rows, where the limit for this model is {most:,}. Sort the "
                "table by group and then by time."
            )

    def _still_needed(self, rows: SeriesRows, starts: Any, goes_on: Any) -> list[SeriesRows]:
        if self.window is None:
            return []
        last_of_group = rows.groups.searchsorted(rows.groups, "right") - 1
        held = rows.take(goes_on[rows.groups] & (np.arange(rows.size) >= starts[last_of_group]))
        self._require_room(held.size, "The latest window of every group must be held")
        return [held]

    def _fit_batch(
        self, held: list[SeriesRows], new: list[SeriesRows], start: int, stop: int
    ) -> tuple[SeriesRows, np.ndarray, FittedBlock]:
        """The rows by group and time, where each one's window starts, and the new rows' fits."""
        rows = SeriesRows.joined(held + new)
        if self.keys.grouping or (rows.times[1:] < rows.times[:-1]).any():
            rows = rows.take(np.lexsort((rows.times, rows.groups)))
        starts, ends, is_full = self.bounds.of(rows)
        counts = self._counts(rows, starts, ends)
        fits = np.empty((2 + 2 * self.solver.q, rows.size))
        self._solve(rows, starts, ends, counts, fits[1:])
        fits[0] = counts
        fits[:, np.flatnonzero(~is_full)] = np.nan

        inherited = sum(each.size for each in held)
        own: Any = rows.places >= start if self.keys.grouping else slice(inherited, None)
        rows_here, fits = rows._replace(values=rows.values[:0]).take(own), fits[:, own]
        if rows_here.size < stop - start or (np.diff(rows_here.places) < 0).any():
            placed = np.full((len(fits), stop - start), np.nan)
            placed[:, rows_here.places - start] = fits
            fits = placed
        return rows, starts, FittedBlock(self._frame(fits), start, rows_here)

    def _counts(self, rows: SeriesRows, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The observations in each window. Whole numbers can be subtracted without loss."""
        weights = rows.values[0]
        own = weights if self.options.weight_type == "frequency" else weights > 0
        running = np.append(0, own.astype(np.int64).cumsum())
        counts = (running[ends] - running[starts]).astype(float)
        if self.window is None:
            counts += self.counted[rows.groups]
            self.counted += np.bincount(rows.groups, own, len(self.counted))
        return counts

    def _solve(self, rows: SeriesRows, starts: Any, ends: Any, counts: Any, out: Any) -> None:
        longest = 0 if self.window is None else int((ends - starts).max())
        self._require_short(longest)
        length = max(PIECE_VALUES // self.size, 256, longest)
        edges = np.unique([0, *ends[length - 1 :: length], rows.size]).tolist()
        pieces = [slice(*pair) for pair in pairwise(edges)]

        def solve(piece: slice) -> None:
            own = counts[piece]
            with np.errstate(all="ignore"):  # a degenerate window divides by zero
                if self.window is not None:
                    self.solver.rolling(rows.values, starts[piece], ends[piece], own, out[:, piece])
                    return
                values, groups = rows.values[:, piece], rows.groups[piece]
                within = ends[piece] - piece.start
                self.solver.expanding(values, groups, within, own, self.earlier, out[:, piece])

        in_turn = self.window is None or longest * self.size > 10 * PIECE_VALUES  # to spare memory
        list(map(solve, pieces) if in_turn else self.stream.reader.engine.spread(solve, pieces))

    def _frame(self, fits: np.ndarray) -> pl.DataFrame:
        q, skipped = self.solver.q, not self.solver.intercept
        errors = [ERROR_PREFIX + term for term in self.terms]
        names = ["n", "r2", *column_names(self.terms), *errors]
        columns = [*fits[:2], *fits[2 + skipped : 2 + q], *fits[2 + q + skipped :]]
        n, *others = (
            pl.Series(name, column, nan_to_null=True)
            for name, column in zip(names, columns, strict=True)
        )
        return pl.DataFrame([n.cast(pl.Int64), *others])


def column_names(terms: list[str]) -> list[str]:
    """The terms' own names, with `coef_` before any that another column has."""
    reserved = {"n", "r2", *(ERROR_PREFIX + term for term in terms)}
    taken, names = reserved | set(terms), []
    for term in terms:
        name = term
        while term in reserved and name in taken:
            name = f"coef_{name}"
        taken.add(name)
        names.append(name)
    return names

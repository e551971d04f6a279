"""Passes over the numeric rows of a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.reader import Reader
from fitline.design.screen import Dropped, Screen, UsableRows
from fitline.engine import Reducer, add
from fitline.lazy import lazy
from fitline.numerics.matrix import Matrix, OptionalArray, times
from fitline.sources.table import Block, joined

PREVIEW_ROWS = 1024


@dataclass(frozen=True)
class Rows:
    """One block as numbers. An estimator may transform `matrix` and reweight it on the way."""

    kept: UsableRows
    designed: Matrix  # as the formula gave it
    matrix: Matrix
    response: np.ndarray  # as observed
    weights: OptionalArray
    mixed: bool = False  # whether each row of `matrix` draws on other rows' errors
    absorbed_leverage: OptionalArray = None
    fitted: OptionalArray = None  # the means, if the last column is a working response
    working: OptionalArray = None  # an iterated fit's own weights, which multiply the user's
    losses: OptionalArray = None  # what that fit minimises, before the user's weights

    @lazy
    def all_weights(self) -> OptionalArray:
        return times(self.weights, self.working)

    @lazy
    def root(self) -> OptionalArray:
        return None if self.all_weights is None else np.sqrt(self.all_weights)


@dataclass(frozen=True)
class Stream:
    reader: Reader
    design: Design
    steps: tuple[Callable[[Rows], Rows], ...] = ()
    exact: bool = False  # evaluate the formula in extended precision
    checked: bool = True  # look for missing and infinite values

    def then(self, step: Callable[[Rows], Rows]) -> "Stream":
        return replace(self, steps=(*self.steps, step))

    def having(self, names: Sequence[str]) -> "Stream":
        reader = self.reader.having(names)
        return self if reader is self.reader else replace(self, reader=reader)

    def thinned(self, every: int) -> "Stream":
        """One row in `every`, by its place in the table, held in memory and numbered afresh."""
        reader = self.reader

        def step(block: Block) -> list[dict[str, Any]]:
            chosen = np.arange(-block.start % every, block.size, every)
            return [{name: column[chosen] for name, column in block.columns.items()}]

        blocks = reader.engine.fold(Reducer(step), reader.table, self.design.width)
        columns = {name: joined([block[name] for block in blocks]) for name in blocks[0]}
        size = len(range(0, reader.table.n_rows, every))
        table = replace(reader.table, parts=[Block(columns, 0, size)], n_rows=size, read_here=None)
        engine = replace(reader.engine, client=None, block_rows=None)
        return replace(self, reader=replace(reader, table=table, engine=engine))

    def unchecked(self) -> "Stream":
        """This stream without the search for missing numbers, which costs a third of a pass.

        Any that are there reach the matrix, and so make every sum over it NaN.
        """
        formula, screen = self.design.formula, self.reader.screen
        columns = {
            variable.value for variable in formula.variables if variable.operator == "column"
        }
        unsearched = columns - self.design.levels.keys()
        if screen.finite or screen.optional:  # they would take the blame for those columns' gaps
            unsearched = set()
        required = tuple(name for name in screen.required if name not in unsearched)
        reader = replace(self.reader, screen=replace(screen, required=required))
        return replace(self, reader=reader, checked=False)

    def fold(self, reducer: Reducer) -> Any:
        return self.fold_with_dropped(reducer)[0]

    def fold_some(self, reducer: Reducer) -> Any:
        """`fold`, but it refuses if there are no rows."""
        return self.reader.require_rows(*self.fold_with_dropped(reducer))

    def fold_with_dropped(self, reducer: Reducer) -> tuple[Any, Dropped]:
        """The reducer's state (None without rows), and the rows that were dropped."""
        if (rows := self.only_block) is not None:
            self.reader.table.confirm()
            with np.errstate(all="ignore"):
                return reducer.step(rows), add(self.reader.dropped_before, rows.kept.dropped)
        return self.reader.fold_with_dropped(
            Reducer(self._after_building(reducer.step), reducer.merge), self._held_width
        )

    @property
    def _held_width(self) -> int:
        """A plain first pass keeps factors as codes, so its blocks can be longer."""
        width, is_plain = self.design.width, not (self.checked or self.steps)
        return max(width // 4, min(width, 12)) if is_plain and self.design.levels else width

    def map(self, step: Callable[[Rows], Any]) -> Iterator[Any]:
        return self.reader.map(self._after_building(step), self.design.width)

    def preview(self, step: Callable[[Rows], Any]) -> tuple[Any, Dropped]:
        """`step` on the first few rows (None if none is kept), and what was dropped among them."""
        if self.only_block is not None:
            return self.fold_with_dropped(Reducer(step))
        table = self.reader.table
        first = table.parts[0]
        first = first.cut(0, PREVIEW_ROWS) if isinstance(first, Block) else first
        reader = replace(self.reader, table=replace(table, parts=[first]))
        return replace(self, reader=reader).fold_with_dropped(
            Reducer(step, lambda left, right: left)
        )

    @lazy
    def only_block(self) -> Rows | None:
        """All the rows, kept between passes, if they make just one block."""
        block = self.reader.engine.only_block(self.reader.table, self.design.width)
        with np.errstate(all="ignore"):
            if block is None or not (kept := self.reader.keep(block)).size:
                return None
            return self._after_building(lambda rows: rows)(kept)

    def _after_building(self, step: Callable[[Rows], Any]) -> Callable[[UsableRows], Any]:
        return partial(
            _build, self.design, self.reader.screen, self.exact, self.checked, (*self.steps, step)
        )


def _build(
    design: Design, screen: Screen, exact: bool, checked: bool, steps: Any, kept: UsableRows
) -> Any:
    matrix, response = design.rows(kept, exact, checked)
    result = Rows(kept, matrix, matrix, response, screen.weights_of(kept))
    for step in steps:
        result = step(result)
    return result

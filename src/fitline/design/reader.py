"""Passes over the screened rows of a table, before they become numbers."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.levels import Grouping, Levels, Seen
from fitline.design.scope import missing_in
from fitline.design.screen import ROW_NUMBERS, Dropped, Screen, UsableRows
from fitline.engine import Engine, Reducer, add
from fitline.exceptions import DataError, FormulaError
from fitline.formula.tokens import Tokens, pointing, quote
from fitline.sources.table import Block, Column, Table, joined
from fitline.wording import did_you_mean, quoted


@dataclass(frozen=True)
class Reader:
    table: Table
    engine: Engine
    screen: Screen
    reopen: Callable[[Sequence[str]], Table]  # the same rows with more columns
    filters: tuple[Callable[[UsableRows], UsableRows], ...] = ()  # applied after the screen
    dropped_before: Dropped | None = None  # rows that the table itself no longer holds
    # Some columns in some rows, as `rereading.rows_at` gives them.
    read_others: Callable[[Sequence[str], np.ndarray], Table | None] = lambda names, places: None

    @property
    def keep(self) -> Callable[[Block], UsableRows]:
        """Block to kept rows, as a function that does not hold the table."""
        return partial(_keep, self.screen, self.filters)

    def fold(self, reducer: Reducer, width: int = 0) -> Any:
        """The reducer's state over the kept rows; None if there are none."""
        return self.fold_with_dropped(reducer, width)[0]

    def fold_some(self, reducer: Reducer) -> Any:
        """The same, but it refuses if there are none."""
        return self.require_rows(*self.fold_with_dropped(reducer))

    def fold_with_dropped(self, reducer: Reducer, width: int = 0) -> tuple[Any, Any]:
        """The reducer's state, and the rows that were dropped."""
        keep = self.keep

        def step(block: Block) -> tuple[Any, Any]:
            kept = keep(block)
            return reducer.step(kept) if kept.size else None, kept.dropped

        def merge(left: Any, right: Any) -> tuple[Any, Any]:
            both = left[0] is not None and right[0] is not None
            return (reducer.merge if both else add)(left[0], right[0]), add(left[1], right[1])

        state, dropped = self.engine.fold(
            Reducer(step, merge), self.table, width or len(self.table.fields) + 1
        )
        return state, add(self.dropped_before, dropped)

    def map(self, step: Callable[[UsableRows], Any], width: int) -> Iterator[Any]:
        """The result for each block that has rows."""
        keep = self.keep
        results = self.engine.map(
            lambda block: step(kept) if (kept := keep(block)).size else None, self.table, width
        )
        return (result for result in results if result is not None)

    def having(self, names: Sequence[str]) -> "Reader":
        """This reader, with these columns read too."""
        if set(names) <= self.table.fields.keys():
            return self
        table = self.reopen([*self.table.fields, *names])
        require_columns(table, names)
        if table.n_rows != self.table.n_rows:
            raise changed_error(table)
        return replace(self, table=table)

    def levels(self, names: Sequence[str]) -> list[Levels]:
        """The levels of each column, which must have a value in every kept row."""
        step = Reducer(lambda kept: tuple(Seen(complete(kept, name)) for name in names))
        seen = self.fold_some(step)
        fields = [self.table.fields[name] for name in names]
        return [state.levels(field.kind, field) for state, field in zip(seen, fields, strict=True)]

    def grouping(self, names: Sequence[str], levels: Sequence[Levels] | None = None) -> Grouping:
        """The combinations of these columns that occur, given each one's levels if known."""
        levels = levels or self.levels(names)
        pairs: tuple[Levels, ...] = ()
        for count in range(2, len(names) + 1):
            unpaired = Grouping(tuple(names[:count]), tuple(levels[:count]), pairs)
            pairs += (self.fold(Reducer(partial(_seen_pairs, unpaired))).levels("number"),)
        return Grouping(tuple(names), tuple(levels), pairs)

    def filtered(self, further: Callable[[UsableRows], UsableRows]) -> "Reader":
        return replace(self, filters=(*self.filters, further))

    def gathered(self, order: Grouping | None = None) -> "Reader":
        """The kept rows as one block in memory, sorted by their groups if an order is given."""
        screen = self.screen
        step = Reducer(lambda kept: [{**screen.as_read(kept), ROW_NUMBERS: kept.numbers}])
        blocks, dropped = self.fold_with_dropped(step)
        blocks = self.require_rows(blocks, dropped)
        columns = {key: joined([block[key] for block in blocks]) for key in blocks[0]}
        if order is not None:
            prepared = screen.preparation.applied(columns) if screen.preparation else columns
            rows = np.argsort(order.encode(prepared), kind="stable")
            columns = {key: column[rows] for key, column in columns.items()}
        whole = Block(columns, 0, len(columns[ROW_NUMBERS]))
        table = replace(self.table, parts=[whole], read_here=None)

        def reopen(names: Sequence[str]) -> Table:
            return self.having(names).gathered(order).table

        return replace(
            self,
            table=table,
            reopen=reopen,
            engine=replace(self.engine, client=None),
            dropped_before=add(self.dropped_before, dropped),
        )

    def require_rows(self, state: Any, dropped: Dropped) -> Any:
        """The state from a census, which must have found some rows."""
        if state is None:
            where = self.screen.where
            reasons = " ".join(note.text for note in dropped.notes(where.text if where else None))
            raise DataError(
                f"No rows of {self.table.name} are left to fit. {reasons}{self._way_out(dropped)}"
            )
        return state

    def _way_out(self, dropped: Dropped) -> str:
        """The columns whose gaps left no row, and what to do about them."""
        if "missing" not in dropped.rows:
            return ""
        gaps, rows = dropped.missing, dropped.rows["missing"].count
        names = sorted(gaps, key=lambda name: -gaps[name])
        empty = [name for name in names if gaps[name] >= rows]
        worst = empty or [name for name in names if 2 * gaps[name] >= gaps[names[0]]][:6]
        blame = f"Most gaps are in {quoted(worst)}."
        if empty:
            blame = f"{quoted(empty)} {'have' if empty[1:] else 'has'} no value in any of them."
        if self.screen.required[:1] == tuple(worst[:1]):  # the response, which comes first
            return f" {blame} A row needs its response."
        without = "".join(f" - {quote(name)}" for name in worst[:6])
        advice = f" {blame} Leave such columns out, as in y ~ .{without}"
        if names == empty or (self.screen.preparation and self.screen.preparation.filled):
            return f"{advice}."
        return f"{advice}, or fill the predictors' gaps with impute=True (--impute)."


def _keep(
    screen: Screen, filters: Sequence[Callable[[UsableRows], UsableRows]], block: Block
) -> UsableRows:
    kept = screen.apply(block)
    for further in filters:
        kept = further(kept)
    return kept


def _seen_pairs(unpaired: Grouping, kept: UsableRows) -> Seen:
    return Seen(unpaired.encode(kept.columns))


def complete(kept: UsableRows, name: str) -> Column:
    """A column that was not screened when fitting, refused if it would change the rows."""
    if (gaps := missing_in(kept.columns[name])) is not None:
        raise DataError(
            f"`{name}` is missing in row {kept.numbers[gaps.argmax()]}, which the fit used. "
            "Fit again with this column, so that such rows are dropped."
        )
    return kept.columns[name]


def group_codes(grouping: Grouping, kept: UsableRows) -> np.ndarray:
    """The group of each row, in a pass after the one that learned the groups."""
    if grouping not in kept.codes:
        kept.codes[grouping] = codes = grouping.encode(kept.columns)
        if codes.min() < 0:
            raise DataError(f"`{grouping.name}` has changed since it was first read. Fit again.")
    return kept.codes[grouping]


def cluster_columns(clusters: Sequence[str], header: Collection[str]) -> list[str]:
    """`a^b` or `a:b` stands for each pair of levels of two columns, unless a column is so named."""
    columns: list[str] = []
    for name in clusters:
        parts = [part.strip() for part in re.split("[:^]", name)]
        columns += parts if name not in header and len(parts) > 1 and all(parts) else [name]
    return list(dict.fromkeys(columns))


def changed_error(table: Table) -> DataError:
    return DataError(f"The rows of {table.name} have changed since the fit. Fit again.")


def require_columns(table: Table, names: Sequence[str], text: str = "") -> None:
    """Refuses a name that is not a column. `text` is the formula that it came from."""
    for name in names:
        if name in table.fields:
            continue
        unquoted = (column for column in table.header if quote(column) != column and name in column)
        if meant := next((column for column in unquoted if column in text), None):
            hint = f" If you mean the column {meant!r}, write it as {quote(meant)}."
        else:
            hint = (
                did_you_mean(name, table.header)
                or f" Its columns are {quoted(table.header, most=20)}."
            )
        message = f"`{name}` is not a column of {table.name}.{hint}"
        if spot := _find(name, text):
            raise pointing(text, *spot, message)
        raise FormulaError(message)


def _find(name: str, text: str) -> tuple[int, int] | None:
    tokens = (token for token in Tokens(text).items if token.kind in ("name", "quoted"))
    return next(((token.start, token.end) for token in tokens if token.value == name), None)

"""Decides which rows of a block are used, and keeps count of the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.preparation.columns import Preparation
from fitline.design.scope import Scope, missing_in
from fitline.design.series.shifting import lacks_history
from fitline.design.terms.contract import function_of
from fitline.engine.states import RowSet
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.lazy import lazy
from fitline.notes import Note, Topic
from fitline.numerics.extended import rounded
from fitline.sources.table import Block, Column
from fitline.wording import counted, listed

ROW_NUMBERS = "\0row"  # the column in which reordered rows carry their original numbers


class Dropped(NamedTuple):
    rows: dict[str, RowSet]  # by reason
    missing: dict[str, int]  # by column

    @property
    def unusable(self) -> int:
        """Rows that could not be used. Those that the user filtered out are not among them."""
        return sum(
            rows.count
            for reason, rows in self.rows.items()
            if reason not in ("filtered", "other group")
        )

    def notes(self, where: str | None) -> list[Note]:
        most_first = sorted(self.missing.items(), key=lambda item: (-item[1], item[0]))
        gaps = listed(f"`{name}` ({count:,})" for name, count in most_first)
        causes = {
            "no history": "for lags, leads or differences that reach past the end of a series or "
            "into a gap",
            "missing": f"for missing values in {gaps}",
            "zero weight": "for a weight of zero",
            "infinite": "for infinite or undefined values",
            "singleton": "as the only row of an absorbed level (singletons)",
            "level of zeros": "in absorbed levels whose responses are all zero",
            "separated": "as zeros that the absorbed effects together predict perfectly",
        }
        notes = [
            f"Dropped {counted(self.rows[reason].count, 'row')} {cause}: "
            f"{name_rows(self.rows[reason])}."
            for reason, cause in causes.items()
            if reason in self.rows
        ]
        if "filtered" in self.rows:
            notes.insert(
                0, f"The filter `{where}` left out {counted(self.rows['filtered'].count, 'row')}."
            )
        return [Note(Topic.DROPPED_ROWS, text) for text in notes]


def name_rows(rows: RowSet) -> str:
    noun = "rows" if rows.count > 1 else "row"
    return f"{noun} {listed(rows.first, total=rows.count)}"


@dataclass(frozen=True)
class UsableRows:
    """The rows of a block that are still in use."""

    block: Block
    columns: Mapping[str, Column]
    index: np.ndarray | None  # their places in the block; None if all are kept
    dropped: Dropped

    @staticmethod
    def all_of(block: Block) -> "UsableRows":
        return UsableRows(block, block.columns, None, Dropped({}, {}))

    @property
    def size(self) -> int:
        return self.block.size if self.index is None else len(self.index)

    @lazy
    def numbers(self) -> np.ndarray:
        """Their row numbers in the user's table, counting from 1."""
        return self._numbers_at(np.arange(self.size))

    def _numbers_at(self, places: np.ndarray) -> np.ndarray:
        if isinstance(carried := self.columns.get(ROW_NUMBERS), np.ndarray):
            return carried.take(places)
        return self.block.start + 1 + (places if self.index is None else self.index.take(places))

    @lazy
    def codes(self) -> dict[Grouping, np.ndarray]:
        """The rows' groups, as far as they have been looked up."""
        return {}

    def checksum(self) -> int:
        """The sum of the squares of their row numbers."""
        if self.index is None and ROW_NUMBERS not in self.columns:
            before = self.block.start
            return _sum_of_squares_to(before + self.size) - _sum_of_squares_to(before)
        least = int(self.numbers.min())  # subtracted so that the squares fit in 64 bits
        rest = (self.numbers - least).astype(np.uint64)
        return self.size * least**2 + 2 * least * int(rest.sum()) + int(rest @ rest)

    def take(self, places: np.ndarray) -> "UsableRows":
        """The rows at these places, with none counted as dropped on that account."""
        columns = {name: column[places] for name, column in self.columns.items()}
        index = places if self.index is None else self.index[places]
        return UsableRows(self.block, columns, index, self.dropped)

    def without(
        self, unwanted: np.ndarray, reason: str, missing: dict[str, int] | None = None
    ) -> "UsableRows":
        if not unwanted.any():
            return self
        keep, gone = np.flatnonzero(~unwanted), np.flatnonzero(unwanted)
        chosen = ~unwanted if 50 * len(gone) < len(keep) else keep  # a mask copies long runs faster
        rows = self.dropped.rows | {reason: RowSet.of(self._numbers_at(gone))}
        return UsableRows(
            self.block,
            {name: column[chosen] for name, column in self.columns.items()},
            keep if self.index is None else self.index[keep],
            Dropped(rows, missing or self.dropped.missing),
        )


def _sum_of_squares_to(n: int) -> int:
    return n * (n + 1) * (2 * n + 1) // 6


@dataclass(frozen=True)
class Screen:
    scope: Scope
    required: tuple[str, ...] = ()  # columns that must have a value
    where: Expression | None = None
    weights: Expression | None = None
    whole_weights: bool = False
    finite: tuple[Expression, ...] = ()  # variables whose infinite values drop the row
    optional: tuple[
        Expression, ...
    ] = ()  # variables that say for themselves where they are missing
    preparation: Preparation | None = None  # done after the filter, which sees the true values

    @staticmethod
    def requiring(
        scope: Scope, variables: Sequence[Expression], keys: Sequence[str] = (), **others: Any
    ) -> "Screen":
        """A screen for the rows in which these variables and key columns all have a value."""
        names = [name for variable in variables for name in required_columns(variable)]
        optional = tuple(
            variable
            for variable in variables
            if any(function_of(part).decides_missing for part in variable.walk())
        )
        return Screen(scope, tuple(dict.fromkeys([*names, *keys])), optional=optional, **others)

    def apply(self, block: Block) -> UsableRows:
        return self.narrowed(UsableRows.all_of(block))

    def narrowed(self, kept: UsableRows) -> UsableRows:
        """Those of some rows, as they were read, that pass."""
        if self.where:
            kept = kept.without(self.scope.values(self.where, kept) != 1, "filtered")
        kept = self.prepared(kept)
        if self.optional and self.scope.calendar:
            kept = kept.without(self._without_history(kept), "no history")
        gaps = {
            name: gap
            for name in self.required
            if (gap := missing_in(kept.columns[name])) is not None
        }
        if self.optional:
            gaps |= self._further_gaps(kept, list(gaps.values()))
        if gaps:
            counts = {name: int(np.count_nonzero(gap)) for name, gap in gaps.items()}
            kept = kept.without(np.any(list(gaps.values()), axis=0), "missing", counts)
        if self.weights:
            kept = kept.without(self._checked_weights(self.weights, kept) == 0, "zero weight")
        if self.finite and kept.size:
            bad = [not_finite(self.scope.values(variable, kept)) for variable in self.finite]
            kept = kept.without(np.any(bad, axis=0), "infinite")
        return kept

    def prepared(self, rows: UsableRows) -> UsableRows:
        if not self.preparation:
            return rows
        return replace(rows, columns=self.preparation.applied(rows.columns))

    def as_read(self, kept: UsableRows) -> Mapping[str, Column]:
        """The rows' columns before any was filled or pooled."""
        if not self.preparation:
            return kept.columns
        return self.preparation.undone(kept.columns, kept.block.columns, kept.index)

    def _without_history(self, kept: UsableRows) -> np.ndarray:
        """The rows that are lost to lags. One that lacks a value of its own counts as missing."""
        lost = np.zeros(kept.size, bool)
        for variable in self.optional:
            if (lacking := lacks_history(variable, kept)).any():
                lost |= lacking & self.scope.missing(variable, kept)
        for name in self.required if lost.any() else ():
            if (gap := missing_in(kept.columns[name])) is not None:
                lost &= ~gap
        return lost

    def _further_gaps(self, kept: UsableRows, known: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Where each optional variable is missing in a row that has all the required columns."""
        complete = ~np.any(known, axis=0)
        gaps = {each.text: self.scope.missing(each, kept) & complete for each in self.optional}
        return {text: gap for text, gap in gaps.items() if gap.any()}

    def weights_of(self, kept: UsableRows) -> np.ndarray | None:
        return np.asarray(self.scope.values(self.weights, kept), float) if self.weights else None

    def copies_of(self, kept: UsableRows) -> np.ndarray:
        """How many observations each row stands for: its frequency weight, or else 1."""
        weights = self.weights_of(kept) if self.whole_weights else None
        return np.ones(kept.size) if weights is None else weights

    def _checked_weights(self, weights: Expression, kept: UsableRows) -> np.ndarray:
        values = np.asarray(self.scope.values(weights, kept), float)
        valid = (values >= 0) & (values < np.inf)
        if self.whole_weights:
            valid &= values == np.floor(values)
        if not valid.all():
            at = np.argmin(valid)
            rule = "whole counts of 0 or more" if self.whole_weights else "finite and not negative"
            raise DataError(
                f"The weight `{weights.text}` is {values[at]:g} in row {kept.numbers[at]}. "
                f"Weights must be {rule}."
            )
        return values


def required_columns(expression: Expression) -> Iterator[str]:
    if expression.operator == "column":
        yield expression.value
    for operand in function_of(expression).required_operands(expression):
        yield from required_columns(operand)


def not_finite(values: Any) -> np.ndarray:
    """Which rows of a column, or of a list of columns, are infinite or undefined."""
    if isinstance(values, list):
        return np.any([not_finite(column) for column in values], axis=0)
    return ~np.isfinite(rounded(values))

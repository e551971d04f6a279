"""Learns `impute` and `min_level` from the rows that will be fitted, in passes over them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.levels import MISSING, OTHER, STAND_INS, Levels
from fitline.design.preparation.columns import Preparation, Tally
from fitline.design.preparation.roles import Preparable
from fitline.design.reader import Reader
from fitline.design.scope import missing_in
from fitline.design.screen import Screen, UsableRows
from fitline.design.terms.contract import learning_calls
from fitline.design.terms.quantiles import quantiles_of_each
from fitline.engine import Reducer
from fitline.formula.expressions import Expression
from fitline.options import Options
from fitline.sources.table import Coded, Column
from fitline.wording import counted, figure, listed

MOST_GATHERED = 1 << 23  # values held at once, to find their medians in memory
SEARCH_PASSES = 5  # that a search for the medians takes, in fixed memory
SEARCHED_TOGETHER = 32  # columns, each of which adds a histogram to a block's state


@dataclass
class Census:
    """A reducer's state, by column. Adding reuses the left state."""

    gaps: Counter[str]  # the rows without a value
    finite: Counter[str]  # the rows with a finite number
    levels: dict[str, Counter[Any]]  # the rows of each label or number

    def __add__(self, other: "Census") -> "Census":
        self.gaps.update(other.gaps)
        self.finite.update(other.finite)
        for name, rows in other.levels.items():
            self.levels[name].update(rows)
        return self


def learn_preparation(
    reader: Reader, roles: Preparable, options: Options, no_small_groups: bool = False
) -> tuple[Preparation, list[str]]:
    """What to do to each column, and notes that say so. A frequency weight counts as rows.

    With `no_small_groups`, a pool or an indicator must itself have `min_level` rows.
    """
    fewest = options.min_level if no_small_groups else 1
    numbers, labelled = (roles.numbers, roles.labels) if options.impute else ((), ())
    pooled = roles.levels if options.min_level else ()
    reader = _tolerating(reader, {*numbers, *labelled})
    step = partial(_census, reader.screen, numbers, labelled, pooled or roles.factors)
    census = reader.fold_some(Reducer(step))

    tallies, rare = {}, {}
    for name, rows in census.levels.items():
        field = reader.table.fields[name]
        if census.gaps[name]:
            rows[MISSING if field.kind == "text" else STAND_INS[MISSING]] += census.gaps[name]
        rare[name] = [level for level, count in rows.items() if count < (options.min_level or 0)]
        pool = sum(rows.pop(level) for level in rare[name])
        if 0 < pool < fewest and rows:
            rare[name].append(min(rows, key=lambda level: (rows[level], level)))
            pool += rows.pop(rare[name][-1])
        if pool:
            rows[OTHER if field.kind == "text" else STAND_INS[OTHER]] += pool
        values = sorted(rows)
        if field.kind == "text":
            levels = Levels("text", tuple(values), spellings=field.spellings)
        else:
            levels = Levels(field.kind, numbers=np.array(values))
        tallies[name] = Tally(levels, np.array([rows[value] for value in values], float))

    known = [name for name in numbers if census.finite[name]]  # an empty column has no median
    medians = dict(zip(known, _medians(reader, known, census.finite), strict=True))
    indicated = tuple(name for name in known if census.gaps[name] >= fewest)
    preparation = Preparation(medians, indicated, labelled, pooled, tallies)
    notes = _notes(preparation, census, rare, reader, options)
    if no_small_groups:
        notes.append(
            f"A few rows alone separated the response. So a pool of fewer than {fewest:,} rows "
            "also takes in the next rarest level, and so few gaps get no `missing(...)` term."
        )
    return preparation, notes


def _tolerating(reader: Reader, gappy: set[str]) -> Reader:
    """The rows that will be fitted once these columns are filled, and transforms have learned."""
    screen = reader.screen

    def is_settled(expression: Expression) -> bool:
        return gappy.isdisjoint(expression.columns()) and not learning_calls(expression)

    # A call that has yet to learn, such as cut(x, 3), will be missing just where x is.
    optional = [
        part
        for each in screen.optional
        for part in (each.operands if each in learning_calls(each) else [each])
    ]
    return replace(
        reader,
        screen=replace(
            screen,
            required=tuple(name for name in screen.required if name not in gappy),
            finite=tuple(filter(is_settled, screen.finite)),
            optional=tuple(filter(is_settled, optional)),
        ),
    )


def _census(
    screen: Screen,
    numbers: Sequence[str],
    labelled: Sequence[str],
    tallied: Sequence[str],
    kept: UsableRows,
) -> Census:
    copies, census = screen.copies_of(kept), Census(Counter(), Counter(), {})
    for name in (*numbers, *labelled):
        if (gaps := missing_in(kept.columns[name])) is not None:
            census.gaps[name] = int(copies @ gaps)
    for name in numbers:
        census.finite[name] = int(copies @ np.isfinite(np.asarray(kept.columns[name])))
    for name in tallied:
        census.levels[name] = _rows_of_each_level(kept.columns[name], copies)
    return census


def _rows_of_each_level(column: Column, copies: np.ndarray) -> Counter[Any]:
    if (gaps := missing_in(column)) is not None:
        column, copies = column[~gaps], copies[~gaps]
    if isinstance(column, Coded):
        column = column.compacted()
        levels, codes = column.labels, column.codes
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        levels = distinct.tolist()
    rows = np.bincount(codes, copies, len(levels)).astype(int).tolist()
    return Counter({level: count for level, count in zip(levels, rows, strict=True) if count})


def _medians(reader: Reader, names: Sequence[str], counts: Counter[str]) -> list[float]:
    """The exact median of each column's finite values, however the rows are cut or ordered."""
    screen, medians = reader.screen, list[float]()

    def finite(batch: Sequence[str], kept: UsableRows) -> list[tuple[np.ndarray, np.ndarray]]:
        copies = screen.copies_of(kept)
        columns = (np.asarray(kept.columns[name], float) for name in batch)
        return [(x[chosen := np.isfinite(x)], copies[chosen]) for x in columns]

    def totals(batch: Sequence[str], steps: Sequence[Any]) -> Any:
        def step(kept: UsableRows) -> tuple[Any, ...]:
            return tuple(own(*pair) for own, pair in zip(steps, finite(batch, kept), strict=True))

        return reader.fold(Reducer(step))

    held = 0 if screen.whole_weights else MOST_GATHERED // reader.table.n_rows  # columns at once
    is_gathered = SEARCH_PASSES * held >= min(len(names), SEARCHED_TOGETHER) > 0
    size = held if is_gathered else SEARCHED_TOGETHER
    for first in range(0, len(names), size):
        batch = names[first : first + size]
        if is_gathered:
            pieces = totals(batch, [lambda x, _: [x]] * len(batch))
            medians += [_middle(np.concatenate(each)) for each in pieces]
        else:
            sizes = [counts[name] for name in batch]
            found = quantiles_of_each(partial(totals, batch), sizes, np.array([0.5]))
            medians += found[:, 0].tolist()
    return medians


def _middle(values: np.ndarray) -> float:
    """The median, rounded just as `quantiles_of_each` rounds it."""
    half = len(values) // 2
    values.partition(half)
    above = values[half]
    below = above if len(values) % 2 else values[:half].max()
    return float(below + 0.5 * (above - below))


def _notes(
    preparation: Preparation,
    census: Census,
    rare: dict[str, list[Any]],
    reader: Reader,
    options: Options,
) -> list[str]:
    def median(name: str) -> str:
        value = preparation.medians[name]
        is_date = reader.table.fields[name].kind == "date"
        return str(np.datetime64(int(value // 1), "D")) if is_date else figure(value, 6)

    def most_first(names: Sequence[str]) -> list[str]:
        return sorted(filter(census.gaps.get, names), key=lambda name: -census.gaps[name])

    notes = []
    if numbers := most_first(list(preparation.medians)):
        each = (f"`{n}` ({counted(census.gaps[n], 'row')}, with {median(n)})" for n in numbers)
        marked = " A term `missing(...)` marks those rows." if preparation.indicated else ""
        notes.append(f"Filled missing numbers with the median in {listed(each)}.{marked}")
    if labels := most_first(preparation.labelled):
        each = (f"`{name}` ({counted(census.gaps[name], 'row')})" for name in labels)
        notes.append(f"Missing labels became the level `{MISSING}` in {listed(each)}.")
    if numbers or labels:
        notes.append(
            "Imputing serves prediction. It can bias coefficients, and their standard errors take "
            "the filled values as known."
        )
    if pooled := sorted(filter(rare.get, rare), key=lambda name: -len(rare[name])):
        each = (f"`{name}` ({counted(len(rare[name]), 'level')})" for name in pooled)
        notes.append(
            f"Pooled levels with fewer than {options.min_level:,} rows as `{OTHER}` in "
            f"{listed(each)}."
        )
    return notes

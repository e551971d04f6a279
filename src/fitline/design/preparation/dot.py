"""The columns that `y ~ .` leaves out, since no model could learn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.design.scope import missing_in
from fitline.engine import Engine, Reducer
from fitline.formula.tokens import quote
from fitline.sources.table import Block, Coded, Table
from fitline.wording import quoted

FEWEST_IDS = 20  # with fewer values, a column holds ids only if every row has its own
MANY_LEVELS = 1_000  # beyond which least squares on their dummies takes minutes
FEW_ROWS = 10  # for each of so many levels
MOST_COUNTED = 100_000  # distinct values; a column with more is taken for ids


@dataclass
class Labels:
    """A reducer's state: a column's rows with a value, and its labels up to a limit."""

    rows: int
    distinct: set[str]

    def __add__(self, other: "Labels") -> "Labels":
        self.rows += other.rows
        if len(self.distinct) <= MOST_COUNTED:
            self.distinct |= other.distinct
        return self


def id_columns(
    table: Table, engine: Engine, names: Sequence[str], takes_many_levels: bool
) -> dict[str, str]:
    """Each text column that names rows and does not group them, with a note that says so."""

    def holds_ids(distinct: int, rows: int) -> bool:
        if distinct > MOST_COUNTED or distinct >= table.n_rows > 2:
            return True
        if distinct > MANY_LEVELS and not takes_many_levels:
            return FEW_ROWS * distinct > rows
        return distinct >= max(FEWEST_IDS, table.n_rows / FEWEST_IDS) and distinct >= 0.9 * rows

    # The levels that a column lists spare most tables the pass. Some of them may have no rows.
    texts = {name: table.fields[name].levels for name in names if table.fields[name].kind == "text"}
    suspects = [name for name, own in texts.items() if own is None or holds_ids(len(own), 0)]
    if not suspects:
        return {}
    found = engine.fold(Reducer(partial(_labels, suspects)), table, len(suspects))
    return {
        name: _id_note(name, own)
        for name, own in found.items()
        if holds_ids(len(own.distinct), own.rows)
    }


def _labels(names: Sequence[str], block: Block) -> dict[str, Labels]:
    found = {}
    for name in names:
        column = block.columns[name]
        assert isinstance(column, Coded)
        codes = column.codes[column.codes >= 0]
        found[name] = Labels(len(codes), {column.labels[at] for at in np.unique(codes).tolist()})
    return found


def _id_note(name: str, labels: Labels) -> str:
    count = len(labels.distinct)
    values = f"over {MOST_COUNTED:,}" if count > MOST_COUNTED else f"{count:,}"
    return (
        f"The `.` leaves out `{name}`, which looks like ids: it has {values} different values in "
        f"{labels.rows:,} rows. To use it anyway, add + {quote(name)} to the formula."
    )


def empty_columns(table: Table, engine: Engine, names: Sequence[str]) -> dict[str, str]:
    """Each column that has no value to fill its gaps with, and one note for them all."""

    def has_value(block: Block) -> np.ndarray:
        gaps = (missing_in(block.columns[name]) for name in names)
        return np.array([bool(block.size) and (gap is None or not gap.all()) for gap in gaps])

    filled = engine.fold(Reducer(has_value, np.logical_or), table, len(names) + 1)
    empty = [name for name, is_filled in zip(names, filled, strict=True) if not is_filled]
    return dict.fromkeys(empty, f"The `.` leaves out {quoted(empty)}, with no value in any row.")

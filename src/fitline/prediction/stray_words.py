"""A word among the numbers of new rows costs its own row, where in a fit it is refused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fitline.design.design import Design
from fitline.engine import Engine, Reducer
from fitline.sources import Block, Coded, Table
from fitline.sources.values.cells import Cell, Form, read_cell

_NO_NUMBER = (Form.WORD, Form.NONE, Form.MISSING)


@dataclass(frozen=True)
class StrayWords:
    """Columns of numbers that were read as text, each with its fitted sign and decimal mark."""

    signs: Mapping[str, str]
    commas: Mapping[str, bool]  # whether a comma is the decimal mark

    @staticmethod
    def of(design: Design, table: Table, engine: Engine, names: list[str]) -> "StrayWords | None":
        """None unless all the numbers are written just as in the fit, so that none is in doubt."""
        commas = {name: design.conventions.get(name, False) for name in names}
        texts = [name for name in names if table.fields[name].kind == "text"]
        if not texts or any(table.fields[n].convention and not commas[n] for n in names):
            return None
        found = StrayWords({name: design.signs.get(name, "") for name in texts}, commas)
        step = Reducer(found._is_plain, lambda left, right: left and right)
        return found if engine.fold(step, table, len(texts)) else None

    def _value(self, name: str, cell: Cell) -> float:
        return cell.other_value if self.commas[name] else cell.value

    def _is_plain(self, block: Block) -> bool:
        numbers = (Form.WHOLE, Form.CODE, Form.POINT, Form.COMMA, Form.POINT_OR_THOUSANDS)
        for name, sign in self.signs.items():
            forms = (*numbers, Form.COMMA_OR_THOUSANDS) if self.commas[name] else numbers
            for cell in map(read_cell, _text(block, name).labels):
                is_alike = cell.form in forms and cell.unit == sign
                if cell.form not in _NO_NUMBER and not (is_alike and self._is_read(name, cell)):
                    return False
        return True

    def _is_read(self, name: str, cell: Cell) -> bool:
        return not np.isnan(self._value(name, cell))

    def as_numbers(self, block: Block) -> tuple[Block, dict[int, str]]:
        """The block with those columns as numbers, and the reason for each row with a word."""
        columns, reasons = dict(block.columns), {}
        for name in self.signs:
            text = _text(block, name)
            cells = [read_cell(label) for label in text.labels]
            values = [self._value(name, cell) for cell in cells]
            columns[name] = np.array([*values, np.nan]).take(text.codes)
            is_word = np.array([*(cell.form is Form.WORD for cell in cells), False])
            for at in np.flatnonzero(is_word.take(text.codes)).tolist():
                word = text.labels[text.codes[at]][:60]
                reasons[block.start + at + 1] = f"`{name}` is `{word}`, which is not a number"
        return replace(block, columns=columns), reasons


def _text(block: Block, name: str) -> Coded:
    column = block.columns[name]
    assert isinstance(column, Coded)
    return column.compacted()

"""A table of models as values, and as the cells that every form shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fitline.output.measures import measure
from fitline.text import DIGITS, at_the_point, digits_to_resolve, printable, significant

Value = float | str | None  # None where a model has no such value


@dataclass(frozen=True)
class TableLine:
    """One thing about every model. An undefined standard error is NaN."""

    label: str
    values: Sequence[Value]
    errors: Sequence[float | None] = ()
    p_values: Sequence[float | None] = ()
    statistic: str = ""  # its name in `fit.stats`, if it is one


class TableCell(NamedTuple):
    text: str
    is_number: bool = False  # numbers line up on their points, and anything else is centred


Section = list[list[TableCell]]  # each row starts with its label


@dataclass(frozen=True)
class Style:
    digits: int | None = None  # decimals; None for significant digits
    stars: tuple[float, ...] = ()  # a star for each of these that a p-value is under

    def rows(self, line: TableLine) -> Section:
        """The line's values, and under them any standard errors in brackets."""
        blank = [None] * len(line.values)
        errors = line.errors or blank
        values = zip(line.values, errors, line.p_values or blank, strict=True)
        rows = [[TableCell(line.label), *(self._value(line, *each) for each in values)]]
        if any(error is not None for error in errors):
            rows.append([TableCell(""), *map(self._error, errors)])
        return rows

    def _value(
        self, line: TableLine, value: Value, error: float | None, p: float | None
    ) -> TableCell:
        if value is None or isinstance(value, str):
            return TableCell(value or "")
        if isinstance(value, int):
            return TableCell(f"{value:,}")
        stars = "" if p is None else "*" * sum(p < level for level in self.stars)
        if line.statistic and self.digits is None:
            return _number(measure(line.statistic, value))
        return _number(self._figure(value, max(digits_to_resolve(value, error), DIGITS)) + stars)

    def _error(self, error: float | None) -> TableCell:
        return TableCell("") if error is None else _number(f"({self._figure(error, DIGITS)})")

    def _figure(self, value: float, digits: int) -> str:
        if self.digits is None or value != value:
            return significant(value, digits)
        return f"{value:z,.{self.digits}f}"


def _number(text: str) -> TableCell:
    return TableCell(text, at_the_point(text) is not None)


def numbers_by_column(sections: Sequence[Section]) -> list[list[str]]:
    rows = [row for section in sections for row in section]
    return [[cell.text for cell in column if cell.is_number] for column in zip(*rows, strict=True)]


def column_widths(sections: Sequence[Section]) -> list[int]:
    """About how many characters wide each column is."""
    rows = [row for section in sections for row in section]
    return [max(len(printable(cell.text)) for cell in column) for column in zip(*rows, strict=True)]

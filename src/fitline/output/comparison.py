"""Several models side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitline.output import tables
from fitline.output.paper.layout import (
    Section,
    Style,
    TableCell,
    TableLine,
    Value,
    numbers_by_column,
)
from fitline.text import (
    at_the_point,
    for_terminal,
    paragraph,
    plain_division,
    printable,
    terminal_width,
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each coefficient has its standard error under it in brackets."""

    names: tuple[str, ...]
    notes: tuple[str, ...]  # what the table holds, and what it cannot be used for
    _responses: TableLine
    _lines: Sequence[Sequence[TableLine]]  # the coefficients, the settings and the measures
    _style: Style
    _formulas: TableLine
    _methods: Sequence[str]  # sentences that say how the models were fitted
    _origins: Sequence[str]  # the same, with each formula unless terms are hidden or relabelled

    def _sections(self) -> list[Section]:
        headings = self.names, map(str, self._responses.values)
        head = [[TableCell(""), *map(TableCell, row)] for row in headings]
        bodies = [
            [row for line in lines for row in self._style.rows(line)] for lines in self._lines
        ]
        return [head, *filter(None, bodies)]

    def to_text(self) -> str:
        sections = self._sections()
        aligned = list(map(_aligned, numbers_by_column(sections)))

        def shown(cell: TableCell, numbers: dict[str, str]) -> str:
            return numbers[cell.text] if cell.is_number else printable(cell.text)

        blocks = [[list(map(shown, row, aligned)) for row in section] for section in sections]
        columns = zip(*(row for block in blocks for row in block), strict=True)
        widths = [max(map(terminal_width, column)) for column in columns]
        rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
        lines = []
        for block in blocks:
            lines += [*(_centred(row, widths) for row in block), rule]
        return "\n".join([*lines, *map(printable, self._origins), *map(paragraph, self.notes)])

    def to_markdown(self) -> str:
        (names, responses), *bodies = self._sections()
        rows = [names, [TableCell(self._responses.label), *responses[1:]]]
        rows += [row for body in bodies for row in body]
        notes = (f"- {tables.markdown_text(note)}" for note in (*self._origins, *self.notes))
        return "\n".join([tables.markdown([[c.text for c in row] for row in rows]), "", *notes])

    def to_html(self) -> str:
        """A whole page, with its own style."""
        from fitline.output.paper.page import html_page

        return html_page(self._repr_html_())

    def to_latex(self) -> str:
        """A tabular with its notes, for a document that loads booktabs."""
        from fitline.output.paper.latex import latex_table

        return latex_table(self._sections(), [*self._methods, *self.notes])

    def to_csv(self) -> str:
        """With every digit, unless `digits` was given. Numbers stay numbers.

        Errors get their own rows, since spreadsheets read (1) as -1. P-values stand for stars.
        """

        def exact(value: Value) -> str:
            return "" if value is None or value != value else str(value)

        def rounded(value: Value) -> str:
            if isinstance(value, float) and value == value and self._style.digits is not None:
                return f"{value:z.{self._style.digits}f}"
            return exact(value)

        rows = [["term", *self.names]]
        lines = [line for section in self._lines for line in section]
        for line in [*lines, self._responses, self._formulas]:
            rows.append([line.label, *map(rounded, line.values)])
            if any(error is not None for error in line.errors):
                rows.append([f"{line.label} (std error)", *map(rounded, line.errors)])
            if self._style.stars and any(p is not None for p in line.p_values):
                rows.append([f"{line.label} (p)", *map(exact, line.p_values)])
        return tables.csv(rows)

    def __repr__(self) -> str:
        return for_terminal(self.to_text())

    def _repr_html_(self) -> str:
        from fitline.output.paper.page import html_table

        return plain_division(html_table(self._sections(), [*self._origins, *self.notes]))


def _aligned(numbers: list[str]) -> dict[str, str]:
    """Each number, with spaces that make them all one width and line up their points."""
    parts = {number: at_the_point(number) or (number, "") for number in numbers}
    left, right = (max((len(each[side]) for each in parts.values()), default=0) for side in (0, 1))
    return {
        number: whole.rjust(left) + rest.ljust(right) for number, (whole, rest) in parts.items()
    }


def _centred(row: list[str], widths: list[int]) -> str:
    """The label flush left, and each other cell in the middle of its column."""
    cells: list[str] = []
    for cell, width in zip(row, widths, strict=True):
        spare = width - terminal_width(cell)
        before = spare // 2 if cells else 0
        cells.append(" " * before + cell + " " * (spare - before))
    return "  ".join(cells).rstrip()

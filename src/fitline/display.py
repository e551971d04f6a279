"""The forms of a small result in a terminal and in a notebook."""

from collections.abc import Sequence
from html import escape

from fitline.text import (
    at_the_point,
    degrees,
    for_terminal,
    longest_fraction,
    p_value,
    plain_division,
    printable,
    significant,
    table,
)


def html_text(text: str) -> str:
    """Users' text for a page: it is never markup, and its control characters are spelt out."""
    return escape(printable(text))


def table_html(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header and whose first column names each row."""
    if not rows:
        return ""
    header = "".join(f'<th scope="col">{html_text(cell)}</th>' for cell in rows[0])
    body = ""
    for name, *cells in rows[1:]:
        body += f'<tr><th scope="row" style="text-align:left">{html_text(name)}</th>'
        body += "".join(f"<td>{html_text(cell)}</td>" for cell in cells) + "</tr>"
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def aligned_html(cell: str, fraction: int) -> str:
    """A cell whose decimal point is `fraction` characters from its right edge, in any font."""
    if not (parts := at_the_point(cell)) or not fraction:
        return html_text(cell)
    style = f"display:inline-block;text-align:left;min-width:{fraction}ch"
    return f'{html_text(parts[0])}<span style="{style}">{parts[1]}</span>'


def numbers_html(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A table for a notebook, with its numbers lined up on their decimal points."""
    if not rows:
        return ""
    fractions = [longest_fraction(column[1:]) for column in zip(*rows, strict=True)]

    def cell_html(cell: str, j: int, tag: str) -> str:
        if j < left:
            return f'<{tag} style="text-align:left">{html_text(cell)}</{tag}>'
        style = "text-align:right;white-space:nowrap"
        return f'<{tag} style="{style}">{aligned_html(cell, fractions[j])}</{tag}>'

    def row_html(row: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(cell_html(cell, j, tag) for j, cell in enumerate(row))}</tr>"

    body = "".join(row_html(row, "td") for row in rows[1:])
    return f"<table><thead>{row_html(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def named_number(name: str, value: float) -> str:
    """A number in the form that its name calls for: a p-value, degrees of freedom or any other."""
    words = name.split("_")
    if words[-1] == "p":
        return p_value(value)
    return degrees(value) if "df" in words else significant(value)


class NamedNumbers:
    """Shows itself as a table of its attributes, without those that are undefined."""

    def to_dict(self) -> dict[str, float]:
        return dict(vars(self))

    def _rows(self) -> list[list[str]]:
        defined = {name: value for name, value in self.to_dict().items() if value == value}
        rows = ([name, named_number(name, value)] for name, value in defined.items())
        return [[type(self).__name__, "value"], *rows]

    def __repr__(self) -> str:
        return for_terminal(table(self._rows()))

    def _repr_html_(self) -> str:
        return plain_division(numbers_html(self._rows()))

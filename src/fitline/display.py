"""The forms of a small result in a terminal and in a notebook."""

import re
from collections.abc import Sequence
from html import escape

from fitline.text import (
    Padding,
    at_the_point,
    degrees,
    for_terminal,
    p_value,
    plain_division,
    printable,
    significant,
    table,
)

PADDING_STYLE = """td[data-before] { font-variant-numeric: tabular-nums; white-space: nowrap; }
td[data-before]::before { content: attr(data-before); visibility: hidden; }
td[data-before]::after { content: attr(data-after); visibility: hidden; }
"""
_NUMBERS_STYLE = ".fitline-numbers :is(td, th) { text-align: right; padding-inline: 0.5em; }\n"


def html_text(text: str) -> str:
    """Users' text for a page: it is never markup, and its control characters are spelt out."""
    return escape(printable(text))


def prose_html(text: str) -> str:
    """A sentence for a page, with the names between backticks set as code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", html_text(text))


def padded_cell(number: str, padding: Padding) -> str:
    """A number's cell. The style sheet adds its padding, so that it is never copied."""
    before, after = map(escape, padding.around(number))
    return f'<td data-before="{before}" data-after="{after}">{html_text(number)}</td>'


def numbers_html(rows: Sequence[Sequence[str]]) -> str:
    """A table with a header row and a column of names. Its numbers line up on their points."""
    if not rows:
        return ""
    (corner, *headings), *body = rows
    paddings = [Padding(column[1:]) for column in zip(*rows, strict=True)][1:]

    def cell_html(cell: str, padding: Padding) -> str:
        return padded_cell(cell, padding) if at_the_point(cell) else f"<td>{html_text(cell)}</td>"

    head = "".join(f'<th scope="col">{html_text(cell)}</th>' for cell in headings)
    lines = "".join(
        f'<tr><th scope="row" style="text-align:left">{html_text(name)}</th>'
        f"{''.join(map(cell_html, cells, paddings))}</tr>"
        for name, *cells in body
    )
    return (
        f"<style>{_NUMBERS_STYLE}{PADDING_STYLE}</style>"
        '<div class="fitline-numbers"><table><thead><tr>'
        f'<th scope="col" style="text-align:left">{html_text(corner)}</th>{head}</tr></thead>'
        f"<tbody>{lines}</tbody></table></div>"
    )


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

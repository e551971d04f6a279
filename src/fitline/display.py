"""The forms of a small result in a terminal and in a notebook."""

from collections.abc import Sequence
from html import escape

from fitline.text import for_terminal, number, plain_division, printable, table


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


class NamedNumbers:
    """Shows itself as a table of its attributes, without those that are undefined."""

    def to_dict(self) -> dict[str, float]:
        return dict(vars(self))

    def _rows(self) -> list[list[str]]:
        defined = {name: value for name, value in self.to_dict().items() if value == value}
        return [[type(self).__name__, "value"], *([k, number(v)] for k, v in defined.items())]

    def __repr__(self) -> str:
        return for_terminal(table(self._rows()))

    def _repr_html_(self) -> str:
        return plain_division(table_html(self._rows()))

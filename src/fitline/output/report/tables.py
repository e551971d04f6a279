"""A table that suits any width: its type shrinks to fit a page, and its rows stack on a phone.

The stylesheet does both, from the count of characters that each table declares.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fitline.display import html_text
from fitline.output.names import elided
from fitline.text import Padding, at_the_point

Rows = Sequence[Sequence[str]]

# Widths, in characters.
PHONE = 46  # a wider table stacks its rows on a phone
PAGE = 115  # a wider one would need too small a type on paper
_LONGEST_NAME = 30  # past this, a factor's levels lose the wording that they share
_UNWRAPPED = 20
_SHORT_HEADER = 8
_UNWRAPPED_HEADER = 11
_PADDING = 1.7

_HEADERS = {
    "ci_low": "interval low",
    "ci_high": "interval high",
    "std_error": "std error",
    "r2": "R²",
    "sum_sq": "sum of squares",
    "mean_sq": "mean square",
    "robust_f": "robust F",
    "robust_p": "robust p",
    "robust_df": "robust df",
    "df_resid": "residual df",
}
# The ends of an interval, and the words before each in a stacked row.
_LIMITS = {
    "95% low": "95% interval",
    "95% high": "to",
    "interval low": "interval",
    "interval high": "to",
}


class _Column(NamedTuple):
    header: str
    of_words: bool
    padding: Padding | None  # which lines up the decimal points
    width: int  # the least that it can take

    @staticmethod
    def of(header: str, cells: Sequence[str], names_rows: bool, aligned: bool) -> "_Column":
        longest = max((len(cell) for cell in cells if not at_the_point(cell)), default=0)
        words = header.split() if len(header) > _SHORT_HEADER else [header]
        word = min(max(map(len, words), default=0), _UNWRAPPED_HEADER)
        if names_rows or longest > _UNWRAPPED or not any(c.isdigit() for c in "".join(cells)):
            widest = min(max(map(len, cells), default=0), _UNWRAPPED)
            return _Column(header, True, None, max(widest, word))
        if not aligned:
            return _Column(header, False, None, max([word, *map(len, cells)]))
        padding = Padding(cells)
        numbers = (cell.join(padding.around(cell)) for cell in cells if at_the_point(cell))
        return _Column(header, False, padding, max(longest, word, *map(len, numbers)))

    def heading(self) -> str:
        words = ' class="words"' if self.of_words else ""
        style = f"min-width:{self.width + _PADDING:.1f}ch"
        return f'<th scope="col"{words} style="{style}">{html_text(self.header)}</th>'

    def name(self, text: str) -> str:
        """In a stacked row, a bare number needs its column's header."""
        label = f' data-label="{html_text(self.header)}"' if at_the_point(text) else ""
        return f'<th scope="row"{label}>{html_text(text)}</th>'

    def cell(self, text: str) -> str:
        role = "words" if self.of_words else "number"
        if self.header == "estimate" or self.header in _LIMITS:
            role = "limit" if self.header in _LIMITS else "estimate"
        label = html_text(_LIMITS.get(self.header, self.header))
        after = self.padding.around(text)[1] if self.padding and at_the_point(text) else ""
        padding = f' data-after="{html_text(after)}"' if after else ""
        return f'<td class="{role}" data-label="{label}"{padding}>{html_text(text)}</td>'


def page_table(rows: Rows, name: str, stacks: bool = True) -> str:
    """The first row is the header. A matrix is read down as well as across, so it never stacks.

    A table too wide for a page gives up lining up its decimal points. If that is not enough, it
    stacks its rows on paper too, or continues below with its other columns.
    """
    worded = [_HEADERS.get(cell, cell) if stacks else cell for cell in rows[0]]
    rows, key = _with_short_names([worded, *rows[1:]])
    columns = _columns(rows, aligned=True)
    if _width(columns) > PAGE:
        columns = _columns(rows, aligned=False)
    if stacks:
        layout = "" if _width(columns) <= PHONE else "wide" if _width(columns) <= PAGE else "wider"
        return _html(columns, rows[1:], name, layout) + key
    parts = [[0]]
    for j in range(1, len(columns)):
        if _width([columns[at] for at in [*parts[-1], j]]) > PAGE:
            parts.append([0])
        parts[-1].append(j)
    tables = (
        _html([columns[j] for j in part], [[row[j] for j in part] for row in rows[1:]], name, "")
        for part in parts
    )
    return "".join(tables) + key


def _columns(rows: Rows, aligned: bool) -> list[_Column]:
    """The first column names the row, and so does every other that comes before the estimate."""
    naming = rows[0].index("estimate") if "estimate" in rows[0] else 0
    return [
        _Column.of(header, cells, names_rows=j < max(naming, 1), aligned=aligned)
        for j, (header, *cells) in enumerate(zip(*rows, strict=True))
    ]


def _width(columns: Sequence[_Column]) -> float:
    return sum(column.width + _PADDING for column in columns)


def _html(columns: Sequence[_Column], body: Rows, name: str, layout: str) -> str:
    lines = [
        f"<tr>{columns[0].name(first)}"
        + "".join(column.cell(cell) for column, cell in zip(columns[1:], cells, strict=True))
        + "</tr>"
        for first, *cells in body
    ]
    return (
        f'<div class="table {layout}" role="region" aria-label="{html_text(name)}" tabindex="0" '
        f'style="overflow-x:auto;--characters:{_width(columns):.0f}">\n'
        f"<table><thead><tr>{''.join(column.heading() for column in columns)}</tr></thead>\n"
        f"<tbody>{''.join(lines)}</tbody></table></div>"
    )


def _with_short_names(rows: Rows) -> tuple[Rows, str]:
    """The rows, and a line that gives one name of each shortened factor in full."""
    names = [*rows[0], *(row[0] for row in rows[1:])]
    short = dict(zip(names, elided(names, _LONGEST_NAME), strict=True))
    examples: dict[str, str] = {}
    for name in names:
        if short[name] != name:
            words = f"<code>{html_text(short[name])}</code> is <code>{html_text(name)}</code>."
            examples.setdefault(name.partition("[")[0], words)
    shown = [[short[cell] for cell in rows[0]], *([short[row[0]], *row[1:]] for row in rows[1:])]
    key = f"The dots stand for shared wording: {' '.join(examples.values())}"
    return shown, f'<p class="aside">{key}</p>' if examples else ""

"""A lesson: sections of prose, equations, tables and plots, as text, Markdown or HTML."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from fitline.output.summary import plain_division, table_html
from fitline.output.tables import markdown, markdown_text
from fitline.text import for_terminal, number, paragraph, printable, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Equations:
    """Each line is a name and the steps that equal it. The first = signs line up."""

    lines: Sequence[Sequence[str]]

    def text(self) -> str:
        leads = table([[name, "="] for name, *_ in self.lines]).split("\n")
        return "\n".join(
            paragraph(" = ".join(steps), f"{lead} ")
            for lead, (_, *steps) in zip(leads, self.lines, strict=True)
        )


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]  # the header first
    left: int = 1  # columns of labels


@dataclass(frozen=True)
class Plot:
    """Drawn in HTML and by `plot`. The type of `subject` says how."""

    subject: Any
    caption: str


Block = str | Equations | Table | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, repr=False, eq=False)
class Lesson:
    title: str
    opening: Sequence[Block]
    sections: Sequence[Section]

    def __repr__(self) -> str:
        parts = [printable(self.title), *map(_text, self.opening)]
        for heading, blocks in self._numbered():
            parts += [f"{heading}\n{'-' * len(heading)}", *map(_text, blocks)]
        return for_terminal("\n\n".join(filter(None, parts)))

    def to_markdown(self) -> str:
        """The words and tables. `plot` gives the pictures."""
        parts = [f"# {markdown_text(self.title)}", *map(_markdown, self.opening)]
        for heading, blocks in self._numbered():
            parts += [f"## {markdown_text(heading)}", *map(_markdown, blocks)]
        return "\n\n".join(filter(None, parts))

    def to_html(self) -> str:
        """A fragment that holds its own pictures."""
        parts = [f"<p><strong>{escape(printable(self.title))}</strong></p>"]
        parts += map(_html, self.opening)
        for heading, blocks in self._numbered():
            parts += [f"<h3>{escape(heading)}</h3>", *map(_html, blocks)]
        return plain_division("\n".join(filter(None, parts)))

    def _repr_html_(self) -> str:
        return self.to_html()

    def plot(self) -> "Figure":
        """All the pictures, as one Matplotlib figure."""
        from fitline.lessons.figures import draw

        blocks = [*self.opening, *(block for part in self.sections for block in part.blocks)]
        return draw([block.subject for block in blocks if isinstance(block, Plot)])

    def _numbered(self) -> Iterable[tuple[str, Sequence[Block]]]:
        for position, section in enumerate(self.sections, 1):
            yield f"{position}. {printable(section.title)}", section.blocks


def _text(block: Block) -> str:
    if isinstance(block, str):
        return paragraph(block)
    if isinstance(block, Plot):
        return ""
    lines = table(block.rows, block.left) if isinstance(block, Table) else block.text()
    return textwrap.indent(lines, "  ")


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return markdown_text(block)
    if isinstance(block, Plot):
        return ""
    # An indented block has no fence for a column's name to close.
    return (
        markdown(block.rows) if isinstance(block, Table) else textwrap.indent(block.text(), " " * 4)
    )


def _html(block: Block) -> str:
    if isinstance(block, str):
        return block and f"<p>{escape(printable(block))}</p>"
    if isinstance(block, Equations):
        return f'<pre style="overflow-x:auto">{escape(block.text())}</pre>'
    if isinstance(block, Table):
        rows = [list(map(printable, row)) for row in block.rows]
        return f'<div style="overflow-x:auto">{table_html(rows)}</div>'
    from fitline.lessons.figures import draw
    from fitline.output.plots.style import data_uri

    caption = escape(printable(block.caption))
    return (
        f'<figure><img src="{data_uri(draw([block.subject]))}" alt="{caption}" '
        f'style="max-width:100%"><figcaption>{caption}</figcaption></figure>'
    )


def shown(value: Any, digits: int = 6) -> str:
    """Enough digits to redo the arithmetic by hand. Zeros are dropped only from an exact number."""
    value = float(value)
    size = abs(value)
    if not 0.01 <= size < 10**digits:
        return number(value, digits)
    decimals = digits if size < 10 and digits > 4 else digits - 1 - math.floor(math.log10(size))
    text = f"{value:{',' * (size >= 9999.5)}.{decimals}f}"
    exact = abs(round(value, decimals) - value) < 1e-10 * size
    return text.rstrip("0").rstrip(".") if exact and decimals else text


def operand(value: Any) -> str:
    """A number to follow an operator: in brackets, if negative."""
    return f"({shown(value)})" if value < 0 else shown(value)


def signed_sum(parts: Iterable[tuple[float, str]]) -> str:
    """128 + 7.6 × size, from each number and the words after it."""
    (first, words), *rest = parts
    later = (f"{'-' if value < 0 else '+'} {shown(abs(value))}{words}" for value, words in rest)
    return " ".join([shown(first) + words, *later])

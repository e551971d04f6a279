"""A lesson: its sections as text, Markdown, HTML or one figure."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

from fitline.lessons.page import Block, Plot, Section, Tabulation
from fitline.output.tables import markdown, markdown_text
from fitline.text import for_terminal, paragraph, plain_division, printable, table

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure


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

    def to_html(self, titled: bool = True) -> str:
        """A fragment that holds its own pictures."""
        title = self.title if titled else ""
        html = _template("lesson.html").render(
            title=title, opening=self.opening, sections=self._numbered()
        )
        return plain_division(html)

    def to_page(self) -> str:
        """A whole HTML page, for a browser of any width or for print."""
        fragment = self.to_html(titled=False)
        return _template("lesson_page.html").render(title=self.title, fragment=fragment)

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
    lines = table(block.rows, block.left) if isinstance(block, Tabulation) else block.text()
    return textwrap.indent(lines, "  ")


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return markdown_text(block)
    if isinstance(block, Plot):
        return ""
    # An indented block has no fence for a column's name to close.
    return (
        markdown(block.rows)
        if isinstance(block, Tabulation)
        else textwrap.indent(block.text(), " " * 4)
    )


@cache
def _template(name: str) -> "Template":
    """Jinja and Matplotlib are slow to import, so a lesson that is only printed loads neither."""
    from fitline.lessons.figures import separately
    from fitline.output.report.page import environment

    source = resources.files("fitline.lessons").joinpath(name).read_text("utf-8")
    return environment().from_string(source, {"pictures": separately})

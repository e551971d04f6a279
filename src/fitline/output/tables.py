"""Rows of text as Markdown, LaTeX and CSV tables. The first row is the header."""

import re
from collections.abc import Sequence

import polars as pl

from fitline.display import named_number
from fitline.output.files import as_csv
from fitline.text import printable

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"\textsuperscript{2}",
}
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}"} | {c: "\\" + c for c in "&%$#_{}"}

Rows = Sequence[Sequence[str]]


def frame_rows(frame: pl.DataFrame) -> list[list[str]]:
    """A frame as text, with nulls left blank."""

    def show(name: str, value: object) -> str:
        if isinstance(value, float):
            return named_number(name, value)
        return "" if value is None else str(value)

    return [
        frame.columns,
        *([show(*cell) for cell in row.items()] for row in frame.iter_rows(named=True)),
    ]


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", printable(text))


def markdown(rows: Rows) -> str:
    lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|:--" + "|--:" * (len(rows[0]) - 1) + "|", *lines[1:]])


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))


def latex(*sections: Rows) -> str:
    """A tabular with a rule under each section. It needs no package."""
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(sections[0][0]) - 1)}}}", r"\hline"]
    for rows in sections:
        lines += [" & ".join(map(latex_text, row)) + r" \\" for row in rows] + [r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def csv(rows: Rows) -> str:
    return as_csv(
        pl.DataFrame(rows, orient="row", schema=[str(j) for j in range(len(rows[0]))]), header=False
    )

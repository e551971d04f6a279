"""Rows of text as Markdown and CSV tables. The first row is the header."""

import re
from collections.abc import Sequence

import polars as pl

from fitline.display import named_number
from fitline.output.files import as_csv
from fitline.text import printable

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


def csv(rows: Rows) -> str:
    return as_csv(
        pl.DataFrame(rows, orient="row", schema=[str(j) for j in range(len(rows[0]))]), header=False
    )

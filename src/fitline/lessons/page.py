"""What a lesson is made of: prose, equations, tables and plots, and numbers written for them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fitline.text import number, paragraph, table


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
class Tabulation:
    rows: list[list[str]]  # the header first
    left: int = 1  # columns of labels


@dataclass(frozen=True)
class Plot:
    """Drawn in HTML and by `plot`. The type of `subject` says how."""

    subject: Any
    caption: str


Block = str | Equations | Tabulation | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    infers: bool = False  # whether it works out p-values or intervals


def shown(value: Any, digits: int = 6) -> str:
    """Enough digits to redo the arithmetic by hand. Zeros are dropped only from an exact number."""
    value = float(value)
    size = abs(value)
    if not 0.01 <= size < 10**digits:
        return number(value, digits)
    decimals = digits if size < 10 and digits > 4 else digits - 1 - math.floor(math.log10(size))
    separator = "," if size >= 9999.5 else ""
    text = f"{value:{separator}.{decimals}f}"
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

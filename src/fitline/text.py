"""Numbers and tables as plain text."""

import math
import re
import sys
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

WIDTH = 96
DIGITS = 4
_NUMBER = re.compile(r"([(<]?-?\d[\d,]*)((?:\.\d+)?(?:e[-+]\d+)?%?\)?\**)")
# Our own symbols in ASCII. Those of several characters come first, so that they match whole.
SPELLINGS = {
    "⁻¹": "^-1", "x̄": "xbar", "ȳ": "ybar", "ŷ": "yhat", "\u0304": "bar", "ᵀ": "'",
    "²": "^2", "⁴": "^4", "⁶": "^6", "½": "1/2", "√(": "sqrt(", "√": "sqrt ", "Σ(": "sum(",
    "Σ ": "sum ", "Σ": "sum ", "×": "*", "·": "*", "±": "+/-", "≤": "<=", "≥": ">=", "←": "<-",
    "…": "...", "–": "-", "−": "-", "✓": "ok", "▲": "!", "α": "alpha", "β": "beta",
    "ε": "epsilon", "ρ": "rho", "σ": "sigma", "φ": "phi", "χ": "chi",
}  # fmt: skip


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cs", "Zl", "Zp")
    reorders = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in hidden or c in reorders else c for c in text
    )


def for_terminal(text: str) -> str:
    """Text that `print` can write: what standard output cannot encode is spelt in ASCII.

    Symbols become words, as R² becomes R^2, and any other character becomes its escape.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def spelt(match: re.Match[str]) -> str:
        symbol = match[0]
        escaped = symbol.encode(encoding, "backslashreplace").decode(encoding)
        return symbol if escaped == symbol else SPELLINGS.get(symbol, escaped)

    return re.sub("|".join([*map(re.escape, SPELLINGS), r"[^\x00-\x7f]"]), spelt, text)


def number(value: float | None, digits: int = 5) -> str:
    """About `digits` significant digits, in full where that is short; n/a if undefined."""
    if value is None or math.isnan(value):
        return "n/a"
    if isinstance(value, int) or 10**digits <= abs(value) < 1e10:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def significant(value: float | None, digits: int = DIGITS) -> str:
    """A number as every table of results shows it; n/a if undefined.

    It has `digits` significant digits, zeros included, or all of its whole part. Only below a
    millionth and above a trillion has it an exponent. A count stays whole.
    """
    if value is None or math.isnan(value):
        return "n/a"
    if isinstance(value, int) or not value or math.isinf(value):
        return f"{value or 0:,.0f}"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}" if -6 <= exponent < 12 else scientific


def degrees(df: float | None) -> str:
    """Degrees of freedom, which need not be whole: one decimal, while that matters."""
    if df is None or math.isnan(df):
        return "n/a"
    return f"{df:,.0f}" if df >= 100 else f"{round(df, 1):g}"


def digits_to_resolve(value: float, uncertainty: float | None) -> int:
    """The significant digits of a value that show the first two of its uncertainty."""
    if not uncertainty or not 0 < abs(value / uncertainty) < math.inf:
        return 0
    return min(
        math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(uncertainty))) + 2, 15
    )


def p_value(p: float | None) -> str:
    if p is None or math.isnan(p):
        return "n/a"
    return "<1e-300" if p < 1e-300 else f"{p:.3f}" if p >= 0.01 else f"{p:.2g}"


def rounded_p(p: float | None) -> str:
    """A p-value to three decimals."""
    if p is None or math.isnan(p):
        return "n/a"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def at_the_point(cell: str) -> tuple[str, str] | None:
    """A number's text before its decimal point, and from there on; None for any other text."""
    match = _NUMBER.fullmatch(cell)
    return (match[1], match[2]) if match else None


class Padding:
    """Unseen characters that line up a column of numbers in any font whose digits are one width.

    With them, each number has the same characters on each side of its point, digits aside.
    """

    def __init__(self, column: Iterable[str]) -> None:
        self._most: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        for number in column:
            for most, own in zip(self._most, self._shapes(number), strict=False):
                most |= own

    @staticmethod
    def _shapes(number: str) -> list[Counter[str]]:
        return [Counter(re.sub(r"\d", "0", side)) for side in at_the_point(number) or ()]

    def around(self, number: str) -> tuple[str, str]:
        """What goes before the number, and what goes after it."""
        lacking = (most - own for most, own in zip(self._most, self._shapes(number), strict=True))
        before, after = ("".join(side.elements()) for side in lacking)
        return before, after


def terminal_width(text: str) -> int:
    """The columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them flush left, and the rest flush right.

    In the rest, numbers line up on their decimal points.
    """
    fractions = [
        max((len(parts[1]) for parts in map(at_the_point, column) if parts), default=0)
        for column in zip(*rows, strict=True)
    ]

    def aligned(cell: str, j: int) -> str:
        parts = at_the_point(cell) if j >= left else None
        return parts[0] + parts[1].ljust(fractions[j]) if parts else printable(cell)

    rows = [[aligned(cell, j) for j, cell in enumerate(row)] for row in rows]
    widths = [max(map(terminal_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, j: int) -> str:
        space = " " * (widths[j] - terminal_width(cell))
        return cell + space if j < left else space + cell

    return "\n".join(
        "  ".join(padded(cell, j) for j, cell in enumerate(row)).rstrip() for row in rows
    )


def paragraph(text: str, lead: str = "") -> str:
    """Wrapped text, hanging under its `lead`."""
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def plain_division(html: str) -> str:
    """Wraps HTML so that a notebook does not read its $ signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'

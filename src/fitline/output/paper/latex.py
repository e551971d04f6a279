"""A table of models in LaTeX. It needs booktabs, and no other package."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from fitline.output.paper.layout import Section, TableCell, column_widths, numbers_by_column
from fitline.text import Padding, printable

NARROWEST_NOTE = 50  # characters

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK += " upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_MATHS = {"×": r"\times", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "−": "-"}
_MATHS |= {"√": r"\surd", "∞": r"\infty", "<": "<", ">": ">", "|": "|"}
_MATHS |= {chr(ord("₀") + digit): f"_{digit}" for digit in range(10)}
_MATHS |= {
    unicodedata.lookup(
        f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name.replace('mbda', 'mda')}"
    ): f"\\{name}"
    for name in _GREEK.split()
}
_ESCAPES = {symbol: f"${command}$" for symbol, command in _MATHS.items()}
_ESCAPES |= {c: "\\" + c for c in "&%$#_{}"} | {c: "{" + c + "}" for c in "[]*"}
_ESCAPES |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "²": r"\textsuperscript{2}",
}


def latex_text(text: str) -> str:
    """Users' text, which is never a command. Two hyphens stay two."""
    escaped = "".join(_ESCAPES.get(character, character) for character in printable(text))
    return re.sub("-(?=-)", "-{}", escaped)


def latex_table(sections: Sequence[Section], notes: Sequence[str]) -> str:
    """The notes are rows of the tabular, so that they go wherever it is put."""
    paddings = list(map(Padding, numbers_by_column(sections)))
    blocks = [
        "\n".join(" & ".join(map(_cell, row, paddings)) + r" \\" for row in section)
        for section in sections
    ]
    width = max(sum(column_widths(sections)) + 5 * len(paddings), NARROWEST_NOTE)
    note_rows = [
        rf"\multicolumn{{{len(paddings)}}}{{l}}{{\footnotesize {latex_text(line)}}} \\[-0.4ex]"
        for line in textwrap.wrap(" ".join(notes).replace("`", ""), width, break_on_hyphens=False)
    ]
    return "\n".join(
        [
            rf"\begin{{tabular}}{{l{'c' * (len(paddings) - 1)}}}",
            r"\toprule",
            "\n\\midrule\n".join(blocks),
            r"\bottomrule",
            *note_rows,
            r"\end{tabular}",
        ]
    )


def _cell(cell: TableCell, padding: Padding) -> str:
    if not cell.is_number:
        return latex_text(cell.text)
    before, after = (
        rf"\phantom{{{_maths(unseen)}}}" if unseen else "" for unseen in padding.around(cell.text)
    )
    return f"${before}{{{_maths(cell.text)}}}{after}$"


def _maths(number: str) -> str:
    """Braces keep commas, and signs that do not lead, from taking the spaces of operators."""
    plain = re.sub(r"(?<=.)[-+]|[,<]", r"{\g<0>}", number)
    plain = plain.replace("e", r"\mathrm{e}").replace("%", r"\%")
    return re.sub(r"\*+", r"^{\g<0>}", plain)

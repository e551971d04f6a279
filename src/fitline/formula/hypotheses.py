"""Linear hypotheses written in the names of coefficients, such as "2 * x = g[T.b] + 1"."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise, permutations

import numpy as np

from fitline.exceptions import FormulaError
from fitline.formula.expressions import SUM, Expression, read_expression
from fitline.formula.tokens import MAX_LENGTH, Tokens
from fitline.wording import did_you_mean, quoted

MOST_REORDERED = 6  # variables of an interaction that may be named in any order


def parse_hypothesis(text: str, names: Sequence[str]) -> list[np.ndarray]:
    """One row (c, d) for each equation c·b + d = 0. Without an = sign, the right side is 0."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise FormulaError(
            'A hypothesis is text such as "a = b". Give several as separate arguments.'
        )
    tokens = Tokens(_with_names_quoted(text, names))
    _refuse_calls(tokens, names)
    positions = {name: position for position, name in enumerate(names)}
    equations = _read_equations(tokens, positions)
    while tokens.accept(","):
        equations += _read_equations(tokens, positions)
    tokens.expect_end()
    if not all(equation[:-1].any() and np.isfinite(equation).all() for equation in equations):
        raise FormulaError(f"`{text}` says nothing that can be tested about the coefficients.")
    return equations


def _refuse_calls(tokens: Tokens, names: Sequence[str]) -> None:
    """Every coefficient's name is in backticks by now, so a call that is left names none."""
    for position, (token, following) in enumerate(pairwise(tokens.items)):
        if token.kind == "name" and following[:2] == ("symbol", "("):
            depth = 0
            for last in tokens.items[position + 1 :]:
                if last.kind == "symbol" and last.value in ("(", ")"):
                    depth += 1 if last.value == "(" else -1
                if depth == 0:
                    break
            raise _unknown(tokens.text[token.start : last.end].replace("`", ""), names)


def _read_equations(tokens: Tokens, positions: dict[str, int]) -> list[np.ndarray]:
    sides = [read_expression(tokens, SUM)]
    while tokens.accept("=", "=="):
        sides.append(read_expression(tokens, SUM))
    with np.errstate(all="ignore"):
        first, *others = (_linear(side, positions) for side in sides)
        return [first - other for other in others] or [first]


def spellings_in(text: str, names: Collection[str]) -> dict[str, str]:
    """Each spelling that the text may hold, and its name. An interaction may be in any order."""
    squeezed = "".join(text.split())

    def occurs(spelling: str) -> bool:
        return "".join(spelling.split()) in squeezed

    found: dict[str, str] = {}
    for name in names:
        parts = _variables(name) if ":" in name else []
        if 1 < len(parts) <= MOST_REORDERED and all(map(occurs, parts)):
            found |= dict.fromkeys(filter(occurs, map(":".join, permutations(parts))), name)
    return found | {name: name for name in names if occurs(name)}


def name_spelled(text: str, names: Collection[str]) -> str:
    """The name that the whole text spells, whatever its spacing; empty if there is none."""
    spellings = spellings_in(text, names)
    squeezed = {"".join(spelling.split()): name for spelling, name in spellings.items()}
    return spellings.get(text.strip()) or squeezed.get("".join(text.split()), "")


def _variables(name: str) -> list[str]:
    """The name, split at the colons outside any brackets."""
    parts, depth = [""], 0
    for character in name:
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        if character == ":" and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _with_names_quoted(text: str, names: Sequence[str]) -> str:
    """Puts backticks round each coefficient's name, whatever its spacing, longest first."""
    spellings = spellings_in(text, names)
    if "Intercept" in spellings:
        spellings["(Intercept)"] = "Intercept"  # as R writes it
    ordered = sorted(spellings, key=lambda name: (-len(name), name not in text))
    patterns = (r"\s*".join(map(re.escape, "".join(name.split()))) for name in ordered)
    pattern = (
        "".join(rf"(?<![\w.])({spelling})(?![\w.\[(])|" for spelling in patterns) + "`(?:[^`]|``)*`"
    )

    def in_backticks(match: re.Match[str]) -> str:
        if match.lastindex is None:
            name = match[0][1:-1].replace("``", "`")
        else:
            name = match[0] if match[0] in spellings else ordered[match.lastindex - 1]
        return "`" + spellings.get(name, name).replace("`", "``") + "`"

    marked = re.sub(pattern, in_backticks, text)
    if unknown := re.search(r"[\w.:]+\[[^\]]*\]", re.sub("`[^`]*`", " ", marked)):
        raise _unknown(unknown[0], names)
    return marked


def _linear(expression: Expression, positions: dict[str, int]) -> np.ndarray:
    """The multiple of each coefficient, then the constant."""
    row, name = np.zeros(len(positions) + 1), expression.operator
    if name == "column" and expression.value in positions:
        row[positions[expression.value]] = 1
        return row
    if name == "constant" and not isinstance(expression.value, str):
        row[-1] = expression.value
        return row
    if name not in ("chain", "negative", "positive"):
        raise _unknown(expression.text, list(positions))
    row, *others = (_linear(operand, positions) for operand in expression.operands)
    for symbol, other in zip(expression.value, others, strict=True):
        if symbol in ("+", "-"):
            row = row + other if symbol == "+" else row - other
        elif symbol in ("*", "/") and not other[:-1].any():
            row = row * other[-1] if symbol == "*" else row / other[-1]
        elif symbol == "*" and not row[:-1].any():
            row = other * row[-1]
        else:
            raise FormulaError(f"{expression.text} is not linear in the coefficients.")
    return -row if name == "negative" else row


def _unknown(name: str, names: Sequence[str]) -> FormulaError:
    hint = did_you_mean(name, names) or f" They are {quoted(names, most=20)}."
    return FormulaError(f"`{name}` is not among the estimated coefficients.{hint}")

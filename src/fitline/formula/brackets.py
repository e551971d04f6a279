"""Tells a condition in brackets, such as (x > 0), from a group of terms, such as (a + b)."""

from itertools import pairwise

from fitline.formula.expressions import COMPARISONS
from fitline.formula.tokens import Token, Tokens

_SYMBOLS = (*COMPARISONS, "in", "!", "&", "|")
_WORDS = ("in", "not", "and", "or")


def holds_condition(tokens: Tokens) -> bool:
    """Whether the bracket at the cursor holds a comparison or logic outside any inner brackets."""
    depth = 1
    following = (tokens.items[at] for at in range(tokens.position, len(tokens.items)))
    for before, token in pairwise(following):
        if token.kind == "symbol" and token.value in ("(", "["):
            depth += 1
        elif token.kind == "symbol" and token.value in (")", "]"):
            depth -= 1
        elif depth == 1 and _is_conditional(before, token):
            return True
        if depth == 0:
            break
    return False


def _is_conditional(before: Token, token: Token) -> bool:
    if token.kind == "symbol":
        return token.value in _SYMBOLS
    # A column may be called `in`, so a word is an operator only after an operand.
    follows_operand = before.kind != "symbol" or before.value in (")", "]")
    return token.kind == "name" and token.value in _WORDS and follows_operand

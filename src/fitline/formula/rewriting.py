"""Edits to a formula that leave the rest of it as the user typed it."""

from collections.abc import Sequence
from itertools import pairwise

from fitline.formula.expressions import Expression
from fitline.formula.terms import Formula, Term, is_column, spelled
from fitline.formula.tokens import Tokens


def spelled_term(term: Term) -> str:
    return ":".join(map(spelled, term))


def power(variable: Expression, exponent: int) -> str:
    inner = variable.operands[0] if variable.is_identity else variable
    compound = inner.operator in ("chain", "negative", "not", "in", "not in")
    if exponent == 1:
        return f"I({spelled(inner)})" if compound else spelled(inner)
    return f"I(({spelled(inner)})^{exponent})" if compound else f"I({spelled(inner)}^{exponent})"


def with_response(formula: Formula, function: str, edited: str | None = None) -> str:
    """The formula, or an `edited` text of it, with a function applied to its response."""
    text = edited or formula.text
    tilde = _places_of(text, "~")[0]
    return f"{function}({text[:tilde].strip()}) {text[tilde:]}"


def with_terms(formula: Formula, added: Sequence[str], removed: Sequence[str] = ()) -> str:
    """Added terms take the place of removed ones.

    A removed term is cut out if it stands on its own, and otherwise subtracted.
    """
    main = formula.text[: formula.main_end]
    cuts = [*_places_of(main, "~+"), len(main)]
    parts = [main[start + 1 : end].strip() for start, end in pairwise(cuts)]
    # A name that is being replaced may have been typed in backticks that it does not need.
    parts = [part[1:-1] if part[1:-1] in removed and part[:1] == "`" else part for part in parts]
    added = [term for term in added if term not in parts]
    place = next((at for at, part in enumerate(parts) if part in removed), len(parts))
    kept = [*parts[:place], *added, *(part for part in parts[place:] if part not in removed)]
    # Only a term that is still there can be subtracted, and a dot brings back any bare column.
    subtracted = [
        text
        for term in formula.terms
        if (text := spelled_term(term)) in removed
        and (text not in parts or (formula.has_dot and is_column(term)))
    ]
    terms = " - ".join([" + ".join(kept) or "1", *subtracted])
    return f"{main[: cuts[0]].rstrip()} ~ {terms}{formula.text[formula.main_end :]}"


def reduced_form(formula: Formula) -> str:
    """The response on the exogenous terms and the instruments."""
    text = with_terms(formula, [spelled_term(term) for term in formula.instruments])
    return text[: _places_of(text, "|")[-1]].rstrip()


def _places_of(text: str, symbols: str) -> list[int]:
    """Where these symbols stand outside any brackets or quotes."""
    depth, found = 0, []
    for token in Tokens(text).items:
        if token.kind == "symbol":
            if token.value in ("(", "["):
                depth += 1
            elif token.value in (")", "]"):
                depth -= 1
            if depth == 0 and token.value in symbols:
                found.append(token.start)
    return found

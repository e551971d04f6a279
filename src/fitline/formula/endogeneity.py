"""Keeps an endogenous column out of the terms that are taken to be exogenous."""

from collections.abc import Sequence

from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression
from fitline.wording import quoted

Terms = Sequence[tuple[Expression, ...]]


def require_exogenous(exogenous: Terms, endogenous: Terms, instruments: Terms) -> None:
    """Refuses an exogenous term or an instrument that is made from an endogenous term's columns.

    In the endogenous `x:p`, `x` is not to blame if it is also an exogenous term on its own.
    """
    alone = (_columns(term) for term in (*exogenous, *instruments))
    cleared = {name for names in alone if len(names) == 1 for name in names}
    for source in endogenous:
        blamed = _columns(source) - cleared or _columns(source)
        for term in (*exogenous, *instruments):
            if not blamed or not blamed <= _columns(term):
                continue
            if term not in exogenous and _may_cancel(term, blamed):
                continue
            name = ":".join(variable.text for variable in term)
            way_out = (
                "Move it among the endogenous terms and give it an instrument, as in "
                "y ~ x | p + x:p ~ z + x:z."
                if term in exogenous
                else "Make the instruments from exogenous columns, as in "
                "y ~ x | p + I(p^2) ~ z + I(z^2)."
            )
            raise FormulaError(
                f"`{name}` is made from the endogenous {quoted(sorted(dict(blamed)))}, so it is "
                f"endogenous too. {way_out}"
            )


def _may_cancel(instrument: tuple[Expression, ...], blamed: set[tuple[str, int]]) -> bool:
    """A sum with other columns may take the endogenous one out, as in I((total - p) / (n - 1))."""
    parts = (part for variable in instrument for part in variable.walk())
    sums = (part for part in parts if part.operator == "chain" and part.value[0] in "+-")
    return any(blamed < part.readings() for part in sums)


def _columns(term: tuple[Expression, ...]) -> set[tuple[str, int]]:
    """Each with its lag, since an earlier value of an endogenous column may be exogenous."""
    return {reading for variable in term for reading in variable.readings()}

"""The list of the functions that a formula may call, and the parser that knows them."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from fitline.design.series import dates
from fitline.design.terms.arithmetic import Elementwise, Extreme, FixedLog, Log, Round
from fitline.design.terms.centring import Center, Scale
from fitline.design.terms.contract import Function
from fitline.design.terms.cut import Cut
from fitline.design.terms.factors import Categorical, Relevel
from fitline.design.terms.indicators import EachLevel
from fitline.design.terms.polynomials import Poly
from fitline.design.terms.special import Identity, IfElse, Missing, Offset, QuotedName, RowNumber
from fitline.design.terms.splines import BasisSpline, NaturalSpline
from fitline.design.terms.time import DatePart, Difference, Lag, Lead, Season, Trend
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression, read_whole_expression
from fitline.formula.parser import read_formula
from fitline.formula.terms import Formula
from fitline.formula.tokens import Tokens, checked_text

BUILT_IN: tuple[Function, ...] = (
    Identity(),
    Log(),
    FixedLog("log1p", np.log1p, added_before_log=1.0),
    FixedLog("log2", np.log2, base=2.0),
    FixedLog("log10", np.log10, base=10.0),
    Elementwise("exp", np.exp),
    Elementwise("sqrt", np.sqrt),
    Elementwise("abs", np.abs),
    Elementwise("sign", np.sign),
    Elementwise("sin", np.sin),
    Elementwise("cos", np.cos),
    Elementwise("tan", np.tan),
    Elementwise("asinh", np.arcsinh, aliases=("arcsinh",)),
    Elementwise("floor", np.floor),
    Elementwise("ceiling", np.ceil, aliases=("ceil",)),
    Round(),
    Extreme("min", np.minimum, aliases=("pmin", "minimum")),
    Extreme("max", np.maximum, aliases=("pmax", "maximum")),
    IfElse(),
    Missing(),
    Center(),
    Scale(),
    Poly(),
    NaturalSpline(),
    BasisSpline(),
    Categorical(),
    Relevel(),
    EachLevel(),
    Cut(),
    Lag(),
    Lead(),
    Difference(),
    Trend(),
    Season(),
    DatePart("year", dates.year),
    DatePart("month", dates.month),
    DatePart("weekday", dates.weekday),
    DatePart("hour", dates.hour),
    Offset(),
    RowNumber(),
    QuotedName(),
)
CONSTANTS = {"pi": np.pi, "np.pi": np.pi}  # each gives way to a column of its name
FUNCTIONS = {name: each for each in BUILT_IN for name in (each.name, *each.aliases)}


def register(function: Function) -> None:
    """Lets formulas call a function of your own. Register it before loading a model that uses it.

    A name cannot be given a second meaning, since fitted models rely on the first.
    """
    names = (function.name, *function.aliases)
    for name in names:
        if name in FUNCTIONS:
            raise FormulaError(f"Formulas already have a function called `{name}`.")
    FUNCTIONS.update(dict.fromkeys(names, function))


def constants_beside(columns: Collection[str]) -> tuple[str, ...]:
    """The names that stand for constants in a table with these columns."""
    return tuple(name for name in CONSTANTS if name not in columns)


def parse_formula(
    text: str, dot: Sequence[str] = (), strict: bool = True, constants: tuple[str, ...] = ()
) -> Formula:
    """`dot` lists the columns that a `.` stands for. For `strict`, see `Tokens`."""
    return _parse_formula(checked_text(text), tuple(dot), strict, constants)


@lru_cache(maxsize=128)
def _parse_formula(
    text: str, dot: tuple[str, ...], strict: bool, constants: tuple[str, ...]
) -> Formula:
    return read_formula(_tokens(text, strict, constants), dot)


def parse_expression(text: str, constants: tuple[str, ...] = ()) -> Expression:
    return read_whole_expression(_tokens(text, True, constants))


def _tokens(text: str, strict: bool, constants: tuple[str, ...]) -> Tokens:
    return Tokens(text, strict, FUNCTIONS, {name: CONSTANTS[name] for name in constants})

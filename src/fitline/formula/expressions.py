"""Expressions: what stands inside a call such as I(...), left of the ~, or in a row filter."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import comb
from typing import Any

from fitline.formula.functions import BASELINE_WORDS, FUNCTIONS, MAX_BASIS, SUMMARIES, settings_of
from fitline.formula.tokens import Token, Tokens
from fitline.wording import did_you_mean


@dataclass(frozen=True)
class Expression:
    """`operator` is "column", "constant", "chain" or a function's name.

    `value` holds the column's name, the constant, the chain's operators (applied from the left)
    or the function's settings. Expressions that differ only in spacing are equal.
    """

    operator: str
    value: Any = ()
    operands: tuple["Expression", ...] = ()
    text: str = field(default="", compare=False)  # as typed; a bare column loses its backticks

    def walk(self) -> Iterator["Expression"]:
        """Every part, innermost first."""
        for operand in self.operands:
            yield from operand.walk()
        yield self

    def columns(self) -> list[str]:
        return [part.value for part in self.walk() if part.operator == "column"]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.value)


def column(name: str) -> Expression:
    return Expression("column", name, (), name)


COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_PRECEDENCE = {"|": 1, "or": 1, "&": 2, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6}
_PRECEDENCE |= dict.fromkeys((*COMPARISONS, "in", "not"), 4)
_NOT, _COMPARISON, SUM, _SIGN = 3, 4, 5, 7
_WORDS = {"and": "&", "or": "|"}
_TRUTHS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}


def parse_expression(text: str) -> Expression:
    tokens = Tokens(text)
    expression = read_expression(tokens)
    if tokens.at("="):
        tokens.fail("Write == to compare.")
    tokens.expect_end()
    return expression


def read_expression(tokens: Tokens, weakest: int = 1) -> Expression:
    """An expression whose operators bind at least as tightly as `weakest`."""
    start = tokens.next.start
    with tokens.nested():
        left = _read_signed(tokens)
        while (level := _precedence(tokens)) >= weakest:
            if tokens.at("in", "not"):
                left = _read_membership(tokens, left, start)
                continue
            # One flat chain per level, so that a long sum is no deeper than a short one.
            operators: list[str] = []
            operands = [left]
            while _precedence(tokens) == level and not tokens.at("in", "not"):
                if operators and level == _COMPARISON:
                    tokens.fail("Join comparisons with &, as in (1 < x) & (x < 5).")
                operator = tokens.take().value
                operators.append(_WORDS.get(operator, operator))
                operands.append(read_expression(tokens, level + 1))
            left = Expression("chain", tuple(operators), tuple(operands), tokens.since(start))
    return left


def _precedence(tokens: Tokens) -> int:
    token = tokens.next
    return _PRECEDENCE.get(token.value, 0) if token.kind in ("symbol", "name") else 0


def _read_membership(tokens: Tokens, left: Expression, start: int) -> Expression:
    negated = tokens.accept("not")
    tokens.expect("in")
    members = _read_setting(tokens)
    value = members if isinstance(members, tuple) else (members,)
    if isinstance(members, dict):
        tokens.fail('`in` takes a list, as in g in ["a", "b"].')
    if left.operator in ("in", "not in"):
        tokens.fail("Join comparisons with &.")
    return Expression("not in" if negated else "in", value, (left,), tokens.since(start))


def _read_signed(tokens: Tokens) -> Expression:
    start = tokens.next.start
    if sign := tokens.accept("-", "+", "!", "not"):
        operand = read_expression(tokens, _SIGN if sign in "+-" else _NOT)
        operator = {"-": "negative", "+": "I"}.get(sign, "not")
        return Expression(operator, (), (operand,), tokens.since(start))
    base = read_atom(tokens)
    if tokens.accept("^"):
        operands = base, read_expression(tokens, _SIGN)
        return Expression("chain", ("^",), operands, tokens.since(start))
    return base


def read_atom(tokens: Tokens) -> Expression:
    token = tokens.next
    if tokens.accept("("):
        inner = read_expression(tokens)
        tokens.expect(")")
        return inner
    if token.kind in ("symbol", "end"):
        tokens.unexpected("a column, a number or a function")
    tokens.take()
    if token.kind == "name" and tokens.accept("("):
        return _read_call(tokens, token)
    if token.kind == "quoted" or (token.kind == "name" and token.value not in _TRUTHS):
        return column(token.value)
    return Expression("constant", _literal(tokens, token), (), tokens.since(token.start))


def _literal(tokens: Tokens, token: Token) -> float | str | bool:
    if token.kind != "number":
        return _TRUTHS.get(token.value, token.value) if token.kind == "name" else token.value
    if (number := float(token.value)) == float("inf"):
        tokens.fail("This number is too large.", token)
    # A whole number past 2⁵³, such as an identifier, must not be rounded.
    return int(token.value) if token.value.isdigit() and 2**53 < number < 2**63 else number


def _read_call(tokens: Tokens, name: Token) -> Expression:
    function = name.value.removeprefix("np.")
    function = "C" if function in ("factor", "as.factor") else function
    if function in SUMMARIES:
        message = f"`{function}` would change with the rows it is given. Use center(x) or scale(x)"
        tokens.fail(f"{message}, which remember the fitted rows.", name)
    if function not in FUNCTIONS:
        hint = did_you_mean(function, FUNCTIONS) or f" The functions are {', '.join(FUNCTIONS)}."
        tokens.fail(f"`{name.value}` is not a function that a formula can use.{hint}", name)
    operands: tuple[Expression, ...] = () if function == "row" else (read_expression(tokens),)
    while function == "poly" and tokens.strict and (further := _read_further_variable(tokens)):
        if further in operands:
            tokens.fail(f"`poly` is given `{further.text}` twice.", name)
        operands += (further,)
    given: list[tuple[str, Any]] = []
    while tokens.accept(","):
        keyword = tokens.take().value if tokens.at("=", ahead=1) else ""
        tokens.accept("=")
        given.append((keyword, _read_setting(tokens)))
    tokens.expect(")")
    try:
        settings = settings_of(function, given, tokens.strict)
    except ValueError as problem:
        tokens.fail(str(problem), name)
    degree = dict(settings).get("degree", 0)
    if (width := comb(degree + len(operands), degree) - 1) > MAX_BASIS:
        tokens.fail(f"This makes {width:,} columns, and the limit is {MAX_BASIS}.", name)
    return replace(Expression(function, settings, operands), text=tokens.since(name.start))


def _read_further_variable(tokens: Tokens) -> Expression | None:
    """The next argument of poly(x, z, degree=2), unless it is a setting."""
    comma = tokens.position
    if tokens.at(",") and not tokens.at("=", ahead=2):
        tokens.take()
        if (variable := read_expression(tokens)).columns():
            return variable
    tokens.position = comma
    return None


def _read_setting(tokens: Tokens) -> Any:
    """A constant, a bare word, a list of them, or a coding such as Treatment("b")."""
    with tokens.nested():
        if tokens.at("c") and tokens.at("(", ahead=1):
            tokens.take()
        if opener := tokens.accept("[", "("):
            items = [_read_setting(tokens)]
            while tokens.accept(","):
                items.append(_read_setting(tokens))
            if any(isinstance(item, tuple | dict) for item in items):
                tokens.fail("A list can hold only numbers and text.")
            tokens.expect("]" if opener == "[" else ")")
            return tuple(items)
        negative = tokens.accept("-")
        if tokens.next.kind not in (("number",) if negative else ("number", "text", "name")):
            tokens.unexpected("a number, a quoted text or a list")
        token = tokens.take()
        if token.kind == "name" and tokens.accept("("):
            if tokens.at("=", ahead=1):
                if tokens.strict and not tokens.at(*BASELINE_WORDS):
                    tokens.fail(f'`{token.value}` takes only a level, as in Treatment("b").')
                tokens.take(), tokens.take()
            baseline = None if tokens.at(")") else _read_setting(tokens)
            tokens.expect(")")
            return {"coding": token.value, "baseline": baseline}
        value: Any = _literal(tokens, token)
        return -value if negative else value

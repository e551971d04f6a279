"""Expressions: what stands inside a call such as I(...), left of the ~, or in a row filter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any

from fitline.formula.functions import (
    BASELINE_WORDS,
    SUMMARIES,
    Signature,
    operands_in_words,
    settings_of,
    summary_refusal,
)
from fitline.formula.tokens import Token, Tokens
from fitline.wording import did_you_mean

_NOT_A_CALL = Signature()


@dataclass(frozen=True)
class Expression:
    """A column, a constant, an operator with its operands, or a call of a function.

    `operator` is "column", "constant", "chain", "positive", "negative", "not", "in", "not in" or
    the function's name. Ask `function` what a call is like, and never test that name.

    `value` holds the column's name, the constant, the chain's operators (applied from the left)
    or the function's settings. Expressions that differ only in spacing are equal.
    """

    operator: str
    value: Any = ()
    operands: tuple["Expression", ...] = ()
    text: str = field(default="", compare=False)  # as typed; a bare column loses its backticks
    function: Signature = field(default=_NOT_A_CALL, compare=False, repr=False)

    def walk(self) -> Iterator["Expression"]:
        """Every part, innermost first."""
        for operand in self.operands:
            yield from operand.walk()
        yield self

    def columns(self) -> list[str]:
        return [part.value for part in self.walk() if part.operator == "column"]

    def dated_parts(self, back: int = 0) -> Iterator[tuple["Expression", int]]:
        """Every part, with how many periods back it is read. A difference reads its parts twice."""
        for shift in self.function.shifts(self):
            for operand in self.operands:
                yield from operand.dated_parts(back + shift)
        yield self, back

    def readings(self) -> set[tuple[str, int]]:
        """Each column with how many periods back it is read."""
        return {(p.value, back) for p, back in self.dated_parts() if p.operator == "column"}

    def ingredients(self) -> set[str]:
        """The quantities that it is made of. log(x) and x share one, but x and lag(x) do not."""
        if self.operator == "column":
            return {self.value}
        if self.function.counts_periods:
            return {self.text}
        inner = (name for operand in self.operands for name in operand.ingredients())
        return {self.function.ingredient(self, name) for name in inner}

    @property
    def is_timed(self) -> bool:
        """Whether it holds a lag, lead, difference, trend or season."""
        return any(p.function.moves_in_time or p.function.counts_periods for p in self.walk())

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.value)

    @property
    def is_call(self) -> bool:
        return bool(self.function.name)

    @property
    def is_identity(self) -> bool:
        """Whether it is only its operand, as I(x) and +x are."""
        return self.function.is_identity or self.operator == "positive"

    @property
    def is_comparison(self) -> bool:
        return self.operator == "chain" and self.value[0] in COMPARISONS

    @property
    def is_logic(self) -> bool:
        """Whether it joins conditions with & or |."""
        return self.operator == "chain" and self.value[0] in ("&", "|")

    @property
    def varies(self) -> bool:
        """Whether it can differ from row to row."""
        return any(not part.operands and part.operator != "constant" for part in self.walk())


def column(name: str) -> Expression:
    return Expression("column", name, (), name)


COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_PRECEDENCE = {"|": 1, "or": 1, "&": 2, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6}
_PRECEDENCE |= {"%": 6, "%%": 7}  # each binds as in its own language, Python or R
_PRECEDENCE |= dict.fromkeys((*COMPARISONS, "in", "not"), 4)
_NOT, _COMPARISON, SUM, _SIGN = 3, 4, 5, 8
_WORDS = {"and": "&", "or": "|", "%%": "%"}
_INFINITIES = ("Inf", "inf", "np.inf")
_TRUTHS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}


def read_variable(tokens: Tokens, read: Callable[[Tokens], Expression]) -> Expression:
    """Reads something that should vary by row. In log(pi) alone, `pi` must have meant a column."""
    start, constants = tokens.position, tokens.constants
    variable = read(tokens)
    if constants and not variable.varies:
        tokens.position, tokens.constants = start, {}
        variable = read(tokens)
        tokens.constants = constants
    return variable


def read_whole_expression(tokens: Tokens) -> Expression:
    expression = read_variable(tokens, read_expression)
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
        operator = {"-": "negative", "+": "positive"}.get(sign, "not")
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
    if token.kind == "name" and token.value in tokens.constants:
        return Expression("constant", tokens.constants[token.value], (), token.value)
    if token.kind == "quoted" or (token.kind == "name" and token.value not in _TRUTHS):
        return column(token.value)
    return Expression("constant", _literal(tokens, token), (), tokens.since(token.start))


def _literal(tokens: Tokens, token: Token) -> float | str | bool:
    if token.kind != "number":
        return _TRUTHS.get(token.value, token.value) if token.kind == "name" else token.value
    if (number := float(token.value)) == inf:
        tokens.fail("This number is too large.", token)
    # A whole number past 2⁵³, such as an identifier, must not be rounded.
    return int(token.value) if token.value.isdigit() and 2**53 < number < 2**63 else number


def _read_call(tokens: Tokens, name: Token) -> Expression:
    function = _function_named(tokens, name)
    operands = _read_operands(tokens, function)
    given: list[tuple[str, Any]] = []
    if not operands and not tokens.at(")"):
        given.append(_read_named_setting(tokens))
    while tokens.accept(","):
        given.append(_read_named_setting(tokens))
    tokens.expect(")")
    try:
        settings = settings_of(function, given, tokens.strict)
        call = Expression(function.name, settings, operands, tokens.since(name.start), function)
        parsed = function.parsed(call, tokens.strict)
    except ValueError as problem:
        tokens.fail(str(problem), name)
    return parsed


def _function_named(tokens: Tokens, name: Token) -> Signature:
    word = name.value.removeprefix("np.")
    if word in SUMMARIES and word not in tokens.functions:
        tokens.fail(summary_refusal(word), name)
    if word not in tokens.functions:
        names = dict.fromkeys(function.name for function in tokens.functions.values())
        hint = did_you_mean(word, names) or f" The functions are {', '.join(names)}."
        tokens.fail(f"`{name.value}` is not a function that a formula can use.{hint}", name)
    return tokens.functions[word]


def _read_operands(tokens: Tokens, function: Signature) -> tuple[Expression, ...]:
    operands: list[Expression] = []
    for _ in range(function.operands):
        if operands and tokens.at(")"):
            tokens.fail(f"`{function.name}` takes {operands_in_words(function)}.")
        if operands:
            tokens.expect(",")
        operands.append(read_expression(tokens))
    # Release 0.1.0 took whatever followed the first operand for a setting.
    while function.variadic and tokens.strict and tokens.at(",") and not tokens.at("=", ahead=2):
        comma = tokens.position
        tokens.take()
        argument = read_expression(tokens)
        if not function.is_operand(argument):
            tokens.position = comma
            break
        operands.append(argument)
    return tuple(operands)


def _read_named_setting(tokens: Tokens) -> tuple[str, Any]:
    """The keyword, or '' if there is none, and the value."""
    keyword = tokens.take().value if tokens.at("=", ahead=1) else ""
    tokens.accept("=")
    return keyword, _read_setting(tokens)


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
        if negative and tokens.accept(*_INFINITIES):
            return -inf
        if tokens.next.kind not in (("number",) if negative else ("number", "text", "name")):
            tokens.unexpected("a number, a quoted text or a list")
        token = tokens.take()
        if token.kind == "name" and tokens.accept("("):
            if tokens.at("=", ahead=1):
                if tokens.strict and not tokens.at(*BASELINE_WORDS):
                    tokens.fail(f'`{token.value}` takes only a level, as in Treatment("b").')
                tokens.take()
                tokens.expect("=")
            baseline = None if tokens.at(")") else _read_setting(tokens)
            tokens.expect(")")
            return {"coding": token.value, "baseline": baseline}
        value: Any = _literal(tokens, token)
        return -value if negative else value

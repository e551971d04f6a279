"""Text to tokens, with errors that point at their place."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from fitline.exceptions import FormulaError
from fitline.formula.functions import NO_FUNCTIONS, Signatures

MAX_LENGTH = 500_000  # characters
MAX_NESTING = 40

# Combining marks are not \w, and many scripts cannot spell a word without them.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff\u3099\u309a"
_NAME = rf"(?:[^\W\d]|\.+[^\W\d])[\w.{_MARKS}]*"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>{_NAME})
      | (?P<quoted>`(?:[^`]|``)+`)
      | (?P<text>"(?:[^"]|"")*"|'(?:[^']|'')*')
      | (?P<symbol>\*\*|[<>=!]=|&&|\|\||%in%|%%|[-+*/%^:~|&!<>=(),.\[\]])
      | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "%in%": "in"}
_KEYWORDS = {"and", "or", "not", "in", "true", "false"}


class Token(NamedTuple):
    kind: str  # number, name, quoted, text, symbol or end
    value: str
    start: int
    end: int


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(_NAME, name) and name.lower() not in _KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def pointing(text: str, start: int, end: int, message: str) -> FormulaError:
    """An error that underlines text[start:end], showing what fits on one line."""
    first = max(0, start - 50)
    line = re.sub(r"\s", " ", text[first : min(end, start + 60) + 25])
    underline = " " * (start - first) + "^" * min(max(end - start, 1), 60)
    return FormulaError(f"{message}\n  {line}\n  {underline}")


def checked_text(text: str) -> str:
    if not isinstance(text, str):
        raise FormulaError(
            f'The formula comes first, as text such as "y ~ x", not a {type(text).__name__}.'
        )
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The text has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return text


class Tokens:
    """A cursor over the tokens of one text, with the functions and constants that it may name.

    Only a formula saved by release 0.1.0 is read without `strict`, so that it means what it did.
    """

    def __init__(
        self,
        text: str,
        strict: bool = True,
        functions: Signatures = NO_FUNCTIONS,
        constants: Mapping[str, float] | None = None,
    ) -> None:
        self.strict = strict
        self.functions = functions
        self.constants = constants or {}
        self.text = checked_text(text)
        self.items = [self._token(match) for match in _TOKEN.finditer(text.rstrip())]
        self.items.append(Token("end", "", len(text), len(text)))
        self.position = 0
        self.depth = 0

    def _token(self, match: re.Match[str]) -> Token:
        kind = str(match.lastgroup)
        value = match[kind]
        if kind in ("quoted", "text"):
            value = value[1:-1].replace(value[0] * 2, value[0])
        elif kind == "symbol":
            value = _SYNONYMS.get(value, value)
        token = Token(kind, value, *match.span(kind))
        if kind == "other" and value in "`'\"":
            self.fail(f"This {value} is never closed.", token)
        if kind == "other":
            self.fail(
                f"Unexpected {value!r}. If it is in a name, put the name in backticks.", token
            )
        return token

    @property
    def next(self) -> Token:
        return self.items[self.position]

    def take(self) -> Token:
        token = self.next
        if token.kind != "end":
            self.position += 1
        return token

    def at(self, *values: str, ahead: int = 0) -> bool:
        token = self.items[min(self.position + ahead, len(self.items) - 1)]
        return token.kind in ("symbol", "name") and token.value in values

    def accept(self, *values: str) -> str:
        """Takes the next token and returns it if it is one of these; otherwise returns ''."""
        return self.take().value if self.at(*values) else ""

    def expect(self, value: str) -> None:
        if not self.accept(value):
            self.unexpected(f"`{value}`")

    def expect_end(self) -> None:
        if self.next.kind != "end":
            self.unexpected("an operator")

    def outermost(self, *symbols: str) -> Token | None:
        """The first of these symbols that stands outside all brackets."""
        depth = 0
        for token in (token for token in self.items if token.kind == "symbol"):
            depth += (token.value in ("(", "[")) - (token.value in (")", "]"))
            if not depth and token.value in symbols:
                return token
        return None

    def since(self, start: int) -> str:
        """The text from character `start` to the end of the last token taken."""
        return self.text[start : self.items[self.position - 1].end]

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"This is nested more than {MAX_NESTING} deep, which is the limit.")
        yield
        self.depth -= 1

    def unexpected(self, wanted: str) -> NoReturn:
        words = ("name", "number")
        before, token = self.items[self.position - 1], self.next
        if before.kind in words and token.kind in words:
            last = self.position
            while self.items[last + 1].kind in words:
                last += 1
            name = self.text[before.start : self.items[last].end]
            self.fail(f"Expected {wanted} here. If this is one column, write it as {quote(name)}.")
        found = f"`{self.text[token.start : token.end]}`" if token.kind != "end" else "the end"
        hint = ""
        if "%" in (before.value, token.value):
            hint = " If % is in a name, put the name in backticks. A remainder is I(a % b)."
        self.fail(f"Expected {wanted}, but found {found}.{hint}")

    def fail(self, message: str, token: Token | None = None) -> NoReturn:
        token = token or self.next
        raise pointing(self.text, token.start, token.end, message)

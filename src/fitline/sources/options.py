"""What the user may override about reading, and what a model asks of a source."""

import codecs
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real

from fitline.errors import FitlineError, one_of

FORMATS = ("csv", "jsonl", "json", "parquet", "arrow", "excel", "stata", "spss", "sas")


@dataclass(frozen=True)
class ReadOptions:
    """Overrides of what is otherwise inferred from the data."""

    sheet: str | int | None = None  # a name, or a position counting from 1
    missing: str | float | Collection[str | float] = ()  # more spellings of missing
    separator: str | None = None
    decimal: str | None = None  # "." or ","
    encoding: str | None = None
    header_row: int | None = None  # the line or sheet row of the column names, counting from 1
    day_first: bool | None = None  # whether 01/02/2024 is in February
    format: str | None = None

    def __post_init__(self) -> None:
        missing = self.missing
        if isinstance(missing, str) or not isinstance(missing, Iterable):
            missing = () if missing is None else (missing,)
        _require(
            "missing", all(isinstance(m, str | Real) for m in missing), "text or numbers", self
        )
        object.__setattr__(self, "missing", tuple(str(m).strip() for m in missing))
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.format is not None:
            object.__setattr__(self, "format", one_of("format", self.format, FORMATS))
        _require(
            "sheet",
            isinstance(self.sheet, str) or _is_position(self.sheet),
            "a name or a position from 1",
            self,
        )
        _require(
            "separator", _is_separator(self.separator), "one ASCII character, such as ';'", self
        )
        _require("decimal", self.decimal in (".", ","), "'.' or ','", self)
        _require("encoding", _is_encoding(self.encoding), "a text encoding, such as 'cp1252'", self)
        _require("header_row", _is_position(self.header_row), "a whole number from 1", self)
        _require("day_first", isinstance(self.day_first, bool), "True or False", self)

    @property
    def spellings(self) -> tuple[str, ...]:
        """`missing` as text."""
        assert isinstance(self.missing, tuple)
        return self.missing


def _require(name: str, holds: bool, expected: str, options: ReadOptions) -> None:
    value = getattr(options, name)
    if value is not None and not holds:
        raise FitlineError(f"{name} must be {expected}, not {value!r}.")


def _is_position(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def _is_separator(value: object) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n'


def _is_encoding(name: object) -> bool:
    try:
        return isinstance(name, str) and isinstance(codecs.decode(b"", name), str)
    except (LookupError, TypeError, ValueError):
        return False

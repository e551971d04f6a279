"""What the user may override about reading."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from fitline.exceptions import FitlineError, one_of

FORMATS = ("csv", "json", "parquet", "arrow", "excel", "stata", "spss", "sas")
SYNONYMS = {"tsv": "csv", "jsonl": "json", "xlsx": "excel", "ods": "excel"}


@dataclass(frozen=True)
class ReadOptions:
    """Overrides of what is otherwise inferred from the data."""

    sheet: str | int | None = None  # a name, or a position counting from 1
    missing: Collection[Any] = ()  # more spellings of missing; one alone needs no list
    not_missing: Collection[Any] = ()  # usual spellings of missing that are levels here, like NA
    separator: str | None = None
    decimal: str | None = None  # "." or ","
    encoding: str | None = None
    header_row: int | None = None  # the line or sheet row of the column names, counting from 1
    day_first: bool | None = None  # whether 01/02/2024 is in February
    totals: bool | None = None  # whether the last row holds totals, and so is left out
    value_labels: bool | None = None  # False reads the codes of Stata, SPSS and SAS as numbers
    format: str | None = None

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing"):
            object.__setattr__(self, name, _spellings(name, getattr(self, name)))
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.format is not None:
            spelled = one_of("format", self.format, [*FORMATS, *SYNONYMS])
            object.__setattr__(self, "format", SYNONYMS.get(spelled, spelled))
        names_sheet = isinstance(self.sheet, str) or _is_position(self.sheet)
        self._require("sheet", names_sheet, "a name or a position from 1")
        self._require("separator", _is_separator(self.separator), "one character, such as ';'")
        self._require("decimal", self.decimal in (".", ","), "'.' or ','")
        self._require("encoding", _is_encoding(self.encoding), "an encoding, such as 'cp1252'")
        self._require("header_row", _is_position(self.header_row), "a whole number from 1")
        for name in ("day_first", "totals", "value_labels"):
            self._require(name, isinstance(getattr(self, name), bool), "True or False")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        value = getattr(self, name)
        if value is not None and not holds:
            raise FitlineError(f"{name} must be {expected}, not {value!r}.")


def override(name: str, value: object) -> str:
    """An option as both Python and the command line spell it."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}={value!r} (--{flag} {value!r})"


def _spellings(name: str, given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if isinstance(given, dict | bytes) or not all(isinstance(item, str | Real) for item in items):
        raise FitlineError(f"{name} must be text, a number or a list of them, not {given!r}.")
    return tuple(str(item).strip() for item in items)


def _is_position(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def _is_separator(value: object) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n'


def _is_encoding(name: object) -> bool:
    try:
        return isinstance(name, str) and bool("a".encode(name))
    except (LookupError, ValueError):
        return False

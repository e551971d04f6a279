"""What the value of an option must be, and the form in which it is kept."""

from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fitline.exceptions import FitlineError, one_of


class Constraint(NamedTuple):
    stored: Any  # the type that is kept, which also decides how a flag is parsed
    check: Callable[[str, Any], Any]  # from an option's name and value to the value that is kept


def satisfying(
    stored: Any,
    holds: Callable[[Any], bool],
    expected: str,
    convert: Callable[[Any], Any] = lambda value: value,
) -> Constraint:
    """Any value for which `holds` is true. `expected` completes the words "must be"."""

    def check(name: str, value: Any) -> Any:
        if not holds(value):
            raise FitlineError(f"{name} must be {expected}, not {value!r}.")
        return convert(value)

    return Constraint(stored, check)


def choice(*choices: str, **synonyms: str) -> Constraint:
    """One of some words, in any letter case. A synonym is kept as the word that it stands for."""

    def check(name: str, value: Any) -> str:
        word = one_of(name, value, [*choices, *synonyms])
        return synonyms.get(word, word)

    return Constraint(str, check)


def whole_number(least: int) -> Constraint:
    def holds(value: Any) -> bool:
        return _is_number(value, Integral) and value >= least

    return satisfying(int, holds, f"a whole number from {least}", int)


def number(in_range: Callable[[Any], bool], expected: str) -> Constraint:
    def holds(value: Any) -> bool:
        return _is_number(value, Real) and in_range(value)

    return satisfying(float, holds, expected, float)


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _column(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise FitlineError(
            f"{name} must be text that names a column of the data, not a {type(value).__name__}: "
            "separate values could be out of step with the rows or their index. Add them to the "
            "data as a column."
        )
    return value


def _columns(name: str, value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    distinct = dict.fromkeys(_column(name, item) for item in items)
    return tuple(distinct)


def _header(name: str, value: Any) -> tuple[str, ...]:
    """Names in order, as a list or with commas between them."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str | dict)
    items = list(value) if is_list else [value]
    if not all(isinstance(item, str) for item in items):
        raise FitlineError(f"{name} must be a list of names, such as ['y', 'x'], not {value!r}.")
    return tuple(item.strip() for item in (items[0].split(",") if len(items) == 1 else items))


def _cells(name: str, value: Any) -> tuple[str, ...]:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)
    items = list(value) if is_collection else [value]
    if not all(isinstance(item, str | Real) for item in items):
        raise FitlineError(f"{name} must be text, a number or a list of them, not {value!r}.")
    return tuple(str(item).strip() for item in items)


def _lags(name: str, value: Any) -> int | str | None:
    if isinstance(value, str) and value in ("auto", "nw94"):
        return None if value == "auto" else value
    return whole_number(0).check(name, value)


def _error_model(name: str, value: Any) -> str:
    if isinstance(value, str) and value.lower().endswith(".csv"):  # a file that holds the matrix
        return value
    return one_of(name, value, ("ar1", "heteroscedastic", "matrix"))


def _is_sheet(value: Any) -> bool:
    return isinstance(value, str) or (_is_number(value, int) and value >= 1)


def _is_separator(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    character = _separator(value)
    return len(character) == 1 and character.isascii() and character not in '"\r\n'


def _separator(text: str) -> str:
    return "\t" if text in ("\\t", "tab") else text


def _is_encoding(name: Any) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


BOOLEAN = satisfying(bool, lambda value: isinstance(value, bool | np.bool_), "True or False", bool)
COLUMN = Constraint(str, _column)
COLUMNS = Constraint(tuple[str, ...], _columns)
HEADER = Constraint(tuple[str, ...], _header)
CELLS = Constraint(tuple[str, ...], _cells)
LAGS = Constraint(int | str, _lags)
ERROR_MODEL = Constraint(str, _error_model)
SHEET = satisfying(int | str, _is_sheet, "a name or a position from 1")
SEPARATOR = satisfying(str, _is_separator, "one character, such as ';'", _separator)
SQL = satisfying(str, lambda text: isinstance(text, str) and text.strip() != "", "SQL, as text")
DECIMAL_MARK = satisfying(str, lambda mark: mark in (".", ","), "'.' or ','")
ENCODING = satisfying(str, _is_encoding, "an encoding, such as 'cp1252'")
DASK_CLIENT = satisfying(object, lambda client: hasattr(client, "submit"), "a Dask client")

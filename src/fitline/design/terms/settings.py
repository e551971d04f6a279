"""Checks of the settings that several functions share. Each returns the value to keep."""

from collections.abc import Callable
from typing import Any

MAX_BASIS = 200  # columns


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def whole_number(least: int, most: int) -> Callable[[str, Any], int]:
    def check(name: str, value: Any) -> int:
        if type(value) is float and value.is_integer() and least <= value <= most:
            return int(value)
        raise ValueError(f"`{name}` must be a whole number from {least} to {most}.")

    return check


def true_or_false(name: str, value: Any) -> bool:
    if isinstance(value, bool) or value in ("T", "F"):
        return value in (True, "T")
    raise ValueError(f"`{name}` must be True or False.")


def one_level(name: str, value: Any) -> Any:
    if isinstance(value, dict | tuple):
        raise ValueError(f"`{name}` must name one level.")
    return value


def several_levels(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, dict):
        raise ValueError(f"`{name}` must name levels.")
    return as_tuple(value)

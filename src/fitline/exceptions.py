"""The deliberate refusals."""

from collections.abc import Sequence
from typing import TypeVar

from fitline.wording import listed

T = TypeVar("T")


class FitlineError(ValueError):
    """Base of every deliberate refusal. The message names the cause in the user's terms."""


class FormulaError(FitlineError):
    """A formula, filter or hypothesis that cannot be read."""


class DataError(FitlineError):
    """Data that cannot be read, or cannot be fitted as asked."""


def one_of(option: str, value: object, choices: Sequence[str]) -> str:
    """The choice that `value` spells, in any letter case."""
    for choice in choices:
        if isinstance(value, str) and choice.lower() == value.lower():
            return choice
    raise FitlineError(f"{option} must be {listed(choices, 'or', most=20)}, not {value!r}.")


def from_rows(value: T | None, task: str = "This") -> T:
    """Something that only a model with its rows has."""
    if value is None:
        raise FitlineError(
            f"{task} needs the fitted rows, and a saved model holds none. Fit the data again."
        )
    return value

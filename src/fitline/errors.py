"""Refusals, and the phrases that refusals and notes share."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class FitlineError(ValueError):
    """Base of every deliberate refusal. The message names the cause in the user's terms."""


class FormulaError(FitlineError):
    """A formula, filter or hypothesis that cannot be read."""


class DataError(FitlineError):
    """Data that cannot be read, or cannot be fitted as asked."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest choice, with a leading space; empty if none is near."""
    from difflib import get_close_matches

    by_lowercase = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lowercase, n=1)
    return f" Did you mean `{by_lowercase[nearest[0]]}`?" if nearest else ""


def one_of(option: str, value: object, choices: Sequence[str]) -> str:
    """The choice that `value` spells, in any letter case."""
    for choice in choices:
        if isinstance(value, str) and choice.lower() == value.lower():
            return choice
    raise FitlineError(f"{option} must be {listed(choices, 'or', most=20)}, not {value!r}.")


def listed(items: Iterable[object], word: str = "and", most: int = 6, total: int = 0) -> str:
    """'a, b and c', cut to `most` items. `total` counts them when only the first are given."""
    texts = [str(item) for item in items]
    shown = texts[:most]
    if (hidden := max(total, len(texts)) - len(shown)) > 0:
        shown.append(f"{hidden:,} more")
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def quoted(names: Iterable[object], word: str = "and", most: int = 6) -> str:
    return listed((f"`{name}`" for name in names), word, most)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def from_rows(value: T | None, task: str = "This") -> T:
    """Something that only a model with its rows has."""
    if value is None:
        raise FitlineError(
            f"{task} needs the fitted rows, and a saved model holds none. Fit the data again."
        )
    return value

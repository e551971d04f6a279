"""What the parser must know of a function: its names, its arguments and its part in a formula.

This is the half of the term contract that concerns text. `design.terms` adds the half that
concerns rows, and defines every function.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from fitline.wording import did_you_mean

if TYPE_CHECKING:
    from fitline.formula.expressions import Expression

SUMMARIES = ("mean", "sd", "std", "var", "median", "sum")  # not functions, but often tried
BASELINE_WORDS = ("baseline", "base", "ref", "reference", "omit")  # as in Treatment(reference="b")


@dataclass(frozen=True)
class CallSetting:
    """An argument that is the same for every row, such as the degree of a polynomial.

    `check` is given the setting's name and what was typed: a number, a text, True or False, or a
    tuple of those. It returns the value to keep, or raises ValueError with a message for the user.
    """

    name: str
    check: Callable[[str, Any], Any]
    default: Any = None
    synonyms: tuple[str, ...] = ()
    required: bool = False


class Signature:
    """A call is `name(operands, settings)`, and its operands are expressions."""

    name = ""
    aliases: tuple[str, ...] = ()
    operands = 1  # how many every call has
    variadic = False  # whether more may follow them
    settings: tuple[CallSetting, ...] = ()  # in positional order

    is_identity = False  # its value is that of its operand
    is_offset = False  # it is a term whose coefficient is 1
    added_before_log = 0.0  # what a logarithm adds to its operand
    moves_in_time = False  # it reads its operand in other periods, as `shifts` says
    counts_periods = False  # it depends on the row's own period

    def shifts(self, call: "Expression") -> tuple[int, ...]:
        """How many periods back the operands are read. A lead is negative."""
        return (0,)

    def ingredient(self, call: "Expression", name: str) -> str:
        """What the call makes of a quantity in its operand, if the two can vary apart."""
        return name

    def expanded(self, call: "Expression") -> Sequence["Expression"]:
        """The variables that a call stands for among the terms, such as one for each lag."""
        return (call,)

    def is_operand(self, argument: "Expression") -> bool:
        """Whether a further argument of a variadic function is an operand, and not a setting."""
        return True

    def assigned(self, name: str, value: Any) -> dict[str, Any]:
        """The settings that one argument sets."""
        return {name: value}

    def parsed(self, call: "Expression", strict: bool) -> "Expression":
        """The expression that a call stands for. Raises ValueError if its arguments disagree."""
        return call

    def multipliers(self, call: "Expression") -> tuple["Expression", ...]:
        """Variables that multiply each of the call's columns, as x does in i(g, x)."""
        return ()

    def absorbed(self, call: "Expression", strict: bool) -> "Expression":
        """What a call stands for among the absorbed effects, where only a column will do."""
        return call

    def log_base(self, call: "Expression") -> float | None:
        """The base, if the call is a logarithm."""
        return None

    def of_constants(self, call: "Expression", constants: Sequence[float]) -> float:
        """The call's value if its operands are these numbers, or NaN if it depends on the rows."""
        return nan


Signatures = Mapping[str, Signature]  # by name and by alias
NO_FUNCTIONS: Signatures = MappingProxyType({})


def summary_refusal(name: str) -> str:
    return (
        f"`{name}` would change with the rows it is given. Use center(x) or scale(x), which "
        "remember the fitted rows."
    )


def settings_of(
    function: Signature, given: list[tuple[str, Any]], strict: bool = True
) -> tuple[tuple[str, Any], ...]:
    """Every setting of a call, from its (keyword or '', value) pairs. Raises ValueError.

    With `strict`, no setting may be lost to another.
    """
    chosen = _chosen(function, given, strict)
    settings = []
    for setting in function.settings:
        value = chosen.get(setting.name)
        if value is None and setting.required:
            raise ValueError(f"`{function.name}` needs its `{setting.name}`.")
        value = setting.default if value is None else setting.check(setting.name, value)
        settings.append((setting.name, value))
    return tuple(settings)


def _chosen(function: Signature, given: list[tuple[str, Any]], strict: bool) -> dict[str, Any]:
    """The value typed for each setting that was given."""
    names = [setting.name for setting in function.settings]
    if len(given) > len(names):
        takes = f"only the settings {', '.join(names)}" if names else "no settings"
        raise ValueError(f"`{function.name}` takes {operands_in_words(function)} and {takes}.")
    keywords = [keyword for keyword, _ in given]
    if strict and any(before and not after for before, after in pairwise(keywords)):
        raise ValueError(f"In `{function.name}`, an argument after a named one needs its name too.")

    synonyms = {word: setting.name for setting in function.settings for word in setting.synonyms}
    chosen: dict[str, Any] = {}
    for (keyword, value), positional in zip(given, names, strict=False):
        name = synonyms.get(keyword, keyword) or positional
        if name not in names:
            hint = did_you_mean(name, names)
            raise ValueError(f"`{function.name}` has no setting `{name}`.{hint}")
        assigned = function.assigned(name, value)
        if strict:
            assigned = {key: each for key, each in assigned.items() if each is not None}
            if twice := assigned.keys() & chosen.keys():
                raise ValueError(
                    f"`{function.name}` is given `{min(twice)}` twice. Its arguments are the "
                    f"expression, then {', '.join(names)}."
                )
        chosen |= assigned
    return chosen


def operands_in_words(function: Signature) -> str:
    words = {0: "no expression", 1: "one expression"}
    return words.get(function.operands, f"{function.operands} expressions")

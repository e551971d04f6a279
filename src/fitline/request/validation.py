"""Checks of the keywords that a user gives, against their declarations."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fitline.exceptions import FitlineError
from fitline.options import OPTIONS, RUNNING
from fitline.wording import did_you_mean


def require_known(names: Iterable[str], allowed: Collection[str], owner: str) -> None:
    """Refuses a keyword that `owner`, a method or a function, does not take."""
    for name in names:
        if name not in allowed:
            hint = did_you_mean(name, allowed)
            raise FitlineError(f"`{name}` is not an option of {owner}.{hint}")


def checked(name: str, value: Any) -> Any:
    """One option's value in the form in which it is kept."""
    return OPTIONS[name].checked(name, value)


def running_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those among the options that say where the passes run, checked."""
    return {name: checked(name, options[name]) for name in RUNNING if name in options}


def checked_folds(folds: Any) -> int | str:
    """A count of folds, or the name of a column whose values are the folds."""
    return folds if isinstance(folds, str) else checked("folds", folds)

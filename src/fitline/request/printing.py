"""A request as text that runs: a shell command or a Python call."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fitline.methods import METHODS

if TYPE_CHECKING:
    from fitline.request import Request


def flag_of(name: str, value: object = None) -> str:
    """The flag of an option. That of a switch depends on its value."""
    prefix = "--no-" if value is False else "--"
    return prefix + name.replace("_", "-")


def as_command(request: "Request") -> str:
    verb, path, formula = "fit", request.path or "DATA", request.formula
    options = request.given() | request.reading
    if search := request.selection:
        verb, formula = "select", search.formula
        folds = "fold_column" if isinstance(search.folds, str) else "folds"
        options = {
            "criterion": search.criterion,
            folds: search.folds,
            "seed": search.seed,
        } | options
    # A word that starts with a dash would be taken for a flag.
    if path.startswith("-") and path != "-":
        path = f"./{path}"
    if formula.startswith("-"):
        formula = f" {formula}"
    words = ["fitline", verb, path, formula]
    if request.method != "ols":
        words += ["--method", request.method]
    for name, value in options.items():
        words += _flag_words(name, value)
    return shlex.join(words)


def as_call(request: "Request") -> str:
    keywords = request.given() | request.reading
    method = METHODS.get(request.method)  # a saved model may name one that is not registered
    formula = request.formula
    if search := request.selection:
        function, formula = "select", search.formula
        keywords = {
            "criterion": search.criterion,
            "folds": search.folds,
            "seed": search.seed,
        } | keywords
    elif request.method == "ols" and request.options.by:
        function = "ols_by"
    elif method and method.has_function:
        function = method.name
    else:
        function = "fit"
        keywords = {"method": request.method} | keywords
    data = "data" if request.path is None else repr(request.path)
    return _call(f"fl.{function}", [repr(formula), data], keywords)


def as_refit(formula: str | None, method: str | None, new: dict[str, Any]) -> str:
    arguments = [repr(formula)] if formula else []
    keywords = {"method": method} | new if method else new
    return _call("fit.refit", arguments, keywords)


def _flag_words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag_of(name, value)]
    items = value if isinstance(value, tuple | list) else [value]
    words = []
    for item in items:
        words += [flag_of(name), str(item)]
    return words


def _call(function: str, arguments: list[str], keywords: Mapping[str, Any]) -> str:
    named = [f"{name}={value!r}" for name, value in keywords.items()]
    return f"{function}({', '.join(arguments + named)})"

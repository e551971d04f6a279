"""Shows the keywords behind `**options` to `help`, `inspect.signature` and a notebook."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])


def shows_options(function: Function) -> Function:
    """Spells out `**options: Unpack[Group]` in a function's signature, and its help in the doc."""
    signature = inspect.signature(function)
    *parameters, options = signature.parameters.values()
    (group,) = get_args(options.annotation)
    lines = [inspect.getdoc(function) or "", "", "Options:"]
    for name, annotation in group.__annotations__.items():
        kind, option = get_args(annotation)
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=kind
            )
        )
        lines.append(f"    {name}: {option.help}")
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join(lines)
    return function

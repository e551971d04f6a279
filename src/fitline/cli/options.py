"""Flags that several commands share. Each is made from the declaration of a library's keyword."""

from collections.abc import Callable
from typing import Any, get_origin

import click

from fitline import api
from fitline.exceptions import FitlineError
from fitline.methods import METHODS
from fitline.options import MODELLING, OPTIONS, READING, RUNNING, Option
from fitline.request.printing import flag_of
from fitline.results.base import Result
from fitline.wording import listed

Decorator = Callable[[Any], Any]


def option_group(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def flag(name: str) -> Decorator:
    """The flag of a declared option. Click only parses its value, and the library checks it."""
    option = OPTIONS[name]
    stored, text = option.constraint.stored, _help(option)
    if stored is bool:
        return click.option(f"{flag_of(name)}/{flag_of(name, False)}", default=None, help=text)
    if get_origin(stored) is tuple:
        text += " Repeatable."
        return click.option(flag_of(name), multiple=True, metavar=option.metavar, help=text)
    parse = number_or_name if stored == int | str else stored
    return click.option(flag_of(name), type=parse, metavar=option.metavar, help=text)


def _help(option: Option) -> str:
    if option.default is True:
        return f"{option.help} On by default."
    if option.default is None or option.default is False or option.default == ():
        return option.help
    return f"{option.help} By default {option.default}."


def number_or_name(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def reading_options_but(*taken: str) -> Decorator:
    """The flags for reading, less those whose names a command uses for something else."""
    return option_group(
        *(flag(name) for name in READING + RUNNING if name not in ("client", *taken)),
        click.option(
            "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
        ),
    )


reading_options = reading_options_but()

model_options = option_group(
    click.option(
        "--method", metavar="NAME", help=f"{listed(METHODS, 'or', most=20)}. By default ols."
    ),
    *(flag(name) for name in MODELLING if name != "by"),  # only `fit` can show groups
    reading_options,
)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user set, as the library's keywords."""
    options = {name: value for name, value in flags.items() if value is not None and value != ()}
    if address := options.pop("scheduler", None):
        options["client"] = click.get_current_context().with_resource(_connect(address))
    return options


def fit_file(file: str, formula: str, options: dict[str, Any]) -> Result:
    options = dict(options)
    implied = "gls" if "errors" in options else "ols"
    method = options.pop("method", implied).replace("-", "_")
    return api.fit_data(method, formula.strip(), file, options, from_command_line=True)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise FitlineError(
            '--scheduler needs Dask: run pip install ".[dask]" in the fitline folder.'
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as problem:
        raise FitlineError(f"Cannot reach a Dask scheduler at {address}: {problem}") from None

"""Options that several commands share. Each flag is the library's keyword with dashes."""

from collections.abc import Callable
from typing import Any

import click

from fitline import api
from fitline.exceptions import FitlineError
from fitline.request import ERROR_KINDS


def option_group(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _switch(name: str, help: str) -> Callable[[Any], Any]:
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


def _number_or_name(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


reading_options = option_group(
    click.option(
        "--sheet",
        type=_number_or_name,
        metavar="SHEET",
        help="A workbook's sheet: its name, or its position from 1.",
    ),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="Another spelling of missing. Repeatable."
    ),
    click.option(
        "--not-missing",
        multiple=True,
        metavar="TEXT",
        help="A level that looks missing, such as NA.",
    ),
    _switch("value-labels", "Read labelled Stata, SPSS and SAS codes as levels (the default)."),
    _switch("totals", "Whether the last row holds totals, and is left out."),
    click.option(
        "--separator", metavar="CHARACTER", help="The column separator, if it is inferred wrongly."
    ),
    click.option("--decimal", metavar=".|,", help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1252."),
    click.option("--header-row", type=int, help="The line that holds the column names."),
    _switch("day-first", "Whether 01/02/2024 is in February."),
    click.option("--format", metavar="NAME", help="The file's format, if its name does not say."),
    click.option(
        "--threads", type=int, help="Threads to use. By default one for each core, up to 8."
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
    ),
)

model_options = option_group(
    click.option("--se", metavar="KIND", help=f"Standard errors: {', '.join(ERROR_KINDS)}."),
    click.option("--weights", metavar="COLUMN", help="A column of weights, or an expression."),
    click.option(
        "--weight-type", metavar="TYPE", help="precision (the default), frequency or sampling."
    ),
    click.option(
        "--cluster",
        multiple=True,
        metavar="COLUMN",
        help="Cluster errors by this column. Repeatable.",
    ),
    click.option("--time", metavar="COLUMN", help="The column that orders the rows in time."),
    click.option(
        "--lags", type=_number_or_name, metavar="N", help="Newey-West lags: a number, auto or nw94."
    ),
    _switch("prewhiten", "Prewhiten the scores of Newey-West errors."),
    _switch("adjust", "Scale Newey-West errors by n/(n-k)."),
    _switch("smallest-g", "Use the smallest cluster count throughout multi-way CR1."),
    click.option("--where", metavar="CONDITION", help='Use only these rows, as in "year >= 2020".'),
    click.option(
        "--drop-infinite",
        is_flag=True,
        default=None,
        help="Drop rows where a term is infinite or undefined.",
    ),
    click.option(
        "--keep-singletons",
        is_flag=True,
        default=None,
        help="Keep the only row of an absorbed level.",
    ),
    click.option(
        "--method", metavar="NAME", help="ols (the default), gls, ridge, lasso or elastic_net."
    ),
    click.option(
        "--errors",
        metavar="MODEL",
        help="For gls: ar1, heteroscedastic, or a .csv file of their covariance.",
    ),
    click.option("--rho", type=float, help="For AR(1) errors: their correlation, if known."),
    _switch(
        "iterate", "For AR(1) errors: iterate to convergence (the default), or take two steps."
    ),
    click.option("--alpha", type=float, help="The penalty. By default it is cross-validated."),
    click.option(
        "--l1-ratio", type=float, help="For elastic_net: the lasso's share of the penalty."
    ),
    _switch("standardize", "Penalise standardised columns (the default)."),
    click.option(
        "--folds", type=int, help="Cross-validation folds; they follow --cluster or --time."
    ),
    click.option("--rule", metavar="min|1se", help="Which cross-validated penalty to choose."),
    click.option("--seed", type=int, help="The seed of the folds or the bootstrap."),
    reading_options,
)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user set, as the library's keywords."""
    options = {name: value for name, value in flags.items() if value is not None and value != ()}
    if address := options.pop("scheduler", None):
        options["client"] = click.get_current_context().with_resource(_connect(address))
    return options


def fit_file(file: str, formula: str, options: dict[str, Any]) -> Any:
    options = dict(options)
    method = options.pop("method", "gls" if "errors" in options else "ols").replace("-", "_")
    return api.fit(method, formula.strip(), file, options, from_command_line=True)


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

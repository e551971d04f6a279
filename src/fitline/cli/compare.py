"""fitline compare"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from fitline import api
from fitline.cli.options import fit_file, given, model_options
from fitline.exceptions import FitlineError
from fitline.request.printing import flag_of
from fitline.results.publishing import comparing
from fitline.sources.locations.addresses import is_url

FORMS = ("text", "markdown", "html", "latex", "csv")


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="FILE FORMULA... | MODEL.json...")
@click.option(
    "--to", type=click.Choice(FORMS, case_sensitive=False), default="text", help="The table's form."
)
@click.option("--nested", is_flag=True, help="Add the F test of each model against the one before.")
@model_options
def compare(arguments: tuple[str, ...], to: str, nested: bool, **flags: Any) -> None:
    """Set models side by side: several formulas on one FILE, or saved models.

    \b
    Examples:
      fitline compare wages.csv "wage ~ education" "wage ~ education + experience" --nested
      fitline compare small.json large.json --to latex
    """
    first, *others = arguments
    options = given(flags)
    if others and "query" in options:  # a refit shares the query's rows
        models = [fit_file(first, others[0], options)]
        models += [models[0].refit(formula.strip()) for formula in others[1:]]
    elif others and not others[0].lower().endswith(".json"):
        file = _rereadable(first)
        models = [fit_file(file, formula, options) for formula in others]
    elif options:
        name = next(iter(options))
        raise FitlineError(f"{flag_of(name)} cannot change a saved model.")
    else:
        models = [api.load(path) for path in arguments]
    comparison = comparing.compare(*models, nested=nested)
    write = getattr(comparison, f"to_{to}")
    click.echo(write().rstrip("\n"))


def _rereadable(file: str) -> str:
    """A pipe can be read only once, so the formulas share a copy."""
    if file != "-" and (is_url(file) or not Path(file).is_fifo()):
        return file
    copy = Path(click.get_current_context().with_resource(TemporaryDirectory()), "standard input")
    with click.open_file(file, "rb") as pipe, copy.open("wb") as stream:
        shutil.copyfileobj(pipe, stream)
    return str(copy)

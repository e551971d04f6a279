"""fitline compare"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from fitline import api
from fitline.cli.options import fit_file, given, model_options, number_or_name
from fitline.cli.sharing import shared_flag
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
@click.option("--name", "names", multiple=True, help="The next model's heading. Repeatable.")
@click.option("--keep", multiple=True, metavar="TERM", help="Show this term, in order. Repeatable.")
@click.option("--drop", multiple=True, metavar="TERM", help="Do not show this term. Repeatable.")
@click.option(
    "--label",
    "--labels",
    "labels",
    multiple=True,
    metavar="NAME=LABEL",
    help="Relabel. Repeatable.",
)
@click.option("--digits", type=int, help="Decimals. By default, four significant digits.")
@click.option("--stars", is_flag=True, help="Mark p-values under 0.1, 0.05 and 0.01.")
@click.option("--star-levels", metavar="P,...", help="Mark p-values under these instead.")
@click.option("--stats", multiple=True, metavar="NAME,...", help="The measures of fit, as n,r2.")
@click.option("--nested", is_flag=True, help="Add the F test of each model against the one before.")
@click.option(
    "--cv",
    type=number_or_name,
    metavar="FOLDS|COLUMN",
    help="Add each model's errors on held-out rows.",
)
@model_options
def compare(arguments: tuple[str, ...], to: str, **flags: Any) -> None:
    """Set models side by side: several formulas on one FILE, or saved models.

    \b
    Examples:
      fitline compare wages.csv "wage ~ education" "wage ~ education + experience" --nested
      fitline compare houses.csv "price ~ size" "log(price) ~ size" --cv 10
      fitline compare small.json large.json --stars --digits 3 --label educ=Schooling --to latex
    """
    first, *others = arguments
    table = _table_options(flags)
    if table["cv"] is not None:
        table["seed"] = shared_flag(flags, "seed") or 0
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
    comparison = comparing.compare(*models, **table)
    write = getattr(comparison, f"to_{to}")
    click.echo(write().rstrip("\n"))


def _table_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Takes the table's own flags from among the rest, as the keywords of `compare`."""
    table = {name: flags.pop(name) or None for name in ("names", "keep", "drop")}
    table |= {name: flags.pop(name) for name in ("digits", "stars", "nested", "cv")}
    table["labels"] = dict(map(_name_and_label, flags.pop("labels")))
    if stats := flags.pop("stats"):
        table["stats"] = [word.strip() for words in stats for word in words.split(",") if word]
    if levels := flags.pop("star_levels"):
        table["stars"] = [click.FLOAT(level) for level in levels.split(",")]
    return table


def _name_and_label(text: str) -> tuple[str, str]:
    """They part at the first = outside brackets, since a name may be I(x >= 2) or ns(x, df=3)."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "=" and depth <= 0:
            return text[:at].strip(), text[at + 1 :].strip()
    raise FitlineError(f"--label takes NAME=LABEL, as in educ=Schooling, not `{text}`.")


def _rereadable(file: str) -> str:
    """A pipe can be read only once, so the formulas share a copy."""
    if file != "-" and (is_url(file) or not Path(file).is_fifo()):
        return file
    copy = Path(click.get_current_context().with_resource(TemporaryDirectory()), "standard input")
    with click.open_file(file, "rb") as pipe, copy.open("wb") as stream:
        shutil.copyfileobj(pipe, stream)
    return str(copy)

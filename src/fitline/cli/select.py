"""fitline select"""

from typing import Any

import click

from fitline import api
from fitline.cli.options import flag, given, option_group, reading_options
from fitline.cli.sections import results_text
from fitline.exceptions import FitlineError
from fitline.methods import METHODS
from fitline.options import MODELLING
from fitline.output.files import require_distinct
from fitline.request.selection import CRITERIA

_least_squares_options = option_group(
    *(flag(name) for name in MODELLING if name in METHODS["ols"].keywords and name != "by")
)


@click.command()
@click.argument("file")
@click.argument("formula")
@click.option("--criterion", type=click.Choice(list(CRITERIA)), default="cv", help="By default cv.")
@flag("folds")
@click.option("--fold-column", metavar="COLUMN", help="Hold out each value of this column in turn.")
@flag("seed")
@click.option("--cross-validate", is_flag=True, help="Add the held-out error of the whole search.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--full", is_flag=True, help="Print every coefficient, column and measure.")
@click.option("--no-check", is_flag=True, help="Skip the check-up.")
@click.option("--report", metavar="OUT.html", help="Write a report to read in a browser.")
@click.option("--save", metavar="MODEL.json", help="Save the model, for fitline predict.")
@_least_squares_options
@reading_options
def select(
    file: str,
    formula: str,
    criterion: str,
    fold_column: str | None,
    cross_validate: bool,
    as_json: bool,
    full: bool,
    no_check: bool,
    report: str | None,
    save: str | None,
    **flags: Any,
) -> None:
    """Fit the best subset of the terms of FORMULA to FILE, by least squares.

    It shows the best model of each size, and no p-values, which the search would make false.

    \b
    Examples:
      fitline select houses.csv "log(price) ~ ." --impute --save houses.json
      fitline select wages.csv "wage ~ education * region + experience" --criterion bic
    """
    require_distinct([file], [report, save])
    if file == "-":
        raise FitlineError("select reads the data several times. Save standard input to a file.")
    if fold_column and flags["folds"]:
        raise FitlineError("Give --folds or --fold-column, and not both.")
    options = given(flags | {"folds": fold_column or flags["folds"]})
    model = api.select_data(formula.strip(), file, criterion, options, from_command_line=True)
    if save:
        model.save(save)
    sections = {}
    if cross_validate and (search := model.request.selection):
        sections["cross_validate"] = model.cross_validate(search.folds, search.seed)
    click.echo(results_text(model, sections, as_json, not no_check, full))
    if report:
        model.report(report)

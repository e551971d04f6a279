"""fitline refit"""

from dataclasses import replace
from typing import Any

import click

from fitline import api
from fitline.cli.options import given, model_options
from fitline.cli.sections import results_text
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.output.files import require_distinct
from fitline.results.fitting import fit_model, for_other_data


@click.command()
@click.argument("model")
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--no-check", is_flag=True, help="Skip the check-up.")
@click.option("--save", metavar="MODEL.json", help="Save the new model, for fitline predict.")
@model_options
def refit(
    model: str, file: str, as_json: bool, no_check: bool, save: str | None, **flags: Any
) -> None:
    """Fit the formula and options of a saved MODEL to the rows of FILE.

    Flags replace the model's own options. The saved model is left as it is.

    \b
    Example:
      fitline refit january.json february.csv --save february.json
    """
    require_distinct([model, file, flags["errors"]], [save])
    options = given(flags)
    method = options.pop("method", "").replace("-", "_") or None
    request = replace(for_other_data(api.load(model).request, file), from_command_line=True)
    fitted = fit_model(request, Source(file, Engine()), None, method, options)
    output = results_text(fitted, {}, as_json, not no_check)
    if save:
        fitted.save(save)
    click.echo(output)

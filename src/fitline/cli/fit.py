"""fitline fit"""

import json
from typing import Any

import click

from fitline.checkup.checklist import finding_kinds
from fitline.cli.options import fit_file, flag, given, model_options
from fitline.cli.sections import (
    HEADINGS,
    compute_sections,
    method_of,
    section_data,
    section_options,
    section_text,
)
from fitline.exceptions import FitlineError, one_of
from fitline.output.files import require_distinct, write_frames
from fitline.output.plain import strict

FOUND = 1  # the exit status when --fail-on finds something


@click.command()
@click.argument("file")
@click.argument("formula")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--full", is_flag=True, help="Print every coefficient, column and measure.")
@click.option("--no-check", is_flag=True, help="Skip the check-up.")
@click.option("--repair", is_flag=True, help="Apply the check-up's remedies, and log each step.")
@click.option("--fail-on", multiple=True, metavar="KIND,...|any", help="Exit 1 on these findings.")
@click.option("--report", metavar="OUT.html", help="Write a report to read in a browser.")
@click.option("--save", metavar="MODEL.json", help="Save the model, for fitline predict.")
@click.option("--influence", metavar="OUT", help="Write each row's influence, as .csv or .parquet.")
@flag("by")
@section_options
@model_options
def fit(file: str, formula: str, as_json: bool, full: bool, no_check: bool, **flags: Any) -> None:
    """Fit FORMULA to FILE, and check the fit.

    FILE is a table, a folder, a quoted glob, a URL, a database, or - for standard input.

    \b
    Examples:
      fitline fit wages.xlsx "log(wage) ~ education + experience" --report wages.html
      fitline fit panel.parquet "y ~ x | firm + year" --cluster firm --json
      fitline fit shop.sqlite "sales ~ price" --query "select * from orders"
    """
    report, save, influence = (flags.pop(name) for name in ("report", "save", "influence"))
    require_distinct([file, flags["errors"]], [report, save, influence])
    fatal = _fatal_kinds(flags.pop("fail_on"), no_check)
    repair = flags.pop("repair")
    if repair and no_check:
        raise FitlineError("--repair needs the check-up, which --no-check skips.")
    if repair and file == "-":
        raise FitlineError("--repair reads the data several times. Save standard input to a file.")
    asked = {name: flags.pop(name) for name in HEADINGS}
    # With --bootstrap the seed is the bootstrap's, and otherwise the model's.
    seed = flags.pop("seed") if asked["bootstrap"] else None

    model = fit_file(file, formula, given(flags))
    if repair:
        model = model.repair()
    sections = compute_sections(model, asked, seed or 0)
    findings = model.check().findings if fatal else []
    found = {finding.kind for finding in findings} & fatal
    if as_json:
        further = {name: strict(section_data(result)) for name, result in sections.items()}
        output = json.dumps(model.to_dict(check=not no_check) | further, allow_nan=False, indent=2)
    else:
        texts = [f"{HEADINGS[name]}\n{section_text(result)}" for name, result in sections.items()]
        output = "\n\n".join([model.summary(check=not no_check, full=full), *texts])

    if influence:
        write_frames(method_of(model, "influence_blocks", "influence")(), influence)
    if report:
        model.report(report)
    if save:
        model.save(save)
    click.echo(output)
    if found:
        click.echo(f"The check-up found: {', '.join(sorted(found))}.", err=True)
        raise click.exceptions.Exit(FOUND)


def _fatal_kinds(fail_on: tuple[str, ...], no_check: bool) -> set[str]:
    if fail_on and no_check:
        raise FitlineError("--fail-on needs the check-up, which --no-check skips.")
    words = (word.strip().replace("-", "_") for value in fail_on for word in value.split(","))
    known = finding_kinds()
    kinds = {one_of("--fail-on", word, ("any", *known)) for word in words}
    return set(known) if "any" in kinds else kinds

"""fitline fit"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from click.core import ParameterSource

from fitline.cli.options import fit_file, flag, given, model_options
from fitline.cli.sections import HEADINGS, compute_section, method_of, results_text, section_options
from fitline.cli.sharing import shared_flag
from fitline.exceptions import FitlineError, one_of
from fitline.options import OPTIONS, READING
from fitline.output.files import require_distinct, write_frames

FOUND = 1  # the exit status when --fail-on finds something


@click.command()
@click.argument("file")
@click.argument("formula", required=False)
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
def fit(
    file: str, formula: str | None, as_json: bool, full: bool, no_check: bool, **flags: Any
) -> None:
    """Fit FORMULA to FILE, and check the fit.

    FILE is a table, a folder, a quoted glob, a URL, a database, or - for standard input.
    With no FORMULA, it lists the columns and proposes one.

    \b
    Examples:
      fitline fit wages.xlsx
      fitline fit wages.xlsx "log(wage) ~ education + experience" --report wages.html
      fitline fit panel.parquet "y ~ x | firm + year" --cluster firm --json
      fitline fit shop.sqlite "sales ~ price" --query "select * from orders"
    """
    if formula is None:
        _list_columns(file, flags)
        return
    report, save, influence = (flags.pop(name) for name in ("report", "save", "influence"))
    require_distinct([file, flags["errors"]], [report, save, influence])
    fatal = _fatal_kinds(flags.pop("fail_on"), no_check)
    repair = flags.pop("repair")
    if repair and no_check:
        raise FitlineError("--repair needs the check-up, which --no-check skips.")
    if repair and file == "-":
        raise FitlineError("--repair reads the data several times. Save standard input to a file.")
    asked = _take_sections(flags)

    model = fit_file(file, formula, given(flags))
    if repair:
        model = model.repair()

    # The fit may have taken hours, so one output that is refused must not cost the others.
    refusals: list[str] = []
    if save:
        with _noting(refusals):
            model.save(save)
    sections: dict[str, Any] = {}
    for name in filter(asked.get, HEADINGS):
        with _noting(refusals):
            sections[name] = compute_section(model, name, asked)
    if influence:
        with _noting(refusals):
            write_frames(method_of(model, "influence_blocks", "influence")(), influence)
    if report:
        with _noting(refusals):
            model.report(report, {HEADINGS[name]: result for name, result in sections.items()})

    click.echo(results_text(model, sections, as_json, not no_check, full))
    if refusals:
        raise FitlineError("\n".join([*refusals, "All else that was asked for is done."]))
    findings = model.check().findings if fatal else []
    if found := {finding.kind for finding in findings} & fatal:
        click.echo(f"The check-up found: {', '.join(sorted(found))}.", err=True)
        raise click.exceptions.Exit(FOUND)


@contextmanager
def _noting(refusals: list[str]) -> Iterator[None]:
    try:
        yield
    except FitlineError as refusal:
        refusals.append(str(refusal))


def _take_sections(flags: dict[str, Any]) -> dict[str, Any]:
    """Takes what the sections need from among the flags, and leaves the model's options."""
    of_model = {*OPTIONS, "method", "scheduler"}
    asked = {name: flags.pop(name) for name in list(flags) if name not in of_model}
    validating = asked.get("cross_validate") or asked.get("fold_column")
    wanted = {"seed": validating or asked["bootstrap"] or asked["importance"], "folds": validating}
    for name, is_wanted in wanted.items():
        asked[name] = shared_flag(flags, name) if is_wanted else flags[name]
    return asked


def _list_columns(file: str, flags: dict[str, Any]) -> None:
    """Any flag but those for reading shows that a fit was meant."""
    from fitline.cli.columns import columns_text

    context = click.get_current_context()
    for name in context.params.keys() - {"file", "formula", *READING}:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise FitlineError(
                'The formula is missing, as in fitline fit FILE "y ~ x". To list the columns, '
                "give only the file and how to read it."
            )
    click.echo(columns_text(file, given({name: flags[name] for name in READING})))


def _fatal_kinds(fail_on: tuple[str, ...], no_check: bool) -> set[str]:
    if not fail_on:
        return set()
    if no_check:
        raise FitlineError("--fail-on needs the check-up, which --no-check skips.")
    from fitline.checkup.checklist import finding_kinds  # loads every check

    words = (word.strip().replace("-", "_") for value in fail_on for word in value.split(","))
    known = finding_kinds()
    kinds = {one_of("--fail-on", word, ("any", *known)) for word in words}
    return set(known) if "any" in kinds else kinds

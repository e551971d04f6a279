"""fitline fit"""

import json
from dataclasses import asdict
from typing import Any

import click

from fitline.cli.options import fit_file, given, model_options, require_distinct
from fitline.errors import FitlineError, one_of
from fitline.model.codec import strict
from fitline.render.files import write_frames
from fitline.render.tables import frame_rows
from fitline.render.text import printable, table

FOUND = 1  # the exit status when --fail-on finds something


@click.command()
@click.argument("file")
@click.argument("formula")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--no-check", is_flag=True, help="Skip the check-up.")
@click.option(
    "--fail-on",
    multiple=True,
    metavar="KINDS",
    help="Exit 1 on these findings: kinds joined by commas, or any.",
)
@click.option("--report", metavar="OUT.html", help="Write a report to read in a browser.")
@click.option("--save", metavar="MODEL.json", help="Save the model, for fitline predict.")
@click.option("--influence", metavar="OUT", help="Write each row's influence, as .csv or .parquet.")
@click.option(
    "--test", multiple=True, metavar="EQUATION", help='Test "a = b". Repeat it for a joint test.'
)
@click.option(
    "--anova", type=click.IntRange(1, 3), metavar="1|2|3", help="Add an analysis of variance."
)
@click.option(
    "--bootstrap", is_flag=True, help="Add wild cluster bootstrap p-values and intervals."
)
@click.option("--standardized", is_flag=True, help="Add the coefficients in standard deviations.")
@click.option("--vif", is_flag=True, help="Add variance inflation factors.")
@click.option("--diagnostics", is_flag=True, help="Add the classical tests of the residuals.")
@click.option("--interpret", is_flag=True, help="Add a sentence for each coefficient.")
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Fit each group on its own. Repeatable."
)
@model_options
def fit(
    file: str, formula: str, as_json: bool, no_check: bool, fail_on: tuple[str, ...], **flags: Any
) -> None:
    """Fit FORMULA to FILE, and check the fit.

    FILE is a table, a folder, a quoted glob, or - for standard input.

    \b
    Examples:
      fitline fit wages.xlsx "log(wage) ~ education + experience" --report wages.html
      fitline fit panel.parquet "y ~ x | firm + year" --cluster firm --json
    """
    report, save, influence = outputs = [
        flags.pop(name) for name in ("report", "save", "influence")
    ]
    require_distinct([file], outputs)
    fatal = _fatal_kinds(fail_on, no_check)
    asked = {name: flags.pop(name) for name in _EXTRAS}
    seed = (flags.pop("seed") or 0) if asked["bootstrap"] else 0
    model = fit_file(file, formula, given(flags))

    arguments = {"test": asked["test"], "anova": [asked["anova"]]}
    extras = {
        name: _method(model, name)(
            *arguments.get(name, ()), **({"seed": seed} if name == "bootstrap" else {})
        )
        for name in _EXTRAS
        if asked[name]
    }
    if as_json:
        plain = {name: strict(_plain(result)) for name, result in extras.items()}
        output = json.dumps(model.to_dict(check=not no_check) | plain, allow_nan=False, indent=2)
    else:
        sections = [f"{_EXTRAS[name]}\n{_text(result)}" for name, result in extras.items()]
        output = "\n\n".join([model.summary(check=not no_check), *sections])
    if influence:
        write_frames(_method(model, "influence_blocks", "influence")(), influence)
    if report:
        _method(model, "report")(report)
    if save:
        _method(model, "save")(save)
    click.echo(output)
    if fatal and (
        found := [f.kind for f in _method(model, "check", "fail-on")().findings if f.kind in fatal]
    ):
        click.echo(f"The check-up found: {', '.join(dict.fromkeys(found))}.", err=True)
        raise SystemExit(FOUND)


# Each is a flag and a method of the fit, with the heading of its section.
_EXTRAS = {
    "test": "Test",
    "anova": "Analysis of variance",
    "bootstrap": "Wild cluster bootstrap",
    "standardized": "Standardised coefficients",
    "vif": "Variance inflation",
    "diagnostics": "Tests of the residuals",
    "interpret": "In words",
}


def _method(model: Any, name: str, flag: str = "") -> Any:
    if not hasattr(type(model), name):
        kind = "fits by group" if model.request.options.by else model.request.method
        raise FitlineError(f"--{flag or name} does not apply to {kind}.")
    return getattr(model, name)


def _fatal_kinds(fail_on: tuple[str, ...], no_check: bool) -> set[str]:
    from fitline.diagnostics.findings import KINDS

    if fail_on and no_check:
        raise FitlineError("--fail-on needs the check-up, which --no-check skips.")
    words = (word.strip().replace("-", "_") for value in fail_on for word in value.split(","))
    kinds = {one_of("--fail-on", word, ("any", *KINDS)) for word in words}
    return set(KINDS) if "any" in kinds else kinds


def _plain(result: Any) -> Any:
    if hasattr(result, "to_dicts"):
        return result.to_dicts()
    return result if isinstance(result, dict) else asdict(result)


def _text(result: Any) -> str:
    if hasattr(result, "to_dicts"):
        return table(frame_rows(result))
    return "\n".join(
        map(printable, result.values() if isinstance(result, dict) else str(result).split("\n"))
    )

"""The further sections that `fitline fit` prints on request. Each is a method of the fit."""

from dataclasses import asdict
from typing import Any

import click
import polars as pl

from fitline.cli.options import option_group
from fitline.exceptions import FitlineError
from fitline.output.tables import frame_rows
from fitline.results.base import Result
from fitline.text import number, paragraph, table

_SWITCHED = {
    "exponentiate": "Odds ratios or rate ratios",
    "bootstrap": "Wild cluster bootstrap",
    "standardized": "Coefficients in standard deviations",
    "vif": "Variance inflation",
    "diagnostics": "Textbook tests of the residuals",
    "interpret": "Each coefficient in words",
    "effects": "Absorbed effects",
    "first_stages": "First stages",
    "anderson_rubin": "Anderson-Rubin confidence set",
}
HEADINGS = {"test": "Test", "anova": "Analysis of variance", **_SWITCHED}

section_options = option_group(
    click.option("--test", multiple=True, metavar="EQUATION", help='Test "a = b". Repeatable.'),
    click.option("--anova", type=click.IntRange(1, 3), metavar="1|2|3", help="Add an ANOVA."),
    *(
        click.option(f"--{name.replace('_', '-')}", is_flag=True, help=f"Add: {heading}.")
        for name, heading in _SWITCHED.items()
    ),
)


def method_of(model: Result, name: str, flag: str = "") -> Any:
    if not model.offers(name):
        kind = "fits by group" if model.request.options.by else model.request.method
        raise FitlineError(f"--{flag or name.replace('_', '-')} does not apply to {kind}.")
    return getattr(model, name)


def compute_sections(model: Result, asked: dict[str, Any], seed: int) -> dict[str, Any]:
    arguments = {"test": asked["test"], "anova": [asked["anova"]]}
    keywords = {"bootstrap": {"seed": seed}}

    def section(name: str) -> Any:
        if name == "exponentiate":  # the errors are of the coefficients, and are shown with them
            return model.table(exponentiate=True).drop("std_error", "t", "df")
        return method_of(model, name)(*arguments.get(name, ()), **keywords.get(name, {}))

    return {name: section(name) for name in HEADINGS if asked[name]}


def section_data(result: Any) -> Any:
    if isinstance(result, pl.DataFrame):
        return result.to_dicts()
    return result if isinstance(result, dict | list) else asdict(result)


def section_text(result: Any) -> str:
    if isinstance(result, pl.DataFrame):
        return table(frame_rows(result))
    if isinstance(result, list):
        return " and ".join(f"[{number(low)}, {number(high)}]" for low, high in result) or "empty"
    lines = result.values() if isinstance(result, dict) else str(result).split("\n")
    return "\n".join(paragraph(line, "- ") for line in lines)

"""The further sections that `fitline fit` prints on request. Each is a method of the fit."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import wraps
from typing import Any

import click
import polars as pl

from fitline.cli.options import option_group
from fitline.display import NamedNumbers
from fitline.exceptions import FitlineError
from fitline.inference.tests.wald import FTest
from fitline.output.plain import strict
from fitline.output.tables import frame_rows
from fitline.request.printing import flag_of
from fitline.results.base import Result
from fitline.text import number, paragraph, table
from fitline.wording import listed

_SWITCHED = {
    "importance": "Shares of R²",
    "cross_validate": "Cross-validation",
    "exponentiate": "Odds ratios or rate ratios",
    "bootstrap": "Wild cluster bootstrap",
    "standardized": "Coefficients in standard deviations",
    "vif": "Variance inflation",
    "diagnostics": "Textbook tests of the residuals",
    "interpret": "The coefficients in words",
    "effects": "Absorbed effects",
    "first_stages": "First stages",
    "anderson_rubin": "Anderson-Rubin confidence set",
}
HEADINGS = {
    "test": "Test",
    "anova": "Analysis of variance",
    "slopes": "Average slopes",
    "means": "Adjusted means",
    "pairs": "Pairs of adjusted means",
    "invert": "The predictor that gives the response",
    **_SWITCHED,
}
# Each flag that qualifies some sections. One that qualifies none that is asked for is refused.
_QUALIFIES = {
    "balanced": ("means", "pairs"),
    "replicates": ("invert",),
    "original_units": ("slopes", "means", "pairs", "invert"),
}
_EVERY = ""  # stands for no variable in particular


def _with_implied_sections(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def settled(**flags: Any) -> None:
        flags["cross_validate"] |= bool(flags["fold_column"])
        if flags["slopes_by"] and not flags["slopes"]:
            flags["slopes"] = (_EVERY,)
        if flags["at"] and not (flags["means"] or flags["invert"]):
            flags["means"] = (_EVERY,)
        for name, sections in _QUALIFIES.items():
            if flags[name] and not any(flags[section] for section in sections):
                raise FitlineError(f"{flag_of(name)} needs {listed(map(flag_of, sections), 'or')}.")
        command(**flags)

    return settled


def _values_by_name(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not (name and values):
            raise click.BadParameter(f"write NAME=VALUE or NAME=VALUE,VALUE, not {text!r}.")
        found.setdefault(name.strip(), []).append(values)
    return found


section_options = option_group(
    click.option("--test", multiple=True, metavar="EQUATION", help='Test "a = b". Repeatable.'),
    click.option("--anova", type=click.IntRange(1, 3), metavar="1|2|3", help="Add an ANOVA."),
    click.option(
        "--slopes",
        multiple=True,
        is_flag=False,
        flag_value=_EVERY,
        metavar="[VARIABLE]",
        help="Add the average slope of every variable, or of this one. Repeatable.",
    ),
    click.option(
        "--slopes-by", multiple=True, metavar="COLUMN", help="Average the slopes in each group."
    ),
    click.option(
        "--means", multiple=True, metavar="VARIABLE", help="Add adjusted means. Repeatable."
    ),
    click.option("--pairs", metavar="FACTOR", help="Compare each pair of its adjusted means."),
    click.option(
        "--invert",
        type=float,
        callback=lambda _, __, value: None if value is None else [value],  # 0 is a value too
        metavar="VALUE",
        help="Find the predictor that gives this response.",
    ),
    click.option(
        "--at",
        multiple=True,
        callback=_values_by_name,
        metavar="NAME=VALUE,...",
        help="Set a variable, for --means or --invert. Repeatable.",
    ),
    click.option("--balanced", is_flag=True, help="Weigh other factors' levels equally in means."),
    click.option(
        "--replicates",
        type=click.IntRange(1),
        metavar="N",
        help="The observations whose mean is inverted.",
    ),
    click.option("--original-units", is_flag=True, help="Answer in a logged response's own units."),
    *(
        click.option(flag_of(name), is_flag=True, help=f"Add: {heading}.")
        for name, heading in _SWITCHED.items()
    ),
    click.option(
        "--fold-column", metavar="COLUMN", help="Cross-validate by holding out each of its levels."
    ),
    _with_implied_sections,
)


def method_of(model: Result, name: str, flag: str = "") -> Any:
    if not model.offers(name):
        kind = "fits by group" if model.request.options.by else model.request.method
        raise FitlineError(f"{flag_of(flag or name)} does not apply to {kind}.")
    return getattr(model, name)


def compute_section(model: Result, name: str, asked: dict[str, Any]) -> Any:
    if name == "exponentiate":  # the errors are of the coefficients, and are shown with them
        return model.table(exponentiate=True).drop("std_error", "t", "df")
    method, given, seed = method_of(model, name), asked[name], asked["seed"] or 0
    qualifiers = {flag: asked[flag] for flag in _QUALIFIES if name in _QUALIFIES[flag]}
    keywords = {flag: value for flag, value in qualifiers.items() if value}
    match name:
        case "test":
            return method(*given)
        case "anova" | "pairs":
            return method(given, **keywords)
        case "slopes":
            return method(*filter(None, given), by=asked["slopes_by"], **keywords)
        case "means" | "invert":
            variables = (each for each in given if each != _EVERY)
            return method(*variables, at=_set_values(model, asked["at"]), **keywords)
        case "bootstrap" | "importance":
            return method(seed=seed)
        case "cross_validate":
            folds = asked["fold_column"] or asked["folds"]
            return method(10 if folds is None else folds, seed)
    return method()


def _set_values(model: Result, texts: dict[str, list[str]]) -> dict[str, list[str]]:
    """Commas part the values, unless the whole text is a level."""
    levels = {label for each in model.design.levels.values() for label in each.labels}
    return {
        name: [part for text in own for part in ([text] if text in levels else text.split(","))]
        for name, own in texts.items()
    }


def results_text(
    model: Result, sections: Mapping[str, Any], as_json: bool, check: bool, full: bool = False
) -> str:
    """What a command prints of a fit, and of the further sections by their names."""
    if as_json:
        further = {name: strict(_section_data(result)) for name, result in sections.items()}
        return json.dumps(model.to_dict(check) | further, allow_nan=False, indent=2)
    texts = [f"{HEADINGS[name]}\n{_section_text(result)}" for name, result in sections.items()]
    return "\n\n".join([model.summary(check, full=full), *texts])


def _section_data(result: Any) -> Any:
    if isinstance(result, pl.DataFrame):
        return result.to_dicts()
    return result if isinstance(result, dict | list) else asdict(result)


def _section_text(result: Any) -> str:
    if isinstance(result, pl.DataFrame):
        return _frame_text(result)
    if isinstance(result, list):
        return " and ".join(f"[{number(low)}, {number(high)}]" for low, high in result) or "empty"
    if isinstance(result, NamedNumbers):
        from fitline.output.report.sections import section_of

        _, rows, notes = section_of("", result)
        return "\n".join([table(rows), *(paragraph(note, "- ") for note in notes)])
    if not isinstance(result, dict | FTest):
        return str(result)
    lines = result.values() if isinstance(result, dict) else str(result).split("\n")
    return "\n".join(paragraph(line, "- ") for line in lines)


def _frame_text(frame: pl.DataFrame) -> str:
    """Notes that are sentences would make the table too wide, so they follow it, numbered."""
    if "note" not in frame.columns or "estimate" not in frame.columns:
        return table(frame_rows(frame))
    notes = dict.fromkeys(filter(None, frame["note"]))
    marks = {note: f"({at})" for at, note in enumerate(notes, 1)}
    rows = frame_rows(frame)
    for row, note in zip(rows[1:], frame["note"], strict=True):
        row[-1] = marks.get(note, "")
    return "\n".join([table(rows), *(paragraph(note, f"{mark} ") for note, mark in marks.items())])

"""Several models side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

from fitline.exceptions import FitlineError
from fitline.output.comparison import Comparison
from fitline.output.paper.layout import Style, TableLine
from fitline.results.base import Result
from fitline.results.fit import Fit
from fitline.results.publishing import footnotes
from fitline.results.publishing.lines import Models
from fitline.results.publishing.terms import chosen, coefficients_of

USUAL_STARS = (0.1, 0.05, 0.01)
MOST_DIGITS = 15

Words = str | Sequence[str]


def compare(
    *fits: Result,
    names: Sequence[str] | None = None,
    keep: Words | None = None,
    drop: Words | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    stats: Words | None = None,
    nested: bool = False,
    cv: int | str | None = None,
    seed: int = 0,
) -> Comparison:
    """Models side by side. The result has to_text, to_markdown, to_html, to_latex and to_csv.

    `keep` and `drop` name coefficients, terms or columns, or give regular expressions, and `keep`
    sets their order. `labels` maps names to what the table calls them. `digits` counts decimals.
    `stars` is True for 0.1, 0.05 and 0.01, or lists other levels. `stats` names the measures of
    fit, as `fit.stats` does. `nested` adds the F test of each model against the one before it.
    `cv` adds each model's errors on held-out rows, in that many folds or those of that column.
    """
    if not fits or not all(isinstance(model, Result) for model in fits):
        raise FitlineError("compare takes one or more fitted models, as separate arguments.")
    names = _names(names, len(fits))
    style = Style(_digits(digits), _star_levels(stars))
    models = Models(fits, [fit.to_dict(check=False) for fit in fits], _labels(labels))
    every = coefficients_of(fits, models.summaries)
    shown = chosen(every, _words("keep", keep), _words("drop", drop) or ())
    measures = models.measure_lines(_words("stats", stats))
    sections = [models.coefficient_lines(shown), models.setting_lines(shown), measures]
    notes = footnotes.reading_notes(models, names, style)
    notes += footnotes.comparability_notes(models, measures)
    if nested:
        notes += map(_nested_test, fits, fits[1:], pairwise(names))
    if cv is not None:
        from fitline.results.validation.comparing import cross_validated

        held_out = cross_validated(fits, cv, seed)
        sections.append(models.held_out_lines(held_out, names[0]))
        notes += held_out[0].notes
        notes += ["A difference has its standard error in brackets."] if len(fits) > 1 else []

    origins = methods = footnotes.methods(models, names)
    if shown == every and not labels:
        described = zip(names, models.summaries, strict=True)
        origins = [f"Model {name}: {m['title']}, {m['formula']}" for name, m in described]
    responses = TableLine("response", [models.label(fit.response) for fit in fits])
    formulas = TableLine("formula", [fit.formula for fit in fits])
    return Comparison(names, tuple(notes), responses, sections, style, formulas, methods, origins)


def _names(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"({position + 1})" for position in range(count))
    given = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(given) != count:
        raise FitlineError(f"There are {count} models but {len(given)} names.")
    return given


def _words(option: str, given: Words | None) -> list[str] | None:
    if given is None:
        return None
    words = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(word, str) and word for word in words):
        raise FitlineError(f"`{option}` takes a name or a list of names, not {given!r}.")
    return words


def _labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    if labels is not None and not isinstance(labels, Mapping):
        raise FitlineError('`labels` maps names to labels, as in {"educ": "Years of school"}.')
    return {name: str(label) for name, label in (labels or {}).items()}


def _digits(digits: object) -> int | None:
    if digits is None:
        return None
    if not isinstance(digits, Integral) or not 0 <= int(digits) <= MOST_DIGITS:
        raise FitlineError(f"`digits` counts decimals, from 0 to {MOST_DIGITS}, not {digits!r}.")
    return int(digits)


def _star_levels(stars: object) -> tuple[float, ...]:
    """From the level of one star down."""
    if stars is None or isinstance(stars, bool):
        return USUAL_STARS if stars else ()
    levels: list[Any] = list(stars) if isinstance(stars, Iterable) else [stars]
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise FitlineError(
            f"`stars` is True, or p-values between 0 and 1 such as [0.05, 0.01], not {stars!r}."
        )
    return tuple(sorted(set(map(float, levels)), reverse=True))


def _nested_test(before: Result, after: Result, names: tuple[str, str]) -> str:
    if not (isinstance(before, Fit) and isinstance(after, Fit)):
        raise FitlineError("An F test compares least-squares fits, with no penalty or groups.")
    hypothesis = f"Model {names[1]} against {names[0]}"
    lines = str(replace(before.test_nested(after), hypothesis=hypothesis)).splitlines()
    return " ".join(f"{line.removesuffix('.')}." for line in lines)

"""Gathers what a model's report shows."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar, cast

from fitline.checkup.findings import Checkup
from fitline.design.design import Design
from fitline.estimators.contract import LOGIT, MEAN
from fitline.exceptions import FitlineError
from fitline.output.plots.style import Chart
from fitline.output.report import Report
from fitline.panels.gathering import sole_predictor
from fitline.panels.scales import entangled_columns, is_curve
from fitline.questions.inputs import ModelInputs
from fitline.results.charts.answers import actual_chart, effect_chart
from fitline.wording import counted

if TYPE_CHECKING:
    from fitline.results.base import Result
    from fitline.results.fit.questions import Questions

T = TypeVar("T")
MOST_LEVELS = 6  # of one term, that are read out one by one
MOST_EFFECTS = 3
MOST_ANSWERED_ROWS = 100_000  # beyond, the passes for these plots would slow the report


def report_of(model: "Result", sections: Mapping[str, Any] | None = None) -> Report:
    """`sections` holds further results of the model, by their headings."""
    if not isinstance(sections, Mapping | None):
        raise FitlineError('sections maps headings to results, as in {"ANOVA": fit.anova()}.')
    charts, request, summary = model._charts, model.request, model.to_dict()
    if model.offers("check"):
        checkup = model.check()
    else:
        checkup = Checkup(verdict=f"This model was not checked. {model._why_not}")
        summary |= checkup.to_dict()
    shown = [charts.evidence(finding) for finding in checkup.findings]
    beside_findings = {evidence.key for evidence in shown}
    groups = {"Groups": model.group_table()} if model.offers("group_table") else {}
    small = model.source is not None and model.sample.rows <= MOST_ANSWERED_ROWS
    answered = small and not sole_predictor(model.design)  # the plot of the data shows it all
    return Report(
        summary=summary,
        sentences=_if_possible(lambda: _sentences(model)) or [],
        further={**groups, **(sections or {})},
        evidence=[evidence.chart for evidence in shown],
        effects=_effects(model) if answered else [],
        actual=_actual(model, summary.get("centre", MEAN)) if answered else None,
        charts={key: chart for key, chart in charts.usual().items() if key not in beside_findings},
        lacking=charts.lacking,
        arithmetic=_if_possible(lambda: model.explain().to_html(titled=False)),
        command=request.command() if request.path else None,
        call=model._call(),
    )


def _sentences(model: "Result") -> list[str]:
    """Of a term's many columns, the first is read out, and the table has the others."""
    found = model.interpret()
    for term in model.design.terms:
        names = [name for name in term.column_names() if name in found]
        if len(names) > (1 if is_curve(term) else MOST_LEVELS):
            others = counted(len(names) - 1, "other coefficient")
            found[names[0]] += f" The table has this term's {others}."
            for name in names[1:]:
                del found[name]
    return list(found.values())


def _effects(model: "Result") -> list[Chart]:
    """The effects that no one coefficient shows."""
    if not model.offers("means"):
        return []
    fit = cast("Questions", model)
    charts = (
        _if_possible(partial(effect_chart, fit, variable, by, 0.95, original_units=False))
        for variable, by in _varying_effects(model.design)[:MOST_EFFECTS]
    )
    return [chart for chart in charts if chart]


def _actual(model: "Result", centre: str) -> Chart | None:
    """Only for a fit that aims at a response which its predictions can match."""
    if centre != MEAN or model._link == LOGIT.name or model.design.formula.instruments:
        return None
    return _if_possible(partial(actual_chart, model, original_units=False))


def _varying_effects(design: Design) -> list[tuple[str, str | None]]:
    """Each variable that is in a curve or an interaction, with the other variable if there is one.

    Of two, a number runs along the axis before a factor, and many levels before few.
    """
    pieces, levels = entangled_columns(design), {}
    for each in ModelInputs(design).of_terms:
        levels[each.name] = len(each.levels) if each.levels else inf
    found: dict[str, str | None] = {}
    for term in design.terms:
        names = dict.fromkeys(name for variable in term.term for name in variable.columns())
        ranked = sorted((name for name in names if name in levels), key=lambda name: -levels[name])
        if len(term.term) == len(ranked) == 2:
            found[ranked[0]] = found.get(ranked[0]) or ranked[1]
        elif len(ranked) == 1 and levels[ranked[0]] == inf and design.names[term.start] in pieces:
            found.setdefault(ranked[0], None)
    return [(name, by) for name, by in found.items() if by or name not in found.values()]


def _if_possible(section: Callable[[], T]) -> T | None:
    """An optional section, or None for a model that refuses it."""
    with suppress(FitlineError):
        return section()
    return None

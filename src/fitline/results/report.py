"""Gathers what a model's report shows."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from fitline.checkup.findings import Checkup
from fitline.exceptions import FitlineError
from fitline.output.report import Report

if TYPE_CHECKING:
    from fitline.results.base import Result

T = TypeVar("T")
MOST_LEVELS = 6  # of one term, that are read out one by one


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
    return Report(
        summary=summary,
        sentences=_if_possible(lambda: _sentences(model)) or [],
        further={**groups, **(sections or {})},
        evidence=[evidence.chart for evidence in shown],
        answers=[],
        charts={key: chart for key, chart in charts.usual().items() if key not in beside_findings},
        lacking=charts.lacking,
        arithmetic=_if_possible(lambda: model.explain().to_html(titled=False)),
        command=request.command() if request.path else None,
        call=model._call(),
    )


def _sentences(model: "Result") -> list[str]:
    """Of a term's many levels, the first is read out, and the table has the others."""
    found = model.interpret()
    for term in model.design.terms:
        names = [name for name in term.column_names() if name in found]
        if len(names) > MOST_LEVELS:
            found[names[0]] += (
                f" The table's other {len(names) - 1:,} rows of this term read alike."
            )
            for name in names[1:]:
                del found[name]
    return list(found.values())


def _if_possible(section: Callable[[], T]) -> T | None:
    """An optional section, or None for a model that refuses it."""
    with suppress(FitlineError):
        return section()
    return None

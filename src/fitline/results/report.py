"""Gathers what a model's report shows."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from fitline.checkup.findings import Checkup
from fitline.exceptions import FitlineError
from fitline.output.report import Report

if TYPE_CHECKING:
    from fitline.results.base import Result

T = TypeVar("T")


def report_of(model: "Result") -> Report:
    charts, request, summary = model._charts, model.request, model.to_dict()
    if model.offers("check"):
        checkup = model.check()
    else:
        checkup = Checkup(verdict=f"This model was not checked. {model._why_not}")
        summary |= checkup.to_dict()
    shown = [charts.evidence(finding) for finding in checkup.findings]
    beside_findings = {evidence.key for evidence in shown}
    return Report(
        summary=summary,
        sentences=_if_possible(model.interpret) or {},
        evidence=[evidence.chart for evidence in shown],
        charts={key: chart for key, chart in charts.usual().items() if key not in beside_findings},
        lacking=charts.lacking,
        arithmetic=_if_possible(lambda: model.explain().to_html()),
        command=request.command() if request.path else None,
        call=model._call(),
    )


def _if_possible(section: Callable[[], T]) -> T | None:
    """An optional section, or None for a model that refuses it."""
    with suppress(FitlineError):
        return section()
    return None

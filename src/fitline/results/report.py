"""Gathers what a model's report shows."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from fitline.exceptions import FitlineError
from fitline.output.files import Destination, write_text
from fitline.output.report import Report, report_html
from fitline.results.base import Result
from fitline.results.fit import Fit

T = TypeVar("T")


def write_report(model: Result, path: Destination) -> None:
    charts = model._charts
    shown = [charts.evidence(finding) for finding in model.check().findings]
    beside_findings = {evidence.key for evidence in shown}
    request = model.request
    report = Report(
        summary=model.to_dict(),
        sentences=(isinstance(model, Fit) and _if_possible(model.interpret)) or {},
        evidence=[evidence.chart for evidence in shown],
        charts={key: chart for key, chart in charts.usual().items() if key not in beside_findings},
        lacking=charts.lacking,
        arithmetic=_if_possible(lambda: model.explain().to_html()),
        command=request.command() if request.path else None,
        call=request.call(),
    )
    write_text(path, report_html(report))


def _if_possible(section: Callable[[], T]) -> T | None:
    """An optional section, or None for a model that refuses it."""
    with suppress(FitlineError):
        return section()
    return None

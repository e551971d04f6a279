"""Gathers what a model's report shows."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from fitline.exceptions import FitlineError
from fitline.output.files import Destination, write_text
from fitline.output.report import Report, report_html
from fitline.results.base import Result
from fitline.results.charts import charts, evidence, lacking
from fitline.results.fit import Fit

T = TypeVar("T")


def write_report(model: Result, path: Destination) -> None:
    shown = evidence(model)
    beside_findings = {name for name, _ in shown}
    request = model.request
    report = Report(
        summary=model.to_dict(),
        sentences=(isinstance(model, Fit) and _if_possible(model.interpret)) or {},
        evidence=[chart for _, chart in shown],
        charts={name: c for name, c in charts(model).items() if name not in beside_findings},
        lacking=lacking(model),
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

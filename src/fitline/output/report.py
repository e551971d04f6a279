"""The report: one HTML page with its pictures inside, no script, and nothing to fetch."""

import re
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata, resources

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape

from fitline.checkup import status
from fitline.checkup.checklist import heading_of
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.verdict import UNTESTED, layout
from fitline.output import summary
from fitline.output.plots.style import PANEL, Chart, data_uri
from fitline.output.repairs import repair_html
from fitline.text import number, printable

MOST_SENTENCES = 40
LARGEST_PAGE = 2_000_000  # bytes

_PROTECTED = {
    status.PREDICTIONS: "Predictions",
    status.COEFFICIENTS: "Coefficients",
    status.UNCERTAINTY: "Uncertainty",
}
# A sign and a word, so that colour is never the only cue.
_STATUSES = {
    status.FOUND: ("▲", "problem found"),
    status.PASSED: ("✓", "nothing found"),
    status.TOO_FEW_ROWS: ("?", "too few rows"),
    status.NOT_APPLICABLE: ("–", "not checked"),
    status.UNTESTABLE: ("?", "cannot be tested"),
}


@dataclass(frozen=True)
class Report:
    summary: summary.Summary  # the model's to_dict()
    sentences: dict[str, str]
    evidence: list[Chart | None]  # for each finding
    charts: dict[ChartKey, Chart]  # the others
    lacking: str  # why some plots are missing
    arithmetic: str | None  # as HTML
    command: str | None
    call: str


def report_html(report: Report) -> str:
    """A page that would be too large gets coarser pictures, and loses the arithmetic."""
    page = _page(report, dpi=160)
    if len(page.encode()) < LARGEST_PAGE:
        return page
    return _page(replace(report, arithmetic=None), dpi=80)


def _page(report: Report, dpi: int) -> str:
    found = report.summary
    shown = zip(found["findings"], report.evidence, strict=True)
    groups = {
        title: [check for check in found["checks"] if protected in check["protects"]]
        for protected, title in _PROTECTED.items()
    }
    gallery = dict(report.charts)
    coefficient_chart = gallery.pop(ChartKey(View.COEFFICIENTS), None)
    return _template().render(
        coefficient_chart=coefficient_chart,
        gallery=list(gallery.values()),
        report=report,
        summary=found,
        verdict=layout(found),
        repair=Markup(repair_html(found["repair_log"]) if "repair_log" in found else ""),
        settings=summary.setting_lines(found),
        coefficients=summary.coefficient_rows(found),
        sentences=list(report.sentences.values())[:MOST_SENTENCES],
        measures=[measure for line in summary.fit_lines(found) for measure in line],
        instruments=summary.instrument_rows(found),
        findings=sorted(shown, key=lambda pair: pair[0]["allowed_for"]),
        assumptions={title: checks for title, checks in groups.items() if checks},
        arithmetic=Markup(report.arithmetic or ""),
        dpi=dpi,
    )


def _prose(text: str) -> Markup:
    """Escaped text, with the names between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"prose": _prose, "number": number, "data_uri": data_uri}
    folder = resources.files("fitline.output")
    constants = {
        "stylesheet": Markup(folder.joinpath("report.css").read_text("utf-8")),
        "heading_of": heading_of,
        "untested": UNTESTED,
        "statuses": _STATUSES,
        "panel_width": PANEL[0],
        "version": metadata.version("fitline"),
    }
    return environment.from_string(folder.joinpath("report.html").read_text("utf-8"), constants)

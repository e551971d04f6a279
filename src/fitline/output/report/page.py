"""The report: one HTML page with its pictures inside, no script, and nothing to fetch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata, resources
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template
from markupsafe import Markup

from fitline.checkup.checklist import heading_of
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.verdict import UNTESTED, layout
from fitline.display import prose_html
from fitline.output.coefficients import Summary, term_rows
from fitline.output.measures import fit_lines, instrument_rows
from fitline.output.plots.style import PANEL, Chart, data_uri
from fitline.output.repairs import repair_items, repair_opening
from fitline.output.report import sections
from fitline.output.report.tables import page_table
from fitline.output.summary import selection_rows, setting_lines
from fitline.text import printable, significant

MOST_SENTENCES = 20
LARGEST_PAGE = 2_000_000  # bytes
_OF_COEFFICIENTS = (View.EVENT_STUDY, View.COEFFICIENTS)


@dataclass(frozen=True)
class Report:
    summary: Summary  # the model's to_dict()
    sentences: list[str]
    further: Mapping[str, Any]  # results of the model's methods, by their headings
    evidence: list[Chart | None]  # for each finding
    effects: list[Chart]  # of curves and interactions
    actual: Chart | None  # the response against its prediction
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
    found, charts = report.summary, report.charts
    shown = zip(found["findings"], report.evidence, strict=True)
    findings = sorted(shown, key=lambda pair: pair[0]["allowed_for"])
    results = [charts[key] for key in charts if key.view in _OF_COEFFICIENTS]
    gallery = [charts[key] for key in charts if key.view not in _OF_COEFFICIENTS]
    terms, remark = sections.listing(found)
    further = [sections.section_of(*named) for named in report.further.items()]
    is_read_out = any(line in report.sentences for part in further for line in part.lines)
    return _template().render(
        report=report,
        summary=found,
        verdict=layout(found),
        rejection=sections.unreported_rejection(found),
        settings=setting_lines(found),
        coefficients=term_rows(found, terms, full=True),
        remark=remark,
        sentences=[] if is_read_out else report.sentences[:MOST_SENTENCES],
        results=[*results, *report.effects],
        gallery=[report.actual, *gallery] if report.actual else gallery,
        measures=[measure for line in fit_lines(found) for measure in line],
        instruments=instrument_rows(found),
        selection=selection_rows(found),
        further=further,
        findings=findings,
        checks=sections.check_groups(found, [finding["kind"] for finding, _ in findings]),
        arithmetic=Markup(report.arithmetic or ""),
        dpi=dpi,
    )


def _prose(text: str) -> Markup:
    """Escaped text, with the names between backticks set as code, and 1e-05 kept on one line."""
    return Markup(
        re.sub(r"(?<= )[\d.]+e-\d+", r'<span class="whole">\g<0></span>', prose_html(text))
    )


def _resource(name: str) -> str:
    return resources.files("fitline.output.report").joinpath(name).read_text("utf-8")


@cache
def environment() -> Environment:
    """For any page. Its templates can extend "base.html", and escape all that they are given."""
    made = Environment(
        loader=FunctionLoader(_resource),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    made.filters |= {"prose": _prose, "significant": significant, "data_uri": data_uri}
    made.globals["table"] = lambda *args, **options: Markup(page_table(*args, **options))
    return made


@cache
def _template() -> Template:
    constants = {
        "heading_of": heading_of,
        "repair_opening": repair_opening,
        "repair_items": repair_items,
        "untested": UNTESTED,
        "panel_width": PANEL[0],
        "version": metadata.version("fitline"),
    }
    return environment().get_template("report.html", globals=constants)

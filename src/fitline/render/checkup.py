"""The check-up's verdict, from a model's `to_dict()`, as text and as HTML."""

from html import escape
from typing import Any

from fitline.render.text import paragraph, printable

UNTESTED = "Residuals cannot show whether something left out biases the coefficients."


def _findings(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that need action come first."""
    return sorted(summary["findings"], key=lambda finding: finding["allowed_for"])


def _caveat(summary: dict[str, Any]) -> str:
    return UNTESTED if any(check["status"] == "untestable" for check in summary["checks"]) else ""


def checkup_text(summary: dict[str, Any]) -> str:
    if not summary["verdict"]:
        return ""
    lines = [paragraph(f"Check-up: {summary['verdict']}")]
    for finding in _findings(summary):
        lines.append(paragraph(f"{finding['message']} {finding['advice']}", "- "))
        lines.append(f"    {printable(finding['remedy'])}")  # on one line, to be copied
    return "\n".join(filter(None, [*lines, _caveat(summary)]))


def checkup_html(summary: dict[str, Any]) -> str:
    if not summary["verdict"]:
        return ""
    items = "".join(
        f"<li>{escape(finding['message'])} {escape(finding['advice'])}"
        f"<pre><code>{escape(finding['remedy'])}</code></pre></li>"
        for finding in _findings(summary)
    )
    return (
        f"<p><strong>Check-up:</strong> {escape(summary['verdict'])}</p>"
        f"{f'<ul>{items}</ul>' if items else ''}<p>{_caveat(summary)}</p>"
    )

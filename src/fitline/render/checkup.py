"""The check-up's verdict, from a model's `to_dict()`, as text and as HTML."""

from html import escape
from typing import Any

from fitline.diagnostics.findings import KEEP_ERRORS, UNTESTABLE
from fitline.render.text import paragraph, printable

UNTESTED = "Residuals cannot show whether something left out biases the coefficients."


def _entries(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The words of each finding and what to run, if anything. Those that need action come first."""
    return [
        (finding["message"], "")
        if finding["advice"] == KEEP_ERRORS
        else (f"{finding['message']} {finding['advice']}", finding["remedy"])
        for finding in sorted(summary["findings"], key=lambda finding: finding["allowed_for"])
    ]


def _caveat(summary: dict[str, Any]) -> str:
    return UNTESTED * any(check["status"] == UNTESTABLE for check in summary["checks"])


def checkup_text(summary: dict[str, Any]) -> str:
    if not summary["verdict"]:
        return ""
    lines = [paragraph(f"Check-up: {summary['verdict']}")]
    for words, remedy in _entries(summary):
        # The remedy stays on one line, to be copied.
        lines += [paragraph(words, "- "), remedy and f"    {printable(remedy)}"]
    return "\n".join(filter(None, [*lines, _caveat(summary)]))


def checkup_html(summary: dict[str, Any]) -> str:
    if not summary["verdict"]:
        return ""
    items = "".join(
        f"<li>{escape(words)}{remedy and f'<pre><code>{escape(remedy)}</code></pre>'}</li>"
        for words, remedy in _entries(summary)
    )
    return (
        f"<p><strong>Check-up:</strong> {escape(summary['verdict'])}</p>"
        f"{items and f'<ul>{items}</ul>'}<p>{_caveat(summary)}</p>"
    )

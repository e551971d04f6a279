"""A check-up as text and as HTML, from its plain data."""

from html import escape
from typing import Any

from fitline.checkup.status import UNTESTABLE
from fitline.text import paragraph, printable

UNTESTED = "Residuals cannot show whether something left out biases the coefficients."


def checkup_text(checkup: dict[str, Any]) -> str:
    if not checkup["verdict"]:
        return ""
    lines = [paragraph(f"Check-up: {checkup['verdict']}")]
    for finding in _urgent_first(checkup["findings"]):
        words, remedy = _words_and_remedy(finding)
        lines.append(paragraph(words, "- "))
        if remedy:
            lines.append(f"    {printable(remedy)}")  # on one line, to be copied
    if caveat := _caveat(checkup):
        lines.append(caveat)
    return "\n".join(lines)


def checkup_html(checkup: dict[str, Any]) -> str:
    if not checkup["verdict"]:
        return ""
    html = f"<p><strong>Check-up:</strong> {_escaped(checkup['verdict'])}</p>"
    if findings := _urgent_first(checkup["findings"]):
        items = "".join(f"<li>{finding_html(finding)}</li>" for finding in findings)
        html += f"<ul>{items}</ul>"
    return f"{html}<p>{_caveat(checkup)}</p>"


def finding_html(finding: dict[str, Any]) -> str:
    words, remedy = map(_escaped, _words_and_remedy(finding))
    return f"{words}<pre><code>{remedy}</code></pre>" if remedy else words


def _urgent_first(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that the standard errors already allow for come last."""
    return sorted(findings, key=lambda finding: finding["allowed_for"])


def _words_and_remedy(finding: dict[str, Any]) -> tuple[str, str]:
    if finding["keep_fit"]:
        return finding["message"], ""
    return f"{finding['message']} {finding['advice']}", finding["remedy"] or ""


def _caveat(checkup: dict[str, Any]) -> str:
    untestable = any(check["status"] == UNTESTABLE for check in checkup["checks"])
    return UNTESTED if untestable else ""


def _escaped(text: str) -> str:
    return escape(printable(text))

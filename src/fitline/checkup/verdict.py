"""The check-up's verdict in words, from its plain data. It is also `str(fit.check())`."""

from typing import Any

from fitline.checkup.findings import KEEP_ERRORS, UNTESTABLE
from fitline.text import paragraph, printable

UNTESTED = "Residuals cannot show whether something left out biases the coefficients."


def entries(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The words of each finding and what to run, if anything. Those that need action come first."""
    return [
        (finding["message"], "")
        if finding["advice"] == KEEP_ERRORS
        else (f"{finding['message']} {finding['advice']}", finding["remedy"] or "")
        for finding in sorted(summary["findings"], key=lambda finding: finding["allowed_for"])
    ]


def caveat(summary: dict[str, Any]) -> str:
    return UNTESTED * any(check["status"] == UNTESTABLE for check in summary["checks"])


def checkup_text(summary: dict[str, Any]) -> str:
    if not summary["verdict"]:
        return ""
    lines = [paragraph(f"Check-up: {summary['verdict']}")]
    for words, remedy in entries(summary):
        # The remedy stays on one line, to be copied.
        lines += [paragraph(words, "- "), remedy and f"    {printable(remedy)}"]
    return "\n".join(filter(None, [*lines, caveat(summary)]))

"""A check-up as text and as HTML, from its plain data."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from fitline.checkup.status import UNTESTABLE
from fitline.display import html_text, prose_html
from fitline.text import paragraph, printable

if TYPE_CHECKING:
    from fitline.checkup.findings import Finding

NOTHING = "Nothing found."
UNTESTED = "Residuals cannot show whether something left out biases the coefficients."


def led_by(findings: Sequence["Finding"], *remarks: str) -> str:
    """The verdict: the first finding's message, and then any remarks on the check-up's reach."""
    return " ".join(filter(None, [findings[0].message if findings else NOTHING, *remarks]))


def prefaced(words: str, finding: "Finding") -> "Finding":
    """The finding, with words that say which fit its figures come from."""
    return replace(finding, message=f"{words}, {finding.message[0].lower()}{finding.message[1:]}")


def urgent_first(findings: Sequence["Finding"]) -> list["Finding"]:
    """In order of cause, but those that the standard errors already allow for come last."""
    return sorted(findings, key=lambda finding: finding.allowed_for)


class VerdictLayout(NamedTuple):
    """A check-up as every medium shows it."""

    lead: str  # the cause that matters most, and the words of its next step
    remedy: str
    others: list[str]  # a line for each of the other findings
    remarks: str


def layout(checkup: dict[str, Any]) -> VerdictLayout:
    findings = sorted(checkup["findings"], key=lambda finding: finding["allowed_for"])
    if not findings:
        return VerdictLayout(checkup["verdict"], "", [], "")
    first, *others = findings
    remarks = checkup["verdict"].removeprefix(first["message"]).strip()
    return VerdictLayout(*_words_and_remedy(first), [_line(finding) for finding in others], remarks)


def checkup_text(checkup: dict[str, Any]) -> str:
    if not checkup["verdict"]:
        return ""
    lead, remedy, others, remarks = layout(checkup)
    lines = [paragraph(f"Check-up: {lead}")]
    if remedy:
        lines.append(f"    {printable(remedy)}")  # on one line, to be copied
    if others:
        lines += ["Also:", *(paragraph(line, "- ") for line in others)]
    lines += [paragraph(words) for words in (remarks, _caveat(checkup)) if words]
    return "\n".join(lines)


def checkup_html(checkup: dict[str, Any]) -> str:
    if not checkup["verdict"]:
        return ""
    lead, remedy, others, remarks = layout(checkup)
    html = f"<p><strong>Check-up:</strong> {prose_html(lead)}</p>"
    if remedy:
        html += f"<pre><code>{html_text(remedy)}</code></pre>"
    if others:
        html += f"<p>Also:</p><ul>{''.join(f'<li>{prose_html(line)}</li>' for line in others)}</ul>"
    return f"{html}<p>{prose_html(f'{remarks} {_caveat(checkup)}'.strip())}</p>"


def finding_html(finding: dict[str, Any]) -> str:
    words, remedy = _words_and_remedy(finding)
    return prose_html(words) + (f"<pre><code>{html_text(remedy)}</code></pre>" if remedy else "")


def _line(finding: dict[str, Any]) -> str:
    """The message's first sentence. A full stop between backticks belongs to a name."""
    sentence = re.match(r"(?:`[^`]*`|.)*?(?:\.(?= )|$)", finding["message"], re.DOTALL)
    line = sentence[0] if sentence else finding["message"]
    return f"{line} The standard errors allow for this." if finding["allowed_for"] else line


def _words_and_remedy(finding: dict[str, Any]) -> tuple[str, str]:
    if finding["keep_fit"]:
        return finding["message"], ""
    return f"{finding['message']} {finding['advice']}".strip(), finding["remedy"] or ""


def _caveat(checkup: dict[str, Any]) -> str:
    untestable = any(check["status"] == UNTESTABLE for check in checkup["checks"])
    return UNTESTED if untestable else ""

from typing import Any


def checkup_text(summary: dict[str, Any]) -> str:
    return ""


def checkup_html(summary: dict[str, Any]) -> str:
    return ""

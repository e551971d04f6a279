"""Numbers and rows as they read best inside a sentence."""

import math

from fitline.design.screen import name_rows
from fitline.engine.states import RowSet


def figure(value: float, digits: int = 2) -> str:
    """At least `digits` significant digits, with no exponent unless it is huge or tiny."""
    if 10**digits <= abs(float(f"{value:.{digits}g}")) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def figures_apart(first: float, second: float) -> tuple[str, str]:
    """Both, with enough digits to show how they differ."""
    gap = abs(first - second) / (max(abs(first), abs(second)) or 1)
    digits = min(2 + int(-math.log10(gap) + 0.5), 6) if gap > 0 else 3
    return figure(first, digits), figure(second, digits)


def percent(share: float) -> str:
    return "over 99%" if share >= 0.995 else f"{share:.0%}"


def chance(p: float) -> str:
    return "p < 1e-12" if p < 1e-12 else f"p = {min(p, 1):.1g}"


def named_rows(numbers: list[int]) -> str:
    return name_rows(RowSet(len(numbers), tuple(numbers)))


def check_rows(numbers: list[int]) -> str:
    those, them = ("that row", "it") if len(numbers) == 1 else ("those rows", "them")
    return f"Check {those} for mistakes, and compare the fit without {them}:"

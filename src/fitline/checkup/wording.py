"""Words and remedies that several checks share."""

from typing import NamedTuple

from fitline.checkup.context import CheckContext
from fitline.design.screen import name_rows
from fitline.engine.states import RowSet

MOST_TERMS = 20  # named in a finding


class Remedy(NamedTuple):
    advice: str  # what the call does, in words that lead up to it
    call: str | None = None
    keeps_fit: bool = False


def keep_errors(context: CheckContext) -> Remedy:
    """The remedy that is the fit as it stands."""
    return Remedy("Keep these errors:", context.request.remedy(), keeps_fit=True)


def named_rows(numbers: list[int]) -> str:
    return name_rows(RowSet(len(numbers), tuple(numbers)))


def check_rows(numbers: list[int]) -> str:
    those, them = ("that row", "it") if len(numbers) == 1 else ("those rows", "them")
    return f"Check {those} for mistakes, and compare the fit without {them}:"

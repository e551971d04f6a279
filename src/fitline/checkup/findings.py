"""What a check-up returns: findings, and the status of every check."""

# ruff: noqa: RUF009 (each call of _fresh_list makes a descriptor, not a shared default)

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from fitline.checkup import status
from fitline.checkup.verdict import checkup_html, checkup_text, finding_html
from fitline.display import prose_html
from fitline.text import for_terminal, plain_division, printable

_STATUS_WORDS = {
    status.FOUND: "▲ problem found",
    status.PASSED: "✓ nothing found",
    status.TOO_FEW_ROWS: "? too few rows",
    status.NOT_APPLICABLE: "– not checked",
    status.UNTESTABLE: "? cannot be tested",
}


class _FreshList:
    """A field that is kept as a tuple and read as a new list, so no caller can change it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, record: object, owner: type) -> Iterable[Any]:
        # A dataclass takes the field's default from what the class itself gives.
        return () if record is None else list(vars(record)[self.name])

    def __set__(self, record: object, values: Iterable[Any]) -> None:
        vars(record)[self.name] = tuple(values)


def _fresh_list() -> Any:
    return _FreshList()


@dataclass(frozen=True)
class Shift:
    """A coefficient with and without the rows of an influence finding."""

    term: str
    with_rows: float
    without_rows: float


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One problem that is both clear and large enough to matter."""

    kind: str  # that of the check which found it
    rows: list[int] = _fresh_list()  # counted from 1 in the user's table
    terms: list[str] = _fresh_list()
    message: str  # what is wrong, how large it is and what it harms
    remedy: str | None = None  # runs as printed: a call in Python, a command on the command line
    advice: str = ""  # what the remedy does, in words that lead up to it
    evidence: str = ""  # the test and its p-value
    size: float = float("nan")  # the effect, on the scale that `measure` names
    measure: str = ""
    harms: list[str] = _fresh_list()
    allowed_for: bool = False  # whether the fit's own standard errors already allow for it
    shifts: list[Shift] = _fresh_list()
    keep_fit: bool = False  # whether the remedy is the fit as it stands

    def __repr__(self) -> str:
        return for_terminal(printable(f"<Finding {self.kind}: {self.message}>"))

    def _repr_html_(self) -> str:
        return plain_division(finding_html(asdict(self)))


@dataclass(frozen=True)
class Check:
    """One assumption and what the data say about it."""

    kind: str
    title: str  # the assumption, such as "Equal spread"
    status: str
    detail: str  # the status in a few plain words
    protects: list[str] = _fresh_list()

    def __repr__(self) -> str:
        return for_terminal(printable(f"<Check {self.kind}: {self.status} ({self.detail})>"))


@dataclass(frozen=True)
class Checkup:
    """The verdict on a fit."""

    findings: list[Finding] = _fresh_list()
    checks: list[Check] = _fresh_list()
    verdict: str = ""  # one or two sentences that sum it up

    def to_dict(self) -> dict[str, Any]:
        """Plain data under the keys `verdict`, `findings` and `checks`."""
        return asdict(self)

    def __repr__(self) -> str:
        return for_terminal(checkup_text(self.to_dict()))

    def _repr_html_(self) -> str:
        """The verdict, and then each check with its status."""
        rows = "".join(map(_check_row, self.checks))
        head = "".join(
            f'<th style="text-align:left">{word}</th>' for word in ("assumption", "check")
        )
        table = (
            f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>" if rows else ""
        )
        return plain_division(checkup_html(self.to_dict()) + table)


def _check_row(check: Check) -> str:
    words = _STATUS_WORDS.get(check.status, check.status)
    says_why = check.status not in (status.FOUND, status.PASSED)
    cells = check.title, f"{words}: {check.detail}" if says_why else words
    return "<tr>{}</tr>".format(
        "".join(f'<td style="text-align:left">{prose_html(cell)}</td>' for cell in cells)
    )

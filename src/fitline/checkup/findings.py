"""What a check-up returns: findings, and the status of every check."""

from dataclasses import asdict, dataclass, field
from typing import Any

KINDS = (
    "influence",
    "curvature",
    "unequal_variance",
    "autocorrelation",
    "clustering",
    "non_normal",
    "collinearity",
    "few_clusters",
    "weak_instruments",
)

# What a problem harms, and so what its check protects.
PREDICTIONS, COEFFICIENTS, UNCERTAINTY = "predictions", "coefficients", "uncertainty"

# The status of a check.
FOUND = "found"
PASSED = "passed"
TOO_FEW_ROWS = "too_few_rows"
NOT_APPLICABLE = "not_applicable"
UNTESTABLE = "untestable"

KEEP_ERRORS = "Keep these errors:"  # the advice when the remedy is the fit as it stands


@dataclass(frozen=True)
class Shift:
    """A coefficient with and without the rows of an influence finding."""

    term: str
    with_rows: float
    without_rows: float


@dataclass(frozen=True)
class Finding:
    """One problem that is both clear and large enough to matter."""

    kind: str  # one of KINDS
    rows: list[int]  # counted from 1 in the user's table
    terms: list[str]
    message: str  # what is wrong, how large it is and what it harms
    remedy: str | None  # runs as printed: a call in Python, a command on the command line
    advice: str = ""  # what the remedy does, in words that lead up to it
    evidence: str = ""  # the test and its p-value
    size: float = float("nan")  # the effect, on the scale that `measure` names
    measure: str = ""
    harms: list[str] = field(default_factory=list)
    allowed_for: bool = False  # whether the fit's own standard errors already allow for it
    shifts: list[Shift] = field(default_factory=list)


@dataclass(frozen=True)
class Check:
    """One assumption and what the data say about it."""

    kind: str  # one of KINDS, or "exogeneity"
    title: str  # the assumption, such as "Equal spread"
    status: str
    detail: str  # the status in a few plain words
    protects: list[str]


@dataclass(frozen=True)
class Checkup:
    """The verdict on a fit."""

    findings: list[Finding]
    checks: list[Check] = field(default_factory=list)
    verdict: str = ""  # one or two sentences that sum it up

    def to_dict(self) -> dict[str, Any]:
        """Plain data under the keys `verdict`, `findings` and `checks`."""
        return asdict(self)

    def __str__(self) -> str:
        from fitline.checkup.verdict import checkup_text

        return checkup_text(self.to_dict())

"""What a check-up returns."""

from dataclasses import asdict, dataclass
from typing import Any

KINDS = (
    "influence",
    "curvature",
    "unequal_variance",
    "autocorrelation",
    "clustering",
    "non_normal",
    "collinearity",
    "weak_instruments",
)


@dataclass(frozen=True)
class Finding:
    kind: str
    rows: list[int]
    terms: list[str]
    message: str
    remedy: str


@dataclass(frozen=True)
class Checkup:
    findings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        return {"findings": [asdict(finding) for finding in self.findings]}

"""The saved check-up. Its kinds are plain text, so that a new check changes nothing here."""

from msgspec.structs import asdict

from fitline.checkup.findings import Check, Checkup, Finding, Shift
from fitline.request.repairs import RepairLog, RepairStep
from fitline.saving.record import Count, Number, Record


class SavedShift(Record):
    term: str
    with_rows: float
    without_rows: float


class SavedFinding(Record):
    kind: str
    rows: list[Count]
    terms: list[str]
    message: str
    remedy: str | None
    advice: str
    evidence: str
    size: Number
    measure: str
    harms: list[str]
    allowed_for: bool
    shifts: list[SavedShift]
    keep_fit: bool

    @classmethod
    def of(cls, finding: Finding) -> "SavedFinding":
        return cls(
            kind=finding.kind,
            rows=list(finding.rows),
            terms=list(finding.terms),
            message=finding.message,
            remedy=finding.remedy and str(finding.remedy),
            advice=finding.advice,
            evidence=finding.evidence,
            size=finding.size,
            measure=finding.measure,
            harms=list(finding.harms),
            allowed_for=finding.allowed_for,
            keep_fit=finding.keep_fit,
            shifts=[SavedShift(s.term, s.with_rows, s.without_rows) for s in finding.shifts],
        )

    def restored(self) -> Finding:
        return Finding(
            kind=self.kind,
            rows=self.rows,
            terms=self.terms,
            message=self.message,
            remedy=self.remedy,
            advice=self.advice,
            evidence=self.evidence,
            size=self.size,
            measure=self.measure,
            harms=self.harms,
            allowed_for=self.allowed_for,
            keep_fit=self.keep_fit,
            shifts=[Shift(s.term, s.with_rows, s.without_rows) for s in self.shifts],
        )


class SavedCheck(Record):
    kind: str
    title: str
    status: str
    detail: str
    protects: list[str]

    @classmethod
    def of(cls, check: Check) -> "SavedCheck":
        return cls(check.kind, check.title, check.status, check.detail, list(check.protects))

    def restored(self) -> Check:
        return Check(
            kind=self.kind,
            title=self.title,
            status=self.status,
            detail=self.detail,
            protects=self.protects,
        )


class SavedCheckup(Record):
    findings: list[SavedFinding]
    checks: list[SavedCheck]
    verdict: str

    @classmethod
    def of(cls, checkup: Checkup) -> "SavedCheckup":
        return cls(
            findings=[SavedFinding.of(finding) for finding in checkup.findings],
            checks=[SavedCheck.of(check) for check in checkup.checks],
            verdict=checkup.verdict,
        )

    def restored(self) -> Checkup:
        return Checkup(
            findings=[finding.restored() for finding in self.findings],
            checks=[check.restored() for check in self.checks],
            verdict=self.verdict,
        )


class SavedRepairStep(Record):
    kind: str
    message: str
    remedy: str
    coef_before: dict[str, float]
    coef_after: dict[str, float]
    held_out_before: float | None
    held_out_after: float | None
    rescaled: bool


class SavedRepairLog(Record):
    steps: tuple[SavedRepairStep, ...]
    left: tuple[str, ...]
    units: str
    folds: str

    @classmethod
    def of(cls, log: RepairLog) -> "SavedRepairLog":
        steps = tuple(SavedRepairStep(**vars(step)) for step in log.steps)
        return cls(steps, log.left, log.units, log.folds)

    def restored(self) -> RepairLog:
        steps = tuple(RepairStep(**asdict(step)) for step in self.steps)
        return RepairLog(steps, self.left, self.units, self.folds)

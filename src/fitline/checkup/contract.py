"""What a check supplies, so that the runner, the report and the command never name one.

The checks run in order of cause. Each is given a `CheckState` and returns an `Outcome`, which may
hold an auxiliary fit in which its finding is cured. Later checks look at that fit, so a cause is
reported and its symptoms are not.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.context import CheckContext
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, Plot
from fitline.checkup.sampling import CheckSample, sample_rows
from fitline.checkup.status import NOT_APPLICABLE, TOO_FEW_ROWS
from fitline.estimators.contract import Feature
from fitline.lazy import lazy

# Residual degrees of freedom.
FEWEST_DF = 3  # for one row to be judged against the others
PATTERNS_FROM = 8
FEW_DF = 100  # below this a check can miss a problem of moderate size


class Skipped(NamedTuple):
    """Why a check did not run."""

    reason: str
    status: str = NOT_APPLICABLE


TOO_FEW = Skipped("too few rows to tell", TOO_FEW_ROWS)
WAITING = Skipped("an earlier finding would mimic it, and comes first")
EXPLAINED = Skipped("there are signs of it, but another finding would explain them")


class Outcome(NamedTuple):
    """What a check's test found. `Outcome()` is a pass."""

    finding: Finding | None = None
    cured: AuxiliaryFit | None = None  # replaces the state's, for the later checks
    untreated: AuxiliaryFit | None = None  # replaces both of the state's fits, to set rows aside
    explains: tuple[str, ...] = ()  # the kinds of earlier findings that were only its symptoms
    silences: tuple[str, ...] = ()  # the kinds of later checks, which would find its symptoms


@dataclass(frozen=True)
class _Start:
    """The pass over the rows, taken once and only if some check asks for it."""

    context: CheckContext

    @lazy
    def sample(self) -> CheckSample:
        return sample_rows(self.context)

    @lazy
    def fit(self) -> AuxiliaryFit:
        return AuxiliaryFit.of(self.context, self.sample)


@dataclass(frozen=True)
class CheckState:
    """The fit, and what the earlier checks have made of it."""

    _start: _Start
    findings: Mapping[str, Finding] = field(default_factory=dict)  # by kind
    skipped: Mapping[str, Skipped] = field(default_factory=dict)
    _untreated: AuxiliaryFit | None = None
    _cured: AuxiliaryFit | None = None

    @staticmethod
    def of(context: CheckContext) -> "CheckState":
        return CheckState(_Start(context))

    @property
    def context(self) -> CheckContext:
        return self._start.context

    @property
    def sample(self) -> CheckSample:
        return self._start.sample

    @property
    def untreated(self) -> AuxiliaryFit:
        """The user's formula on the sampled rows, less those set aside. Try remedies on this."""
        return self._untreated or self._start.fit

    @property
    def cured(self) -> AuxiliaryFit:
        """The same with every earlier finding cured. Run tests on this."""
        return self._cured or self.untreated

    def outcome_of(self, kind: str) -> Outcome | Skipped:
        """What a check that has run reported, without its auxiliary fits."""
        return self.skipped.get(kind) or Outcome(self.findings.get(kind))

    def after(self, kind: str, outcome: Outcome | Skipped) -> "CheckState":
        """The state once the check of this kind has had this outcome, in place of any before."""
        findings, skipped = dict(self.findings), dict(self.skipped)
        findings.pop(kind, None)
        skipped.pop(kind, None)
        untreated, cured = self._untreated, self._cured
        if isinstance(outcome, Skipped):
            skipped[kind] = outcome
        else:
            for symptom in outcome.explains:
                if findings.pop(symptom, None):
                    skipped[symptom] = EXPLAINED
            skipped |= {later: WAITING for later in outcome.silences if later != kind}
            if outcome.finding:
                findings[kind] = outcome.finding
            untreated = outcome.untreated or untreated
            cured = outcome.cured or outcome.untreated or cured
        return CheckState(self._start, findings, skipped, untreated, cured)


class AssumptionCheck(ABC):
    """One assumption: when it can be tested, the test, its words, its remedy and its plot."""

    kind: ClassVar[str]  # names it in findings, saved models and --fail-on
    heading: ClassVar[str]  # of a finding, such as "Unequal spread"
    assumption: ClassVar[str]  # what holds if it passes, such as "Equal spread"
    protects: ClassVar[tuple[str, ...]]
    testable: ClassVar[bool] = True
    uses_residuals: ClassVar[bool] = False  # whether it reads the state's auxiliary fits
    survives_penalty: ClassVar[bool] = False  # whether it harms a penalised fit too

    def concerns(self, context: CheckContext) -> bool:
        """Whether the fit makes this assumption at all. If not, the check is not even listed."""
        return True

    def why_not(self, state: CheckState) -> Skipped | None:
        """The reason that the test cannot run. Ask `estimate.supports`, not for an estimator."""
        return None

    @abstractmethod
    def test(self, state: CheckState) -> Outcome | Skipped:
        """A finding needs both a small p-value and an effect large enough to matter."""

    def reconsider(self, before: CheckState, final: CheckState) -> Outcome | Skipped | None:
        """Another outcome for a check that found something, if later findings explain it."""
        return None

    def title(self, context: CheckContext) -> str:
        """The assumption as this fit makes it."""
        return self.assumption

    def is_weak(self, context: CheckContext) -> bool:
        """Whether the test could pass over a problem of moderate size."""
        return False

    def charts(self, finding: Finding) -> list[ChartKey]:
        """The model's charts that show the finding, best first. The first that it has is used."""
        return []

    def plot(self, finding: Finding, context: CheckContext) -> Plot | None:
        """A plot of the check's own, for when none of `charts` serves."""
        return None


class ResidualCheck(AssumptionCheck):
    """A check that needs residuals like those of least squares."""

    uses_residuals = True
    suits_working_model: ClassVar[bool] = False  # whether Pearson's residuals serve as well

    def why_not(self, state: CheckState) -> Skipped | None:
        estimate = state.context.estimate
        if estimate.df_resid < FEWEST_DF:
            return TOO_FEW
        suited = self.suits_working_model and state.context.is_working_model
        if not suited and (reason := estimate.why_not(Feature.RESIDUAL_CHECKS)):
            return Skipped(reason)
        if estimate.exact:
            return Skipped("the fit leaves no residuals")
        return None


class PatternCheck(ResidualCheck):
    """A check for a pattern across the residuals, which takes more rows to show."""

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        if state.context.estimate.df_resid < PATTERNS_FROM:
            return TOO_FEW
        return None if state.untreated.df >= PATTERNS_FROM / 2 else TOO_FEW

    def is_weak(self, context: CheckContext) -> bool:
        return context.estimate.df_resid < FEW_DF

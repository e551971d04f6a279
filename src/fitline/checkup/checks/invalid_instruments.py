"""Looks for instruments that disagree with one another, so that some must be invalid."""

from fitline.checkup.checks.data.pictures import bars
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import (
    PATTERNS_FROM,
    TOO_FEW,
    AssumptionCheck,
    CheckState,
    Outcome,
    Skipped,
)
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.status import COEFFICIENTS
from fitline.checkup.wording import MOST_TERMS
from fitline.formula.terms import term_name
from fitline.inference.tests.overidentification import (
    disagreement,
    lone_estimates,
    overidentification_test,
    spare_instruments,
)
from fitline.wording import chance, figure, figures_apart

CLEAR_P = 0.002
LARGE_DISAGREEMENT = 0.1


class InvalidInstrumentsCheck(AssumptionCheck):
    kind = "invalid_instruments"
    heading = "Instruments that disagree"
    assumption = "The instruments agree with one another"
    protects = (COEFFICIENTS,)

    def concerns(self, context: CheckContext) -> bool:
        return bool(context.formula.instruments)

    def why_not(self, state: CheckState) -> Skipped | None:
        estimate = state.context.estimate
        if not spare_instruments(estimate):
            return Skipped("there is no spare instrument to compare with")
        if "weak_instruments" in state.findings:
            return Skipped("weak instruments cannot be compared")
        if estimate.exact:
            return Skipped("the fit leaves no residuals")
        return TOO_FEW if estimate.df_resid < PATTERNS_FROM else None

    def test(self, state: CheckState) -> Outcome | Skipped:
        context, estimate = state.context, state.context.estimate
        if not (size := disagreement(estimate)) >= LARGE_DISAGREEMENT:
            return Outcome()
        test = overidentification_test(estimate, context.request.options)
        if test.p != test.p:
            return Skipped("there are too few clusters or periods for so many instruments")
        if test.p >= CLEAR_P:
            return Outcome()
        message = "The instruments disagree"
        if alone := lone_estimates(estimate):
            low, *_, high = sorted(alone, key=alone.__getitem__)
            least, greatest = figures_apart(alone[low], alone[high])
            message += (
                f": the `{estimate.names[-1]}` coefficient is {least} with `{low}` alone, and "
                f"{greatest} with `{high}`"
            )
        finding = Finding(
            kind=self.kind,
            terms=[term_name(term) for term in context.formula.instruments][:MOST_TERMS],
            message=f"{message}. Either one of them affects the response by another route, or the "
            "effect differs among the rows that they move.",
            advice="The data cannot say which to trust. Compare the instruments one at a time, and "
            "keep those that you can defend.",
            evidence=f"over-identification F {figure(test.statistic)}, {chance(test.p)}",
            size=size,
            measure="disagreement",
            harms=[COEFFICIENTS],
        )
        return Outcome(finding)

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        if alone := lone_estimates(context.estimate):
            caption = "Valid instruments would all give about the same coefficient."
            return bars("Each instrument alone", context.estimate.names[-1], alone, caption)
        sizes = {"left unexplained": finding.size, "limit": LARGE_DISAGREEMENT}
        caption = "Valid instruments move the response only through the endogenous terms."
        return bars("The instruments' effect on the response", "share", sizes, caption)

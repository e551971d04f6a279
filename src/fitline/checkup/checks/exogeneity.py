"""The assumption that residuals cannot test. It is listed so that it never seems to have passed."""

from fitline.checkup.context import CheckContext
from fitline.checkup.contract import AssumptionCheck, CheckState, Skipped
from fitline.checkup.status import COEFFICIENTS, UNTESTABLE


class ExogeneityCheck(AssumptionCheck):
    kind = "exogeneity"
    heading = "Something left out"
    assumption = "Nothing left out moves with the predictors"
    protects = (COEFFICIENTS,)
    testable = False
    survives_penalty = True

    def title(self, context: CheckContext) -> str:
        if context.formula.instruments:
            return "Nothing left out moves with the instruments"
        return self.assumption

    def test(self, state: CheckState) -> Skipped:
        return Skipped("residuals cannot test this", UNTESTABLE)

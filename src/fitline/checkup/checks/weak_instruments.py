"""Looks for endogenous terms that the instruments can barely pin down."""

import numpy as np

from fitline.checkup.context import CheckContext
from fitline.checkup.contract import (
    AssumptionCheck,
    CheckState,
    Outcome,
)
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.status import COEFFICIENTS, UNCERTAINTY
from fitline.checkup.wording import MOST_TERMS
from fitline.formula.rewriting import reduced_form
from fitline.wording import figure, listed, quoted

WEAK_F = 10  # Staiger and Stock's rule of thumb


class WeakInstrumentsCheck(AssumptionCheck):
    kind = "weak_instruments"
    heading = "Weak instruments"
    assumption = "Strong instruments"
    protects = (COEFFICIENTS, UNCERTAINTY)

    def concerns(self, context: CheckContext) -> bool:
        return bool(context.formula.instruments)

    def test(self, state: CheckState) -> Outcome:
        """Judged under the fit's own errors. An F that they cannot give is no sign of strength."""
        context = state.context
        from fitline.inference.tests.instruments import instrument_strengths

        tests = instrument_strengths(context.estimate, context.request.options)
        measure = "first-stage F" if len(tests) == 1 else "conditional F"
        weak = {name: test.statistic for name, test in tests.items() if test.statistic < WEAK_F}
        untested = [name for name, test in tests.items() if np.isnan(test.statistic)]
        if not (weak or untested):
            return Outcome()
        least = min(weak.values(), default=np.nan)
        if weak:
            apart = "" if len(tests) == 1 else " apart from the other endogenous terms"
            message = (
                f"The instruments say little about {quoted(weak)}{apart} ({measure} "
                f"{figure(least)}, under {WEAK_F}). The estimate leans toward that of least "
                "squares, and its interval cannot be trusted."
            )
            evidence = listed(f"{figure(f)} for `{name}`" for name, f in weak.items())
        else:
            message = (
                f"The instruments' strength for {quoted(untested)} cannot be tested under these "
                "errors: there are too few clusters or periods for so many instruments, or an "
                "instrument rests on a single one. If they are weak, the interval cannot be "
                "trusted."
            )
            evidence = f"undefined for {quoted(untested)}"
        finding = Finding(
            kind=self.kind,
            terms=(list(weak) or untested)[:MOST_TERMS],
            message=message,
            advice="A test of the instruments in the reduced form is a valid test of no effect, "
            "however weak they are:",
            remedy=context.request.remedy(reduced_form(context.formula)),
            evidence=f"{measure} {evidence}",
            size=least,
            measure=measure,
            harms=[COEFFICIENTS, UNCERTAINTY],
        )
        return Outcome(finding)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.COEFFICIENTS)]

"""Looks for counts that vary more than classical Poisson errors assume."""

from scipy.special import ndtr

from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import CheckState, Outcome, PatternCheck, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.status import UNCERTAINTY
from fitline.estimators.contract import LOG
from fitline.wording import chance, figure

LARGE_DISPERSION = 1.44  # errors 20% too small


class OverdispersionCheck(PatternCheck):
    kind = "overdispersion"
    heading = "Counts that vary too much"
    assumption = "The variance equals the mean"
    protects = (UNCERTAINTY,)
    suits_working_model = True

    def concerns(self, context: CheckContext) -> bool:
        """Robust and clustered errors do not assume it."""
        estimator = context.estimate.estimator
        is_poisson = estimator.link is LOG and estimator.known_sigma is not None
        return is_poisson and context.covariance.kind == "classical"

    def test(self, state: CheckState) -> Outcome | Skipped:
        """Pearson's X² against its moments: a row of mean μ adds 2 + 1/μ to its variance."""
        context, rows = state.context, state.sample.rows
        pearson = (rows.response - rows.fitted) * rows.root / rows.fitted
        total, df = pearson @ pearson, (1 - rows.leverage).sum()
        # A row of tiny mean is nearly always zero, so its huge variance would only hide the rest.
        variance = (2 + 1 / (rows.root**2).clip(min=1 / len(rows))).sum()
        dispersion, p = float(total / df), float(ndtr((df - total) / variance**0.5))
        if not (p < ALPHA and dispersion >= LARGE_DISPERSION):
            return Outcome()
        finding = Finding(
            kind=self.kind,
            message=f"`{context.formula.response.text}` varies {figure(dispersion)} times as much "
            "as a Poisson count, so the classical errors are about "
            f"{figure(dispersion**0.5)} times too small.",
            advice="Use the default errors, which allow for it:",
            remedy=context.with_errors(),
            evidence=f"Pearson's X²: {chance(p)}",
            size=dispersion,
            measure="dispersion",
            harms=[UNCERTAINTY],
        )
        return Outcome(finding)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.RESIDUALS)]

"""Looks for neighbouring rows that are alike, in a table whose order is not known to be time."""

from fitline.checkup.checks.autocorrelation import LARGE_CORRELATION, lag_correlation
from fitline.checkup.checks.time.columns import (
    counter,
    date_in_order,
    sorted_by_response,
    why_alike,
)
from fitline.checkup.checks.time.series import why_no_order
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import CheckState, Outcome, PatternCheck, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.status import UNCERTAINTY
from fitline.wording import chance

LEVEL = 0.002
GROUPS = ("clustering", "omitted_variable")  # kinds that make neighbours alike


class RowOrderCheck(PatternCheck):
    kind = "row_order"
    heading = "Neighbouring rows are alike"
    assumption = "The order of the rows means nothing"
    protects = (UNCERTAINTY,)

    def concerns(self, context: CheckContext) -> bool:
        return not context.in_time

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        fit = state.cured
        if date := date_in_order(state):
            return Skipped(f"the rows are in order of `{date}`")
        if any(kind in state.findings for kind in GROUPS) or (
            state.context.clusters and fit.panels
        ):
            return Skipped("neighbouring rows share a group")
        reason = why_no_order(fit) or sorted_by_response(fit)
        return Skipped(reason) if reason else None

    def test(self, state: CheckState) -> Outcome | Skipped:
        if state.cured.exact:
            return Outcome()
        rho, p = lag_correlation(state.cured)
        if not (p / 2 < LEVEL and rho >= LARGE_CORRELATION):
            return Outcome()
        if reason := why_alike(state):
            return Skipped(reason)
        on_command_line = state.context.request.from_command_line
        time, cluster = ("--time", "--cluster") if on_command_line else ("time=", "cluster=")
        how = f"number the rows in a column, and name it with `{time}`"
        if name := counter(state):
            how = f"name `{name}` with `{time}`"
        finding = Finding(
            kind=self.kind,
            message=f"Neighbouring rows have similar residuals (correlation {rho:.2f}). If the "
            "order is one of time or place, the standard errors are probably too small.",
            advice=f"Is the order time? If so, {how}. If the rows come in groups, name them with "
            f"`{cluster}`. If they are merely sorted, ignore this.",
            evidence=f"lag-one correlation against its exact moments: {chance(p / 2)}",
            size=rho,
            measure="lag-one correlation",
            harms=[UNCERTAINTY],
        )
        return Outcome(finding)

    def charts(self, finding: Finding) -> list[ChartKey]:
        return [ChartKey(View.OPENING), ChartKey(View.ORDER)]

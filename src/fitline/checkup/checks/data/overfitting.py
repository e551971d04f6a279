"""Looks for a model with so many coefficients that it has learned the noise of its own rows."""

from typing import NamedTuple

import numpy as np

from fitline.checkup.checks.data.pictures import bars
from fitline.checkup.checks.data.symptoms import EVERY_PATTERN
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import FEWEST_DF, AssumptionCheck, CheckState, Outcome, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.sampling import SampledRows, sample_rows
from fitline.checkup.status import PREDICTIONS
from fitline.checkup.wording import MOST_TERMS, Remedy
from fitline.design.coding import CodedTerm
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE
from fitline.formula.rewriting import spelled_term, with_terms
from fitline.numerics.tails import f_p
from fitline.wording import counted, figure

ID_SHARE = 0.6  # levels for each row; matched pairs have 0.5
FEWEST_IDS = 10
FEWEST_COLUMNS = 8
CROWDED = 0.2  # coefficients for each row
SWAMPED = 0.4
MANY_IDLE = 25  # columns, of terms that show no effect
IDLE_P = 0.01
LARGE_RATIO = 1.5  # of the held-out mean squared error to the fitted one


class SquaredErrors(NamedTuple):
    """Mean squares, in units of σ²."""

    fitted: float
    held_out: float  # of each row's residual from the fit to the others, e/(1 - h)

    @staticmethod
    def of(rows: SampledRows) -> "SquaredErrors":
        free = rows.leverage < FULL_LEVERAGE
        held_out = rows.e[free] / (1 - rows.leverage[free])
        return SquaredErrors(float(np.mean(rows.e**2)), held_out @ held_out / max(free.sum(), 1))


class OverfittingCheck(AssumptionCheck):
    kind = "overfitting"
    heading = "Overfitting"
    assumption = "Enough rows for the coefficients"
    protects = (PREDICTIONS,)

    def test(self, state: CheckState) -> Outcome | Skipped:
        context, estimate = state.context, state.context.estimate
        if finding := self._ids(context):
            return Outcome(finding, silences=EVERY_PATTERN)
        k, n = len(estimate.names), estimate.sample.n
        if k < FEWEST_COLUMNS or k < CROWDED * n:
            return Outcome()
        if context.effects or not (context.plain or context.is_working_model):
            return Skipped("this fit has no formula for its held-out error")
        if estimate.df_resid < FEWEST_DF or estimate.exact:
            return Skipped("the fit leaves too few residuals")
        errors, idle = SquaredErrors.of(state.sample.rows), _idle_terms(estimate)
        ratio, wasted = errors.held_out / errors.fitted, sum(term.width for term in idle)
        # With few residuals, real effects look idle too.
        is_wasteful = wasted >= max(MANY_IDLE, CROWDED * n) and n >= 2 * MANY_IDLE
        if not (ratio >= LARGE_RATIO and (is_wasteful or _is_illusory(estimate, errors))):
            return Outcome()
        remedy = _remedy(context, idle)
        finding = Finding(
            kind=self.kind,
            terms=[term.name for term in idle][:MOST_TERMS],
            message=f"With {counted(k, 'coefficient')} for {counted(n, 'row')}, the model has "
            f"learned noise: its errors on rows that it has not seen are {figure(ratio**0.5)} "
            "times as large as its residuals.",
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"leave-one-out error; {counted(wasted, 'column')} in terms with p > {IDLE_P}",
            size=float(ratio**0.5),
            measure="held-out error over fitted error",
            harms=[PREDICTIONS],
        )
        return Outcome(finding, silences=EVERY_PATTERN)

    def _ids(self, context: CheckContext) -> Finding | None:
        levels, rows = context.estimate.design.levels, context.estimate.sample.n
        factors = [v for term in context.formula.terms for v in term if v.text in levels]
        factor = max(factors, key=lambda v: len(levels[v.text]), default=None)
        if factor is None or (count := len(levels[factor.text])) < max(FEWEST_IDS, ID_SHARE * rows):
            return None
        own = [spelled_term(term) for term in context.formula.terms if factor in term]
        return Finding(
            kind=self.kind,
            terms=[factor.text],
            message=f"`{factor.text}` has {count:,} levels in {rows:,} rows, like a column of ids. "
            "The model learns those rows by heart, so its fit says nothing about new ones.",
            advice="Leave it out:",
            remedy=context.request.remedy(with_terms(context.formula, [], own)),
            evidence=f"{figure(rows / count)} rows for each level",
            size=count / rows,
            measure="levels for each row",
            harms=[PREDICTIONS],
        )

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        estimate = context.estimate
        if finding.measure == "levels for each row":
            sizes = {"rows": float(estimate.sample.n), "coefficients": len(estimate.names)}
            caption = "A model needs several rows for each coefficient."
            return bars("Rows and coefficients", "count", sizes, caption)
        fitted, held_out = estimate.sigma * np.sqrt(SquaredErrors.of(sample_rows(context).rows))
        sizes = {"fitted rows": fitted, "held-out rows": held_out}
        caption = "Each held-out row is predicted by the fit to all the others."
        return bars("Errors on seen and unseen rows", "root mean square", sizes, caption)


def _is_illusory(estimate: Estimate, errors: SquaredErrors) -> bool:
    """Whether R² looks good, though the plain mean would predict better."""
    n = estimate.sample.n
    if not estimate.supports(Feature.R_SQUARED) or len(estimate.names) < SWAMPED * n:
        return False
    total = (estimate.solution.total_length / estimate.sigma) ** 2 / n
    if errors.fitted > total / 2 or errors.held_out < 1.3 * total:
        return False
    # One far row can do that too. So σ² must be near the total, or one curve must swing wildly.
    columns = {name for v in estimate.design.formula.predictors for name in v.columns()}
    return bool(total < 1.6 or (len(columns) == 1 and errors.held_out > 10 * total))


def _idle_terms(estimate: Estimate) -> list[CodedTerm]:
    """The terms whose classical F test shows no effect, widest first."""
    solution, idle = estimate.solution, []
    for term in estimate.design.terms:
        own = solution.bread_factor[np.isin(solution.columns, term.span)]
        if len(own):
            effects = solution.effects @ np.linalg.qr(own.T)[0] / estimate.sigma
            if f_p(np.mean(effects**2), len(own), estimate.df_resid) > IDLE_P:
                idle.append(term)
    return sorted(idle, key=lambda term: -term.width)


def _remedy(context: CheckContext, idle: list[CodedTerm]) -> Remedy:
    formula, levels = context.formula, context.estimate.design.levels
    if idle and 2 * idle[0].width >= len(context.estimate.names):
        widest = idle[0]
        is_factor = any(variable.text in levels for variable in widest.term)
        if is_factor and not any(set(widest.term) < set(term) for term in formula.terms):
            text = with_terms(formula, [], [spelled_term(widest.term)])
            advice = f"Pool the levels of `{widest.name}`, which shows no effect, or leave it out:"
            return Remedy(advice, context.request.remedy(text))
    if not context.plain:
        return Remedy("Use fewer terms.")
    advice = "Use fewer terms, or for predictions a penalty, which gives no p-values:"
    return Remedy(advice, context.request.remedy(method="lasso"))

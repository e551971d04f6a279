"""Looks among the unused columns for one that reverses a slope: Simpson's paradox."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import LEAST_ONE_MINUS_H, AuxiliaryFit
from fitline.checkup.checks.data.copies import is_derived, is_part_of, is_row_label
from fitline.checkup.checks.data.pictures import bars
from fitline.checkup.checks.data.symptoms import EVERY_PATTERN
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import CheckState, Outcome, PatternCheck, Skipped
from fitline.checkup.findings import Finding, Shift
from fitline.checkup.plots import CustomPlot
from fitline.checkup.status import COEFFICIENTS
from fitline.checkup.unused_columns import UnusedColumn
from fitline.estimators.contract import Feature
from fitline.formula.rewriting import with_terms
from fitline.formula.tokens import quote
from fitline.numerics.tails import f_p, t_p
from fitline.wording import chance, figure, percent

CLEAR_P = 0.001  # after Bonferroni's correction for the columns tried
SLOPE_P = 0.05  # with the column and without it
CLEAR_SLOPE_P = 0.02  # for at least one of the two
FAINT_T = 1  # of a pooled slope that groups may reverse, if theirs passes GROUPS_P
GROUPS_P = 1e-6
LEAST_PARTIAL_R2 = 0.1
MOST_GAPS = 0.05  # the share of rows in which a column may be missing
MOST_LEVELS = 30
MOST_CODES = 12  # whole numbers that may stand for levels
ROWS_PER_LEVEL = 4
ONE_ROW_SHARE = 0.4  # of what a column explains; more makes it a matter of one stray row
NEAR_COPY = 0.9  # the correlation with the response
TWIN = 0.98  # that with the predictor, at which the column measures the same thing again


class Addition(NamedTuple):
    """An unused column as a term of the formula."""

    column: UnusedColumn
    term: str
    columns: np.ndarray


class Reversal(NamedTuple):
    addition: Addition
    shift: Shift  # the slope as fitted, and with the addition
    partial_r2: float
    p: float
    gain: float  # in BIC, by which the columns compete


class OmittedVariableCheck(PatternCheck):
    kind = "omitted_variable"
    heading = "A column that reverses a slope"
    assumption = "No unused column reverses a slope"
    protects = (COEFFICIENTS,)
    suits_working_model = True

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state):
            return skipped
        context = state.context
        if context.formula.instruments:
            return Skipped("the instruments stand in for what is left out")
        if not (context.is_working_model or context.estimate.supports(Feature.SERIAL_CHECK)):
            return Skipped("another column cannot be whitened as this fit's were")
        reason = state.sample.unused.why_none
        return Skipped(reason) if reason else None

    def test(self, state: CheckState) -> Outcome:
        fit, context = state.untreated, state.context
        unused = state.sample.unused.at(fit.rows.numbers)
        slopes = Slopes(fit)
        if not len(slopes.clear):
            return Outcome()
        tried = (each for column in unused for each in _additions(column, context))
        found = filter(None, (slopes.reversed_by(each, len(unused)) for each in tried))
        ranked = sorted(found, key=lambda reversal: -reversal.gain)
        best = next((each for each in ranked if _is_new(each, fit, unused)), None)
        if best is None:
            return Outcome()
        name, shift = best.addition.column.name, best.shift
        finding = Finding(
            kind=self.kind,
            terms=[shift.term, name],
            message=f"The unused column `{name}` reverses a slope: the `{shift.term}` coefficient "
            f"is {figure(shift.with_rows)}, but about {figure(shift.without_rows)} among rows "
            f"with the same `{name}`.",
            advice=f"Only you know whether `{name}` belongs: it does if it affects both sides, "
            "and not if it is a result of either. Adding it changes the question:",
            remedy=context.request.remedy(with_terms(context.formula, [best.addition.term])),
            evidence=f"it explains {percent(best.partial_r2)} of what is left, {chance(best.p)}",
            size=best.partial_r2,
            measure="partial R²",
            harms=[COEFFICIENTS],
            shifts=[shift],
        )
        # Until it is settled, any pattern may be this column's, unless it only stands in for time.
        symptoms = tuple(kind for kind in EVERY_PATTERN if kind != "shared_trend")
        return Outcome(finding, silences=symptoms)

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        (shift,), name = finding.shifts, finding.terms[1]
        sizes = {"as fitted": shift.with_rows, f"with {name}": shift.without_rows}
        caption = f"The slope changes its sign when {name} is held fixed."
        return bars(f"The slope of {shift.term}", "coefficient", sizes, caption)


class Slopes:
    """The fit's slopes in the sampled rows, and what another term would do to them.

    If C is added with the coefficients δ, and A regresses C on X, then b becomes b - A δ.
    """

    def __init__(self, fit: AuxiliaryFit) -> None:
        estimate, z = fit.context.estimate, fit.rows.z[:, : fit.size]
        self.fit, self.estimate = fit, estimate
        places = _lone_slopes(fit.context)
        # Each row of `weights` gives one slope from a response.
        weights = estimate.solution.bread_factor[places] @ np.linalg.pinv(z @ z.T) @ z
        coef = estimate.solution.coef[places] / estimate.sigma + weights @ fit.rows.e[: fit.size]
        variances = np.einsum("ij,ij->i", weights, weights)
        dependence = np.array([fit.dependence(each * fit.e) for each in weights])
        t = coef / np.sqrt(variances * dependence * fit.rss / fit.df)
        clear = (np.abs(t) >= FAINT_T) & (coef * estimate.solution.coef[places] > 0)
        self.clear, self.weights = places[clear], weights[clear]
        self.coef, self.p = coef[clear], t_p(np.abs(t[clear]), fit.df)

    def reversed_by(self, addition: Addition, tries: int) -> Reversal | None:
        fit, estimate = self.fit, self.estimate
        weighted = fit.weighted(addition.columns)
        new = fit.unexplained(weighted)[:, : fit.size]
        sizes, axes = np.linalg.eigh(new @ new.T)
        kept = sizes > 1e-9 * np.square(weighted).sum()
        to_basis = (axes[:, kept] / np.sqrt(sizes[kept])).T
        basis, q = to_basis @ new, len(to_basis)
        effects, df = basis @ fit.e, fit.df - q
        explained = float(effects @ effects)
        if df < 4 or not LEAST_PARTIAL_R2 <= explained / fit.rss < 1 - 1e-9:
            return None
        variance, left = (fit.rss - explained) / df, fit.e - effects @ basis
        overlap = self.weights @ (to_basis @ weighted[:, : fit.size]).T
        after = self.coef - overlap @ effects
        if not (flipped := after * self.coef < 0).any():
            return None
        if np.square(effects @ basis).max() > ONE_ROW_SHARE * explained:
            return None
        weights = self.weights - overlap @ basis
        dependence = np.array([fit.dependence(each * left) for each in weights])
        t = np.abs(after) / np.sqrt(np.square(weights).sum(axis=1) * dependence * variance)
        slope_p = t_p(t, df)
        is_clear = np.maximum(self.p, slope_p) < SLOPE_P
        is_clear &= np.minimum(self.p, slope_p) < CLEAR_SLOPE_P
        if addition.column.kind == "text":
            is_clear |= slope_p < GROUPS_P
        # Leaving out a row moves a slope by its weight times its residual, over 1 - h.
        one_minus_h = np.maximum(1 - fit.leverage - np.square(basis).sum(axis=0), LEAST_ONE_MINUS_H)
        one_rows_part = (weights * (left / one_minus_h) / after[:, None]).max(axis=1)
        reverses = flipped & is_clear & (one_rows_part < 1)
        j = int(np.argmax(t * reverses))
        f = explained / q / variance / fit.dependence(effects @ basis * left)
        p = float(f_p(f, q, df)) * tries
        if not (p < CLEAR_P and reverses[j]):
            return None
        place, share = self.clear[j], explained / fit.rss
        slopes = float(estimate.solution.coef[place]), float(after[j] * estimate.sigma)
        gain = -fit.size * np.log1p(-share) - q * np.log(fit.size)
        return Reversal(addition, Shift(estimate.names[place], *slopes), share, p, gain)


def _lone_slopes(context: CheckContext) -> np.ndarray:
    """The places of the coefficients whose sign means something alone: no powers or products."""
    estimate = context.estimate
    terms = [(term, {n for v in term.term for n in v.columns()}) for term in estimate.design.terms]
    uses = Counter(name for _, names in terms for name in names)
    lone = [t.start for t, names in terms if t.width == 1 and all(uses[n] == 1 for n in names)]
    return np.flatnonzero(np.isin(estimate.solution.columns, lone))


def _additions(column: UnusedColumn, context: CheckContext) -> Iterator[Addition]:
    """The column as a number, as a factor, or as both if it is a few whole numbers."""
    values, name = column.values, quote(column.name)
    gaps = np.isnan(values)
    if gaps.mean() > MOST_GAPS or column.kind == "date":
        return
    if column.kind != "text":
        centred = np.where(gaps, 0, values - values[~gaps].mean())
        if largest := np.abs(centred).max():
            yield Addition(column, name, centred[None] / largest)
    if column.is_whole and context.has_constant:
        codes = column.level_codes()
        count = codes.max() + 1 - gaps.any()
        fewest, most = (2, MOST_LEVELS) if column.kind == "text" else (3, MOST_CODES)
        if fewest <= count <= min(most, len(values) / ROWS_PER_LEVEL):
            dummies = (codes == np.arange(1, codes.max() + 1)[:, None]).astype(float)
            yield Addition(column, name if column.kind == "text" else f"C({name})", dummies)


def _is_new(reversal: Reversal, fit: AuxiliaryFit, unused: list[UnusedColumn]) -> bool:
    """A near copy of the response leaves a slope close to nothing, whatever its sign."""
    column, shift = reversal.addition.column, reversal.shift
    if len(column.values) - np.bincount(column.level_codes()).max() < ROWS_PER_LEVEL:
        return False  # it marks a few rows, which is a matter of influence
    if column.kind == "text":
        return True
    present = np.isfinite(column.values)
    likeness = np.corrcoef(column.values[present], fit.rows.response[present])[0, 1]
    if abs(likeness) > NEAR_COPY and 4 * abs(shift.without_rows) < abs(shift.with_rows):
        return False
    for variable, values in zip(fit.context.numeric, fit.rows.values, strict=True):
        overlap = np.corrcoef(column.values[present], values[present])[0, 1]
        if variable.text == shift.term and abs(overlap) > TWIN:
            return False
    if is_row_label(column) or is_derived(column.values, fit.rows):
        return False
    return not is_part_of(fit.rows.response, column, unused)

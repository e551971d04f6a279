"""Looks for a spread of the residuals that changes with a predictor or the fitted value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.curvature import CurvatureCheck, nonlinearities
from fitline.checkup.checks.shape.logs import awaiting_logs
from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import (
    CheckState,
    Outcome,
    PatternCheck,
    Skipped,
)
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.checkup.status import UNCERTAINTY
from fitline.checkup.wording import Remedy, keep_errors
from fitline.diagnostics.shapiro import normal_scores
from fitline.formula.rewriting import with_response
from fitline.numerics.tails import f_p, t_p
from fitline.wording import chance, figure

LARGE_RATIO = 1.5  # of the spread in the top and bottom quarters
FEWEST_IN_LEVEL = 8


class VarianceCovariate(NamedTuple):
    """Something that the spread may follow, with words for where it is high and where low."""

    values: np.ndarray
    terms: list[str]
    high: str
    low: str


class Heteroscedasticity(NamedTuple):
    p: float
    ratio: float  # of the spread where the covariate is high to that where it is low
    covariate: VarianceCovariate
    spread: np.ndarray  # relative, in every row of the fit


class VarianceCheck(PatternCheck):
    kind = "unequal_variance"
    heading = "Unequal spread"
    assumption = "Equal spread"
    protects = (UNCERTAINTY,)

    def concerns(self, context: CheckContext) -> bool:
        return not context.is_working_model

    def why_not(self, state: CheckState) -> Skipped | None:
        return (
            super().why_not(state) or under_sampling_weights(state.context) or awaiting_logs(state)
        )

    def test(self, state: CheckState) -> Outcome:
        found = strongest_heteroscedasticity(state.cured)
        if found is None:
            return Outcome()
        finding = self._finding(found, state.untreated)
        cured = state.cured.divided_by(found.spread)
        if CurvatureCheck.kind in state.findings:
            # A few noisy rows can look like a curve, until they are given less weight.
            weighted = state.untreated.divided_by(state.untreated.root / cured.root)
            if not nonlinearities(weighted):
                return Outcome(finding, cured=weighted, explains=(CurvatureCheck.kind,))
        return Outcome(finding, cured=cured)

    def charts(self, finding: Finding) -> list[ChartKey]:
        against = [ChartKey(View.SPREAD_AGAINST, term) for term in finding.terms]
        return [*against, ChartKey(View.SCALE_LOCATION)]

    def _finding(self, found: Heteroscedasticity, untreated: AuxiliaryFit) -> Finding:
        covariate, errors = found.covariate, untreated.context.covariance.kind
        if found.ratio > 1:
            ratio, wide, narrow = found.ratio, covariate.high, covariate.low
        else:
            ratio, wide, narrow = 1 / found.ratio, covariate.low, covariate.high
        for term in covariate.terms:
            narrow = narrow.replace(f"`{term}`", "it", 1)
        times = "many" if ratio > 100 else figure(ratio)
        message = f"The residuals spread {times} times as widely {wide} as {narrow}. "
        allowed = errors != "classical"
        if allowed:
            message += f"The {errors} errors already allow for this."
        else:
            message += (
                "The coefficients are not biased by this, but classical errors may be too small "
                "or too large."
            )
        remedy = _remedy(untreated, allowed)
        return Finding(
            kind=self.kind,
            terms=covariate.terms,
            message=message,
            advice=remedy.advice,
            remedy=remedy.call,
            keep_fit=remedy.keeps_fit,
            evidence=f"Glejser's test: {chance(found.p)}",
            size=ratio,
            measure="ratio of spreads",
            harms=[UNCERTAINTY],
            allowed_for=allowed,
        )


def under_sampling_weights(context: CheckContext) -> Skipped | None:
    """Design-based errors assume nothing about the distribution of the errors."""
    if context.estimate.sample.weight_type == "sampling":
        return Skipped("errors under sampling weights do not assume it")
    return None


def _remedy(fit: AuxiliaryFit, allowed: bool) -> Remedy:
    context = fit.context
    if not allowed:
        return Remedy("Use errors that allow for it:", context.with_errors())
    for function, logged in transformed(fit, LOGS):
        if (
            logged.rss < fit.rss
            and not strongest_heteroscedasticity(logged)
            and not nonlinearities(logged)
        ):
            advice = f"The log of `{context.formula.response.text}`, {CAUTION}, evens the spread:"
            return Remedy(advice, context.request.remedy(with_response(context.formula, function)))
    if context.suits_gls:
        call = context.request.remedy(method="gls", errors="heteroscedastic")
        return Remedy("Weighting the rows by their spread may sharpen the estimates:", call)
    return keep_errors(context)


def strongest_heteroscedasticity(fit: AuxiliaryFit) -> Heteroscedasticity | None:
    """Glejser's test: the correlation of |e| with each covariate's ranks.

    Im's correction subtracts mean(sign e) · e, without which skewed errors fail the test.
    """
    if fit.exact:
        return None
    e, places = fit.standardised, fit.informative
    sizes = np.abs(e) - np.sign(e.round(9)).mean() * e
    sizes -= sizes.mean()
    # Residuals that share few degrees of freedom say less than as many independent errors.
    df, candidates, tests = min(len(e) - 2, fit.df), [], 0
    if sizes @ sizes < 1e-12 * len(e):
        return None
    for covariate in _covariates(fit):
        if covariate.values.min() == covariate.values.max():
            continue
        ranks = _ranks(covariate.values)
        centred = ranks[places] - ranks[places].mean()
        if not centred.any():
            continue
        tests += 1
        slope = (centred @ sizes) / (centred @ centred)
        rest = sizes - slope * centred
        t = slope * np.sqrt((centred @ centred) * df / max(rest @ rest, 1e-300))
        if t_p(t, df) < ALPHA:
            scores = np.zeros(fit.size)
            scores[places] = centred * rest
            p = float(t_p(t / np.sqrt(fit.dependence(scores)), df))
            candidates.append((abs(t), _measured(fit, covariate, ranks, p)))
    for _, found in sorted(candidates, key=lambda pair: -np.float32(pair[0])):
        if found.p * tests < ALPHA and max(found.ratio, 1 / found.ratio) >= LARGE_RATIO:
            return found._replace(p=found.p * tests)
    return _across_levels(fit, sizes)


def _across_levels(fit: AuxiliaryFit, sizes: np.ndarray) -> Heteroscedasticity | None:
    """Levene's test for a lone factor: an analysis of variance of the residuals' sizes."""
    context = fit.context
    if context.numeric or len(context.factors) != 1:
        return None
    name, codes = context.factors[0].text, fit.rows.levels[0]
    labels, own = context.estimate.design.levels[name].labels, codes[fit.informative]
    counts = np.bincount(own, minlength=len(labels))
    seen, rows = np.flatnonzero(counts), np.maximum(counts, 1)
    if len(seen) < 3 or counts[seen].min() < FEWEST_IN_LEVEL / 2:
        return None
    between = (np.bincount(own, sizes, len(labels)) ** 2 / rows).sum()
    df = len(own) - len(seen)
    f = between / (len(seen) - 1) / (max(sizes @ sizes - between, 1e-300) / df)
    p = float(f_p(f, len(seen) - 1, df))
    spreads = np.maximum(np.bincount(own, np.abs(fit.standardised), len(labels)) / rows, 1e-6)
    wide, narrow = seen[spreads[seen].argmax()], seen[spreads[seen].argmin()]
    ratio = float(spreads[wide] / spreads[narrow])
    if p >= ALPHA / 2 or ratio < LARGE_RATIO:
        return None
    high, low = (f"where `{name}` is `{labels[code]}`" for code in (wide, narrow))
    spread = np.where(counts > 0, spreads, 1)[codes]
    return Heteroscedasticity(p, ratio, VarianceCovariate(codes, [name], high, low), spread)


def _measured(
    fit: AuxiliaryFit, covariate: VarianceCovariate, ranks: np.ndarray, p: float
) -> Heteroscedasticity:
    """Compares the top and bottom quarters, and runs a log-linear spread through the two."""
    own, sizes = ranks[fit.informative], np.abs(fit.standardised)
    lower, upper = np.quantile(own, [0.25, 0.75])
    low, high = own <= lower, own >= upper
    if lower == upper:  # most rows share one value
        high = own > upper if (own > upper).any() else high
        low = ~high
    ratio = max(sizes[high].mean(), 1e-6) / max(sizes[low].mean(), 1e-6)
    scores = normal_scores(ranks)
    gap = scores[fit.informative][high].mean() - scores[fit.informative][low].mean()
    return Heteroscedasticity(p, float(ratio), covariate, ratio ** (scores / gap))


def _covariates(fit: AuxiliaryFit) -> Iterator[VarianceCovariate]:
    context, rows = fit.context, fit.rows
    for variable, values in zip(context.numeric, rows.values, strict=True):
        yield VarianceCovariate(
            values,
            [variable.text],
            f"where `{variable.text}` is high",
            f"where `{variable.text}` is low",
        )
    for factor, codes in zip(context.factors, rows.levels, strict=True):
        labels = context.estimate.design.levels[factor.text].labels
        first = 1 if len(labels) == 2 else 0  # of two levels, each mirrors the other
        for code in range(first, len(labels)):
            if FEWEST_IN_LEVEL <= np.count_nonzero(codes == code) <= len(codes) - FEWEST_IN_LEVEL:
                where, label = f"where `{factor.text}` is", f"`{labels[code]}`"
                yield VarianceCovariate(
                    codes == code, [factor.text], f"{where} {label}", f"{where} not {label}"
                )
    # Rounded, so that values which are equal but for rounding error tie.
    if context.plain and len(context.formula.predictors) > 1:
        fitted = fit.scaled(rows.fitted).round(7)
        yield VarianceCovariate(fitted, [], "at high fitted values", "at low fitted values")
    if context.request.options.weights:
        yield VarianceCovariate(rows.root, [], "in rows of high weight", "in rows of low weight")
    if context.numeric:
        distance = ((rows.z / rows.root) ** 2).sum(axis=0).astype(np.float32)
        yield VarianceCovariate(
            distance, [], "at unusual values of the predictors", "at typical values"
        )


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1. Equal values share the mean of their ranks."""
    order = np.argsort(values)
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks

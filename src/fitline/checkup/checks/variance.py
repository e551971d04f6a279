"""Looks for a spread of the residuals that changes with a predictor or the fitted value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import Trial
from fitline.checkup.checks.curvature import bends
from fitline.checkup.context import ALPHA
from fitline.checkup.findings import KEEP_ERRORS, UNCERTAINTY, Finding
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.diagnostics.shapiro import normal_scores
from fitline.formula.rewriting import with_response
from fitline.numerics.tails import t_p
from fitline.wording import chance, figure

LARGE_RATIO = 1.5  # of the spread in the top and bottom quarters
FEWEST_IN_LEVEL = 8


class Driver(NamedTuple):
    """Something that the spread may follow, with words for where it is high and where low."""

    values: np.ndarray
    terms: list[str]
    high: str
    low: str


class Fan(NamedTuple):
    p: float
    ratio: float  # of the spread where the driver is high to that where it is low
    driver: Driver
    spread: np.ndarray  # relative, in every row of the trial


def check_variance(trial: Trial, untreated: Trial) -> tuple[Finding | None, Trial]:
    """The finding, and the trial weighted to cure it. `untreated` has the formula as fitted."""
    fan = widest_fan(trial)
    if fan is None:
        return None, trial
    case, ratio = trial.case, max(fan.ratio, 1 / fan.ratio)
    wide, narrow = (fan.driver.high, fan.driver.low)[:: 1 if fan.ratio > 1 else -1]
    allowed = case.covariance.kind != "classical"
    times = "many" if ratio > 100 else figure(ratio)
    message = f"The residuals spread {times} times as widely {wide} as {narrow}. "
    message += (
        f"The {case.covariance.kind} errors already allow for this."
        if allowed
        else "The coefficients are not biased by this, but classical errors may be too small or "
        "too large."
    )
    advice, remedy = _remedy(untreated, allowed)
    finding = Finding(
        "unequal_variance",
        [],
        fan.driver.terms,
        message,
        remedy,
        advice,
        f"Glejser's test on ranks: {chance(fan.p)}",
        ratio,
        "ratio of spreads",
        [UNCERTAINTY],
        allowed,
    )
    return finding, trial.divided_by(fan.spread)


def _remedy(trial: Trial, allowed: bool) -> tuple[str, str]:
    case = trial.case
    if not allowed:
        return "Use errors that allow for it:", case.with_robust_errors()
    for function, logged in transformed(trial, LOGS):
        if logged.rss < trial.rss and not widest_fan(logged) and not bends(logged):
            advice = f"The log of `{case.formula.response.text}`, {CAUTION}, evens the spread:"
            return advice, case.request.remedy(with_response(case.formula, function))
    if case.suits_gls:
        remedy = case.request.remedy(method="gls", errors="heteroscedastic")
        return "Weighting the rows by their spread may sharpen the estimates:", remedy
    return KEEP_ERRORS, case.with_robust_errors()


def widest_fan(trial: Trial) -> Fan | None:
    """Glejser's test: the correlation of |e| with each driver's ranks.

    Im's correction subtracts mean(sign e) · e, without which skewed errors fail the test.
    """
    if trial.exact:
        return None
    e, places = trial.standardised, trial.informative
    sizes = np.abs(e) - np.sign(e.round(9)).mean() * e
    sizes -= sizes.mean()
    # Residuals that share few degrees of freedom say less than as many independent errors.
    df, fans, tests = min(len(e) - 2, trial.df), [], 0
    if sizes @ sizes < 1e-12 * len(e):
        return None
    for driver in _drivers(trial):
        if driver.values.min() == driver.values.max():
            continue
        ranks = _ranks(driver.values)
        centred = ranks[places] - ranks[places].mean()
        if not centred.any():
            continue
        tests += 1
        slope = (centred @ sizes) / (centred @ centred)
        rest = sizes - slope * centred
        t = slope * np.sqrt((centred @ centred) * df / max(rest @ rest, 1e-300))
        if t_p(t, df) < ALPHA:
            scores = np.zeros(trial.size)
            scores[places] = centred * rest
            p = float(t_p(t / np.sqrt(trial.dependence(scores)), df))
            fans.append((abs(t), _measured(trial, driver, ranks, p)))
    for _, fan in sorted(fans, key=lambda pair: -np.float32(pair[0])):
        if fan.p * tests < ALPHA and max(fan.ratio, 1 / fan.ratio) >= LARGE_RATIO:
            return fan._replace(p=fan.p * tests)
    return None


def _measured(trial: Trial, driver: Driver, ranks: np.ndarray, p: float) -> Fan:
    """Compares the top and bottom quarters, and runs a log-linear spread through the two."""
    own, sizes = ranks[trial.informative], np.abs(trial.standardised)
    lower, upper = np.quantile(own, [0.25, 0.75])
    low, high = own <= lower, own >= upper
    if lower == upper:  # most rows share one value
        high = own > upper if (own > upper).any() else high
        low = ~high
    ratio = max(sizes[high].mean(), 1e-6) / max(sizes[low].mean(), 1e-6)
    scores = normal_scores(ranks)
    gap = scores[trial.informative][high].mean() - scores[trial.informative][low].mean()
    return Fan(p, float(ratio), driver, ratio ** (scores / gap))


def _drivers(trial: Trial) -> Iterator[Driver]:
    case, rows = trial.case, trial.rows
    for variable, values in zip(case.numeric, rows.values, strict=True):
        yield Driver(values, [variable.text], f"where `{variable.text}` is high", "where it is low")
    for factor, codes in zip(case.factors, rows.levels, strict=True):
        labels = case.estimate.design.levels[factor.text].labels
        for code in range(len(labels) == 2, len(labels)):
            if FEWEST_IN_LEVEL <= np.count_nonzero(codes == code) <= len(codes) - FEWEST_IN_LEVEL:
                where = f"where `{factor.text}` is `{labels[code]}`"
                yield Driver(codes == code, [factor.text], where, "in the other rows")
    # Rounded, so that values which are equal but for rounding error tie.
    if case.plain and len(case.formula.predictors) > 1:
        fitted = trial.scaled(rows.fitted).round(7)
        yield Driver(fitted, [], "at high fitted values", "at low fitted values")
    if case.request.options.weights:
        yield Driver(rows.root, [], "in rows of high weight", "in rows of low weight")
    if case.numeric:
        distance = ((rows.z / rows.root) ** 2).sum(axis=0).astype(np.float32)
        yield Driver(distance, [], "at unusual values of the predictors", "at typical values")


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1. Equal values share the mean of their ranks."""
    order = np.argsort(values)
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks

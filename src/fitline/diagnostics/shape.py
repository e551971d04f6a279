"""Looks for residuals that are skewed or heavy-tailed."""

from typing import NamedTuple

from fitline.diagnostics.case import ALPHA
from fitline.diagnostics.curvature import bends
from fitline.diagnostics.findings import UNCERTAINTY, Finding
from fitline.diagnostics.responses import CAUTION, transformed
from fitline.diagnostics.rewriting import with_response
from fitline.diagnostics.shapiro import FEWEST_VALUES, MOST_VALUES, shapiro_wilk
from fitline.diagnostics.trial import Trial
from fitline.diagnostics.wording import chance, figure

LARGE_SKEW, LARGE_KURTOSIS = 1.0, 2.0
MANY_DF = 100  # from here a coefficient averages enough errors to be near normal itself


class Shape(NamedTuple):
    skew: float
    kurtosis: float  # in excess of the normal's 3
    evidence: str


def odd_shape(trial: Trial) -> Shape | None:
    if trial.exact or len(trial.standardised) < FEWEST_VALUES:
        return None
    centred = trial.standardised - trial.standardised.mean()
    squares = centred * centred
    skew = float((squares * centred).mean() / squares.mean() ** 1.5)
    kurtosis = float((squares * squares).mean() / squares.mean() ** 2 - 3)
    if not (abs(skew) >= LARGE_SKEW or kurtosis >= LARGE_KURTOSIS):
        return None
    evidence = f"skew {figure(skew)}, excess kurtosis {figure(kurtosis)}"
    if len(centred) > MOST_VALUES:
        return Shape(skew, kurtosis, evidence)
    _, p = shapiro_wilk(centred)
    return Shape(skew, kurtosis, f"{evidence}; Shapiro-Wilk {chance(p)}") if p < ALPHA else None


def check_shape(trial: Trial, untreated: Trial) -> Finding | None:
    """`untreated` has the formula as fitted."""
    shape = odd_shape(trial)
    if shape is None:
        return None
    case, skewed = trial.case, abs(shape.skew) >= LARGE_SKEW
    size, measure = (shape.skew, "skew") if skewed else (shape.kurtosis, "excess kurtosis")
    tails = f"a long {'upper' if shape.skew > 0 else 'lower'} tail" if skewed else "heavy tails"
    allowed = case.estimate.df_resid >= MANY_DF
    message = f"The residuals have {tails} ({measure} {figure(size)}). "
    message += (
        "With this many rows that touches only the prediction intervals."
        if allowed
        else "With so few rows, p-values and intervals are only rough, prediction intervals most."
    )
    advice = "No simple transform of the response cures it, so rely on robust errors:"
    remedy, response = case.with_robust_errors(), case.formula.response.text
    for function, other in transformed(untreated, ("log", "log1p", "sqrt")):
        if other.rss < untreated.rss and not odd_shape(other) and not bends(other):
            remedy = case.request.remedy(with_response(case.formula, function))
            advice = f"Try the log of `{response}`, {CAUTION}:"
            if function == "sqrt":
                advice = f"Try the square root of `{response}`, which changes what a slope means:"
            break
    return Finding(
        "non_normal",
        [],
        [],
        message,
        remedy,
        advice,
        shape.evidence,
        size,
        measure,
        [UNCERTAINTY],
        allowed,
    )

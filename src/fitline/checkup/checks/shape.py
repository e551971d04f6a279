"""Looks for residuals that are skewed or heavy-tailed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import Trial
from fitline.checkup.checks.curvature import bends
from fitline.checkup.context import ALPHA
from fitline.checkup.findings import UNCERTAINTY, Finding
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.checkup.wording import check_rows, named_rows
from fitline.diagnostics.shapiro import FEWEST_VALUES, MOST_VALUES, shapiro_wilk
from fitline.formula.rewriting import with_response
from fitline.numerics.tails import t_p
from fitline.wording import chance, figure

LARGE_SKEW, LARGE_KURTOSIS = 1.0, 2.0
MOST_WILD = 3
MANY_DF = 100  # from here a coefficient averages enough errors to be near normal itself


class Shape(NamedTuple):
    skew: float
    kurtosis: float  # in excess of the normal's 3
    evidence: str


def odd_shape(trial: Trial, ignored: Sequence[int] = ()) -> Shape | None:
    """`ignored` are places among the standardised residuals."""
    if trial.exact or len(trial.standardised) < FEWEST_VALUES + len(ignored):
        return None
    centred = np.delete(trial.standardised, ignored)
    centred -= centred.mean()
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
    advice, remedy, rows = _remedy(trial, untreated)
    return Finding(
        "non_normal",
        rows,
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


def _remedy(trial: Trial, untreated: Trial) -> tuple[str, str | None, list[int]]:
    """The advice, what to run, and the rows that are to blame if they are few."""
    case, response = trial.case, trial.case.formula.response.text
    for function, other in transformed(untreated, (*LOGS, "sqrt")):
        if other.rss < untreated.rss and not odd_shape(other) and not bends(other):
            advice = f"Try the log of `{response}`, {CAUTION}:"
            if function == "sqrt":
                advice = f"Try the square root of `{response}`, which changes what a slope means:"
            return advice, case.request.remedy(with_response(case.formula, function)), []
    sizes = np.abs(trial.standardised)
    wild = np.flatnonzero(len(sizes) * t_p(sizes, trial.df) < ALPHA).tolist()
    if trial.whole and 0 < len(wild) <= MOST_WILD and not odd_shape(trial, wild):
        rows = sorted(set(trial.rows.numbers[trial.informative[wild]].tolist()))
        advice = f"It comes from {named_rows(rows)}. {check_rows(rows)}"
        return advice, case.without_rows(rows), rows
    if case.covariance.kind != "classical":
        return "No simple transform of the response cures it.", None, []
    advice = "No simple transform of the response cures it, so rely on robust errors:"
    return advice, case.with_errors(), []

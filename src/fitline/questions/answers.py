"""From values and gradients to a table, under the fit's own covariance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fitline.estimators.estimate import Estimate
from fitline.frames import with_keys
from fitline.inference.covariances.covariance import Covariance, Uncertainty
from fitline.numerics.tails import t_p
from fitline.numerics.triangular import lengths
from fitline.options import Options
from fitline.prediction.estimability import relations
from fitline.questions.absorbed import level_inflation
from fitline.questions.scales import LINEAR, AnswerScale
from fitline.wording import quoted

UNDEFINED = "The model is undefined or infinite here in some rows."
SEARCHED = "A search chose the terms, which would make a p-value or an interval false."
NO_ERROR = "It has no standard error: too few rows or clusters bear on it."


class Respondent(NamedTuple):
    """A fit as it answers questions: under which errors, and on which scale."""

    estimate: Estimate
    covariance: Covariance
    options: Options  # that chose the covariance
    scale: AnswerScale = LINEAR
    rival: "Respondent | None" = None  # a fit that answers under other assumptions
    is_uneven: bool = False  # whether the answers rest on a spread that varies widely


@dataclass(frozen=True)
class Answers:
    """What cannot be estimated is NaN, and its note says why."""

    values: np.ndarray
    uncertainty: Uncertainty
    notes: list[str]

    @property
    def p(self) -> np.ndarray:
        _, adjusted, df = self.uncertainty
        return t_p(self.values / np.where(adjusted > 0, adjusted, np.nan), df)

    def doubted_by(self, rival: "Answers") -> "Answers":
        """With the rival's error plus, in squares, the gap between the two, if that is more."""
        (error, adjusted, df), gaps = rival.uncertainty, self.values - rival.values
        error, adjusted = np.maximum(self.uncertainty[:2], np.hypot([error, adjusted], gaps))
        return replace(self, uncertainty=Uncertainty(error, adjusted, df))

    def without_errors(self, chosen: np.ndarray, reason: str) -> "Answers":
        notes = [
            note or (reason if own else "") for note, own in zip(self.notes, chosen, strict=True)
        ]
        uncertainty = self.uncertainty.times(np.where(chosen, np.nan, 1))
        return replace(self, uncertainty=uncertainty, notes=notes)

    def limits(self, level: float) -> list[np.ndarray]:
        margin = self.uncertainty.margin(level)
        return [self.values - margin, self.values + margin]

    def columns(self, limits: Sequence[np.ndarray], p: Any = None) -> dict[str, np.ndarray]:
        found = {"estimate": self.values, "std_error": self.uncertainty.error, "p": p}
        found |= {"ci_low": limits[0], "ci_high": limits[1]}
        return {name: values for name, values in found.items() if values is not None}


def answers(
    fit: Respondent,
    values: np.ndarray,
    gradients: np.ndarray,
    level_variances: Any = 0.0,
    reasons: Sequence[str] = (),
) -> Answers:
    """The delta method: the variance is gᵀVg. `reasons` rule some answers out beforehand."""
    estimate, covariance, width = fit.estimate, fit.covariance, fit.estimate.design.model_width
    is_finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
    gradients = np.where(is_finite[:, None], gradients, 0.0)
    z = gradients @ estimate.solution.basis[:, :width].T
    unestimable = _unestimable(estimate, gradients, z)
    notes = [
        given or (own if finite else UNDEFINED)
        for given, own, finite in zip(reasons or [""] * len(z), unestimable, is_finite, strict=True)
    ]
    unknown = np.array([bool(note) for note in notes], bool)
    error, adjusted, df = _uncertainty(estimate, covariance, gradients, z)
    level_error: Any = fit.scale.smearing_error  # of what else adds to every row's η
    if estimate.absorbed and gradients[:, 0].any():
        level_variances = level_variances * level_inflation(estimate, covariance, fit.options)
        known = estimate.estimator.known_sigma if covariance.kind == "classical" else None
        level_error = np.hypot(level_error, (known or estimate.sigma) * np.sqrt(level_variances))
    level_error = level_error * gradients[:, 0]
    # At the average row the slopes cancel, and the direction of what is left is only rounding.
    df = np.where(error < 1e-8 * np.abs(level_error), covariance.df, df)
    error, adjusted = np.hypot([error, adjusted], level_error)
    for at in np.flatnonzero(np.isnan(error) & ~unknown):
        notes[at] = NO_ERROR
    values, error, adjusted = (np.where(unknown, np.nan, own) for own in (values, error, adjusted))
    return Answers(values, Uncertainty(error, adjusted, df), notes)


def _uncertainty(
    estimate: Estimate, covariance: Covariance, gradients: np.ndarray, z: np.ndarray
) -> Uncertainty:
    """A multiple of one coefficient takes that coefficient's own error and degrees of freedom."""
    found = np.zeros((3, len(z)))
    found[2] = covariance.df
    own = gradients[:, estimate.solution.columns]
    is_single = (np.count_nonzero(own, axis=1) == 1) & (gradients[:, 0] == 0)
    if is_single.any():
        at = np.abs(own[is_single]).argmax(axis=1)
        of_coefficients = Uncertainty(*np.array(covariance.uncertainty(estimate))[:, at])
        found[:, is_single] = of_coefficients.times(np.abs(own[is_single]).sum(axis=1))
    if (others := ~is_single & z.any(axis=1)).any():
        found[:, others] = covariance.uncertainty(estimate, z[others])
    return Uncertainty(*found)


def _unestimable(estimate: Estimate, gradients: np.ndarray, z: np.ndarray) -> list[str]:
    """For each gradient, a note if it needs the coefficient of a column that was left out."""
    if not len(estimate.solution.dependencies):
        return [""] * len(z)
    # A gradient has any size. It is measured as a row of leverage 1/n would be.
    sizes = lengths(z, axis=1) * estimate.sample.weight_total**0.5 if z.size else np.zeros(len(z))
    broken = np.abs(gradients @ relations(estimate).T) > sizes[:, None]
    left_out = np.array([np.flatnonzero(each)[-1] for each in estimate.solution.dependencies])
    names = estimate.design.names
    note = "The rows cannot estimate this: it needs {}, which had to be left out."
    needed = (quoted((names[j] for j in left_out[row]), most=3) for row in broken)
    return [columns and note.format(columns) for columns in needed]


def table(keys: Iterable[pl.Series], numbers: dict[str, Any], notes: Sequence[str]) -> pl.DataFrame:
    """There is a column `note` if any row has one. A key whose name is taken gains underscores."""
    columns = [pl.Series(name, np.asarray(own), nan_to_null=True) for name, own in numbers.items()]
    texts = [note or None for note in notes] or [None] * len(columns[0])
    columns.append(pl.Series("note", texts, pl.String))
    found = with_keys(list(keys), columns)
    return found if any(notes) else found[:, :-1]


def tests_table(
    keys: Iterable[pl.Series], numbers: dict[str, Any], notes: Sequence[str], is_selected: bool
) -> pl.DataFrame:
    """`table`, without p-values or intervals if a search chose the fit's terms."""
    if is_selected:
        numbers = numbers | dict.fromkeys(("p", "ci_low", "ci_high"), np.full(len(notes), np.nan))
        notes = [f"{note} {SEARCHED}".strip() for note in notes]
    return table(keys, numbers, notes)

"""The equal-weighted cosine estimator, which is the default Newey-West error of a short series.

With scores s = z e/(1 - h) summed by period, and θ_t = π (t - ½)/T,

    Λ_j = √2 Σ_t cos(j θ_t) s_t        M = (1/B) Σ_j Λ_j Λ_jᵀ, over j = 1 … B

Slow cosines of a series are nearly independent, each with its long-run variance.
"""

from dataclasses import replace

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.engine import Reducer
from fitline.engine.reducers import add
from fitline.engine.states import GroupSums
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals, one_minus
from fitline.exceptions import FitlineError
from fitline.inference.covariances.cosine_basis import TimedRows, cosine_moments, cosine_sums
from fitline.inference.covariances.covariance import (
    Covariance,
    coefficient_directions,
    undefined_terms,
)
from fitline.inference.covariances.robust import UnitLeverage, pooling_notes, unit_leverage_rows
from fitline.numerics.matrix import Matrix, times
from fitline.wording import quoted

MOST_GATHERED = 500_000  # rows × coefficients; a larger panel is known by its periods' means

Series = tuple[np.ndarray, TimedRows, UnitLeverage]  # the scores by period come first


def left_out_residuals(block: Residuals) -> np.ndarray:
    """e/(1 - h), and zero for a row that the fit is forced through."""
    one_minus_h = one_minus(block.leverage, at_one=np.inf)
    return np.divide(block.e, one_minus_h, out=one_minus_h)


def cosine_covariance(estimate: Estimate, periods: Grouping | None) -> Covariance:
    """`periods` is None if the rows are in time order, one to a period."""
    k = len(estimate.solution.coef)
    if periods is None or estimate.sample.rows * k <= MOST_GATHERED:
        scores, rows, unit_leverage = _by_row(estimate, periods)
    elif any(effect.slopes for effect in estimate.effects):
        raise FitlineError(
            "Absorbed slopes take the slow changes out of the residuals, and in a panel this large "
            "the default HAC errors cannot allow for that. Give lags=, or cluster by the unit."
        )
    else:
        scores, rows, unit_leverage = _by_period(estimate, periods)
    sums, pooled = cosine_sums(scores), unit_leverage[0] if unit_leverage else None
    moments = cosine_moments(rows, coefficient_directions(estimate), pooled, estimate.df_resid)
    covariance = Covariance(
        "HAC",
        add(sums @ sums.T, pooled),
        moments.most_df,
        f"with {sums.shape[1]} cosines in place of lags, from leave-one-out residuals",
        notes=pooling_notes(unit_leverage),
        moments=moments,
    )
    return _without_single_periods(covariance, add(moments.expected, pooled), estimate)


def _by_row(estimate: Estimate, periods: Grouping | None) -> Series:
    groupings = [*([] if periods is None else [periods]), *estimate.effect_groupings]
    effects = estimate.effects

    def step(block: Residuals) -> list[list[np.ndarray]]:
        root = np.ones(block.size) if block.root is None else block.root
        codes = (group_codes(grouping, block.rows.kept) for grouping in groupings)
        kept = block.rows.kept
        bases = (q for e in effects for q in e.basis(kept, group_codes(e.grouping, kept)))
        return [[block.z, root, left_out_residuals(block), *bases, *codes]]

    blocks, unit_leverage = estimate.fold(Reducer(step), Reducer(unit_leverage_rows))
    z, root, residuals, *levels = map(np.hstack, zip(*blocks, strict=True))
    slopes = [[levels.pop(0) for _ in effect.slope_parts] for effect in effects]
    period = np.arange(len(root)) if periods is None else levels.pop(0)
    scores = Matrix(z).group_sums(period, period.max() + 1, root=residuals).T
    return scores, TimedRows(z, root, period, levels, slopes), unit_leverage


def _by_period(estimate: Estimate, periods: Grouping) -> Series:
    """Each period becomes one row: its weighted mean, with the weight of all its rows."""
    count = len(periods)

    def step(block: Residuals) -> tuple[GroupSums, GroupSums, np.ndarray]:
        z, codes = Matrix(block.z), group_codes(periods, block.rows.kept)
        return (
            GroupSums.of(z, codes, count, left_out_residuals(block)),
            GroupSums.of(z, codes, count, block.root),
            np.bincount(codes, times(block.root, block.root), count),
        )

    (scores, sums, weights), unit_leverage = estimate.fold(
        Reducer(step), Reducer(unit_leverage_rows)
    )
    root = np.sqrt(weights)
    constant = [np.zeros(count, int)] if estimate.absorbed else []  # which any effect spans
    means = TimedRows(sums.dense().T / root, root, np.arange(count), constant)
    return scores.dense().T, means, unit_leverage


def _without_single_periods(
    covariance: Covariance, expected: np.ndarray, estimate: Estimate
) -> Covariance:
    """A period's own dummy makes its scores cancel, which says nothing of its variance."""
    sizes, axes = np.linalg.eigh(expected)
    cancelled = axes[:, sizes < 1e-9]
    if not cancelled.size:
        return covariance
    covariance = replace(covariance, unidentified=cancelled @ cancelled.T)
    note = (
        f"The errors of {quoted(undefined_terms(covariance, estimate))} are undefined: each rests "
        "on a single period, whose own shock cannot be told from it."
    )
    return covariance.noting(note)

"""The slow cosines of a series, cos(j θ_t) with θ_t = π (t - ½)/T, and the law of their squares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitline.inference.covariances.reference import WIDEST_EXACT, JackknifeMoments
from fitline.numerics.matrix import Matrix, OptionalArray


def cosine_terms(periods: int) -> int:
    """B = ⌊0.4 T^(2/3)⌋, and at least 2. The margin keeps whole values from rounding down."""
    return max(int(0.4 * periods ** (2 / 3) + 1e-9), 2)


def _cosines(periods: int, highest: int) -> np.ndarray:
    """Row j holds cos(j θ_t), from j = 0."""
    return np.cos(np.outer(np.arange(highest + 1), np.pi * (np.arange(periods) + 0.5) / periods))


def cosine_sums(scores: np.ndarray) -> np.ndarray:
    """Λ_j/√B for series along the last axis, so that their sums of products are the meat."""
    periods = scores.shape[-1]
    terms = cosine_terms(periods)
    return scores @ _cosines(periods, terms)[1:].T * (2 / terms) ** 0.5


class TimedRows(NamedTuple):
    """The rows of Z, with their times. A row may stand for the mean of a whole period."""

    z: np.ndarray
    root: np.ndarray  # the square roots of the weights
    period: np.ndarray
    levels: Sequence[np.ndarray]  # each row's level of each absorbed effect
    slopes: Sequence[Sequence[np.ndarray]] = ()  # each q of each effect's slopes


def _products(rows: TimedRows) -> tuple[np.ndarray, np.ndarray]:
    """C_m = Σ cos(m θ_t) z zᵀ for m = 0 … 2B, and G_j, the part of cos(j θ_t) z that is fitted.

    G_j is C_j, with a row for each level of the absorbed effect that takes up the most. Any
    variation that the rows leave out, I - Σ z zᵀ, is taken to be spread evenly over them.
    """
    (z, root, period, levels, slopes), matrix = rows, Matrix(rows.z)
    periods = int(period.max()) + 1
    terms = cosine_terms(periods)
    cosines, weights = _cosines(periods, 2 * terms), root**2
    products = np.stack([cosines @ matrix.group_sums(period, periods, root=c) for c in z], axis=2)
    evenly = cosines @ np.bincount(period, weights) / weights.sum()
    products += evenly[:, None, None] * (np.eye(len(z)) - z @ z.T)

    def absorbed_by(level: np.ndarray, q: Any = 1.0) -> np.ndarray:
        totals = np.bincount(level, weights)
        dummies = q * root / np.sqrt(totals[level])
        waves = (wave[period] * dummies for wave in cosines[1 : terms + 1])
        return np.stack([matrix.group_sums(level, len(totals), root=wave) for wave in waves])

    fitted = products[1 : terms + 1]
    if levels:
        by_effect = (
            np.hstack([absorbed_by(level, q) for q in (1.0, *basis)])
            for level, basis in zip(levels, slopes or [()] * len(levels), strict=True)
        )
        fitted = np.hstack([fitted, max(by_effect, key=np.linalg.norm)])
    return products, fitted


def cosine_moments(
    rows: TimedRows, coefficients: np.ndarray, pooled: OptionalArray, residual_df: int
) -> JackknifeMoments:
    """The mean and variance of the cosine meat under equal, independent errors.

    A slow predictor, such as a trend, takes the slow cosines out of the residuals. The meat is
    then too small, and has fewer than B degrees of freedom.
    """
    products, fitted = _products(rows)
    expected = products[0] + (products[2::2] - 2 * fitted.mT @ fitted).mean(axis=0)
    squares = (_covariances(products, fitted, coefficients.T[:, :, None]) ** 2).sum(axis=(1, 2, 3))
    most_df = min(len(fitted), residual_df)
    moments = JackknifeMoments(expected, pooled, residual_df, most_df, False, coefficients, squares)
    if (k := len(coefficients)) > WIDEST_EXACT:
        return moments
    # Cov(V_st, V_uv) = Σ_jl (K_jl^su K_jl^tv + K_jl^sv K_jl^tu), for the whitened meat V.
    (covariances,) = _covariances(products, fitted, np.linalg.inv(moments._root).T[None])
    paired = np.tensordot(covariances, covariances, (0, 0))
    u, v = np.triu_indices(k)
    s, t = u[:, None], v[:, None]
    return replace(moments, entry_covariance=paired[s, u, t, v] + paired[s, v, t, u])


def _covariances(products: np.ndarray, fitted: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """K_jl = cov(AᵀΛ_j, AᵀΛ_l)/B for each set of directions A: sets × B² × q × q.

    Since the residuals lack what is fitted, cov(Λ_j, Λ_l) = C_|j-l| + C_(j+l) - 2 G_jᵀG_l.
    """
    terms, (count, _, q) = len(fitted), sets.shape
    j = np.arange(1, terms + 1)
    along, slow = (
        np.moveaxis(np.tensordot(each, sets, (2, 1)), 2, 0) for each in (products, fitted)
    )
    own = sets.mT[:, None] @ along
    covariances = own[:, abs(j[:, None] - j)] + own[:, j[:, None] + j]
    covariances -= 2 * slow.mT[:, :, None] @ slow[:, None]
    return covariances.reshape(count, -1, q, q) / terms

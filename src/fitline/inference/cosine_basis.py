"""The slow cosines of a series, cos(j θ_t) with θ_t = π (t - ½)/T, and the law of their squares."""

from dataclasses import replace

import numpy as np

from fitline.inference.reference import WIDEST_EXACT, JackknifeMoments
from fitline.numerics.matrix import Matrix, Vector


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


def cosine_products(
    z: np.ndarray, constant: np.ndarray, period: np.ndarray, absorbed: bool
) -> np.ndarray:
    """C_m = Σ cos(m θ_t) z zᵀ for m = 0 … 2B, each with one more row for an absorbed constant.

    `constant` is the constant column, and `period` numbers each row's time. A row may stand for a
    whole period. What varies within the periods, I - Σ z zᵀ, is then spread evenly over the rows.
    """
    k, periods = len(z), int(period.max()) + 1
    cosines = _cosines(periods, 2 * cosine_terms(periods))
    constant = constant / np.linalg.norm(constant)
    rows = Matrix([*z, constant if absorbed else np.zeros_like(constant)])
    products = np.stack(
        [cosines @ rows.group_sums(period, periods, root=column) for column in z], axis=2
    )
    evenly = cosines @ np.bincount(period, constant**2)
    products[:, :k] += evenly[:, None, None] * (np.eye(k) - z @ z.T)
    return products


def cosine_moments(
    products: np.ndarray, coefficients: np.ndarray, pooled: Vector, residual_df: int
) -> JackknifeMoments:
    """The mean and variance of the cosine meat under equal, independent errors.

    A slow predictor, such as a trend, takes the slow cosines out of the residuals. The meat is
    then too small, and has fewer than B degrees of freedom.
    """
    k, terms = len(coefficients), len(products) // 2
    own, slow = products[:, :-1], products[1 : terms + 1]
    expected = own[0] + (own[2::2] - 2 * slow.mT @ slow).mean(axis=0)
    squares = (_covariances(products, coefficients.T[:, :, None]) ** 2).sum(axis=(1, 2, 3))
    most_df = min(terms, residual_df)
    moments = JackknifeMoments(expected, pooled, residual_df, most_df, False, coefficients, squares)
    if k > WIDEST_EXACT:
        return moments
    # Cov(V_st, V_uv) = Σ_jl (K_jl^su K_jl^tv + K_jl^sv K_jl^tu), for the whitened meat V.
    (covariances,) = _covariances(products, np.linalg.inv(moments._root).T[None])
    paired = np.tensordot(covariances, covariances, (0, 0))
    u, v = np.triu_indices(k)
    s, t = u[:, None], v[:, None]
    return replace(moments, entry_covariance=paired[s, u, t, v] + paired[s, v, t, u])


def _covariances(products: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """K_jl = cov(AᵀΛ_j, AᵀΛ_l)/B for each set of directions A: sets × B² × q × q.

    Since the residuals are orthogonal to Z, cov(Λ_j, Λ_l) = C_|j-l| + C_(j+l) - 2 C_jᵀC_l.
    """
    terms, (count, _, q) = len(products) // 2, sets.shape
    j = np.arange(1, terms + 1)
    along = np.moveaxis(np.tensordot(products, sets, (2, 1)), 2, 0)
    own, slow = sets.mT[:, None] @ along[:, :, :-1], along[:, j]
    covariances = own[:, abs(j[:, None] - j)] + own[:, j[:, None] + j]
    covariances -= 2 * slow.mT[:, :, None] @ slow[:, None]
    return covariances.reshape(count, -1, q, q) / terms

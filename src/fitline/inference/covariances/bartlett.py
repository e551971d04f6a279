"""The arithmetic of Bartlett's kernel and of prewhitening, on arrays of scores.

The last axis runs over the periods. Leading axes may hold many series, as in a simulation.
"""

import numpy as np

from fitline.numerics.matrix import cumulative_sums

MOST_PERSISTENCE = 0.97  # of the default's prewhitening filter; nearer 1, undoing it blows up


def moving_sums(lags: int, series: np.ndarray) -> np.ndarray:
    """S_t, the sum of each L+1 scores in a row.

    With L zeros at each end of the series, Σ S_t S_tᵀ is L+1 times Newey and West's (1987)
    weighted sum of autocovariances, at a cost that does not grow with the lags.
    """
    sums = cumulative_sums(series)
    moving = np.empty((*series.shape[:-1], series.shape[-1] - lags))
    moving[..., 0] = sums[..., lags]
    np.subtract(sums[..., lags + 1 :], sums[..., : -lags - 1], out=moving[..., 1:])
    return moving


def persistence_of(past: np.ndarray, cross: np.ndarray, capped: bool) -> np.ndarray:
    """A in s_t = A s_{t-1} + u_t, by least squares, as in Andrews and Monahan (1992).

    `past` is Σ s_{t-1} s_{t-1}ᵀ and `cross` is Σ s_t s_{t-1}ᵀ. If `capped`, A is scaled down until
    no eigenvalue is larger than MOST_PERSISTENCE.
    """
    values, vectors = np.linalg.eigh(past)
    values = np.where(values > 1e-12 * values[..., -1:], values, np.inf)  # scores may be dependent
    persistence = (cross @ vectors / values[..., None, :]) @ vectors.mT
    if not capped:
        return persistence
    radius = np.abs(np.linalg.eigvals(persistence)).max(axis=-1)
    return persistence * (MOST_PERSISTENCE / np.maximum(radius, MOST_PERSISTENCE))[..., None, None]


def prewhitened(series: np.ndarray, persistence: np.ndarray) -> np.ndarray:
    """u_t = s_t - A s_{t-1}."""
    return series[..., 1:] - persistence @ series[..., :-1]


def recolouring(persistence: np.ndarray) -> np.ndarray:
    """(I - A)⁻¹, which takes a long-run sum of the u back to that of the s."""
    return np.linalg.inv(np.eye(persistence.shape[-1]) - persistence)

"""The distribution of eᵀAe / eᵀe for least-squares residuals e = Mu, with u normal."""

import numpy as np


def ratio_moments(trace: float, square_trace: float, df: float) -> tuple[float, float]:
    """Its exact mean and standard deviation, from tr(MA), tr(MAMA) and the rank of M."""
    variance = 2 * (square_trace - trace**2 / df) / (df * (df + 2))
    return trace / df, float(np.sqrt(max(variance, 0.0)))


def chance_negative(weights: np.ndarray) -> float:
    """P(Σ w χ²₁ < 0), by inverting the moment generating function G(s) = Π (1 - 2sw)^(-1/2).

    P = (1/π) ∫₀^∞ Re[G(s) / -s] dt along s = c + it, for any c < 0 where G exists. Taking c near
    the saddle point keeps the relative accuracy of a tiny P.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)

    def log_integrand(s: np.ndarray) -> np.ndarray:
        return -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - np.log(-s)

    edge = 1 / (2 * weights.min())
    choices = edge / (1 + np.geomspace(1e-2, 1e12, 200))
    c = choices[log_integrand(choices).argmin()]
    # With t = scale sinh(u) the integrand is smooth and dies quickly, as the trapezium rule likes.
    scale, step = min(-c, c - edge), 0.05
    u = np.arange(step / 2, 40, step)
    heights = np.exp(log_integrand(c + 1j * scale * np.sinh(u))).real * scale * np.cosh(u)
    return float(np.clip(heights.sum() * step / np.pi, 0, 1))

"""P-values and intervals that hold for all the pairs of k means at once.

Both ways refer a t statistic to the largest of all the pairs' |t| when no means differ.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from fitline.numerics.tails import f_p, t_critical, t_p

DRAWS, BINS = 200_000, 400
MOST_SOLVED = 16  # degrees of freedom whose critical values are each solved for
Tail = Callable[[np.ndarray, float], np.ndarray]  # P(largest |t| > t), given df


def tukey(k: int) -> Tail:
    """The studentised range: its tail under a known σ, averaged over the estimate s of σ.

    P(range > w) = k ∫ φ(z) (Φ(z)ᵏ⁻¹ - (Φ(z) - Φ(z - w))ᵏ⁻¹) dz
    """
    from scipy.interpolate import CubicSpline  # slow to import

    widths, z = np.linspace(0, 50, 1001), np.linspace(-9, 35, 441)
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        all_within = (k - 1) * np.log1p(-special.ndtr(z - widths[:, None]) / below)
    density = k * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * below ** (k - 1) * (z[1] - z[0])
    log_tail = CubicSpline(widths, np.log(-np.expm1(all_within) @ density))

    def tail(t: np.ndarray, df: float) -> np.ndarray:
        s, weights = _estimates_of_sigma(df)
        w = np.sqrt(2) * np.multiply.outer(t, s)
        return np.where(w < widths[-1], np.exp(log_tail(np.minimum(w, widths[-1]))), 0) @ weights

    return tail


def _estimates_of_sigma(df: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for s/σ = √(χ²/df), evenly spaced in its logarithm."""
    if df > 1e9:
        return np.ones(1), np.ones(1)
    ends = np.array([special.gammaincinv(df / 2, 1e-30), special.gammainccinv(df / 2, 1e-17)])
    low, high = np.log(2 * ends / df) / 2
    logs = np.linspace(low, high, 1200 if df < 10 else 300)
    weights = np.exp(df * (logs - np.expm1(2 * logs) / 2))
    return np.exp(logs), weights / weights.sum()


def max_t(covariance: np.ndarray, later: np.ndarray, earlier: np.ndarray) -> Tail:
    """For these pairs of means with any covariance, from seeded directions.

    Normal errors are a length times a direction. The length's distribution is known, so only the
    direction is drawn: with m its largest standardised difference, the tail is P(F > t²/(k m²)).
    """
    k = len(covariance)
    sizes, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(sizes, 0)) @ axes.T
    pairs = root[later] - root[earlier]
    pairs /= np.linalg.norm(pairs, axis=1, keepdims=True)
    random, largest = np.random.default_rng(0), []
    for _ in range(DRAWS // 2000 if k <= 20 else DRAWS // 20_000):
        draws = random.standard_normal((2000, k)).T
        lengths = np.sqrt(np.einsum("ij,ij->j", draws, draws))
        largest.append(np.abs(pairs @ draws).max(axis=0) / lengths)
    m = np.sort(np.concatenate(largest)).reshape(BINS, -1).mean(axis=1)
    return lambda t, df: f_p(np.divide.outer(t, m) ** 2 / k, k, df).mean(axis=-1)


def adjusted(
    tail: Tail, t: np.ndarray, df: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's p-value and critical value, kept between no adjustment and Bonferroni's."""

    def bounded(size: np.ndarray, own_df: float) -> np.ndarray:
        single = t_p(size, own_df)
        return np.clip(tail(size, own_df), single, np.minimum(len(t) * single, 1))

    p, distinct = np.empty(len(t)), np.unique(df)
    for own_df in distinct:
        p[df == own_df] = bounded(np.abs(t[df == own_df]), own_df)
    inverses = 1 / distinct[::-1]
    if len(inverses) > MOST_SOLVED:
        inverses = np.linspace(inverses[0], inverses[-1], MOST_SOLVED)
    solve = partial(_critical, bounded, level, len(t))
    criticals = [solve(1 / inverse if inverse else np.inf) for inverse in inverses]
    return p, np.exp(np.interp(1 / df, inverses, np.log(criticals)))


def _critical(tail: Tail, level: float, count: int, df: float) -> float:
    """By the secant method, since the logarithm of a tail is almost straight; else by halving."""

    def excess(t: float) -> float:
        return np.log(tail(np.array([t]), df)[0] / (1 - level))

    low, high = t_critical(level, df), t_critical(1 - (1 - level) / count, df)
    earlier, later, before = low, high, excess(low)
    for _ in range(100):
        if abs(later - earlier) < 1e-12 * later:
            break
        now = excess(later)
        low, high = (later, high) if now > 0 else (low, later)
        root = later - now * (later - earlier) / (now - before) if now != before else np.nan
        earlier, later, before = later, root if low <= root <= high else (low + high) / 2, now
    return later

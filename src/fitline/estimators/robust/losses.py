"""Losses ρ(u) of a residual u in units of the scale, and the scales themselves.

With ψ = ρ', a row's weight is ψ(u)/u, which is 1 at zero.
"""

from dataclasses import dataclass

import numpy as np

NORMAL_MAD = 0.6745  # the median of |u| for normal errors, as MASS rounds it


@dataclass(frozen=True)
class Bisquare:
    """Tukey's loss, which is flat beyond k: ψ(u) = u (1 - (u/k)²)²."""

    k: float

    def _inside(self, u: np.ndarray) -> np.ndarray:
        """1 - (u/k)², or zero."""
        t = u.clip(-self.k, self.k)
        t /= self.k
        t *= t
        return np.subtract(1, t, out=t)

    @property
    def ceiling(self) -> float:
        return self.k**2 / 6

    def rho(self, u: np.ndarray) -> np.ndarray:
        t = self._inside(u)
        return self.ceiling * (1 - t * t * t)

    def weight(self, u: np.ndarray) -> np.ndarray:
        t = self._inside(u)
        return np.multiply(t, t, out=t)

    def curvature(self, u: np.ndarray) -> np.ndarray:
        """ψ'(u), which is negative where the loss levels off."""
        t = self._inside(u)
        return t * (5 * t - 4)

    def curvature_lost(self, weights: np.ndarray) -> np.ndarray:
        """1 - ψ'/weight for rows of these weights; anything finite where the weight is zero."""
        return 4 / np.sqrt(np.maximum(weights, 1e-200)) - 4


@dataclass(frozen=True)
class Huber:
    """Squares up to k, and absolute values beyond: ψ(u) is u clipped to ±k."""

    k: float

    def rho(self, u: np.ndarray) -> np.ndarray:
        psi = np.clip(u, -self.k, self.k)
        return psi * (u - psi / 2)

    def weight(self, u: np.ndarray) -> np.ndarray:
        return self.k / np.maximum(np.abs(u), self.k)

    def curvature(self, u: np.ndarray) -> np.ndarray:
        return (np.abs(u) <= self.k).astype(float)

    def curvature_lost(self, weights: np.ndarray) -> np.ndarray:
        return (weights < 1).astype(float)


Loss = Bisquare | Huber
RESISTANT = Bisquare(1.54764)  # its mean under normal errors is half its ceiling: 50% breakdown
LOSSES: dict[str, Loss] = {"mm": Bisquare(4.685061), "huber": Huber(1.345)}  # 95% efficient


def median(values: np.ndarray, counts: np.ndarray) -> float:
    """The median when each value is seen `counts` times."""
    if (counts == counts[0]).all():
        return sorted_median(np.sort(values), counts)
    order = np.argsort(values)
    return sorted_median(values[order], counts[order])


def sorted_median(values: np.ndarray, counts: np.ndarray) -> float:
    seen = counts.cumsum()
    low, high = values[seen.searchsorted(seen[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))]
    return float((low + high) / 2)


def m_scale(
    residuals: np.ndarray, counts: np.ndarray, df: float, floor: float, guess: float = 0.0
) -> float:
    """The s at which Σ ρ(r/s) is half of df times ρ's ceiling, or `floor` if that is more.

    Newton's method runs on log s, with bisection where a step would leave the bracket.
    """
    sizes, target = np.abs(residuals) / RESISTANT.k, counts.sum() - df / 2
    low, high = 0.0, np.inf
    scale = max(guess or median(sizes, counts) * RESISTANT.k / NORMAL_MAD, floor)
    for _ in range(200):
        inside = 1 - np.minimum(sizes / scale, 1) ** 2
        squares = inside * inside * counts
        cubes = squares @ inside
        excess, slope = target - cubes, 6 * (squares.sum() - cubes)
        if excess <= 0 and scale == floor:
            break
        low, high = (scale, high) if excess > 0 else (low, scale)
        step = min(max(excess / max(slope, 1e-300), -3), 3)
        scale = max(scale * np.exp(step), floor)
        if abs(step) < 1e-7 or high < low * (1 + 1e-12):
            break
        if not low < scale < high:
            scale = (low * high) ** 0.5
    return float(scale)

"""Sums over a fixed grid, from which come densities, smoothers and quantiles of any rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fitline.engine.states import Range

GRID = (96, 64)  # cells across and up
STRIPS = 8 * GRID[0]  # for smoothers and quantiles
SPAN = 2 / 3  # the share of the rows that each point of a smoother draws on
FEWEST_SMOOTHED = 10
FEW_VALUES = 8  # up to this many, a smoother joins their means


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray


def finite_range(values: np.ndarray) -> Range:
    """Passes over what is undefined."""
    return Range(np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf))


def widened(seen: Range, scale: float = 0.0) -> Range:
    """A range of positive width. One within rounding error, on `scale`, counts as one value."""
    if not seen.low <= seen.high:
        return Range(-1.0, 1.0)
    size = max(abs(seen.low), abs(seen.high), scale)
    if seen.high - seen.low > 1e-13 * size:
        return Range(float(seen.low), float(seen.high))
    margin = size / 3 or 1.0
    return Range(float(seen.low - margin), float(seen.low + 1.001 * margin))  # off a cell's edge


def bin_of(values: np.ndarray, span: Range, bins: int) -> np.ndarray:
    shares = (values - span.low) / (span.high - span.low)
    return np.clip(shares * bins, 0, bins - 1).astype(np.intp)


def defined(x: np.ndarray, y: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, ...]:
    known = ~np.isnan(y)
    return (x, y, mass) if known.all() else (x[known], y[known], mass[known])


def cell_sums(x: np.ndarray, y: np.ndarray, mass: np.ndarray, xs: Range, ys: Range) -> np.ndarray:
    """The mass in each cell of the grid."""
    x, y, mass = defined(x, y, mass)
    cells = bin_of(x, xs, GRID[0]) * GRID[1] + bin_of(y, ys, GRID[1])
    return np.bincount(cells, mass, GRID[0] * GRID[1]).reshape(GRID)


def strip_sums(x: np.ndarray, y: np.ndarray, mass: np.ndarray, xs: Range) -> np.ndarray:
    """The mass in each narrow strip of x, and its totals of x and y."""
    x, y, mass = defined(x, y, mass)
    strips = bin_of(x, xs, STRIPS)
    return np.array([np.bincount(strips, each, STRIPS) for each in (mass, mass * x, mass * y)])


def strip_means(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mass, mean x and mean y of the strips that hold rows."""
    mass, x, y = sums[:, sums[0] > 0]
    return mass, x / mass, y / mass


def smoother(sums: np.ndarray) -> Curve | None:
    """Local straight lines through the strips' means, with tricube weights (1 - |d|³)³."""
    mass, x, y = strip_means(sums)
    if len(x) <= FEW_VALUES:
        return Curve(x, y) if len(x) > 1 else None
    shares = mass.cumsum() / mass.sum()
    tail = np.clip(2.5 / len(x), 0.005, 0.05)  # out there, a row or two would steer it
    first, last = x[np.searchsorted(shares, [tail, 1 - tail])]
    if first == last:
        return None
    grid = np.linspace(first, last, 60)
    offsets = (x - grid[:, None]) / (x[-1] - x[0])
    nearest = np.argsort(np.abs(offsets), axis=1)
    inside = (mass[nearest].cumsum(axis=1) < SPAN * mass.sum()).sum(axis=1).clip(3, len(x) - 1)
    reach = np.take_along_axis(np.sort(np.abs(offsets), axis=1), inside[:, None], axis=1)
    weights = mass * np.maximum(1 - np.abs(offsets / (1.01 * reach)) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * offsets).sum(axis=1)
    centred = offsets - centre[:, None]
    slope = (weights * centred) @ y / np.maximum((weights * centred**2).sum(axis=1), 1e-12)
    return Curve(grid, weights @ y - slope * centre)


def normal_scores(mass: np.ndarray, n: int) -> np.ndarray:
    """The normal quantile at the middle rank of each ordered group: Φ⁻¹((i - a)/(n + 1 - 2a)).

    As in R, a is 3/8 up to ten observations and 1/2 beyond.
    """
    ranks = (mass.cumsum() - mass / 2) * n / mass.sum() + 0.5
    a = 3 / 8 if n <= 10 else 1 / 2
    return ndtri((ranks - a) / (n + 1 - 2 * a))

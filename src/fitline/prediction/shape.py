"""The shape of the errors, for prediction intervals: quantiles of the leave-one-out residuals.

Each residual is first divided by its own row's spread. One pass counts them in a fine histogram,
whose bins are fixed beforehand, so the blocks and the order of the rows do not matter. Where the
spread changes along an index the shape may too, as when the response has a floor, so many rows
give several shapes. Errors that could well be normal keep the normal interval, which is less noisy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fitline.numerics.matrix import OptionalArray, times
from fitline.numerics.tails import chi2_p

FEWEST_FOR_SHAPE = 100  # residual degrees of freedom
FEWEST_FOR_OWN_SHAPE = 2_500  # rows in a stretch of the index
MOST_SHAPES = 11
# The bins are even in asinh(error / FINEST): each spans 0.4% of its value, out to 10,000 σ.
FINEST, BINS_PER_UNIT, MIDDLE = 1e-3, 250, 4_250
BINS = 2 * MIDDLE + 1
SCORES = 40  # even, since the median may fall anywhere between two rows
CELL_EDGES = np.array([0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98])  # of probability
NOT_NORMAL = 0.01  # the p-value below which the shape is learned


@dataclass(frozen=True)
class ErrorShape:
    """Quantiles of the standardised errors: a row for each knot, a column for each normal score."""

    knots: np.ndarray  # along the index of the spread
    farthest: float  # the greatest normal score; the others are evenly spaced about 0
    quantiles: np.ndarray

    def quantile(self, probability: float, position: Any) -> Any:
        """Beyond the rows seen, a tail goes on at its last slope, or at least at the normal's."""
        score = special.ndtri(probability)
        scores = np.linspace(-self.farthest, self.farthest, self.quantiles.shape[1])
        last = np.clip(score, scores[0], scores[-1])
        inner, outer = np.transpose(
            [np.interp([last - np.sign(score), last], scores, own) for own in self.quantiles]
        )
        at_knots = outer + (score - last) * np.maximum(np.abs(outer - inner), 1)
        return np.interp(position, self.knots, at_knots) if len(at_knots) > 1 else at_knots[0]

    def limits(
        self, mean: np.ndarray, position: Any, spread: Any, margin: Any, level: float
    ) -> dict[str, Any]:
        """A new row's limits. A normal `margin` adds in squares to each side of the median."""
        low, median, high = (
            spread * self.quantile((1 + side * level) / 2, position) for side in (-1, 0, 1)
        )
        return {
            "pi_low": mean + median - np.sqrt((median - low) ** 2 + margin**2),
            "pi_high": mean + median + np.sqrt((high - median) ** 2 + margin**2),
        }


def histogram(
    errors: np.ndarray, position: Any, knots: np.ndarray, counts: OptionalArray
) -> np.ndarray:
    """The errors nearest each knot. Each is shared between two bins, so rounding moves no count."""
    known = np.isfinite(errors)
    places = np.arcsinh(np.where(known, errors, 0) / FINEST) * BINS_PER_UNIT + MIDDLE
    upper, bins = np.modf(np.clip(places, 1, BINS - 2))
    cells = bins.astype(np.intp) + BINS * np.searchsorted((knots[1:] + knots[:-1]) / 2, position)
    counts, size = times(known, counts), len(knots) * BINS
    found = np.bincount(cells, (1 - upper) * counts, size)
    found[1:] += np.bincount(cells, upper * counts, size)[:-1]
    return found.reshape(-1, BINS)


def shape_of(counts: np.ndarray, knots: np.ndarray) -> ErrorShape | None:
    """The shape in a histogram; None if the rows are too few, or could well be normal."""
    edges = FINEST * np.sinh((np.arange(BINS) + 0.5 - MIDDLE) / BINS_PER_UNIT)
    below, rows = counts.cumsum(axis=1), counts.sum(axis=1)
    if round(rows.sum()) < FEWEST_FOR_SHAPE or _may_be_normal(edges, below.sum(axis=0)):
        return None
    starts = _stretches(rows.round())
    below, sums, rows = (np.add.reduceat(each, starts) for each in (below, rows * knots, rows))
    # A new error falls below the k-th of n with probability k/(n + 1).
    scores = np.linspace(1, -1, SCORES) * special.ndtri(1 / (rows.min() + 1))
    quantiles = [np.interp(special.ndtr(scores) * (own[-1] + 1) - 0.5, own, edges) for own in below]
    # Further digits would be noise, and would only swell a saved model.
    rounded = [[float(f"{value:.4g}") for value in own] for own in quantiles]
    return ErrorShape(sums / rows, float(scores[-1]), np.array(rounded))


def _may_be_normal(edges: np.ndarray, below: np.ndarray) -> bool:
    """Pearson's test, on cells that are finer in the tails."""
    n = below[-1]
    found = np.diff(np.interp(special.ndtri(CELL_EDGES), edges, below), prepend=0, append=n)
    expected = n * np.diff(CELL_EDGES, prepend=0, append=1)
    return chi2_p(((found - expected) ** 2 / expected).sum(), len(CELL_EDGES) - 1) > NOT_NORMAL


def _stretches(rows: np.ndarray) -> list[int]:
    """The first knot of each run that has enough rows for a shape of its own."""
    starts, fewest = [0], max(FEWEST_FOR_OWN_SHAPE, rows.sum() / MOST_SHAPES)
    for knot in range(1, len(rows)):
        if min(rows[starts[-1] : knot].sum(), rows[knot:].sum()) >= fewest:
            starts.append(knot)
    return starts

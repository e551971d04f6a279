"""The Shapiro-Wilk test, by Royston's approximation (Statistics and Computing 2, 1992)."""

import numpy as np
from scipy import special

FEWEST_VALUES, MOST_VALUES = 6, 5000

# Corrections to the last two weights, as polynomials in 1/√n from the highest power down.
_LAST = [-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0.0]
_NEXT_TO_LAST = [-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0.0]


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    """Blom's expected normal order statistics, for ranks from 1."""
    return special.ndtri((ranks - 0.375) / (len(ranks) + 0.25))


def shapiro_wilk(values: np.ndarray) -> tuple[float, float]:
    """W, the squared correlation of the sorted values with their weights, and its p-value."""
    n = len(values)
    scores = normal_scores(np.arange(1, n + 1))
    ends = scores[-2:] / np.sqrt(scores @ scores)
    ends += [np.polyval(_NEXT_TO_LAST, n**-0.5), np.polyval(_LAST, n**-0.5)]
    middle = scores[2:-2] * np.sqrt((1 - 2 * ends @ ends) / (scores[2:-2] @ scores[2:-2]))
    weights = np.concatenate([-ends[::-1], middle, ends])
    centred = np.sort(values) - values.mean()
    w = min(float((weights @ centred) ** 2 / (centred @ centred)), 1 - 1e-16)

    # A transform of 1 - W is close to normal, with these moments.
    statistic = np.log1p(-w)
    if n < 12:
        statistic = -np.log(max(0.459 * n - 2.273 - statistic, 1e-300))
        mean = np.polyval([-0.0006714, 0.025054, -0.39978, 0.5440], n)
        log_spread = np.polyval([-0.0020322, 0.062767, -0.77857, 1.3822], n)
    else:
        mean = np.polyval([0.0038915, -0.083751, -0.31082, -1.5861], np.log(n))
        log_spread = np.polyval([0.0030302, -0.082676, -0.4803], np.log(n))
    return w, float(special.ndtr((mean - statistic) / np.exp(log_spread)))

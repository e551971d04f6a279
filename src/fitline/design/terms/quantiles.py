"""Exact quantiles of a column that need not fit in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fitline.design.terms.contract import Total


def quantiles(total: Total, count: float, probabilities: np.ndarray) -> np.ndarray:
    """Exact quantiles (R's type 7) in fixed memory."""
    return quantiles_of_each(lambda steps: [total(steps[0])], [count], probabilities)[0]


def quantiles_of_each(
    totals: Callable[[Sequence[Any]], Sequence[np.ndarray]],
    counts: Sequence[float],
    probabilities: np.ndarray,
) -> np.ndarray:
    """A row of quantiles for each column. Each pass settles the next bits of them all.

    `totals` is one pass that sums a step of its own for each column, as a `Total` does for one.
    """
    positions = np.outer(np.subtract(counts, 1), probabilities)
    ranks = np.hstack([np.floor(positions), np.ceil(positions)])
    prefixes, unsettled = np.zeros(ranks.shape, np.uint64), 64
    for bits in (13, 13, 13, 13, 12):
        unsettled -= bits
        distinct = [np.unique(own, return_inverse=True) for own in prefixes]
        histograms = totals([partial(_next_bits, known, bits, unsettled) for known, _ in distinct])
        for at, (histogram, (_, which)) in enumerate(zip(histograms, distinct, strict=True)):
            at_most = histogram.cumsum(axis=1)[which]
            digits = (at_most <= ranks[at, :, None]).sum(axis=1)
            ranks[at] -= np.where(digits > 0, at_most[np.arange(len(digits)), digits - 1], 0)
            prefixes[at] = prefixes[at] << bits | digits.astype(np.uint64)
    below, above = np.hsplit(_flipped((prefixes ^ 2**63).view(np.int64)).view(float), 2)
    return below + (positions % 1) * (above - below)


def _next_bits(
    prefixes: np.ndarray, bits: int, unsettled: int, x: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """For each prefix, a histogram of the next bits of the values that begin with it."""
    leading = (_flipped(x.view(np.int64)).view(np.uint64) ^ 2**63) >> unsettled
    which = prefixes.searchsorted(leading >> bits).clip(max=len(prefixes) - 1)
    cells = (which << bits) + (leading & (2**bits - 1)).astype(int)
    matching = counts * (prefixes[which] == leading >> bits)
    return np.bincount(cells, matching, len(prefixes) << bits).reshape(len(prefixes), -1)


def _flipped(bits: np.ndarray) -> np.ndarray:
    """The bits of floats as integers in the same order. It is its own inverse."""
    return bits ^ ((bits >> 63) & (2**63 - 1))

"""Exact quantiles of a column that need not fit in memory."""

from functools import partial

import numpy as np

from fitline.design.terms.contract import Total


def quantiles(total: Total, count: float, probabilities: np.ndarray) -> np.ndarray:
    """Exact quantiles (R's type 7) in fixed memory: each pass settles the next bits of each."""
    positions = probabilities * (count - 1)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)])
    prefixes, unsettled = np.zeros(len(ranks), np.uint64), 64
    for bits in (13, 13, 13, 13, 12):
        unsettled -= bits
        known, which = np.unique(prefixes, return_inverse=True)
        at_most = total(partial(_next_bits, known, bits, unsettled)).cumsum(axis=1)[which]
        digits = (at_most <= ranks[:, None]).sum(axis=1)
        ranks -= np.where(digits > 0, at_most[np.arange(len(ranks)), digits - 1], 0)
        prefixes = prefixes << bits | digits.astype(np.uint64)
    below, above = np.split(_flipped((prefixes ^ 2**63).view(np.int64)).view(float), 2)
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

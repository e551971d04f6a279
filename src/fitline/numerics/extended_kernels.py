"""Compiled forms of the primitives in extended precision.

Their sums must not be regrouped. So each of LANES rows has a running sum of its own, and the
loops over those vectorise as they are written. `places` lists the columns' high parts, and then
their low parts.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from fitline.numerics.kernels import SOURCE, kernel, load

LANES = 64
PAIR = "float64[:, ::1], float64[:, ::1]"  # high and low


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    signature = numba.float64(numba.float64, numba.float64, numba.float64)
    return signature, lambda context, builder, _, arguments: builder.fma(*arguments)


@numba.njit(inline="always")
def _plus_product(high: float, low: float, a: float, a_low: float, b: float, b_low: float) -> Any:
    """(high + low) + (a + a_low)(b + b_low), as a new high and low."""
    product = a * b
    small = _fused(a_low, b, _fused(a, b_low, _fused(a, b, -product)))
    total = high + product
    part = total - high
    small += low + ((high - (total - part)) + (product - part))
    rounded = total + small
    return rounded, small - (rounded - total)


@kernel()
def _load_exactly(places: Any, shift: Any, root: Any, start: int, count: int, tile: Any) -> None:
    width = len(places) // 2
    load(places, np.zeros(len(places)), root[:0], start, count, tile, 0)
    for j in range(width):
        high, low, centre = tile[j], tile[width + j], shift[j]
        for i in range(count):
            high[i], low[i] = _plus_product(high[i], low[i], centre, 0.0, -1.0, 0.0)
        if len(root):
            factors = root[start:]
            for i in range(count):
                high[i], low[i] = _plus_product(0.0, 0.0, high[i], low[i], factors[i], 0.0)


@kernel(f"void({SOURCE}, {PAIR})")
def cross_products(places: Any, shift: Any, root: Any, size: int, highs: Any, lows: Any) -> None:
    """Adds to one row of lanes for each pair of columns, in the order of the upper triangle."""
    width, tile = len(places) // 2, np.zeros((len(places), LANES))
    for start in range(0, size, LANES):
        count, pair = min(LANES, size - start), 0
        _load_exactly(places, shift, root, start, count, tile)
        for j in range(width):
            for k in range(j, width):
                a, a_low, b, b_low = tile[j], tile[width + j], tile[k], tile[width + k]
                high, low, pair = highs[pair], lows[pair], pair + 1
                for i in range(count):
                    high[i], low[i] = _plus_product(high[i], low[i], a[i], a_low[i], b[i], b_low[i])


@kernel(f"void({SOURCE}, {PAIR}, float64[:, ::1])")
def combine(places: Any, shift: Any, root: Any, size: int, highs: Any, lows: Any, out: Any) -> None:
    """Each row of highs + lows combines the columns into one row of `out`."""
    width, tile = len(places) // 2, np.zeros((len(places), 4 * LANES))
    for start in range(0, size, 4 * LANES):
        count = min(4 * LANES, size - start)
        _load_exactly(places, shift, root, start, count, tile)
        for r in range(len(highs)):
            high, low = out[r, start:], np.zeros(count)
            for j in range(width):
                a, a_low, c, c_low = tile[j], tile[width + j], highs[r, j], lows[r, j]
                for i in range(count if c else 0):
                    high[i], low[i] = _plus_product(high[i], low[i], a[i], a_low[i], c, c_low)

"""Compiled forms of the primitives in `matrix` and `groups`. Importing this module loads Numba.

A kernel reads columns where they lie, through a table of (address, stride) pairs, so one
compiled version serves any number of columns in any layout. It copies TILE rows at a time into
cache as (x - shift) * root. An empty `root` stands for ones.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba.extending import intrinsic

if numba.config.DISABLE_JIT:
    raise ImportError("The kernels read memory by address, so they run only when compiled.")

TILE = 256
SPARE = 3  # columns, that kernels may touch beyond the last
PADDED = TILE + 8  # rows a power of two apart would compete for the same cache sets
# With 512-bit vectors the cross-products keep up with BLAS for as long as a tile stays in cache.
WIDEST_PRODUCTS = 768 if "+avx512f" in get_host_cpu_features().flatten() else 64
SOURCE = "int64[:, ::1], float64[::1], float64[::1], int64"  # places, shift, root, row count
ROWS = "Array(float64, 2, 'C', readonly=True)"


def kernel(signature: str | None = None, reorder: bool = False) -> Callable[[Any], Any]:
    """Compile without the GIL. `reorder` lets sums be regrouped, which vectorises them."""
    fastmath = {"reassoc", "contract"} if reorder else False
    options = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}

    def compile_function(function: Any) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except Exception:  # the cache is damaged, or cannot be written
            return numba.njit(signature, **options)(function)

    return compile_function


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.CPointer(numba.float64)(numba.int64), generate


@kernel()
def load(places: Any, shift: Any, root: Any, start: int, count: int, tile: Any, at: int) -> None:
    for j in range(len(places)):
        stride, centre, out = places[j, 1], shift[j], tile[j, at:]
        column = _pointer(places[j, 0] + 8 * stride * start)
        if stride == 1:
            for i in range(count):
                out[i] = column[i] - centre
        else:
            for i in range(count):
                out[i] = column[i * stride] - centre
        if len(root):
            factors = root[start:]
            for i in range(count):
                out[i] *= factors[i]


@kernel()
def _aligned_zeros(rows: int, length: int) -> Any:
    """It starts on a cache line, as a vector that straddles two takes twice as long to read."""
    space = np.zeros(rows * length + 8)
    first = -np.int64(space.ctypes.data) % 64 // 8
    return space[first : first + rows * length].reshape(rows, length)


@numba.njit(inline="always")
def _add_three(sums: Any, row: int, at: int, first: float, second: float, third: float) -> None:
    sums[row, at] += first
    sums[row, at + 1] += second
    sums[row, at + 2] += third


@numba.njit(inline="always")
def _combine_tile(weights: Any, tile: Any, width: int, count: int, total: Any) -> None:
    """total = weights @ tile, four columns at a time, skipping the zeros of a triangle."""
    for j in range(0, width, 4):
        c0, c1, c2, c3 = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        a0, a1, a2, a3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
        if j == 0:
            for i in range(count):
                total[i] = c0 * a0[i] + c1 * a1[i] + c2 * a2[i] + c3 * a3[i]
        elif c0 != 0 or c1 != 0 or c2 != 0 or c3 != 0:
            for i in range(count):
                total[i] += c0 * a0[i] + c1 * a1[i] + c2 * a2[i] + c3 * a3[i]


@kernel(f"void({SOURCE}, float64[:, ::1])")
def stack(places: Any, shift: Any, root: Any, size: int, out: Any) -> None:
    for start in range(0, size, 64):  # few rows at a time: wide row-major data stays in cache
        load(places, shift, root, start, min(64, size - start), out, start)


@kernel(f"void({SOURCE}, float64[:, ::1])", reorder=True)
def cross_products(places: Any, shift: Any, root: Any, size: int, sums: Any) -> None:
    """Adds to the upper triangle of `sums`, holding 4 x 3 of them in registers at a time."""
    tile = _aligned_zeros(len(places) + SPARE, PADDED)
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        load(places, shift, root, start, count, tile, 0)
        for a in range(0, len(places), 4):
            a0, a1, a2, a3 = tile[a], tile[a + 1], tile[a + 2], tile[a + 3]
            for b in range(a, len(places), 3):
                b0, b1, b2 = tile[b], tile[b + 1], tile[b + 2]
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = 0.0
                for i in range(count):
                    s00, s01, s02 = s00 + a0[i] * b0[i], s01 + a0[i] * b1[i], s02 + a0[i] * b2[i]
                    s10, s11, s12 = s10 + a1[i] * b0[i], s11 + a1[i] * b1[i], s12 + a1[i] * b2[i]
                    s20, s21, s22 = s20 + a2[i] * b0[i], s21 + a2[i] * b1[i], s22 + a2[i] * b2[i]
                    s30, s31, s32 = s30 + a3[i] * b0[i], s31 + a3[i] * b1[i], s32 + a3[i] * b2[i]
                _add_three(sums, a, b, s00, s01, s02)
                _add_three(sums, a + 1, b, s10, s11, s12)
                _add_three(sums, a + 2, b, s20, s21, s22)
                _add_three(sums, a + 3, b, s30, s31, s32)


@kernel(f"void({SOURCE}, float64[:, ::1], int64, float64[:, ::1])", reorder=True)
def combine(
    places: Any, shift: Any, root: Any, size: int, combinations: Any, pooled: int, out: Any
) -> None:
    """out = combinations @ columns, but the first `pooled` give one row: their sum of squares."""
    tile = _aligned_zeros(len(places) + SPARE + 1, PADDED)
    scratch = tile[-1]
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        load(places, shift, root, start, count, tile, 0)
        for r in range(pooled):  # without any, `out` may have no row at all
            squares = out[0, start : start + count]
            if r == 0:
                squares[:] = 0.0
            _combine_tile(combinations[r], tile, len(places), count, scratch)
            for i in range(count):
                squares[i] += scratch[i] * scratch[i]
        for r in range(pooled, len(combinations)):
            total = out[r - len(combinations), start:]
            _combine_tile(combinations[r], tile, len(places), count, total)


@kernel(f"void({SOURCE}, int64[::1], float64[:, ::1])")
def group_sums(places: Any, shift: Any, root: Any, size: int, codes: Any, sums: Any) -> None:
    tile = _aligned_zeros(len(places) + SPARE, PADDED)
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        load(places, shift, root, start, count, tile, 0)
        own = codes[start : start + count]
        for j in range(len(places)):
            total, column = sums[:, j], tile[j]
            for i in range(count):
                if np.uint64(own[i]) < len(total):  # never write outside, whatever the codes
                    total[np.uint64(own[i])] += column[i]


@kernel(f"void({ROWS}, {ROWS}, float64[::1], float64[::1], float64[:, ::1])", reorder=True)
def products_with_rows(left: Any, right: Any, shift: Any, root: Any, sums: Any) -> None:
    """Adds leftᵀB to `sums`, for B = (right - shift) * root, and B's squares to its last row."""
    width, tile = len(shift), _aligned_zeros(8, -(-len(shift) // 8) * 8)
    c = np.zeros((left.shape[1], 8))
    b0, b1, b2, b3 = tile[0], tile[1], tile[2], tile[3]
    b4, b5, b6, b7 = tile[4], tile[5], tile[6], tile[7]
    for start in range(0, len(left), 8):
        count = min(8, len(left) - start)
        tile[count:] = 0.0
        for r in range(count):
            factor = root[start + r] if len(root) else 1.0
            for i in range(width):
                tile[r, i] = value = (right[start + r, i] - shift[i]) * factor
                sums[-1, i] += value * value
            for j in range(len(c)):
                c[j, r] = left[start + r, j]
        for j in range(len(c)):
            c0, c1, c2, c3 = c[j, 0], c[j, 1], c[j, 2], c[j, 3]
            c4, c5, c6, c7 = c[j, 4], c[j, 5], c[j, 6], c[j, 7]
            for i in range(width):
                half = c0 * b0[i] + c1 * b1[i] + c2 * b2[i] + c3 * b3[i]
                sums[j, i] += half + c4 * b4[i] + c5 * b5[i] + c6 * b6[i] + c7 * b7[i]


@kernel("void(Array(float64, 2, 'A', readonly=True), float64[:, ::1])")
def cumulative_sums(series: Any, out: Any) -> None:
    for j in range(len(out)):
        total = 0.0
        for i in range(out.shape[1]):
            total += series[j, i]
            out[j, i] = total


@kernel("int64[::1](int32[::1], Array(int64, 1, 'A', readonly=True), int64)")
def look_up(table: Any, keys: Any, first: int) -> Any:
    found = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        found[i] = table[min(np.uint64(keys[i] - first), np.uint64(len(table) - 1))]
    return found

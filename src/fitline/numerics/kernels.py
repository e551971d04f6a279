"""Compiled forms of the primitives in `matrix` and `groups`. Importing this module loads Numba.

A kernel reads columns where they lie, through a table of (address, stride) pairs, so one
compiled version serves any number of columns in any layout. It copies TILE rows at a time into
cache as (x - shift) * root. An empty `root` stands for ones.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

if numba.config.DISABLE_JIT:
    raise ImportError("The kernels read memory by address, so they run only when compiled.")

TILE = 512
PADDED = TILE + 8  # rows a power of two apart would compete for the same cache sets
SOURCE = "int64[:, ::1], float64[::1], float64[::1], int64"  # places, shift, root, row count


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


@kernel(f"void({SOURCE}, float64[:, ::1])")
def stack(places: Any, shift: Any, root: Any, size: int, out: Any) -> None:
    for start in range(0, size, 64):  # few rows at a time: wide row-major data stays in cache
        load(places, shift, root, start, min(64, size - start), out, start)


@kernel(f"void({SOURCE}, float64[:, ::1], float64[:, ::1])", reorder=True)
def cross_products(places: Any, shift: Any, root: Any, size: int, tile: Any, sums: Any) -> None:
    """Adds to the upper triangle of `sums`, holding 3 x 3 of them in registers at a time."""
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        load(places, shift, root, start, count, tile, 0)
        for a in range(0, len(places), 3):
            a0, a1, a2 = tile[a], tile[a + 1], tile[a + 2]
            for b in range(a, len(places), 3):
                b0, b1, b2 = tile[b], tile[b + 1], tile[b + 2]
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                for i in range(count):
                    s00, s01, s02 = s00 + a0[i] * b0[i], s01 + a0[i] * b1[i], s02 + a0[i] * b2[i]
                    s10, s11, s12 = s10 + a1[i] * b0[i], s11 + a1[i] * b1[i], s12 + a1[i] * b2[i]
                    s20, s21, s22 = s20 + a2[i] * b0[i], s21 + a2[i] * b1[i], s22 + a2[i] * b2[i]
                for cell, value in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
                    sums[a + cell // 3, b + cell % 3] += value


@kernel(f"void({SOURCE}, float64[:, ::1], float64[:, ::1], float64[:, ::1])", reorder=True)
def combine(
    places: Any, shift: Any, root: Any, size: int, tile: Any, combinations: Any, out: Any
) -> None:
    """out = combinations @ columns, four at a time, skipping the zeros of a triangle."""
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        load(places, shift, root, start, count, tile, 0)
        for r in range(len(combinations)):
            total = out[r, start:]
            for j in range(0, len(places), 4):
                c0, c1 = combinations[r, j], combinations[r, j + 1]
                c2, c3 = combinations[r, j + 2], combinations[r, j + 3]
                a0, a1, a2, a3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
                if j == 0:
                    for i in range(count):
                        total[i] = c0 * a0[i] + c1 * a1[i] + c2 * a2[i] + c3 * a3[i]
                elif c0 != 0 or c1 != 0 or c2 != 0 or c3 != 0:
                    for i in range(count):
                        total[i] += c0 * a0[i] + c1 * a1[i] + c2 * a2[i] + c3 * a3[i]


@kernel(f"void({SOURCE}, float64[:, ::1], int64[::1], float64[:, ::1])")
def group_sums(
    places: Any, shift: Any, root: Any, size: int, tile: Any, codes: Any, sums: Any
) -> None:
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        load(places, shift, root, start, count, tile, 0)
        own = codes[start : start + count]
        for j in range(len(places)):
            total, column = sums[:, j], tile[j]
            for i in range(count):
                if np.uint64(own[i]) < len(total):  # never write outside, whatever the codes
                    total[np.uint64(own[i])] += column[i]


@kernel("int64[::1](int32[::1], Array(int64, 1, 'A', readonly=True), int64)")
def look_up(table: Any, keys: Any, first: int) -> Any:
    found = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        found[i] = table[min(np.uint64(keys[i] - first), np.uint64(len(table) - 1))]
    return found

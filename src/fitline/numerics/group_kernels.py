"""Compiled forms of the primitives in `groups` that visit a whole matrix for each row's group."""

from typing import Any

from fitline.numerics.kernels import kernel

ROWS = "float64[:, ::1]"


@kernel(f"void(float64[:, :, ::1], {ROWS}, int64[::1], {ROWS})", reorder=True)
def group_combine(recipes: Any, columns: Any, codes: Any, out: Any) -> None:
    for row in range(len(codes)):
        group = codes[row]
        for i in range(len(out)):
            total = 0.0
            for j in range(len(columns)):
                total += recipes[group, i, j] * columns[j, row]
            out[i, row] = total


@kernel(f"void({ROWS}, {ROWS}, int64[::1], float64[::1], float64[:, :, ::1])", reorder=True)
def group_pair_sums(weights: Any, columns: Any, codes: Any, pairs: Any, sums: Any) -> None:
    for row in range(len(codes)):
        at, group = 0, codes[row]
        for s in range(len(columns)):
            for t in range(s, len(columns)):
                pairs[at] = columns[s, row] * columns[t, row]
                at += 1
        for i in range(len(weights)):
            weight = weights[i, row]
            for j in range(len(pairs)):
                sums[group, i, j] += weight * pairs[j]

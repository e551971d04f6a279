"""The state of a run of rows, for many runs side by side: how states merge, and how they solve.

A state is a column of numbers: the total weight; the mean of each of the q columns of [X y], as
a rounded part and then a remainder; and the centred cross-products UᵀDU, as the rows of the unit
triangle U with D on its diagonal. Rows enter by rotations without square roots (Gentleman, 1973),
so nothing is ever subtracted, and the columns' condition number is not squared.

Each run has a lane. This code runs as it stands, where `each` gives all the lanes at once, and
`compiled` makes loops of it. So a value that is read from a lane may be a view.
"""

from typing import Any

import numpy as np

from fitline.numerics.factor import ROWS_NOISE

LEVEL_NOISE = 4e-16  # the rounding of the values themselves, which centring cannot remove
LEAST, MOST = 1e-300, 1e300  # sums of squares outside these have lost digits


def each(lanes: int) -> Any:
    return (slice(None),)


def pick(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(condition, chosen, otherwise)


def state_size(q: int) -> int:
    return diagonal(q, q)


def diagonal(q: int, j: int) -> int:
    """Where row j of the triangle starts."""
    return 1 + 2 * q + j * q - j * (j - 1) // 2


def rotate(state: Any, q: int, row: Any, first: int) -> None:
    """Adds row[:q], which is zero before `first` and has the weight row[q]. Two more are spare."""
    lanes = state.shape[1]
    for j in range(first, q):
        at = diagonal(q, j) - j
        for lane in each(lanes):
            old, pull = state[at + j, lane], row[q, lane] * row[j, lane]
            new = old + pull * row[j, lane]
            inverse = 1 / pick(new == 0, 1.0, new)
            kept = pick(new == 0, 1.0, old * inverse)
            row[q + 1, lane] = kept
            row[q + 2, lane] = pull * inverse
            row[q, lane] *= kept
            state[at + j, lane] = new
        for k in range(j + 1, q):
            for lane in each(lanes):
                old, value = state[at + k, lane], row[k, lane]
                rest = value - row[j, lane] * old
                state[at + k, lane] = row[q + 1, lane] * old + row[q + 2, lane] * value
                row[k, lane] = rest


def merge(state: Any, other: Any, q: int, row: Any) -> None:
    """Adds `other`, which is a state, or else just a weight and one row's values.

    Besides their own, the two runs have the cross-products δδᵀ w₁w₂ / (w₁ + w₂), where δ is the
    difference of their means.
    """
    lanes, is_state = state.shape[1], len(other) > 1 + q
    for lane in each(lanes):
        own, added = state[0, lane], other[0, lane]
        total = own + added
        share = pick(own < added, -own, added) / pick(total == 0, 1.0, total)
        row[q, lane] = pick(own < added, added, own) * np.abs(share)
        row[q + 1, lane] = share  # the step from the heavier run's mean, as a share of δ
        row[q + 2, lane] = own - added
        state[0, lane] = total
    for j in range(q):
        for lane in each(lanes):
            high, low = state[1 + j, lane], state[1 + q + j, lane]
            other_low = other[1 + q + j, lane] if is_state else 0.0
            delta = (other[1 + j, lane] - high) + (other_low - low)
            base = pick(row[q + 2, lane] < 0, other[1 + j, lane], high)
            step = pick(row[q + 2, lane] < 0, other_low, low) + delta * row[q + 1, lane]
            mean = base + step
            state[1 + j, lane] = mean
            state[1 + q + j, lane] = step - (mean - base)
            row[j, lane] = delta
    rotate(state, q, row, 0)
    for j in range(q if is_state else 0):
        at = diagonal(q, j) - j
        for lane in each(lanes):
            row[q, lane] = other[at + j, lane]
            row[j, lane] = 1.0
        for k in range(j + 1, q):
            for lane in each(lanes):
                row[k, lane] = other[at + k, lane]
        rotate(state, q, row, j)


def sweep(rows: Any, fresh: Any, backwards: bool, state: Any, table: Any) -> None:
    """Adds rows[step] to `state` in turn, emptying it first where fresh[step].

    Each step's state goes in `table`, unless that is empty.
    """
    steps, q, lanes = len(rows), rows.shape[1] - 1, rows.shape[2]
    row = np.empty((q + 3, lanes))
    for turn in range(steps):
        step = steps - 1 - turn if backwards else turn
        for lane in range(lanes):
            if fresh[step, lane]:
                state[:, lane] = 0.0
        merge(state, rows[step], q, row)
        for j in range(len(state) if len(table) else 0):
            for lane in each(lanes):
                table[step, j, lane] = state[j, lane]


def fetch(table: Any, places: Any, state: Any) -> None:
    """The states at these places of a table, whose place p is step p % steps of lane p // steps."""
    steps, size, width = table.shape
    flat, lanes = table.reshape(-1), state.shape[1]
    offsets = np.empty(lanes, np.uint64)
    for lane in each(lanes):
        whole = np.floor((places[lane] + 0.5) / steps)
        offsets[lane] = (places[lane] - whole * steps) * (size * width) + whole
    for j in range(size):
        entries = flat[j * width :]
        for lane in each(lanes):
            state[j, lane] = entries[offsets[lane]]


def solve(state: Any, q: int, intercept: bool, counts: Any, out: Any) -> None:
    """Writes R², q coefficients and their q errors, the intercept's first, or else NaN.

    With V = U⁻¹, the last column of V holds minus the slopes, and (XᵀX)⁻¹ = V D⁻¹ Vᵀ. Dependence
    among the columns is judged as in `Factor`.
    """
    lanes, last = state.shape[1], q - 1
    row, noise = np.empty((q + 3, lanes)), np.empty((q, lanes))
    if not intercept:
        for j in range(q + 1):
            for lane in each(lanes):
                row[j, lane] = state[(1 + j) % (q + 1), lane]
        rotate(state, q, row, 0)
    squares, constant, rounding, spoilt = np.zeros(lanes), row[q], row[q + 1], row[q + 2]
    for lane in each(lanes):
        spoilt[lane] = 0.0
        out[1 + q, lane] = 1 / state[0, lane]
    for j in range(q):
        own = diagonal(q, j)
        for lane in each(lanes):
            squares[lane] = state[own, lane]
            row[j, lane] = 1.0
        for i in range(j - 1, -1, -1):
            at = diagonal(q, i) - i
            for lane in each(lanes):
                entry = state[at + j, lane]
                squares[lane] += state[at + i, lane] * entry * entry
                row[i, lane] = -entry
            for k in range(i + 1, j):
                for lane in each(lanes):
                    row[i, lane] -= state[at + k, lane] * row[k, lane]
        for lane in each(lanes):
            level = LEVEL_NOISE * state[1 + j, lane]
            noise[j, lane] = ROWS_NOISE**2 * squares[lane] + state[0, lane] * level * level
            in_range = (squares[lane] < MOST) & ((squares[lane] > LEAST) | (squares[lane] == 0))
            spoilt[lane] = pick(in_range, spoilt[lane], np.nan)
            constant[lane] = rounding[lane] = 0.0
        for i in range(j + 1):
            for lane in each(lanes):
                constant[lane] += state[1 + i, lane] * row[i, lane]
                rounding[lane] += noise[i, lane] * row[i, lane] * row[i, lane]
        if j < last:
            for lane in each(lanes):
                spoilt[lane] = pick(state[own, lane] > rounding[lane], spoilt[lane], np.nan)
                rounding[lane] = 1 / state[own, lane]
                out[1 + q, lane] += constant[lane] * constant[lane] * rounding[lane]
                out[2 + q + j, lane] = 0.0
            for i in range(j + 1):
                for lane in each(lanes):
                    out[2 + q + i, lane] += row[i, lane] * row[i, lane] * rounding[lane]
    own, variance = diagonal(q, last), rounding
    for lane in each(lanes):
        df = counts[lane] - last - intercept
        spoilt[lane] = pick(df >= 0, spoilt[lane], np.nan)
        variance[lane] = pick(df > 0, state[own, lane] / df, np.nan) + spoilt[lane]
        out[0, lane] = 1 - state[own, lane] / squares[lane] + spoilt[lane]
        out[1, lane] = constant[lane] + spoilt[lane]
    for j in range(last):
        for lane in each(lanes):
            out[2 + j, lane] = spoilt[lane] - row[j, lane]
    for j in range(1 + q, 1 + 2 * q):
        for lane in each(lanes):
            out[j, lane] = np.sqrt(out[j, lane] * variance[lane])


def fit_pairs(
    tails: Any, heads: Any, places: Any, counts: Any, q: int, intercept: bool, out: Any
) -> None:
    """Solves tails at places[0, step] merged with heads at places[1, step], into out[step]."""
    size, lanes = heads.shape[1], places.shape[2]
    state, other, row = np.empty((size, lanes)), np.empty((size, lanes)), np.empty((q + 3, lanes))
    for step in range(len(out)):
        fetch(tails, places[0, step], state)
        fetch(heads, places[1, step], other)
        merge(state, other, q, row)
        solve(state, q, intercept, counts[step], out[step])


def split(starts: Any, ends: Any, cuts: Any, places: Any) -> None:
    """Cuts the rows so that each window is the tail of one run and the head of the next.

    `places` gets the first row of each tail and the last of each head, or the row after all the
    windows for a part that is empty.
    """
    cut, empty = 0, ends[-1]
    for i in range(len(starts)):
        if starts[i] > cut:
            cut = ends[i]
            cuts[cut] = True
        places[0, i] = starts[i] if starts[i] < cut else empty
        places[1, i] = ends[i] - 1 if ends[i] > cut else empty

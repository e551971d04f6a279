"""The rows on which a fit is started: all of a small table, and a sample of a large one.

Rows are drawn by their numbers, so no block size or source changes them. A row of high leverage,
such as one of a rare level, is more likely to be drawn, and then stands for fewer rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.design.stream import Rows
from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.estimators.robust.losses import median
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.triangular import EPSILON

SUBSAMPLE_ROWS = 5000
ROWS_PER_TERM = 40  # a level with no more rows than this is taken whole
FARTHEST = 1e60  # in units of its column's spread; a value beyond is only a larger outlier
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, whose multiples spread most evenly


@dataclass(frozen=True)
class Weighting:
    """A precision weight rescales its row's residual. Other weights count the row more times."""

    by_precision: bool
    typical: float  # what a weight is divided by

    @staticmethod
    def of(estimate: Estimate) -> "Weighting":
        sample = estimate.sample
        return Weighting(sample.weight_type == "precision", sample.weight_total / sample.n)

    def root(self, rows: Rows) -> OptionalArray:
        if rows.weights is None or not self.by_precision:
            return None
        return np.sqrt(rows.weights / self.typical)

    def counts(self, rows: Rows) -> OptionalArray:
        return None if rows.weights is None or self.by_precision else rows.weights / self.typical


@dataclass(frozen=True)
class Subsample:
    """`columns` and `y` are centred and scaled. `x` spans the same space, well conditioned.

    With A the design's matrix less `shift`, x and then y are `combinations` of A.
    """

    columns: np.ndarray
    x: np.ndarray
    y: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    continuous: np.ndarray  # which columns are neither constant, two-valued nor mostly one value
    shift: np.ndarray
    combinations: np.ndarray
    df: float  # the residual degrees of freedom, on the scale of `counts`
    unit: float  # of y
    floor: float  # a scale this small is rounding error
    whole: bool

    def residual_combination(self, coef: np.ndarray) -> np.ndarray:
        """Gives y - x·coef from A."""
        return self.combinations[-1] - coef @ self.combinations[:-1]

    def weighted_fit(self, weights: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Weighted least squares, which stays at `coef` in any direction that has no weight."""
        weighted = self.x.T * (weights * self.counts)
        return coef + steadied_solve(weighted @ self.x, weighted @ (self.y - self.x @ coef))

    def only(self, columns: np.ndarray, y: np.ndarray) -> "Subsample":
        """The regression of another response on some of the columns."""
        return replace(self, x=self.columns[:, columns], y=y)


def steadied_solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solves one or many systems, with a ridge just large enough to survive a singular one."""
    steadied = gram.copy()
    diagonal = np.einsum("...ii->...i", steadied)  # a view
    diagonal += 1e-13 * diagonal + 1e-200
    return np.linalg.solve(steadied, right[..., None])[..., 0]


def subsample(plain: Estimate, seed: int) -> Subsample:
    """`plain` is the least-squares fit, which gives the leverages and the estimable columns."""
    whole = plain.sample.rows <= SUBSAMPLE_ROWS
    table = np.hstack(plain.fold(Reducer(_drawing(plain, seed, whole))))
    table = table[:, np.lexsort(table)]  # so that the order of the rows plays no part
    values, root, counts = table[:-2], table[-2], table[-1]
    used = np.append(plain.solution.columns, len(values) - 1)

    centres = np.array([median(column, counts) for column in values[used]])
    distances = np.abs(values[used] - centres[:, None])
    spreads = np.array([median(column, counts) for column in distances])
    two_valued = [len(np.unique(column)) <= 2 for column in values[used[:-1]]]
    continuous = (spreads[:-1] > 0) & ~np.array(two_valued, bool)
    shift = np.zeros(len(values))
    if plain.design.intercept:
        shift[used] = centres * np.append(continuous, True)  # indicators are never shifted
    shifted = (values - shift[:, None])[used] * root
    units = np.array([_typical_size(column, counts) for column in shifted])
    scaled = np.clip(shifted / units[:, None], -FARTHEST, FARTHEST).T

    columns, k = scaled[:, :-1], len(used) - 1
    tamed = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1)
    whitening = np.eye(k + 1)
    whitening[:k, :k] = np.linalg.inv(np.linalg.qr(tamed, mode="r")) * len(tamed) ** 0.5
    combinations = np.zeros((k + 1, len(values)))
    combinations[:, used] = whitening.T / units
    return Subsample(
        columns=columns,
        x=np.asfortranarray(columns @ whitening[:k, :k]),
        y=scaled[:, -1].copy(),
        counts=counts,
        continuous=continuous,
        shift=shift,
        combinations=combinations,
        df=counts.sum() * plain.df_resid / plain.sample.n,
        unit=units[-1],
        floor=max(1e-12, EPSILON * abs(centres[-1]) / units[-1]),
        whole=whole,
    )


def _typical_size(column: np.ndarray, counts: np.ndarray) -> float:
    filled = column != 0
    return median(np.abs(column[filled]), counts[filled]) if filled.any() else 1.0


def _drawing(plain: Estimate, seed: int, whole: bool) -> Any:
    """The step that draws a block's rows: their columns, then their roots and counts."""
    weighting, rate = Weighting.of(plain), SUBSAMPLE_ROWS / plain.sample.n
    offset = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)

    def step(block: Residuals) -> list[np.ndarray]:
        rows, ones = block.rows, np.ones(block.size)
        root, counts = weighting.root(rows), weighting.counts(rows)
        root, counts = ones if root is None else root, ones if counts is None else counts
        chances, at = ones, np.arange(block.size)
        if not whole:
            leverage = block.leverage if block.counts is None else block.leverage * block.counts
            chances = np.maximum(rate * counts, ROWS_PER_TERM * leverage)
            draws = (block.numbers.astype(np.uint64) + offset) * _GOLDEN
            at = np.flatnonzero(draws < chances * 2.0**64)
        stands_for = counts[at] / np.minimum(chances[at], 1)
        return [np.vstack([rows.matrix[at].stack(), root[at], stands_for])]

    return step

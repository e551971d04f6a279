"""The scale of the residuals, which is found together with coefficients of its own.

Each is settled on the subsample first. A large table then takes a few Newton steps on all its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.estimators.reweighting import NoConvergence
from fitline.estimators.robust.losses import (
    LOSSES,
    NORMAL_MAD,
    RESISTANT,
    Loss,
    m_scale,
    median,
    sorted_median,
)
from fitline.estimators.robust.start import MOST_STEPS, Candidate, downhill, least_absolute
from fitline.estimators.robust.subsample import FARTHEST, Subsample, Weighting, steadied_solve
from fitline.numerics.matrix import Matrix, OptionalArray, times

MOST_PASSES = 100
ROUNDING = 1e-14  # of a residual, in the subsample's units
HUBER = LOSSES["huber"]
# A size's bin is the exponent and first six bits of its distance from a centre.
_DROPPED_BITS, _FIRST_BIN, _BINS = 46, (1023 - 45) * 64, 100 * 64


def not_converged() -> NoConvergence:
    return NoConvergence(
        "The scale of the residuals did not converge, so there is no result. About half of the "
        "rows may lie exactly on one line: fit those and the others apart, or use quantile."
    )


def huber_estimate(sample: Subsample) -> Candidate:
    """Huber's coefficients, at the scale that is the MAD about zero of their own residuals."""
    coef, move = least_absolute(sample, np.ones(len(sample.y))), np.inf
    residuals, scale, last_change = sample.y - sample.x @ coef, 0.0, 0.0
    for step in range(10 * MOST_STEPS):
        found = max(median(np.abs(residuals), sample.counts) / NORMAL_MAD, sample.floor)
        if found == sample.floor or (
            move < 1e-10 and abs(found - scale) < 1e-10 * found + ROUNDING
        ):
            return Candidate(coef, found)
        # A step that turns back is halved, which ends any cycle.
        change = found - scale
        scale += change / 2 if step > 20 and change * last_change < 0 else change
        last_change = change
        coef, before = downhill(sample, HUBER, coef, scale, near=True), residuals
        residuals = sample.y - sample.x @ coef
        move = (np.abs(residuals - before).mean() - ROUNDING) / scale
    raise not_converged()


class NewtonSums(NamedTuple):
    """Over all the rows, with u the residual over the scale."""

    gradient: np.ndarray  # Σ ψ x
    hessian: np.ndarray  # Σ ψ' x xᵀ
    drift: np.ndarray  # Σ ψ' u x, by which the gradient falls as log scale rises

    def moves(self) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step at this scale, and its change for each unit of log scale."""
        curvatures, axes = np.linalg.eigh(self.hessian)
        hessian = axes * np.maximum(np.abs(curvatures), 1e-3 * np.median(curvatures)) @ axes.T
        step = steadied_solve(hessian, self.gradient)
        return step, step - steadied_solve(hessian, self.drift)


@dataclass(frozen=True)
class AllRows:
    """Passes over a large table, in the coordinates of its subsample."""

    stream: Stream
    sample: Subsample
    weighting: Weighting
    n: int
    df: int

    @property
    def tolerance(self) -> float:
        """For a scale: a hundredth of its standard error, and less where passes are cheap."""
        return min(0.01 / self.n**0.5, 1e-11 * self.n)

    def _fold(self, start: Candidate, step: Callable[[Any, Any, OptionalArray], Any]) -> Any:
        """The sum of `step`, which is given each block's x (by column), u and counts."""
        sample, weighting, shift = self.sample, self.weighting, self.sample.shift
        residual = sample.residual_combination(start.coef) / start.scale
        combinations = np.vstack([sample.combinations[:-1], residual])

        def on_block(rows: Rows) -> Any:
            columns = rows.matrix.combine(combinations, shift, weighting.root(rows))
            return step(columns[:-1], columns[-1].clip(-FARTHEST, FARTHEST), weighting.counts(rows))

        return self.stream.fold(Reducer(on_block))

    def s_scale(self, start: Candidate) -> float:
        """The least M-scale near `start`. At the least, the coefficients' error counts squared."""

        def step(x: np.ndarray, u: np.ndarray, counts: OptionalArray) -> Any:
            psi = times(RESISTANT.weight(u) * u, counts)
            loss = times(RESISTANT.rho(u), counts).sum()
            return _newton_sums(RESISTANT, x, u, psi, counts), loss, psi @ u

        floor, target, lowest = self.sample.floor, RESISTANT.ceiling * self.df / 2, np.inf
        for _ in range(MOST_PASSES):
            sums, loss, slope = self._fold(start, step)
            if loss <= target and start.scale == floor:
                return floor
            if abs(loss - target) > 0.2 * slope:  # too far for Newton's method
                sizes, counts = _filled(self._fold(start, lambda x, u, c: _binned(u, c, 0)), 0)
                scale = m_scale(sizes * start.scale, counts, self.df, floor)
                start = start._replace(scale=scale)
                continue
            move, change = sums.moves()
            gain = sums.gradient @ move / 2
            growth = (loss - gain - target) / slope
            own = start.scale * np.exp((loss - target) / slope)
            scale = max(start.scale * np.exp(growth), floor)
            # The gain is allowed for, so what is left of it is of the third order.
            if (gain / slope) ** 1.5 + growth**2 < self.tolerance + ROUNDING / scale:
                return float(scale)
            # The scale can be nearly flat, and a step overshoot. Reweighting is slow but sure.
            if own > lowest or gain > 0.1 * slope:
                move, change = self._reweighting_move(start), 0 * change
            lowest = min(lowest, own)
            start = Candidate(start.coef + start.scale * (move + growth * change), scale)
        raise not_converged()

    def _reweighting_move(self, start: Candidate) -> np.ndarray:
        def step(x: np.ndarray, u: np.ndarray, counts: OptionalArray) -> np.ndarray:
            return Matrix([*x, u]).cross_products(root=times(RESISTANT.weight(u), counts) ** 0.5)

        products = self._fold(start, step)
        return steadied_solve(products[:-1, :-1], products[:-1, -1])

    def huber(self, start: Candidate) -> Candidate:
        """Newton's method on the coefficients and the MAD together."""

        def step(x: np.ndarray, u: np.ndarray, counts: OptionalArray) -> Any:
            psi = times(u.clip(-HUBER.k, HUBER.k), counts)
            middling = times(np.abs(np.abs(u) - NORMAL_MAD) < 0.1, counts)
            pull = x @ np.copysign(middling, u), middling.sum()
            return _newton_sums(HUBER, x, u, psi, counts), _binned(u, counts, NORMAL_MAD), pull

        for passes in range(MOST_PASSES):
            sums, bins, (pull, middling) = self._fold(start, step)
            middle = sorted_median(*_filled(bins, NORMAL_MAD))
            if (scale := start.scale * middle / NORMAL_MAD) <= self.sample.floor:
                return start._replace(scale=self.sample.floor)
            if abs(middle / NORMAL_MAD - 1) > 0.2:  # too far for Newton's method
                start = start._replace(scale=scale)
                continue
            move, change = sums.moves()
            pull = pull / max(middling, 1)  # how the median falls as the coefficients rise
            growth = (middle - NORMAL_MAD - pull @ move) / max(NORMAL_MAD + pull @ change, 0.05)
            move, growth = move + growth * change, max(growth, -0.5)
            length = (move @ sums.hessian @ move / self.n) ** 0.5
            share = 1 if passes < 10 else 0.5  # which ends any cycle
            coef = start.coef + share * start.scale * move
            start = Candidate(coef, start.scale * (1 + share * growth))
            # Such a step moves the median by about √(length/n), which Newton cannot foresee.
            allowed = max(self.n * self.tolerance**2, self.tolerance) + ROUNDING / scale
            if max(abs(growth), length) < allowed:
                return start
        raise not_converged()


def _newton_sums(
    loss: Loss, x: np.ndarray, u: np.ndarray, psi: np.ndarray, counts: OptionalArray
) -> NewtonSums:
    bends, both = np.asarray(times(loss.curvature(u), counts), float), Matrix([*x, u])
    products = both.cross_products(root=np.sqrt(bends.clip(min=0)))
    if len(falling := np.flatnonzero(bends < 0)):
        products -= both[falling].cross_products(root=np.sqrt(-bends[falling]))
    return NewtonSums(x @ psi, products[:-1, :-1], products[:-1, -1])


def _binned(u: np.ndarray, counts: OptionalArray, centre: float) -> np.ndarray:
    """The count and the sum of |u| - centre, in bins that narrow without end towards the centre.

    So a median that was guessed well is found exactly, in memory that does not grow with the rows.
    """
    gaps = np.abs(u) - centre
    steps = ((np.abs(gaps).view(np.int64) >> _DROPPED_BITS) - _FIRST_BIN).clip(0, _BINS - 1)
    bins = _BINS + (steps ^ (gaps.view(np.int64) >> 63))  # mirrored below the centre
    return np.array([np.bincount(bins, each, 2 * _BINS) for each in (counts, times(gaps, counts))])


def _filled(bins: np.ndarray, centre: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean size and the count of each bin that has rows, in order."""
    counts, sums = bins[:, bins[0] > 0]
    return centre + sums / counts, counts

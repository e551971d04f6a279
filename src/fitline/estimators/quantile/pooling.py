"""The exact quantile fit of more rows than memory holds, after Portnoy and Koenker (1997).

A fit to a sample shows which rows lie surely above or below the answer. Each such pool is replaced
by its mean, which can only lower the loss, and leaves it the same if the pool's residuals share a
sign. So a minimiser of the small problem that leaves every pool on one side minimises the whole.
A pass verifies that. Where it fails, the pools are split by the new fit and solved again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.threads import single_blas
from fitline.estimators.quantile.simplex import Points, Simplex, Vertex, typical_size, unconverged
from fitline.numerics.extended import Extended, extended, rounded
from fitline.numerics.matrix import Matrix

WHOLE = 10_000  # rows that are solved without a sample
HELD_VALUES = 3_000_000  # in a sample or a band
BAND = 3.5  # standard errors of the sample's fit, on each side of it
JITTER = 1e-6  # of a typical residual; it only decides which pool a tied row joins
VERIFIED = 1e-12  # a residual this small beside its terms has no sign
MOST_ROUNDS = 50


@dataclass(frozen=True)
class Problem:
    """Minimise Σ w ρ(y - z·b), where each column of z = basis (A - shift) has mean square 1."""

    q: float
    basis: np.ndarray | Extended
    shift: np.ndarray
    rows: int
    weight_total: float

    def residual_combination(self, coef: np.ndarray) -> Extended:
        """A less its shift, times this, is y - z·coef."""
        return np.eye(len(self.shift))[-1] - (Extended(coef[None]) @ extended(self.basis))[0]

    def points(self, rows: Rows, sample: float = np.inf) -> tuple[Points, np.ndarray]:
        """A block's part of a sample of about this many rows, and the length of each z.

        Heavy rows and those of high leverage, such as a rare level's, are likelier to be drawn,
        and weigh less to make up for it. A larger sample holds every smaller one.
        """
        z, numbers = rows.matrix.combine(self.basis, self.shift), rows.kept.numbers
        y = np.asarray(rounded(rows.matrix.pieces[-1] - self.shift[-1]), float)
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        weights = weights * (self.rows / self.weight_total)
        squares = np.einsum("ij,ij->j", z, z)
        draws, jitter = _uniform_pair(numbers)
        points = Points(z, y, jitter - 0.5, weights, numbers)
        if sample >= self.rows:
            return points, np.sqrt(squares)
        chances = weights * (1 + squares / len(z)) * (sample / self.rows / 2)
        drawn = np.flatnonzero(draws < chances)
        points = _taken(points, drawn)
        weights = points.weights / np.minimum(chances[drawn], 1)
        return points._replace(weights=weights), np.sqrt(squares[drawn])


class Minimiser(NamedTuple):
    residual_combination: Extended  # of A less the shift
    shift: np.ndarray
    unique: bool


@dataclass(frozen=True)
class Pooling:
    """Rows near any of the trial fits are held. The others are pooled by their sides of them."""

    problem: Problem
    sample: float
    trials: tuple[Vertex, ...]
    jitter: float
    band: float
    holds_crossers: bool = False  # whether to hold every row on which the trials disagree

    def _sorted(self, rows: Rows) -> tuple[Points, np.ndarray, np.ndarray, np.ndarray]:
        """The points, their lengths, which of them are held, and each one's pool as bits."""
        points, sizes = self.problem.points(rows, self.sample)
        held, pools = np.zeros(len(sizes), bool), np.zeros(len(sizes), np.int64)
        for trial in self.trials:
            residuals = _jittered_residuals(points, trial, self.jitter)
            held |= np.abs(residuals) <= self.band * sizes
            pools = 2 * pools + (residuals > 0)
        if self.holds_crossers:
            held |= (pools > 0) & (pools < 2 ** len(self.trials) - 1)
        return points, sizes, held, pools

    def _sums(self, pools: np.ndarray, columns: Sequence[np.ndarray], weights: np.ndarray) -> dict:
        """The weighted sums of some columns, by pool."""
        keys, codes = np.arange(2), pools
        if len(self.trials) > 1:
            keys, codes = np.unique(pools, return_inverse=True)
        sums = Matrix(columns).group_sums(codes, len(keys), root=weights)
        return dict(zip(keys.tolist(), sums, strict=True))

    def gather(self, rows: Rows) -> tuple[list[Points], dict[int, np.ndarray]]:
        points, _, held, pools = self._sorted(rows)
        columns = [*points.z, points.y, points.jitter, np.ones(len(held))]
        sums = self._sums(pools, columns, points.weights * ~held)
        return [_taken(points, np.flatnonzero(held))], sums

    def count_sides(self, ends: Sequence[Vertex], rows: Rows) -> dict[int, np.ndarray]:
        """For each pool, how many of its rows lie above and below each of these fits."""
        points, sizes, held, pools = self._sorted(rows)
        sides = []
        for end in ends:
            residuals = points.y - end.coef @ points.z
            rounding = VERIFIED * np.hypot.reduce(end.coef) * sizes
            sides += [residuals > rounding, residuals < -rounding]
        return self._sums(pools, sides, 1.0 - held)


def minimise(stream: Stream, problem: Problem, centred: bool) -> Minimiser:
    """The minimiser, or if there are many, the midpoint of the lowest and the highest.

    `centred` says that the model has an intercept, so that y may be taken about its median.
    """
    sample = _first_sample(problem)
    problem = replace(problem, shift=np.append(problem.shift[:-1], 0))
    points = _joined(stream.fold(Reducer(lambda rows: [problem.points(rows, sample)[0]])))
    if centred:  # the mean would let one wild response cost every other its digits
        middle = np.partition(points.y, len(points.y) // 2)[len(points.y) // 2]
        moved = replace(problem, shift=np.append(problem.shift[:-1], middle))
        problem, points = moved, points._replace(y=points.y - middle)
    limit = 5 * typical_size(points.y)  # so that wild responses do not drag the start away
    start = points.z @ (points.weights * points.y.clip(-limit, limit)) / points.weights.sum()
    ends = _ends(points, problem.q, start)
    if sample < problem.rows:
        ends = _on_all_rows(stream, problem, points, ends[0], sample)
    combinations = _refined(stream, problem, ends)
    middle = (combinations[0] + combinations[-1]) * 0.5
    return Minimiser(middle, problem.shift, len(ends) == 1)


def _first_sample(problem: Problem) -> float:
    """A size at which the sample and the band that it leaves take about the same work."""
    k, n = len(problem.basis), problem.rows
    size = max(min(0.8 * k ** (1 / 3) * n ** (2 / 3), HELD_VALUES / (k + 4)), 100 * k)
    return size if n > max(WHOLE, 3 * size) else np.inf


def _ends(points: Points, q: float, start: np.ndarray) -> list[Vertex]:
    """The only minimiser, or the two extreme ones along a direction that no edge is square to."""
    simplex = Simplex(points, q, start)
    preference = np.exp(-np.sqrt(np.arange(len(start)) / 2))
    with single_blas.held():  # on a busy machine its threads wait for each other at every step
        low, high = simplex.minimise(-preference), simplex.minimise(preference)
    apart = np.abs(high.coef - low.coef).max() > 10 * VERIFIED * np.abs(high.coef).max()
    return [low, high] if apart else [low]


def _on_all_rows(
    stream: Stream, problem: Problem, first: Points, trial: Vertex, sample: float
) -> list[Vertex]:
    """Solves ever larger samples, each as large as leaves a band that can be held."""
    k, q = len(problem.basis), problem.q
    misses, scale = np.abs(first.y - trial.coef @ first.z), np.hypot.reduce(trial.coef)
    typical = typical_size(misses[misses > VERIFIED * scale])
    jitter = max(JITTER * typical, 1000 * VERIFIED * scale) or 1.0
    sizes = np.sqrt(np.einsum("ij,ij->j", first.z, first.z))
    while True:
        share = min(2 * BAND * np.sqrt(q * (1 - q) * k / sample) + 10 * k / sample, 1)
        distances = np.abs(_jittered_residuals(first, trial, jitter))[sizes > 0] / sizes[sizes > 0]
        band = float(np.quantile(distances, share))
        sample = max(HELD_VALUES / (k + 4) / share, 3 * sample)
        ends = _verified(stream, Pooling(problem, sample, (trial,), jitter, band))
        if sample >= problem.rows:
            return ends
        trial = ends[0]


def _verified(stream: Stream, pooling: Pooling) -> list[Vertex]:
    for _ in range(MOST_ROUNDS):
        ends, crossers = _round(stream, pooling)
        if not crossers:
            return ends
        trials = (*pooling.trials, *ends)
        if len(trials) > MOST_ROUNDS:
            break
        few = crossers < HELD_VALUES / 100 and (pooling.holds_crossers or len(pooling.trials) == 1)
        pooling = replace(pooling, trials=trials, band=1.1 * pooling.band, holds_crossers=few)
    raise unconverged()


def _round(stream: Stream, pooling: Pooling) -> tuple[list[Vertex], float]:
    """The minimisers of the pooled problem, and how many rows they part from their pools."""
    held, pools = stream.fold(Reducer(pooling.gather))
    sums = np.array(list(pools.values())).T
    sums = sums[:, sums[-1] > 0]
    means = sums[:-1] / sums[-1]
    held.append(Points(means[:-2], means[-2], means[-1], sums[-1], np.zeros(len(sums.T), int)))
    points = _joined(held)
    held.clear()
    ends = _ends(points, pooling.problem.q, pooling.trials[-1].coef)
    sides = stream.fold(Reducer(lambda rows: pooling.count_sides(ends, rows)))
    return ends, sum(counts.reshape(-1, 2).min(axis=1).sum() for counts in sides.values())


def _refined(stream: Stream, problem: Problem, ends: Sequence[Vertex]) -> list[Extended]:
    """Each vertex's residual combination, corrected until its rows' residuals vanish."""
    combinations = [problem.residual_combination(end.coef) for end in ends]
    wanted = np.concatenate([end.numbers for end in ends])

    def step(rows: Rows) -> dict[int, list[float]]:
        numbers = rows.kept.numbers
        inside = wanted[(wanted >= numbers.min()) & (wanted <= numbers.max())]
        if not len(at := np.flatnonzero(np.isin(numbers, inside))):
            return {}
        found = [rows.matrix[at].combine(each[None], problem.shift)[0] for each in combinations]
        return dict(zip(numbers[at].tolist(), np.transpose(found).tolist(), strict=True))

    residuals, refined = stream.fold(Reducer(step)), []
    for at, (end, combination) in enumerate(zip(ends, combinations, strict=True)):
        misses = [residuals[number][at] if number else 0.0 for number in end.numbers.tolist()]
        refined.append(combination - end.inverse @ misses @ rounded(problem.basis))
    return refined


def _jittered_residuals(points: Points, trial: Vertex, jitter: float) -> np.ndarray:
    return points.y + jitter * points.jitter - (trial.coef + jitter * trial.jitter_coef) @ points.z


def _uniform_pair(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two uniform numbers for each row, from its number alone, so that blocks play no part."""
    bits = numbers.astype(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(31)
    halves = bits.view(np.uint32)
    return (halves[::2] + 0.5) / 2**32, (halves[1::2] + 0.25) / 2**32


def _taken(points: Points, rows: np.ndarray) -> Points:
    return Points(*(values.take(rows, axis=-1) for values in points))


def _joined(parts: Sequence[Points]) -> Points:
    return Points(*(np.concatenate(values, axis=-1) for values in zip(*parts, strict=True)))

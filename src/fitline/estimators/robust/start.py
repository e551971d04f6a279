"""The S estimate, whose residuals have the least M-scale. Up to half the rows may be bad.

The scale has many local minima, so candidates come from three places, and the best are refined:

- exact fits to random sets of rows, as in the fast S of Salibian-Barrera and Yohai (2006);
- the same on the continuous columns once the factors are taken out by least absolute deviations,
  after Maronna and Yohai (2000), since a clean set with a row of every level is too rare;
- least absolute deviations on all the rows, and on the central ones, which serves wide models.

There are 500 random sets. Above 5,000 rows the start works on a sample that keeps rare levels, and
the fit finishes on all the rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitline.estimators.robust.losses import NORMAL_MAD, RESISTANT, Loss, m_scale, median
from fitline.estimators.robust.subsample import Subsample, steadied_solve

SUBSETS = 500
SEARCH_ROWS = 400  # on which the subsets' fits are judged
WIDEST_SUBSET = 30  # terms; a clean set of more rows is too rare to look for
IMPROVED, KEPT = 100, 6  # subsets' fits that are reweighted twice, and those then kept
FINALISTS = 3
MOST_STEPS = 500


class Candidate(NamedTuple):
    coef: np.ndarray
    scale: float


def s_estimate(sample: Subsample, seed: int) -> Candidate:
    starts = _starts(sample, np.random.default_rng(seed))
    found = [_refined(sample, coef, steps=3) for coef in starts]
    found.sort(key=lambda candidate: np.float32(candidate.scale))  # so that rounding breaks no tie
    found = [_refined(sample, coef, MOST_STEPS) for coef, _ in found[:FINALISTS]]
    best = min(found, key=lambda candidate: np.float32(candidate.scale))
    moved = anchored(sample, best)
    return best if moved is best else _refined(sample, moved.coef, MOST_STEPS)


def m_estimate(sample: Subsample, loss: Loss, start: Candidate) -> Candidate:
    """The minimum of Σ ρ that lies downhill of the start, at the start's scale."""
    (coef, scale), move = start, np.inf
    for _ in range(MOST_STEPS):
        coef, before = downhill(sample, loss, coef, scale, near=move < 0.01), coef
        if (move := np.abs(coef - before).max() / scale) < 1e-11:
            break
    return Candidate(coef, scale)


def anchored(sample: Subsample, found: Candidate) -> Candidate:
    """Where every row of a level was rejected, fitting its middle one can only lower the scale."""
    for _ in found.coef:
        residuals = sample.y - sample.x @ found.coef
        kept = sample.x[np.abs(residuals) < RESISTANT.k * found.scale]
        kept = kept / np.maximum(np.abs(kept).max(axis=1, keepdims=True), 1)
        sizes, axes = np.linalg.eigh(kept.T @ kept)
        if sizes[0] > 1e-12 * sizes[-1]:
            break
        along = sample.x @ axes[:, 0]
        moved = np.abs(along) > 1e-6 * np.abs(along).max()
        middle = np.quantile(residuals[moved] / along[moved], 0.5, method="lower")
        found = found._replace(coef=found.coef + middle * axes[:, 0])
    return found


def _starts(sample: Subsample, random: np.random.Generator) -> Iterator[np.ndarray]:
    continuous, everyone = sample.continuous, np.ones(len(sample.y))
    yield (pilot := least_absolute(sample, everyone))
    if continuous.any():
        predictors = sample.columns[:, continuous]
        for points in (predictors, np.column_stack([predictors, sample.y])):
            yield least_absolute(sample, _central(points, sample.counts))
    if len(pilot) <= WIDEST_SUBSET:
        residuals = sample.y - sample.x @ pilot
        yield from pilot + _subset_fits(sample.x, residuals, sample, random)
    if (~continuous).sum() > 1 and 0 < continuous.sum() < WIDEST_SUBSET:
        yield from _within_factors(sample, random)


def _within_factors(sample: Subsample, random: np.random.Generator) -> Iterator[np.ndarray]:
    everyone, predictors = np.ones(len(sample.y)), sample.columns[:, sample.continuous]

    def within(values: np.ndarray) -> np.ndarray:
        factors = sample.only(~sample.continuous, values)
        return values - factors.x @ least_absolute(factors, everyone)

    x = np.column_stack([*map(within, predictors.T), everyone])
    for slopes in _subset_fits(x, within(sample.y), sample, random)[:FINALISTS]:
        residuals = within(sample.y - predictors @ slopes[:-1])
        scale = m_scale(residuals, sample.counts, sample.df, sample.floor)
        yield sample.weighted_fit(RESISTANT.weight(residuals / scale) + 1e-12, _zeros(sample))


def _zeros(sample: Subsample) -> np.ndarray:
    return np.zeros(sample.x.shape[1])


def least_absolute(sample: Subsample, weights: np.ndarray, steps: int = 12) -> np.ndarray:
    """Roughly the least Σ weight |residual|, by reweighting."""
    coef, once = _zeros(sample), np.ones(len(sample.y))
    least = max(median(np.abs(sample.y), once), sample.floor)
    for _ in range(steps):
        sizes = np.abs(sample.y - sample.x @ coef)
        coef = sample.weighted_fit(weights * least / np.maximum(sizes, least), coef)
        least = max(0.1 * median(sizes, once), sample.floor)
    return coef


def _central(points: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A weight of 1 for the closest half of the points, and next to none for the others.

    These are the concentration steps of Rousseeuw and Van Driessen (1999), from the medians.
    """
    centred = points - [median(column, counts) for column in points.T]
    distances = np.einsum("ij,ij->i", centred, centred)
    for _ in range(5):
        near = counts * (distances <= median(distances, counts))
        centred = points - near @ points / near.sum()
        covariance = (centred.T * near) @ centred / near.sum()
        covariance += (1e-9 * covariance.trace() + 1e-12) * np.eye(len(covariance))
        distances = np.einsum("ij,ij->i", centred @ np.linalg.inv(covariance), centred)
    middle = max(median(distances, counts), 1e-12)
    return np.where(distances <= middle, 1, 1e-3 * (middle / np.maximum(distances, middle)) ** 2)


def _subset_fits(
    x: np.ndarray, y: np.ndarray, sample: Subsample, random: np.random.Generator
) -> np.ndarray:
    """The best few exact fits to random sets of rows, one to an array row."""
    counts, k = sample.counts, x.shape[1]
    if len(y) > SEARCH_ROWS:
        at = random.choice(len(y), SEARCH_ROWS, p=counts / counts.sum())
        x, y, counts = x[at], y[at], np.ones(SEARCH_ROWS)
    # The k earliest of exponential clocks are a draw without replacement, in proportion to counts.
    clocks = random.standard_exponential((SUBSETS, len(y)))
    clocks /= counts
    subsets = np.argpartition(clocks, min(k, len(y) - 1), axis=1)[:, :k]
    rows = x[subsets]
    gram = rows.transpose(0, 2, 1) @ rows + 1e-10 * np.eye(k)
    coefs = steadied_solve(gram, np.einsum("sij,si->sj", rows, y[subsets]))

    target = RESISTANT.ceiling * sample.df / sample.counts.sum() / 2
    shares, middle = counts / counts.sum(), min((len(y) + k) // 2, len(y) - 1)
    products = (x[:, :, None] * x[:, None]).reshape(len(y), -1)
    sizes = np.matmul(coefs, x.T, out=clocks)  # each new array of this size costs page faults
    np.abs(np.subtract(y, sizes, out=sizes), out=sizes).partition(middle, axis=1)
    scales = sizes[:, middle] / NORMAL_MAD
    best = np.argsort(scales.astype(np.float32), kind="stable")[:IMPROVED]
    coefs, scales = coefs[best], np.maximum(scales[best, None], sample.floor)
    for step in range(3):
        residuals = y - coefs @ x.T
        for _ in range(3):
            ratios = RESISTANT.rho(residuals / scales) @ shares / target
            scales = np.maximum(scales * np.sqrt(ratios)[:, None], sample.floor)
        if step < 2:
            weights = RESISTANT.weight(residuals / scales) * shares
            gram = (weights @ products).reshape(-1, k, k)
            coefs = coefs + steadied_solve(gram, (weights * residuals) @ x)
    return coefs[np.argsort(scales[:, 0].astype(np.float32), kind="stable")[:KEPT]]


def _refined(sample: Subsample, coef: np.ndarray, steps: int) -> Candidate:
    """Each step lowers the scale."""
    counts, df, floor = sample.counts, sample.df, sample.floor
    scale, gain = m_scale(sample.y - sample.x @ coef, counts, df, floor), 1.0
    for _ in range(steps):
        coef, before = downhill(sample, RESISTANT, coef, scale, near=gain < 1e-3), scale
        scale = m_scale(sample.y - sample.x @ coef, counts, df, floor, scale)
        if (gain := 1 - scale / before) < 1e-12:
            break
    return Candidate(coef, scale)


def downhill(
    sample: Subsample, loss: Loss, coef: np.ndarray, scale: float, near: bool
) -> np.ndarray:
    """Coefficients with a lower Σ ρ at this scale.

    Reweighting always gives them, slowly. Newton's step is tried only `near` a minimum, since from
    afar it could leap to another.
    """
    x, counts = sample.x, sample.counts
    u = (sample.y - x @ coef) / scale
    weights = loss.weight(u)
    if near:
        hessian = (x.T * (counts * (loss.curvature(u) + 1e-6 * weights))) @ x
        step = steadied_solve(hessian, (counts * weights * u) @ x)
        for length in (1, 0.25):
            change = loss.rho(u - length * (x @ step)) - loss.rho(u)
            if counts @ change < 0 and (counts * weights * u) @ x @ step > 0:
                return coef + length * scale * step
    return sample.weighted_fit(weights, coef)

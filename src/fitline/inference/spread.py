"""How the spread of the errors changes over the predictors, for prediction intervals.

One pass finds the direction in which log e² grows. A second groups the rows along it and measures
each group's spread. The curve through the groups is then shrunk towards a constant by as much as
its bends could be chance, so that equal spread gives the textbook interval.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.inference.statistics import typical_weight
from fitline.numerics.matrix import Matrix, times
from fitline.numerics.tails import chi2_p

FEWEST_DF = 20
MOST_GROUPS = 20
BINS, BINS_PER_UNIT = 512, 60  # of asinh(index): fine near the middle, and out to 35 deviations
LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10)}


@dataclass(frozen=True)
class Spread:
    """A row's standard deviation, over σ, is `deviations` interpolated at its index direction·z."""

    direction: np.ndarray
    knots: np.ndarray
    deviations: np.ndarray
    smearing: float  # for a logged response, log E[exp(error)] per unit of variance over σ²

    def variances(self, z: np.ndarray) -> np.ndarray | float:
        if len(self.knots) == 1:
            return float(self.deviations[0] ** 2)
        index, (x, y) = self.direction @ z, (self.knots, self.deviations)
        # Carry the slope at each end outwards, but never below half of that end's spread.
        below = np.maximum((y[1] - y[0]) / (x[1] - x[0]) * np.minimum(index - x[0], 0), -y[0] / 2)
        last_slope = (y[-1] - y[-2]) / (x[-1] - x[-2])
        above = np.maximum(last_slope * np.maximum(index - x[-1], 0), -y[-1] / 2)
        return (np.interp(index, x, y) + below + above) ** 2


def learn_spread(estimate: Estimate, varying: bool) -> Spread:
    """With `varying` false the spread is constant, and the smearing is Duan's."""
    k = len(estimate.solution.coef)
    base = LOG_OF_BASE.get(estimate.design.formula.response.operator, 0.0)
    varying &= estimate.df_resid >= FEWEST_DF and estimate.sigma > 0 and k > 1
    if not (varying or base):
        return Spread(np.zeros(k), np.zeros(1), np.ones(1), 0.0)
    weighted, typical = estimate.sample.weight_type in (None, "precision"), typical_weight(estimate)
    sampled = typical if estimate.sample.weight_type == "sampling" else None
    centre, growth, learned = _growth(estimate, sampled) if varying else (0.0, np.zeros(k), False)
    scale = np.sqrt(estimate.sample.weight_total) / (np.linalg.norm(growth) or 1)

    def step(block: Residuals) -> np.ndarray:
        z, squares = block.z, _squares(block, sampled)
        index = growth @ z
        if learned:  # leave each row out of its own index, as a new row is
            own = times(block.root, np.log(squares + 0.02) - centre)
            room = np.maximum(1 - block.leverage, 1e-9)
            index = (index - block.leverage * own) / room
        index = scale * (index if block.root is None else index / block.root)
        bins = np.clip(np.arcsinh(index) * BINS_PER_UNIT + BINS / 2, 0, BINS - 1).astype(int)
        ones = np.ones(block.size)
        inverse_weights = ones if block.root is None or not weighted else block.root**-2
        smeared = np.exp(base * block.raw) if base else ones
        columns = Matrix(_Sums(ones, index, squares, squares**2, smeared, inverse_weights))
        return columns.group_sums(bins, BINS, root=None if weighted else block.rows.weights)

    histogram = estimate.fold(Reducer(step)) / typical
    return _curve(histogram, scale * growth, varying)


def _squares(block: Residuals, mean_weight: float | None) -> np.ndarray:
    """e²/(1 - h), whose expectation is the row's variance over σ².

    Sampling weights, whose mean is given, say nothing of a row's variance and are taken out.
    """
    room = 1 - block.leverage
    squares = np.where(block.leverage < FULL_LEVERAGE, block.e**2 / room, 1.0)
    if mean_weight is None or block.rows.weights is None:
        return squares
    return squares * mean_weight / block.rows.weights


def _growth(estimate: Estimate, mean_weight: float | None) -> tuple[float, np.ndarray, bool]:
    """The mean of log e², its slopes on Z, and True. If they are chance, the fitted values'."""

    def step(block: Residuals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logs = np.log(_squares(block, mean_weight) + 0.02)  # tempered: a tiny residual says little
        root = np.ones(block.size) if block.root is None else block.root
        moments = np.array([block.total(root**2 * logs), block.total(root**2 * logs**2)])
        weighted = times(block.counts, root)
        return block.z @ (weighted * logs), block.z @ weighted, moments

    slopes, constant, (first, second) = estimate.fold(Reducer(step))
    weight, solution = estimate.sample.weight_total, estimate.solution
    mean = first / weight
    slopes = slopes - mean * constant
    variance = max(second - mean * first, 1e-300) / estimate.sample.n
    if chi2_p(slopes @ slopes / variance, len(slopes) - (solution.constant is not None)) < 0.05:
        return mean, slopes, True
    fitted = solution.effects / (np.abs(solution.effects).max() or 1)
    return mean, fitted - constant * (constant @ fitted) / weight, False


class _Sums(NamedTuple):
    """Over the rows of each bin or group."""

    count: Any
    position: Any  # along the index
    squares: Any
    fourths: Any
    smeared: Any  # exp(error), for a logged response
    inverse_weights: Any


def _curve(bins: np.ndarray, direction: np.ndarray, varying: bool) -> Spread:
    whole, groups = _Sums(*bins.sum(axis=0)), _even_groups(bins)
    trust = _trust(groups) if varying and len(groups.count) > 1 else 0.0
    if not trust:
        smearing = np.log(whole.smeared / whole.count) * whole.count / whole.inverse_weights
        return Spread(direction, np.zeros(1), np.ones(1), float(smearing))
    variances = trust * groups.squares / groups.count + (1 - trust)
    lifts = groups.count @ np.log(groups.smeared / groups.count)
    smearing = lifts / (variances @ groups.inverse_weights)
    return Spread(direction, groups.position / groups.count, np.sqrt(variances), float(smearing))


def _even_groups(bins: np.ndarray) -> _Sums:
    """Neighbouring bins joined into about √n/4 groups of equal count."""
    counts = bins[:, 0]
    wanted = int(np.clip(np.sqrt(counts.sum()) / 4, 2, MOST_GROUPS))
    shares = (counts.cumsum() - counts / 2) / counts.sum()
    groups = Matrix(bins.T).group_sums(np.minimum(shares * wanted, wanted - 1).astype(int), wanted)
    found = _Sums(*groups.T)
    return _Sums(*groups[(found.count >= 5) & (found.squares > 0)].T)


def _trust(groups: _Sums) -> float:
    """1 - G/χ², where under equal spread a log variance has the variance (kurtosis - 1)/count."""
    count, variances = groups.count, groups.squares / groups.count
    kurtosis = np.average(groups.fourths / count / variances**2, weights=count)
    gaps = np.log(variances / np.average(variances, weights=count))
    return max(0.0, 1 - len(count) * max(kurtosis - 1, 2) / max(count @ gaps**2, 1e-9))

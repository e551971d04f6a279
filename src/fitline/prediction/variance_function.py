"""How the spread of the errors changes from row to row, for prediction intervals.

The spread is taken to follow one index: the prediction itself, or the combination of the terms
along which log e² grows, or that along which it bends. One pass finds those combinations, and a
second measures the spread in groups along each. The clearest curve is kept, and shrunk towards a
constant by as much as its bends could be chance, so that equal spread gives the textbook interval.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.contract import LOG, MEAN, Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.log_variance import LogVariance
from fitline.estimators.residuals import Residuals
from fitline.formula.logarithms import logarithm_in
from fitline.numerics.matrix import Matrix, OptionalArray, times
from fitline.numerics.tails import chi2_p
from fitline.prediction.shape import FEWEST_FOR_SHAPE, ErrorShape, histogram, shape_of

FEWEST_DF = 20
MOST_GROUPS = 20
WIDEST_BENT = 64  # coefficients; among more, no bend is looked for
BINS, BINS_PER_UNIT = 512, 60  # of asinh(index): fine near the middle, and out to 35 deviations
NO_Z = np.empty((0, 1))  # for an index that follows the prediction alone


@dataclass(frozen=True)
class Index:
    """direction·z + slope (prediction - centre), with deviation about 1 over the fitted rows."""

    direction: np.ndarray
    slope: float = 0.0
    centre: float = 0.0
    length: float = 0.0  # of the slopes of log e², if the direction is theirs

    def at(self, z: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return self.slope * (prediction - self.centre) if self.slope else self.direction @ z


@dataclass(frozen=True)
class VarianceFunction:
    """A row's standard deviation, over σ, is `deviations` interpolated at its index."""

    index: Index
    knots: np.ndarray
    deviations: np.ndarray
    smearing: float  # for a logged response, log E[exp(error)] per unit of variance over σ²
    smeared_rows: float = 0.0  # that it was learned from. With none it is taken as known

    def position(self, z: np.ndarray, prediction: np.ndarray) -> np.ndarray | float:
        return self.index.at(z, prediction) if len(self.knots) > 1 else 0.0

    def variances(self, z: np.ndarray, prediction: np.ndarray) -> np.ndarray | float:
        if len(self.knots) == 1:
            return float(self.deviations[0] ** 2)
        index, x, y = self.index.at(z, prediction), self.knots, self.deviations
        # Carry the slope at each end outwards, but never below half of that end's spread.
        first_slope, last_slope = (np.diff(y) / np.diff(x))[[0, -1]]
        below = np.maximum(first_slope * np.minimum(index - x[0], 0), -y[0] / 2)
        above = np.maximum(last_slope * np.maximum(index - x[-1], 0), -y[-1] / 2)
        return (np.interp(index, x, y) + below + above) ** 2

    def lift_variance(self, lift: Any, parameters: int) -> Any:
        """The variance of the log of a row's smearing factor, beyond that of the intercept.

        Normal errors of variance s² have the lift s²/2, and log mean exp(e) has the variance
        (exp(s²) - 1)/n, of which s²/n is the intercept's. Each further one of the `parameters`
        that describe the spread adds the variance of an estimated s²/2, which is s⁴/2n.
        """
        if not self.smeared_rows:
            return 0.0
        square = 2 * np.abs(lift)
        with np.errstate(over="ignore"):
            total = np.expm1(square) - square + (parameters - 1) * square**2 / 2
        return total / self.smeared_rows


class _Sums(NamedTuple):
    """Over the rows of each bin or group."""

    rows: Any
    position: Any  # along the index
    squares: Any
    fourths: Any
    smeared: Any  # exp(error), over what normal errors of equal spread would make its mean
    inverse_weights: Any


def learn_variance_function(estimate: Estimate, varying: bool) -> VarianceFunction:
    """With `varying` false the spread is constant, and the smearing is Duan's."""
    flat = constant_spread(len(estimate.solution.coef))
    if estimate.estimator.link is LOG and estimate.has_residuals:
        from fitline.estimators.glm.spread import learn_count_spread

        return VarianceFunction(
            Index(flat.index.direction, 1.0), *learn_count_spread(estimate), 0.0
        )
    logarithm = logarithm_in(estimate.design.formula.response)
    # Only a mean needs smearing: a median or a typical value is undone as it is.
    rate = logarithm.rate if logarithm and estimate.estimator.centre == MEAN else 0.0
    varying &= estimate.df_resid >= FEWEST_DF and estimate.supports(Feature.ROW_INTERVALS)
    if not (estimate.sigma > 0 and (varying or rate)):
        return flat
    by_precision = estimate.sample.weight_type in (None, "precision")
    sampled = estimate.sample.typical_weight if estimate.sample.weight_type == "sampling" else None
    mean_log, indexes = _indexes(estimate, sampled) if varying else (0.0, [flat.index])
    normal = (rate * estimate.sigma) ** 2 / 2 / (sampled or 1) if rate else 0.0  # its smearing
    weight = estimate.sample.weight_total

    def step(block: Residuals) -> np.ndarray:
        ones, root = np.ones(block.size), 1.0 if block.root is None else block.root
        squares = _squares(block, sampled)
        inverse_weights = ones / root**2 if by_precision else ones
        smeared = np.exp(rate * block.raw - normal * inverse_weights)
        histograms = []
        for index in indexes:
            position = index.at(block.z / root, block.fitted)
            if index.length:  # leave each row out of the slopes of log e², as a new row is
                own = block.leverage * _tempered_log(squares, mean_log) * weight**0.5 / index.length
                position = (position - own) / np.maximum(1 - block.leverage, 1e-9)
            counts = None if by_precision else block.rows.weights
            histograms.append(binned(position, squares, smeared, inverse_weights, counts))
        return np.array(histograms)

    found = from_bins(estimate.fold(Reducer(step)) / (sampled or 1), indexes, normal, varying)
    return replace(found, smeared_rows=float(estimate.sample.n) if rate else 0.0)


def learn_shape(estimate: Estimate, spread: VarianceFunction) -> ErrorShape | None:
    """The leave-one-out residual e/(1 - h), over its own deviation, is e/√(v (1 - h))."""
    has_intervals = estimate.supports(Feature.ROW_INTERVALS) and estimate.estimator.link is not LOG
    if not (has_intervals and estimate.sigma > 0 and estimate.df_resid >= FEWEST_FOR_SHAPE):
        return None
    by_precision = estimate.sample.weight_type in (None, "precision")
    sampled = estimate.sample.typical_weight if estimate.sample.weight_type == "sampling" else None
    along_z = spread.index.direction.any()

    def step(block: Residuals) -> np.ndarray:
        z = times(block.z, None if block.root is None else 1 / block.root) if along_z else NO_Z
        squares = _squares(block, sampled, at_one=np.nan) / spread.variances(z, block.fitted)
        errors = np.copysign(np.sqrt(squares), block.e)
        counts = None if by_precision else block.rows.weights
        return histogram(errors, spread.position(z, block.fitted), spread.knots, counts)

    return shape_of(estimate.fold(Reducer(step)) / (sampled or 1), spread.knots)


def constant_spread(width: int) -> VarianceFunction:
    return VarianceFunction(Index(np.zeros(width)), np.zeros(1), np.ones(1), 0.0)


def binned(
    position: np.ndarray,
    squares: np.ndarray,
    smeared: np.ndarray,
    inverse_weights: np.ndarray,
    counts: OptionalArray,
) -> np.ndarray:
    """One block's sums in each bin of an index."""
    bins = np.clip(np.arcsinh(position) * BINS_PER_UNIT + BINS / 2, 0, BINS - 1).astype(int)
    ones = np.ones(len(bins))
    columns = Matrix(_Sums(ones, position, squares, squares**2, smeared, inverse_weights))
    return columns.group_sums(bins, BINS, root=counts)


def from_bins(
    histograms: np.ndarray, indexes: list[Index], normal: float, varying: bool
) -> VarianceFunction:
    """The curve along the clearest index. `normal` is the log of the smearing of normal errors."""
    flat = constant_spread(len(indexes[0].direction))
    weights = [_shrinkage_weight(_even_groups(bins)) if varying else 0.0 for bins in histograms]
    best = int(np.argmax(np.array(weights) >= max(weights) - 1e-9))  # rounding breaks no tie
    if not (kept := weights[best]):
        whole = _Sums(*histograms[0].sum(axis=0))
        return replace(flat, smearing=float(_log_smearing(whole, normal) / whole.inverse_weights))
    groups, index = _even_groups(histograms[best]), indexes[best]
    variances = kept * groups.squares / groups.rows + (1 - kept)
    smearing = _log_smearing(groups, normal) / (variances @ groups.inverse_weights)
    return VarianceFunction(
        index, groups.position / groups.rows, np.sqrt(variances), float(smearing)
    )


def _squares(block: Residuals, mean_weight: float | None, at_one: float = 1.0) -> np.ndarray:
    """e²/(1 - h), whose expectation is the row's variance over σ².

    Sampling weights, whose mean is given, say nothing of a row's variance and are taken out.
    """
    squares = block.e**2 / block.one_minus_h
    squares[np.isnan(squares)] = at_one  # by default a row of leverage 1 is taken to be typical
    if mean_weight is None or block.rows.weights is None:
        return squares
    return squares * mean_weight / block.rows.weights


def _tempered_log(squares: np.ndarray, less: float = 0.0) -> np.ndarray:
    return np.log(squares + 0.02) - less  # a tiny residual says little about the spread


def _indexes(estimate: Estimate, mean_weight: float | None) -> tuple[float, list[Index]]:
    """The mean of log e², and the indexes to try: the prediction, and log e²'s slope and bend."""
    origin = estimate.stream.preview(lambda rows: float(rows.response[0]))[0] or 0.0

    def log_squares(block: Residuals) -> np.ndarray:
        return _tempered_log(_squares(block, mean_weight))

    def fitted_moments(block: Residuals) -> np.ndarray:
        fitted = (block.fitted - origin) / block.unit
        return block.total(np.array([fitted, fitted**2]))

    def bend_sums(block: Residuals) -> tuple[np.ndarray, float] | None:
        if not 0 < len(block.z) <= WIDEST_BENT:
            return None
        raised = log_squares(block) - _tempered_log(np.zeros(1))  # so that it has a root
        return block.products(block.z, np.sqrt(raised)), block.total(raised**2)

    reducers = LogVariance.sums(log_squares), Reducer(fitted_moments), Reducer(bend_sums)
    sums, fitted_sums, bends = estimate.fold(*reducers)
    mean_log, slopes, r_squared = LogVariance.of(sums)
    n, weight = estimate.sample.n, estimate.sample.weight_total
    mean, mean_square = fitted_sums / n
    variance = mean_square - mean**2
    slope = variance**-0.5 / estimate.sigma if variance > 1e-12 * mean_square else 0.0
    indexes = [Index(np.zeros(len(slopes)), float(slope), origin + estimate.sigma * mean)]
    df = len(slopes) - (estimate.solution.constant is not None)
    # With instruments, a new row has no such z.
    if not (df and estimate.supports(Feature.PLAIN)):
        return mean_log, indexes
    if (p := chi2_p(n * r_squared, df)) < 0.05:
        length = float(np.linalg.norm(slopes))
        indexes.append(Index(slopes * weight**0.5 / length, length=length))
    if bends and p > 1e-4:  # a clear slope is the steadier index, and a dummy's passes for a bend
        indexes += [Index(axis * weight**0.5) for axis in _bent_axes(bends, mean_log, n)]
    return mean_log, indexes


def _bent_axes(sums: tuple[np.ndarray, float], mean_log: float, n: int) -> list[np.ndarray]:
    """The direction of Z in which the spread is U-shaped or humped, if one clearly is.

    It is the first principal Hessian direction (Li, 1992): the leading eigenvector of
    Σ (log e² - mean) z zᵀ. By chance alone, its eigenvalue is about 2 √(k/n) deviations of log e².
    """
    products, squares = sums
    k, mean = len(products), mean_log - _tempered_log(np.zeros(1))[0]
    sizes, axes = np.linalg.eigh(products - mean * np.eye(k))
    leading, deviation = np.abs(sizes).argmax(), np.sqrt(max(squares / n - mean**2, 0))
    if abs(sizes[leading]) * n**0.5 <= (2 * k**0.5 + 2) * deviation:
        return []
    axis = axes[:, leading]
    return [axis * np.sign(axis[np.abs(axis).argmax()])]  # its sign is otherwise arbitrary


def _even_groups(bins: np.ndarray) -> _Sums:
    """Neighbouring bins joined into about √n/4 groups of equal count."""
    counts = _Sums(*bins.T).rows
    wanted = int(np.clip(np.sqrt(counts.sum()) / 4, 2, MOST_GROUPS))
    shares = (counts.cumsum() - counts / 2) / counts.sum()
    groups = Matrix(bins.T).group_sums(np.minimum(shares * wanted, wanted - 1).astype(int), wanted)
    found = _Sums(*groups.T)
    groups = groups[(found.rows >= 5) & (found.squares > 0)]
    # A level of a factor that straddles two bins is split by its own residuals: join it again.
    apart = np.diff(groups[:, 1] / groups[:, 0], prepend=-np.inf) > 1 / BINS_PER_UNIT
    return _Sums(*np.add.reduceat(groups, np.flatnonzero(apart)).T)


def _shrinkage_weight(groups: _Sums) -> float:
    """The share 1 - G/χ² of the G groups' differences to keep, after James and Stein.

    Under equal spread, the log of a group's variance has the variance (kurtosis - 1)/rows.
    """
    rows, variances = groups.rows, groups.squares / groups.rows
    if len(rows) < 2:
        return 0.0
    kurtosis = np.average(groups.fourths / rows / variances**2, weights=rows)
    gaps = np.log(variances / np.average(variances, weights=rows))
    return max(0.0, 1 - len(rows) * max(kurtosis - 1, 2) / max(rows @ gaps**2, 1e-9))


def _log_smearing(sums: _Sums, normal: float) -> float:
    """log E[exp(error)], summed over the rows."""
    return np.sum(sums.rows * np.log(sums.smeared / sums.rows) + normal * sums.inverse_weights)

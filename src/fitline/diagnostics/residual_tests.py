"""The textbook tests of the residuals, exact at any size and all from one pass over the rows.

A weighted fit is tested as the unweighted fit of √w y on √w X that it equals.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special

from fitline.design.time import time_line
from fitline.diagnostics.quadratic_forms import chance_negative, ratio_moments
from fitline.engine import Reducer
from fitline.engine.states import Windows
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.numerics.factor import Factor
from fitline.numerics.matrix import Matrix
from fitline.numerics.tails import chi2_p, f_p
from fitline.numerics.triangular import lengths
from fitline.options import Options

WIDEST_WHITE = 30  # predictor columns; the work grows as their fourth power
WHITE_ROWS = 4096  # of its squares and products held at once
EXACT_BELOW = 100  # rows, for the Durbin-Watson p-value
HIGHEST_ORDER = 500
NOTHING_TO_TEST = "the model leaves nothing for it to test"


class TestResult(NamedTuple):
    test: str
    statistic: float | None = None
    df: int | None = None
    p: float | None = None
    df_resid: int | None = None  # of an F test
    note: str | None = None  # why it has no result


_TYPES = [pl.String, pl.Float64, pl.Int64, pl.Float64, pl.Int64, pl.String]


def residual_tests(estimate: Estimate, options: Options, order: int = 1) -> pl.DataFrame:
    """One row for each test. A test that cannot be run has nulls, and a note that says why."""
    _require_testable(estimate, order)
    estimate, unordered = _in_time_order(estimate, options.time)
    reducers = [_variance_sums(estimate), _reset_sums(estimate), Reducer(_power_sums)]
    if not unordered:
        reducers.append(_serial_sums(order, keep_basis=estimate.sample.n < EXACT_BELOW))
    (linear, quadratic), reset, powers, *serial = estimate.fold(*reducers)
    with np.errstate(all="ignore"):
        koenker, original = _breusch_pagan(linear)
        if unordered:
            watson, godfrey, godfrey_f = (
                TestResult(name, note=unordered)
                for name in ("durbin_watson", "breusch_godfrey", "breusch_godfrey_f")
            )
        else:
            watson = _durbin_watson(estimate, *serial[0][1:])
            godfrey, godfrey_f = _breusch_godfrey(estimate, serial[0][0])
        powers_added = _added_by(reset, len(estimate.solution.coef))
        results = [koenker, _white(quadratic), _added_columns("reset", estimate, powers_added)]
        results += [watson, godfrey, _jarque_bera(powers), original, godfrey_f]
    return pl.DataFrame(results, list(zip(TestResult._fields, _TYPES, strict=True)), orient="row")


def _require_testable(estimate: Estimate, order: int) -> None:
    if isinstance(order, bool) or not (isinstance(order, Integral) and 0 < order <= HIGHEST_ORDER):
        raise FitlineError(
            f"order must be a whole number from 1 to {HIGHEST_ORDER}, not {order!r}."
        )
    estimate.require(Feature.RESIDUAL_TESTS)
    reasons = {
        "they are not valid under sampling weights": estimate.sample.weight_type == "sampling",
        "it leaves no residuals": not estimate.sigma > 0,
    }
    for reason, holds in reasons.items():
        if holds:
            raise FitlineError(
                f"The textbook tests do not apply to this fit: {reason}. The check-up runs the "
                "checks that do."
            )


def _in_time_order(estimate: Estimate, time: str | None) -> tuple[Estimate, str]:
    """The estimate with its rows in time order, or else the reason that they have none."""
    if estimate.sample.weight_type == "frequency":
        return estimate, "the copies of a row have no order in time"
    stream = estimate.stream.having([time] if time else [])
    if time is None or (periods := time_line(stream.reader, time).periods) is None:
        return estimate, ""
    if len(periods) < estimate.sample.rows:
        return estimate, f"several rows share a value of `{time}`"
    return estimate.over(replace(stream, reader=stream.reader.gathered(periods))), ""


class _SumsOfSquares(NamedTuple):
    """What some columns add to a regression."""

    explained: float
    residual: float
    rank: int

    @property
    def total(self) -> float:
        return self.explained + self.residual


def _added_by(products: np.ndarray, given: int) -> _SumsOfSquares:
    """Regresses the last column on the others, and measures those after the first `given`.

    The predictors must be of like size. One far shorter than the rest is then rounding error.
    """
    factor = Factor.of_products(products)
    noise = np.full(factor.width, factor.noise[:-1].max())
    regression = Factor(factor.r, noise).regress()
    effects = regression.effects[regression.columns >= given]
    return _SumsOfSquares(float(effects @ effects), regression.residual_length**2, len(effects))


def _variance_sums(estimate: Estimate) -> Reducer:
    """Cross-products of [1, predictors, e²], and the same with their squares and products."""
    first = int(estimate.design.intercept)
    size = np.sqrt(estimate.sample.weight_total)
    narrow = len(estimate.solution.coef) - first <= WIDEST_WHITE

    def step(block: Residuals) -> tuple[np.ndarray, Any]:
        x = block.z[first:] * (size if block.root is None else size / block.root)
        columns, squares = np.vstack([np.ones(block.size), x]), block.e**2
        linear = block.products([*columns, squares])
        if not narrow:
            return linear, None
        a, b = np.triu_indices(len(columns))
        quadratic = np.zeros((len(a) + 1,) * 2)
        for start in range(0, block.size, WHITE_ROWS):
            rows = slice(start, start + WHITE_ROWS)
            tile = np.vstack([columns[a, rows] * columns[b, rows], squares[rows]])
            quadratic += (tile if block.counts is None else tile * block.counts[rows]) @ tile.T
        return linear, quadratic

    return Reducer(step)


def _n_r_squared(name: str, products: np.ndarray, added: _SumsOfSquares) -> TestResult:
    n = products[0, 0]
    if not 0 < added.rank < n - 1 or added.total <= 1e-12 * products[-1, -1]:
        return TestResult(name, note=NOTHING_TO_TEST)
    return _chi_squared(name, n * added.explained / added.total, added.rank)


def _chi_squared(name: str, statistic: float, df: int) -> TestResult:
    return TestResult(name, float(statistic), df, float(chi2_p(statistic, df)))


def _breusch_pagan(products: np.ndarray) -> tuple[TestResult, TestResult]:
    """Koenker's n R² of e² on the predictors, and the original, which assumes normal errors."""
    added = _added_by(products, 1)
    variance, name = products[0, -1] / products[0, 0], "breusch_pagan_original"
    koenker = _n_r_squared("breusch_pagan", products, added)
    if not added.rank:
        return koenker, TestResult(name, note=NOTHING_TO_TEST)
    return koenker, _chi_squared(name, added.explained / (2 * variance**2), added.rank)


def _white(products: np.ndarray | None) -> TestResult:
    if products is None:
        return TestResult("white", note=f"it takes at most {WIDEST_WHITE} predictor columns")
    return _n_r_squared("white", products, _added_by(products, 1))


def _reset_sums(estimate: Estimate) -> Reducer:
    """Cross-products of [z, fitted², fitted³, e], with the fitted values standardised."""
    effects, constant = estimate.solution.effects, estimate.solution.constant
    varying = effects if constant is None else effects - constant * (constant @ effects)
    size = np.sqrt(estimate.sample.weight_total)
    direction = varying / (lengths(varying) or 1.0)

    def step(block: Residuals) -> np.ndarray:
        weighted = direction @ block.z
        fitted = weighted * (size if block.root is None else size / block.root)
        return block.products([*block.z, weighted * fitted, weighted * fitted**2, block.e])

    return Reducer(step)


def _added_columns(name: str, estimate: Estimate, added: _SumsOfSquares) -> TestResult:
    """The F test of the columns that stand between z and e."""
    explained, left, rank = added
    df = estimate.df_resid - rank
    if not rank or df < 1:
        return TestResult(name, note=NOTHING_TO_TEST)
    f = explained / rank / (left / df) if left > 1e-13 * (explained + left) else np.inf
    return TestResult(name, f, rank, float(f_p(f, rank, df)), df)


def _power_sums(block: Residuals) -> np.ndarray:
    e, squares = block.e, block.e**2
    return block.total(np.array([np.ones(block.size), e, squares, squares * e, squares**2]))


def _jarque_bera(sums: np.ndarray) -> TestResult:
    """Jarque and Bera's (1980) statistic is n (skew² + excess kurtosis²/4) / 6."""
    mean, second, third, fourth = sums[1:] / sums[0]
    variance = second - mean**2
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return _chi_squared("jarque_bera", sums[0] * (skew**2 + (kurtosis - 3) ** 2 / 4) / 6, 2)


def _serial_sums(order: int, keep_basis: bool) -> Reducer:
    """Sums over neighbouring rows of the series [z, e], and z itself if it is wanted."""

    def with_lags(series: np.ndarray) -> np.ndarray:
        lags = [series[-1, order - lag : -lag] for lag in range(1, order + 1)]
        return Matrix([*series[:-1, order:], *lags, series[-1, order:]]).cross_products()

    def step(block: Residuals) -> tuple[Windows, Windows, Windows, list[np.ndarray]]:
        series = np.vstack([block.z, block.e])
        return (
            Windows.of(series, order, with_lags),
            Windows.of(series, 1, lambda run: Matrix(np.diff(run)).cross_products()),
            Windows.of(series[:-1], 2, lambda run: (np.diff(run, 2) ** 2).sum()),
            [series[:-1]] if keep_basis else [],
        )

    return Reducer(step)


def _breusch_godfrey(estimate: Estimate, lagged: Windows) -> tuple[TestResult, TestResult]:
    """Regresses e on z and its own lags, which are zero before the first row."""
    order, k, df = lagged.lags, len(estimate.solution.coef), estimate.df_resid
    before = Windows.of(np.zeros((k + 1, order)), order, lagged.total_of)
    units = np.append(np.ones(k), np.full(order + 1, df**-0.5))
    products = (before + lagged).total * np.outer(units, units)
    added = _added_by(products, k)
    as_f = _added_columns("breusch_godfrey_f", estimate, added)
    if as_f.note:
        return as_f._replace(test="breusch_godfrey"), as_f
    statistic = estimate.sample.n * added.explained / added.total
    return _chi_squared("breusch_godfrey", statistic, added.rank), as_f


def _durbin_watson(
    estimate: Estimate, differences: Windows, second_differences: Windows, basis: list[np.ndarray]
) -> TestResult:
    """d = Σ(Δe)² / Σe² = eᵀAe / eᵀe. The p-value is for positive autocorrelation."""
    n, df = estimate.sample.n, estimate.df_resid
    if df < 2:
        return TestResult("durbin_watson", note=NOTHING_TO_TEST)
    d, zaz = float(differences.total[-1, -1] / df), differences.total[:-1, :-1]
    if basis:
        residual_space = np.linalg.svd(np.hstack(basis))[2][n - df :]
        weights = np.linalg.svd(np.diff(residual_space, prepend=residual_space[:, :1]))[1] ** 2
        return TestResult("durbin_watson", d, p=chance_negative(weights - d))
    # Az is the second difference of z, and the first difference at either end.
    ends = second_differences.head, second_differences.tail
    az = second_differences.total + sum((np.diff(end) ** 2).sum() for end in ends)
    mean, spread = ratio_moments(
        2 * (n - 1) - zaz.trace(), 2 * (3 * n - 4) - 2 * az + (zaz**2).sum(), df
    )
    return TestResult("durbin_watson", d, p=float(special.ndtr((d - mean) / spread)))

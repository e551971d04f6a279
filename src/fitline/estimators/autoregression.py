"""Least squares with AR(1) errors, by the Prais-Winsten transform."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.design.time import time_line
from fitline.engine import Reducer
from fitline.engine.states import Windows
from fitline.estimators.contract import Feature, Figure
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.estimators.whitened import GLS_FEATURES, KnownCovariance, whitened_least_squares
from fitline.exceptions import DataError
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.options import Options

MOST_ITERATIONS = 10_000


@dataclass(frozen=True, eq=False)
class Autoregressive(KnownCovariance):
    """The errors follow eₜ = ρ eₜ₋₁ + uₜ."""

    name = "autoregressive"
    saved_fields = {**KnownCovariance.saved_fields, "rho": "rho", "rho_from": "rho_from"}
    features = GLS_FEATURES | {Feature.SERIAL_CHECK}

    rho: float
    rho_from: str  # "given", "iterated" or "two-step"

    def title(self, estimate: Estimate) -> str:
        title = "Least squares with AR(1) errors"
        return title if self.rho_from == "given" else f"{title} (Prais-Winsten, {self.rho_from})"

    def covariance_terms(self) -> tuple[float, int]:
        return self.log_determinant, int(self.rho_from != "given")

    def figures(self, estimate: Estimate) -> list[Figure]:
        parameters = Figure("error_parameters", self.covariance_terms()[1])
        return [Figure("rho", self.rho, "rho"), *super().figures(estimate), parameters]

    @property
    def why_no_forecast(self) -> str:
        return ""

    @property
    def serial_correlation(self) -> float:
        return self.rho


@dataclass(frozen=True)
class _Differences:
    """The first row times √(1 - ρ²), and each later row less ρ times the one before."""

    rho: float
    factor: float
    before: dict[
        int, OptionalArray
    ]  # by a block's first row number, the last row of the block before

    def __call__(self, rows: Rows) -> Rows:
        if (first := int(rows.kept.numbers[0])) not in self.before:
            raise DataError("The rows have changed since the fit. Fit again.")
        columns = rows.matrix.stack()
        prais_winsten(columns, self.rho, self.before[first])
        return replace(rows, matrix=Matrix(columns * self.factor), mixed=True)


def prais_winsten(columns: np.ndarray, rho: float, previous: OptionalArray = None) -> None:
    """Filters the columns in place. `previous` is the row before them, unless they start there."""
    columns[:, 1:] -= rho * columns[:, :-1]
    if previous is None:
        columns[:, :1] *= np.sqrt(1 - rho**2)
    else:
        columns[:, :1] -= rho * previous


def autoregressive(stream: Stream, options: Options) -> Estimate:
    """As in R, σ is the deviation of the errors when ρ is given, and else of the innovations."""
    line = time_line(stream.reader, options.time)
    if line.periods is not None:
        stream = replace(stream, reader=stream.reader.gathered(order=line.periods))
    firsts, lasts, sizes = zip(*stream.map(_edges), strict=True)
    if line.periods is not None and len(line.periods) < sum(sizes):
        raise DataError(
            "AR(1) errors need one row for each time, but some rows share a value of "
            f"`{options.time}`. For a panel, use clustered errors."
        )
    rho, rho_from = options.rho, "given"
    if rho is None:
        rho_from = "iterated" if options.iterate else "two-step"
        rho = _estimated_rho(least_squares(stream, options), options.iterate)
    shrink = 1 - rho**2
    variance = 1 / shrink if options.rho is None else 1.0  # of an error, over σ²
    innovation = variance * shrink
    step = _Differences(rho, innovation**-0.5, dict(zip(firsts, [None, *lasts], strict=False)))
    log_determinant = float(np.log(variance) + (sum(sizes) - 1) * np.log(innovation))
    estimator = Autoregressive(variance, log_determinant, rho, rho_from)
    estimate = whitened_least_squares(stream.then(step), options, estimator)
    return replace(estimate, notes=(*estimate.notes, *line.notes))


def _edges(rows: Rows) -> tuple[int, np.ndarray, int]:
    return int(rows.kept.numbers[0]), rows.matrix[-1:].stack(), rows.matrix.size


def _estimated_rho(start: Estimate, iterate: bool) -> float:
    """ρ = Σ eₜeₜ₋₁ / Σ eₜ₋₁². The lagged products of [Z e] serve every iteration, in one pass."""
    if not start.sigma > 0 or start.sample.n < 3:
        raise DataError("The fit leaves too few residuals from which to estimate rho.")

    def lagged_products(series: np.ndarray) -> np.ndarray:
        return Matrix([*series[:, 1:], *series[:, :-1]]).cross_products()

    sums = start.fold(
        Reducer(lambda block: Windows.of(np.vstack([block.z, block.e]), 1, lagged_products))
    )
    (now, cross), (_, earlier) = (np.hsplit(half, 2) for half in np.vsplit(sums.total, 2))
    rho, residual = np.nan, np.eye(len(now))[-1]
    for _ in range(MOST_ITERATIONS):
        previous = rho
        rho = float(residual @ cross @ residual / (residual @ earlier @ residual))
        if not abs(rho) < 1:
            raise DataError(
                f"rho is estimated as {rho:.4g}, so the errors drift and are not AR(1). Fit the "
                "changes between periods instead."
            )
        if not iterate or abs(rho - previous) < 1e-13:
            return rho
        products = now - rho * (cross + cross.T) + rho**2 * earlier
        products += (1 - rho**2) * sums.head @ sums.head.T
        residual = np.append(-np.linalg.solve(products[:-1, :-1], products[:-1, -1]), 1)
    raise DataError(
        "The estimate of rho did not converge. Give rho, or use iterate=False (--no-iterate)."
    )

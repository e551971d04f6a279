"""Panel Newey-West errors, which allow for correlation over time within each unit only.

    M = Σ_i Σ_t Σ_u max(0, 1 - |t - u|/(L+1)) s_it s_iuᵀ

Each row gets a place on one line, on which units lie more than L apart. A row's partners are then
among the L rows before it, so rows that are sorted by unit and time stream in flat memory.
"""

from functools import partial

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.engine import Reducer
from fitline.engine.states import Range, Windows
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import DataError
from fitline.wording import counted


def panel_meat(
    estimate: Estimate, units: Grouping, periods: Grouping | None, lags: int
) -> np.ndarray:
    """Without `periods`, each unit's rows are its successive periods."""
    count = estimate.sample.rows if periods is None else len(periods)
    _require_fewer(lags, count)
    stride, total_of = count + lags, partial(_weighted_products, lags)

    def series_of(block: Residuals) -> np.ndarray:
        """The places, then the scores."""
        places = group_codes(units, block.rows.kept) * float(stride)
        if periods is not None:
            places += group_codes(periods, block.rows.kept)
        return np.vstack([places, block.z * block.e])

    def streamed(block: Residuals) -> tuple[Windows, Windows | None]:
        series = series_of(block)
        steps = Windows.of(series[:1], 1, _steps)
        return steps, Windows.of(series, lags, total_of) if _rises(steps) else None

    if periods is not None:
        steps, windows = estimate.fold(Reducer(streamed))
        if _rises(steps):
            return windows.padded()

    blocks = estimate.fold(Reducer(lambda block: [(series_of(block), block.numbers)]))
    series, numbers = map(np.hstack, zip(*blocks, strict=True))
    order = np.argsort(series[0], kind="stable")
    series, numbers = series[:, order], numbers[order]
    if periods is None:
        within = np.arange(len(order)) - series[0].searchsorted(series[0])
        _require_fewer(lags, int(within.max()) + 1)
        series[0] += within
    elif len(repeated := np.flatnonzero(np.diff(series[0]) == 0)):
        at = repeated[0]
        unit, period = divmod(int(series[0, at]), stride)
        raise DataError(
            f"Rows {numbers[at]} and {numbers[at + 1]} both have `{units.name}` "
            f"{units.labels()[unit]} and `{periods.name}` {periods.labels()[period]}. Panel "
            "Newey-West errors need one row for each unit and time; clustered errors do not."
        )
    return Windows.of(series, lags, total_of).padded()


def _require_fewer(lags: int, periods: int) -> None:
    if lags >= periods:
        raise DataError(f"lags is {lags:,}, but there are only {counted(periods, 'period')}.")


def _steps(places: np.ndarray) -> Range:
    return Range.of(np.diff(places[0]))


def _rises(steps: Windows) -> bool:
    return steps.total is None or steps.total.low > 0


def _weighted_products(lags: int, series: np.ndarray) -> np.ndarray:
    """The part of M that pairs each row after the first L with itself and with earlier rows."""
    places, scores = series[0], series[1:]
    partners = scores[:, lags:] / 2
    for back in range(1, lags + 1):
        earlier = slice(lags - back, -back)
        weights = np.maximum(1 - (places[lags:] - places[earlier]) / (lags + 1), 0)
        partners += weights * scores[:, earlier]
    half = scores[:, lags:] @ partners.T
    return half + half.T

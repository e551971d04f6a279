"""Tail areas and quantiles. scipy.stats takes a second to import, so these use scipy.special."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from fitline.exceptions import FitlineError


def t_p(t: Any, df: Any) -> Any:
    """Two-sided."""
    return 2 * special.stdtr(df, -np.abs(t))


def t_critical(level: float, df: float) -> float:
    """The multiple of a standard error on each side of an interval."""
    return _t_quantile((1 - checked_level(level)) / 2, df)


def t_criticals(level: float, df: np.ndarray) -> np.ndarray:
    """Takes many degrees of freedom at once. A long array's are interpolated, to 12 digits."""
    upper_tail = (1 - checked_level(level)) / 2
    if df.size and (df == df.flat[0]).all():
        return np.full(df.shape, _t_quantile(upper_tail, df.flat[0]))
    if df.size < 200 or not 1e-4 <= upper_tail <= 0.25 or (df < 1).any():
        return -special.stdtrit(df, upper_tail)
    return np.exp(_log_t_quantile(upper_tail)(1 / df))


@lru_cache(maxsize=8)
def _log_t_quantile(upper_tail: float) -> Any:
    """The log of the quantile, as a polynomial in 1/df."""
    return np.polynomial.Chebyshev.interpolate(
        lambda inverse: np.log(-special.stdtrit(1 / inverse, upper_tail)), 40, (0, 1)
    )


def checked_level(level: float) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise FitlineError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return level


def f_critical(level: float, df1: float, df2: float) -> float:
    return float(special.fdtri(df1, df2, checked_level(level)))


@lru_cache(maxsize=64)
def _t_quantile(upper_tail: float, df: float) -> float:
    return float(-special.stdtrit(df, upper_tail))


def f_p(f: Any, df1: Any, df2: Any) -> Any:
    if not np.isinf(df2).any():
        return special.fdtrc(df1, df2, f)
    return np.where(np.isinf(df2), chi2_p(f * df1, df1), special.fdtrc(df1, df2, f))


def chi2_p(statistic: Any, df: Any) -> Any:
    return special.chdtrc(df, statistic)

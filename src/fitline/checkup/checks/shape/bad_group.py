"""Finds a group of bad rows of any size, which least squares hides by leaning towards them.

A forward search grows a clean set from the half of the rows that a start fits best. The first
start is cheap, and the S estimate is computed only if that search leaves rows out.
"""

import numpy as np
from scipy import special

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.curvature import nonlinearities
from fitline.checkup.context import ALPHA
from fitline.estimators.robust.start import s_estimate
from fitline.estimators.robust.subsample import Subsample, steadied_solve

SEARCH_ROWS = 1000  # on which the starts are found
FEWEST_ROWS, ROWS_PER_COLUMN, WIDEST = 15, 3, 40
GAP = 1.4  # rows within this factor of the cutoff are neither clearly good nor clearly bad
MOST_STEPS = 30
APART = 3


def bad_group(fit: AuxiliaryFit) -> np.ndarray:
    """The places of two or more rows that stand well apart from the fit of all the others."""
    k, none = len(fit.z), np.empty(0, int)
    if fit.exact or not 0 < k <= WIDEST or fit.size < max(FEWEST_ROWS, ROWS_PER_COLUMN * k):
        return none
    x, y = fit.z.T * fit.size**0.5, fit.e
    few = np.argsort(y)[:: -(-fit.size // SEARCH_ROWS)]  # so that row order plays no part
    if not _looks_contaminated(x[few], y[few], fit.rows.values[:, few]):
        return none
    sizes = _forward_search(x, y, _resistant_start(x[few], y[few]))
    bad, clear = sizes > 1, np.count_nonzero(sizes > GAP)
    # A long tail thins out gradually, while bad rows leave a gap.
    doubtful = np.count_nonzero(sizes > 1 / GAP) - clear
    if clear < 2 or clear < 3 * doubtful or _is_structure(fit, bad):
        return none
    return np.flatnonzero(bad)


def _looks_contaminated(x: np.ndarray, y: np.ndarray, predictors: np.ndarray) -> bool:
    """Whether two rows lie far from a fit that starts at small residuals, or at central rows."""
    offsets = np.abs(predictors - np.median(predictors, axis=1, keepdims=True))
    distances = (offsets / np.maximum(offsets.mean(axis=1, keepdims=True), 1e-300)).sum(axis=0)
    for sizes in (np.abs(y - np.median(y)), distances):
        for _ in range(3):
            sizes = np.abs(y - x @ _fit_to(x, y, _best_half(sizes, x.shape[1])))
        if np.count_nonzero(sizes > 8 * sizes[_best_half(sizes, x.shape[1])].max()) >= 2:
            return True
    return False


def _best_half(sizes: np.ndarray, columns: int) -> np.ndarray:
    half = (len(sizes) + columns) // 2
    return sizes <= np.partition(sizes, half)[half] * (1 + 1e-9)


def _fit_to(x: np.ndarray, y: np.ndarray, kept: np.ndarray) -> np.ndarray:
    rows = x[kept]
    return steadied_solve(rows.T @ rows + 1e-9 * np.eye(x.shape[1]), y[kept] @ rows)


def _resistant_start(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    n, k = x.shape
    sample = Subsample(
        columns=x,
        x=x,
        y=y,
        counts=np.ones(n),
        continuous=np.ones(k, bool),
        shift=np.zeros(k + 1),
        combinations=np.eye(k + 1),
        df=n - k,
        unit=1.0,
        floor=1e-12,
        whole=True,
    )
    return s_estimate(sample, seed=0).coef


def _forward_search(x: np.ndarray, y: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Each row's t statistic against the clean set, over Bonferroni's cutoff.

    Rows join the set while they are within the cutoff, as in Hadi and Simonoff (1993).
    """
    n, k = x.shape
    clean = _best_half(np.abs(y - x @ start), k)
    for _ in range(MOST_STEPS):
        rows, df = x[clean], np.count_nonzero(clean) - k
        inverse = np.linalg.inv(rows.T @ rows + 1e-9 * np.eye(k))
        e = y - x @ (inverse @ (y[clean] @ rows))
        variance = max(e[clean] @ e[clean] / df, 1e-12)
        leverage = np.where(clean, 0, np.einsum("ij,ij->i", x @ inverse, x))
        sizes = np.abs(e) / np.sqrt(variance * (1 + leverage)) / -special.stdtrit(df, ALPHA / 2 / n)
        if not (joining := ~clean & (sizes <= 1)).any():
            break
        clean |= joining
    return sizes


def _lie_apart(fit: AuxiliaryFit, bad: np.ndarray) -> bool:
    """Whether each has far more leverage on the others' fit than any of those rows has itself.

    Then they do not carry on from the others' range, however each predictor looks alone.
    """
    good = fit.z[:, ~bad]
    leverages = np.einsum("ij,ij->j", fit.z, np.linalg.pinv(good @ good.T) @ fit.z)
    return bool(leverages[bad].min() > APART * leverages[~bad].max())


def _is_structure(fit: AuxiliaryFit, bad: np.ndarray) -> bool:
    """Whether the model's own variables mark the rows: as a level, or as one end of a range."""
    rows, count = fit.rows, np.count_nonzero(bad)
    good_responses = rows.response[: fit.size][~bad]
    if 2 * np.unique(good_responses, return_counts=True)[1].max() > len(good_responses):
        return True  # the others fit well only because they share one response
    for values in (*rows.levels[:, : fit.size], *rows.values[:, : fit.size]):
        codes, counts = np.unique(values[bad], return_counts=True)
        level = np.count_nonzero(values == codes[counts.argmax()])
        if counts.max() >= 0.9 * count and count < level <= 3 * count:
            return True
    for place, values in enumerate(rows.values[:, : fit.size]):
        inside, outside = values[~bad], values[bad]
        gap = max(outside.min() - inside.max(), inside.min() - outside.max())
        if 0 <= gap < inside.std() / 2 and not _lie_apart(fit, bad):
            return True
        if 0 <= gap < np.ptp(outside) and _others_bend(fit, bad, place):
            return True
    return False


def _others_bend(fit: AuxiliaryFit, bad: np.ndarray, place: int) -> bool:
    """Whether the other rows curve in this predictor, so that their line fails further out."""
    others = fit.setting_aside(fit.rows.numbers[: fit.size][bad])
    return any(found.place == place for found in nonlinearities(others))

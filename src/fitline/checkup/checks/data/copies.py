"""Tells the unused columns that say nothing new: ids, and those computed from the model's own."""

from itertools import combinations, product

import numpy as np

from fitline.checkup.sampling import SampledRows
from fitline.checkup.unused_columns import UnusedColumn

FEW_VALUES = 12  # so few mark groups, which may well lie apart along a predictor
MOST_PAIRED = 12  # columns whose products are tried


def is_row_label(column: UnusedColumn) -> bool:
    """Whether it is whole numbers that never repeat and leave few gaps, or is named as an id."""
    values = column.values[np.isfinite(column.values)]
    if not column.is_whole or len(np.unique(values)) < len(values):
        return False
    name = column.name.lower()
    is_named = name.endswith(("id", "index")) or name.startswith(("row", "unnamed"))
    return is_named or np.ptp(values) < 2 * len(values)


def is_derived(values: np.ndarray, rows: SampledRows) -> bool:
    """Whether it is a function of one of the model's columns, or a sum, product or ratio."""
    present = np.isfinite(values)
    own = np.vstack([rows.response, rows.as_read, rows.values])[:, present]
    own, values = np.unique(own[np.isfinite(own).all(axis=1)], axis=0), values[present]
    if len(np.unique(values)) > FEW_VALUES and any(_is_function(values, each) for each in own):
        return True
    if _is_combination(values, np.vstack([own, rows.z[:, present] / rows.root[present]])):
        return True
    for first, second in combinations(own[:MOST_PAIRED], 2):
        for made in (first * second, first / second, second / first):
            if _is_combination(values, np.vstack([first, second, made])):
                return True
    positive = own[(own > 0).all(axis=1)]
    return bool((values > 0).all()) and _is_combination(np.log(values), np.log(positive))


def is_part_of(response: np.ndarray, column: UnusedColumn, unused: list[UnusedColumn]) -> bool:
    """Whether the response is made from this column and another: as a sum, product or ratio.

    Then the two leave under a thousandth of what either leaves of the response, or of its log.
    """
    others = [each.values for each in unused if each.kind == "number" and each is not column]
    partners = _centred_with_logs([values for values in others if np.isfinite(values).all()])
    if not len(partners) or not np.isfinite(column.values).all():
        return False
    for target, own in product(*(_centred_with_logs([each]) for each in (response, column.values))):
        left, new = target - own * (own @ target), partners - np.outer(partners @ own, own)
        together = left @ left - (new @ left) ** 2 / np.maximum(np.square(new).sum(axis=1), 1e-12)
        alone = np.minimum(left @ left, 1 - (partners @ target) ** 2)
        if ((alone > 1e-6) & (together < 1e-3 * alone)).any():
            return True
    return False


def _centred_with_logs(columns: list[np.ndarray]) -> np.ndarray:
    """The columns that vary, and the logs of the positive ones, each of mean 0 and length 1."""
    forms = [*columns, *(np.log(values) for values in columns if values.min() > 0)]
    centred = [(values - values.mean()) / np.ptp(values) for values in forms if np.ptp(values)]
    return np.array([values / np.linalg.norm(values) for values in centred])


def is_banded(codes: np.ndarray, values: np.ndarray) -> bool:
    """Whether the groups are ranges of these values, so that none overlaps another."""
    in_order = codes[np.lexsort((codes, values))]
    return bool(np.count_nonzero(np.diff(in_order)) < len(np.unique(codes)))


def _is_function(values: np.ndarray, of: np.ndarray) -> bool:
    """Whether the values turn at most twice as `of` rises, or if it mostly ties, tie with it."""
    order = np.lexsort((values, of))
    steps, tied = np.diff(values[order]), np.diff(of[order]) == 0
    turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
    if tied.mean() > 0.5:
        return not steps[tied].any()
    return bool(turns <= 2)


def _is_combination(values: np.ndarray, columns: np.ndarray) -> bool:
    """Whether the columns leave under a thousandth of its variance, as rounding might."""
    if not np.isfinite(columns).all() or not 0 < 2 * len(columns) < len(values):
        return False
    centred, target = columns - columns.mean(axis=1, keepdims=True), values - values.mean()
    centred = centred / np.maximum(np.abs(centred).max(axis=1, keepdims=True), 1e-300)
    left = target - np.linalg.lstsq(centred.T, target, rcond=1e-9)[0] @ centred
    return bool(left @ left < 1e-3 * (target @ target))

"""Finds the unused columns that name units, such as firms or patients, whose rows are alike."""

import re
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.data.copies import is_banded
from fitline.checkup.unused_columns import UnusedColumn
from fitline.numerics.tails import f_p

FEWEST_UNITS = 8
LEAST_CORRELATION = 0.2
LEAST_DESIGN_EFFECT = 2
CLEAR_P = 0.001  # after Bonferroni's correction for the columns tried
MOST_DUMMIES = 60
MOST_BENT = 20  # predictors whose curves are taken out first
# Numbers alone cannot always tell a unit from a measurement, so a column's last word has a say.
UNIT_WORDS = re.compile(
    r".*id|no|nr|num|number|code|key|fips|firm|company|school|class|subject|patient|person|family|"
    r"household|site|cent(er|re)|hospital|village|district|county|state|country|cluster|group"
)
MEASUREMENT_WORDS = re.compile(
    r"age|educ|education|exper|experience|tenure|height|weight|income|price|tax|score|size|count|"
    r"rate|hours|days|weeks|months|years"
)


class DesignEffect(NamedTuple):
    """Kish's 1 + (m - 1) ρ, where m is the size of a typical row's group."""

    size: float
    correlation: float  # ρ, the intraclass correlation
    p: float


def design_effect(sizes: np.ndarray, totals: np.ndarray, rss: float, df: float) -> DesignEffect:
    """From a one-way analysis of variance of the residuals, given each group's count and sum."""
    n, groups = sizes.sum(), len(sizes)
    if df <= groups - 1:
        return DesignEffect(1.0, 0.0, 1.0)
    mean_part = totals.sum() ** 2 / n
    between = (totals**2 / sizes).sum() - mean_part
    # Dividing by df - groups, not n - groups, allows for what the fit took out.
    within_df = df - groups + 1
    f = max(between, 0) / (groups - 1) / max((rss - mean_part - between) / within_df, 1e-12)
    typical = sizes @ sizes / n
    correlation = (f - 1) / (f - 1 + (n - typical) / (groups - 1))
    p = f_p(f, groups - 1, within_df)
    return DesignEffect(float(1 + (typical - 1) * correlation), float(correlation), float(p))


def repeated_units(fit: AuxiliaryFit, unused: list[UnusedColumn]) -> dict[str, DesignEffect]:
    """The columns within whose levels the residuals are clearly and materially alike."""
    found = {}
    for column in unused:
        if np.isnan(column.values).any() or not column.is_whole:
            continue
        codes = column.level_codes()
        if not FEWEST_UNITS <= codes.max() + 1 <= fit.size / 2:
            continue
        if not _is_large(effect := _effect_in(fit, codes), len(unused)):
            continue
        if _names_units(column, codes, fit) and _is_large(
            _effect_in(_without_trends(fit, column), codes), len(unused)
        ):
            found[column.name] = effect._replace(p=effect.p * len(unused))
    return found


def with_unit_means(fit: AuxiliaryFit, codes: np.ndarray) -> AuxiliaryFit | None:
    """With a mean for each unit, so that no later check takes a few units for a pattern."""
    if codes.max() >= MOST_DUMMIES:
        return None
    return fit.adding((codes == np.arange(codes.max() + 1)[:, None]).astype(float))


def _is_large(effect: DesignEffect, tries: int) -> bool:
    is_material = effect.correlation >= LEAST_CORRELATION and effect.size >= LEAST_DESIGN_EFFECT
    return is_material and effect.p * tries < CLEAR_P


def _effect_in(fit: AuxiliaryFit, codes: np.ndarray) -> DesignEffect:
    own = np.unique(codes[: fit.size], return_inverse=True)[1]
    return design_effect(np.bincount(own), np.bincount(own, fit.e), fit.rss, fit.df)


def _names_units(column: UnusedColumn, codes: np.ndarray, fit: AuxiliaryFit) -> bool:
    """Bands of the response are no units, nor is a recoding of a predictor's values."""
    rows = fit.rows
    if 2 * np.bincount(codes).max() > len(codes) or is_banded(codes, rows.response):
        return False
    if column.kind == "number" and _is_measurement(column, codes):
        return False
    for values in rows.values:
        # A predictor that has one value for each unit is the classic case for clustering.
        per_unit = len(np.unique(values)) <= codes.max() + 1
        is_recoded = column.kind != "text" and abs(np.corrcoef(values, column.values)[0, 1]) > 0.95
        if is_banded(codes, values) and (is_recoded or not per_unit):
            return False
    return True


def _is_measurement(column: UnusedColumn, codes: np.ndarray) -> bool:
    """A measurement's counts trace a smooth histogram, with rare values in its tails.

    The size of a unit has nothing to do with its number. Nor are units heaped on round values.
    """
    sizes = np.bincount(codes)
    word = "".join(re.findall("[A-Z]?[a-z]+|[A-Z]+", column.name)[-1:]).lower()
    if UNIT_WORDS.fullmatch(word) or sizes.max() <= 2 * sizes.min():
        return False
    if MEASUREMENT_WORDS.fullmatch(word):
        return True
    has_gaps = np.ptp(column.values) >= len(sizes)
    is_heaped = sizes.max() > (5 if has_gaps else 20) * np.median(sizes)
    logs = np.log(sizes) - np.log(sizes).mean()
    is_smooth = logs[1:] @ logs[:-1] / (logs @ logs) > max(0.3, 2 / len(sizes) ** 0.5)
    return bool(is_smooth or is_heaped or (has_gaps and np.mean(sizes == 1) > 0.2))


def _without_trends(fit: AuxiliaryFit, column: UnusedColumn) -> AuxiliaryFit:
    """A missed curve makes like rows alike, and so does a measurement that was left out."""
    x = fit.scaled(fit.rows.values[:MOST_BENT])
    smooth = [x**2] if 4 * len(x) < fit.df else []
    if column.kind == "number":
        own = fit.scaled(column.values[None])
        smooth += [own, own**2]
    return fit.adding(np.vstack(smooth)) if smooth else fit

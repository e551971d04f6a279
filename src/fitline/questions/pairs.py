"""The differences between a factor's adjusted means."""

import numpy as np
import polars as pl

from fitline.exceptions import FitlineError
from fitline.questions.answers import Answers, Respondent, answers, tests_table
from fitline.questions.inputs import Input, ModelInputs
from fitline.questions.means import Grid, cell_averages, grid_of
from fitline.questions.multiplicity import adjusted, max_t, tukey
from fitline.questions.profiles import FEW_VALUES

MOST_PAIRED = 100  # levels, which make 4,950 pairs


def pairs(
    fit: Respondent, each: Input, level: float, balanced: bool, is_selected: bool
) -> pl.DataFrame:
    """Each later level less each earlier one. The intervals too hold for all the pairs at once."""
    estimate, covariance = fit.estimate, fit.covariance
    grid = grid_of(estimate, ModelInputs(estimate.design), [each.name], None, FEW_VALUES + 1)
    (values,) = grid.values()
    if each.levels is None and len(values) > FEW_VALUES:
        raise FitlineError(
            f"Pairs compare the levels of a factor, and `{each.name}` is a number with many "
            f"values. Use slopes, or write C({each.name}) in the formula."
        )
    if len(values) > MOST_PAIRED:
        raise FitlineError(
            f"`{each.name}` has {len(values):,} levels, and pairs take {MOST_PAIRED} at most."
        )
    result, gradients = _differences(fit, grid, balanced)
    earlier, later = np.triu_indices(len(values), 1)
    gaps, (_, spreads, df) = result.values, result.uncertainty
    p, margins = np.full((2, len(gaps)), np.nan)
    if (known := spreads > 0).any():
        if covariance.kind == "classical":
            tail = tukey(max(len(np.union1d(earlier[known], later[known])), 2))
        else:
            z = np.nan_to_num(gradients - gradients[earlier[known][0]])
            z = z @ estimate.solution.basis[:, : z.shape[1]].T
            z /= np.abs(z).max()
            tail = max_t(z @ covariance.meat @ z.T, later[known], earlier[known])
        p[known], criticals = adjusted(tail, gaps[known] / spreads[known], df[known], level)
        margins[known] = criticals * spreads[known]
    labels = [value if isinstance(value, str) else f"{value:.15g}" for value in values]
    names = [f"{labels[b]} - {labels[a]}" for a, b in zip(earlier, later, strict=True)]
    limits = [gaps - margins, gaps + margins]
    keys = [pl.Series("contrast", names, pl.String)]
    return tests_table(keys, result.columns(limits, p), result.notes, is_selected)


def _differences(fit: Respondent, grid: Grid, balanced: bool) -> tuple[Answers, np.ndarray]:
    """Each pair's difference, and the gradient of each mean."""
    found, reason = cell_averages(fit, grid, balanced, differences=True)
    earlier, later = np.triu_indices(len(found.values), 1)
    gaps, gradients = (own[later, 0] - own[earlier, 0] for own in (found.values, found.gradients))
    result = answers(fit, gaps, gradients, found.level_variances, [reason] * len(gaps))
    if fit.rival:
        result = result.doubted_by(_differences(fit.rival, grid, balanced)[0])
    return result, found.gradients[:, 0]

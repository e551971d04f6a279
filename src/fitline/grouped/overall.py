"""The pass over all the groups' rows: their errors together, and each group's range."""

from dataclasses import dataclass

import numpy as np

from fitline.design.reader import group_codes
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.unchanged import Fingerprint, require_unchanged
from fitline.grouped.results import GroupResults
from fitline.inference.statistics import ErrorSums
from fitline.numerics.matrix import times

ROUNDING = 1e-12  # in a residual, relative to the terms that add up to it


@dataclass(frozen=True)
class Overall:
    means: dict[str, float]  # MAE, MSE, RMSE and MAPE; empty if the groups cannot predict
    ranges: Range  # of each column in each group


def overall_pass(stream: Stream, results: GroupResults) -> Overall:
    """Refuses unless each group still has its count of rows and its residual sum of squares."""
    design, groups, lengths = stream.design, len(results.n), results.residual_lengths
    # Absorbed effects are not kept for each group, so its residuals cannot be found again.
    has_residuals = ~np.isnan(lengths) & (not design.formula.absorbed)
    units = np.where(lengths > 0, lengths, 1)

    def step(rows: Rows) -> tuple[ErrorSums, Range, np.ndarray, np.ndarray, np.ndarray]:
        codes = group_codes(results.grouping, rows.kept)
        columns = design.predictors(rows.kept).stack()
        low, high = np.full((2, len(columns), groups), [[[np.inf]], [[-np.inf]]])
        for column, least, most in zip(columns, low, high, strict=True):
            np.minimum.at(least, codes, column)
            np.maximum.at(most, codes, column)
        errors = rows.response - results.fitted(codes, columns)[0] - design.offset(rows.kept)
        largest_terms = np.einsum("jg,gj->g", np.maximum(-low, high), np.abs(results.slopes))
        rounding = ROUNDING * (np.abs(rows.response) + largest_terms.take(codes))
        unit = units.take(codes)
        squares, noise = (
            np.bincount(codes, times((values / unit) ** 2, rows.weights), groups)
            for values in (errors, rounding)
        )
        fitted = has_residuals.take(codes)
        weights = None if rows.weights is None else rows.weights[fitted]
        sums = ErrorSums.of(errors[fitted], rows.response[fitted], weights)
        return sums, Range(low, high), np.bincount(codes, minlength=groups), squares, noise

    sums, ranges, counts, squares, noise = stream.fold_some(Reducer(step))
    fitted, squares, noise = np.where(has_residuals, [(lengths / units) ** 2, squares, noise], 0)
    with np.errstate(invalid="ignore"):
        require_unchanged(
            stream,
            Fingerprint(results.rows, fitted),
            Fingerprint(counts, squares),
            rounding=2 * np.sqrt(noise) + noise,
        )
    return Overall(sums.means() if sums.weight else {}, ranges)

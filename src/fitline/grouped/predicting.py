"""Predictions of least-squares fits by group, from arrays that all the groups share."""

import numpy as np

from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.engine.states import Range
from fitline.exceptions import FitlineError
from fitline.grouped.intervals import GroupReferences, mean_variances
from fitline.grouped.results import GroupResults
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.tails import t_criticals
from fitline.prediction.intervals import known_groups, with_limits
from fitline.prediction.new_rows import Predict


def batched_predictor(
    design: Design,
    results: GroupResults,
    ranges: Range,
    references: GroupReferences | None,
    level: float,
) -> Predict:
    critical = t_criticals(level, results.df)

    def predict(kept: UsableRows, weights: OptionalArray) -> dict[str, np.ndarray]:
        codes, columns = _new_rows(design, results, kept)
        extrapolated = ((columns < ranges.low[:, codes]) | (columns > ranges.high[:, codes])).any(
            axis=0
        )
        mean, shifted = _predicted(design, results, kept, codes, columns)
        extrapolated |= np.isnan(mean) & ~np.isnan(results.df[codes])
        # Each part is a squared margin, since the mean and the rows' spread have their own df.
        if references:
            of_mean = references.margins(results, codes, shifted, level) ** 2
        else:
            of_mean = critical[codes] ** 2 * mean_variances(results, codes, shifted)
        of_row = (critical * results.sigma)[codes] ** 2 / (1 if weights is None else weights)
        return with_limits(mean, 1, of_mean, of_row) | {"extrapolated": extrapolated}

    return predict


def batched_mean(design: Design, results: GroupResults, kept: UsableRows) -> np.ndarray:
    return _predicted(design, results, kept, *_new_rows(design, results, kept))[0]


def _new_rows(
    design: Design, results: GroupResults, kept: UsableRows
) -> tuple[np.ndarray, np.ndarray]:
    if design.formula.absorbed:
        raise FitlineError("Each group has its own absorbed effects: use fits[group].predict.")
    return known_groups(results.grouping, kept), design.predictors(kept).stack()


def _predicted(
    design: Design, results: GroupResults, kept: UsableRows, codes: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction by its own group, and its columns less that group's shift."""
    mean, shifted = results.predicted(codes, columns)
    return mean + design.offset(kept), shifted

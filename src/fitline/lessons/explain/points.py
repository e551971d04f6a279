"""The rows and the fitted line, for the explanation's first picture."""

from dataclasses import dataclass

import numpy as np

from fitline.lessons.explain.arithmetic import Working
from fitline.lessons.page import Plot

MOST_MISSES = 60  # beyond, the residuals' lines would hide the rows


@dataclass(frozen=True)
class RowsAndLine:
    x: np.ndarray  # the predictor or, if there are several, the fitted value
    y: np.ndarray
    fitted: np.ndarray
    means: tuple[float, float] | None  # if the text has worked them out
    across: str
    up: str

    @property
    def shows_misses(self) -> bool:
        return len(self.x) <= MOST_MISSES


def points_plot(work: Working) -> Plot:
    drawn, rows = work.drawn, work.estimate.sample.rows
    fitted = drawn.y - drawn.residuals
    if work.one_predictor:
        means = (work.factor.centres[-1], work.baseline) if work.factor.intercept else None
        points = RowsAndLine(drawn.x, drawn.y, fitted, means, work.term, work.response)
        caption = "The line is ŷ."
    else:
        points = RowsAndLine(fitted, drawn.y, fitted, None, "ŷ, the fitted value", work.response)
        caption = "A row on the line is fitted exactly."
    caption += " Each row's residual is its height above the line."
    if len(fitted) < rows:
        caption += f" These are {len(fitted):,} of the {rows:,} rows, spread through the table."
    return Plot(points, caption)

"""How a check says what to plot. These are plain data, so a check-up never loads Matplotlib."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class View(Enum):
    """The charts that a model can have."""

    DATA = auto()
    RESIDUALS = auto()
    QUANTILES = auto()
    SCALE_LOCATION = auto()
    LEVERAGE = auto()
    ORDER = auto()
    OPENING = auto()  # the residuals of the first rows only, in order
    RESIDUAL_AGAINST = auto()  # this and the next two take a term
    SPREAD_AGAINST = auto()
    ADDED_VARIABLE = auto()
    CALIBRATION = auto()
    EVENT_STUDY = auto()  # takes a term
    COEFFICIENTS = auto()
    PATH = auto()
    VALIDATION = auto()


class ChartKey(NamedTuple):
    """Names one of a model's charts."""

    view: View
    term: str = ""


class TermPlot(NamedTuple):
    """A ratio for each term, on a log scale, with those past a limit marked."""

    title: str
    measure: str
    ratios: Mapping[str, float]
    limit: float
    caption: str


class GroupPlot(NamedTuple):
    """The groups' mean residuals over their standard errors, in rising order."""

    grouping: str
    scores: np.ndarray


class CustomPlot(NamedTuple):
    """Anything else, drawn by the check itself."""

    draw: Callable[["Axes"], None]
    description: str  # for a reader who cannot see it
    caption: str  # how to read it


Plot = TermPlot | GroupPlot | CustomPlot

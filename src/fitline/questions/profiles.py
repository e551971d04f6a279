"""Where the fitted rows lie in each numeric input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.design.series.shifting import Earlier
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.questions.averages import row_counts
from fitline.questions.inputs import Input

FEW_VALUES = 10


@dataclass(frozen=True)
class Profile:
    count: float
    total: float
    span: Range
    distinct: np.ndarray  # the values, cut short once there are more than a few

    def __add__(self, other: "Profile") -> "Profile":
        distinct = np.union1d(self.distinct, other.distinct)[: FEW_VALUES + 1]
        count, total = self.count + other.count, self.total + other.total
        return Profile(count, total, self.span + other.span, distinct)

    @property
    def mean(self) -> float:
        return self.total / self.count

    def grid(self, points: int) -> list[float]:
        """Every value if there are few, and otherwise even steps from the least to the greatest."""
        if len(self.distinct) <= FEW_VALUES:
            return self.distinct.tolist()
        return np.linspace(self.span.low, self.span.high, points).tolist()


def observed(design: Design, each: Input, rows: UsableRows) -> np.ndarray:
    """A factor's level positions, or a number in the first period in which it is read."""
    if each.levels is not None:
        return each.levels.encode(design.scope.values(each.quantity, rows)).astype(float)
    return np.asarray(design.scope.values(each.quantity, Earlier.of(rows, each.backs[0])), float)


def profiles(estimate: Estimate, inputs: Sequence[Input]) -> dict[Input, Profile]:
    """One pass, unless there are no inputs."""
    if not inputs:
        return {}
    design = estimate.design
    counts_of = partial(row_counts, estimate.sample, estimate.stream.reader.screen)

    def step(block: Residuals) -> tuple[Profile, ...]:
        kept = block.rows.kept
        counts = counts_of(kept)
        counts = np.ones(kept.size) if counts is None else counts
        return tuple(_profile(observed(design, each, kept), counts) for each in inputs)

    return dict(zip(inputs, estimate.fold(Reducer(step)), strict=True))


def _profile(x: np.ndarray, counts: np.ndarray) -> Profile:
    if (gaps := np.isnan(x)).any():  # as in the branch of an ifelse that is not chosen
        x, counts = x[~gaps], counts[~gaps]
    distinct = np.unique(x[:256])
    if len(distinct) <= FEW_VALUES:
        distinct = np.unique(x)
    return Profile(counts.sum(), x @ counts, Range.of(x), distinct[: FEW_VALUES + 1])

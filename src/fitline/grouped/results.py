"""The results of one fit per group, as arrays with one row for each group."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np

from fitline.design.comparisons import days
from fitline.design.levels import Grouping, label_of
from fitline.exceptions import FitlineError
from fitline.grouped.factors import GroupFactors
from fitline.inference.covariances.covariance import Uncertainty
from fitline.lazy import lazy
from fitline.numerics.matrix import OptionalArray
from fitline.prediction.estimability import breaks
from fitline.wording import did_you_mean


@dataclass(frozen=True)
class GroupResults:
    """One row for each group, and one column for each of the design's; NaN where there is none.

    For a row a of the design less `shift`, the prediction is a·slopes plus the last entry of
    `shift`, and its variance is aᵀ vcov a.
    """

    grouping: Grouping
    n: np.ndarray
    df: np.ndarray  # the textbook's
    sigma: np.ndarray
    r2: np.ndarray
    coef: np.ndarray
    se: np.ndarray
    shift: np.ndarray
    slopes: np.ndarray
    vcov: np.ndarray
    problems: dict[str, str]  # by the group's label
    kinds: list[str]  # of standard error
    # The dependencies among the columns, by the label of each group that has any.
    relations: dict[str, np.ndarray] = field(default_factory=dict)
    # What p-values and intervals are taken from. None leaves them to `se` and `df`.
    adjusted_se: OptionalArray = None
    adjusted_df: OptionalArray = None
    # For later passes: each group's count of rows, and the factors of those solved together.
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    residual_lengths: np.ndarray = field(default_factory=lambda: np.empty(0))  # NaN if not fitted
    factors: GroupFactors | None = None
    # The estimator's title, link and centre, from the first group that could be fitted.
    about: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def blank(grouping: Grouping, n: np.ndarray, width: int, adjusted: bool) -> "GroupResults":
        shapes = [(), (), (), (width,), (width,), (width + 1,), (width,), (width, width)]
        df, sigma, r2, coef, se, shift, slopes, vcov = (
            np.full((len(n), *shape), np.nan) for shape in shapes
        )
        errors, dfs = (se.copy(), se.copy()) if adjusted else (None, None)
        numbers = n, df, sigma, r2, coef, se, shift, slopes, vcov
        return GroupResults(grouping, *numbers, {}, [], {}, errors, dfs)

    @lazy
    def labels(self) -> list[str]:
        """Each group's values joined by colons. If that confuses two, such values are quoted."""
        labels = self.grouping.labels()
        if len(set(labels)) == len(labels):
            return labels
        members = (levels.labels for levels in self.grouping.members())
        return [":".join(map(_unambiguous, values)) for values in zip(*members, strict=True)]

    def position(self, group: Any) -> int:
        """Of the group with this label, or with this tuple of values."""
        values = tuple(map(_label, group if isinstance(group, tuple) else [group]))
        if values not in self._positions:
            label = ":".join(values)
            raise FitlineError(f"There is no group `{label}`.{did_you_mean(label, self.labels)}")
        return self._positions[values]

    @lazy
    def _positions(self) -> dict[tuple[str, ...], int]:
        members = (levels.labels for levels in self.grouping.members())
        spellings = zip(self.labels, *members, strict=True)
        return {
            key: at for at, (label, *own) in enumerate(spellings) for key in ((label,), tuple(own))
        }

    @property
    def uncertainty(self) -> Uncertainty:
        if self.adjusted_se is None:
            df = np.where(np.isnan(self.coef), np.nan, self.df[:, None])
            return Uncertainty(self.se, self.se, df)
        return Uncertainty(self.se, self.adjusted_se, self.adjusted_df)

    def record(self, places: tuple[Any, Any], coef: np.ndarray, uncertainty: Uncertainty) -> None:
        """Fills in the coefficients at these groups and columns."""
        self.coef[places], self.se[places] = coef, uncertainty.error
        if self.adjusted_se is not None and self.adjusted_df is not None:
            self.adjusted_se[places], self.adjusted_df[places] = uncertainty[1:]

    def fitted(self, codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`predicted` for the fitted rows, which break none of their groups' relations."""
        shift = self.shift[codes]
        shifted = columns - shift[:, :-1].T
        return shift[:, -1] + np.einsum("ij,ji->j", shifted, self.slopes[codes]), shifted

    def predicted(self, codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's prediction, or NaN if its group has none, and its columns less the shift."""
        mean, shifted = self.fitted(codes, columns)
        if self.relations:
            places, padded = self._padded_relations
            rows = np.flatnonzero(places[codes] >= 0)
            for relation in padded:  # one at a time, so that no array is larger than the block
                mean[rows[breaks(relation[places[codes[rows]], None], shifted[:, rows])]] = np.nan
        return mean, shifted

    @lazy
    def _padded_relations(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's place among those with relations, or -1, and their i-th ones for each i."""
        order = {label: place for place, label in enumerate(self.relations)}
        most = max(map(len, self.relations.values()))
        padded = np.zeros((most, len(order), self.coef.shape[1]))
        for place, own in enumerate(self.relations.values()):
            padded[: len(own), place] = own
        return np.array([order.get(label, -1) for label in self.labels]), padded


def _label(value: Any) -> str:
    if isinstance(value, date | np.datetime64):
        return label_of(days(value), "date")
    return label_of(value.item() if isinstance(value, np.generic) else value)


def _unambiguous(value: str) -> str:
    return '"' + value.replace('"', '""') + '"' if ":" in value or '"' in value else value

"""What a fit may report when its columns were chosen for other rows than its own.

A group's rows may not determine every coefficient that the groups share. Those that it still solves
for, but under another meaning than their names', are confounded and are not shown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from fitline.design.screen import UsableRows
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.inference.tests.wald import equations_of
from fitline.prediction.estimability import breaks, relations
from fitline.prediction.intervals import expected
from fitline.wording import quoted

T = TypeVar("T")


@dataclass(frozen=True)
class Estimable:
    """By default everything is, and each method gives back what it was given."""

    confounded: tuple[str, ...] = ()
    is_partial: bool = False  # whether a new row may be one that the fit cannot predict

    def terms(self, by_term: dict[str, T]) -> dict[str, T]:
        return {term: value for term, value in by_term.items() if term not in self.confounded}

    def table(self, table: pl.DataFrame) -> pl.DataFrame:
        """With nulls in the rows of the confounded terms."""
        if not self.confounded:
            return table
        gaps = [None] * (table.width - 1)
        rows = [(row[0], *gaps) if row[0] in self.confounded else row for row in table.rows()]
        return pl.DataFrame(rows, table.schema, orient="row")

    def covariance(self, names: Sequence[str], vcov: np.ndarray) -> np.ndarray:
        if not self.confounded:
            return vcov
        kept = ~np.isin(names, self.confounded)
        return vcov[np.ix_(kept, kept)]

    def require(self, estimate: Estimate, hypotheses: Sequence[str]) -> None:
        """Refuses hypotheses about a confounded term."""
        if not (self.confounded and hypotheses):
            return
        used = np.any([each.gradient for each in equations_of(estimate, hypotheses)], axis=0)
        if names := [name for name in np.array(estimate.names)[used] if name in self.confounded]:
            raise FitlineError(
                f"This group cannot estimate {quoted(names)}. Use .refit() to fit it with its own "
                "levels and terms."
            )

    def predictions(
        self, estimate: Estimate, kept: UsableRows, columns: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """With NaN for each row that breaks a relation among the fitted columns."""
        if not self.is_partial:
            return columns
        matrix = expected(estimate, kept, estimate.design.predictors(kept))[1]
        shifted = matrix.stack(estimate.solution.shift[: estimate.design.model_width])
        unknown = breaks(relations(estimate), shifted)
        return {
            name: values | unknown if name == "extrapolated" else np.where(unknown, np.nan, values)
            for name, values in columns.items()
        }

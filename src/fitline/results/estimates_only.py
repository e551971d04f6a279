"""The base of the results that have coefficients but no standard errors."""

from typing import Any

import polars as pl

from fitline.frames import empty_column
from fitline.inference.coefficients import NUMBERS
from fitline.results.base import Result

NO_INFERENCE = (
    "A penalty shrinks the coefficients towards zero, so the usual standard errors, p-values and "
    "intervals do not hold for them."
)


class EstimatesOnly(Result):
    def _table(self, level: float) -> pl.DataFrame:
        """The columns of `Fit.table`, of which only term and estimate are filled."""
        coef = self.coef
        terms = pl.Series("term", list(coef), pl.String)
        frame = pl.DataFrame([terms, pl.Series("estimate", list(coef.values()), pl.Float64)])
        return frame.hstack([empty_column(name, frame.height) for name in NUMBERS[1:]])

    def _described_as(self, title: str) -> dict[str, Any]:
        blank = dict.fromkeys(NUMBERS[1:])
        terms = [{"term": term, "estimate": value, **blank} for term, value in self.coef.items()]
        return {"title": title, "se": {}, "terms": terms, "errors": None}

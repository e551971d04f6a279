"""A fit's check-up, its diagnostics and their charts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import polars as pl

from fitline.checkup.findings import Checkup
from fitline.frames import stacked
from fitline.lazy import lazy
from fitline.results.fit.predicting import Predicting

if TYPE_CHECKING:
    from fitline.results.charts import FitCharts


class Diagnostics(Predicting):
    def check(self) -> Checkup:
        """What is wrong with the fit, how much it matters, and what to run next."""
        return self._checkup

    def _untried_check(self) -> Checkup:
        from fitline.checkup.runner import check_up

        if self.request.method == "robust":
            from fitline.checkup.other_fits.robust import check_robust

            return check_robust(self.estimate, self.errors.chosen, self.request)
        return check_up(self.estimate, self.errors.chosen, self.request)

    def _unchecked(self) -> Self:
        """This fit with an empty check-up, so that detaching it does not run one."""
        return replace(self, _known=self._known | {"_checkup": Checkup()})

    def influence(self) -> pl.DataFrame:
        """row, fitted, residual, leverage, studentized, cooks_d, dffits, and DFBETAS per term."""
        return stacked(self.influence_blocks())

    def influence_blocks(self) -> Iterator[pl.DataFrame]:
        """`influence` a block at a time, for data larger than memory."""
        from fitline.diagnostics.influence import influence_blocks

        return influence_blocks(self.estimate)

    def robust_weights(self) -> pl.DataFrame:
        """row, residual, weight: how much each row counted in a robust fit, from 0 to 1."""
        from fitline.diagnostics.robust_weights import robust_weight_blocks

        return stacked(robust_weight_blocks(self.estimate))

    def vif(self) -> pl.DataFrame:
        """Each term's variance inflation factor, generalised for a term of several columns."""
        from fitline.diagnostics.collinearity import vif

        return vif(self.estimate)

    def condition_number(self) -> float:
        """Of the design matrix, with each column scaled to length 1."""
        from fitline.diagnostics.collinearity import condition_number

        return condition_number(self.estimate)

    def diagnostics(self, order: int = 1) -> pl.DataFrame:
        """test, statistic, df, p for the textbook tests. `order` is Breusch-Godfrey's."""
        from fitline.diagnostics.residual_tests import residual_tests

        return residual_tests(self.estimate, self.request.options, order)

    @lazy
    def _charts(self) -> "FitCharts":
        from fitline.results.charts import FitCharts

        return FitCharts(
            summary=self.to_dict(check=False),
            intercept=self.design.intercept,
            estimate=self.estimate,
            covariance=self.errors.chosen,
            request=self.request,
            check=self.check,
            predict=self.predict,
        )

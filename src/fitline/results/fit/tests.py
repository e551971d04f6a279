"""The tests of a fit's coefficients, terms and instruments."""

from typing import TYPE_CHECKING

import polars as pl

from fitline.exceptions import FitlineError
from fitline.inference.tests.wald import FTest, wald_test
from fitline.results.base import Result
from fitline.results.contract import saved_with_model
from fitline.results.fit.predicting import Predicting

if TYPE_CHECKING:
    from fitline.inference.tests.instruments import InstrumentTest


class Tests(Predicting):
    def test(self, *hypotheses: str, level: float = 0.95) -> FTest:
        """A joint Wald test of equations such as "a = b", under the fit's own errors.

        A nonlinear one, such as "-a / (2 * b) = 30", is tested by the delta method.
        """
        self.request.require_unselected("test")
        self._estimable.require(self.estimate, hypotheses)
        return wald_test(self.estimate, self.errors.chosen, hypotheses, level)

    def test_nested(self, other: Result) -> FTest:
        """The classical F test between this model and one nested in it, or that it is nested in.

        Logistic and Poisson fits are compared by their likelihood ratio, which allows for any
        overdispersion or clustering that the larger fit's errors allow for.
        """
        if not isinstance(other, Tests):
            raise FitlineError(
                "An F test compares two least-squares fits, with no penalty or groups."
            )
        for fit in (self, other):
            fit.request.require_unselected("test_nested")
        if self.estimate.estimator.known_sigma or other.estimate.estimator.known_sigma:
            from fitline.inference.tests.likelihood_ratio import likelihood_ratio_test

            small, large = sorted([self, other], key=lambda fit: fit.estimate.n_parameters)
            return likelihood_ratio_test(small.estimate, large.estimate, large.errors.chosen)
        from fitline.inference.tests.nested import nested_test

        return nested_test(self.estimate, other.estimate)

    def anova(self, type: int = 2) -> pl.DataFrame:
        """term, df, sum_sq, mean_sq, f, p; with robust errors, also robust_f and robust_p."""
        from fitline.inference.tests.anova import anova

        self.request.require_unselected("anova")
        return anova(self.estimate, self.errors.chosen, type)

    def bootstrap(
        self, *hypotheses: str, reps: int = 9999, seed: int = 0, level: float = 0.95
    ) -> pl.DataFrame:
        """Wild cluster bootstrap p-values and intervals, for each coefficient or hypothesis."""
        self.request.require_unselected("bootstrap")
        cluster = self.errors.chosen.cluster or self.request.options.cluster
        self._estimable.require(self.estimate, hypotheses)
        from fitline.inference.tests.bootstrap import wild_bootstrap

        table = wild_bootstrap(self.estimate, cluster, hypotheses, reps, seed, level)
        return self._estimable.table(table)

    def first_stages(self) -> pl.DataFrame:
        """The regression of each endogenous column on the exogenous terms and instruments."""
        from fitline.inference.tests.instruments import first_stages

        return first_stages(self.estimate, self.request.options)

    def instrument_tests(self) -> pl.DataFrame:
        """test, statistic, df, df_resid, p: weak instruments, Wu-Hausman and Sargan."""
        return pl.DataFrame(self._instrument_tests)

    @saved_with_model
    def _instrument_tests(self) -> "list[InstrumentTest]":
        from fitline.inference.tests.instruments import instrument_tests

        return instrument_tests(self.estimate, self.request.options)

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        """The endogenous coefficient's confidence set, as intervals: valid for weak instruments."""
        from fitline.inference.tests.instruments import anderson_rubin

        return anderson_rubin(self.estimate, self.request.options, level)

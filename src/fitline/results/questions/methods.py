"""The questions that a fit answers from its coefficients and their covariance."""

from dataclasses import dataclass, field

from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.choice import StandardErrors
from fitline.inference.tests.wald import FTest, wald_test
from fitline.results.base import Result
from fitline.results.estimable import Estimable


@dataclass(frozen=True, eq=False, repr=False)
class Questions(Result):
    estimate: Estimate
    errors: StandardErrors
    _estimable: Estimable = field(default=Estimable(), kw_only=True)

    def test(self, *hypotheses: str, level: float = 0.95) -> FTest:
        """A joint Wald test of equations such as "a = b", under the fit's own errors."""
        self._estimable.require(self.estimate, hypotheses)
        return wald_test(self.estimate, self.errors.chosen, hypotheses, level)

    def interpret(self, level: float = 0.95) -> dict[str, str]:
        """Each coefficient read out as a sentence, with its interval."""
        from fitline.output.sentences import sentences

        return self._estimable.terms(sentences(self.estimate, self.errors.chosen, level))

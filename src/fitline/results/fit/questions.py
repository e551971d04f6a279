"""The questions that a fit answers from its coefficients and their covariance."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import polars as pl

from fitline.constraints import BOOLEAN, COLUMNS
from fitline.exceptions import FitlineError
from fitline.formula.logarithms import undoable_logarithm
from fitline.numerics.tails import checked_level
from fitline.options import Names
from fitline.results.contract import saved_with_model
from fitline.results.fit.predicting import Predicting

if TYPE_CHECKING:
    from fitline.questions.answers import Respondent
    from fitline.questions.reading import SlopeGradient


class Questions(Predicting):
    """In each table, what the rows cannot estimate is null, and a last column `note` says why."""

    def slopes(
        self, *variables: str, by: Names = (), level: float = 0.95, original_units: bool = False
    ) -> pl.DataFrame:
        """variable, contrast, estimate, std_error, p, ci_low, ci_high; by default for them all.

        Each is the slope of the prediction in a data column, averaged over the fitted rows, or over
        those of each group of `by`. A factor has each level against its baseline.
        """
        from fitline.questions.inputs import ModelInputs
        from fitline.questions.slopes import comparisons_of, slopes

        groups = COLUMNS.check("by", () if by is None else by)
        inputs = ModelInputs(self.design)
        named = dict.fromkeys(each for name in variables for each in inputs.named(name))
        comparisons = [own for each in named or inputs.of_terms for own in comparisons_of(each)]
        found = slopes(self._respondent(level, original_units), comparisons, groups)
        return found.table(self.design, level, bool(self.request.selection))

    def means(
        self,
        *variables: str,
        at: Mapping[str, Any] | None = None,
        balanced: bool = False,
        level: float = 0.95,
        original_units: bool = False,
    ) -> pl.DataFrame:
        """The variables' values, then estimate, std_error, ci_low, ci_high.

        Each is the mean prediction with every fitted row set to those values. `at` gives values by
        name. `balanced` weighs other factors' levels equally and holds other numbers at their
        means, as emmeans does.
        """
        from fitline.questions.inputs import ModelInputs
        from fitline.questions.means import grid_of, means

        fit, balanced = self._respondent(level, original_units), BOOLEAN.check("balanced", balanced)
        grid = grid_of(self.estimate, ModelInputs(self.design), variables, at)
        return means(fit, grid, level, balanced).table()

    def pairs(
        self,
        variable: str,
        balanced: bool = False,
        *,
        level: float = 0.95,
        original_units: bool = False,
    ) -> pl.DataFrame:
        """contrast, estimate, std_error, p, ci_low, ci_high for each pair of a factor's `means`.

        P-values and intervals allow for the number of pairs: by Tukey's method under classical
        errors, and otherwise by the distribution of the largest t.
        """
        from fitline.questions.inputs import ModelInputs
        from fitline.questions.pairs import pairs

        fit, balanced = self._respondent(level, original_units), BOOLEAN.check("balanced", balanced)
        factor, is_selected = ModelInputs(self.design).one(variable), bool(self.request.selection)
        return pairs(fit, factor, level, balanced, is_selected)

    def invert(
        self,
        value: float,
        replicates: int = 1,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        original_units: bool = False,
    ) -> pl.DataFrame:
        """estimate, low, high: the predictor at which the response would be `value`.

        The value is the mean of `replicates` observations, and the interval holds every predictor
        whose prediction interval holds it. `at` fixes any other predictors.
        """
        from fitline.questions.inversion import invert

        unlogged = BOOLEAN.check("original_units", original_units)
        return invert(self.estimate, self._plain_predictor(level), value, replicates, at, unlogged)

    def importance(self, seed: int = 0) -> pl.DataFrame:
        """variable, share: each variable's Shapley share of R², the largest first.

        Beyond 15 variables the orders of entry are drawn from `seed`, and `std_error` is added.
        """
        from fitline.questions.importance import importance

        return importance(self.estimate, seed)

    def _respondent(self, level: float, original_units: bool = False) -> "Respondent":
        from fitline.questions.answers import Respondent
        from fitline.questions.scales import mean_scale, original_scale
        from fitline.questions.smearing import with_rival

        checked_level(level)
        estimate, options = self.estimate, self.request.options
        if not BOOLEAN.check("original_units", original_units):
            return Respondent(estimate, self.errors.chosen, options, mean_scale(estimate))
        logarithm = undoable_logarithm(self.design.formula.response)
        predictor = self._plain_predictor(level)
        fit = Respondent(
            estimate, self.errors.chosen, options, original_scale(logarithm, predictor)
        )
        if fit.scale.smearing and (self._learns_errors or options.errors == "heteroscedastic"):
            return with_rival(fit, predictor.spread, self.request.method)
        return fit

    def interpret(self, level: float = 0.95) -> dict[str, str]:
        """Each coefficient read out as a sentence, with its interval.

        A variable in a curve or an interaction is read by its average slope, under its own first
        coefficient. A variable's name also looks its sentence up.
        """
        from fitline.output.sentences import Sentences, sentences
        from fitline.questions.reading import average_slopes

        slopes = average_slopes(self._respondent(level), self._gradients, level)
        shown = None if self.request.selection else level
        found = sentences(self.estimate, self.errors.chosen, shown, slopes)
        return Sentences.of(self._estimable.terms(found), self.design, slopes)

    @saved_with_model
    def _gradients(self) -> "tuple[SlopeGradient, ...]":
        from fitline.questions.reading import slope_gradients

        with suppress(FitlineError):  # if the rows have gone, the coefficients still read truly
            return slope_gradients(self.estimate)
        return ()

"""The result of any method that gives an `Estimate`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import polars as pl

from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import degenerate_notes
from fitline.estimators.methods import estimate_model
from fitline.exceptions import FitlineError, from_rows
from fitline.frames import empty_column, stacked
from fitline.inference.coefficients import coefficient_frame
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.statistics import (
    NAN,
    Stats,
    row_statistics,
    standardising_factors,
    statistics,
)
from fitline.lazy import lazy
from fitline.options import ErrorOptions
from fitline.output.description import description
from fitline.prediction.estimability import confounded_note
from fitline.request import Request
from fitline.results.contract import saved_with_model
from fitline.results.estimable import Estimable
from fitline.results.fit.diagnostics import Diagnostics
from fitline.results.fit.questions import Questions
from fitline.results.fit.tests import Tests
from fitline.signatures import shows_options

if TYPE_CHECKING:
    from fitline.prediction.forecasting.recent import Recent
    from fitline.results.explanation import Explanation
    from fitline.saving.fit import SavedFit

NOT_AFTER_SEARCH = ("t", "p", "ci_low", "ci_high", "df")
SUBSETS = {"size": int, "terms": list[str], "r2": float, "score": float, "chosen": bool}


class Fit(Questions, Tests, Diagnostics):
    """A fitted regression. `print(fit)` shows its coefficients, fit, notes and check-up."""

    kind = "least_squares"
    _noun = "this fit"

    @property
    def coef(self) -> dict[str, float]:
        return self._by_term(self.estimate.solution.coef)

    @property
    def se(self) -> dict[str, float]:
        """The standard error of each estimable term; NaN where undefined."""
        return self._by_term(self.errors.chosen.std_errors(self.estimate))

    def _by_term(self, values: np.ndarray) -> dict[str, float]:
        return self._estimable.terms(dict(zip(self.estimate.names, values.tolist(), strict=True)))

    @property
    def vcov(self) -> np.ndarray:
        """The covariance of the coefficients, in the order of `coef`."""
        whole = self.errors.chosen.matrix(self.estimate)
        return self._estimable.covariance(self.estimate.names, whole)

    @property
    def notes(self) -> list[str]:
        found = [*self.estimate.notes, *degenerate_notes(self.estimate), *self.errors.chosen.notes]
        texts = dict.fromkeys(note.text for note in found)
        selection = self.request.selection
        on_search = selection.notes(self.sample.rows) if selection else []
        return [*texts, *confounded_note(self._estimable.confounded), *on_search]

    @property
    def stats(self) -> Stats:
        return self._stats

    @lazy
    def _stats(self) -> Stats:
        found = statistics(self.estimate, self.errors.chosen, self._row_statistics)
        return replace(found, f_p=NAN, robust_f_p=NAN) if self.request.selection else found

    @saved_with_model
    def _row_statistics(self) -> dict[str, float]:
        return row_statistics(self.estimate)

    def _table(self, level: float) -> pl.DataFrame:
        return self._reportable(coefficient_frame(self.estimate, self.errors.chosen, level))

    def _reportable(self, table: pl.DataFrame) -> pl.DataFrame:
        if self.request.selection:
            table = table.with_columns(
                empty_column(name, table.height) for name in NOT_AFTER_SEARCH
            )
        return self._estimable.table(table)

    def subsets(self) -> pl.DataFrame:
        """size, terms, r2, score, chosen: the best model of each size that `select` found."""
        if not self.request.selection:
            raise FitlineError("This applies to a fit from select, and to no refit of one.")
        return pl.DataFrame(self.request.selection.to_dict()["sizes"], SUBSETS)

    def standardized(self, level: float = 0.95) -> pl.DataFrame:
        """`table` in standard deviations of the response per standard deviation of each column."""
        table = coefficient_frame(
            self.estimate, self.errors.chosen, level, standardising_factors(self.estimate)
        )
        return self._reportable(table.slice(int(self.design.intercept)))

    @shows_options
    def with_se(self, se: str | None = None, **options: Unpack[ErrorOptions]) -> "Fit":
        """The same coefficients with other errors. It takes cluster=, time=, lags= and so on."""
        request = self.request.with_errors(se=se, **options)
        order, fitted = ((each.options.time, each.options.unit) for each in (request, self.request))
        if self.estimate.design.scope.calendar and order != fitted:
            raise FitlineError(
                "This fit's terms depend on `time` and `unit`. Change them by refit."
            )
        unchanged = {"_row_statistics", "_training_range", "_gradients"}
        if self.source is None:
            unchanged.add("_recent")
        known = {name: value for name, value in self._known.items() if name in unchanged}
        errors = standard_errors(self.estimate, request.options)
        return replace(self, request=request, errors=errors, _known=known)

    def effects(self) -> pl.DataFrame:
        """effect, level, estimate for absorbed effects. After the first, each starts from zero."""
        if not self.estimate.absorbed:
            raise FitlineError("This applies to a fit with absorbed effects, such as y ~ x | firm.")
        values = self.estimate.absorbed.values(self.estimate.solution.residual_combination)
        return stacked(
            pl.DataFrame(
                {
                    "effect": [name] * len(own),
                    "level": grouping.labels(),
                    "estimate": pl.Series(own, nan_to_null=True),
                }
            )
            for name, grouping, own in values
        )

    def explain(self, solvers: bool = False) -> "Explanation":
        """The arithmetic behind the fit. `solvers` also solves it in other ways, to compare."""
        from fitline.results.explanation import estimate_sections, explanation

        sections = estimate_sections(self.estimate, self.errors, self.stats, solvers)
        return explanation(self.request, self.estimate, sections)

    def hat_matrix(self) -> np.ndarray:
        """H, for which fitted = H y. Only for small data, since it has n² entries."""
        from fitline.lessons.explain.geometry import hat_matrix

        return hat_matrix(self.estimate)

    def _rows_to_validate(self) -> Stream:
        if self.request.options.errors == "matrix":
            raise FitlineError("A covariance matrix of the errors cannot be split among folds.")
        if selection := self.request.selection:
            return prepare(self.request.changed(selection.formula), from_rows(self.source))[0]
        return super()._rows_to_validate()

    def _fitted_to(self, stream: Stream) -> Self:
        if earlier := self.request.selection:
            from fitline.selection.choosing import choose_terms, narrowed

            # With the same seed, the folds that choose the size would be those that are held out.
            search = earlier.criterion, earlier.folds, earlier.seed + 1
            stream = narrowed(stream, choose_terms(stream, self.request.options, *search))
        estimate = estimate_model(self.request.method, stream, self.request.options)
        partial_rows = Estimable(is_partial=bool(len(estimate.solution.dependencies)))
        return replace(self, estimate=estimate, _known={}, _estimable=partial_rows)

    @property
    def _least_squares(self) -> Estimate | None:
        formula, request = self.design.formula, self.request
        is_plain = request.method == "ols" and not (formula.absorbed or formula.endogenous)
        return self.estimate if is_plain and not request.selection else None

    def _described(self) -> dict[str, Any]:
        tests = self.instrument_tests().to_dicts() if self.design.formula.instruments else []
        found = description(self.estimate, self.errors, self.se, tests, self._estimable.confounded)
        if selection := self.request.selection:
            found["terms"] = [term | dict.fromkeys(NOT_AFTER_SEARCH) for term in found["terms"]]
            found["selection"] = selection.to_dict()
        return found

    def forecast(self, steps: int, new: Any = None, level: float = 0.95) -> pl.DataFrame:
        """time, prediction, pi_low, pi_high for the next periods, in the response column's units.

        A panel's unit comes first. `new` holds the future values of any other predictors.
        """
        from fitline.results.forecasts import forecast_table

        return forecast_table(self, steps, new, level)

    def backtest(
        self, steps: int = 1, origins: int | None = None, level: float = 0.95
    ) -> pl.DataFrame:
        """step, n, mae, rmse, coverage, naive_mae, naive_rmse of forecasts from past origins.

        The model is fitted afresh up to each origin. The naive forecast repeats the last season.
        """
        from fitline.results.forecasts import backtest_trials

        return backtest_trials(self, steps, origins, level).frame()

    @saved_with_model
    def _recent(self) -> "Recent | str":
        """The end of each series, or why a saved model cannot forecast."""
        from fitline.results.forecasts import recent_of

        return recent_of(self)

    def _record(self) -> "SavedFit":
        from fitline.results.forecasts import recent_to_save
        from fitline.saving import fit as saved

        recent, selection = recent_to_save(self), self.request.selection
        tests = self._instrument_tests if self.design.formula.instruments else None
        return saved.SavedFit(
            request=saved.SavedRequest.of(self.request),
            estimate=saved.SavedEstimate.of(self.estimate),
            errors=saved.SavedErrors.of(self.errors),
            measures=saved.SavedMeasures(**self._row_statistics),
            training_range=saved.SavedTrainingRange.of(self._training_range),
            variance_function=saved.SavedVarianceFunction.of(self._variance_function),
            checkup=saved.SavedCheckup.of(self.check()),
            instrument_tests=tuple(map(saved.SavedInstrumentTest.of, tests)) if tests else None,
            confounded=self._estimable.confounded if self._estimable.is_partial else None,
            recent=saved.SavedRecent.of(recent, self.estimate)
            if recent and not isinstance(recent, str)
            else None,
            no_forecast=recent if isinstance(recent, str) else None,
            shape=saved.SavedShape.of(self._shape),
            selection=saved.SavedSelection.of(selection) if selection else None,
            average_slopes=tuple(map(saved.SavedSlope.of, self._gradients)),
        )

    @classmethod
    def _from_record(cls, record: "SavedFit") -> Self:
        estimate, request = record.estimate.restored(), record.request.restored()
        if record.selection:
            request = replace(request, selection=record.selection.restored())
        known = {
            "_row_statistics": record.measures.restored(),
            "_training_range": record.training_range.restored(estimate),
            "_variance_function": record.variance_function.restored(len(estimate.solution.coef)),
            "_shape": record.shape.restored() if record.shape else None,
            "_checkup": record.checkup.restored(),
            "_gradients": tuple(slope.restored(estimate.design) for slope in record.average_slopes),
        }
        if record.instrument_tests is not None:
            known["_instrument_tests"] = [test.restored() for test in record.instrument_tests]
        if record.recent:
            known["_recent"] = record.recent.restored(estimate, request.options)
        elif record.no_forecast:
            known["_recent"] = record.no_forecast
        estimable = Estimable(record.confounded or (), is_partial=record.confounded is not None)
        errors = record.errors.restored(estimate)
        return cls(request, estimate, errors, _estimable=estimable, _known=known)


def fit_of(request: Request, estimate: Estimate, source: Source | None) -> Fit:
    """The Fit of an estimate, with the errors that the request asks for."""
    return Fit(request, estimate, standard_errors(estimate, request.options), source=source)

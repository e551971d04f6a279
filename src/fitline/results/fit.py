"""The result of a least-squares fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import polars as pl

from fitline.checkup.findings import Checkup
from fitline.design.design import Design
from fitline.design.prepare import prepare
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate, Sample
from fitline.estimators.least_squares import degenerate_notes
from fitline.estimators.methods import estimate_model
from fitline.exceptions import FitlineError, from_rows
from fitline.formula.logarithms import undoable_logarithm
from fitline.frames import empty_column, stacked
from fitline.frozen import freeze_arrays
from fitline.inference.coefficients import coefficient_frame
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.statistics import (
    NAN,
    Stats,
    row_statistics,
    standardising_factors,
    statistics,
)
from fitline.inference.tests.wald import FTest
from fitline.lazy import lazy
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.tails import checked_level
from fitline.options import ErrorOptions
from fitline.output.description import description
from fitline.prediction.estimability import confounded_note
from fitline.prediction.intervals import (
    Predictor,
    TrainingRange,
    expected,
    learn_training_range,
    log_smearing,
)
from fitline.prediction.new_rows import Predict
from fitline.prediction.shape import ErrorShape
from fitline.prediction.variance_function import (
    VarianceFunction,
    learn_shape,
    learn_variance_function,
)
from fitline.request import Request
from fitline.results.base import Result
from fitline.results.estimable import Estimable
from fitline.results.questions.methods import Questions
from fitline.results.validation.units import Mean
from fitline.signatures import shows_options

if TYPE_CHECKING:
    from fitline.inference.tests.instruments import InstrumentTest
    from fitline.prediction.forecasting.recent import Recent
    from fitline.results.charts import FitCharts
    from fitline.results.explanation import Explanation
    from fitline.saving.fit import SavedFit

NOT_AFTER_SEARCH = ("t", "p", "ci_low", "ci_high", "df")
SUBSETS = {"size": int, "terms": list[str], "r2": float, "score": float, "chosen": bool}


@dataclass
class _Cache:
    """Results that take a pass over the rows, kept once known and saved with the model."""

    row_statistics: dict[str, float] | None = None
    training_range: TrainingRange | None = None
    spread: VarianceFunction | None = None
    checkup: Checkup | None = None
    instrument_tests: "list[InstrumentTest] | None" = None
    recent: "Recent | str | None" = None  # or why a saved model cannot forecast
    shape: tuple[ErrorShape | None] | None = None  # in a tuple, since normal errors have none


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Questions):
    """A fitted regression. `print(fit)` shows its coefficients, fit, notes and check-up."""

    kind = "least_squares"
    _noun = "this fit"
    _cache: _Cache = field(default_factory=_Cache)

    def __post_init__(self) -> None:
        estimate, chosen = self.estimate, self.errors.chosen
        freeze_arrays(estimate.solution, estimate.estimator, chosen, self.errors.conventional)
        freeze_arrays(*chosen.candidates, *(estimate.absorbed.effects if estimate.absorbed else ()))

    @property
    def design(self) -> Design:
        return self.estimate.design

    @property
    def sample(self) -> Sample:
        return self.estimate.sample

    @property
    def _stream(self) -> Stream:
        return self.estimate.stream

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
        measures = self._once("row_statistics", row_statistics)
        found = statistics(self.estimate, self.errors.chosen, measures)
        return replace(found, f_p=NAN, robust_f_p=NAN) if self.request.selection else found

    def _once(self, name: str, compute: Callable[[Estimate], Any]) -> Any:
        if getattr(self._cache, name) is None:
            setattr(self._cache, name, compute(self.estimate))
        return getattr(self._cache, name)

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

    @property
    def _link(self) -> str:
        return self.estimate.estimator.link.name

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
        unchanged = _Cache(self._cache.row_statistics, self._cache.training_range)
        if self.source is None:
            unchanged.recent = self._cache.recent
        return replace(
            self,
            request=request,
            errors=standard_errors(self.estimate, request.options),
            _cache=unchanged,
        )

    def test_nested(self, other: Result) -> FTest:
        """The classical F test between this model and one nested in it, or that it is nested in.

        Logistic and Poisson fits are compared by their likelihood ratio, which allows for any
        overdispersion or clustering that the larger fit's errors allow for.
        """
        if not isinstance(other, Fit):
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

    def loo_rmse(self) -> float:
        """The RMSE of predicting each row from all the others, found from e/(1 - h)."""
        return self._training_range.loo_rmse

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

    def first_stages(self) -> pl.DataFrame:
        """The regression of each endogenous column on the exogenous terms and instruments."""
        from fitline.inference.tests.instruments import first_stages

        return first_stages(self.estimate, self.request.options)

    def instrument_tests(self) -> pl.DataFrame:
        """test, statistic, df, df_resid, p: weak instruments, Wu-Hausman and Sargan."""
        return pl.DataFrame(self._instrument_tests)

    @property
    def _instrument_tests(self) -> "list[InstrumentTest]":
        from fitline.inference.tests.instruments import instrument_tests

        compute = partial(instrument_tests, options=self.request.options)
        return self._once("instrument_tests", compute)

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        """The endogenous coefficient's confidence set, as intervals: valid for weak instruments."""
        from fitline.inference.tests.instruments import anderson_rubin

        return anderson_rubin(self.estimate, self.request.options, level)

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

    def explain(self, solvers: bool = False) -> "Explanation":
        """The arithmetic behind the fit. `solvers` also solves it in other ways, to compare."""
        from fitline.results.explanation import estimate_sections, explanation

        sections = estimate_sections(self.estimate, self.errors, self.stats, solvers)
        return explanation(self.request, self.estimate, sections)

    def hat_matrix(self) -> np.ndarray:
        """H, for which fitted = H y. Only for small data, since it has n² entries."""
        from fitline.lessons.explain.geometry import hat_matrix

        return hat_matrix(self.estimate)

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

    def check(self) -> Checkup:
        """What is wrong with the fit, how much it matters, and what to run next."""
        return self._once("checkup", lambda _: self._tried_check())

    def _untried_check(self) -> Checkup:
        from fitline.checkup.runner import check_up

        if self.request.method == "robust":
            from fitline.checkup.other_fits.robust import check_robust

            return check_robust(self.estimate, self.errors.chosen, self.request)
        return check_up(self.estimate, self.errors.chosen, self.request)

    @property
    def _table_rows(self) -> int:
        return self.estimate.stream.reader.table.n_rows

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
        return replace(self, estimate=estimate, _cache=_Cache(), _estimable=partial_rows)

    @property
    def _least_squares(self) -> Estimate | None:
        formula, request = self.design.formula, self.request
        is_plain = request.method == "ols" and not (formula.absorbed or formula.endogenous)
        return self.estimate if is_plain and not request.selection else None

    @property
    def _centre(self) -> str:
        return self.estimate.estimator.centre

    def _unlogged_mean(self) -> Mean:
        mean, logarithm = self._mean(), undoable_logarithm(self.design.formula.response)
        lift = partial(log_smearing, self._rowless, self._variance_function)
        return lambda kept, weights: logarithm.undone(mean(kept), lift(kept, weights))

    def _unchecked(self) -> Self:
        """This fit with an empty check-up, so that detaching it does not run one."""
        return replace(self, _cache=replace(self._cache, checkup=Checkup()))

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

    def _plain_predictor(self, level: float, shaped: bool = False) -> Predictor:
        checked_level(level)
        learned = self._training_range, self._variance_function, self._shape if shaped else None
        return Predictor(self._rowless, self._for_predictions, *learned, level, False)

    def _predictor(self, level: float, original_units: bool) -> Predict:
        estimate, estimable = self._rowless, self._estimable
        predictor = replace(
            self._plain_predictor(level, shaped=True), original_units=original_units
        )

        def predict(kept: UsableRows, weights: OptionalArray) -> dict[str, np.ndarray]:
            return estimable.predictions(estimate, kept, predictor(kept, weights))

        return predict

    @property
    def _training_range(self) -> TrainingRange:
        return self._once("training_range", learn_training_range)

    @property
    def _learns_errors(self) -> bool:
        """Classical errors take the spread as constant and normal, and GLS has its own model."""
        modelled = self.estimate.estimator.models_variance
        return self.errors.chosen.kind != "classical" and not modelled

    @property
    def _variance_function(self) -> VarianceFunction:
        return self._once("spread", partial(learn_variance_function, varying=self._learns_errors))

    @property
    def _shape(self) -> ErrorShape | None:
        if not self._learns_errors:
            return None
        return self._once("shape", lambda own: (learn_shape(own, self._variance_function),))[0]

    @lazy
    def _for_predictions(self) -> Covariance:
        return self.errors.chosen.detached().borrowing()

    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        estimate, estimable = self._rowless, self._estimable

        def mean(kept: UsableRows) -> np.ndarray:
            linear = expected(estimate, kept, estimate.design.predictors(kept))[0]
            columns = {"prediction": estimate.estimator.link.mean(linear)}
            return estimable.predictions(estimate, kept, columns)["prediction"]

        return mean

    @lazy
    def _rowless(self) -> Estimate:
        return replace(self.estimate, source=None)

    def _record(self) -> "SavedFit":
        from fitline.results.forecasts import recent_to_save
        from fitline.saving import fit as saved

        recent, selection = recent_to_save(self), self.request.selection
        tests = self._instrument_tests if self.design.formula.instruments else None
        return saved.SavedFit(
            request=saved.SavedRequest.of(self.request),
            estimate=saved.SavedEstimate.of(self.estimate),
            errors=saved.SavedErrors.of(self.errors),
            measures=saved.SavedMeasures(**self._once("row_statistics", row_statistics)),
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
        estimate, tests = record.estimate.restored(), record.instrument_tests
        computed = _Cache(
            record.measures.restored(),
            record.training_range.restored(estimate),
            record.variance_function.restored(len(estimate.solution.coef)),
            record.checkup.restored(),
            None if tests is None else [test.restored() for test in tests],
            shape=(record.shape.restored() if record.shape else None,),
        )
        request, recent = record.request.restored(), record.recent
        if record.selection:
            request = replace(request, selection=record.selection.restored())
        computed.recent = (
            recent.restored(estimate, request.options) if recent else record.no_forecast
        )
        parts = request, estimate, record.errors.restored(estimate), computed
        estimable = Estimable(record.confounded or (), is_partial=record.confounded is not None)
        gradients = tuple(slope.restored(estimate.design) for slope in record.average_slopes)
        return cls(*parts, _estimable=estimable, _saved_gradients=gradients)


def fit_of(request: Request, estimate: Estimate, source: Source | None) -> Fit:
    """The Fit of an estimate, with the errors that the request asks for."""
    return Fit(request, estimate, standard_errors(estimate, request.options), source=source)

"""The result of a ridge, lasso or elastic-net fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from fitline.checkup.findings import Checkup
from fitline.design.design import Design
from fitline.design.prepare import prepare
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.design.terms.catalogue import parse_formula
from fitline.estimators.baselines import unused_baseline_notes
from fitline.estimators.estimate import Sample
from fitline.estimators.penalised.estimate import (
    PenalisedEstimate,
    coefficients,
    penalised,
    small_steps,
)
from fitline.estimators.penalised.penalty import Penalty
from fitline.exceptions import FitlineError
from fitline.frozen import freeze_arrays
from fitline.inference.statistics import Stats
from fitline.lazy import lazy
from fitline.numerics.tails import checked_level
from fitline.prediction.new_rows import Predict
from fitline.prediction.penalised import Measures, measure, penalised_statistics
from fitline.prediction.penalised_intervals import (
    NewErrors,
    PenalisedPredictor,
    learn_new_errors,
    penalised_mean,
)
from fitline.request import Request
from fitline.results.contract import saved_with_model
from fitline.results.estimates_only import NO_INFERENCE, EstimatesOnly

if TYPE_CHECKING:
    from fitline.results.charts import PenaltyCharts
    from fitline.results.explanation import Explanation
    from fitline.saving.penalised import SavedPenalisedFit

WIDEST = 1_000_000  # columns
WIDEST_SAVED_PATH = 200  # terms
TITLES = {"ridge": "Ridge", "lasso": "Lasso", "elastic_net": "Elastic net"}


def fit_penalised(request: Request, source: Source) -> "PenalisedFit":
    options, formula = request.options, parse_formula(request.formula)
    if formula.absorbed:
        raise FitlineError(
            "A penalty cannot be combined with absorbed effects: held-out rows would help to "
            "estimate their own effects. Write the factor as a term, as in y ~ x + C(group), and "
            "its levels are penalised too."
        )
    if formula.instruments:
        raise FitlineError(
            "A penalty cannot be combined with instruments: it would put back a bias like the one "
            "they remove. Use ols for instruments."
        )
    stream, notes = prepare(request, source, max_columns=WIDEST)
    notes += unused_baseline_notes(stream.design)
    l1_ratio = {"ridge": None, "lasso": 1.0, "elastic_net": options.l1_ratio}[request.method]
    estimate = penalised(stream, Penalty(l1_ratio, options.standardize), options)
    return PenalisedFit(request, replace(estimate, notes=(*notes, *estimate.notes)), source=source)


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit(EstimatesOnly):
    """Coefficients in the user's units, shrunk by a penalty. They have no p-values."""

    kind = "penalised"
    _noun = "a penalised fit"
    _why_not = f"{NO_INFERENCE} Use ols to test a coefficient or to study the rows."
    estimate: PenalisedEstimate

    def __post_init__(self) -> None:
        freeze_arrays(self.estimate, self.estimate.validation)

    @property
    def design(self) -> Design:
        return self.estimate.design

    @property
    def sample(self) -> Sample:
        return self.estimate.sample

    @property
    def alpha(self) -> float:
        """The strength of the penalty, as given or as cross-validation chose it."""
        return self.estimate.alpha

    @property
    def alpha_max(self) -> float:
        """The least alpha at which every slope is zero; infinite for ridge."""
        return self.estimate.alpha_max

    @property
    def _stream(self) -> Stream:
        return self.estimate.solved.stream

    @property
    def coef(self) -> dict[str, float]:
        """Every term's coefficient, zeros included."""
        values = coefficients(self.estimate.residual_combination, self.estimate.shift)[
            self.design.reported
        ]
        return dict(zip(self.design.names[self.design.reported], values.tolist(), strict=True))

    @property
    def notes(self) -> list[str]:
        notes = [note.text for note in self.estimate.notes]
        if self.estimate.penalty.standardize:
            notes.append(
                "The penalty acts on standardised columns; estimates are in their own units."
            )
        return [*notes, NO_INFERENCE]

    @saved_with_model
    def _measures(self) -> Measures:
        return measure(self.estimate)

    @property
    def stats(self) -> Stats:
        return penalised_statistics(self.estimate, self._measures)

    def loo_rmse(self) -> float:
        """Ridge's RMSE in predicting each row from all the others, at this alpha and scaling."""
        if self.estimate.penalty.l1_ratio:
            raise FitlineError(
                "The leave-one-out error has a formula only for ridge. Leave alpha out to "
                "cross-validate, with folds set to the number of rows."
            )
        return self._measures.loo_rmse

    def path(self) -> pl.DataFrame:
        """alpha, falling, and a column of coefficients for each term.

        A term that is itself called alpha has backticks round its name.
        """
        names = ["`alpha`" if name == "alpha" else name for name in self.coef]
        return pl.DataFrame(self._path, ["alpha", *names], orient="row")

    @saved_with_model
    def _path(self) -> np.ndarray:
        """Each row holds an alpha and its coefficients."""
        estimate, problem = self.estimate, self.estimate.solved.problem
        if estimate.validation:
            alphas = estimate.validation.alphas
        else:
            alphas = estimate.penalty.grid(problem, self.sample.rows < self.design.width)
        with small_steps(problem):
            combinations = problem.residual_combinations(estimate.penalty.path(problem, alphas))
        values = coefficients(combinations, estimate.shift)[:, self.design.reported]
        return np.column_stack([alphas, values])

    def validation(self) -> pl.DataFrame:
        """alpha, mse, std_error: the error on held-out rows along the path."""
        if (found := self.estimate.validation) is None:
            raise FitlineError(
                "alpha was given, so nothing was cross-validated. Leave alpha out to choose it."
            )
        square = found.unit * found.unit
        columns = found.alphas, found.errors * square, found.std_errors * square
        return pl.DataFrame(dict(zip(("alpha", "mse", "std_error"), columns, strict=True)))

    @lazy
    def _charts(self) -> "PenaltyCharts":
        from fitline.results.charts import PenaltyCharts

        plain = partial(self.refit, method="ols", cluster=None, time=None)
        return PenaltyCharts(
            summary=self.to_dict(check=False),
            intercept=self.design.intercept,
            estimate=self.estimate,
            alpha=self.alpha,
            path_table=self.path,
            validation_table=self.validation,
            without_penalty=None if self.source is None else lambda: plain()._charts,
        )

    def explain(self, solvers: bool = False) -> "Explanation":
        """The arithmetic behind the fit."""
        from fitline.results.explanation import explanation, penalised_sections

        return explanation(self.request, self.estimate, penalised_sections(self.estimate, solvers))

    def check(self) -> Checkup:
        return self._checkup

    def _untried_check(self) -> Checkup:
        from fitline.checkup.other_fits.penalised import check_penalised

        return check_penalised(self.estimate, self.request)

    def _fitted_to(self, stream: Stream) -> Self:
        # With the same seed, the folds that choose alpha would be those that are held out.
        options = replace(self.request.options, seed=self.request.options.seed + 1)
        estimate = penalised(stream, self.estimate.penalty, options)
        return replace(self, estimate=estimate, _known={})

    @property
    def _effects(self) -> list[tuple[str, ...]]:
        return []  # a level that it never saw gets no effect

    def _described(self) -> dict[str, Any]:
        *spreads, own = self.estimate.sizes
        sizes = -self.estimate.residual_combination[1:-1] * spreads / (own or np.nan)
        effects = {
            "sizes": dict(zip(self.design.names[1:-1], sizes.tolist(), strict=True)),
            "standardised": self.design.intercept,
        }
        return self._described_as(TITLES[self.request.method]) | {"effect_sizes": effects}

    def _predictor(self, level: float, original_units: bool) -> Predict:
        estimate, ranges = replace(self.estimate, source=None), self._measures.columns
        return PenalisedPredictor(
            estimate, ranges, self._new_errors, checked_level(level), original_units
        )

    @saved_with_model
    def _new_errors(self) -> NewErrors | None:
        return learn_new_errors(self.estimate, self._measures.errors["rmse"])

    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        estimate = replace(self.estimate, source=None)
        return lambda kept: penalised_mean(estimate, kept, estimate.design.predictors(kept))

    def _record(self) -> "SavedPenalisedFit":
        from fitline.saving import penalised as saved

        has_path = self.estimate.source is not None or "_path" in self._known
        is_narrow = self.design.model_width <= WIDEST_SAVED_PATH
        return saved.SavedPenalisedFit(
            request=saved.SavedRequest.of(self.request),
            estimate=saved.SavedPenalisedEstimate.of(self.estimate),
            measures=saved.SavedMeasures(**self._measures.errors),
            ranges=saved.SavedRange.of(self._measures.columns),
            effective_df=self._measures.effective_df,
            loo_rmse=self._measures.loo_rmse,
            checkup=saved.SavedCheckup.of(self.check()),
            path=self._path if has_path and is_narrow else None,
            new_errors=saved.SavedNewErrors.of(self._new_errors) if self._new_errors else None,
        )

    @classmethod
    def _from_record(cls, record: "SavedPenalisedFit") -> Self:
        if record.request.method not in TITLES:
            raise ValueError(f"`{record.request.method}` is not a method with a penalty")
        estimate = record.estimate.restored()
        known = {
            "_measures": record.restored_measures(estimate.design),
            "_checkup": record.checkup.restored(),
            "_new_errors": record.new_errors.restored() if record.new_errors else None,
        }
        if (path := record.restored_path(estimate.design)) is not None:
            known["_path"] = path
        return cls(record.request.restored(), estimate, _known=known)

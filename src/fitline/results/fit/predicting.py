"""An estimate with its errors, and the predictions that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate, Sample
from fitline.formula.logarithms import undoable_logarithm
from fitline.frozen import freeze_arrays
from fitline.inference.covariances.choice import StandardErrors
from fitline.inference.covariances.covariance import Covariance
from fitline.lazy import lazy
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.tails import checked_level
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
from fitline.results.base import Result
from fitline.results.contract import saved_with_model
from fitline.results.estimable import Estimable
from fitline.results.validation.units import Mean


@dataclass(frozen=True, eq=False, repr=False)
class Predicting(Result):
    estimate: Estimate
    errors: StandardErrors
    _estimable: Estimable = field(default=Estimable(), kw_only=True)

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
    def _link(self) -> str:
        return self.estimate.estimator.link.name

    @property
    def _centre(self) -> str:
        return self.estimate.estimator.centre

    def loo_rmse(self) -> float:
        """The RMSE of predicting each row from all the others, found from e/(1 - h)."""
        return self._training_range.loo_rmse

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

    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        estimate, estimable = self._rowless, self._estimable

        def mean(kept: UsableRows) -> np.ndarray:
            linear = expected(estimate, kept, estimate.design.predictors(kept))[0]
            columns = {"prediction": estimate.estimator.link.mean(linear)}
            return estimable.predictions(estimate, kept, columns)["prediction"]

        return mean

    def _unlogged_mean(self) -> Mean:
        mean, logarithm = self._mean(), undoable_logarithm(self.design.formula.response)
        lift = partial(log_smearing, self._rowless, self._variance_function)
        return lambda kept, weights: logarithm.undone(mean(kept), lift(kept, weights))

    @property
    def _learns_errors(self) -> bool:
        """Classical errors take the spread as constant and normal, and GLS has its own model."""
        modelled = self.estimate.estimator.models_variance
        return self.errors.chosen.kind != "classical" and not modelled

    @saved_with_model
    def _training_range(self) -> TrainingRange:
        return learn_training_range(self.estimate)

    @saved_with_model
    def _variance_function(self) -> VarianceFunction:
        return learn_variance_function(self.estimate, varying=self._learns_errors)

    @saved_with_model
    def _shape(self) -> ErrorShape | None:
        return learn_shape(self.estimate, self._variance_function) if self._learns_errors else None

    @lazy
    def _for_predictions(self) -> Covariance:
        return self.errors.chosen.detached().borrowing()

    @lazy
    def _rowless(self) -> Estimate:
        return replace(self.estimate, source=None)

"""Cross-validation, and what a kind of result supplies for it."""

from typing import TYPE_CHECKING, Any, Self

from fitline.design.design import factor_column
from fitline.design.stream import Stream
from fitline.estimators.contract import MEAN
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.results.contract import ResultContract
from fitline.results.validation.units import Mean

if TYPE_CHECKING:
    from fitline.results.validation.measures import CrossValidation


class Validated(ResultContract):
    def cross_validate(self: Any, folds: int | str = 10, seed: int = 0) -> "CrossValidation":
        """RMSE, MAE, MAPE and R² over held-out rows, in the response column's own units.

        The folds follow `time`, never training on the future, or else `cluster` or `unit`.
        `folds` may also name a column. A chosen penalty or term is chosen again in each fold.
        """
        from fitline.results.validation.comparing import cross_validated

        return cross_validated([self], folds, seed)[0]

    def _rows_to_validate(self) -> Stream:
        """The fitted rows as the formula gives them, before any estimator has changed them."""
        return Stream(self._stream.reader, self.design)

    def _fitted_to(self, stream: Stream) -> Self:
        """This model on some of its rows, with all that used the response chosen afresh.

        It serves only to predict.
        """
        raise FitlineError("This kind of model cannot be cross-validated.")

    @property
    def _least_squares(self) -> Estimate | None:
        """The estimate, if a fit to some of its rows follows from their cross-products alone."""
        return None

    @property
    def _centre(self) -> str:
        return MEAN

    @property
    def _effects(self) -> list[tuple[str, ...]]:
        """The columns whose levels must be seen before they can be predicted."""
        formula, by = self.design.formula, self.request.options.by
        factors = [factor_column(v) for v in formula.predictors if v.text in self.design.levels]
        return [*formula.absorbed, *((name,) for name in factors if name), *([by] if by else [])]

    def _unlogged_mean(self) -> Mean:
        """The prediction of a logged response in its original units."""
        predict = self._predictor(0.95, original_units=True)
        return lambda kept, weights: predict(kept, weights)["prediction"]

"""Which columns a model reads at each step of a forecast, and how far back."""

from dataclasses import dataclass

from fitline.design.terms.contract import built_on
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.options import Options
from fitline.prediction.forecasting.undoing import response_column


@dataclass(frozen=True)
class Demands:
    response: str  # its column
    backs: dict[str, frozenset[int]]  # by column, the periods before a row at which it is read
    has_residual: bool  # whether the last observed row is needed whole, for AR(1) errors
    is_weighted: bool  # by precision

    @property
    def fed_back(self) -> list[int]:
        """The lags at which the response is read."""
        return sorted(self.backs[self.response] - {0})

    @property
    def reach(self) -> int:
        """The longest lead."""
        return -min(min(backs) for backs in self.backs.values())

    def depths(self, more: int = 0) -> dict[str, int]:
        """How many of its last periods each column demands. One response shows where it stands."""
        found = {name: max(*backs, 0) + self.has_residual for name, backs in self.backs.items()}
        found[self.response] = max(found[self.response], 1)
        return {name: depth + more for name, depth in found.items()}


def demands_of(estimate: Estimate, options: Options) -> Demands:
    """The time and the unit are known at every step, and so are not among the columns."""
    formula = estimate.design.formula
    response = response_column(formula.response)
    right = [*formula.predictors, *formula.offsets, *formula.slope_variables]
    pairs = [pair for variable in (formula.response, *right) for pair in variable.readings()]
    pairs += [(response, 0), *((name, 0) for effect in formula.absorbed for name in effect)]
    backs: dict[str, frozenset[int]] = {}
    for name, back in sorted(pairs):
        if name == response or name not in (options.time, options.unit):
            backs[name] = backs.get(name, frozenset()) | {back}
    is_weighted = estimate.sample.weight_type == "precision"
    return Demands(response, backs, bool(estimate.estimator.serial_correlation), is_weighted)


def require_valid(estimate: Estimate, options: Options, demands: Demands, steps: int) -> None:
    """Refuses a model that says nothing sound of the periods ahead."""
    formula, estimator, name = estimate.design.formula, estimate.estimator, demands.response
    reason = estimator.why_no_forecast
    for variable in (*formula.predictors, *formula.offsets):
        if any(column == name and back <= 0 for column, back in variable.readings()):
            reason = f"`{variable.text}` needs the value of `{name}` that is to be forecast"
    if any(back < 0 for _, back in formula.response.readings()):
        reason = f"`{formula.response.text}` looks ahead. Lag the predictors instead"
    if name == options.time:
        reason = f"`{name}` is both its response and its time"
    factors = [built_on(v)[0] for v in formula.predictors if v.text in estimate.design.levels]
    by_period = any(each.operator == "column" and each.value == options.time for each in factors)
    if by_period or any(options.time in effect for effect in formula.absorbed):
        reason = (
            f"it has an effect for each `{options.time}`, and those of future periods are "
            "unknown. Use trend() or season() in their place"
        )
    scope = estimate.design.scope
    for key in filter(None, (options.time, options.unit)):
        if key not in (scope.calendar.columns if scope.calendar else scope.kinds):
            reason = f"`{key}` was named only for its standard errors. Fit again with it"
    if scope.calendar and scope.calendar.time and not options.time:
        reason = "its time column was removed from its standard errors. Fit again with time="
    if reason:
        raise FitlineError(f"This fit cannot forecast: {reason}.")

    if (
        demands.fed_back
        and steps > (most := demands.fed_back[0])
        and not estimator.fits_linear_mean
    ):
        raise FitlineError(
            f"This fit can forecast only while its lags of `{name}` are observed, up to "
            f"steps={most}. Feeding forecasts back is sound only for the mean of a linear model. "
            "Use ols, or longer lags."
        )

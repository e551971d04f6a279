"""The forecasts of a fit, their backtest and their chart."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fitline.constraints import whole_number
from fitline.design.prepare import prepare
from fitline.exceptions import DataError, FitlineError, from_rows
from fitline.prediction.forecasting import backtest as scoring
from fitline.prediction.forecasting.demands import demands_of
from fitline.prediction.forecasting.forecaster import Forecaster, forecast_frame, require_inputs
from fitline.prediction.forecasting.future import read_future
from fitline.prediction.forecasting.grid import unit_column
from fitline.prediction.forecasting.recent import MOST_STEPS, Entries, Recent, learn_recent
from fitline.prediction.forecasting.recursion import Forecasts
from fitline.wording import did_you_mean

if TYPE_CHECKING:
    from fitline.output.plots.style import Chart
    from fitline.results.fit import Fit

USUAL_ORIGINS, MOST_ORIGINS = 20, 1000
PERIODS_DRAWN, UNITS_DRAWN = 200, 6


def recent_of(fit: "Fit", more: int = 0, filtered: bool = False) -> Recent:
    """The end of each series, and `more` periods. `filtered` omits those that `where` does."""
    if fit.source is None:
        raise FitlineError(
            "This saved model cannot forecast, since it does not hold the end of its series: it "
            "was saved by release 0.1.0, or has no time, lags, trend or season. Fit the data "
            "again with time= (--time)."
        )
    fitted = whole = fit.estimate.stream.reader
    fitted.table.confirm()
    if fitted.dropped_before is not None:  # its table no longer has the rows that were dropped
        whole = prepare(fit.request, fit.source)[0].reader
    options = fit.request.options
    return learn_recent(fitted, whole, options, demands_of(fit.estimate, options), more, filtered)


def recent_to_save(fit: "Fit") -> Recent | str | None:
    """What a saved model keeps, or why it cannot forecast. None if it is no model of time."""
    estimate, options = fit.estimate, fit.request.options
    is_timed = options.time or fit.design.scope.calendar or estimate.estimator.serial_correlation
    if not is_timed or (fit.source is None and "_recent" not in fit._known):
        return None
    try:
        _forecaster(fit, 1, 0.95)
        return _recent(fit)
    except FitlineError as refusal:
        return str(refusal)


def forecast_table(fit: "Fit", steps: int, new: Any, level: float) -> pl.DataFrame:
    return forecast_frame(*_forecasts(fit, steps, new, level))


def _recent(fit: "Fit") -> Recent:
    if isinstance(recent := fit._recent, str):
        raise FitlineError(recent)
    return recent


def _forecaster(fit: "Fit", steps: int, level: float) -> Forecaster:
    if fit._estimable.is_partial:
        raise FitlineError(
            "This group's rows do not determine every coefficient, so it cannot forecast. Call "
            "refit() on it first."
        )
    steps = _checked("steps", steps, MOST_STEPS)
    return Forecaster.of(fit._plain_predictor(level), fit.request.options, steps)


def _checked(name: str, value: int, most: int) -> int:
    if (value := whole_number(1).check(name, value)) > most:
        raise FitlineError(f"{name} is {value:,}, and the limit is {most:,}.")
    return value


def _forecasts(fit: "Fit", steps: int, new: Any, level: float) -> tuple[Recent, Forecasts]:
    forecaster, recent = _forecaster(fit, steps, level), _recent(fit)
    names = [name for name in recent.columns if name != forecaster.demands.response]
    given: dict[str, Entries] = {}
    if new is not None:
        clock, given = read_future(fit.design, recent, names, *fit._new(new, {}))
        recent = replace(recent, clock=clock)
    grid = forecaster.grid(recent, given)
    require_inputs(grid, recent.units)
    return recent, forecaster(grid, np.ones(grid.series, bool))


def backtest_trials(fit: "Fit", steps: int, origins: int | None, level: float) -> scoring.Trials:
    """Refits up to each of the last origins that `steps` periods follow, and forecasts those."""
    from_rows(fit.source, "A backtest")
    response = _forecaster(fit, steps, level).demands.response
    if fit.design.scope.kinds[response] == "text" or fit.design.formula.response.text in (
        fit.design.levels
    ):
        raise FitlineError("A backtest needs a response that is a number. Code it as 0 and 1.")
    ends, calendar = _recent(fit).ends, _recent(fit).clock.calendar
    periods = fit.sample.rows // len(ends)
    if origins is None:  # the first fit keeps at least half of the rows
        origins = min(max(periods // 2 - steps + 1, 1), USUAL_ORIGINS)
    origins, season = _checked("origins", origins, MOST_ORIGINS), 1
    if periods >= 2 * (length := scoring.season_length(fit.design, calendar)):
        season = length
    recent, scored = (recent_of(fit, steps + origins + season, own) for own in (False, True))
    if (first := int(recent.ends.max()) - steps - origins + 1) < 0:
        raise DataError(f"The series is too short for steps={steps} and origins={origins}.")

    trials = []
    for origin in range(first, first + origins):
        then = recent.until(origin, response)
        observed = scoring.observed_after(scored.columns[response], then.ends, steps)
        naive = scoring.seasonal_naive(then.columns[response], then.ends, steps, season)
        trials.append((*_from_origin(fit, then, steps, level), observed, naive))
    return scoring.Trials(*map(np.vstack, zip(*trials, strict=True)))


def _from_origin(fit: "Fit", then: Recent, steps: int, level: float) -> Forecasts:
    origin, where = int(then.ends[0]), fit.request.options.where
    try:
        earlier = fit.refit(where=(f"({where}) & " if where else "") + f"(trend() <= {origin})")
        if not earlier.estimate.df_resid:
            raise DataError("The rows are too few for the terms.")
        forecaster, wanted = _forecaster(earlier, steps, level), np.ones(len(then.ends), bool)
        if then.units and then.clock.unit:
            (units,) = earlier.estimate.stream.reader.levels([then.clock.unit])
            wanted = units.encode(unit_column(then.units)) >= 0
        return forecaster(forecaster.grid(then, {}), wanted)
    except DataError as problem:
        raise DataError(
            f"The backtest fails on the rows up to {then.clock.label(origin)}. {problem} Try fewer "
            "steps or origins."
        ) from None


def forecast_chart_of(fit: "Fit", steps: int, new: Any, level: float, unit: Any) -> "Chart":
    from fitline.output.plots.forecast import Outlook, forecast_chart

    recent, found = _forecasts(fit, steps, new, level)
    response, clock = demands_of(fit.estimate, fit.request.options).response, recent.clock
    past = recent_of(fit, max(PERIODS_DRAWN, 3 * steps)) if fit.source else recent
    names = list(recent.units.labels) if recent.units else [""]
    drawn, title = range(min(len(names), UNITS_DRAWN)), f"Forecast of {response}"
    if unit is not None:
        if recent.units is None:
            raise FitlineError("This fit has one series, so there is no unit to choose.")
        if (label := recent.units.named(unit)) not in names:
            raise DataError(f"No `{clock.unit}` is `{label}`.{did_you_mean(label, names)}")
        drawn, title = range(names.index(label), names.index(label) + 1), f"{title}: {label}"
    elif len(drawn) < len(names):
        title += f": the first {len(drawn)} of {len(names):,} units"

    outlooks = []
    for series in drawn:
        periods, observed = past.series(response, series)
        times = clock.shown(recent.ends[series] + 1 + np.arange(steps))
        ahead = (values[series] for values in found)
        outlooks.append(Outlook(names[series], past.clock.shown(periods), observed, times, *ahead))
    return forecast_chart(outlooks, title, clock.time or "row", response, level)

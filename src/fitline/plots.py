"""The panels of `fit.plot()` one by one, and plots of a fit's answers.

Each function draws on a Matplotlib axis and returns it. Without one it makes a figure of its own,
which is then `ax.figure`, and which a notebook shows.
"""

from typing import Any

from matplotlib.axes import Axes

from fitline.checkup.plots import ChartKey, View
from fitline.estimators.contract import Feature
from fitline.exceptions import FitlineError
from fitline.output.plots.rolling import rolling as rolling_chart
from fitline.output.plots.style import Chart
from fitline.results.base import Result
from fitline.results.charts import NO_RESIDUALS, NO_ROWS, answers
from fitline.results.fit import Fit
from fitline.results.penalised import PenalisedFit


def data(fit: Fit, ax: Axes | None = None) -> Axes:
    """The rows with the fitted line and its 95% bands, for a fit on one numeric predictor."""
    needs = "The plot of the data needs a fit on one numeric column alone. Try added_variable."
    return _draw(_row_chart(fit, View.DATA, needs), ax)


def residuals(fit: Fit, ax: Axes | None = None) -> Axes:
    """Residuals against fitted values, with a smoother."""
    return _draw(_row_chart(fit, View.RESIDUALS), ax)


def quantiles(fit: Fit, ax: Axes | None = None) -> Axes:
    """Standardised residuals against the quantiles of the normal distribution."""
    return _draw(_row_chart(_of_linear_mean(fit), View.QUANTILES), ax)


def scale_location(fit: Fit, ax: Axes | None = None) -> Axes:
    """The root of each standardised residual's size against fitted values, with a smoother."""
    return _draw(_row_chart(_of_linear_mean(fit), View.SCALE_LOCATION), ax)


def leverage(fit: Fit, ax: Axes | None = None) -> Axes:
    """Standardised residuals against leverage, with the contours of Cook's distance 0.5 and 1."""
    estimate = _with_rows(fit).estimate
    if not estimate.estimator.fits_linear_mean:
        estimate.require(Feature.INFLUENCE)
    if not estimate.supports(Feature.INFLUENCE):
        raise FitlineError(
            "Cook's distance is not available with instruments, several absorbed effects or "
            "correlated errors."
        )
    return _draw(_row_chart(fit, View.LEVERAGE), ax)


def order(fit: Fit, ax: Axes | None = None) -> Axes:
    """Residuals in the order of the fit's time column, or else of the rows."""
    return _draw(_row_chart(fit, View.ORDER), ax)


def added_variable(fit: Fit, ax: Axes | None = None, *, term: str | None = None) -> Axes:
    """The response against one column, both less what the other terms explain."""
    _require_axis(ax)
    return _draw(_with_rows(fit)._charts.added_variable(term), ax)


def calibration(fit: Fit, ax: Axes | None = None) -> Axes:
    """The observed share against the predicted probability, in up to ten groups of rows."""
    return _draw(_row_chart(fit, View.CALIBRATION, "A calibration plot needs a logistic fit."), ax)


def forecast(
    fit: Result,
    ax: Axes | None = None,
    *,
    steps: int = 12,
    new: Any = None,
    level: float = 0.95,
    unit: Any = None,
) -> Axes:
    """The end of the series, its forecast and the interval. `unit` picks one series of a panel."""
    from fitline.results.forecasts import forecast_chart_of

    if not isinstance(fit, Fit):
        raise _model(fit)._refusal("forecast")
    return _draw(forecast_chart_of(fit, steps, new, level, unit), ax)


def coefficients(fit: Result, ax: Axes | None = None) -> Axes:
    """The coefficients, with their 95% intervals where the model has them."""
    return _draw(_model(fit)._charts.coefficients(), ax)


def effect(
    fit: Fit,
    variable: str | Axes | None = None,
    ax: Axes | None = None,
    *,
    by: str | None = None,
    level: float = 0.95,
    original_units: bool = False,
) -> Axes:
    """A variable's adjusted mean along its range, with a band and partial residuals.

    By default it is the first number. `by` draws a curve for each level of a second variable.
    """
    name, ax = _variable_and_axis(variable, ax)
    chart = answers.effect_chart(_answering(fit, "means"), name, by, level, original_units)
    return _draw(chart, ax)


def means(
    fit: Fit,
    variable: str | Axes | None = None,
    ax: Axes | None = None,
    *,
    by: str | None = None,
    balanced: bool = False,
    level: float = 0.95,
    original_units: bool = False,
) -> Axes:
    """A factor's adjusted means with their intervals. With `by` it is an interaction plot."""
    name, ax = _variable_and_axis(variable, ax)
    chart = answers.means_chart(_answering(fit, "means"), name, by, balanced, level, original_units)
    return _draw(chart, ax)


def importance(fit: Fit, ax: Axes | None = None, *, seed: int = 0) -> Axes:
    """Each variable's Shapley share of R²."""
    return _draw(answers.importance_chart(_answering(fit, "importance"), seed), ax)


def actual(fit: Result, ax: Axes | None = None, *, original_units: bool = False) -> Axes:
    """The response against its prediction, in the fitted rows."""
    return _draw(answers.actual_chart(_model(fit), original_units), ax)


def event_study(fit: Fit, ax: Axes | None = None, *, term: str | None = None) -> Axes:
    """The coefficients of an i() term along its periods, with the joint test of the leads."""
    _require_axis(ax)
    if not isinstance(_model(fit), Fit):
        raise FitlineError(f"This plot needs standard errors, which {fit.request.method} lacks.")
    return _draw(fit._charts.event_study(term), ax)


def path(fit: PenalisedFit, ax: Axes | None = None) -> Axes:
    """The coefficients of a ridge, lasso or elastic net against alpha."""
    return _draw(_penalised(fit)._charts.path(), ax)


def validation(fit: PenalisedFit, ax: Axes | None = None) -> Axes:
    """The cross-validated error of a ridge, lasso or elastic net against alpha."""
    return _draw(_penalised(fit)._charts.validation(), ax)


def rolling(
    fits: Any, ax: Axes | None = None, *, term: str | None = None, time: Any = None, by: Any = None
) -> Axes:
    """A coefficient from `fitline.rolling`, by default the first slope, with its 95% band.

    `time` and `by` are the data's own columns, with a value for each row.
    """
    return _draw(rolling_chart(fits, term, time, by), ax)


def _penalised(fit: Any) -> PenalisedFit:
    if not isinstance(_model(fit), PenalisedFit):
        raise FitlineError(f"This plot is for fits with a penalty, not {fit.request.method}.")
    return fit


def _model(fit: Any) -> Result:
    if not isinstance(fit, Result):
        raise FitlineError(f"A plot takes a fitted model first, not a {type(fit).__name__}.")
    return fit


def _answering(fit: Any, question: str) -> Fit:
    if not isinstance(_model(fit), Fit):
        raise fit._refusal(question)
    return fit


def _variable_and_axis(variable: Any, ax: Any) -> tuple[Any, Axes | None]:
    """The axis may come second, as in every other plot."""
    variable, ax = (None, variable) if isinstance(variable, Axes) else (variable, ax)
    _require_axis(ax)
    return variable, ax


def _with_rows(fit: Any) -> Fit:
    if not isinstance(_model(fit), Fit):
        raise FitlineError(f"This plot is for least-squares fits, not {fit.request.method}.")
    if fit.estimate.source is None:
        raise FitlineError(NO_ROWS)
    return fit


def _of_linear_mean(fit: Any) -> Fit:
    if not _with_rows(fit).estimate.estimator.fits_linear_mean:
        raise FitlineError(
            "This plot checks for normal errors of equal spread, which a "
            f"{fit.request.method} fit does not assume."
        )
    return fit


def _row_chart(fit: Fit, view: View, otherwise: str = NO_RESIDUALS) -> Chart:
    if chart := _with_rows(fit)._charts.particular().get(ChartKey(view)):
        return chart
    raise FitlineError(otherwise)


def _require_axis(ax: Any) -> None:
    if ax is not None and not isinstance(ax, Axes):
        hint = f" To choose a term, write term={ax!r}." if isinstance(ax, str) else ""
        raise FitlineError(f"ax must be one Matplotlib axis, not a {type(ax).__name__}.{hint}")


def _draw(chart: Chart, ax: Axes | None) -> Axes:
    _require_axis(ax)
    if ax is None:
        figure = chart.figure()
        # pyplot does not know this figure, so a notebook shows it through the axis alone.
        vars(figure.axes[0])["_repr_png_"] = figure._repr_png_
        return figure.axes[0]
    chart.draw(ax)
    return ax

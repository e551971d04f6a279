"""Gathers the numbers behind each chart of a fit's answers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.design.screen import UsableRows
from fitline.estimators.contract import LOGIT, MEAN
from fitline.exceptions import FitlineError
from fitline.formula.logarithms import undoable_logarithm
from fitline.output.plots import answers as charts
from fitline.output.plots.answers import MeanSeries, Points, Wording
from fitline.output.plots.style import PALETTE, Chart
from fitline.panels.sampled import PlottedRows, sampled_rows
from fitline.questions.inputs import Input, ModelInputs, Value
from fitline.questions.means import Grid, Means, grid_of, means
from fitline.questions.profiles import FEW_VALUES, profiles
from fitline.wording import figure, quoted

if TYPE_CHECKING:
    from fitline.results.base import Result
    from fitline.results.fit.questions import Questions

CURVE_POINTS = 60
MOST_POINTS = 2_000
MOST_BINNED, BINS = 100_000, 12  # a two-valued response shows nothing until it is averaged
MOST_LEVELS = 60


def effect_chart(
    fit: "Questions", variable: str | None, by: str | None, level: float, original_units: bool
) -> Chart:
    """A factor has no curve, so its effect is its adjusted means."""
    along, second = _chosen(fit, variable, by, numbers_first=True)
    if along.levels is not None:
        return means_chart(fit, along.name, by, False, level, original_units)
    estimate, respondent = fit.estimate, fit._respondent(level, original_units)
    span = profiles(estimate, [along])[along].span
    is_chance = estimate.estimator.link is LOGIT
    inputs = [along, second] if second else [along]
    rows = _sample(fit, inputs, MOST_BINNED if is_chance else MOST_POINTS)
    x = np.linspace(span.low, span.high, CURVE_POINTS)
    grid = _second_values(fit, second, rows) | {along: x.tolist()}
    found = _known(means(respondent, grid, level))
    series = _series(found, second)

    curves = [each.estimate for each in series]
    if original_units:  # residuals add to the logarithm
        logged = means(fit._respondent(level), grid, level)
        curves = [each.estimate for each in _series(logged, second)]
    for at, chosen in enumerate(_rows_of_series(rows, second, grid)):
        own = rows.inputs[0, chosen]
        partial = np.interp(own, x, curves[at]) + (rows.actual - rows.predicted)[chosen]
        partial = respondent.scale.link.mean(partial) if original_units else partial
        series[at] = series[at]._replace(
            points=_binned(own, partial) if is_chance else (own, partial)
        )
    points = "partial residuals: the curve plus each row's residual"
    points += ", averaged in groups of rows" * is_chance
    has_points = any(each.points for each in series)
    words = _wording(fit, along, second, level, original_units)._replace(points=points * has_points)
    return charts.effect_chart(x, series, words, along.kind == "date")


def means_chart(
    fit: "Questions",
    variable: str | None,
    by: str | None,
    balanced: bool,
    level: float,
    original_units: bool,
) -> Chart:
    along, second = _chosen(fit, variable, by, numbers_first=False)
    estimate, respondent = fit.estimate, fit._respondent(level, original_units)
    own = grid_of(estimate, ModelInputs(fit.design), [along.name], None)
    (values,) = own.values()
    if len(values) > MOST_LEVELS:
        raise FitlineError(
            f"`{along.name}` has {len(values):,} levels, and a plot shows {MOST_LEVELS} at most. "
            "See fit.means."
        )
    grid = _second_values(fit, second) | own
    found = _known(means(respondent, grid, level, balanced))
    words = _wording(fit, along, second, level, original_units)
    return charts.means_chart(_labels(along, values), _series(found, second), words)


def importance_chart(fit: "Questions", seed: int) -> Chart:
    table = fit.importance(seed)
    if not len(table):
        raise FitlineError("This fit has no variables to plot.")
    errors = table["std_error"].to_numpy() if "std_error" in table.columns else None
    return charts.importance_chart(table["variable"].to_list(), table["share"].to_numpy(), errors)


def actual_chart(fit: "Result", original_units: bool) -> Chart:
    response, count = fit.design.formula.response, fit.sample.rows
    if not original_units:
        rows = _sample(fit, [], MOST_POINTS)
        return charts.actual_chart(rows.predicted, rows.actual, response.text, count)
    logarithm, predict = undoable_logarithm(response), fit._predictor(0.95, original_units=True)
    screen, is_precision = fit._stream.reader.screen, fit.sample.weight_type == "precision"

    def unlogged(kept: UsableRows) -> np.ndarray:
        return predict(kept, screen.weights_of(kept) if is_precision else None)["prediction"]

    rows = sampled_rows(fit._stream, unlogged, [], MOST_POINTS / count)
    actual = logarithm.undone(rows.actual)
    return charts.actual_chart(rows.predicted, actual, logarithm.inside.core.text, count)


def _sample(fit: "Result", inputs: list[Input], most: int) -> PlottedRows:
    return sampled_rows(fit._stream, fit._mean(), inputs, most / fit.sample.rows)


def _chosen(
    fit: "Questions", variable: str | None, by: str | None, numbers_first: bool
) -> tuple[Input, Input | None]:
    """The variable, by default the first of the kind that suits the plot, and any second one."""
    inputs = ModelInputs(fit.design)
    second = None if by is None else inputs.one(by)
    others = [each for each in inputs.of_terms if each is not second]
    if variable is None and not others:
        raise FitlineError("This fit has no variable to plot.")
    if variable is None:
        return min(others, key=lambda each: (each.levels is None) != numbers_first), second
    if (along := inputs.one(variable)) is second:
        raise FitlineError(f"`by` must be another variable than `{variable}`.")
    return along, second


def _second_values(fit: "Questions", second: Input | None, rows: PlottedRows | None = None) -> Grid:
    """A factor's levels, a number's few values, or else its quartiles."""
    if second is None:
        return {}
    if second.levels is None:
        x = (rows or _sample(fit, [second], MOST_POINTS)).inputs[-1]
        values = np.unique(x[~np.isnan(x)])
        if len(values) > min(FEW_VALUES, len(PALETTE)):
            values = np.unique(np.nanquantile(x, [0.25, 0.5, 0.75], method="nearest"))
        return {second: values.tolist()}
    if len(second.levels) > len(PALETTE):
        raise FitlineError(
            f"`by` takes {len(PALETTE)} levels at most, and `{second.name}` has "
            f"{len(second.levels):,}: {quoted(second.levels.labels)}."
        )
    return {second: list(second.levels.labels)}


def _rows_of_series(rows: PlottedRows, second: Input | None, grid: Grid) -> list[np.ndarray]:
    """Which rows belong with each curve; none if they do not all lie on one."""
    if second is None:
        return [np.ones(len(rows.actual), bool)]
    values: Any = range(len(second.levels)) if second.levels else grid[second]
    chosen = [rows.inputs[1] == value for value in values]
    return chosen if np.any(chosen, axis=0).all() else []


def _known(found: Means) -> Means:
    if np.isnan(found.answers.values).all():
        raise FitlineError(found.answers.notes[0])
    return found


def _series(found: Means, second: Input | None) -> list[MeanSeries]:
    labels = _labels(second, found.grid[second]) if second else [""]
    columns = (own.reshape(len(labels), -1) for own in (found.answers.values, *found.limits))
    return [MeanSeries(*own) for own in zip(labels, *columns, strict=True)]


def _labels(each: Input, values: list[Value]) -> list[str]:
    if each.kind == "date" and each.levels is None:
        return [str(day)[:10] for day in each.series(values)]
    return [value if isinstance(value, str) else figure(value, 4) for value in values]


def _binned(x: np.ndarray, y: np.ndarray) -> Points:
    """The means of groups of about equal size along x."""
    if not len(x):
        return x, y
    count = int(np.clip(len(x) // 20, 2, BINS))
    edges = np.unique(np.quantile(x, np.arange(1, count) / count))
    bins = np.unique(edges.searchsorted(x), return_inverse=True)[1]
    return np.bincount(bins, x) / np.bincount(bins), np.bincount(bins, y) / np.bincount(bins)


def _wording(
    fit: "Questions", along: Input, second: Input | None, level: float, original_units: bool
) -> Wording:
    response, estimator = fit.design.formula.response, fit.estimate.estimator
    name = (undoable_logarithm(response).inside.core if original_units else response).text
    if estimator.link is LOGIT or estimator.centre != MEAN:
        name = f"{'probability' if estimator.link is LOGIT else estimator.centre} of {name}"
    return Wording(along.name, name, second.name if second else "", level)

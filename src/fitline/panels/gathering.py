"""The numbers behind the diagnostic plots, in at most two passes and in flat memory.

The first pass finds each measure's range and keeps the rows that stand out: all rows, if they
are few. The second, for many rows only, counts them on a grid over those ranges.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.checkup.checklist import check_of
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.design.design import Design
from fitline.design.levels import Grouping
from fitline.design.reader import Reader
from fitline.design.terms.contract import function_of
from fitline.design.time import time_line
from fitline.engine import Reducer, add
from fitline.engine.states import Range
from fitline.estimators.contract import MEAN, Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE, Residuals
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression, column
from fitline.numerics.triangular import lengths
from fitline.panels.bins import (
    FEWEST_SMOOTHED,
    Curve,
    cell_sums,
    finite_range,
    normal_scores,
    smoother,
    strip_means,
    strip_sums,
    widened,
)
from fitline.panels.rows import (
    Columns,
    Measure,
    RowMeasures,
    extremes,
    joined,
    largest,
    opening,
    taken,
)
from fitline.panels.scales import is_curve

MOST_POINTS = 2000  # beyond, rows are binned
MOST_LABELS, USUAL_LABELS = 6, 3
MOST_ADDED = 6
_SMOOTHED = ("residual", "spread")
_AGAINST_A_TERM = {View.RESIDUAL_AGAINST: "residual", View.SPREAD_AGAINST: "spread"}

Pairs = dict[ChartKey, tuple[Measure, Measure]]  # what each scatter has across and up
Sums = dict[ChartKey, np.ndarray]


@dataclass(frozen=True)
class Scatter:
    """Two measures of the rows. With `density`, the points are only the rows that stand out."""

    rows: np.ndarray
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    xs: Range
    ys: Range
    density: np.ndarray | None = None  # over xs and ys, indexed [across, up]
    curve: Curve | None = None  # a smoother, or the quantiles of all the rows


class Order(NamedTuple):
    """What puts the rows in order."""

    time: str | None = None  # None: their numbers
    kind: str = "number"  # of the time column
    periods: Grouping | None = None  # where that is text


@dataclass(frozen=True)
class Panels:
    """The numbers behind each chart of a fit's rows."""

    scatters: dict[ChartKey, Scatter]
    flagged: tuple[int, ...]  # the rows that findings name
    labelled: tuple[int, ...]  # those, then the other most notable
    binned: bool
    unit_leverage: tuple[int, ...]  # rows of leverage 1, which have no standardised residual
    predictor_column: Range | None  # of the raw column, where there is just one
    order: Order


def sole_predictor(design: Design) -> Expression | None:
    """What to draw the response against, if one numeric column alone decides the fit."""
    formula = design.formula
    variables = [*formula.predictors, *formula.offsets]
    names = {name for variable in variables for name in variable.columns()}
    if len(names) != 1 or not formula.predictors or formula.absorbed:
        return None
    if any(variable.is_timed for variable in variables):
        return None  # the fit is no function of the row's own value
    (name,) = names
    if design.scope.kinds[name] != "number" or any(v.text in design.levels for v in variables):
        return None
    return variables[0] if len(variables) == 1 and _is_plain(variables[0], design) else column(name)


def _is_plain(variable: Expression, design: Design) -> bool:
    return not function_of(variable).is_basis and variable.text not in design.levels


def _numeric_predictors(design: Design) -> dict[str, Expression]:
    """What gives one number for each row, by every name that a finding may use for it."""
    found: dict[str, Expression] = {}
    for variable in design.formula.predictors:
        names = [name for name in variable.columns() if design.scope.kinds[name] == "number"]
        found |= {name: column(name) for name in names}
        if _is_plain(variable, design):
            found[variable.text] = variable
        elif function_of(variable).is_basis and variable.is_timed:
            found |= {operand.text: operand for operand in variable.operands}
        elif function_of(variable).is_basis and len(set(names)) == 1:
            found[variable.text] = column(names[0])
    return found


def leading_terms(estimate: Estimate, findings: Sequence[Finding]) -> list[str]:
    """The terms most worth an added-variable plot: those in findings, then the strongest."""
    if not estimate.supports(Feature.ADDED_VARIABLE):
        return []  # no least-squares line through such a plot has the coefficient as its slope
    solution = estimate.solution
    named = {term for finding in findings for term in finding.terms}
    strengths = np.abs(solution.coef) / lengths(solution.bread_factor, axis=1)
    slopes = [j for j, place in enumerate(solution.columns) if place]
    # The plot of one level among many, or of one piece of a curve, shows little.
    terms = estimate.design.terms
    wide = {j for term in terms if term.width > MOST_ADDED or is_curve(term) for j in term.span}
    telling = [j for j in slopes if solution.columns[j] not in wide or estimate.names[j] in named]
    ranked = sorted(
        telling or slopes, key=lambda j: (estimate.names[j] not in named, -strengths[j])
    )
    return [estimate.names[j] for j in sorted(ranked[: MOST_ADDED if telling else 1])]


def gather_panels(
    estimate: Estimate, findings: Sequence[Finding], added: Sequence[str], time: str | None
) -> Panels:
    """`added` names the coefficients that get an added-variable plot."""
    flagged = tuple(dict.fromkeys(row for finding in findings for row in finding.rows))
    flagged = flagged[:MOST_LABELS]
    if time:
        estimate = estimate.over(estimate.stream.having([time]))
    order = _order(estimate.stream.reader, time)
    measures, pairs = _plan(estimate, findings, added, order)
    binned = estimate.sample.rows > MOST_POINTS
    points, earliest, seen = estimate.fold(_first_pass(measures, flagged, binned))
    scales: dict[Measure, float] = dict.fromkeys(
        ("fitted", "response"), estimate.sigma if estimate.sigma > 0 else 0.0
    )
    spans = {name: widened(found, scales.get(name, 0.0)) for name, found in seen.items()}
    spans["leverage"] = widened(Range(0.0, seen["leverage"].high))

    if binned:
        cells, strips, ordered = estimate.fold(_second_pass(measures, pairs, spans))
    else:
        cells, strips, ordered = {}, _strips(points, pairs, spans), None
    # A smoother follows the mean, which a fit of another centre does not put at zero.
    of_mean = estimate.estimator.centre == MEAN
    smoothed = estimate.sample.rows >= FEWEST_SMOOTHED and estimate.sigma > 0 and of_mean
    scatters = {
        key: replace(
            _scatter(points, x, y, spans[x], spans[y]),
            density=cells.get(key),
            curve=smoother(strips[key]) if smoothed and key in strips else None,
        )
        for key, (x, y) in pairs.items()
    }
    if np.isfinite(points["standardised"]).any():
        scatters[ChartKey(View.QUANTILES)] = _quantiles(
            points, ordered, spans["standardised"], estimate
        )
    if len(earliest["row"]) < estimate.sample.rows:
        xs, ys = (widened(finite_range(earliest[name])) for name in ("order", "residual"))
        scatters[ChartKey(View.OPENING)] = _scatter(earliest, "order", "residual", xs, ys)
    unit_leverage = _numbers(points["row"][points["leverage"] >= FULL_LEVERAGE])
    labelled = _labelled(points, flagged) if estimate.estimator.fits_linear_mean else flagged
    return Panels(scatters, flagged, labelled, binned, unit_leverage, seen.get("column"), order)


def _order(reader: Reader, time: str | None) -> Order:
    if time is None:
        return Order()
    kind = reader.table.fields[time].kind
    try:
        return Order(time, kind, time_line(reader, time).periods if kind == "text" else None)
    except DataError:  # labels whose order cannot be known
        return Order()


def _plan(
    estimate: Estimate, findings: Sequence[Finding], added: Sequence[str], order: Order
) -> tuple[RowMeasures, Pairs]:
    """What to measure of each row, and the two measures of each scatter."""
    design, solution = estimate.design, estimate.solution
    pairs: Pairs = {
        ChartKey(View.RESIDUALS): ("fitted", "residual"),
        ChartKey(View.SCALE_LOCATION): ("fitted", "spread"),
        ChartKey(View.LEVERAGE): ("leverage", "studentised"),
        ChartKey(View.ORDER): ("order", "residual"),
    }
    for term in added:
        pairs[ChartKey(View.ADDED_VARIABLE, term)] = (("own", term), ("rest", term))
    variables: dict[Measure, Expression] = {}
    numeric = _numeric_predictors(design)
    if predictor := sole_predictor(design):
        variables = {"predictor": predictor, "column": column(predictor.columns()[0])}
        pairs[ChartKey(View.DATA)] = ("predictor", "response")
    for finding in findings:
        check = check_of(finding.kind)
        wanted = check.charts(finding) if check else []
        possible = (key for key in wanted if key.view in _AGAINST_A_TERM and key.term in numeric)
        if key := next(possible, None):
            variables["value", key.term] = numeric[key.term]
            pairs[key] = (("value", key.term), _AGAINST_A_TERM[key.view])
    places = {term: estimate.names.index(term) for term in added}
    measures = RowMeasures(
        design.scope,
        variables,
        {term: (solution.bread_factor[j], solution.coef[j]) for term, j in places.items()},
        estimate.n_parameters,
        estimate.sigma,
        estimate.sample.typical_weight if estimate.sample.weight_type == "sampling" else None,
        (solution.effects, solution.shift[-1]) if estimate.estimator.fits_on_basis else None,
        order.time,
        order.periods,
        as_observed=estimate.estimator.centre != MEAN,
    )
    return measures, pairs


def _first_pass(measures: RowMeasures, flagged: tuple[int, ...], binned: bool) -> Reducer:
    def kept(points: Columns, early: Columns) -> tuple[Columns, Columns]:
        points = taken(points, extremes(points, flagged)) if binned else points
        return points, taken(early, opening(early))

    def step(block: Residuals) -> tuple:
        columns = measures(block)
        return *kept(columns, columns), {name: finite_range(v) for name, v in columns.items()}

    def merge(left: tuple, right: tuple) -> tuple:
        return *kept(joined(left[0], right[0]), joined(left[1], right[1])), add(left[2], right[2])

    return Reducer(step, merge)


def _second_pass(measures: RowMeasures, pairs: Pairs, spans: dict[Measure, Range]) -> Reducer:
    # Strips even in asinh(r) stay narrow in the middle, however far out one residual lies.
    stretched = Range(*np.arcsinh([spans["standardised"].low, spans["standardised"].high]))

    def step(block: Residuals) -> tuple[Sums, Sums, np.ndarray]:
        columns = measures(block)
        mass, standardised = columns["mass"], columns["standardised"]
        cells = {
            key: cell_sums(columns[x], columns[y], mass, spans[x], spans[y])
            for key, (x, y) in pairs.items()
        }
        ordered = strip_sums(np.arcsinh(standardised), standardised, mass, stretched)
        return cells, _strips(columns, pairs, spans), ordered

    return Reducer(step)


def _strips(columns: Columns, pairs: Pairs, spans: dict[Measure, Range]) -> Sums:
    return {
        key: strip_sums(columns[x], columns[y], columns["mass"], spans[x])
        for key, (x, y) in pairs.items()
        if y in _SMOOTHED
    }


def _scatter(points: Columns, x: Measure, y: Measure, xs: Range, ys: Range) -> Scatter:
    points = taken(points, np.flatnonzero(np.isfinite(points[y])))
    return Scatter(points["row"].astype(int), points[x], points[y], points["weight"], xs, ys)


def _quantiles(
    points: Columns, strips: np.ndarray | None, ys: Range, estimate: Estimate
) -> Scatter:
    """Standardised residuals against normal quantiles; with `strips`, from their histogram."""
    known = int(np.isfinite(points["standardised"]).sum())
    points = taken(points, np.argsort(points["standardised"], kind="stable")[:known])
    counted, curve = estimate.sample.weight_type == "frequency", None
    if strips is None:
        n = round(points["mass"].sum()) if counted else known
        points["score"] = scores = normal_scores(points["mass"], n)
    else:
        mass, _, means = strip_means(strips)
        scores = normal_scores(mass, estimate.sample.n)
        points["score"] = np.interp(points["standardised"], means, scores)
        curve = Curve(scores, means)
    scatter = _scatter(points, "score", "standardised", widened(finite_range(scores)), ys)
    return replace(scatter, curve=curve)


def _labelled(points: Columns, flagged: tuple[int, ...]) -> tuple[int, ...]:
    """After the flagged rows, those beyond 2 deviations, or Cook's 0.5, that are furthest out."""
    size, cooks = np.abs(points["standardised"]), points["cooks_d"]
    steering = [j for j in largest(cooks, USUAL_LABELS) if cooks[j] >= 0.5]
    outlying = [j for j in largest(size, USUAL_LABELS) if size[j] >= 2]
    rows = dict.fromkeys([*flagged, *_numbers(points["row"][steering + outlying])])
    return tuple(rows)[: max(len(flagged), USUAL_LABELS)]


def _numbers(rows: np.ndarray) -> tuple[int, ...]:
    return tuple(rows.astype(int).tolist())


def cooks_contour(leverage: np.ndarray, distance: float, n_parameters: int) -> np.ndarray:
    """The standardised residual r at which Cook's D = r² h / (k (1 - h)) equals `distance`."""
    return np.sqrt(distance * n_parameters * (1 - leverage) / leverage)

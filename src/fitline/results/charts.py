"""Which charts a model has, and the figure that shows them together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fitline.checkup.checks.identification import inflations
from fitline.checkup.context import Case
from fitline.checkup.findings import Finding
from fitline.design.screen import UsableRows
from fitline.engine.states import Range
from fitline.estimators.contract import Feature
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.formula.terms import term_name
from fitline.output.plots import coefficients, penalty, residuals
from fitline.output.plots.sheet import sheet
from fitline.output.plots.style import Chart
from fitline.output.summary import heading
from fitline.panels.gathering import (
    Panels,
    gather_panels,
    group_scores,
    leading_terms,
    sole_predictor,
)
from fitline.results.base import Result
from fitline.results.fit import Fit
from fitline.results.penalised import PenalisedFit
from fitline.sources.table import Block
from fitline.wording import did_you_mean

NO_ROWS = (
    "A saved model holds no rows, so there are no plots of them. Fit the data again to see them."
)
NO_RESIDUALS = "The fit passes through every row, so there are no residuals to plot."
_LINE_POINTS = 100
_FOR_FINDINGS = ("residual against ", "spread against ", "opening")

# Drawing a fit's panels one by one reads its rows only once.
_gathered: WeakKeyDictionary[Result, dict[str, Chart]] = WeakKeyDictionary()


def overview(model: Result) -> Figure:
    return sheet(list(charts(model).values()), heading(model.to_dict(check=False)), lacking(model))


def charts(model: Result) -> dict[str, Chart]:
    """The charts that make sense for this model, by name, in reading order."""
    found = row_charts(model) if _has_rows(model) else {}
    if isinstance(model, PenalisedFit):
        for name, make in (("path", path_chart), ("validation", validation_chart)):
            with suppress(FitlineError):  # alpha was given, or the path was too wide to save
                found[name] = make(model)
    usual = {name: c for name, c in found.items() if not name.startswith(_FOR_FINDINGS)}
    return usual | {"coefficients": coefficient_chart(model)}


def lacking(model: Result) -> str:
    """Why the plots of residuals are missing, if they are."""
    if not isinstance(model, Fit):
        return ""
    return NO_ROWS if not _has_rows(model) else "" if model.estimate.sigma > 0 else NO_RESIDUALS


def has_leverage(fit: Fit) -> bool:
    """Whether a row's leverage says how the fit would move without it."""
    return fit.estimate.supports(Feature.INFLUENCE)


def _has_rows(model: Result) -> bool:
    return isinstance(model, Fit) and model.estimate.source is not None


def coefficient_chart(model: Result) -> Chart:
    summary = model.to_dict(check=False)
    kind = summary["errors"]["kind"] if summary.get("errors") else None
    return coefficients.coefficients(summary["terms"], model.design.intercept, kind)


def path_chart(fit: PenalisedFit) -> Chart:
    if len(fit.coef) == fit.design.intercept:
        raise FitlineError("A coefficient path needs a predictor, and this fit has none.")
    return penalty.path(fit.path(), fit.coef, fit.design.intercept, fit.alpha)


def validation_chart(fit: PenalisedFit) -> Chart:
    return penalty.validation(fit.validation(), fit.alpha)


def row_charts(fit: Any) -> dict[str, Chart]:
    if fit not in _gathered:
        added = [t for t in leading_terms(fit.estimate, fit.check().findings) if t in fit.coef]
        alone = len(fit.estimate.names) - fit.design.intercept == 1 and not fit.estimate.absorbed
        # With one term there is nothing to take out, and its plot repeats the data's.
        repeats = sole_predictor(fit.design) and alone
        _gathered[fit] = _row_charts(fit, [] if repeats else added)
    return _gathered[fit]


def added_variable_chart(fit: Fit, term: str | None) -> Chart:
    """With no `term`, that of the first of the leading terms."""
    fit.estimate.require(Feature.ADDED_VARIABLE)
    term = term or next(iter(leading_terms(fit.estimate, fit.check().findings)), None)
    if term is None:
        raise FitlineError("An added-variable plot needs a predictor, and this fit has none.")
    if term not in fit.coef:
        raise FitlineError(
            f"`{term}` is not a coefficient of this fit.{did_you_mean(term, fit.coef)}"
        )
    return row_charts(fit).get(f"added {term}") or _row_charts(fit, [term])[f"added {term}"]


def _row_charts(fit: Fit, added: Sequence[str]) -> dict[str, Chart]:
    estimate, formula, time = fit.estimate, fit.design.formula, fit.request.options.time
    panels = gather_panels(estimate, fit.check().findings, added, time)
    maker = residuals.RowCharts(
        panels,
        estimate.sample.rows,
        formula.response.text,
        "fitted value from the instruments" if estimate.estimator.fits_on_basis else "fitted value",
        _residual_name(fit),
    )
    found = {}
    if predictor := sole_predictor(fit.design):
        precise = estimate.sample.weight_type == "precision"
        new_row = "new row of weight 1" if precise else "new row"
        found["data"] = maker.data(predictor.text, _bands(fit, predictor, panels), new_row)
    if estimate.sigma > 0:
        found["residuals"] = maker.residuals()
        if "quantiles" in panels.scatters:
            found["quantiles"] = maker.quantiles()
        found["scale_location"] = maker.scale_location()
        if has_leverage(fit):
            found["leverage"] = maker.leverage(estimate.n_parameters)
        for name in panels.scatters:
            measure, _, term = name.partition(" against ")
            if name in ("order", "opening"):
                found[name] = maker.order(name)
            elif measure == "residual":
                found[name] = maker.residual_against(term)
            elif measure == "spread":
                found[name] = maker.spread_against(term)
    return found | {f"added {t}": maker.added_variable(t, fit.coef[t]) for t in added}


def _residual_name(fit: Fit) -> str:
    name = fit.estimate.estimator.residual_name
    return f"weighted {name}" if fit.sample.weight_type == "precision" else name


def _bands(fit: Fit, predictor: Expression, panels: Panels) -> dict[str, np.ndarray] | None:
    """What `predict` gives along the predictor, so that the picture and the numbers agree."""
    seen: Range = panels.predictor_column or Range(0, 0)
    grid = np.linspace(seen.low, seen.high, _LINE_POINTS)
    if seen.low > 0:  # a logged predictor needs its points crowded at the low end
        grid = np.union1d(grid, np.geomspace(seen.low, seen.high, _LINE_POINTS))
    (name,) = set(predictor.columns())
    with np.errstate(all="ignore"):
        x = fit.design.scope.values(predictor, UsableRows.all_of(Block({name: grid}, 0, len(grid))))
    xs = panels.scatters["data"].xs
    margin = 1e-9 * (xs.high - xs.low)
    inside = (x >= xs.low - margin) & (x <= xs.high + margin)
    try:
        predicted = fit.predict({name: grid[inside]})
    except FitlineError:  # a term is undefined between the rows, as 1/x is at 0
        return None
    frame = predicted.drop("extrapolated").with_columns(x=pl.Series(x[inside], dtype=pl.Float64))
    frame = frame.filter(pl.col("prediction").is_finite()).sort("x")
    return {c.name: c.to_numpy() for c in frame} if frame.height else None


def evidence(model: Result) -> list[tuple[str, Chart | None]]:
    """For each finding, the chart that best shows it, with its name."""
    findings = model.check().findings
    if findings and isinstance(model, PenalisedFit) and model.source is not None:
        # The check-up of a penalised fit looks at the same model without its penalty.
        plain = model.refit(method="ols", cluster=None, time=None)
        remark = "Drawn without the penalty."
        return [
            ("", chart and replace(chart, caption=f"{remark} {chart.caption}"))
            for _, chart in (_showing(plain, finding) for finding in findings)
        ]
    if isinstance(model, Fit) and _has_rows(model):
        return [_showing(model, finding) for finding in findings]
    return [("", None)] * len(findings)


def _showing(fit: Fit, finding: Finding) -> tuple[str, Chart | None]:
    if finding.kind == "weak_instruments":
        return "coefficients", coefficient_chart(fit)
    if finding.kind in ("collinearity", "clustering"):
        case = Case.of(fit.estimate, fit.errors.chosen, fit.request)
        if finding.kind == "clustering":
            cluster = finding.terms[0]
            return "groups", residuals.groups(cluster, group_scores(case, cluster))
        factors = {term_name(term): vif for term, vif in inflations(case).items()}
        return "vif", coefficients.inflation(factors)
    found, terms = row_charts(fit), finding.terms
    best = {
        "influence": ["data", "leverage", "residuals"],
        "curvature": [*(f"residual against {term}" for term in terms), "residuals"],
        "unequal_variance": [*(f"spread against {term}" for term in terms), "scale_location"],
        "autocorrelation": ["opening", "order"],
        "non_normal": ["quantiles"],
    }
    return next(((n, found[n]) for n in best.get(finding.kind, []) if n in found), ("", None))

"""Looks for a slope that comes only from two series drifting over the same years."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.time.series import (
    TimeCheck,
    is_clock,
    means_by,
    over_time,
    persistence,
    with_series,
)
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import CheckState, Outcome, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.status import COEFFICIENTS, UNCERTAINTY
from fitline.estimators.contract import Feature
from fitline.formula.rewriting import with_terms
from fitline.formula.terms import spelled
from fitline.wording import figure, figures_apart

TRENDING = 0.2  # the R² of a series on time
WANDERING = 0.7  # the slope of a series on its last value
UNIT_ROOT = -4.0  # about Engle and Granger's 1% point for the t of that slope against 1
CLEAR_T = 2.6
CLEAR_TREND = 2.75
PRECISE = 0.25  # the standard error of a standardised slope that would show a real relation


class Slope(NamedTuple):
    """A predictor's coefficient, in units of the fit's σ."""

    value: float
    se: float

    @staticmethod
    def of(rest: AuxiliaryFit, weighted: np.ndarray) -> "Slope":
        """That of a column which joins these others, with its classical error."""
        own = rest.unexplained(weighted[None])[0, : rest.size]
        size = float(own @ own)
        if size <= 1e-14 * (weighted @ weighted) or rest.df < 3:
            return Slope(0.0, np.inf)
        value = float(own @ rest.e) / size
        left = max(rest.rss - value**2 * size, 1e-18 * rest.size)
        return Slope(value, float(np.sqrt(left / (rest.df - 1) / size)))

    @property
    def t(self) -> float:
        return abs(self.value) / self.se

    def halves(self, other: "Slope") -> bool:
        """Whether it is under half of the other, or has the opposite sign."""
        return self.value * other.value < other.value**2 / 2


class Drifter(NamedTuple):
    """A predictor that trends or wanders, with its slope in three fits."""

    name: str
    level: Slope
    detrended: Slope
    changes: Slope
    trends: bool
    spread: float  # its standard deviation over the response's, in the slopes' units

    @property
    def holds_in_changes(self) -> bool:
        return self.changes.t >= CLEAR_T and self.changes.value * self.level.value > 0

    @property
    def fails_in_changes(self) -> bool:
        """Whether the changes show no such slope, though they were precise enough to."""
        differs = abs(self.level.value - self.changes.value) > CLEAR_T * self.changes.se
        return not self.holds_in_changes and (differs or self.changes.se * self.spread < PRECISE)


class SharedTrendCheck(TimeCheck):
    kind = "shared_trend"
    heading = "A trend in common"
    assumption = "No slope comes from a shared trend"

    def why_not(self, state: CheckState) -> Skipped | None:
        context = state.context
        if context.formula.own_lags:
            return Skipped("the response's own lag carries its trend")
        if not _candidates(context):
            return Skipped("no predictor but time has a slope of its own")
        if not context.estimate.supports(Feature.PLAIN):
            return Skipped("it needs a plain least-squares fit")
        return super().why_not(state)

    def test(self, state: CheckState) -> Outcome:
        fit = state.cured
        if not (drifters := list(_drifters(fit))):
            return Outcome()
        trended = _with_trend(fit)
        if wanders := _wanders(trended) and _wanders(fit):
            gone = [each for each in drifters if each.fails_in_changes]
            if any(each.changes.t >= CLEAR_T for each in drifters if each not in gone):
                gone = [each for each in gone if each.level.t >= CLEAR_T]
            if gone:
                return self._found(fit, gone, differenced=True)
            drifters = [each for each in drifters if not each.holds_in_changes]
        if (fit.rss - trended.rss) * trended.df < CLEAR_TREND**2 * trended.rss:
            return Outcome()
        gone = [
            each
            for each in drifters
            if each.trends and each.level.t >= CLEAR_T and each.detrended.halves(each.level)
        ]
        return self._found(fit, gone, differenced=wanders) if gone else Outcome()

    def _found(self, fit: AuxiliaryFit, gone: list[Drifter], differenced: bool) -> Outcome:
        context, worst = fit.context, max(gone, key=lambda each: each.level.t)
        sigma, after = context.estimate.sigma, worst.changes if differenced else worst.detrended
        was, now = figures_apart(worst.level.value * sigma, after.value * sigma)
        both = f"`{context.formula.response.text}` and `{worst.name}` both"
        if differenced:
            message = (
                f"{both} wander over time, which makes unrelated series look related. Their "
                f"changes from one period to the next do not bear out the slope of {was}: they "
                f"give {now}, with a standard error of {figure(after.se * sigma)}."
            )
            formula = _in_changes(context)
            advice = "Fit the changes, which asks whether they move together in the short run:"
            if not formula:
                advice = "Fit the changes of the response and the predictors, with `diff()`."
        else:
            message = (
                f"{both} trend over time, and the slope owes much to that: with a trend in the "
                f"model it is {now} instead of {was}."
            )
            formula = with_terms(context.formula, ["trend()"])
            advice = "Add a trend, which asks whether they move together around it:"
        finding = Finding(
            kind=self.kind,
            terms=[worst.name, *(each.name for each in gone if each is not worst)],
            message=message,
            advice=advice,
            remedy=with_series(context, formula) if formula else None,
            evidence=f"the slope's classical t is {figure(worst.level.t)}, and "
            f"{figure(after.t)} {'in changes' if differenced else 'beside a trend'}",
            size=abs(worst.level.value - after.value) / worst.level.se,
            measure="shift in standard errors",
            harms=[COEFFICIENTS, UNCERTAINTY],
        )
        return Outcome(finding, cured=_differenced(fit) if differenced else _with_trend(fit))

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        rows, name = CheckState.of(context).sample.rows, finding.terms[0]
        x = rows.values[[variable.text for variable in context.numeric].index(name)]
        periods = np.unique(rows.times, return_inverse=True)[1]
        both = {context.formula.response.text: rows.response, name: x}
        lines = {key: means_by(periods, (v - v.mean()) / v.std()) for key, v in both.items()}
        caption = "Two series that drift are correlated whether or not they are related."
        return over_time("Both series over time", "periods in order", lines, caption)


def changes_off_trend(fit: AuxiliaryFit) -> str | None:
    """The formula in changes, if time alone explains one series and it wanders off its trend."""
    context = fit.context
    is_one_series = context.request.options.time and not (context.tied or context.units)
    is_plain = context.estimate.supports(Feature.PLAIN) and not context.formula.own_lags
    # A step would become a change in growth, so the only factor allowed is a season.
    of_time = [
        is_clock(each, context) if each in context.numeric else each.function.counts_periods
        for each in context.formula.predictors
    ]
    if is_one_series and is_plain and context.numeric and all(of_time) and _wanders(fit):
        return _in_changes(context)
    return None


def _candidates(context: CheckContext) -> list[int]:
    """The places of the numeric predictors, other than time, that enter as one slope each."""
    variables = [variable for term in context.formula.terms for variable in term]
    return [
        place
        for place, variable in enumerate(context.numeric)
        if variable.text in context.estimate.names
        and not is_clock(variable, context)
        and sum(other.ingredients() == variable.ingredients() for other in variables) == 1
    ]


def _drifters(fit: AuxiliaryFit) -> Iterator[Drifter]:
    context = fit.context
    for place in _candidates(context):
        values, name = fit.rows.values[place], context.numeric[place].text
        share, wandering = _drift(fit, values)
        is_step = len(np.unique(values)) <= 2  # a policy's dummy, whose change is one row
        if is_step or (share < TRENDING and wandering < WANDERING):
            continue
        rest = fit.dropping(context.estimate.names.index(name))
        # The response counts as drifting if it does so once the other terms are taken out.
        drifts = (_drift(fit, y) for y in (fit.rows.response, rest.e))
        if all(r2 < TRENDING / 2 and slope < WANDERING for r2, slope in drifts):
            continue
        x = fit.weighted((values - values.mean())[None])[0]
        spread = _within(fit, values).std() / _within(fit, fit.rows.response).std()
        yield Drifter(
            name,
            level=Slope.of(rest, x),
            detrended=Slope.of(_with_trend(rest), x),
            changes=Slope.of(_differenced(rest), _changes(fit, x)),
            trends=share >= TRENDING,
            spread=float(spread * context.estimate.sigma),
        )


def _within(fit: AuxiliaryFit, values: np.ndarray) -> np.ndarray:
    """The fitted rows' values, less the mean of their unit."""
    values, units = values[: fit.size].astype(float), fit.rows.units[: fit.size]
    return values - means_by(units, values)[units]


def _drift(fit: AuxiliaryFit, values: np.ndarray) -> tuple[float, float]:
    """The R² of the values on time, and their slope on the ones before."""
    v, t = _within(fit, values), _within(fit, fit.rows.times)
    return float((v @ t) ** 2 / max((v @ v) * (t @ t), 1e-300)), persistence(v, *fit.neighbours)


def _wanders(fit: AuxiliaryFit) -> bool:
    """Whether the residuals might never return to zero, by Dickey and Fuller's test."""
    (earlier, later), e = fit.neighbours, _within(fit, fit.e)
    rho = persistence(e, earlier, later)
    shocks = e[later] - rho * e[earlier]
    t = (rho - 1) * np.linalg.norm(e[earlier]) / np.sqrt(np.mean(shocks**2))
    return bool(rho >= WANDERING and t > UNIT_ROOT)


def _with_trend(fit: AuxiliaryFit) -> AuxiliaryFit:
    return fit.adding(fit.scaled(fit.rows.times.astype(float))[None])


def _changes(fit: AuxiliaryFit, weighted: np.ndarray) -> np.ndarray:
    """Each row less the one before it, and zero where there is none."""
    (earlier, later), values = fit.neighbours, weighted / fit.root
    changes = np.zeros_like(values)
    changes[..., later] = values[..., later] - values[..., earlier]
    return changes * fit.root


def _differenced(fit: AuxiliaryFit) -> AuxiliaryFit:
    drift = np.zeros(len(fit.root))
    drift[fit.neighbours[1]] = fit.root[fit.neighbours[1]]
    columns = np.vstack([_changes(fit, fit.columns), drift / np.linalg.norm(drift)])
    return replace(fit, columns=columns, target=_changes(fit, fit.target), base=None)


def _in_changes(context: CheckContext) -> str | None:
    """The formula with the response and each slope differenced, if each term is one variable."""
    formula, levels = context.formula, context.estimate.design.levels
    if formula.offsets or any(len(term) > 1 for term in formula.terms):
        return None
    terms = []
    for (variable,) in formula.terms:
        if variable.text in levels:
            terms.append(spelled(variable))
        elif variable.text not in context.estimate.names:
            return None
        elif variable.text not in ("trend()", context.request.options.time):
            terms.append(f"diff({spelled(variable)})")
    effects = formula.text[formula.main_end :]
    return f"diff({spelled(formula.response)}) ~ {' + '.join(terms) or 1}{effects}"

"""Looks for a time at which the level of the response steps up or down, and stays there."""

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.time.series import (
    Series,
    TimeCheck,
    bends,
    calendar_of,
    over_time,
    with_series,
)
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import CheckState, Outcome
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS
from fitline.design.levels import label_of
from fitline.design.series.dates import on_the_clock
from fitline.formula.rewriting import with_terms
from fitline.formula.tokens import quote
from fitline.wording import figure, percent

CLEAR_GAIN = 16  # twice the log of the likelihood ratio, at the best of all the dates
LARGE_SHARE = 0.1
TRIM = 0.1  # of the periods at each end, where a step would rest on a few rows
FEWEST_ON_A_SIDE = 6


class StructuralBreakCheck(TimeCheck):
    kind = "structural_break"
    heading = "A break in time"
    assumption = "The level holds over time"

    def test(self, state: CheckState) -> Outcome:
        fit, context = state.cured, state.context
        series = Series.of(fit)
        place, share = _best_step(series)
        if share < LARGE_SHARE or -len(series.e) * np.log1p(-share) < CLEAR_GAIN:
            return Outcome()
        step = (fit.rows.times >= series.times[place]).astype(float)[None]
        cured = fit.adding(step)
        stepped, share = Series.of(cured).serial(), 1 - cured.rss / fit.rss
        gain = stepped.gain_over(series.serial())
        # Errors that wander hold long swings, and the largest of them passes for a step.
        needed = CLEAR_GAIN * (1 + max(stepped.rho, 0) / 2) * stepped.size / max(stepped.df, 1)
        if share < LARGE_SHARE or gain < needed:
            return Outcome()
        cost = stepped.cost + np.log(stepped.size)  # the date is a parameter too
        if any(Series.of(rival).serial().cost < cost for rival in _smooth_rivals(fit)):
            return Outcome()

        own = fit.unexplained(fit.weighted(step))[0, : fit.size]
        height = float(own @ fit.e / (own @ own)) * context.estimate.sigma
        date, term = _dated(fit, series.times[place - 1], series.times[place])
        finding = Finding(
            kind=self.kind,
            terms=[term],
            message=f"`{context.formula.response.text}` steps {'up' if height > 0 else 'down'} "
            f"by {figure(abs(height))} at {'' if fit.whole else 'about '}"
            f"`{context.request.options.time}` {date}, given the other terms. The step is worth "
            f"{percent(share)} of the squared error, and one line is drawn through both levels.",
            advice="Find out what changed then, and add a step at that date:",
            remedy=with_series(context, with_terms(context.formula, [term])),
            evidence=f"the best step under AR(1) errors: likelihood ratio statistic {gain:.0f}",
            size=share,
            measure="partial R²",
            harms=[PREDICTIONS, COEFFICIENTS],
        )
        return Outcome(finding, cured=cured)

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        fit = CheckState.of(context).untreated
        series = Series.of(fit)
        step = fit.rows.times >= series.times[_best_step(series)[0]]
        left = Series.of(fit.adding(step.astype(float)[None])).e
        lines = {"residual": series.e, "what a step explains": series.e - left}
        caption = "The residuals jump at the break."
        return over_time("Residuals over time", "periods in order", lines, caption)


def _best_step(series: Series) -> tuple[int, float]:
    """The first place after the step that explains most, and its share of the squared error."""
    n, z = len(series.e), series.z
    sizes, axes = np.linalg.eigh(z @ z.T)
    held = sizes > 1e-12 * sizes.max(initial=0)
    z = (axes[:, held] / np.sqrt(sizes[held])).T @ z
    e = series.e - (z @ series.e) @ z
    side = max(FEWEST_ON_A_SIDE, int(TRIM * n))
    after = np.arange(side, n - side + 1)  # how many periods follow the step
    sums = np.cumsum(np.vstack([e, z])[:, ::-1], axis=1)[:, after - 1]
    own = after - (sums[1:] ** 2).sum(axis=0)
    shares = sums[0] ** 2 / np.where(own > 1e-6, own, np.inf) / max(e @ e, 1e-12 * n)
    return n - int(after[shares.argmax()]), min(float(shares.max()), 1 - 1e-15)


def _smooth_rivals(fit: AuxiliaryFit) -> list[AuxiliaryFit]:
    """A line or a parabola in time, or a curve in a predictor."""
    t = fit.scaled(fit.rows.times.astype(float))
    return [fit.adding(t[None]), fit.adding(np.array([t, t**2])), *bends(fit)]


def _dated(fit: AuxiliaryFit, before: int, first: int) -> tuple[str, str]:
    """The first time of the new level, and the term that steps there."""
    context, rows = fit.context, fit.rows
    time = context.request.options.time or ""
    field = context.estimate.stream.reader.table.fields[time]
    if field.kind == "text":
        assert context.periods
        label, calendar = context.periods.labels()[first], calendar_of(fit)
        if calendar.labels:
            return label, f"I(trend() >= {calendar.labels.index(label)})"
        (period,) = calendar.periods_of(np.array([int(label)]))
        return label, f"I(trend() >= {period:.0f})"
    low, high = (float(rows.moments[np.argmax(rows.times == at)]) for at in (before, first))
    if field.kind == "date":
        date = label_of(float(on_the_clock(np.array([high]), field)[0]), "date")
        return date, f'I({quote(time)} >= "{date}")'
    # A short number that tells the two times apart, since 1983.0833… has no end.
    shortened = (float(np.floor(high * 10**digits) / 10**digits) for digits in range(2, 16))
    date = label_of(next((value for value in shortened if low < value <= high), high))
    return date, f"I({quote(time)} >= {date})"

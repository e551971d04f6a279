"""Looks for a pattern in the residuals that comes back every year, week or day."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.time.series import (
    Serial,
    Series,
    TimeCheck,
    bends,
    calendar_of,
    means_by,
    over_time,
    with_series,
)
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import CheckState, Outcome
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.responses import CAUTION, transformed
from fitline.checkup.status import PREDICTIONS, UNCERTAINTY
from fitline.design.series import dates
from fitline.formula.rewriting import with_response, with_terms
from fitline.formula.tokens import quote
from fitline.numerics.tails import f_p
from fitline.wording import chance, percent

USUAL_CYCLES = (4, 7, 12, 24, 52)  # tried where the times imply none
FEWEST_CYCLES = 2.5
LARGE_SHARE = 0.1
LEVEL = 0.001
LOG_GAIN = 0.3  # for each period, in twice the log-likelihood
YEARS = (1000, 2200)  # whole times within these are years, which have no season


class Cycle(NamedTuple):
    term: str
    length: int
    places: np.ndarray  # of each sampled row in the cycle, from 0

    def added_to(self, fit: AuxiliaryFit) -> AuxiliaryFit:
        return fit.adding((self.places == np.unique(self.places)[:, None]).astype(float))


class CycleFit(NamedTuple):
    cycle: Cycle
    fit: AuxiliaryFit
    p: float
    share: float  # of the filtered squared error, less what chance gives
    cost: float

    def is_clear(self, tests: int) -> bool:
        return self.p * tests < LEVEL and self.share >= LARGE_SHARE


class SeasonalityCheck(TimeCheck):
    kind = "seasonality"
    heading = "A missed season"
    assumption = "No pattern repeats with the calendar"

    def test(self, state: CheckState) -> Outcome:
        fit, context = state.cured, state.context
        series = Series.of(fit)
        cycles = [c for c in _cycles(fit) if len(series.e) >= FEWEST_CYCLES * c.length]
        tried = [_season(fit, cycle) for cycle in cycles if _is_hinted(fit, series, cycle)]
        clear = [season for season in tried if season.is_clear(len(cycles))]
        if not clear:
            return Outcome()
        best = reduce(_better, clear)
        # A curve in a seasonal predictor, such as the temperature, repeats with the calendar too.
        if any(_season(bent, best.cycle).p > 10 * LEVEL for bent in bends(fit)):
            return Outcome()
        cycle, share = best.cycle, 1 - best.fit.rss / fit.rss
        what = "each year" if cycle.term.startswith("C(") else f"every {cycle.length} periods"
        formula, advice = with_terms(context.formula, [cycle.term]), "Add the season:"
        if logged := _logged(best.fit):
            formula = with_response(context.formula, "log", formula)
            advice = f"It grows with the level, so add it and take the log, {CAUTION}:"
        finding = Finding(
            kind=self.kind,
            terms=[cycle.term],
            message=f"The residuals repeat {what} of `{context.request.options.time}`. The "
            f"season is worth {percent(share)} of the squared error, so the fit is too high at "
            "some points of the cycle and too low at others.",
            advice=advice,
            remedy=with_series(context, formula),
            evidence=f"seasonal dummies under AR(1) errors: {chance(best.p * len(cycles))}",
            size=share,
            measure="partial R²",
            harms=[PREDICTIONS, UNCERTAINTY],
        )
        return Outcome(finding, cured=logged or best.fit)

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        fit = CheckState.of(context).untreated
        cycle = next(cycle for cycle in _cycles(fit) if cycle.term == finding.terms[0])
        lines = {"mean residual": means_by(cycle.places, fit.e)}
        caption = "Without a season the line would stay near zero."
        return over_time("Residuals by season", "place in the cycle", lines, caption)


def _cycles(fit: AuxiliaryFit) -> Iterator[Cycle]:
    """The calendar's own cycles, or the usual ones if the time is a mere count."""
    calendar, moments = calendar_of(fit), fit.rows.moments
    time = calendar.time or ""
    is_text = fit.context.estimate.stream.reader.table.fields[time].kind == "text"
    if calendar.cycle and not is_text:
        yield Cycle("season()", calendar.cycle, calendar.seasons_of(moments).astype(int) - 1)
    if calendar.is_date:
        if calendar.stepping != "months" and np.ptp(moments) >= 2 * 365 - 1:
            months = dates.month(dates.on_the_clock(moments, calendar.clock))
            yield Cycle(f"C(month({quote(time)}))", 12, months.astype(int) - 1)
    elif not calendar.cycle:
        is_counted = calendar.stepping == "number"
        last = calendar.origin + calendar.step * calendar.count
        if is_counted and YEARS[0] < calendar.origin and last < YEARS[1]:
            return
        periods = calendar.periods_of(moments) if is_counted and not is_text else fit.rows.times
        for length in USUAL_CYCLES:
            yield Cycle(f"season({length})", length, periods.astype(int) % length)


def _better(first: CycleFit, second: CycleFit) -> CycleFit:
    """A cycle that is a multiple of another holds it, and must clearly add to it."""
    if second.cycle.length % first.cycle.length == 0:
        return second if _season(first.fit, second.cycle).p < 10 * LEVEL else first
    return min(first, second, key=lambda season: season.cost)


def _logged(seasonal: AuxiliaryFit) -> AuxiliaryFit | None:
    """The same fit of the response's log, if Box and Cox's likelihood clearly prefers it."""
    plain = Series.of(seasonal).serial()
    for _, logged in transformed(seasonal, ("log",)):
        if Series.of(logged).serial().gain_over(plain) >= max(20, LOG_GAIN * plain.size):
            return logged
    return None


def _is_hinted(fit: AuxiliaryFit, series: Series, cycle: Cycle) -> bool:
    """Whether the means of the filtered residuals differ, which is quicker to ask than a fit."""
    first = np.unique(fit.rows.times[: fit.size], return_index=True)[1]
    e, places = series.filtered(series.e, series.rho_of(series.e)), cycle.places[first]
    between = float(e @ means_by(places, e)[places] / max(e @ e, 1e-300))
    return between >= max(LARGE_SHARE / 2, 1.2 * (cycle.length - 1) / len(e))


def _season(fit: AuxiliaryFit, cycle: Cycle) -> CycleFit:
    """The F test of the cycle's dummies, with both fits filtered alike.

    A ρ that suits the dummies flatters them in a short series, so the test must also pass at the ρ
    that suits the fit without them.
    """
    richer = cycle.added_to(fit)
    with_season, without = Series.of(richer), Series.of(fit)
    full, null = with_season.serial(), without.serial()
    bare = without.serial(full.rho)
    if full.rank <= bare.rank or full.df < 4:
        return CycleFit(cycle, richer, 1.0, 0.0, np.inf)
    p = max(_p(bare, full), _p(null, with_season.serial(null.rho)))
    return CycleFit(cycle, richer, p, 1 - (full.rss / full.df) / (bare.rss / bare.df), full.cost)


def _p(bare: Serial, full: Serial) -> float:
    added = max(full.rank - bare.rank, 1)
    return float(f_p(max(bare.rss - full.rss, 0) / added / (full.rss / full.df), added, full.df))

"""The terms of i() along their periods, and the joint test of those before the event."""

from typing import NamedTuple

import numpy as np

from fitline.design.coding import CodedTerm, Coding
from fitline.design.design import Design
from fitline.design.levels import Levels
from fitline.design.terms.indicators import EachLevel
from fitline.estimators.baselines import moved_baselines
from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.automatic import is_time
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.tests.wald import JointTest, test_of_effects
from fitline.options import Options

FAR_OFF = 20  # typical steps; an end level further off, such as -1000, stands for "never"


class EventStudy(NamedTuple):
    term: str
    time: str
    labels: list[str]
    places: np.ndarray
    is_numeric: bool  # whether the places are the periods' own values
    values: np.ndarray  # the estimates, then the ends of their 95% intervals
    is_reference: np.ndarray
    forced: list[str]  # the levels held at zero unasked, since the rows cannot determine them all
    omitted: list[str]  # the levels that have no estimate, or lie far off
    start: float | None  # a place between the periods before the event and those after it
    leads: int
    test: JointTest


def indicator_terms(design: Design) -> list[CodedTerm]:
    """The terms that are one i(), perhaps times single columns."""
    return [
        term
        for term in design.terms
        if sum(isinstance(variable.function, EachLevel) for variable in term.term) == 1
        and term.width == _periods_of(term).width > 0
    ]


def _periods_of(term: CodedTerm) -> Coding:
    return next(c for c in term.codings if isinstance(c.variable.function, EachLevel))


def runs_over_periods(design: Design, term: CodedTerm, options: Options) -> bool:
    """Whether it has a reference among calendar periods, or among times since an event."""
    call = _periods_of(term).variable
    levels = design.levels[call.text]
    in_time = is_event_time(levels.numbers) or is_time(call.operands[0].text, levels, options)
    return in_time and bool(call.settings["ref"])


def is_event_time(levels: np.ndarray) -> bool:
    return len(levels) > 2 and bool(levels.min() < 0 <= levels.max())


def event_study(estimate: Estimate, covariance: Covariance, term: CodedTerm) -> EventStudy:
    """The leads are the negative event times, or else the periods before the last reference."""
    coding, solution = _periods_of(term), estimate.solution
    levels, own = estimate.design.levels[coding.variable.text], np.asarray(coding.columns_of)
    places = np.arange(len(levels), dtype=float) if levels.texts else levels.numbers.astype(float)
    is_reference, columns = own == coding.width, term.start + own
    is_estimated = ~is_reference & np.isin(columns, solution.columns)
    coefficients = solution.columns.searchsorted(columns)

    values, known = np.zeros((3, len(levels))), coefficients[is_estimated]
    margins = covariance.uncertainty(estimate).margin(0.95)[known]
    values[:, is_estimated] = solution.coef[known] + np.outer([0, -1, 1], margins)
    moved = moved_baselines(estimate).get(term.name, [])
    is_forced = ~is_reference & np.isin(columns, [*map(estimate.design.names.index, moved)])
    shown = (is_reference | is_estimated | is_forced) & ~_far_off(places)

    before = places <= places[shown & is_reference].max(initial=-np.inf)
    if levels.kind == "number" and is_event_time(places[shown]):
        before = places < 0
    leads = coefficients[before & shown & is_estimated]
    directions = np.linalg.qr(solution.bread_factor[leads].T)[0]
    sides = places[shown & before], places[shown & ~before]
    return EventStudy(
        term=term.name,
        time=coding.variable.operands[0].text,
        labels=_labels(levels, shown),
        places=places[shown],
        is_numeric=levels.kind == "number",
        values=values[:, shown],
        is_reference=(is_reference | is_forced)[shown],
        forced=_labels(levels, is_forced),
        omitted=_labels(levels, ~shown),
        start=(sides[0].max() + sides[1].min()) / 2 if all(map(len, sides)) else None,
        leads=len(leads),
        test=test_of_effects(estimate, covariance, directions),
    )


def _labels(levels: Levels, chosen: np.ndarray) -> list[str]:
    return [levels.labels[at] for at in np.flatnonzero(chosen).tolist()]


def _far_off(places: np.ndarray) -> np.ndarray:
    far, steps = np.zeros(len(places), bool), np.diff(places)
    if len(steps) > 2:
        far[[0, -1]] = steps[[0, -1]] > FAR_OFF * np.median(steps)
    return far

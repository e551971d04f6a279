"""Notes on event studies: controls lost to a missing event time, and staggered starts.

Where units start treatment at different times, two-way effects compare the newly treated with the
already treated, and so weigh some effects negatively (Goodman-Bacon 2021; Sun and Abraham 2021).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fitline.design.coding import CodedTerm
from fitline.design.design import Design
from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.screen import UsableRows
from fitline.design.terms.contract import built_on, function_of
from fitline.design.terms.indicators import EachLevel
from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.automatic import is_time, units_of
from fitline.inference.events import is_event_time
from fitline.notes import Note, Topic
from fitline.options import Options
from fitline.wording import counted

_NEVER = np.iinfo(np.int32).max


def lost_controls(estimate: Estimate) -> list[Note]:
    """A unit that is never treated has no event time, and its rows are dropped like any others."""
    design = estimate.design
    calls = [
        call
        for call in design.formula.predictors
        if isinstance(call.function, EachLevel)
        and call.settings["missing"] is None
        and design.levels[call.text].kind != "text"
    ]
    if not calls or not estimate.sample.n_dropped:
        return []
    _, dropped = estimate.stream.reader.fold_with_dropped(Reducer(lambda kept: kept.size))
    notes = []
    for call in calls:
        time, levels = call.operands[0], design.levels[call.text]
        if count := max((dropped.missing.get(name, 0) for name in time.columns()), default=0):
            label = levels.labels[(function_of(call).references(call, levels) or [0])[-1]]
            level = f'"{label}"' if levels.kind == "date" else label
            reference = "" if call.settings["ref"] else f", ref={level}"
            notes.append(
                f"`{time.text}` is missing in {counted(count, 'row')}, which the fit leaves out. "
                "If they belong to units that were never treated, it has lost its controls. To "
                f"keep them, at the reference, write {call.text[:-1]}{reference}, missing={level})."
            )
    return [Note(Topic.DROPPED_ROWS, text) for text in notes]


def staggered_starts(estimate: Estimate, options: Options) -> list[Note]:
    units, periods = units_of(estimate, options), _periods(estimate, options)
    if not units or periods is None:
        return []
    design = estimate.design
    terms = [term for term in design.terms if _may_be_treatment(design, term, periods)]
    if not terms:
        return []
    # The first rows rule out every measured quantity, so that most fits take no further pass.
    switches = partial(_switches, design, terms)
    first, _ = estimate.stream.preview(lambda rows: [on is not None for on in switches(rows.kept)])
    terms = [term for at, term in enumerate(terms) if first is None or first[at]]
    return [
        Note(
            Topic.METHOD,
            f"If `{term.name}` marks a treatment, it starts at different times in different "
            f"levels of `{units[0].name}`. Two-way effects then use units already treated as "
            "controls, and can mislead, even in sign, if the effect changes over time or differs "
            "between early and late starters. Compare each group of starters with untreated "
            "units alone.",
        )
        for term in _staggered(estimate, terms, units[0], periods)
    ]


def _periods(estimate: Estimate, options: Options) -> Grouping | None:
    """The column of the period effects, whether they are absorbed or written out."""
    design = estimate.design
    columns = [
        pair
        for effect in estimate.effect_groupings
        for pair in zip(effect.names, effect.levels, strict=True)
    ]
    for variable, *others in (term.term for term in design.terms if len(term.codings) == 1):
        inner = built_on(variable)[0]
        if not others and variable.text in design.levels and inner.operator == "column":
            levels = design.levels[variable.text]
            columns += [] if is_event_time(levels.numbers) else [(inner.value, levels)]
    times = [(name, levels) for name, levels in columns if is_time(name, levels, options)]
    if not times:
        return None
    name, levels = max(times, key=lambda time: (time[0] == options.time, len(time[1])))
    in_order = levels if levels.kind == "text" else levels.take(np.argsort(levels.numbers))
    return Grouping((name,), (in_order,))


def _may_be_treatment(design: Design, term: CodedTerm, periods: Grouping) -> bool:
    """Whether it is one column, or the levels of an event time."""
    wide = [coding.variable for coding in term.codings if coding.width != 1]
    if not wide:
        return True
    if len(wide) > 1 or wide[0].text not in design.levels:
        return False
    is_period = built_on(wide[0])[0].text == periods.name
    return not is_period and is_event_time(design.levels[wide[0].text].numbers)


def _switches(
    design: Design, terms: Sequence[CodedTerm], kept: UsableRows
) -> list[np.ndarray | None]:
    return [_switch(design, term, kept) for term in terms]


def _switch(design: Design, term: CodedTerm, kept: UsableRows) -> np.ndarray | None:
    """The rows in which a term is on; None unless it is 0 or 1. An event time is on from zero."""
    product = np.ones(kept.size)
    for coding in term.codings:
        values = design.scope.values(coding.variable, kept)
        if coding.width != 1:
            product *= values >= 0
        elif coding.columns_of is not None:
            product *= coding.columns(design.levels[coding.variable.text].encode(values))[0]
        else:
            product *= coding.columns(values)[0]
    on = product == 1
    return on if (on | (product == 0)).all() else None


def _staggered(
    estimate: Estimate, terms: Sequence[CodedTerm], units: Grouping, periods: Grouping
) -> list[CodedTerm]:
    """The terms that stay on once they are on, and for which no one start suits every unit.

    The pass ends as soon as every term has been seen to switch off.
    """
    if not terms:
        return []
    design = estimate.design

    def step(kept: UsableRows) -> tuple[np.ndarray, np.ndarray, list[np.ndarray | None]]:
        period = group_codes(periods, kept).astype(np.int32)
        return group_codes(units, kept), period, _switches(design, terms, kept)

    # For each term that is still in question, every unit's last period off and first period on.
    spans = {
        at: (np.full(len(units), -1, np.int32), np.full(len(units), _NEVER, np.int32))
        for at in range(len(terms))
    }
    for unit, period, switches in estimate.stream.reader.map(step, design.width):
        for at, (last_off, first_on) in list(spans.items()):
            if (on := switches[at]) is not None:
                np.maximum.at(last_off, unit[~on], period[~on])
                np.minimum.at(first_on, unit[on], period[on])
            if on is None or (last_off[unit] > first_on[unit]).any():
                del spans[at]
        if not spans:
            break
    return [terms[at] for at, span in spans.items() if _have_no_common_start(*span)]


def _have_no_common_start(last_off: np.ndarray, first_on: np.ndarray) -> bool:
    """A unit with a gap in its rows may have started at any time within the gap."""
    switched = (last_off >= 0) & (first_on < _NEVER) & (last_off < first_on)
    return bool(switched.any() and last_off[switched].max() >= first_on[switched].min())

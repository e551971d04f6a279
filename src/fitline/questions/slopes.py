"""Average slopes, and each level of a factor against its baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.levels import Grouping
from fitline.design.screen import UsableRows
from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.questions.absorbed import absorbed_inputs
from fitline.questions.answers import Answers, Respondent, answers, tests_table
from fitline.questions.averages import Averages, averages
from fitline.questions.changes import Assignment, Change, Nudge
from fitline.questions.derivatives import Reading, jumps_with
from fitline.questions.inputs import Input, level_series
from fitline.questions.products import Model
from fitline.questions.profiles import observed
from fitline.questions.scales import AnswerScale
from fitline.wording import counted, quoted

MOST_GROUPS = 1_000
SLOPE, SWITCH = "slope", "1 - 0"
UNEVEN_SPREAD = (
    "The errors' spread varies widely, and a slope in original units depends on just how, which "
    "the rows tell too roughly for an interval. A Poisson fit of the unlogged response gives one."
)


class Contrast(NamedTuple):
    """A derivative, or one setting less another."""

    input: Input
    contrast: str
    change: Change
    less: Assignment | None = None


@dataclass(frozen=True)
class EstimatedSlopes:
    """One answer for each comparison and group, the groups running fastest."""

    comparisons: list[Contrast]
    answers: Answers
    by: Grouping | None

    def table(self, design: Design, level: float, is_selected: bool) -> pl.DataFrame:
        groups = len(self.by) if self.by else 1
        rows = [each for each in self.comparisons for _ in range(groups)]
        keys = []
        if self.by:
            places = np.tile(np.arange(groups), len(self.comparisons))
            members = zip(self.by.names, self.by.members(), strict=True)
            keys = [level_series(name, levels.take(places)) for name, levels in members]
        keys.append(pl.Series("variable", [each.input.name for each in rows], pl.String))
        keys.append(pl.Series("contrast", [each.contrast for each in rows], pl.String))
        found = self.answers
        cautions = {each.input: _caution(design, each.input) for each in self.comparisons}
        notes = [
            f"{cautions[row.input]} {note}".strip()
            for note, row in zip(found.notes, rows, strict=True)
        ]
        return tests_table(keys, found.columns(found.limits(level), found.p), notes, is_selected)


def comparisons_of(each: Input) -> Iterator[Contrast]:
    if (levels := each.levels) is not None:
        first = levels.labels[each.baseline]
        baseline = Assignment({each: (first,)})
        for label in levels.labels:
            if label != first:
                yield Contrast(each, f"{label} - {first}", Assignment({each: (label,)}), baseline)
        return
    readings = [Reading(each.quantity, back) for back in sorted(each.backs)]
    for reading in readings:
        when = f", {_period(reading.back)}" if each.backs != (0,) else ""
        yield Contrast(each, SLOPE + when, Nudge(frozenset([reading])))
    if len(readings) > 1:
        yield Contrast(each, f"{SLOPE}, all periods", Nudge(frozenset(readings)))


def _period(back: int) -> str:
    direction = "earlier" if back > 0 else "later"
    return f"{counted(abs(back), 'period')} {direction}" if back else "same period"


def jumps_in(design: Design, each: Input) -> list[str]:
    """The variables that jump as a numeric input moves. A slope leaves those jumps out."""
    if each.levels is not None:
        return []
    computed = (v for v in design.formula.predictors if v.operands and v != each.quantity)
    return [variable.text for variable in computed if jumps_with(variable, each.name)]


def _caution(design: Design, each: Input) -> str:
    jumps = jumps_in(design, each)
    return f"The slope leaves out any jump in {quoted(jumps)}." if jumps else ""


def slopes(
    fit: Respondent, comparisons: Sequence[Contrast], by: Sequence[str] = ()
) -> EstimatedSlopes:
    """A number that is only ever 0 or 1 has no slope between them, and so it is switched."""
    estimate, scale, grouping = fit.estimate, fit.scale, None
    if by:
        estimate = estimate.over(estimate.stream.having(by))
        grouping = _grouping(estimate, by)
    model, design = Model(estimate), estimate.design
    switches = _switches(estimate, model, comparisons, scale)
    binary = partial(_are_binary, design, [each.input for each in switches.values()])
    also = Reducer(lambda block: binary(block.rows.kept), np.logical_and)
    tried = [*comparisons, *switches.values()]
    found = compared(estimate, model, tried, scale, grouping, also)
    places = list(range(len(comparisons)))
    for j, at in enumerate(switches):
        places[at] = len(comparisons) + j if found.also[j] else at
    chosen = [tried[at] for at in places]
    values, gradients = found.values[places], found.gradients[places]
    absorbed = absorbed_inputs(estimate, [each.input for each in chosen])
    groups = values.shape[1]
    result = answers(
        fit,
        values.ravel(),
        gradients.reshape(values.size, design.model_width),
        np.tile(found.level_variances, len(chosen)),
        [absorbed.get(each.input, "") for each in chosen for _ in range(groups)],
    )
    if fit.rival:
        result = result.doubted_by(slopes(fit.rival, comparisons, by).answers)
    if fit.is_uneven:
        is_derivative = np.repeat([isinstance(each.change, Nudge) for each in chosen], groups)
        result = result.without_errors(is_derivative, UNEVEN_SPREAD)
    return EstimatedSlopes(chosen, result, grouping)


def compared(
    estimate: Estimate,
    model: Model,
    comparisons: Sequence[Contrast],
    scale: AnswerScale,
    by: Grouping | None = None,
    also: Reducer | None = None,
) -> Averages:
    """The averages of these comparisons. A setting that several share is averaged once."""
    changes = list(dict.fromkeys(c for each in comparisons for c in (each.change, each.less) if c))
    found = averages(estimate, model, changes, scale, by, differences=True, also=also)
    place = {change: at for at, change in enumerate(changes)}
    values, gradients = (own[[place[each.change] for each in comparisons]] for own in found[:2])
    for at, each in enumerate(comparisons):
        if each.less:
            values[at] -= found.values[place[each.less]]
            gradients[at] -= found.gradients[place[each.less]]
    return found._replace(values=values, gradients=gradients)


def _grouping(estimate: Estimate, by: Sequence[str]) -> Grouping:
    known = [estimate.design.levels.get(name) for name in by]
    levels = [each for each in known if each is not None]
    grouping = estimate.stream.reader.grouping(by, levels if len(levels) == len(by) else None)
    if len(grouping) > MOST_GROUPS:
        raise FitlineError(
            f"`{grouping.name}` has {len(grouping):,} groups, and the limit is {MOST_GROUPS:,}."
        )
    return grouping


def _switches(
    estimate: Estimate, model: Model, comparisons: Sequence[Contrast], scale: AnswerScale
) -> dict[int, Contrast]:
    """The change from 0 to 1, for each slope that may vary and whose first rows hold no other."""
    varying = {
        at: each.input
        for at, each in enumerate(comparisons)
        if isinstance(each.change, Nudge)
        and each.input.backs == (0,)
        and (not scale.is_linear or any(p.varying for p in model.derivative(each.change)))
    }
    if not varying:
        return {}
    binary = partial(_are_binary, estimate.design, list(varying.values()))
    first_rows = estimate.stream.preview(lambda rows: binary(rows.kept))[0]
    return {
        at: Contrast(each, SWITCH, Assignment({each: (1.0,)}), Assignment({each: (0.0,)}))
        for j, (at, each) in enumerate(varying.items())
        if first_rows is None or first_rows[j]
    }


def _are_binary(design: Design, inputs: Sequence[Input], rows: UsableRows) -> np.ndarray:
    columns = (observed(design, each, rows) for each in inputs)
    return np.array([((x == 0) | (x == 1)).all() for x in columns], bool)

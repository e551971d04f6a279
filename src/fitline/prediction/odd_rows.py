"""Predicts the rows of a block that can be predicted, and says why each other row cannot."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.design.design import Design
from fitline.design.levels import UnknownLevel
from fitline.design.scope import missing_in
from fitline.design.screen import Screen, UsableRows, not_finite
from fitline.engine.executors import LONGEST_BLOCK
from fitline.prediction.stray_words import StrayWords
from fitline.sources import Block
from fitline.wording import quoted

Columns = dict[str, np.ndarray]
NOT_DETERMINED = "the fitted rows do not determine its prediction"
OR_DROPPED = " (it is new, or the fit dropped it, as it does a singleton)"
MOST_NAMED = 60  # columns with gaps, whose pattern in a row fits in one integer


@dataclass
class Reasons:
    """Why each row of a block has no prediction. The first reason given for a row stands."""

    codes: np.ndarray  # positions in `texts`
    texts: list[str | None] = field(default_factory=lambda: [None])
    fault: tuple[int, str] | None = None  # a row that lacks no value, and why it has no prediction

    @staticmethod
    def none(rows: int) -> "Reasons":
        return Reasons(np.zeros(rows, np.uint32))

    def give(self, places: np.ndarray, text: str, is_fault: bool = False) -> None:
        if len(places := places[self.codes[places] == 0]):
            self.codes[places] = len(self.texts)
            self.texts.append(text)
            if is_fault and not self.fault:
                self.fault = int(places.min()), text

    def first(self, start: int) -> str:
        """A sentence on the first row that has a reason, given the rows before the block."""
        places = np.flatnonzero(self.codes)
        return (
            f"Row {start + places[0] + 1}: {self.texts[self.codes[places[0]]]}."
            if len(places)
            else ""
        )

    def series(self) -> pl.Series:
        if len(self.texts) == 1:
            return no_notes(len(self.codes))
        return pl.Series("note", self.texts, pl.String)[self.codes]


def no_notes(rows: int) -> pl.Series:
    """A column of nulls. Blocks share its memory, since making one costs more than predicting."""
    if rows > LONGEST_BLOCK:
        return pl.Series("note", [None], pl.String).new_from_index(0, rows)
    return _nulls(rows.bit_length()).slice(0, rows)


@cache
def _nulls(bits: int) -> pl.Series:
    return pl.Series("note", [None], pl.String).new_from_index(0, 1 << bits)


class Predicted(NamedTuple):
    kept: UsableRows
    columns: Columns  # of the kept rows
    unknown: dict[int, str]  # the reason for each row, by its number, with an unknown level or word


def predicted(
    design: Design,
    screen: Screen,
    compute: Callable[[UsableRows], Columns],
    block: Block,
    strict: bool,
    words: StrayWords | None = None,
) -> Predicted:
    """Unknown levels are sought only once one has turned up, so clean rows pay nothing."""
    block, unknown = words.as_numbers(block) if words else (block, {})
    rows = UsableRows.all_of(block)
    if unknown:
        rows = rows.without(np.isin(rows.numbers, list(unknown)), "unknown level")
    while True:
        try:
            kept = screen.narrowed(rows)
            if unknown and kept.size:
                design.predictors(kept)  # the quickest way to meet those of the other factors
            return Predicted(kept, _computed(design, compute, kept) if kept.size else {}, unknown)
        except UnknownLevel as refusal:
            at_fault = np.isin(rows.numbers, refusal.rows)
            if strict or not at_fault.any():
                raise
            effects = design.formula.absorbed
            is_absorbed = any(refusal.name in (":".join(each), *each) for each in effects)
            for row, reason in zip(refusal.rows, refusal.reasons, strict=True):
                unknown[row] = reason + OR_DROPPED if is_absorbed else reason
            rows = rows.without(at_fault, "unknown level")


def _computed(
    design: Design, compute: Callable[[UsableRows], Columns], kept: UsableRows
) -> Columns:
    """Rows at the average of a factor's levels go apart, since their dummies are fractions."""
    if (averaged := design.averaged_rows(kept)) is None:
        return compute(kept)
    whole: Columns = {}
    for chosen in (averaged, ~averaged):
        if chosen.any():
            for name, values in compute(kept.without(~chosen, "other group")).items():
                whole.setdefault(name, np.full(kept.size, np.nan))[chosen] = values
    if "extrapolated" in whole:
        whole["extrapolated"][averaged] = True
    return whole


def places_of(kept: UsableRows) -> np.ndarray:
    return np.arange(kept.size) if kept.index is None else kept.index


def reasons_for(screen: Screen, found: Predicted) -> Reasons:
    """The reasons for the rows that were screened out, or that the model could not predict."""
    block, kept = found.kept.block, found.kept
    reasons, is_kept = Reasons.none(block.size), np.zeros(block.size, bool)
    is_kept[places_of(kept)] = True
    if found.unknown:
        _give_unknown(reasons, found)
        is_kept |= reasons.codes > 0
    if not is_kept.all():
        _give_screened(reasons, screen, UsableRows.all_of(block).without(is_kept, "kept"))
    if kept.size and (gaps := np.isnan(found.columns["prediction"])).any():
        reasons.give(places_of(kept)[gaps], NOT_DETERMINED, is_fault=True)
    return reasons


def _give_unknown(reasons: Reasons, found: Predicted) -> None:
    places: dict[str, list[int]] = {}
    for number, text in found.unknown.items():
        places.setdefault(text, []).append(number - 1 - found.kept.block.start)
    for text, own in places.items():
        reasons.give(np.array(own), text, is_fault=True)


def _give_screened(reasons: Reasons, screen: Screen, rows: UsableRows) -> None:
    """Goes through the screen's tests in its own order, on the rows that failed one."""
    scope, places = screen.scope, places_of(rows)
    if screen.where:
        left_out = scope.values(screen.where, rows) != 1
        reasons.give(places[left_out], f"the filter `{screen.where.text}` left it out")
    rows = screen.prepared(rows)
    gaps = {name: missing_in(rows.columns[name]) for name in screen.required}
    _give_gaps(reasons, places, {name: gap for name, gap in gaps.items() if gap is not None})
    for variable in screen.optional:
        reasons.give(places[scope.missing(variable, rows)], f"`{variable.text}` has no value")
    if (weights := screen.weights_of(rows)) is not None:
        reasons.give(places[weights == 0], "its weight is zero")
    for variable in screen.finite:
        undefined = not_finite(scope.values(variable, rows))
        reasons.give(
            places[undefined], f"`{variable.text}` is infinite or undefined", is_fault=True
        )


def _give_gaps(reasons: Reasons, places: np.ndarray, gaps: dict[str, np.ndarray]) -> None:
    names = list(gaps)
    for first in range(0, len(names), MOST_NAMED):
        batch = names[first : first + MOST_NAMED]
        patterns = sum(gaps[name].astype(np.int64) << bit for bit, name in enumerate(batch))
        order = np.argsort(patterns)
        distinct, starts = np.unique(np.asarray(patterns)[order], return_index=True)
        for pattern, own in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
            if absent := [name for bit, name in enumerate(batch) if pattern >> bit & 1]:
                verb = "is" if len(absent) == 1 else "are"
                reasons.give(places[own], f"{quoted(absent)} {verb} missing")

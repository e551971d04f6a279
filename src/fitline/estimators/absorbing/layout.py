"""The absorbed levels and the rows that are worth fitting: all that no reweighting can change.

A row that the effects fit exactly says nothing of the slopes, yet would count in n and in G. That
is a level's only row and, under a log link, a zero whose mean the effects can send to zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.estimators.absorbing.cells import Cells, read_cells
from fitline.exceptions import DataError
from fitline.numerics.absorbing import one_way_links
from fitline.wording import quoted

Mark = Callable[[UsableRows], np.ndarray]
Sides = tuple[tuple[Grouping, np.ndarray], ...]  # for two effects, the component of each level


class EffectLayout(NamedTuple):
    stream: Stream
    groupings: list[Grouping]
    cells: Cells
    dropped: np.ndarray  # cells that stay in place, under a neighbouring level and with no weight


def lay_out(stream: Stream, keep_singletons: bool, nonzero: Mark | None = None) -> EffectLayout:
    """`nonzero` marks the rows whose response is not zero, if zeros can be fitted exactly."""
    groupings = _learn_groupings(stream)
    cells = read_cells(stream.reader, groupings, nonzero)
    dropped, sides = np.zeros(len(cells), bool), list[Sides]()
    present = _drop_levels(cells, groupings, dropped, keep_singletons)
    while nonzero and (found := _drop_separated(cells, groupings, dropped)):
        sides.append(found)
        present = _drop_levels(cells, groupings, dropped, keep_singletons)
    if not dropped.any():
        return EffectLayout(stream, groupings, cells, dropped)
    if dropped.all():
        names = quoted((grouping.name for grouping in groupings), "or")
        zeros = ", or lies in one whose responses are all zero" if nonzero else ""
        raise DataError(
            f"Every row is the only one of its level of {names}{zeros}, so nothing is left to fit."
        )
    for levels, codes in zip(present, cells.codes, strict=True):
        if not levels.all():
            codes[:] = np.maximum(levels.cumsum(dtype=np.int32) - 1, 0).take(codes)
    cells.weights[dropped] = 0
    remaining = [
        g.take(np.flatnonzero(levels)) for g, levels in zip(groupings, present, strict=True)
    ]
    shrunk = [new for new, old in zip(remaining, groupings, strict=True) if len(new) < len(old)]
    reader = stream.reader.filtered(partial(_remaining_rows, shrunk, sides, nonzero))
    return EffectLayout(replace(stream, reader=reader), remaining, cells, dropped)


def _learn_groupings(stream: Stream) -> list[Grouping]:
    reader, absorbed = stream.reader, stream.design.formula.absorbed
    names = list(dict.fromkeys(name for effect in absorbed for name in effect))
    levels = dict(zip(names, reader.levels(names), strict=True))
    return [reader.grouping(effect, [levels[name] for name in effect]) for effect in absorbed]


def _drop_levels(
    cells: Cells, groupings: Sequence[Grouping], dropped: np.ndarray, keep_singletons: bool
) -> list[np.ndarray]:
    """Adds singletons and levels of zeros to `dropped`, and says which levels are left.

    Dropping one level can leave another with a single row, or with only zeros, so this repeats.
    """

    def by_level(amounts: np.ndarray) -> list[np.ndarray]:
        amounts = amounts * ~dropped if dropped.any() else amounts
        pairs = zip(cells.codes, groupings, strict=True)
        return [np.bincount(codes, amounts, len(grouping)) for codes, grouping in pairs]

    tallies = [cells.counts] if cells.marked is None else [cells.counts, cells.marked * 1.0]
    totals = [by_level(tally) for tally in tallies]
    rows, nonzero, fewest = totals[0], totals[-1], 1 if keep_singletons else 2
    while marks := [
        unwanted.take(codes)
        for own, own_nonzero, codes in zip(rows, nonzero, cells.codes, strict=True)
        if (unwanted := (own > 0) & ((own < fewest) | (own_nonzero == 0))).any()
    ]:
        going = np.flatnonzero(np.any(marks, axis=0) & ~dropped)
        dropped[going] = True
        for tally, own_totals in zip(tallies, totals, strict=True):
            for own, codes in zip(own_totals, cells.codes, strict=True):
                np.subtract.at(own, codes[going], tally[going])
    return [own > 0 for own in rows]


def _drop_separated(cells: Cells, groupings: Sequence[Grouping], dropped: np.ndarray) -> Sides:
    """Adds to `dropped` the zeros that some two effects separate, if there are any."""
    assert cells.marked is not None
    for pair in combinations(range(len(groupings)), 2):
        codes, own = [cells.codes[f] for f in pair], [groupings[f] for f in pair]
        if components := one_way_links(codes, list(map(len, own)), cells.marked, ~dropped):
            first, second = map(np.take, components, codes)
            if (separated := (first != second) & ~dropped).any():
                dropped |= separated
                return tuple(zip(own, components, strict=True))
    return ()


def _remaining_rows(
    shrunk: list[Grouping], sides: list[Sides], nonzero: Mark | None, kept: UsableRows
) -> UsableRows:
    """A row goes if one of its levels has gone, or if its levels lie on different sides."""
    for_sides = [[own.take(g.encode(kept.columns)) for g, own in pair] for pair in sides]
    codes = {grouping: grouping.encode(kept.columns) for grouping in shrunk}
    unknown = np.any([np.zeros(kept.size, bool), *(own < 0 for own in codes.values())], axis=0)
    reasons = {"singleton": unknown}
    if nonzero and unknown.any():
        # A singleton whose response is zero is also a level of zeros.
        reasons = {"singleton": unknown & nonzero(kept)}
        reasons["level of zeros"] = unknown & ~reasons["singleton"]
    if sides:
        reasons["separated"] = np.any([a != b for a, b in for_sides], axis=0) & ~unknown
    left = np.ones(kept.size, bool)
    for reason, unwanted in reasons.items():
        if unwanted.any():
            kept = kept.without(unwanted if left.all() else unwanted[left], reason)
            left &= ~unwanted
    kept.codes.update(codes if left.all() else {g: own[left] for g, own in codes.items()})
    return kept

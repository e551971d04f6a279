"""The check-up's one pass. It keeps the most extreme rows, and a sample of the rest.

Both are chosen by value and by row number, so no block size or source changes them.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from fitline.checkup.context import CheckContext
from fitline.checkup.unused_columns import UnusedColumns
from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.engine import Reducer, add
from fitline.engine.states import GroupSums
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE, Residuals
from fitline.inference.statistics import fold_beside_row_sums
from fitline.numerics.matrix import Matrix

SAMPLE_ROWS = 10_000
WIDE = 100  # columns; wider models take fewer rows, since each costs the width squared
RUN = 8  # consecutive rows are sampled together, so that neighbours can be compared
EXTREMES = 16  # rows of each kind: far out, and badly fitted
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, whose multiples spread most evenly


@dataclass(frozen=True)
class SampledRows:
    """Some fitted rows. The last axis of each array runs over them."""

    numbers: np.ndarray
    times: np.ndarray  # the period, or else the row number
    moments: np.ndarray  # the time as its column holds it, if that is a number or a date
    units: np.ndarray  # the series of a panel, or else zeros
    z: np.ndarray
    e: np.ndarray
    leverage: np.ndarray
    root: np.ndarray
    response: np.ndarray
    fitted: np.ndarray
    deviance: np.ndarray  # the row's part in what the fit minimises
    values: np.ndarray  # of the context's numeric predictors
    as_read: np.ndarray  # its `number_columns`, before any transform
    levels: np.ndarray  # of its factors
    groups: np.ndarray  # of its groupings
    shares: np.ndarray  # the row's share of the weight of its level, in each absorbed effect
    slopes: np.ndarray  # each q of the effects' slopes; see `CheckContext.slope_spans`

    def __getitem__(self, rows: np.ndarray) -> "SampledRows":
        return SampledRows(*(array.take(rows, axis=-1) for array in vars(self).values()))

    def __len__(self) -> int:
        return len(self.numbers)

    @staticmethod
    def joined(parts: list["SampledRows"]) -> "SampledRows":
        if len(parts) == 1:
            return parts[0]
        arrays = ([getattr(part, field.name) for part in parts] for field in fields(SampledRows))
        return SampledRows(*(np.concatenate(pieces, axis=-1) for pieces in arrays))


class CheckSample(NamedTuple):
    """What the pass keeps."""

    rows: SampledRows
    whole: bool  # whether the sample holds every observation
    by_level: bool  # whether it holds whole levels of the first absorbed effect, not runs of rows
    extremes: SampledRows
    cluster_sums: tuple[GroupSums, ...]  # the count and the sum of e, by each cluster variable
    unused: UnusedColumns  # read only when a check asks for them

    def with_extremes(self, values_of: Callable[[SampledRows], np.ndarray]) -> np.ndarray:
        """Some values of the sampled rows, followed by those of the other extreme rows."""
        if self.whole:
            return values_of(self.rows)
        others = (self.extremes.numbers[:, None] != self.rows.numbers).all(axis=1)
        return np.concatenate([values_of(self.rows), values_of(self.extremes)[..., others]], -1)


def sample_rows(context: CheckContext) -> CheckSample:
    estimate, take = context.estimate, _row_taker(context)
    k = len(estimate.solution.coef)
    wanted = SAMPLE_ROWS if k <= WIDE else 3 * max(k, 1000)
    rate = min(wanted / estimate.sample.n, 1.0)
    by_level = rate < 1 and _has_small_levels(estimate, rate)
    keys: Grouping | None
    if by_level:
        keys, run = context.effects[0], 1
    else:
        keys, run = (None if context.tied else context.periods), RUN
    clusters = context.clusters

    def step(block: Residuals) -> tuple[list[SampledRows], list[SampledRows], tuple[Any, ...]]:
        kept, leverage = block.rows.kept, block.leverage
        order = block.numbers if keys is None else group_codes(keys, kept)
        sampled = _sampled(order // run, block.counts, rate)
        if block.counts is None:
            extreme = _extreme(block.e, leverage)
        else:  # a row that was seen several times is no outlier
            single = np.flatnonzero(block.counts == 1)
            extreme = single[_extreme(block.e[single], leverage[single])]
        sums = tuple(
            GroupSums.of(
                Matrix([np.ones(block.size), block.e]), group_codes(by, kept), len(by), block.counts
            )
            for by in clusters
        )
        return [take(block, sampled)] if len(sampled) else [], [take(block, extreme)], sums

    def merge(left: Any, right: Any) -> Any:
        parts, candidates, sums = add(left, right)
        return parts, [_most_extreme(candidates)] if len(candidates) > 32 else candidates, sums

    parts, candidates, sums = fold_beside_row_sums(estimate, Reducer(step, merge))
    extremes = _most_extreme(candidates)
    rows = SampledRows.joined(parts or [extremes])
    return CheckSample(rows, rate == 1, by_level, extremes, sums, _unused(context, rows, extremes))


def _unused(context: CheckContext, *parts: SampledRows) -> UnusedColumns:
    """The response's column, or failing that another, will show whether the rows have moved."""
    read, known = context.number_columns, {}
    if name := next((n for n in [*context.formula.response.columns(), *read] if n in read), None):
        known[name] = np.concatenate([part.as_read[read.index(name)] for part in parts])
    numbers = np.concatenate([part.numbers for part in parts])
    return UnusedColumns(context.estimate.stream.reader, numbers, known)


def _has_small_levels(estimate: Estimate, rate: float) -> bool:
    """Whether no level of the first absorbed effect would fill a twentieth of the sample."""
    if not estimate.absorbed or estimate.sample.weight_type == "frequency":
        return False
    weights = estimate.absorbed.effects[0].weights
    return bool(20 * weights.max() <= rate * weights.sum())


def _sampled(keys: np.ndarray, counts: np.ndarray | None, rate: float) -> np.ndarray:
    """The places of the sampled rows. Rows with the same key are taken or left together.

    A row of frequency c appears c · rate times on average.
    """
    if rate == 1 and counts is None:
        return np.arange(len(keys))
    draws = keys.astype(np.uint64) * _GOLDEN
    if counts is None:
        return np.flatnonzero(draws < np.uint64(rate * 2.0**64))
    return np.repeat(np.arange(len(keys)), (counts * rate + (draws >> 40) / 2**24).astype(int))


def _most_extreme(candidates: list[SampledRows]) -> SampledRows:
    rows = SampledRows.joined(candidates)
    return rows[_extreme(rows.e, rows.leverage)]


def _extreme(e: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """The places, in order, of the rows of highest leverage and of largest residual."""
    if len(e) <= EXTREMES:
        return np.arange(len(e))
    deletion_gain = e * e / np.maximum(1 - leverage, 1 - FULL_LEVERAGE)
    return np.array(sorted({*_highest(leverage), *_highest(deletion_gain)}))


def _highest(values: np.ndarray) -> list[int]:
    """The places of the EXTREMES highest values. Of equal ones, the first are taken."""
    key = values.astype(np.float32)  # so that values that differ only by rounding error tie
    # Each of EXTREMES runs holds a value at least as high as the least of their maxima.
    floor = key[: len(key) // EXTREMES * EXTREMES].reshape(EXTREMES, -1).max(axis=1).min()
    high = np.flatnonzero(key >= floor)
    if len(high) > 64 * EXTREMES:
        high = high[key[high] >= np.partition(key[high], -EXTREMES)[-EXTREMES]]
    return high[np.argsort(-key[high], kind="stable")[:EXTREMES]].tolist()


def _row_taker(context: CheckContext) -> Callable[[Residuals, np.ndarray], SampledRows]:
    design, numeric, factors = context.estimate.design, context.numeric, context.factors
    groupings, periods, effects = context.groupings, context.periods, context.estimate.effects
    time, units = context.request.options.time, context.units
    read = context.number_columns
    level_weights = [effect.weights for effect in effects]

    def take(block: Residuals, at: np.ndarray) -> SampledRows:
        few = block.rows.kept.take(at)
        columns = few.columns

        def table(arrays: list[np.ndarray], kind: type = float) -> np.ndarray:
            return np.array(arrays, kind).reshape(len(arrays), len(at))

        root = np.ones(len(at)) if block.root is None else block.root[at]
        groups = [grouping.encode(columns) for grouping in groupings]
        levels = [design.levels[v.text].encode(design.scope.values(v, few)) for v in factors]
        shares = [root**2 / w[codes] for w, codes in zip(level_weights, groups, strict=False)]
        bases = [effect.basis(few, codes) for effect, codes in zip(effects, groups, strict=False)]
        response = np.asarray(block.rows.response[at], float)
        deviance = (block.unit * block.e[at]) ** 2
        if (losses := block.rows.losses) is not None:
            weights = block.rows.weights if block.counts is None else None
            deviance = losses[at].clip(min=0) * (1 if weights is None else weights[at])
        moments = columns.get(time or "")
        return SampledRows(
            numbers=few.numbers,
            times=few.numbers if periods is None else periods.encode(columns),
            moments=moments if isinstance(moments, np.ndarray) else few.numbers,
            units=np.zeros(len(at), int) if units is None else units.encode(columns),
            z=block.z_at(at),
            e=block.e[at],
            leverage=block.leverage[at],
            root=root,
            response=response,
            fitted=response - block.raw[at],
            deviance=deviance,
            values=table([design.scope.values(variable, few) for variable in numeric]),
            as_read=table([np.asarray(columns[name]) for name in read]),
            levels=table(levels, int),
            groups=table(groups, int),
            shares=table(shares),
            slopes=table([q for basis in bases for q in basis]),
        )

    return take

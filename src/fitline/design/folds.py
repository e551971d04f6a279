"""Deals rows into the folds of a cross-validation: at random, by group, or in spans of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, cluster_columns, group_codes
from fitline.design.screen import UsableRows
from fitline.design.time import time_line
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.exceptions import FitlineError
from fitline.request import Options
from fitline.wording import quoted

MOST_FOLDS = 10_000
MOST_TABULATED = 100  # folds


@dataclass(frozen=True)
class Folds:
    """The fold of a row depends on the seed and its number or group, and never on its block."""

    count: int
    manner: str  # how they were drawn, in words
    seed: int = 0
    grouping: Grouping | None = None
    of_group: np.ndarray | None = None
    rows: Range | None = None  # the first and last row's numbers, if the folds are runs of rows
    forward: bool = False  # each is predicted from the earlier ones alone, and the first not at all

    @property
    def held_out(self) -> range:
        return range(int(self.forward), self.count)

    @property
    def columns(self) -> tuple[str, ...]:
        """What must be read to find a row's fold."""
        return () if self.grouping is None else self.grouping.names

    def of(self, kept: UsableRows) -> np.ndarray:
        if self.grouping is not None and self.of_group is not None:
            return self.of_group.take(group_codes(self.grouping, kept))
        if self.rows:
            return (
                (kept.numbers - self.rows.low) * self.count // (self.rows.high - self.rows.low + 1)
            )
        return self._dealt(kept.numbers - 1)

    def _dealt(self, places: np.ndarray) -> np.ndarray:
        """Each run of `count` rows is dealt round the folds from a random start, so sizes match."""
        count = self.count
        if count > MOST_TABULATED or len(places) < count**2:
            return (places + self._starts(places // count)) % count
        first, last = places.min() // count, places.max() // count
        rounds = np.add.outer(np.arange(count), np.arange(count)) % count
        dealt = rounds.take(self._starts(np.arange(first, last + 1)), axis=0)
        return dealt.take(places - first * count)

    def _starts(self, runs: np.ndarray) -> np.ndarray:
        return (_scrambled(runs, self.seed) % np.uint64(self.count)).astype(np.intp)

    def training(self, fold: int, kept: UsableRows) -> UsableRows:
        """Rows are set aside after their lags are taken, so that a fold breaks no series."""
        if not kept.size:
            return kept
        codes = self.of(kept)
        return kept.without(codes >= fold if self.forward else codes == fold, "other group")

    def training_sums(self, sums: np.ndarray) -> np.ndarray:
        """From a sum for each fold, that of the rows which train each one that is held out.

        They are added up, since subtracting a fold from the total could cancel their digits.
        """
        training = np.zeros_like(sums)
        training[1:] = sums[:-1].cumsum(axis=0)
        if not self.forward:
            training[:-1] += sums[:0:-1].cumsum(axis=0)[::-1]
        return training[self.held_out.start :]


def _scrambled(numbers: np.ndarray, seed: int) -> np.ndarray:
    """The SplitMix64 sequence at these places. It is the same on every machine."""
    start = ((seed << 40) + (seed >> 24) + 1) % 2**64
    mixed = (numbers.astype(np.uint64) + np.uint64(start)) * np.uint64(0x9E3779B97F4A7C15)
    for bits, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(bits))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def choose_folds(reader: Reader, options: Options) -> Folds:
    """The folds that choose a penalty."""
    count = _limited(options.folds, reader)
    followed = [*options.cluster, *([options.time] if options.time else [])]
    if len(followed) > 1:
        raise FitlineError(
            f"Folds can follow only one of {quoted(followed)}, since keeping one together splits "
            "the other."
        )
    if options.time:
        return _in_spans(reader, options.time, count)
    if whole := followed or ([options.unit] if options.unit else []):
        return _by_group(reader, cluster_columns(whole, reader.table.header), count, options.seed)
    return _at_random(count, options.seed)


@dataclass(frozen=True)
class Dependence:
    """How some models' rows depend on one another, which their folds must respect."""

    time: str | None
    groups: tuple[str, ...]  # clusters and units
    in_row_order: bool  # whether the rows are a series even without a time column
    effects: tuple[tuple[str, ...], ...]  # columns whose levels cannot be predicted unless seen

    @staticmethod
    def of(
        asked: Sequence[Options], timed: bool, effects: Sequence[tuple[str, ...]]
    ) -> "Dependence":
        """`timed` says whether a formula has lags, a trend or a season."""
        return Dependence(
            next((options.time for options in asked if options.time), None),
            tuple(name for options in asked for name in (*options.cluster, options.unit) if name),
            timed or any(o.errors == "ar1" or o.se == "HAC" or o.lags is not None for o in asked),
            tuple(dict.fromkeys(effects)),
        )


def validation_folds(reader: Reader, folds: int | str, seed: int, rows: Dependence) -> Folds:
    """They follow a named column; else time, a cluster or unit, or row order, if the rows do.

    A column is passed over if holding out its levels would leave a model's effects unknown.
    """
    if isinstance(folds, str):
        return _named(reader.having([folds]), folds)
    count, passed_over = _limited(folds, reader), []
    for name in dict.fromkeys(filter(None, (rows.time, *rows.groups))):
        columns = cluster_columns([name], reader.table.header)
        own = reader.having([*columns, *(column for each in rows.effects for column in each)])
        if any(_lies_within(own, effect, columns) for effect in rows.effects):
            passed_over.append(name)
            continue
        if name == rows.time:
            found = _forward(_in_spans(own, name, count + 1))
        else:
            found = _by_group(own, columns, count, seed)
        if found.count < 2:
            raise FitlineError(f"Folds follow `{name}`, but it has only one value in these rows.")
        break
    else:
        as_series = rows.in_row_order and not passed_over
        found = _forward(_in_runs(reader, count + 1)) if as_series else _at_random(count, seed)
    if not passed_over:
        return found
    why = f"they cannot follow {quoted(passed_over)}, whose effects the model must have seen"
    return replace(found, manner=f"{found.manner} ({why})")


def _limited(count: int, reader: Reader) -> int:
    if (within := min(count, max(reader.table.n_rows, 2))) > MOST_FOLDS:
        raise FitlineError(f"folds is {count:,}, and the limit is {MOST_FOLDS:,}.")
    return within


def _lies_within(reader: Reader, effect: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether each level of the effect occurs in just one group of the columns."""
    both = list(dict.fromkeys([*effect, *columns]))
    return len(both) == len(effect) or len(reader.grouping(both)) == len(reader.grouping(effect))


def _at_random(count: int, seed: int) -> Folds:
    return Folds(count, f"at random with seed {seed}", seed)


def _by_group(reader: Reader, columns: Sequence[str], count: int, seed: int) -> Folds:
    grouping = reader.grouping(columns)
    count = min(count, len(grouping))
    of_group = np.argsort(_scrambled(np.arange(len(grouping)), seed)) % count
    return Folds(count, f"by `{grouping.name}` with seed {seed}", 0, grouping, of_group)


def _in_spans(reader: Reader, time: str, count: int) -> Folds:
    periods = time_line(reader, time).periods or reader.grouping([time])
    count = min(count, len(periods))
    of_group = np.arange(len(periods)) * count // len(periods)
    return Folds(count, f"in spans of `{time}`", 0, periods, of_group)


def _in_runs(reader: Reader, count: int) -> Folds:
    rows = reader.fold(Reducer(lambda kept: Range(kept.numbers.min(), kept.numbers.max())))
    rows = Range(int(rows.low), int(rows.high))
    return Folds(min(count, rows.high - rows.low + 1), "in runs of rows", rows=rows)


def _forward(folds: Folds) -> Folds:
    manner = f"{folds.manner}, each predicted from those before it"
    return replace(folds, manner=manner, forward=True)


def _named(reader: Reader, name: str) -> Folds:
    grouping = reader.grouping([name])
    if not 2 <= len(grouping) <= MOST_FOLDS:
        raise FitlineError(
            f"Each value of `{name}` would be a fold, and it has {len(grouping):,} in these rows. "
            f"It needs from 2 to {MOST_FOLDS:,}."
        )
    return Folds(len(grouping), f"by the value of `{name}`", 0, grouping, np.arange(len(grouping)))

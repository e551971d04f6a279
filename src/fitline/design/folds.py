"""Deals rows into the folds of a cross-validation: at random, by cluster, or in spans of time."""

from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, cluster_columns, group_codes
from fitline.design.screen import UsableRows
from fitline.design.time import time_line
from fitline.exceptions import FitlineError
from fitline.request import Options
from fitline.wording import quoted

MOST_FOLDS = 10_000


@dataclass(frozen=True)
class Folds:
    """The fold of a row depends on the seed and its number or group, and never on its block."""

    count: int
    manner: str  # how they were drawn, in words
    seed: int = 0
    grouping: Grouping | None = None
    of_group: np.ndarray | None = None

    def of(self, kept: UsableRows) -> np.ndarray:
        if self.grouping is not None and self.of_group is not None:
            return self.of_group.take(group_codes(self.grouping, kept))
        # Each run of `count` rows is dealt round the folds from a random start, so sizes match.
        places = (kept.numbers - 1).astype(np.uint64)
        count = np.uint64(self.count)
        return ((places + _scrambled(places // count, self.seed) % count) % count).astype(np.intp)


def _scrambled(numbers: np.ndarray, seed: int) -> np.ndarray:
    """The SplitMix64 sequence at these places. It is the same on every machine."""
    start = ((seed << 40) + (seed >> 24) + 1) % 2**64
    mixed = (numbers + np.uint64(start)) * np.uint64(0x9E3779B97F4A7C15)
    for bits, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(bits))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def choose_folds(reader: Reader, options: Options) -> Folds:
    count = min(options.folds, max(reader.table.n_rows, 2))
    if count > MOST_FOLDS:
        raise FitlineError(f"folds is {options.folds:,}, and the limit is {MOST_FOLDS:,}.")
    followed = [*options.cluster, *([options.time] if options.time else [])]
    if len(followed) > 1:
        raise FitlineError(
            f"Folds can follow only one of {quoted(followed)}, since keeping one together splits "
            "the other."
        )
    if not followed:
        return Folds(count, f"at random with seed {options.seed}", options.seed)
    periods = time_line(reader, options.time).periods if options.time else None
    grouping = periods or reader.grouping(cluster_columns(followed, reader.table.header))
    places, count = np.arange(len(grouping)), min(count, len(grouping))
    if options.time:
        manner, of_group = f"in spans of `{options.time}`", places * count // len(places)
    else:
        manner = f"by `{grouping.name}` with seed {options.seed}"
        of_group = np.argsort(_scrambled(places.astype(np.uint64), options.seed)) % count
    return Folds(count, manner, grouping=grouping, of_group=of_group)

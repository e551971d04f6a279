"""Chooses alpha by how well a fit to the other folds predicts each fold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import UsableRows
from fitline.design.time import time_line
from fitline.estimators.penalised.penalty import Penalty
from fitline.estimators.penalised.standardised import Sums
from fitline.exceptions import DataError, FitlineError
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
    """The numbers' places in the SplitMix64 sequence, which is the same on every machine."""
    mixed = (numbers + np.uint64(((seed << 40) + (seed >> 24) + 1) % 2**64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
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
    grouping = periods or reader.grouping(followed)
    places, count = np.arange(len(grouping)), min(count, len(grouping))
    if options.time:
        manner, of_group = f"in spans of `{options.time}`", places * count // len(places)
    else:
        manner = f"by `{grouping.name}` with seed {options.seed}"
        of_group = np.argsort(_scrambled(places.astype(np.uint64), options.seed)) % count
    return Folds(count, manner, grouping=grouping, of_group=of_group)


@dataclass(frozen=True)
class Validation:
    """The mean squared error on held-out rows at each alpha, in squares of `unit`."""

    alphas: np.ndarray
    errors: np.ndarray
    std_errors: np.ndarray  # from the spread of the folds' own means
    unit: float
    folds: int  # those that held rows

    def choice(self, rule: str) -> int:
        """The least error, or the largest alpha whose error is within one standard error of it."""
        best = int(self.errors.argmin())
        margin = self.std_errors[best] if rule == "1se" else 0.0
        return int((self.errors <= self.errors[best] + margin).argmax())


def cross_validate(
    splits: Iterable[tuple[Sums, Sums]],
    penalty: Penalty,
    alphas: np.ndarray,
    shift: np.ndarray,
    intercept: bool,
    unit: float,
) -> Validation:
    """`splits` gives the training and the held-out rows. Each fit is standardised on its own."""
    errors, weights = [], []
    for training, held_out in splits:
        if training.weight and held_out.weight:
            problem = training.standardised(shift, intercept)
            residual_combinations = problem.residual_combinations(penalty.path(problem, alphas))
            errors.append(held_out.mean_squares(residual_combinations / unit))
            weights.append(held_out.weight)
    if len(errors) < 2:
        raise DataError(
            "Cross-validation needs rows in at least 2 folds, and these fall in 1. Give alpha."
        )
    mean = np.average(errors, axis=0, weights=weights)
    variance = np.average((errors - mean) ** 2, axis=0, weights=weights)
    return Validation(alphas, mean, np.sqrt(variance / (len(errors) - 1)), unit, len(errors))

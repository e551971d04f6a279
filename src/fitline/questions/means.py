"""Adjusted means: the mean prediction with every row set to some values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import polars as pl

from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.questions.absorbed import absorbed_inputs
from fitline.questions.answers import Answers, Respondent, answers, table
from fitline.questions.averages import Averages, averages
from fitline.questions.changes import Assignment
from fitline.questions.inputs import Input, ModelInputs, Value
from fitline.questions.products import Model
from fitline.questions.profiles import profiles

MOST_MEANS = 10_000
DEFAULT_POINTS = 5
Grid = dict[Input, list[Value]]


def given_values(inputs: ModelInputs, at: Any) -> Grid:
    """The values that `at` names: one or a list for each variable."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise FitlineError('at gives values by variable, as in at={"age": [30, 50]}.')
    grid = {}
    for name, values in at.items():
        each = inputs.settable(name)
        many = hasattr(values, "__len__") and not isinstance(values, str)
        if many and not 0 < len(values) <= MOST_MEANS:
            raise FitlineError(f"Give from 1 to {MOST_MEANS:,} values of `{name}`.")
        grid[each] = [each.checked(value) for value in (values if many else [values])]
    return grid


def grid_of(
    estimate: Estimate,
    inputs: ModelInputs,
    names: Sequence[str],
    at: Any,
    points: int = DEFAULT_POINTS,
) -> Grid:
    """The values of each variable: as given, or a factor's levels, or along a number's range."""
    given = given_values(inputs, at)
    by_name = {each.name: each for each in given}
    named = [(isinstance(name, str) and by_name.get(name)) or inputs.one(name) for name in names]
    numeric = [each for each in named if each.levels is None and each not in given]
    grid: Grid = {each: list(each.levels.labels) if each.levels else [] for each in named}
    grid |= {each: [*own.grid(points)] for each, own in profiles(estimate, numeric).items()}
    grid |= given
    if (count := prod(map(len, grid.values()))) > MOST_MEANS:
        raise FitlineError(f"That makes {count:,} means, and the limit is {MOST_MEANS:,}.")
    return grid


def _balance(estimate: Estimate, inputs: ModelInputs, grid: Grid) -> dict[Input, tuple[Value, ...]]:
    """emmeans's reference grid: other factors at each level, and other numbers at their means.

    A number with only two values counts as a factor. What is computed from a column that is set
    follows that column.
    """
    fixed = {each.name for each in grid}
    others = [each for each in inputs.by_name.values() if not inputs.is_absorbed(each.name)]
    settled = fixed | {each.name for each in others if each.quantity.operator == "column"}
    others = [
        each
        for each in others
        if each.name not in fixed
        and not (each.quantity.operands and settled.issuperset(each.quantity.columns()))
    ]
    found: dict[Input, tuple[Value, ...]] = {e: tuple(e.levels.labels) for e in others if e.levels}
    for each, own in profiles(estimate, [each for each in others if not each.levels]).items():
        found[each] = tuple(own.distinct.tolist()) if len(own.distinct) == 2 else (own.mean,)
    return found


def cell_averages(
    fit: Respondent, grid: Grid, balanced: bool, differences: bool = False
) -> tuple[Averages, str]:
    """The mean in each cell of the grid, and any reason that none can be trusted."""
    estimate = fit.estimate
    others = _balance(estimate, ModelInputs(estimate.design), grid) if balanced else {}
    settings = [
        Assignment({each: (value,) for each, value in zip(grid, cell, strict=True)} | others)
        for cell in product(*grid.values())
    ]
    found = averages(estimate, Model(estimate), settings, fit.scale, differences=differences)
    return found, next(iter(absorbed_inputs(estimate, list(grid)).values()), "")


@dataclass(frozen=True)
class Means:
    """One for each cell of the grid, its last variable running fastest."""

    grid: Grid
    answers: Answers
    limits: list[np.ndarray]

    def table(self) -> pl.DataFrame:
        by_input = zip(*product(*self.grid.values()), strict=True)
        keys = [each.series(values) for each, values in zip(self.grid, by_input, strict=True)]
        return table(keys, self.answers.columns(self.limits), self.answers.notes)


def means(fit: Respondent, grid: Grid, level: float, balanced: bool = False) -> Means:
    found, reason = cell_averages(fit, grid, balanced)
    values, gradients = found.values[:, 0], found.gradients[:, 0]
    result = answers(fit, values, gradients, found.level_variances, [reason] * len(values))
    if fit.rival:
        result = result.doubted_by(means(fit.rival, grid, level, balanced).answers)
    with np.errstate(all="ignore"):
        limits = fit.scale.limits(result.values, gradients[:, 0], result.uncertainty.margin(level))
    return Means(grid, result, limits)

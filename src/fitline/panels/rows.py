"""What the plots show of each row, and which rows stand out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import complete, group_codes
from fitline.design.scope import Scope
from fitline.diagnostics.influence import cooks_distance
from fitline.estimators.residuals import Residuals
from fitline.formula.expressions import Expression
from fitline.numerics.extended import rounded
from fitline.numerics.triangular import lengths

Measure = str | tuple[str, str]  # its name, with the term if each term has its own
Columns = dict[Measure, np.ndarray]  # one value for each row

MOST_EXTREME = 25  # rows kept for each way of standing out
OPENING_ROWS = 200  # few enough to follow from one to the next


@dataclass(frozen=True)
class RowMeasures:
    """Turns a block into Columns. It holds no rows, so it can go to another machine."""

    scope: Scope
    variables: dict[Measure, Expression]  # to evaluate, by the name of the resulting column
    added: dict[str, tuple[np.ndarray, float]]  # each term's row of the bread's factor, and b
    n_parameters: int
    sigma: float
    mean_sampling_weight: float | None
    first_stage: tuple[np.ndarray, float] | None  # with instruments, Zᵀy and the shift of y
    time: str | None
    periods: Grouping | None  # where the times are text
    as_observed: bool = False  # whether e is a score, and no residual that a reader would know

    def __call__(self, block: Residuals) -> Columns:
        rows = block.rows
        # Weights are taken out of a row's position, unless the row draws on its neighbours.
        root = 1.0 if block.root is None or rows.mixed else block.root
        e = block.e if self.sigma > 0 else np.full(block.size, np.nan)
        studentised = e / np.sqrt(block.one_minus_h)
        residual, standardised = block.e * block.unit, studentised
        if self.mean_sampling_weight:  # such a weight says nothing of its row's variance
            residual, standardised = (
                block.raw,
                studentised * np.sqrt(self.mean_sampling_weight) / root,
            )
        if self.as_observed:
            residual = block.raw
            standardised = residual / block.unit
        ones = np.ones(block.size)
        counted = block.counts is not None or self.mean_sampling_weight
        columns: dict[Measure, Any] = {
            "row": block.numbers,
            "mass": rows.weights if counted else ones,  # how much of the population the row is
            "weight": ones if rows.weights is None else rows.weights,
            "response": rows.response,
            "fitted": block.fitted,
            "residual": residual,
            "standardised": standardised,
            "spread": np.sqrt(np.abs(standardised)),
            "leverage": block.leverage,
            "studentised": studentised,
            "cooks_d": cooks_distance(e, block.leverage, max(self.n_parameters, 1)),
            "order": self._order(block),
        }
        if self.first_stage:  # the usual fitted values share the errors, and would show a slope
            effects, shift = self.first_stage
            columns["fitted"] = effects @ block.z / root + shift
        for name, variable in self.variables.items():
            columns[name] = rounded(self.scope.values(variable, rows.kept))
        for term, (bread_factor, coef) in self.added.items():
            # With l that row, Z l/|l|² is the term's column less what the others explain.
            length = lengths(bread_factor)
            own = (bread_factor / length) @ block.z / length / root
            columns["own", term] = own
            columns["rest", term] = coef * own + block.e * block.unit / root
        return {name: np.asarray(values, float) for name, values in columns.items()}

    def _order(self, block: Residuals) -> np.ndarray:
        if self.periods:
            return group_codes(self.periods, block.rows.kept) + 1
        return np.asarray(complete(block.rows.kept, self.time)) if self.time else block.numbers


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the highest defined scores, highest first; among equals, the earliest."""
    scores = np.where(np.isnan(scores), -np.inf, scores)
    least = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    places = np.flatnonzero((scores >= least) & (scores > -np.inf))
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def extremes(columns: Columns, named: tuple[int, ...]) -> np.ndarray:
    """The places of the `named` rows, and of those furthest out in residual, leverage or Cook's."""
    standardised = columns["standardised"]
    scores = (standardised, -standardised, columns["leverage"], columns["cooks_d"])
    places = [largest(score, MOST_EXTREME) for score in scores]
    return np.unique(np.concatenate([*places, np.flatnonzero(np.isin(columns["row"], named))]))


def opening(columns: Columns) -> np.ndarray:
    """The places of the earliest rows, in time order."""
    return largest(-columns["order"], OPENING_ROWS)


def taken(columns: Columns, places: np.ndarray) -> Columns:
    return {name: values[places] for name, values in columns.items()}


def joined(left: Columns, right: Columns) -> Columns:
    return {name: np.concatenate([values, right[name]]) for name, values in left.items()}

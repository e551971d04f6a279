"""Fits a family: checks the response, finds a start, and runs the reweighting loop.

Newton's method halves any step that raises the deviance. It stops when a step moves the linear
predictor by under 10⁻⁹ in root mean square and the estimate is proved finite. Large tables start
from a sample, stop at 10⁻⁷, and usually take three passes.
"""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.engine import Reducer
from fitline.estimators.glm.family import Family
from fitline.estimators.glm.separation import Separation, SeparationWatch
from fitline.estimators.reweighting import (
    NoConvergence,
    Solve,
    Step,
    least_squares_step,
    reweighted,
)
from fitline.exceptions import DataError, FormulaError
from fitline.numerics.matrix import times
from fitline.options import Options

SAMPLE_VALUES = 600_000  # in the sample that gives a large fit its start
# Spares a large fit a pass. Newton's error after such a step is its square, which is rounding.
LARGE_TOLERANCE = 1e-7
SAMPLE_STEPS = 12  # a sample, or a start from one, that needs more is given up


class Responses(NamedTuple):
    """A reducer's state: what the response is like, before any model."""

    least: float
    greatest: float
    is_whole: bool
    weight: float
    total: float
    log_exposure: float  # log Σ w exp(offset)
    has_gaps: bool = False  # whether rows were dropped for missing values

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def merged(self, other: "Responses") -> "Responses":
        return Responses(
            min(self.least, other.least),
            max(self.greatest, other.greatest),
            self.is_whole and other.is_whole,
            self.weight + other.weight,
            self.total + other.total,
            np.logaddexp(self.log_exposure, other.log_exposure),
        )


def survey(stream: Stream) -> Responses:
    reader, design, screen = stream.reader, stream.design, stream.reader.screen

    def step(kept: UsableRows) -> Responses:
        values, weights = design.response(kept), screen.weights_of(kept)
        weight = kept.size if weights is None else weights.sum()
        log_exposure = np.log(weight)
        if design.formula.offsets:
            offsets = np.asarray(design.offset(kept), float)
            exposures = times(weights, np.exp(offsets - offsets.max()))
            log_exposure = offsets.max() + np.log(exposures.sum())
        is_whole, total = bool((values == np.rint(values)).all()), times(weights, values).sum()
        return Responses(values.min(), values.max(), is_whole, weight, total, log_exposure)

    found, dropped = reader.fold_with_dropped(Reducer(step, Responses.merged))
    return reader.require_rows(found, dropped)._replace(has_gaps=bool(dropped.missing))


def refuse_outside(stream: Stream, greatest: float, rule: str) -> None:
    """Refuses the first response that is negative or above `greatest`."""
    design = stream.design

    def step(kept: UsableRows) -> None:
        values = design.response(kept)
        if (outside := (values < 0) | (values > greatest)).any():
            at = outside.argmax()
            raise DataError(
                f"The response `{design.formula.response.text}` is {values[at]:.15g} in row "
                f"{kept.numbers[at]}. {rule}"
            )

    stream.reader.fold(Reducer(step))


def refuse_instruments(design: Design, method: str) -> None:
    if design.formula.endogenous:
        raise FormulaError(
            f"{method} regression takes no instruments, since two-stage least squares holds only "
            "for a linear model. Use ols."
        )


def constant_error(design: Design, value: str) -> DataError:
    return DataError(
        f"The response `{design.formula.response.text}` is {value} in every row, so there is "
        "nothing to explain."
    )


def maximise(
    family: type[Family],
    stream: Stream,
    options: Options,
    responses: Responses,
    solve: Solve = least_squares_step,
) -> Step:
    """The last step to the maximum of the likelihood. Many rows start from a sample's."""

    def run(rows: Stream, start: Any = None, **settings: Any) -> Step:
        guess = partial(_guess, family, responses.mean)
        watch = SeparationWatch(rows, family.greatest)
        return reweighted(
            rows, options, family.weigh, start, guess=guess, solve=solve, confirm=watch, **settings
        )

    start, width = None, stream.design.width
    every = stream.reader.table.n_rows // max(SAMPLE_VALUES // width, 50 * width)
    if every >= 4 and solve is least_squares_step:
        with suppress(DataError):  # a sample may be separated where the whole is not
            sample = stream.thinned(every | 1)  # odd, in case the rows come in pairs
            start = run(sample, tolerance=0.02, most_steps=SAMPLE_STEPS).predictor
    if start is not None:
        try:
            return run(stream, start, tolerance=LARGE_TOLERANCE, most_steps=SAMPLE_STEPS)
        except Separation:
            raise
        except DataError:  # a far row outside the sample can make that a bad start
            pass
    return run(stream)


def _guess(family: type[Family], mean: float, response: np.ndarray) -> np.ndarray:
    return family.linear((response + mean) / 2)


def null_deviance(family: type[Family], stream: Stream, responses: Responses, free: bool) -> float:
    """The deviance of the offsets alone, with an intercept if that is `free`.

    The first guess at the intercept is exact, but for a logistic fit with offsets. That one is
    found by Newton's method, with steps that are kept within a bracket.
    """
    design, screen = stream.design, stream.reader.screen

    def sums(intercept: float, kept: UsableRows) -> np.ndarray:
        linear = np.asarray(intercept + design.offset(kept), float).reshape(-1)
        found, weights = family.weigh(design.response(kept), linear), screen.weights_of(kept)
        variances = times(weights, np.broadcast_to(found.weights, kept.size))
        score = (variances * found.residuals).sum()
        return np.array([times(weights, found.losses).sum(), score, variances.sum()])

    typical_offset = responses.log_exposure - np.log(responses.weight)
    intercept = family.linear(np.array(responses.mean)) - typical_offset if free else 0.0
    if responses.is_whole and responses.greatest == 1 and not design.formula.offsets:
        losses = family.weigh(np.array([0.0, 1.0]), np.full(2, intercept)).losses
        return float(losses @ [responses.weight - responses.total, responses.total])
    reader = (stream if responses.has_gaps else stream.unchecked()).reader
    low, high, reach = -np.inf, np.inf, 2.0
    for _ in range(200):
        deviance, score, information = reader.fold(Reducer(partial(sums, intercept)))
        if not free or abs(score) <= 1e-8 * information:
            return float(deviance)
        low, high = (intercept, high) if score > 0 else (low, intercept)
        intercept, reach = intercept + np.clip(score / information, -reach, reach), 2 * reach
        if not low < intercept < high:
            intercept = (low + high) / 2
    raise NoConvergence("The model with only an intercept and the offsets did not converge.")

"""Poisson regression: the logarithm of the mean is linear in the terms.

The estimates need only that mean to be right, so the response may be any number from 0 up.
"""

from dataclasses import dataclass, replace
from math import inf, nan

import numpy as np

from fitline.design.stream import Stream
from fitline.estimators.contract import LOG, Feature, Figure
from fitline.estimators.estimate import Estimate
from fitline.estimators.glm import fitting
from fitline.estimators.glm.family import LEAST_WEIGHT, Family, working, x_log_x
from fitline.estimators.residuals import Residuals
from fitline.estimators.reweighting import Solve, WorkingValues, least_squares_step
from fitline.exceptions import FitlineError
from fitline.numerics.matrix import times
from fitline.options import Options


@dataclass(frozen=True, eq=False)
class Poisson(Family):
    """Maximises Σ w (y log μ - μ), where μ = exp(η)."""

    name = "poisson"
    link = LOG
    greatest = inf
    features = frozenset({Feature.ROW_INTERVALS, Feature.NESTED_TEST})

    @staticmethod
    def weigh(response: np.ndarray, linear: np.ndarray) -> WorkingValues:
        means = np.exp(linear)
        misses = response - means
        # Zeros take the logarithm of a tiny number, which their own factor then cancels.
        losses = response * (np.log(response + LEAST_WEIGHT) - linear) - misses
        return working(means, misses, 2 * losses, means)

    @staticmethod
    def linear(mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def title(self, estimate: Estimate) -> str:
        return "Poisson regression"

    def block_likelihood(self, block: Residuals) -> float:
        from scipy.special import gammaln

        if not self.is_whole:
            return nan
        counts = np.asarray(block.rows.response, float)
        return float(
            times(block.rows.weights, x_log_x(counts) - counts - gammaln(counts + 1)).sum()
        )

    def figures(self, estimate: Estimate) -> list[Figure]:
        """The dispersion is Pearson's χ² over its degrees of freedom: 1 for Poisson counts."""
        typical = estimate.sample.typical_weight
        dispersion = estimate.sigma**2 / typical if estimate.has_residuals else nan
        return [*super().figures(estimate), Figure("dispersion", dispersion, "Dispersion")]


def poisson(stream: Stream, options: Options) -> Estimate:
    if not stream.design.formula.absorbed:
        return poisson_by(least_squares_step, stream, options)
    if slopes := stream.design.formula.slope_variables:
        raise FitlineError(
            f"Poisson regression cannot absorb slopes of `{slopes[0].text}`: a level's slope is "
            "infinite if its zeros all lie to one side, and such levels are not searched for. "
            "Write the slopes as terms, as in y ~ x + C(firm):year | firm."
        )
    from fitline.estimators.absorbing.layout import lay_out  # SciPy's sparse is slow to load
    from fitline.estimators.absorbing.steps import AbsorbingStep

    checked_counts(stream)  # before any row is dropped
    design = stream.design
    layout = lay_out(stream, options.keep_singletons, lambda kept: design.response(kept) != 0)
    return poisson_by(AbsorbingStep(layout), layout.stream, options)


def poisson_by(solve: Solve, stream: Stream, options: Options) -> Estimate:
    """The Poisson fit whose weighted least-squares steps are taken by `solve`."""
    responses = checked_counts(stream)
    step = fitting.maximise(Poisson, stream, options, responses, solve)
    estimate = step.estimate
    free = estimate.solution.constant is not None or bool(stream.design.formula.absorbed)
    null_deviance = fitting.null_deviance(Poisson, stream, responses, free)
    estimator = Poisson(max(step.totals.loss, 0.0), null_deviance, responses.is_whole)
    return replace(estimate, estimator=estimator)


def checked_counts(stream: Stream) -> fitting.Responses:
    """Refuses what Poisson regression cannot fit. A constant count has a rate if it has offsets."""
    design = stream.design
    fitting.refuse_instruments(design, "Poisson")
    responses = fitting.survey(stream)
    if responses.least < 0:
        fitting.refuse_outside(stream, inf, "Poisson regression needs a response of 0 or more.")
    if responses.least == responses.greatest and not (responses.least and design.formula.offsets):
        raise fitting.constant_error(design, f"{responses.least:.15g}")
    return responses

"""Least squares, with whatever absorbed effects and instruments the formula calls for."""

from dataclasses import replace

from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.instruments import two_stage
from fitline.estimators.least_squares import least_squares
from fitline.options import Options


def linear_model(stream: Stream, options: Options) -> Estimate:
    formula = stream.design.formula
    solve = two_stage if formula.endogenous else least_squares
    if not formula.absorbed:
        return solve(stream, options)
    from fitline.estimators.absorbing.fixed_effects import absorb  # SciPy's sparse is slow to load

    stream, effects, noise = absorb(stream, options.keep_singletons)
    return replace(solve(stream, options, noise), absorbed=effects)

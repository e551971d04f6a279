"""Chooses the least-squares estimator that a formula and its options call for."""

from dataclasses import replace
from typing import Any

from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.request import Request


def estimate_model(stream: Stream, request: Request, covariance: Any = None) -> Estimate:
    """The rarer estimators are imported when used, since their libraries are slow to load."""
    formula, options = stream.design.formula, request.options
    if request.method == "gls":
        from fitline.estimators.gls import generalised

        return generalised(stream, options, covariance)
    effects = noise = None
    if formula.absorbed:
        from fitline.estimators.fixed_effects import absorb

        stream, effects, noise = absorb(stream, options.keep_singletons)
    if formula.endogenous:
        from fitline.estimators.instruments import two_stage

        estimate = two_stage(stream, options, noise)
    else:
        estimate = least_squares(stream, options, noise)
    if effects is None:
        return estimate
    return replace(estimate, title=f"{estimate.title} with absorbed effects", absorbed=effects)

"""The list of methods that give an `Estimate`, and of the estimators that a saved model may name.

Each is imported when first used, since some of their libraries are slow to load.
"""

from collections.abc import Callable
from pkgutil import resolve_name

from fitline.design.stream import Stream
from fitline.estimators.contract import Estimator
from fitline.estimators.estimate import Estimate
from fitline.request import Options

Method = Callable[[Stream, Options], Estimate]

METHODS = {
    "ols": "fitline.estimators.linear:linear_model",
    "gls": "fitline.estimators.gls:generalised",
}
ESTIMATORS = {
    "least_squares": "fitline.estimators.least_squares:LeastSquares",
    "two_stage": "fitline.estimators.instruments:TwoStage",
    "feasible_weights": "fitline.estimators.gls:FeasibleWeights",
    "known_covariance": "fitline.estimators.whitened:KnownCovariance",
    "autoregressive": "fitline.estimators.autoregression:Autoregressive",
}


def estimate_model(method: str, stream: Stream, options: Options) -> Estimate:
    estimate: Method = resolve_name(METHODS[method])
    return estimate(stream, options)


def estimator_named(name: str) -> type[Estimator]:
    return resolve_name(ESTIMATORS[name])

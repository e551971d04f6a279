"""Whether spare instruments agree with the others."""

from fitline.estimators.estimate import Estimate
from fitline.inference.tests.instruments import InstrumentTest, Stages, conditional_f
from fitline.numerics.triangular import lengths
from fitline.options import Options


def spare_instruments(estimate: Estimate) -> int:
    stages = Stages(estimate)
    return len(stages.instruments) - len(stages.endogenous)


def overidentification_test(estimate: Estimate, options: Options) -> InstrumentTest:
    """Whether the instruments move the response apart from the endogenous columns.

    That is the response's conditional F. Under classical errors it is Basmann's test.
    """
    stages = Stages(estimate)
    return conditional_f(stages, -1, stages.endogenous, options)


def disagreement(estimate: Estimate) -> float:
    """The share, by length, of the instruments' effect on the response that the fit leaves over."""
    stages = Stages(estimate)
    moved = stages.factor[stages.instruments]
    return float(lengths(moved @ estimate.solution.residual_combination) / lengths(moved[:, -1]))


def lone_estimates(estimate: Estimate) -> dict[str, float]:
    """The coefficient zᵀy / zᵀx from each instrument alone, if there is one endogenous column."""
    stages = Stages(estimate)
    if len(stages.endogenous) != 1:
        return {}
    moved = stages.factor[stages.instruments]
    products = moved[:, stages.instruments].T @ moved
    ratios = products[:, -1] / products[:, stages.endogenous[0]]
    names = [estimate.design.names[column] for column in stages.instruments]
    return dict(zip(names, ratios.tolist(), strict=True))

"""The likelihood-ratio test of one logistic or Poisson model against a larger one."""

from dataclasses import dataclass
from math import inf, isclose

import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.estimators.glm.family import Family
from fitline.exceptions import FitlineError
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.tests.nested import contains, joint_products, require_comparable
from fitline.inference.tests.wald import FTest
from fitline.numerics.tails import f_p


@dataclass(frozen=True, repr=False)
class LikelihoodRatioTest(FTest):
    """`statistic` is χ²: the fall in deviance over `dispersion`."""

    dispersion: float = 1.0

    def _lines(self) -> list[str]:
        basis = "likelihood ratio"
        if self.kind != "classical":
            basis += f" over a dispersion of {self.dispersion:.3g}, from {self.kind} errors"
        test = f"χ²({self.df}) = {self.statistic:.4g}, p = {self.p:.3g}"
        return [f"{self.hypothesis}: {test} ({basis})"]


def likelihood_ratio_test(small: Estimate, large: Estimate, errors: Covariance) -> FTest:
    """The fall in deviance, held against the larger fit's own errors.

    Where the likelihood's variance may be wrong, the fall is a sum of χ² variables, weighted by
    the ratios of true to assumed variance along the tested directions. It is divided by their
    mean, with Satterthwaite's degrees of freedom (Rao and Scott, 1984).
    """
    before, after = _families(small, large)
    extra, fall = large.n_parameters - small.n_parameters, before.deviance - after.deviance
    if not extra or fall < -1e-9 * after.null_deviance or not contains(large, small):
        raise FitlineError(
            f"`{small.design.text}` is not nested in `{large.design.text}`, so a likelihood "
            "ratio cannot compare them."
        )
    ratios, df, kind = np.ones(extra), inf, "classical"
    is_dependent = bool(errors.cluster) or errors.kind == "HAC"
    is_weighted = large.sample.weight_type == "precision"
    if errors.kind != "classical" and (
        is_dependent or is_weighted or not after.mean_fixes_variance
    ):
        directions = _tested_directions(small, large)
        axes = np.linalg.eigh(directions.T @ errors.meat @ directions)[1]
        found = errors.along(directions @ axes)
        ratios, df, kind = (large.sigma * found.adjusted) ** 2, float(found.df.min()), errors.kind
    dispersion = float(ratios.mean())
    statistic = max(fall, 0) / dispersion
    p = float(f_p(statistic / extra, extra / np.mean((ratios / dispersion) ** 2), df))
    hypothesis = f"{small.design.text} against {large.design.text}"
    return LikelihoodRatioTest(hypothesis, statistic, extra, df, p, kind, dispersion=dispersion)


def _families(small: Estimate, large: Estimate) -> tuple[Family, Family]:
    before, after = small.estimator, large.estimator
    if not (isinstance(before, Family) and isinstance(after, type(before))):
        raise FitlineError("The two fits use different methods, so neither is nested in the other.")
    require_comparable(small, large)
    nulls = {(e.design.formula.offsets, e.solution.constant is None) for e in (small, large)}
    if len(nulls) == 1 and not isclose(before.null_deviance, after.null_deviance, rel_tol=1e-8):
        raise FitlineError("The two fits used different rows: their responses differ.")
    return before, after


def _tested_directions(small: Estimate, large: Estimate) -> np.ndarray:
    """The part of the larger model's Z that the smaller model's columns do not span."""
    k, kept = len(large.solution.coef), len(small.solution.coef)
    if not large.absorbed:
        spanned = joint_products(large, small)[:k, k : k + kept]
    elif small.design.formula.absorbed_terms == large.design.formula.absorbed_terms and set(
        small.names
    ) <= set(large.design.names):
        spanned = large.solution.r[:, [large.design.names.index(name) for name in small.names]]
    else:
        raise FitlineError(
            "Under robust errors, the two fits must absorb the same effects, and the larger must "
            "have every column of the smaller. Otherwise write the effects as terms."
        )
    return np.linalg.qr(spanned, mode="complete")[0][:, kept:]

"""Wald tests of linear hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.errors import FitlineError, FormulaError, quoted
from fitline.estimators.estimate import Estimate
from fitline.formula.hypotheses import parse_hypothesis
from fitline.inference.covariance import Covariance
from fitline.numerics.tails import f_p, t_critical
from fitline.numerics.triangular import lengths


@dataclass(frozen=True)
class FTest:
    """`statistic` is F. A single combination also has its estimate, error and interval."""

    __test__ = False
    hypothesis: str
    statistic: float
    df: int
    df_resid: int
    p: float
    kind: str
    estimate: float | None = None
    std_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    level: float | None = None

    def __str__(self) -> str:
        text = (
            f"{self.hypothesis}: F({self.df}, {self.df_resid}) = {self.statistic:.4g}, p = "
            f"{self.p:.3g} ({self.kind})"
        )
        if self.estimate is None:
            return text
        return (
            f"{text}\nEstimate {self.estimate:.6g}, error {self.std_error:.4g}, {self.level:.0%} "
            f"interval [{self.ci_low:.6g}, {self.ci_high:.6g}]"
        )


def f_of(covariance: Covariance, directions: np.ndarray, distances: np.ndarray) -> float:
    """F = dᵀ(AᵀMA)⁻¹d / q, for orthonormal directions A and distances d along them over σ.

    NaN where the covariance cannot support the test, as with more restrictions than clusters.
    """
    if (
        not len(distances)
        or not np.isfinite(distances).all()
        or np.isnan(covariance.variances(directions)).any()
    ):
        return np.nan
    variances, axes = np.linalg.eigh(directions.T @ covariance.meat @ directions)
    if variances[0] <= 1e-12 * variances[-1] or (
        covariance.cluster and len(distances) > covariance.df
    ):
        return np.nan
    return float(((distances @ axes) ** 2 / variances).mean())


def f_of_effects(estimate: Estimate, covariance: Covariance, directions: np.ndarray) -> float:
    """F for the hypothesis that the response has no part along these directions of Z."""
    return (
        f_of(covariance, directions, estimate.solution.effects @ directions / estimate.sigma)
        if estimate.sigma > 0
        else np.nan
    )


def restrictions(estimate: Estimate, hypotheses: Sequence[str]) -> np.ndarray:
    """Rows (c, d) for c·b + d = 0. The name of a term alone sets all its coefficients to 0."""
    if not hypotheses:
        raise FormulaError('Give at least one hypothesis, such as "x = 0".')
    terms = {term.name: term for term in estimate.design.terms}
    rows = []
    for text in hypotheses:
        term = terms.get(text.strip()) if isinstance(text, str) else None
        if term and len(own := np.flatnonzero(np.isin(estimate.solution.columns, term.span))):
            rows += list(np.eye(len(estimate.names), len(estimate.names) + 1)[own])
        else:
            rows += parse_hypothesis(text, estimate.names)
    return np.array(rows)


def wald_test(
    estimate: Estimate, covariance: Covariance, hypotheses: Sequence[str], level: float = 0.95
) -> FTest:
    rows, solution = restrictions(estimate, hypotheses), estimate.solution
    weights, values = rows[:, :-1], rows[:, :-1] @ solution.coef
    loadings = weights @ solution.loadings
    sizes = lengths(loadings, axis=1)
    directions, r = np.linalg.qr(loadings.T / sizes)
    if len(rows) > len(solution.coef) or np.abs(r.diagonal()).min() < 1e-13:
        raise FitlineError(f"The hypotheses {quoted(hypotheses)} repeat or contradict one another.")
    with np.errstate(all="ignore"):
        distances = np.linalg.solve(r.T, (values + rows[:, -1]) / sizes) / estimate.sigma
    f, df = f_of(covariance, directions, distances), covariance.df
    if covariance.cluster and len(rows) > df:
        raise FitlineError(
            f"{df + 1} clusters can test at most {df} restrictions at once, not {len(rows)}."
        )
    result = ", ".join(hypotheses), f, len(rows), df, float(f_p(f, len(rows), df)), covariance.kind
    if len(rows) > 1:
        return FTest(*result)
    value, error = float(values[0]), float(covariance.std_errors(estimate, loadings)[0])
    margin = t_critical(level, df) * error
    return FTest(*result, value, error, value - margin, value + margin, level)

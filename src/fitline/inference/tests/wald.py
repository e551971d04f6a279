"""Wald tests of hypotheses about the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.display import html_text
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError, FormulaError
from fitline.formula.hypotheses import Equation, name_spelled, parse_hypothesis
from fitline.inference.covariances.covariance import CANCELLED, Covariance
from fitline.numerics.tails import f_p
from fitline.numerics.triangular import lengths
from fitline.text import (
    DIGITS,
    degrees,
    digits_to_resolve,
    for_terminal,
    plain_division,
    printable,
    significant,
)
from fitline.wording import quoted


@dataclass(frozen=True, repr=False)
class FTest:
    """`statistic` is F. A single combination also has its estimate, error and interval."""

    __test__ = False
    hypothesis: str
    statistic: float
    df: int
    df_resid: float
    p: float
    kind: str
    estimate: float | None = None
    std_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    level: float | None = None
    note: str | None = None

    def _lines(self) -> list[str]:
        test = (
            f"{self.hypothesis}: F({self.df}, {degrees(self.df_resid)}) = {self.statistic:.4g}, "
            f"p = {self.p:.3g} ({self.kind})"
        )
        notes = [self.note] if self.note else []
        if self.estimate is None:
            return [test, *notes]
        digits = max(digits_to_resolve(self.estimate, self.std_error), DIGITS)
        estimate, low, high = (
            significant(value, digits) for value in (self.estimate, self.ci_low, self.ci_high)
        )
        interval = f"{100 * (self.level or 0):g}% interval {low} to {high}"
        size = f"Estimate {estimate}, error {significant(self.std_error)}, {interval}"
        return [test, size, *notes]

    def __repr__(self) -> str:
        return for_terminal("\n".join(map(printable, self._lines())))

    def _repr_html_(self) -> str:
        return plain_division("<br>".join(map(html_text, self._lines())))


class JointTest(NamedTuple):
    statistic: float  # F
    df_resid: float
    p: float


@np.errstate(over="ignore")  # a hypothesis that is absurdly far off has F = inf and p = 0
def joint_test(covariance: Covariance, directions: np.ndarray, distances: np.ndarray) -> JointTest:
    """The F test of distances d, in units of σ, along orthonormal directions A.

    It is NaN where the covariance cannot support it, as with more restrictions than clusters. Of
    several candidate covariances, the one with the largest p-value decides.
    """
    q, undefined = len(distances), JointTest(np.nan, covariance.df, np.nan)
    if not q or not np.isfinite(distances).all() or (covariance.cluster and q > covariance.df):
        return undefined
    if q == 1:
        _, (error,), (df,) = covariance.along(directions)
        df = df if covariance.is_adjusted else covariance.df
        return _f_test((distances[0] / error) ** 2, 1, df) if error > 0 else undefined
    needed = [part for part in covariance.parts if not part.only_widens]
    if any(part.unseen(directions).any() for part in needed):
        return undefined
    tests = [(part, _own_test(part, directions, distances)) for part in covariance.parts]
    if not any(test for part, test in tests if not part.only_widens):
        return undefined
    return max((test for _, test in tests if test), key=lambda test: (test.p, -test.statistic))


def _own_test(part: Covariance, directions: np.ndarray, distances: np.ndarray) -> JointTest | None:
    """F = dᵀV⁻¹d / q, with V = AᵀMA.

    Under an adjusted covariance, V is first rescaled to be unbiased. It is then taken as Wishart
    with ν degrees of freedom, so that Hotelling's F (ν - q + 1)/ν has ν - q + 1.
    """
    q, meat = len(distances), directions.T @ part.meat @ directions
    variances = np.linalg.eigvalsh(meat)
    least = 0 if part.kind == "classical" else CANCELLED
    if variances[0] <= max(1e-12 * variances[-1], least) or part.unseen(directions).any():
        return None
    if part.moments is None:
        return _f_test(distances @ np.linalg.solve(meat, distances) / q, q, part.df)
    mean, df = part.reference(directions)
    sizes, axes = np.linalg.eigh(mean)
    stretched, df = axes * np.sqrt(sizes) @ axes.T @ distances, max(df, q)
    f = stretched @ np.linalg.solve(meat, stretched) / q
    return _f_test(f * (df - q + 1) / df, q, df - q + 1)


def _f_test(f: float, q: int, df: float) -> JointTest:
    return JointTest(float(f), df if isinstance(df, int) else float(df), float(f_p(f, q, df)))


def test_of_effects(
    estimate: Estimate, covariance: Covariance, directions: np.ndarray
) -> JointTest:
    """The test that the response has no part along these directions of Z."""
    sigma = estimate.sigma if estimate.sigma > 0 else np.nan
    return joint_test(covariance, directions, estimate.solution.effects @ directions / sigma)


def equations_of(estimate: Estimate, hypotheses: Sequence[str]) -> list[Equation]:
    """The name of a term alone sets all its coefficients to 0."""
    if not hypotheses:
        raise FormulaError('Give at least one hypothesis, such as "x = 0".')
    terms = {term.name: term for term in estimate.design.terms}
    coef, found = estimate.solution.coef, []
    for text in hypotheses:
        term = terms.get(name_spelled(text, terms)) if isinstance(text, str) else None
        if term and len(own := np.flatnonzero(np.isin(estimate.solution.columns, term.span))):
            found += [Equation(coef[at], np.eye(1, len(coef), at)[0], 0.0) for at in own.tolist()]
        else:
            found += parse_hypothesis(text, estimate.names, coef)
    return found


def restrictions(estimate: Estimate, hypotheses: Sequence[str]) -> np.ndarray:
    """Rows (c, d) for c·b + d = 0."""
    equations = equations_of(estimate, hypotheses)
    if not all(equation.is_linear for equation in equations):
        raise FormulaError(f"{quoted(hypotheses)} is not linear in the coefficients. Use test.")
    return np.array([[*equation.gradient, -equation.target] for equation in equations])


def wald_test(
    estimate: Estimate, covariance: Covariance, hypotheses: Sequence[str], level: float = 0.95
) -> FTest:
    """A nonlinear equation is replaced by its tangent at the estimates: the delta method."""
    equations, solution = equations_of(estimate, hypotheses), estimate.solution
    count = len(equations)
    bread_factor = np.array([equation.gradient for equation in equations]) @ solution.bread_factor
    gaps = np.array([equation.estimate - equation.target for equation in equations])
    sizes = lengths(bread_factor, axis=1)
    directions, r = np.linalg.qr(bread_factor.T / sizes)
    if count > len(solution.coef) or np.abs(r.diagonal()).min() < 1e-13:
        raise FitlineError(f"The hypotheses {quoted(hypotheses)} repeat or contradict one another.")
    with np.errstate(all="ignore"):
        distances = np.linalg.solve(r.T, gaps / sizes) / estimate.sigma
    if covariance.cluster and count > (most := covariance.df):
        raise FitlineError(
            f"{most + 1} clusters can test at most {most} restrictions at once, not {count}."
        )
    f, df, p = joint_test(covariance, directions, distances)
    result = ", ".join(hypotheses), f, count, df, p, covariance.kind
    note = _divisor_note(estimate, covariance, equations, level)
    if count > 1:
        return FTest(*result, note=note)
    value = float(equations[0].estimate)
    uncertainty = covariance.uncertainty(estimate, bread_factor)
    error, margin = float(uncertainty.error[0]), float(uncertainty.margin(level)[0])
    return FTest(*result, value, error, value - margin, value + margin, level, note)


def _divisor_note(
    estimate: Estimate, covariance: Covariance, equations: Sequence[Equation], level: float
) -> str | None:
    """A ratio has no bounded confidence set if its divisor's interval holds 0 (Fieller)."""
    for divisor in (divisor for equation in equations for divisor in equation.divisors):
        along = divisor.gradient[None] @ estimate.solution.bread_factor
        if along.any() and abs(divisor.value) < covariance.uncertainty(estimate, along).margin(
            level
        ):
            return (
                "A divisor cannot be told from 0, so the ratio could have almost any size, and "
                "this result cannot be trusted. Multiply the equation through, and test that."
            )
    return None

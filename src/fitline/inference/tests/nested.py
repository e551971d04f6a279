"""The F test of one model against a larger one."""

from dataclasses import replace
from math import isclose

import numpy as np

from fitline.design.series.history import History
from fitline.design.series.shifting import Needs
from fitline.engine import Reducer
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.inference.tests.wald import FTest
from fitline.numerics.factor import Factor
from fitline.numerics.matrix import Matrix
from fitline.numerics.tails import f_p
from fitline.numerics.triangular import lengths


def nested_test(one: Estimate, other: Estimate) -> FTest:
    """The classical F = ((RSS₀ - RSS₁)/q) / (RSS₁/df₁), for a smaller model within a larger."""
    small, large = sorted([one, other], key=lambda estimate: estimate.n_parameters)
    require_comparable(small, large)
    if _totals_differ(small, large):
        raise FitlineError("The two fits used different rows: their responses differ.")
    extra = large.n_parameters - small.n_parameters
    before, after = small.solution.residual_length, large.solution.residual_length
    if not extra or before < after * (1 - 1e-10) or not contains(large, small):
        raise FitlineError(
            f"`{small.design.text}` is not nested in `{large.design.text}`, so an F test cannot "
            "compare them."
        )
    f, df = np.nan, large.df_resid
    if large.sigma > 0:
        f = max((before / after) ** 2 - 1, 0) * df / extra
    hypothesis = f"{small.design.text} against {large.design.text}"
    return FTest(hypothesis, f, extra, df, float(f_p(f, extra, df)), "classical")


def require_comparable(small: Estimate, large: Estimate) -> None:
    small.require(Feature.NESTED_TEST)
    large.require(Feature.NESTED_TEST)
    a, b = small.sample, large.sample
    if (a.rows, a.row_checksum) != (b.rows, b.row_checksum):
        raise FitlineError(
            f"The two fits used different rows ({a.rows:,} and {b.rows:,} of them). Fit both on "
            "the rows that are complete for the larger model."
        )
    if small.design.formula.response != large.design.formula.response:
        raise FitlineError("The two fits have different responses, so no test can compare them.")
    if a.weight_type != b.weight_type or not isclose(a.weight_total, b.weight_total, rel_tol=1e-10):
        raise FitlineError("The two fits have different weights, so no test can compare them.")
    if a.weight_type == "sampling":
        raise FitlineError(
            "This test holds only with precision or frequency weights. Use fit.test instead."
        )


def _totals_differ(small: Estimate, large: Estimate) -> bool:
    """Whether two total sums of squares that ought to be the same are not."""
    kinds = {(e.design.formula.offsets, _spans_constant(e)) for e in (small, large)}
    one, other = ((e.absorbed or e.solution).total_length for e in (small, large))
    return len(kinds) == 1 and not isclose(one, other, rel_tol=1e-8)


def _spans_constant(estimate: Estimate) -> bool:
    return estimate.absorbed is not None or estimate.solution.constant is not None


def contains(large: Estimate, small: Estimate) -> bool:
    """Whether the larger model's predictors can give the smaller's."""
    if not small.design.formula.absorbed_terms <= large.design.formula.absorbed_terms:
        return False
    if _spans_constant(small) and not _spans_constant(large):
        return False
    same_target = small.design.formula.offsets == large.design.formula.offsets
    spans = [{frozenset(term.term) for term in e.design.terms} for e in (small, large)]
    if spans[0] <= spans[1] and same_target:
        return True
    return _spans_numerically(large, small)


def _spans_numerically(large: Estimate, small: Estimate) -> bool:
    """Regresses the smaller design on the larger, to find such terms as x within poly(x, 2)."""
    if large.absorbed:
        return False
    factor, k = Factor.of_products(joint_products(large, small)), len(large.solution.coef)
    # Below its first k rows, the factor holds each column's residual on the larger model's basis.
    return bool((lengths(factor.r[k:, k:]) <= 1e-4 * lengths(factor.r[:, k:])).all())


def joint_products(large: Estimate, small: Estimate) -> np.ndarray:
    """The cross-products of the larger Z, the smaller Z and the gap between their offsets."""
    design, solution = small.design, small.solution
    needed = [name for variable in design.formula.variables for name in variable.columns()]
    stream = large.stream.having(needed)
    if (calendar := design.scope.calendar) and (needs := Needs.of(design.formula.variables)):
        reader = History(needs, calendar, calendar).given_to(stream.reader.having(calendar.columns))
        stream = replace(stream, reader=reader)
    large = large.over(stream)
    other = large.design

    def step(block: Residuals) -> np.ndarray:
        kept = block.rows.kept
        z = design.rows(kept)[0].combine(solution.basis, solution.shift, block.root)
        gap = np.zeros(block.size) + design.offset(kept) - other.offset(kept)
        return block.products([*block.z, *z, *Matrix([gap]).stack(root=block.root)])

    return large.fold(Reducer(step))
